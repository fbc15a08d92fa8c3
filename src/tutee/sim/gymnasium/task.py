"""Any Gymnasium environment or VectorEnv, as a task."""

import contextlib
import dataclasses
import functools
import re
import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping
from importlib.machinery import PathFinder
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv
from loky import cpu_count

from tutee.closures import Variables
from tutee.contracts import GENERAL_MEANINGS, Live
from tutee.errors import InputError, unknown
from tutee.figures import Metric, Replay
from tutee.settings import setting
from tutee.sim.agents import Agent
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment
from tutee.sim.gymnasium import probe
from tutee.sim.gymnasium.copies import Copies, made_for_row
from tutee.sim.gymnasium.vector import Vector

AnyEnv = gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]
Maker = Callable[[], AnyEnv]
COPIES_A_PROCESS = 4
STEPS_WORTH_A_PROCESS = 20_000
"""An evaluation whose batch of episodes may last fewer steps would not repay the start of a process."""


class Source:
    """Makes a foreign environment, once the probe has found what it may be trusted with.

    Args:
        borrowed: the maker gives the user's one environment each time, which is theirs to close.
        portable: another process can call the maker.
    """

    def __init__(self, make: Maker, borrowed: bool = False, portable: bool = False, first: AnyEnv | None = None):
        self.make, self.borrowed, self.portable = make, borrowed, portable
        self._spare: dict[int, Any] = {} if first is None else {0: first}

    def copy(self, index: int) -> Any:
        """The environment of one row. What its constructor draws at random depends on the row alone."""
        return self._spare.pop(index) if index in self._spare else made_for_row(self.make, index)

    @functools.cached_property
    def is_single(self) -> bool:
        """Whether only one copy can be in use at a time. Asking this runs the probe."""
        first = self._spare[0] = self.copy(0)
        if isinstance(first, VectorEnv):
            probe.check_vector(first)
            # A second one may start many processes, so the maker's own variables show whether it keeps this one.
            self.borrowed |= any(slot.read() is first for slot in Variables(self.make).slots)
            return self.borrowed
        alone = probe.check_single(first)
        if self.borrowed:
            return True
        second = self._spare[1] = self.copy(1)
        if not probe.share_state(first, second, alone):
            return False
        self.make, self.borrowed, self._spare = lambda: first, True, {}
        warnings.warn(
            f"Copies of {type(first.unwrapped).__name__} share one state, so only one is used. To train faster, make a "
            "new environment at each call, and keep its state on self.",
            stacklevel=1,
        )
        return True


class GymnasiumTask(ControlTask):
    """A foreign environment. Its ``info`` gives its success, and a ``level`` attribute its difficulty."""

    default_episodes = 100
    evaluation_batch = 25

    @property
    @abstractmethod
    def source(self) -> Source:
        """What makes its copies."""

    @property
    def is_single(self) -> bool:
        return self.source.is_single

    def environment(self, size: int, threads: int = 0) -> Environment:
        source, size = self.source, 1 if self.is_single else size
        first = source.copy(0)
        if isinstance(first, VectorEnv):
            return Vector(first, source.borrowed)
        # Only a simulator is slow enough to be worth a message for each step.
        is_long = size * (getattr(first.spec, "max_episode_steps", None) or 0) >= STEPS_WORTH_A_PROCESS
        processes = min(threads or (cpu_count() if is_long else 1), size // COPIES_A_PROCESS)
        if processes > 1 and source.portable and hasattr(first.unwrapped, "do_simulation"):
            from tutee.sim.gymnasium.workers import Processes

            return Processes(source.make, lambda row: source.copy(row) if row else first, size, processes)
        return Copies([first, *map(source.copy, range(1, size))], source.borrowed)

    def replay(self, learned: object, episodes: int, seed: int, width: int) -> Replay:
        from tutee.sim.gymnasium.pictures import replay

        return replay(*self._drawable(learned), episodes, seed, width)

    def live(self, learned: object, seed: int) -> Live | None:
        from tutee.sim.gymnasium.pictures import live_view

        return live_view(*self._drawable(learned), seed)

    def _drawable(self, learned: object) -> tuple[Copies, Agent]:
        environment, agent = self.driven_by(learned, 1)
        if not isinstance(environment, Copies):
            environment.close()
            raise InputError("A ready-made VectorEnv cannot be drawn. Give a function that makes one environment.")
        return environment, agent


class MadeTask(GymnasiumTask):
    """The user's own environment, or the function that makes it."""

    _source: Source

    @property
    def source(self) -> Source:
        return self._source


class RegisteredTask(GymnasiumTask):
    """An environment that Gymnasium knows by its id."""

    env_kwargs: dict[str, Any] | None = setting(None, "keywords for gymnasium.make, as in g=9.81,max_episode_steps=500")
    _spec: EnvSpec

    @functools.cached_property
    def spec(self) -> EnvSpec:
        """All that makes the environment, the keywords included."""
        keywords = dict(self.env_kwargs or {})
        steps = keywords.pop("max_episode_steps", self._spec.max_episode_steps)
        if steps is not None and (not isinstance(steps, int) or steps < 1):
            raise InputError(f"max_episode_steps must be a whole number above 0, not {steps!r}.")
        return dataclasses.replace(self._spec, kwargs=self._spec.kwargs | keywords, max_episode_steps=steps)

    @property
    def meanings(self) -> Mapping[str, Metric]:
        # An id may state the return at which it counts as solved, which other keywords would change.
        solved = None if self.env_kwargs else self.spec.reward_threshold
        return {
            "return": GENERAL_MEANINGS["return"].but(target=solved),
            "length": GENERAL_MEANINGS["length"].but(limits=(1, self.spec.max_episode_steps)),
        }

    @functools.cached_property
    def source(self) -> Source:
        make = functools.partial(_make, self.spec, bool(self.env_kwargs))
        return Source(make, portable=_is_portable(self.spec))


def registered(name: str) -> RegisteredTask:
    """The task for a Gymnasium id."""
    if name not in gymnasium.registry:
        raise unknown("Gymnasium id", name, gymnasium.registry)
    return RegisteredTask(_spec=gymnasium.registry[name])


def _is_portable(spec: EnvSpec) -> bool:
    """Whether a new process can import the environment's class, and be sent its arguments."""
    if not isinstance(spec.entry_point, str) or spec.additional_wrappers:
        return False
    package = re.split("[.:]", spec.entry_point)[0]
    is_plain = all(isinstance(value, str | int | float | list | None) for value in spec.kwargs.values())
    return is_plain and package != "__main__" and PathFinder.find_spec(package) is not None


def _make(spec: EnvSpec, has_keywords: bool) -> gymnasium.Env[Any, Any]:
    quiet: Any = contextlib.nullcontext
    try:
        if "mujoco" in str(spec.entry_point):
            from tutee.sim.mujoco.callbacks import warning_once as quiet
        with quiet():
            return gymnasium.make(spec, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium cannot make {spec.id!r}: {error}") from error
    except (TypeError, ValueError, LookupError, OSError, AssertionError) as error:
        if not has_keywords:
            raise
        reason = str(error).partition(" was raised from")[0]
        raise InputError(f"Gymnasium cannot make {spec.id!r} with these env_kwargs: {reason}") from error
