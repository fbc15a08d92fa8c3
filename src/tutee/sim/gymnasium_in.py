"""Any Gymnasium environment or VectorEnv, as a task."""

import contextlib
import functools
import re
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from tutee.contracts import Live
from tutee.errors import InputError, unknown
from tutee.figures import Replay
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment
from tutee.sim.gymnasium_copies import Copies
from tutee.sim.gymnasium_vector import Vector

Maker = Callable[[], gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]]
COPIES_A_PROCESS = 4


class GymnasiumTask(ControlTask):
    """A foreign environment. ``info["is_success"]`` gives its success, and a ``level`` attribute its difficulty."""

    _make: Maker
    _borrowed: bool = False
    """The maker gives the user's one environment each time, which is theirs to close."""
    _portable: bool = False
    """Another process can call the maker."""

    default_episodes = 100
    evaluation_batch = 25

    @property
    def is_single(self) -> bool:
        return self._borrowed

    def environment(self, size: int, threads: int = 0) -> Environment:
        first = self._make()
        if isinstance(first, VectorEnv):
            return Vector(first, self._borrowed)
        # Only a simulator is slow enough to be worth a message for each step.
        processes = min(threads, size // COPIES_A_PROCESS)
        if processes > 1 and self._portable and hasattr(first.unwrapped, "do_simulation"):
            from tutee.sim.gymnasium_workers import Spread

            return Spread(self._make, first, size, processes)
        others: list[Any] = [] if self._borrowed else [self._make() for _ in range(size - 1)]
        return Copies([first, *others], self._borrowed)

    def replay(self, learned: Any, episodes: int, seed: int, width: int) -> Replay:
        from tutee.sim.gymnasium_pictures import replay

        return replay(self._drawable(), learned, episodes, seed, width)

    def live(self, learned: Any, seed: int) -> Live | None:
        from tutee.sim.gymnasium_pictures import live_view

        return live_view(self._drawable(), learned, seed)

    def _drawable(self) -> Copies:
        environment = self.environment(1)
        if not isinstance(environment, Copies):
            environment.close()
            raise InputError("A ready-made VectorEnv cannot be drawn. Give a function that makes one environment.")
        return environment


def registered(name: str) -> GymnasiumTask:
    """The task for a Gymnasium id."""
    if name not in gymnasium.registry:
        raise unknown("Gymnasium id", name, gymnasium.registry)
    spec = gymnasium.registry[name]
    return GymnasiumTask(_make=functools.partial(_make, spec), _portable=_is_portable(spec))


def _is_portable(spec: EnvSpec) -> bool:
    """Whether a new process can import the environment's class, and be sent its arguments."""
    if not isinstance(spec.entry_point, str) or spec.additional_wrappers:
        return False
    package = re.split("[.:]", spec.entry_point)[0]
    is_plain = all(isinstance(value, str | int | float | None) for value in spec.kwargs.values())
    return is_plain and package != "__main__" and PathFinder.find_spec(package) is not None


def _make(spec: EnvSpec) -> gymnasium.Env[Any, Any]:
    quiet: Any = contextlib.nullcontext
    try:
        if "mujoco" in str(spec.entry_point):
            from tutee.sim.mujoco_globals import warning_once as quiet
        with quiet():
            return gymnasium.make(spec, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium cannot make {spec.id!r}: {error}") from error
