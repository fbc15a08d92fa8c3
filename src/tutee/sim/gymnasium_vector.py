"""The batched contract on a ready-made Gymnasium VectorEnv."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from tutee.contracts import Array
from tutee.sim.environment import Environment, Step
from tutee.spaces import Spaces


class Vector(Environment):
    """It may be in any autoreset mode. Its state cannot be saved, so a resumed run restarts its episodes."""

    def __init__(self, vector: VectorEnv[Any, Any, Any], borrowed: bool):
        self.vector, self.size, self._borrowed = vector, vector.num_envs, borrowed
        self._mode = AutoresetMode(vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._resetting = np.zeros(self.size, bool)
        self.spaces = Spaces.of(vector.single_observation_space, vector.single_action_space, vector.unwrapped)

    def reset(self, seeds: Sequence[int]) -> Array:
        self._resetting = np.zeros(self.size, bool)
        takes_a_list = isinstance(self.vector.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        seed: Any = list(seeds) if takes_a_list else seeds[0]
        return self.spaces.observations.flatten(self.vector.reset(seed=seed)[0])

    def step(self, action: Array) -> Step:
        flatten = self.spaces.observations.flatten
        shaped = np.array(action, self.vector.single_action_space.dtype).reshape(self.size, *self.spaces.actions.shape)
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
        reward = np.array(reward, float)
        return Step(observation, final, reward, terminated, truncated & ~terminated, valid, {}, outcome)

    def close(self) -> None:
        if not self._borrowed:
            self.vector.close()
