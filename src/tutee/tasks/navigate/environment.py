"""The arena a tick at a time, for Gymnasium and for strategies that are written in Python."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gymnasium
import numpy as np
from loky import cpu_count

from tutee.arrays import Array
from tutee.gating import EnvironmentCourse, Strategy
from tutee.sim import Environment, SingleEnv, Step
from tutee.sim.planar import PlanarWorld, compiled
from tutee.spaces import Actions, Observation, Observations, Part, Spaces
from tutee.tasks.navigate import rules
from tutee.tasks.navigate.course import new_robot, start_afresh

TICK = 0.01
"""Seconds. The source sleeps as long at each tick, and reads the wall clock."""
NO_MAP = np.zeros((1, 1), np.uint8)
OBSERVATIONS = Observations(
    (Part(("band",), (3,)), Part(("bumpers",), (2,)), Part(("radar",), (8,)), Part(("ranges",), (200,)))
)
WHEELS = Actions.box([-4, -4], [4, 4], ("first wheel", "second wheel"))
FEWEST_A_THREAD = 16
"""Fewer robots are moved sooner than a thread wakes."""


@compiled
def _observe(robot: Array, seen: Array) -> None:
    """Into a row of zeros."""
    seen[int(robot[rules.STATE]) % 3] = seen[5 + int(robot[rules.SECTOR])] = 1
    seen[3], seen[4] = robot[rules.LEFT_BUMPER], robot[rules.RIGHT_BUMPER]
    for beam in range(200):
        seen[13 + beam] = robot[rules.RANGES + beam]


@functools.partial(compiled, nogil=True)
def _advance(clearance: Array, robots: Array, actions: Array, rewards: Array, endings: Array, seen: Array) -> None:
    for row in range(len(robots)):
        robot = robots[row]
        if actions.shape[1] == 2:
            first, second = actions[row, 0], actions[row, 1]
        else:
            first, second = rules.command(clearance, robot, int(actions[row, 0]))
        rewards[row], endings[row] = rules.tick(clearance, robot, first, second)
        _observe(robot, seen[row])


class Arena(Environment):
    """Each episode is a trial from the start. An action is a strategy, or two wheels' distances."""

    def __init__(self, world: PlanarWorld, size: int, horizon: int, wheels: bool, threads: int):
        self.world, self.size, self.horizon = world, size, horizon
        self.spaces = Spaces(OBSERVATIONS, WHEELS if wheels else Actions.of(gymnasium.spaces.Discrete(2)), TICK)
        self._robots = np.tile(new_robot(world, horizon), (size, 1))
        self._robots[:, rules.OBSERVED] = True
        self._seen = np.zeros((size, OBSERVATIONS.size), np.float32)
        blocks = np.array_split(np.arange(size), max(min(threads or cpu_count(), size // FEWEST_A_THREAD), 1))
        self._parts = [slice(rows[0], rows[-1] + 1) for rows in blocks]
        self._helpers = [ThreadPoolExecutor(1) for _ in self._parts[1:]]

    def reset(self, seeds: Sequence[int]) -> Observation:
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        self._robots[:, rules.HORIZON] = self.horizon
        return self.restart(np.arange(self.size))

    def restart(self, rows: Array, seeds: Array | None = None) -> Observation:
        self._seen = self._seen.copy()  # The last step gave it out as its final observation.
        self._seen[rows] = 0
        for row in rows:
            if seeds is not None:
                self._rngs[row] = np.random.default_rng(seeds[row])
            start_afresh(self.world, self._robots[row], self._rngs[row])
            _observe(self._robots[row], self._seen[row])
        return self._observed(self._seen.copy())

    def _observed(self, seen: Array) -> Observation:
        return Observation(seen, pose=self._robots[:, :3].copy() if self.posed else None)

    def step(self, action: Array) -> Step:
        rewards, endings = np.empty(self.size), np.empty(self.size, np.int64)
        final = self._seen = np.zeros_like(self._seen)
        arrays = (self._robots, np.array(action, float).reshape(self.size, -1), rewards, endings, final)
        own, *others = [(self.world.clearance, *(array[part] for array in arrays)) for part in self._parts]
        jobs = [helper.submit(_advance, *other) for helper, other in zip(self._helpers, others, strict=True)]
        _advance(*own)
        for job in jobs:
            job.result()
        last = self._observed(final)
        reached, timed_out = endings == rules.REACHED, endings == rules.TIMED_OUT
        observation = self.restart(np.flatnonzero(endings)) if endings.any() else self._observed(final.copy())
        valid = np.ones(self.size, bool)
        return Step(observation, last, rewards, reached, timed_out, valid, {}, {"success": reached})

    def outcome(self) -> dict[str, Array]:
        # Reaching the goal ends an episode at once, so none that is still going has succeeded.
        return {"success": np.zeros(self.size, bool)}

    def close(self) -> None:
        for helper in self._helpers:
            helper.shutdown()


class ScriptedCourse(EnvironmentCourse):
    """The arena with a user's own states or strategies. It reports as the compiled course does."""

    def __init__(
        self, single: SingleEnv, strategies: Sequence[Strategy], state: Callable[[Any], Hashable], horizon: int
    ):
        super().__init__(single, strategies, state, seeks_goal=True)
        self._single, self.longest = single, horizon

    def begin(self, seed: int, fresh: bool) -> Hashable:
        self._rows: list[list[float]] = []
        self._penalised = 0
        return super().begin(seed, fresh)

    def _tick(self, choice: int) -> tuple[float, int]:
        reward, ending = super()._tick(choice)
        self._rows.append([*self._single.pose.tolist(), choice])
        self._penalised += reward < 0
        return reward, ending

    def outcome(self) -> dict[str, float]:
        return {"length": len(self._rows), "success": self._info["is_success"], "penalised": self._penalised}

    def path(self) -> Array:
        return np.array(self._rows, np.float32)


def _robot(observation: Mapping[str, Any]) -> Array:
    """A robot that has scanned what was observed, and so needs no map."""
    robot = np.zeros(rules.COLUMNS)
    robot[rules.SCANNED], robot[rules.RANGES :] = True, observation["ranges"]
    robot[rules.LEFT_BUMPER], robot[rules.RIGHT_BUMPER] = observation["bumpers"]
    robot[rules.SECTOR] = np.argmax(observation["radar"])
    robot[rules.DISTANCE] = (0.0, *rules.BANDS)[int(np.argmax(observation["band"]))]
    return robot


def state_of(observation: Mapping[str, Any]) -> str:
    return rules.STATES[rules.state(NO_MAP, _robot(observation))]


class Driver:
    """One of the two strategies, as a function from an observation to the wheels' distances."""

    def __init__(self, strategy: int):
        self._strategy = strategy
        self.reset()

    def reset(self) -> None:
        self._side = rules.ON_LEFT

    def __call__(self, observation: Mapping[str, Any]) -> Array:
        robot = _robot(observation)
        robot[rules.SIDE] = self._side
        wheels = rules.command(NO_MAP, robot, self._strategy)
        self._side = int(robot[rules.SIDE])
        return np.array(wheels)
