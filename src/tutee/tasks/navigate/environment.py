"""The arena a tick at a time, for Gymnasium and for strategies that are written in Python."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from tutee.contracts import Array
from tutee.gating.course import EnvironmentCourse, Strategy
from tutee.sim.compiling import compiled
from tutee.sim.environment import Environment, Step
from tutee.sim.gymnasium_out import SingleEnv
from tutee.sim.planar.world import PlanarWorld
from tutee.spaces import Actions, Observations, Part, Spaces
from tutee.tasks.navigate import rules
from tutee.tasks.navigate.course import new_robot, start_afresh

TICK = 0.01
"""Seconds. The source sleeps as long at each tick, and reads the wall clock."""
NO_MAP = np.zeros((1, 1), np.uint8)
OBSERVATIONS = Observations(
    (Part(("band",), (3,)), Part(("bumpers",), (2,)), Part(("radar",), (8,)), Part(("ranges",), (200,)))
)


@compiled
def _observe(clearance: Array, robots: Array, seen: Array) -> None:
    for row in range(len(robots)):
        robot = robots[row]
        seen[row, int(robot[rules.STATE]) % 3] = seen[row, 5 + int(robot[rules.SECTOR])] = 1
        seen[row, 3], seen[row, 4] = robot[rules.LEFT_BUMPER], robot[rules.RIGHT_BUMPER]
        rules.scan(clearance, robot)
        for beam in range(200):
            seen[row, 13 + beam] = robot[rules.RANGES + beam]


@compiled
def _advance(clearance: Array, robots: Array, actions: Array, rewards: Array, endings: Array) -> None:
    for row in range(len(robots)):
        robot = robots[row]
        if actions.shape[1] == 2:
            first, second = actions[row, 0], actions[row, 1]
        else:
            first, second = rules.command(clearance, robot, int(actions[row, 0]))
        rewards[row], endings[row] = rules.tick(clearance, robot, first, second)


class Arena(Environment):
    """Each episode is a trial from the start. An action is a strategy, or two wheels' distances."""

    def __init__(self, world: PlanarWorld, size: int, cap: int, wheels: bool):
        self.world, self.size, self.horizon = world, size, cap
        actions = Actions.box([-4, -4], [4, 4], ("first wheel", "second wheel")) if wheels else Actions(choices=2)
        self.spaces = Spaces(OBSERVATIONS, actions, TICK)
        self._robots = np.tile(new_robot(world, cap), (size, 1))

    def reset(self, seeds: Sequence[int]) -> Array:
        self._rngs = [np.random.default_rng(seed) for seed in seeds]
        self._robots[:, rules.CAP] = self.horizon
        return self.restart(np.arange(self.size))

    def restart(self, rows: Array) -> Array:
        for row in rows:
            start_afresh(self.world, self._robots[row], self._rngs[row])
        return self._observation()

    def step(self, action: Array) -> Step:
        actions = np.array(action, float).reshape(self.size, -1)
        rewards, endings = np.empty(self.size), np.empty(self.size, np.int64)
        _advance(self.world.clearance, self._robots, actions, rewards, endings)
        if self.watch:
            self.watch()
        final, reached, capped = self._observation(), endings == rules.REACHED, endings == rules.CAPPED
        observation = self.restart(np.flatnonzero(endings)) if endings.any() else final.copy()
        return Step(observation, final, rewards, reached, capped, np.ones(self.size, bool), {}, {"success": reached})

    def _observation(self) -> Array:
        seen = np.zeros((self.size, OBSERVATIONS.size), np.float32)
        _observe(self.world.clearance, self._robots, seen)
        return seen

    def pose(self, row: int = 0) -> Array:
        return self._robots[row, :3].copy()


class ScriptedCourse(EnvironmentCourse):
    """The arena with a user's own states or strategies. It reports as the compiled course does."""

    def __init__(self, single: SingleEnv, strategies: Sequence[Strategy], state: Callable[[Any], Hashable], cap: int):
        super().__init__(single, strategies, state)
        self._single, self.longest = single, cap

    def begin(self, seed: int, fresh: bool) -> Hashable:
        self._rows: list[list[float]] = []
        self._penalised = 0
        return super().begin(seed, fresh)

    def _tick(self, choice: int) -> tuple[float, int]:
        reward, ending = super()._tick(choice)
        self._rows.append([*self._single._pose.tolist(), choice])
        self._penalised += reward < 0
        return reward, ending

    def outcome(self) -> dict[str, float]:
        return {"ticks": len(self._rows), "success": self._info["is_success"], "penalised": self._penalised}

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
