"""Any Gymnasium environment or VectorEnv, as a task."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from tutee.contracts import Array, Live
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment, Step
from tutee.spaces import Actions, Observations, Spaces

Maker = Callable[[], gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]]

_already_said: set[str] = set()


class GymnasiumTask(ControlTask):
    """A foreign environment. ``info["is_success"]`` gives its success, and a ``level`` attribute its difficulty."""

    _make: Maker
    _borrowed: bool = False
    """The maker gives the user's one environment each time, which is theirs to close."""

    default_episodes = 100
    evaluation_batch = 25

    def environment(self, size: int, threads: int = 0) -> "GymnasiumEnvironment":
        first = self._make()
        if not isinstance(first, VectorEnv):
            others = [] if self._borrowed else [self._make() for _ in range(size - 1)]
            makers: list[Any] = [lambda one=one: _Quiet(one) for one in (first, *others)]
            first = SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode.SAME_STEP)
        return GymnasiumEnvironment(first, self._borrowed)

    def replay(self, learned: Any, episodes: int, seed: int, width: int) -> Replay:
        from tutee.sim.gymnasium_pictures import replay

        return replay(self.environment(1), learned, episodes, seed, width)

    def live(self, learned: Any, seed: int) -> Live | None:
        from tutee.sim.gymnasium_pictures import live_view

        return live_view(self.environment(1), learned, seed)


class _Quiet(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Drops unused info, whose batching costs as much as a small simulator, and lets a recorder watch."""

    watch: Callable[[], None] | None = None
    draw_level: Callable[[], float] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if self.draw_level:
            self.env.set_wrapper_attr("level", self.draw_level())
        return self.env.reset(seed=seed, options=options)[0], {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self.watch:
            self.watch()
        if not (terminated or truncated):
            return observation, reward, terminated, truncated, {}
        kept = {"is_success": bool(info["is_success"])} if "is_success" in info else {}
        # The reset that follows may overwrite an array that the environment reuses.
        return copy.deepcopy(observation), reward, terminated, truncated, kept


class GymnasiumEnvironment(Environment):
    """A VectorEnv in any autoreset mode. Its state cannot be saved, so a resumed run restarts its episodes."""

    def __init__(self, vector: VectorEnv[Any, Any, Any], borrowed: bool = False):
        self.vector, self.size, self._borrowed = vector, vector.num_envs, borrowed
        self._mode = AutoresetMode(vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._resetting = np.zeros(self.size, bool)
        self._rng = np.random.default_rng(0)
        self.copies = [one for one in getattr(vector, "envs", []) if isinstance(one, _Quiet)]
        self.graded = bool(self.copies) and isinstance(getattr(self.copies[0].unwrapped, "level", None), float)
        for one in self.copies if self.graded else []:
            one.draw_level = lambda: self._rng.uniform(*self.levels)
        period = getattr((self.copies[0] if self.copies else vector).unwrapped, "dt", None)
        self.spaces = Spaces(
            Observations.of(vector.single_observation_space),
            Actions.of(vector.single_action_space),
            float(period) if isinstance(period, float) else None,
        )

    def reset(self, seeds: Sequence[int]) -> Array:
        self._rng = np.random.default_rng(seeds)
        self._resetting = np.zeros(self.size, bool)
        takes_a_list = isinstance(self.vector.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        seed: Any = list(seeds) if takes_a_list else seeds[0]
        return self.spaces.observations.flatten(self.vector.reset(seed=seed)[0])

    def step(self, action: Array) -> Step:
        flatten = self.spaces.observations.flatten
        shaped = np.array(action, self.vector.single_action_space.dtype).reshape(self.size, *self.spaces.actions.shape)
        if self.watch:
            self.single.watch = self.watch
        raw, reward, terminated, truncated, info = self.vector.step(shaped)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        observation = final = flatten(raw)
        ended, valid = terminated | truncated, ~self._resetting
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
        elif ended.any() and self._mode is AutoresetMode.DISABLED:
            observation = flatten(self.vector.reset(options={"reset_mask": ended})[0])
        elif ended.any():
            final, last = observation.copy(), info["final_obs"]
            for row in np.flatnonzero(ended):
                final[row] = flatten(last)[row] if isinstance(last, Mapping) else flatten(last[row])
            info = info.get("final_info", {})
        outcome = {"success": np.array(info["is_success"], bool)} if "is_success" in info else {}
        return Step(
            observation,
            final,
            np.array(reward, float),
            terminated,
            truncated & ~terminated,
            valid,
            {},
            outcome,
        )

    @property
    def single(self) -> _Quiet:
        """The first copy, for pictures."""
        if not self.copies:
            raise InputError("A ready-made VectorEnv cannot be drawn. Give a function that makes one environment.")
        return self.copies[0]

    def pose(self, row: int = 0) -> Array:
        data = self.copies[row].get_wrapper_attr("data")
        return np.concatenate([data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()])

    def close(self) -> None:
        if not self._borrowed:
            self.vector.close()


@contextlib.contextmanager
def _warning_once() -> Iterator[None]:
    """MuJoCo prints a model's warnings for every copy, and logs them to a file. Python shows each once."""
    import mujoco

    heard: list[str] = []
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(heard.append)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)
    for message in set(heard) - _already_said:
        _already_said.add(message)
        warnings.warn(f"MuJoCo: {message}", stacklevel=1)


def registered(name: str) -> GymnasiumTask:
    """The task for a Gymnasium id."""

    def make() -> gymnasium.Env[Any, Any]:
        try:
            with _warning_once():
                return gymnasium.make(name, disable_env_checker=True)
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(f"Gymnasium cannot make {name!r}: {error}") from error

    return GymnasiumTask(_make=make)
