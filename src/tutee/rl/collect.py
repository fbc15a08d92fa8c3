"""Gathering rollouts: by the one rollout loop for simulators, and by its compiled form for JAX environments."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.errors import RunError
from tutee.policy.reader import Reader
from tutee.sim.environment import Environment, Step, require_finite
from tutee.sim.jax_task import JaxEnvironment
from tutee.sim.rollout import carried, rollout
from tutee.spaces import Actions, Observation

Explore = Callable[[Tree, Tensor, Observation, Tensor, Namespace], tuple[Tensor, Tensor]]
"""From (parameters, state, observation, noise, xp) to the next state and unit actions, which may lie outside [−1,
1].
"""

TOLERATED_DIVERGENCE = 0.05
"""The share of episodes that may end in diverged physics, once there are more than a few."""


class Rollout(NamedTuple):
    """Time-major arrays, (steps, environments, ...), named as in :class:`Step`. Actions are unit actions.

    ``observation`` and ``final`` hold the inputs that each reader made: the actor's first, and the critic's last.
    """

    observation: tuple[Observation, ...]
    action: Array
    reward: Array
    terminated: Array
    truncated: Array
    final: tuple[Observation, ...]
    valid: Array

    @property
    def continues(self) -> Tensor:
        return self.valid & ~(self.terminated | self.truncated)


class Counts(NamedTuple):
    """What a collector has done so far.

    Attributes:
        steps: taken by each environment.
        totals: each running episode's return, length and reward terms so far.
    """

    steps: int = 0
    totals: Mapping[str, Array] = {}
    episodes: int = 0
    diverged: int = 0


class CollectorState(NamedTuple):
    """Where collection stands: all that a checkpoint needs in order to go on.

    Attributes:
        memory: the actor's state.
        histories: each reader's state.
        environment: a snapshot; None if it cannot be saved.
    """

    observation: Observation
    memory: Array
    histories: tuple[Array, ...]
    environment: Tree
    counts: Counts


class _Explorer:
    """The agent of one rollout. It takes a row of noise at each step, and keeps its unit actions."""

    def __init__(self, explore: Explore, parameters: Tree, noise: Array, actions: Actions, state_size: int):
        self._explore, self._parameters, self._noise, self._physical = explore, parameters, noise, actions.physical
        self._state_size, self.chosen = state_size, list[Array]()

    def initial(self, rows: int) -> Array:
        return np.zeros((rows, self._state_size), np.float32)

    def act(self, state: Array, observation: Observation) -> tuple[Array, Array]:
        state, unit = self._explore(self._parameters, state, observation, self._noise[len(self.chosen)], np)
        self.chosen.append(unit)
        return state, self._physical(unit)


class Collector:
    """Steps one environment with an exploring policy, and measures the episodes that end."""

    def __init__(
        self, environment: Environment, readers: Sequence[Reader], explore: Explore, state_size: int, seeds: list[int]
    ):
        self.environment, self._readers, self._explore, self._seeds = environment, readers, explore, seeds
        self._state_size, self._scan = state_size, jax.jit(self._scanned)

    def start(self, counts: Counts = Counts()) -> CollectorState:  # noqa: B008
        """New episodes. After some steps they are unlike the first ones."""
        observation = self.environment.reset([(seed + counts.steps) % 2**32 for seed in self._seeds])
        sizes = self._state_size, *(reader.state_size for reader in self._readers)
        memory, *histories = (np.zeros((self.environment.size, size), np.float32) for size in sizes)
        return CollectorState(
            observation, memory, tuple(histories), self.environment.snapshot(), counts._replace(totals={})
        )

    def restore(self, state: CollectorState) -> CollectorState:
        """Put the environment back; or, if it cannot be saved, start new episodes."""
        if state.environment is None:
            return self.start(state.counts)
        self.environment.restore(state.environment)
        return state

    def collect(
        self, state: CollectorState, parameters: Tree, noise: Array
    ) -> tuple[CollectorState, Rollout, dict[str, float]]:
        """Take one step for each row of ``noise``. Also gives the means over the episodes that ended."""
        environment, spaces, done = self.environment, self.environment.spaces, state.counts.steps
        if isinstance(environment, JaxEnvironment):
            arguments = environment.rows, state.observation, state.memory, parameters, noise, environment.levels
            environment.rows, scanned = self._scan(*arguments)
            observation, memory, (seen, action, steps) = jax.device_get(scanned)
            require_finite("observation", seen.vectors, done, spaces)
        else:
            observation, memory, (seen, action, steps) = self._looped(state, jax.device_get(parameters), noise)
        require_finite("observation", steps.final.vectors, done + 1, spaces)
        require_finite("reward", steps.reward, done + 1)
        pairs = zip(self._readers, state.histories, strict=True)
        histories, before, after = zip(
            *(one.along(x, seen, steps.final, steps.continues) for one, x in pairs), strict=True
        )
        counts, metrics = _measure(state.counts, steps)
        gathered = Rollout(before, action, steps.reward, steps.terminated, steps.truncated, after, steps.valid)
        return CollectorState(observation, memory, histories, environment.snapshot(), counts), gathered, metrics

    def _looped(self, state: CollectorState, parameters: Tree, noise: Array) -> Tree:
        agent = _Explorer(self._explore, parameters, noise, self.environment.spaces.actions, self._state_size)
        endless = rollout(self.environment, agent, state.observation, state.memory, state.counts.steps)
        observations, _, steps, memories = zip(*itertools.islice(endless, len(noise)), strict=True)
        _, finals, *arrays, terms, outcomes = zip(*steps, strict=True)
        seen, final = (Observation.combine(np.array, series) for series in (observations, finals))
        stacked = Step._make([None, final, *map(np.array, arrays), _stacked(terms), _stacked(outcomes)])
        return steps[-1].observation, memories[-1], (seen, np.array(agent.chosen), stacked)

    def _scanned(
        self, rows: Tree, observation: Observation, memory: Tensor, parameters: Tree, noise: Tensor, levels: Tree
    ) -> Tree:
        """The same loop, compiled."""
        environment = self.environment
        assert isinstance(environment, JaxEnvironment)

        def once(carry: Tree, draw: Tensor) -> Tree:
            rows, seen, memory = carry
            memory, action = self._explore(parameters, memory, seen, draw, jnp)
            rows, step = environment.transition(rows, environment.spaces.actions.physical(action, jnp), levels)
            later = rows, step.observation, carried(memory, step.continues, xp=jnp)
            return later, (seen, action, step._replace(observation=None))

        (rows, *last), record = jax.lax.scan(once, (rows, observation, memory), noise)
        return rows, (*last, record)


def _stacked(named: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Stack over time, with zeros where a step did not give a name."""
    blanks = {name: values for one in named for name, values in one.items() if values.ndim == 1}
    blanks = {name: np.zeros_like(values) for name, values in blanks.items()}
    return {name: np.array([one.get(name, blank) for one in named]) for name, blank in blanks.items()}


