"""Running a controller on a task's plant."""

import collections
import copy
from abc import ABC, abstractmethod
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from loky import cpu_count

from tutee.arrays import Array
from tutee.contracts import seed_stream
from tutee.errors import InputError, RunError
from tutee.foresight import background
from tutee.foresight.controller import Controller
from tutee.foresight.definition import Definition
from tutee.foresight.engine import Situation, draw_seeds
from tutee.foresight.problem import Paths, constraint_values, expected_cost
from tutee.foresight.transitions import Transitions
from tutee.policy import xla

BATCH = 1000
"""Episodes with fixed parameters that are run at once."""
SENSOR = 2**32 - 1
"""Marks the sensor's random stream. The plant's are marked by their steps."""


class Episodes(NamedTuple):
    """E episodes of T substeps.

    Attributes:
        states: (E, T + 1, n).
        actions: (E, T, m).
        margins: of the policy's QP, (E, T); infinite without one.
        vectors: the parameters in each period, (E, periods, P).
        predicted: the smallest predicted margin in each period, (E, periods); NaN if nothing was tuned.
        measured: what the sensor read as each period began, (E, periods, n).
        ages: how old each period's parameters were, (E, periods).
    """

    states: Array
    actions: Array
    margins: Array
    vectors: Array
    predicted: Array
    measured: Array
    ages: Array

    def transitions(self, period: float, substeps: int) -> Transitions:
        """Whole periods, each with its first action."""
        states, actions = self.states[:, ::substeps], self.actions[:, ::substeps]
        times = np.broadcast_to(period * np.arange(actions.shape[1]), actions.shape[:2])
        parts = states[:, :-1], actions, states[:, 1:], times
        return Transitions(*(part.reshape(-1, *part.shape[2:]) for part in parts))


class EpisodeScores(NamedTuple):
    """For each episode: the task's own metrics, the mean cost of a step, and each constraint's h, (E, T, rows)."""

    outcomes: dict[str, Array]
    cost: Array
    values: list[Array]


def episode_seeds(seed: int, purpose: str, count: int) -> Array:
    """One for the plant and one for the controller, in each episode. More episodes begin with the same ones."""
    return np.array(draw_seeds(np.random.default_rng(seed_stream(seed, purpose)), (count, 2)))


class Plant(ABC):
    """What episodes run on. Use it in float64."""

    batch = BATCH
    is_serial = False
    """Whether batches must run one after another."""

    @abstractmethod
    def rehearse(self, controller: Controller) -> None:
        """Try the plant, the policy and the scores once, so that a wrong shape is named before anything is saved."""

    @abstractmethod
    def first_state(self, seed: int) -> Array | None:
        """The state that a plan starts from."""

    @abstractmethod
    def scored(self, controller: Controller, seeds: Array) -> tuple[Episodes, EpisodeScores]:
        """A whole episode for each row of seeds, of which a controller that tunes takes one."""

    def batches(
        self, controller: Controller, episodes: int, seed: int
    ) -> Generator[tuple[Episodes, EpisodeScores], None, None]:
        """The evaluation's episodes. Without a deadline they depend on the seed alone."""
        size = 1 if controller.tuning else min(self.batch, episodes)
        seeds = episode_seeds(seed, "evaluation", episodes + size)
        device = jax.config.values["jax_default_device"]

        def batch(first: int) -> tuple[Episodes, EpisodeScores]:
            # JAX keeps its precision and device for each thread.
            with jax.enable_x64(True), jax.default_device(device):
                whole, scores = self.scored(controller, seeds[first : first + size])
            kept = slice(episodes - first)
            scores = scores._replace(outcomes=collections.OrderedDict(scores.outcomes))
            return jax.tree.map(lambda part: part[kept], (whole, scores))  # type: ignore[no-any-return]

        # A tuner with a deadline is judged by how much it gets done, so it must not share its core.
        if self.is_serial or controller.deadline:
            yield from map(batch, range(0, episodes, size))
            return
        # The first compiles. Each of the rest is too small to use more than one core.
        yield batch(0)
        with ThreadPoolExecutor(cpu_count()) as pool:
            yield from pool.map(batch, range(size, episodes, size))

    @staticmethod
    def tuned(controller: Controller, at: Situation) -> Array:
        """The vector for a period. A tuner with a deadline then has that period, by the clock, as beside a robot."""
        began = background.clock()
        controller.tune(at)
        vector = controller.vector
        controller.wait(max(began + controller.problem.period - background.clock(), 0))
        return vector


