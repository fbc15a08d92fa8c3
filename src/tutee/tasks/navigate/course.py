"""The practical's loop, for a gate: compiled code runs from each decision to the next."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.gating import Course
from tutee.sim.planar import PlanarWorld, kernels
from tutee.tasks.navigate import rules


def new_robot(world: PlanarWorld, horizon: int) -> Array:
    """At the world's start, before it has sensed anything."""
    assert world.start is not None
    robot = np.zeros(rules.COLUMNS)
    robot[[rules.X, rules.Y, rules.HEADING]] = np.array(world.start, np.float32)
    robot[[rules.SCALE, rules.GOAL_X, rules.GOAL_Y, rules.HORIZON]] = world.scale, *world.goals[0], horizon
    robot[rules.DISTANCE], robot[rules.SCANNED] = math.dist(robot[:2], world.goals[0]), True
    robot[rules.RANGES :] = kernels.NO_HIT
    robot[rules.STATE] = rules.state(world.clearance, robot)
    return robot


def start_afresh(world: PlanarWorld, robot: Array, rng: np.random.Generator) -> None:
    """Put a robot at the start, facing within a right angle of the beacon, with its sensors read."""
    assert world.start is not None
    robot[: rules.SCALE], robot[:2] = 0, np.array(world.start[:2], np.float32)
    bearing = math.atan2(robot[rules.GOAL_Y] - robot[rules.Y], robot[rules.GOAL_X] - robot[rules.X])
    robot[rules.HEADING], robot[rules.SIDE] = np.float32(bearing + rng.uniform(-0.5, 0.5) * math.pi), rng.integers(2)
    rules.sense(world.clearance, robot)
    rules.scan(world.clearance, robot)


class NavigationCourse(Course):
    """It keeps the source's quirks, on which the reference figures depend.

    Sensors are empty before the first move, so tick 0 is in state 11102 and penalised. A teleport changes the
    position alone: the heading, the wall follower's side and that tick's sensors are those of the arrival.
    """

    def __init__(self, world: PlanarWorld, horizon: int):
        self._world, self._clearance = world, world.clearance
        self.robot = new_robot(world, horizon)
        self._start = self.robot[:2].copy()
        self._path = np.zeros((horizon, 4), np.float32)

    def begin(self, seed: int, fresh: bool) -> Hashable:
        robot = self.robot
        if fresh:
            start_afresh(self._world, robot, np.random.default_rng(seed))
        robot[:2], robot[rules.TICK], robot[rules.PENALISED] = self._start, 0, robot[rules.RANGES] == kernels.NO_HIT
        return rules.STATES[int(robot[rules.STATE])]

    def follow(self, choice: int, most: int, reactive: bool) -> tuple[Hashable, float, int, int]:
        state, reward, ticks, ending = rules.follow(self._clearance, self.robot, self._path, choice, most, reactive)
        return rules.STATES[state], reward, ticks, ending

    def outcome(self) -> dict[str, float]:
        ticks, penalised = int(self.robot[rules.TICK]), int(self.robot[rules.PENALISED])
        return {"length": ticks, "success": bool(self.robot[rules.DISTANCE] < rules.ARRIVED), "penalised": penalised}

    def path(self) -> Array:
        """x, y, heading and strategy."""
        return self._path[: int(self.robot[rules.TICK])].copy()

    def snapshot(self) -> Any:
        return self.robot

    def restore(self, snapshot: Any) -> None:
        self.robot = snapshot
