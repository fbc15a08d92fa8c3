"""Running a controller on a task's plant."""

import collections
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array, seed_stream
from tutee.errors import InputError, RunError
from tutee.foresight.controller import Controller
from tutee.foresight.parameters import Layout
from tutee.foresight.problem import Paths, Problem, constraint_values, expected_cost, predict
from tutee.foresight.task import ForesightTask
from tutee.foresight.transitions import Transitions

BATCH = 1000
"""Episodes with fixed parameters that are run at once."""


class Episodes(NamedTuple):
    """E episodes of T substeps.

    Attributes:
        states: (E, T + 1, n).
        actions: (E, T, m).
        margins: of the policy's QP, (E, T); infinite without one.
        vectors: the parameters in each period, (E, periods, P), or (E, 1, P) if they are fixed.
        predicted: the smallest predicted margin in each period, (E, periods); NaN if nothing was tuned.
    """

    states: Array
    actions: Array
    margins: Array
    vectors: Array
    predicted: Array

    def transitions(self, period: float, substeps: int) -> Transitions:
        """Whole periods, each with its first action."""
        states, actions = self.states[:, ::substeps], self.actions[:, ::substeps]
        times = np.broadcast_to(period * np.arange(actions.shape[1]), actions.shape[:2])
        parts = states[:, :-1], actions, states[:, 1:], times
        return Transitions(*(part.reshape(-1, *part.shape[2:]) for part in parts))


def episode_key(seed: int, purpose: str, index: Any) -> jax.Array:
    root = jax.random.wrap_key_data(jnp.asarray(seed_stream(seed, purpose).generate_state(2)), impl="threefry2x32")
    return jax.random.fold_in(root, index)


