"""The batched contract on separate copies of a Gymnasium environment."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from tutee.arrays import Array, Raw
from tutee.randomness import global_streams
from tutee.sim.environment import Environment, Step
from tutee.sim.gymnasium.probe import one_number, seed_own_streams, success_of, typed
from tutee.spaces import Observation, Spaces


def made_for_row(make: Callable[[], Any], row: int) -> Any:
    """A new environment, whose constructor draws the same random numbers in every run."""
    with global_streams(row):
        return make()


def _column(values: Sequence[Any], what: str) -> Array:
    try:
        return np.array(values, float).reshape(len(values))
    except (TypeError, ValueError):
        return np.array([one_number(value, what) for value in values])


def each_row(raw: Raw, size: int) -> Sequence[Raw]:
    """A batch of raw actions, as one for each row."""
    if not isinstance(raw, Mapping):
        return list(raw)
    parts = {key: each_row(part, size) for key, part in raw.items()}
    return [{key: part[row] for key, part in parts.items()} for row in range(size)]


class Copies(Environment):
    """They step in turn, as they may share state. It cannot be saved, so a resumed run restarts its episodes."""

    def __init__(self, copies: Sequence[gymnasium.Env[Any, Any]], borrowed: bool):
        self.copies, self.size, self._borrowed = copies, len(copies), borrowed
        first = copies[0]
        self.spaces = Spaces.of(first.observation_space, first.action_space, first.unwrapped)
        self.gymnasium_spaces = first.observation_space, first.action_space
        self.graded = isinstance(getattr(first.unwrapped, "level", None), float)
        self._retired: dict[int, tuple[Raw, float, bool, bool, dict[str, Any]]] = {}
        """For each row that nobody reads, what stands in for its steps."""
        self._unprofiled: Any = contextlib.nullcontext
        # MuJoCo is slow to import, and an environment that uses it has done so.
        if "mujoco" in sys.modules:
            from tutee.sim.mujoco.callbacks import unprofiled

            self._unprofiled = unprofiled

    def reset(self, seeds: Sequence[int]) -> Observation:
        # A stream for each row, so that its levels do not depend on which others share the process.
        self._streams = [np.random.default_rng([seed, 1]) for seed in seeds] if self.graded else []
        for one, seed in zip(self.copies, seeds, strict=True):
            seed_own_streams(one, seed)
        self._retired, self._firsts = {}, [self._begin(row, seed) for row, seed in enumerate(seeds)]
        return self._observed(self._firsts, range(self.size))

    def retire(self, rows: Array) -> None:
        self._retired |= {row: (self._firsts[row], 0.0, False, False, {}) for row in np.flatnonzero(rows).tolist()}

    def step(self, action: Array) -> Step:
        shaped = each_row(typed(self.spaces.actions.raw(action), self.copies[0].action_space), self.size)
        with self._unprofiled():
            steps = [self._retired.get(row) or one.step(shaped[row]) for row, one in enumerate(self.copies)]
        seen, reward, terminated, truncated, infos = zip(*steps, strict=True)
        observation = final = self._observed(seen, range(self.size))
        ended, cut = _column(terminated, "terminated") != 0, _column(truncated, "truncated") != 0
        outcome = {}
        (rows,) = (ended | cut).nonzero()
        if len(rows):
            if any(success_of(infos[row]) is not None for row in rows):
                outcome["success"] = np.array([bool(success_of(info)) for info in infos])
            observation = final.with_rows(rows, self._observed([self._begin(row) for row in rows], rows.tolist()))
        rewards = _column(reward, "the reward")
        return Step(observation, final, rewards, ended, cut & ~ended, np.ones(self.size, bool), {}, outcome)

    def _begin(self, row: int, seed: int | None = None) -> Raw:
        if self.graded:
            self.copies[row].set_wrapper_attr("level", self._streams[row].uniform(*self.levels))
        return self.copies[row].reset(seed=seed)[0]

    def _observed(self, seen: Sequence[Raw], rows: Iterable[int]) -> Observation:
        observation = self.spaces.observations.stack(seen)
        return observation._replace(pose=np.array([self.pose(row) for row in rows])) if self.posed else observation

    def pose(self, row: int) -> Array:
        """Of a MuJoCo environment."""
        data = self.copies[row].get_wrapper_attr("data")
        return np.concatenate([data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()])

    def attribute(self, name: str) -> Any:
        return self.copies[0].get_wrapper_attr(name) if self.copies[0].has_wrapper_attr(name) else None

    def close(self) -> None:
        for one in [] if self._borrowed else self.copies:
            one.close()
