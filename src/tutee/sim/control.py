"""Tasks that a policy controls through an environment, and how a policy is scored on them."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from threadpoolctl import threadpool_limits

from tutee.contracts import Array, Evaluation, Task, seed_stream
from tutee.errors import InputError, RunError
from tutee.figures import Figure
from tutee.randomness import global_streams
from tutee.sim.demonstrations import Demonstrations
from tutee.sim.environment import LONGEST_EPISODE, Environment, episode_seeds, require_finite
from tutee.sim.gymnasium_out import SingleEnv


class Observer(ABC):
    """A policy that looks at the simulation for itself, as through a camera, and reads no observation."""

    @abstractmethod
    def controller(self, environment: Environment) -> Callable[[Array], Array]:
        """The function that gives every row's flat physical action, once the policy is known to fit the task."""

    @abstractmethod
    def note(self, task: Any) -> str:
        """What it is shown on this task, in a sentence."""

    @abstractmethod
    def figures(self, task: Any) -> Sequence[Figure]:
        """Pictures of what it sees."""


class ControlTask(Task):
    """A task with observations, actions and rewards."""

    default_method = "ppo"
    evaluation_batch: ClassVar[int] = 250
    """How many episodes are evaluated at once. The result does not depend on it."""
    action_groups: ClassVar[Mapping[str, Sequence[int]]] = {}
    """Two named groups of action indices, such as base and arm, between which SAC may put a gate."""

    @abstractmethod
    def environment(self, size: int, threads: int = 0) -> Environment:
        """``size`` copies of the task, stepped on ``threads`` cores (0 for all)."""

    def demonstrator(self, environment: Any) -> Callable[[Array], Array] | None:
        """The task's scripted teacher for one of its environments: from flat observations to physical actions."""
        return None

    def demonstrations(self) -> Demonstrations | None:
        """The episodes that the task brings with it, if it is made of recordings."""
        return None

    @property
    def singles(self) -> Sequence[Self]:
        """Each variant of a multitask; or else the task alone."""
        return [self]

    @property
    def default_curriculum(self) -> str:
        """The curriculum to follow when none is chosen."""
        return "none"

    def painter(self, width: int) -> Callable[[Array], Array]:
        """The function from an environment's pose to RGB pixels."""
        raise InputError(f"{type(self).__name__} draws no pictures.")

    def to_gymnasium(self, render_mode: str | None = None) -> SingleEnv:
        """This task as a ``gymnasium.Env``."""
        return SingleEnv(self, render_mode)

    def evaluate(self, learned: Any, episodes: int, seed: int) -> Evaluation:
        """Score the first episode of each of many fresh environments, so that short ones get no favour."""
        environment = self.environment(min(episodes, self.evaluation_batch))
        with contextlib.closing(environment), threadpool_limits(1, "blas"):
            act, size = controller(learned, environment), environment.size
            seeds = evaluation_seeds(seed, episodes + size)
            batches = [first_episodes(environment, act, seeds[i : i + size]) for i in range(0, episodes, size)]
        names = dict.fromkeys(name for batch in batches for name in batch)
        results = {name: _joined([batch.get(name) for batch in batches], size)[:episodes] for name in names}
        if not results["diverged"].any():
            del results["diverged"]
        shown = learned.note(self) if isinstance(learned, Observer) else ""
        return Evaluation(
            episodes,
            samples={name: values for name, values in results.items() if values.ndim == 1},
            details={name: values for name, values in results.items() if values.ndim > 1},
            note=f"The policy acts deterministically, at full difficulty. {shown}".strip(),
        )


def _joined(parts: Sequence[Array | None], size: int) -> Array:
    """A Gymnasium environment may report success only when it is true."""
    return np.concatenate([np.zeros(size, bool) if part is None else part for part in parts])


def evaluation_seeds(seed: int, count: int) -> list[int]:
    """The episodes that evaluations and replays use. Training never sees them."""
    return episode_seeds(seed_stream(seed, "evaluation"), count)


def controller(learned: Any, environment: Environment) -> Callable[[Array], Array]:
    """The function from flat observations to flat physical actions, once it is known to fit the task."""
    if isinstance(learned, Observer):
        return learned.controller(environment)
    if not hasattr(learned, "act"):
        raise InputError(f"This task is controlled by a policy, not by a {type(learned).__name__}.")
    environment.spaces.require(learned.spaces, "The policy")
    act: Callable[[Array], Array] = learned.act
    return act


def first_episodes(environment: Environment, act: Callable[[Array], Array], seeds: Sequence[int]) -> dict[str, Array]:
    """Each row's outcome, return and length over its first episode."""
    with global_streams(seeds[0]):
        return _first_episodes(environment, act, seeds)


def _first_episodes(environment: Environment, act: Callable[[Array], Array], seeds: Sequence[int]) -> dict[str, Array]:
    observation = environment.reset(seeds)
    running, diverged = np.ones(environment.size, bool), np.zeros(environment.size, bool)
    total, length = np.zeros(environment.size), np.zeros(environment.size, int)
    outcome: dict[str, Array] = {}
    environment.scored = np.asarray(seeds), running
    for count in range(1, LONGEST_EPISODE + 1):
        require_finite("observation", observation[None], count - 1, environment.spaces)
        step = environment.step(act(observation))
        require_finite("reward", step.reward[None], count)
        total += np.where(running, step.reward, 0.0)
        length += running
        ended = running & (step.terminated | step.truncated)
        if ended.any():
            diverged |= ended & ~step.valid
            for name, values in step.outcome.items():
                outcome.setdefault(name, np.zeros_like(values))[ended] = values[ended]
            running &= ~ended
            if not running.any():
                return {**outcome, "return": total, "length": length, "diverged": diverged}
        observation = step.observation
    raise RunError(
        f"An episode was still going after {LONGEST_EPISODE:,} steps. "
        "Give the environment a time limit, such as gymnasium.wrappers.TimeLimit."
    )
