"""The batched contract on a ready-made Gymnasium VectorEnv."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from tutee.arrays import Array
from tutee.sim.environment import Environment, Step
from tutee.sim.gymnasium.copies import Copies
from tutee.sim.gymnasium.probe import seed_own_streams, success_of, typed
from tutee.spaces import Observation, Spaces


class Vector(Environment):
    """It may be in any autoreset mode. Its state cannot be saved, so a resumed run restarts its episodes."""

    def __init__(self, vector: VectorEnv[Any, Any, Any], borrowed: bool):
        self.vector, self.size, self._borrowed = vector, vector.num_envs, borrowed
        self._mode = AutoresetMode(vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._resetting = np.zeros(self.size, bool)
        self.spaces = Spaces.of(vector.single_observation_space, vector.single_action_space, vector.unwrapped)
        self.gymnasium_spaces = vector.single_observation_space, vector.single_action_space

    def reset(self, seeds: Sequence[int]) -> Observation:
        self._resetting = np.zeros(self.size, bool)
        if isinstance(self.vector.unwrapped, SyncVectorEnv):
            for one, own in zip(self.vector.unwrapped.envs, seeds, strict=True):
                seed_own_streams(one, own)
        takes_a_list = isinstance(self.vector.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        seed: Any = list(seeds) if takes_a_list else seeds[0]
        return self.spaces.observations.read(self.vector.reset(seed=seed)[0])

    def step(self, action: Array) -> Step:
        layout = self.spaces.observations
        shaped = typed(self.spaces.actions.raw(action), self.vector.single_action_space)
        raw, reward, terminated, truncated, info = self.vector.step(shaped)
        terminated, truncated = (np.array(flags, bool).reshape(self.size) for flags in (terminated, truncated))
        observation = final = layout.read(raw)
        ended, valid = terminated | truncated, ~self._resetting
        infos = {row: _row(info, row) for row in np.flatnonzero(ended).tolist()}
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
        elif infos and self._mode is AutoresetMode.DISABLED:
            observation = layout.read(self.vector.reset(options={"reset_mask": ended})[0])
        elif infos:
            final = observation.with_rows(ended, layout.stack([own["final_obs"] for own in infos.values()]))
            infos = {row: own.get("final_info", {}) for row, own in infos.items()}
        told = [success_of(infos.get(row)) for row in range(self.size)] if infos else []
        outcome = {"success": np.array(told, bool)} if any(one is not None for one in told) else {}
        reward = np.array(reward, float).reshape(self.size)
        return Step(observation, final, reward, terminated, truncated & ~terminated, valid, {}, outcome)

    def attribute(self, name: str) -> Any:
        inner = self.vector.unwrapped
        return Copies(inner.envs, borrowed=True).attribute(name) if isinstance(inner, SyncVectorEnv) else None

    def close(self) -> None:
        if not self._borrowed:
            self.vector.close()


def _row(info: Any, row: Any) -> Any:
    """One row's part of a vector's ``info``, which is a list of dictionaries or a dictionary of arrays."""
    if not isinstance(info, Mapping):
        return info[row]
    names = [name for name in ("final_obs", "final_info", "is_success", "success") if name in info]
    return {name: _entry(info[name], row) for name in names if f"_{name}" not in info or info[f"_{name}"][row]}


def _entry(values: Any, row: Any) -> Any:
    return {key: _entry(part, row) for key, part in values.items()} if isinstance(values, Mapping) else values[row]