class Simulator:
    """A task's plant under a problem's policy, compiled. Use it in float64."""

    def __init__(self, task: ForesightTask, problem: Problem):
        self.task, self.problem, self.layout = task, problem, Layout(problem.first_parameters())
        self.interval = problem.period / task.substeps
        self.begin, self.advance = jax.jit(self._begin), jax.jit(self._advance, static_argnums=5)
        self._fixed, self.score = jax.jit(jax.vmap(self._whole)), jax.jit(jax.vmap(self._score))

    def rehearse(self, controller: Controller) -> None:
        """Trace every function of the task once, so that a wrong shape is named before anything is saved."""
        state, _, key = self.begin(jax.random.key(0))
        jax.eval_shape(lambda: self._advance(controller.vector, state, 0, key, np.zeros(len(self.task.actions)), False))
        jax.eval_shape(lambda: predict(self.problem, state))
        actions = np.zeros((self.task.length * self.task.substeps, len(self.task.actions)))
        jax.eval_shape(self._score, np.tile(state, (len(actions) + 1, 1)), actions)

    def batches(self, controller: Controller, episodes: int, seed: int) -> Iterator[Episodes]:
        """The evaluation's episodes, which depend on the seed alone."""
        if controller.tuning:
            for index in range(episodes):
                yield self.episode(controller, episode_key(seed, "evaluation", index), self.task.length)
            return
        size = min(BATCH, episodes)
        for first in range(0, episodes, size):
            keys = jax.vmap(functools.partial(episode_key, seed, "evaluation"))(first + np.arange(size))
            states, for_tuner, for_plant = jax.vmap(self.begin)(keys)
            vectors = jax.vmap(controller.first_state)(for_tuner).iterate.vector
            parts = (
                *self._fixed(vectors, states, for_plant),
                vectors[:, None],
                np.full((size, self.task.length), np.nan),
            )
            yield self._checked(Episodes(*(np.asarray(part)[: episodes - first] for part in parts)))

    def episode(self, controller: Controller, key: jax.Array, length: int, exploration: Any = None) -> Episodes:
        """One episode. With ``exploration`` it is a trial: each action is held for a period, with that much noise."""
        state, for_tuner, for_plant = self.begin(key)
        controller.reset(for_tuner)
        noise = np.zeros(len(self.task.actions)) + (0.0 if exploration is None else exploration)
        states, steps, vectors, predicted = [np.asarray(state)[None]], [], [], []
        for tick in range(length):
            if controller.tuning:
                controller.tune(states[-1][-1], tick * self.problem.period)
            held = exploration is not None and self.task.substeps > 1
            moved, *step = map(
                np.asarray, self.advance(controller.vector, states[-1][-1], tick, for_plant, noise, held)
            )
            states.append(moved)
            steps.append(step)
            vectors.append(controller.vector)
            predicted.append(controller.info.margin)
            if not np.isfinite(moved).all():
                break
        parts = np.concatenate(states), *map(np.concatenate, zip(*steps, strict=True)), vectors, predicted
        controller.reset()
        return self._checked(Episodes(*(np.asarray(part)[None] for part in parts)))

    def _checked(self, episodes: Episodes) -> Episodes:
        finite = np.isfinite(episodes.states).all((0, 2))
        if not finite.all():
            step = int(finite.argmin())
            culprit = (
                "plant's state" if step == 0 or np.isfinite(episodes.actions[:, step - 1]).all() else "policy's action"
            )
            raise RunError(f"The {culprit} is not finite at step {step} of an episode. Check its divisions and roots.")
        return episodes

    def _begin(self, key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        for_start, for_tuner, for_plant = jax.random.split(key, 3)
        return _named(self.task.start(for_start), self.task.states, "start"), for_tuner, for_plant

    def _advance(self, vector: Any, state: Any, tick: Any, key: jax.Array, noise: Any, held: bool) -> tuple[Any, ...]:
        """One period: the states after its substeps, and their actions and margins."""
        parameters, begun = self.layout.values(vector), tick * self.problem.period
        for_plant, for_noise = jax.random.split(jax.random.fold_in(key, tick))
        added = noise * jax.random.normal(for_noise, noise.shape)

        def substep(now: jax.Array, time: jax.Array) -> tuple[jax.Array, Any]:
            action, margin = self.problem.decide(parameters, *((state, begun) if held else (now, time)))
            action = _named(action, self.task.actions, "policy") + added
            after = _named(self.task.plant(now, action, time, for_plant), self.task.states, "plant")
            return after, (after, action, jnp.inf if margin is None else margin)

        return jax.lax.scan(substep, state, begun + self.interval * jnp.arange(self.task.substeps))[1]  # type: ignore[no-any-return]

    def _whole(self, vector: jax.Array, first: jax.Array, key: jax.Array) -> tuple[jax.Array, ...]:
        def period(state: jax.Array, tick: jax.Array) -> tuple[jax.Array, Any]:
            steps = self._advance(vector, state, tick, key, np.zeros(len(self.task.actions)), False)
            return steps[0][-1], steps

        periods = jax.lax.scan(period, first, jnp.arange(self.task.length))[1]
        states, actions, margins = (part.reshape(-1, *part.shape[2:]) for part in periods)
        return jnp.concatenate([first[None], states]), actions, margins

    def _score(self, states: jax.Array, actions: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
        """The task's own metrics, the mean cost, and whether every constraint held at each substep."""
        times, problem = self.interval * jnp.arange(len(states)), self.task.built
        paths = Paths(times, states[:, None], jnp.ones((len(states), 1)), actions[:, None], None)
        held = jnp.ones(len(actions), bool)
        for one, values, _ in constraint_values(problem, paths):
            if one.on != "end":
                held &= (values >= 0).all((1, 2))
        # An ordered dictionary keeps the headline first; JAX would sort a plain one.
        own = collections.OrderedDict(self.task.outcomes(states))
        for name in (name for name, value in own.items() if jnp.ndim(value)):
            raise InputError(
                f"The outcome {name!r} must be one number or Boolean, not of shape {jnp.shape(own[name])}."
            )
        return own, expected_cost(problem, paths), held


def _named(given: Any, names: Any, source: str) -> jax.Array:
    values = jnp.asarray(given, float)
    if values.shape != (len(names),):
        raise InputError(
            f"The {source} gives shape {values.shape}, but the task names {len(names)}: {', '.join(names)}."
        )
    return values


def simulator(task: ForesightTask, controller: Any) -> Simulator:
    """The simulator for a task and what a run learned, compiled once for equal tasks."""
    if not isinstance(controller, Controller):
        raise InputError(
            f"{type(task).__name__} is controlled by a foresight Controller, not a {type(controller).__name__}."
        )
    made = vars(task).setdefault("_simulators", {})
    if controller.problem not in made:
        made[controller.problem] = Simulator(task, controller.problem)
    return made[controller.problem]  # type: ignore[no-any-return]