class Simulator(Plant):
    """A task's plant under a problem's policy, compiled."""

    def __init__(self, task: Definition, controller: Controller):
        self.task, self.problem, self.layout = task, controller.problem, controller.code.layout
        self.interval = self.problem.period / task.substeps
        self.starts, self._scores = xla.jit(jax.vmap(self._start)), xla.jit(jax.vmap(self._score))
        self._read = xla.jit(jax.vmap(self._measure, (0, 0, None)))
        self._advance = xla.jit(jax.vmap(self._period, (0, 0, 0, None, None)))

    def rehearse(self, controller: Controller) -> None:
        seeds = np.zeros(1, int)
        states = np.asarray(self.starts(seeds))
        self._advance.eval_shape(controller.vector[None], states, seeds, 0, None)
        actions = np.zeros((1, self.task.length * self.task.substeps, len(self.task.actions)))
        self._scores.eval_shape(np.tile(states, (1, actions.shape[1] + 1, 1)), actions)

    def first_state(self, seed: int) -> Array:
        return np.asarray(self.starts(np.array([seed])))[0]  # type: ignore[no-any-return]

    def scored(self, controller: Controller, seeds: Array) -> tuple[Episodes, EpisodeScores]:
        episodes = self.run(controller, seeds, self.task.length)
        return episodes, self.scores(episodes)

    def run(self, controller: Controller, seeds: Array, length: int, noise: Array | None = None) -> Episodes:
        """An episode for each row of seeds, of which a controller that tunes takes one.

        With ``noise``, (length, m), it is a trial: each action is held for a period, with that period's row added.
        """
        controller = copy.copy(controller)
        controller.reset(int(seeds[0, 1]))
        vectors = np.stack([controller.first_vector(seed) for seed in seeds[:, 1].tolist()])
        states, actions, margins = [np.asarray(self.starts(seeds[:, 0]))[:, None]], [], []
        used, predicted, measured, ages = [], [], [], []
        if not np.isfinite(states[0]).all():
            raise InputError(f"{type(self.task).__name__}.start gives a state that is not finite.")
        for tick in range(length):
            now, added = states[-1][:, -1], None if noise is None else noise[tick]
            is_exact = self.problem.covariance is None
            measured.append(now if is_exact else np.asarray(self._read(now, seeds[:, 0], tick)))
            if controller.tuning:
                at = controller.situation(measured[-1][0], tick * self.problem.period)
                vectors = self.tuned(controller, at)[None]
            moved, acted, margin = map(np.asarray, self._advance(vectors, now, seeds[:, 0], tick, added))
            if not np.isfinite(moved).all():
                culprit = "plant's state" if np.isfinite(acted[:, 0]).all() else "policy's action"
                raise RunError(
                    f"The {culprit} is not finite at step {tick + 1} of an episode. Check its divisions and roots."
                )
            states.append(moved)
            actions.append(acted)
            margins.append(margin)
            used.append(vectors)
            predicted.append(np.full(len(seeds), controller.info.margin))
            ages.append(np.full(len(seeds), controller.info.age))
        joined = [np.concatenate(part, axis=1) for part in (states, actions, margins)]
        # Fixed parameters are not copied for each period.
        each = (
            np.stack(used, 1)
            if controller.tuning
            else np.broadcast_to(vectors, (length, *vectors.shape)).swapaxes(0, 1)
        )
        return Episodes(joined[0], joined[1], joined[2], each, *(np.stack(x, 1) for x in (predicted, measured, ages)))

    def scores(self, episodes: Episodes) -> EpisodeScores:
        return jax.tree.map(np.asarray, self._scores(episodes.states, episodes.actions))  # type: ignore[no-any-return]

    def _start(self, seed: jax.Array) -> jax.Array:
        return _named(self.task.start(jax.random.fold_in(jax.random.key(seed), 0)), self.task.states, "start")

    def _measure(self, state: jax.Array, seed: Any, tick: Any, substep: Any = 0) -> jax.Array:
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), SENSOR), tick * self.task.substeps + substep)
        return self.problem.measure(state, key)

    def _period(self, vector: Any, state: Any, seed: Any, tick: Any, noise: Any) -> Any:
        """The states after a period's substeps, and their actions and margins."""
        parameters, begun = self.layout.values(vector), tick * self.problem.period
        key = jax.random.fold_in(jax.random.key(seed), tick + 1)

        def substep(now: jax.Array, index: jax.Array) -> tuple[jax.Array, Any]:
            time = begun + self.interval * index
            seen = self._measure(now, seed, tick, index) if noise is None else self._measure(state, seed, tick)
            action, margin = self.problem.decide(parameters, seen, time if noise is None else begun)
            action = _named(action, self.task.actions, "policy") + (0 if noise is None else noise)
            after = _named(self.task.plant(now, action, time, key), self.task.states, "plant")
            return after, (after, action, jnp.inf if margin is None else margin)

        return jax.lax.scan(substep, state, jnp.arange(self.task.substeps))[1]

    def _score(self, states: jax.Array, actions: jax.Array) -> Any:
        times = self.interval * jnp.arange(len(states))
        paths = Paths(times, states[:, None], jnp.ones((len(states), 1)), actions[:, None], None)
        # An ordered dictionary keeps the headline first; JAX would sort a plain one.
        outcomes = collections.OrderedDict(self.task.outcomes(states))
        for name, value in outcomes.items():
            if jnp.ndim(value):
                raise InputError(
                    f"The outcome {name!r} must be one number or Boolean, not of shape {jnp.shape(value)}."
                )
        values: Any = [part[:, 0] for part in constraint_values(self.problem, paths)]
        return EpisodeScores(outcomes, expected_cost(self.problem, paths), values)  # type: ignore[arg-type]


def _named(given: Any, names: Any, source: str) -> jax.Array:
    values = jnp.asarray(given, float)
    if values.shape != (len(names),):
        raise InputError(
            f"The {source} gives shape {values.shape}, but the task names {len(names)}: {', '.join(names)}."
        )
    return values


def require_controller(task: Definition, learned: object) -> Controller:
    if not isinstance(learned, Controller):
        raise InputError(
            f"{type(task).__name__} is controlled by a foresight Controller, not a {type(learned).__name__}."
        )
    return learned


def simulator(task: Definition, learned: object) -> Simulator:
    """The simulator for a task and what a run learned, compiled once for equal tasks."""
    controller = require_controller(task, learned)
    made = vars(task).setdefault("_simulators", {})
    if controller.problem not in made:
        made[controller.problem] = Simulator(task, controller)
    return made[controller.problem]  # type: ignore[no-any-return]
