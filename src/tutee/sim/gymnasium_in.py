"""Any Gymnasium environment or VectorEnv, as a task."""

from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from tutee.contracts import Live
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment
from tutee.sim.gymnasium_copies import Copies
from tutee.sim.gymnasium_vector import Vector

Maker = Callable[[], gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]]


class GymnasiumTask(ControlTask):
    """A foreign environment. ``info["is_success"]`` gives its success, and a ``level`` attribute its difficulty."""

    _make: Maker
    _borrowed: bool = False
    """The maker gives the user's one environment each time, which is theirs to close."""

    default_episodes = 100
    evaluation_batch = 25

    def environment(self, size: int, threads: int = 0) -> Environment:
        first = self._make()
        if isinstance(first, VectorEnv):
            return Vector(first, self._borrowed)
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

    def make() -> gymnasium.Env[Any, Any]:
        try:
            if "mujoco" not in str(gymnasium.spec(name).entry_point):
                return gymnasium.make(name, disable_env_checker=True)
            from tutee.sim.mujoco_globals import warning_once

            with warning_once():
                return gymnasium.make(name, disable_env_checker=True)
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(f"Gymnasium cannot make {name!r}: {error}") from error

    return GymnasiumTask(_make=make)
