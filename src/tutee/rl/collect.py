"""Gathering rollouts: a Python loop for simulators, one compiled scan for JAX environments."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array
from tutee.errors import RunError
from tutee.sim.environment import Environment, Step, require_finite
from tutee.sim.jax_task import JaxEnvironment

Explore = Callable[[Any, Any, Any, Any], Any]
"""(parameters, flat observations, noise, array namespace) to unit actions, which may lie outside [−1, 1]."""

TOLERATED_DIVERGENCE = 0.05
"""The share of episodes that may end in diverged physics, once there are more than a few."""


class Rollout(NamedTuple):
    """Time-major arrays, (steps, environments, ...). The fields are those of :class:`Step`."""

    observation: Array
    action: Array
    reward: Array
    terminated: Array
    truncated: Array
    final: Array
    valid: Array


class Position(NamedTuple):
    """Where collection stands: all that a checkpoint needs in order to go on."""

    observation: Array
    environment: Any
    steps: int
    """Steps taken by each environment."""
    totals: Mapping[str, Array]
    """Each running episode's return, length and reward terms so far."""
    episodes: int = 0
    diverged: int = 0


class Collector:
    """Steps one environment with an exploring policy, and measures the episodes that end."""

    def __init__(self, environment: Environment, explore: Explore, seeds: list[int]):
        self.environment, self._explore, self._seeds = environment, explore, seeds
        self._scan = jax.jit(self._scanned)

    def start(self) -> Position:
        observation = self.environment.reset(self._seeds)
        return Position(observation, self.environment.snapshot(), 0, {})

    def restore(self, position: Position) -> Position:
        """Put the environment back; or, if it cannot be saved, start new episodes unlike the first ones."""
        if position.environment is not None:
            self.environment.restore(position.environment)
            return position
        observation = self.environment.reset([(seed + position.steps) % 2**32 for seed in self._seeds])
        return position._replace(observation=observation, totals={})

    def collect(self, position: Position, parameters: Any, noise: Array) -> tuple[Position, Rollout, dict[str, float]]:
        """Take one step for each row of ``noise``. Also gives the means over the episodes that ended."""
        environment, spaces = self.environment, self.environment.spaces
        require_finite("observation", position.observation[None], position.steps, spaces)
        if isinstance(environment, JaxEnvironment):
            arguments = environment.rows, position.observation, parameters, noise, environment.levels
            environment.rows, scanned = self._scan(*arguments)
            action, steps = jax.device_get(scanned)
        else:
            action, steps = self._looped(position, jax.device_get(parameters), noise)
        require_finite("observation", steps.final, position.steps + 1, spaces)
        require_finite("observation", steps.observation, position.steps + 1, spaces)
        require_finite("reward", steps.reward, position.steps + 1)
        seen = np.concatenate([position.observation[None], steps.observation[:-1]])
        rollout = Rollout(seen, action, steps.reward, steps.terminated, steps.truncated, steps.final, steps.valid)
        position, metrics = _measure(position, steps)
        return position._replace(environment=environment.snapshot()), rollout, metrics

    def _looped(self, position: Position, parameters: Any, noise: Array) -> tuple[Array, Step]:
        physical, observation = self.environment.spaces.actions.physical, position.observation
        actions, steps = [], []
        for draw in noise:
            actions.append(self._explore(parameters, observation, draw, np))
            steps.append(self.environment.step(physical(actions[-1])))
            observation = steps[-1].observation
            if not np.isfinite(observation).all():
                break  # The caller names it; the task must not be given actions made from it.
        arrays = [np.array(field) for field in list(zip(*steps, strict=True))[:6]]
        named = [_stacked([step.terms for step in steps]), _stacked([step.outcome for step in steps])]
        return np.array(actions), Step._make([*arrays, *named])

    def _scanned(self, rows: Any, observation: Any, parameters: Any, noise: Any, levels: Any) -> Any:
        environment: Any = self.environment

        def once(carry: Any, draw: Any) -> Any:
            action = self._explore(parameters, carry[1], draw, jnp)
            rows, step = environment.transition(carry[0], environment.spaces.actions.physical(action, jnp), levels)
            return (rows, step.observation), (action, step)

        (rows, _), record = jax.lax.scan(once, (rows, observation), noise)
        return rows, record


def _stacked(named: list[Mapping[str, Array]]) -> dict[str, Array]:
    """Stack over time, with zeros where a step did not give a name."""
    blanks = {name: values for one in named for name, values in one.items() if values.ndim == 1}
    blanks = {name: np.zeros_like(values) for name, values in blanks.items()}
    return {name: np.array([one.get(name, blank) for one in named]) for name, blank in blanks.items()}


def _measure(position: Position, steps: Step) -> tuple[Position, dict[str, float]]:
    ended = steps.terminated | steps.truncated
    series = {"return": steps.reward * steps.valid, "length": steps.valid}
    series |= {f"reward/{name}": values for name, values in steps.terms.items() if len(steps.terms) > 1}
    gains = np.array(list(series.values()), float)
    running = np.array([position.totals.get(name, np.zeros(ended.shape[1])) for name in series])
    finished = np.zeros(len(series))
    for time, ending in enumerate(ended):
        running += gains[:, time]
        if ending.any():
            finished += running[:, ending].sum(axis=1)
            running[:, ending] = 0.0
    count = int(ended.sum())
    episodes, diverged = position.episodes + count, position.diverged + int((ended & ~steps.valid).sum())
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
    return Position(steps.observation[-1], None, position.steps + len(ended), totals, episodes, diverged), metrics