def _measure(counts: Counts, steps: Step) -> tuple[Counts, dict[str, float]]:
    ended = steps.terminated | steps.truncated
    series = {"return": steps.reward * steps.valid, "length": steps.valid}
    series |= {f"reward/{name}": values for name, values in steps.terms.items() if len(steps.terms) > 1}
    gains = np.array(list(series.values()), float)
    running = np.array([counts.totals.get(name, np.zeros(ended.shape[1])) for name in series])
    finished = np.zeros(len(series))
    for time, ending in enumerate(ended):
        running += gains[:, time]
        if ending.any():
            finished += running[:, ending].sum(axis=1)
            running[:, ending] = 0.0
    count = int(ended.sum())
    episodes, diverged = counts.episodes + count, counts.diverged + int((ended & ~steps.valid).sum())
    if diverged > 10 + TOLERATED_DIVERGENCE * episodes:
        raise RunError(
            f"The physics diverged in {diverged} of {episodes} episodes. "
            'Shorten the model\'s timestep, lower its gains, or use integrator="implicitfast".'
        )
    metrics: dict[str, float] = {}
    if count:
        outcomes = {name: values[ended] for name, values in steps.outcome.items()}
        metrics |= {name: float(x[np.isfinite(x)].mean()) for name, x in outcomes.items() if np.isfinite(x).any()}
        metrics |= dict(zip(series, (finished / count).tolist(), strict=True))
    if diverged:
        metrics["diverged"] = diverged
    totals = dict(zip(series, running, strict=True))
    return Counts(counts.steps + len(ended), totals, episodes, diverged), metrics
