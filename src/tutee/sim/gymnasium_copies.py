"""The batched contract on separate copies of a Gymnasium environment."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from tutee.contracts import Array
from tutee.sim.environment import Environment, Step
from tutee.spaces import Spaces


class Copies(Environment):
    """They step in turn, as they may share state. It cannot be saved, so a resumed run restarts its episodes."""

    def __init__(self, copies: Sequence[gymnasium.Env[Any, Any]], borrowed: bool):
        self.copies, self.size, self._borrowed = copies, len(copies), borrowed
        first = copies[0]
        self.spaces = Spaces.of(first.observation_space, first.action_space, first.unwrapped)
        self.graded = isinstance(getattr(first.unwrapped, "level", None), float)
        self._space, self._action_type = first.observation_space, first.action_space.dtype
        self._batch: Any = create_empty_array(self._space, self.size)
        self._unprofiled: Any = contextlib.nullcontext
        # MuJoCo is slow to import, and an environment that uses it has done so.
        if "mujoco" in sys.modules:
            from tutee.sim.mujoco_globals import unprofiled

            self._unprofiled = unprofiled

    def reset(self, seeds: Sequence[int]) -> Array:
        # A stream for each row, so that its levels do not depend on which others share the process.
        self._streams = [np.random.default_rng([seed, 1]) for seed in seeds] if self.graded else []
        return np.array([self._begin(row, seed) for row, seed in enumerate(seeds)])

    def step(self, action: Array) -> Step:
        shaped = np.array(action, self._action_type).reshape(self.size, *self.spaces.actions.shape)
        with self._unprofiled():
            steps = [one.step(own) for one, own in zip(self.copies, shaped, strict=True)]
        seen, reward, terminated, truncated, infos = zip(*steps, strict=True)
        observation = final = self.spaces.observations.flatten(concatenate(self._space, seen, self._batch))
        ended, cut = np.array(terminated, bool), np.array(truncated, bool)
        if self.watch:
            self.watch()
        outcome = {}
        (rows,) = (ended | cut).nonzero()
        if len(rows):
            if any("is_success" in infos[row] for row in rows):
                outcome["success"] = np.array([bool(info.get("is_success")) for info in infos])
            observation = final.copy()
            observation[rows] = [self._begin(row) for row in rows]
        rewards = np.array(reward, float).reshape(self.size)
        return Step(observation, final, rewards, ended, cut & ~ended, np.ones(self.size, bool), {}, outcome)

    def _begin(self, row: int, seed: int | None = None) -> Array:
        if self.graded:
            self.copies[row].set_wrapper_attr("level", self._streams[row].uniform(*self.levels))
        return self.spaces.observations.flatten(self.copies[row].reset(seed=seed)[0])

    def pose(self, row: int = 0) -> Array:
        data = self.copies[row].get_wrapper_attr("data")
        return np.concatenate([data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()])

    def close(self) -> None:
        for one in [] if self._borrowed else self.copies:
            one.close()
