"""Where a gate's trials are run: a strategy is followed until the next decision is due."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import gymnasium

from tutee.arrays import Array, Raw
from tutee.errors import RunError
from tutee.sim.agents import Remembers
from tutee.sim.environment import LONGEST_EPISODE

Strategy = Callable[[Any], Any]
"""From an observation to an action."""


class Stint(NamedTuple):
    """What came of one choice: a strategy's stint at the controls.

    Attributes:
        state: in which the choice was made.
        choice: the strategy's index.
        reward: summed over the stint.
        next_state: in which the next choice is due.
        ticks: for how long the strategy ran.
        terminal: the trial came to an end of its own; in ``navigate``, at the goal.
        ended: the trial is over, whether terminal or cut short.
    """

    state: Any
    choice: int
    reward: float
    next_state: Any
    ticks: int
    terminal: bool = False
    ended: bool = False


class Ending(IntEnum):
    NOT_YET = 0
    TERMINAL = 1
    CUT_SHORT = 2


class Course(ABC):
    """One robot, with its strategies."""

    @abstractmethod
    def begin(self, seed: int, fresh: bool) -> Hashable:
        """Start a trial and give its state. A ``fresh`` one depends on its seed alone, and not on earlier trials."""

    @abstractmethod
    def follow(self, choice: int, most: int, reactive: bool) -> tuple[Hashable, float, int, int]:
        """Run a strategy for up to ``most`` ticks, or if ``reactive`` until the state changes or a reward comes.

        Gives the state, the summed reward, the ticks and the :class:`Ending`.
        """

    @abstractmethod
    def outcome(self) -> dict[str, float]:
        """The metrics of the trial that just ended, the headline first."""

    def path(self) -> Array | None:
        """A row for each tick of that trial, for the task's figures."""
        return None

    def snapshot(self) -> Any:
        """What carries over from one trial to the next."""
        return None

    def restore(self, snapshot: Any) -> None:  # noqa: B027
        """Go back to a snapshot."""

    def close(self) -> None:  # noqa: B027
        """Release the simulator."""


class EnvironmentCourse(Course):
    """A Gymnasium environment, of which a step is a tick and an episode a trial."""

    longest = LONGEST_EPISODE

    def __init__(
        self,
        environment: gymnasium.Env[Any, Any],
        strategies: Sequence[Strategy],
        state: Callable[[Any], Hashable],
        seeks_goal: bool,
    ):
        self.environment, self._strategies, self._state_of = environment, strategies, state
        self.actions: list[Any] = []
        self._seeks_goal = seeks_goal

    def begin(self, seed: int, fresh: bool) -> Hashable:
        self._observation, self._info = self.environment.reset(seed=seed)
        self._state, self._return = self._state_of(self._observation), 0.0
        self.actions = []
        reset_all(self._strategies)
        return self._state

    def follow(self, choice: int, most: int, reactive: bool) -> tuple[Hashable, float, int, int]:
        total, ticks = 0.0, 0
        while True:
            before = self._state
            reward, ending = self._tick(choice)
            total, ticks = total + reward, ticks + 1
            if ending or ticks >= most or (reactive and (reward or self._state != before)):
                return self._state, total, ticks, ending

    def _tick(self, choice: int) -> tuple[float, int]:
        if len(self.actions) >= self.longest:
            raise RunError(
                f"A trial was still going after {self.longest:,} steps. "
                "Give the environment a time limit, such as gymnasium.wrappers.TimeLimit."
            )
        action = act(self._strategies, choice, self._observation)
        self.actions.append(copy.copy(action))
        self._observation, reward, terminated, truncated, self._info = self.environment.step(action)
        self._state, self._return = self._state_of(self._observation), self._return + float(reward)
        if self._seeks_goal:
            self._info = {"is_success": terminated} | self._info
        if not math.isfinite(self._return):
            raise RunError(f"The environment gave a non-finite reward at its step {len(self.actions)}. Fix its reward.")
        return float(reward), Ending.TERMINAL if terminated else Ending.CUT_SHORT if truncated else Ending.NOT_YET

    def outcome(self) -> dict[str, float]:
        success = {"success": bool(self._info["is_success"])} if "is_success" in self._info else {}
        return {**success, "return": self._return, "length": len(self.actions)}

    def close(self) -> None:
        self.environment.close()


def act(strategies: Sequence[Strategy], choice: int, observation: Raw) -> Raw:
    """The chosen strategy's action. Policies with a memory are shown each observation, so that it has no gaps."""
    for index, strategy in enumerate(strategies):
        if index != choice and getattr(strategy, "state_size", False):
            strategy(observation)
    return strategies[choice](observation)


def reset_all(strategies: Sequence[Strategy]) -> None:
    for strategy in strategies:
        if isinstance(strategy, Remembers):
            strategy.reset()
