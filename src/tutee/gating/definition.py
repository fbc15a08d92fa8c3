"""What a gating task declares: its environment, its strategies, and what the arbiter sees."""

import os
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import gymnasium

from tutee.contracts import Input, Task
from tutee.errors import InputError
from tutee.gating.course import Course, EnvironmentCourse, Stint, Strategy
from tutee.sim.control import ControlTask
from tutee.sim.gymnasium.copies import Copies
from tutee.sim.gymnasium.task import registered


def trained(task: Any, **settings: Any) -> Input:
    """A strategy that is trained first, as a child run. The arguments are those of :func:`tutee.train`."""
    return Input("run", None, {"task": task, **settings})


class Definition(Task):
    """The members of a ``GatingTask`` that its author writes."""

    default_method = "replay"
    default_episodes = 100
    period: ClassVar[float | None] = None
    """Seconds in a tick, for the log of durations; without it the log counts ticks."""
    patience: ClassVar[int] = 20
    """The most ticks between two choices, unless the arbiter says: about a fifth of the time that a choice matters."""
    seeks_goal: ClassVar[bool] = False
    """Whether the aim is to terminate soon, at a goal, so that a long trial is a stuck one."""

    @abstractmethod
    def make_environment(self) -> gymnasium.Env[Any, Any] | ControlTask | str:
        """A new Gymnasium environment, the id of one, or a tutee task."""

    @abstractmethod
    def strategies(self) -> Mapping[str, Strategy | str | os.PathLike[str] | Input]:
        """By name: a function from observation to action, a run's folder, or :func:`trained`."""

    @abstractmethod
    def state(self, observation: Any) -> Hashable:
        """What the arbiter sees: a string, a number or a tuple of those, with few enough values to visit."""

    def features(self, state: Any) -> Sequence[Hashable]:
        """What a state shares with others in which the same strategy is likely best. By default, a tuple's parts."""
        return (*state, state) if isinstance(state, tuple) and len(state) > 1 else (state,)

    def symmetries(self, state: Any) -> Sequence[Hashable]:
        """The other states that are this one in a mirror, so that each strategy does exactly as well in them."""
        return ()

    def worth(self, stint: Stint) -> float:
        """What the ``replay`` arbiter maximises the sum of, over a trial. With ``seeks_goal``, count it in ticks."""
        return -stint.ticks if self.seeks_goal else stint.reward

    @property
    def continuing(self) -> bool:
        """Whether each trial runs on into the next, with the choice in hand."""
        return False

    def course(self, strategies: Sequence[Strategy]) -> Course:
        """Where trials run. A task with a faster way to follow a strategy gives its own."""
        return EnvironmentCourse(self._environment(), strategies, self.state, self.seeks_goal)

    def _environment(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        made: Any = self.make_environment()
        if isinstance(made, str):
            copies = registered(made).environment(1)
            made = copies.copies[0] if isinstance(copies, Copies) else copies
        if isinstance(made, ControlTask):
            if render_mode:
                made.painter(32)  # A task that draws no pictures says so here.
            made = made.to_gymnasium(render_mode)
        if not isinstance(made, gymnasium.Env):
            raise InputError(f"make_environment must give one Gymnasium environment, its id or a task; got {made!r}.")
        return made
