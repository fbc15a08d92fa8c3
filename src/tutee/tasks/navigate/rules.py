"""The navigation practical's strategies, states and rewards, compiled to run from one decision to the next.

A *robot* is one row of numbers, named by the constants below, so that a call from Python has few arguments.
Lengths are those of a robot of radius 10.

Every decision asks only whether some beam is shorter than a threshold. So unless a robot is ``SCANNED``, with all
its ranges filled in, each question traces just the beams that could settle it. The answers are the same.
A robot that is ``OBSERVED`` from Python is scanned after every move.
"""

import math

import numpy as np

from tutee.arrays import Array
from tutee.sim.planar import DEFAULT_SCANNER, compiled, kernels

X, Y, HEADING, LEFT_BUMPER, RIGHT_BUMPER, SECTOR, DISTANCE, STATE, SIDE, TICK, PENALISED = range(11)
SCALE, GOAL_X, GOAL_Y, HORIZON, OBSERVED, SCANNED, COS, SIN, RANGES = range(11, 20)
COLUMNS = RANGES + 200

WALL, BEACON = 0, 1
ON_LEFT, ON_RIGHT = 0, 1
GOING, REACHED, TIMED_OUT = 0, 1, 2

RADIUS = 10.0
ARRIVED, TOUCHING, NEAR = 20.0, 13.0, 35.0
BANDS = (125.0, 250.0)
SIGHT = 100.0
"""Longer ranges are filled in as this. None above 57 changes a decision."""
LEFT, FRONT, RIGHT, AHEAD = (tuple(span) for span in np.array([(0, 55), (56, 143), (144, 199), (81, 118)]))
"""Spans of beams. As in the source, beams 55, 143 and 199 belong to none. Numba would compile
anew for each span if these were Python's integers."""

ANGLES, REACH = DEFAULT_SCANNER.angles, DEFAULT_SCANNER.range
SIDEWAYS = np.cos(np.radians(np.where(np.arange(200) < 100, 10, 189) - np.arange(200)))
"""Projects a range onto the robot's left or right."""
STRAIGHT = np.ones(200)
SPREAD = math.radians((kernels.FAN - 1) / 2 + 0.001)
FAN_COS, FAN_SIN = np.cos(ANGLES + SPREAD), np.sin(ANGLES + SPREAD)
"""The middle of the fan that begins at each beam."""

STATES = [f"{walls:03b}{sector}{band}" for walls in range(8) for sector in range(8) for band in range(3)]


@compiled
def sees(clearance: Array, robot: Array, span: tuple[int, int], high: float, low: float, factors: Array) -> bool:
    """Whether any range in a span, times its factor, is in [low, high)."""
    if robot[SCANNED]:
        for index in range(span[0], span[1]):  # noqa: SIM110 - Numba has no generators.
            if low <= robot[RANGES + index] * factors[index] < high:
                return True
        return False
    x, y, scale, cos, sin = robot[X], robot[Y], robot[SCALE], robot[COS], robot[SIN]
    if (
        kernels.room(clearance, int(x * scale + 0.5), int(y * scale + 0.5))
        > high * scale / min(factors[span[0]], factors[span[1] - 1]) + 3
    ):
        return False
    for first in range(span[0], span[1], kernels.FAN):
        last = min(first + kernels.FAN, span[1]) - 1
        sight = high * scale / min(factors[first], factors[last]) + kernels.SLACK
        along_x, along_y = cos * FAN_COS[first] - sin * FAN_SIN[first], sin * FAN_COS[first] + cos * FAN_SIN[first]
        begin = kernels.open_cone(clearance, x * scale, y * scale, along_x, along_y, SPREAD, sight)
        for index in range(first, last + 1 if begin <= sight else first):
            found = kernels.beam(clearance, scale, x, y, robot[HEADING] + ANGLES[index], REACH, begin, sight)
            if found != kernels.NO_HIT and low <= found * factors[index] < high:
                return True
    return False


@compiled
def within(clearance: Array, robot: Array, span: tuple[int, int], distance: float) -> bool:
    return sees(clearance, robot, span, distance, -math.inf, STRAIGHT)


@compiled
def scan(clearance: Array, robot: Array) -> None:
    """Fill in the ranges, if they are not there yet."""
    if not robot[SCANNED]:
        ranges = robot[RANGES:]
        kernels.scan(clearance, robot[SCALE], robot[X], robot[Y], robot[HEADING], ANGLES, REACH, SIGHT, ranges)
        for index in range(len(ranges)):
            # The strategies would take "no hit" for a wall.
            ranges[index] = SIGHT if ranges[index] == kernels.NO_HIT else min(ranges[index], SIGHT)
        robot[SCANNED] = True


@compiled
def state(clearance: Array, robot: Array) -> int:
    """An index into ``STATES``."""
    walls = 0
    for span in (LEFT, FRONT, RIGHT):
        walls = 2 * walls + within(clearance, robot, span, NEAR)
    return int((8 * walls + robot[SECTOR]) * 3 + (robot[DISTANCE] >= BANDS[0]) + (robot[DISTANCE] >= BANDS[1]))


@compiled
def approach_beacon(clearance: Array, robot: Array) -> tuple[float, float]:
    if within(clearance, robot, FRONT, TOUCHING):
        return -4.0, -4.0
    if robot[RIGHT_BUMPER] or within(clearance, robot, RIGHT, TOUCHING):
        return 4.0, -4.0
    if robot[LEFT_BUMPER] or within(clearance, robot, LEFT, TOUCHING):
        return -4.0, 4.0
    sector = int(robot[SECTOR])
    inner = (3.2, 0.5, 0.5, -4.0)[min(sector, 7 - sector)]
    return (inner, 4.0) if sector < 4 else (4.0, inner)


@compiled
def _nearer_side(clearance: Array, robot: Array, low: float, high: float) -> int:
    """The side that has a wall in a lane beside the robot; of two, the nearer. −1 for neither, or for a tie."""
    left = sees(clearance, robot, LEFT, high, low, SIDEWAYS)
    right = sees(clearance, robot, RIGHT, high, low, SIDEWAYS)
    if left and right:
        scan(clearance, robot)
        to_left = to_right = SIGHT
        for index in range(LEFT[1]):
            to_left, to_right = min(to_left, robot[RANGES + index]), min(to_right, robot[RANGES + RIGHT[0] + index])
        left, right = to_left < to_right, to_right < to_left
    return ON_LEFT if left else ON_RIGHT if right else -1


@compiled
def _lane(clearance: Array, robot: Array) -> tuple[float, float, int]:
    """The wheels' distances if the wall is on the left, and the side that it is on."""
    if within(clearance, robot, AHEAD, 30.0):
        return -0.66, 0.6, int(robot[SIDE])
    side = _nearer_side(clearance, robot, -math.inf, 20.0)
    if side >= 0:
        return 0.48, 1.6, side
    if sees(clearance, robot, LEFT, 30.0, 20.0, SIDEWAYS):
        return 2.0, 2.0, ON_LEFT
    if sees(clearance, robot, RIGHT, 30.0, 20.0, SIDEWAYS):
        return 2.0, 2.0, ON_RIGHT
    side = _nearer_side(clearance, robot, 30.0, 40.0)
    if side >= 0:
        return 2.0, 0.6, side
    return 0.6, -0.6, int(robot[SIDE])


@compiled
def command(clearance: Array, robot: Array, strategy: int) -> tuple[float, float]:
    """A strategy's distances for the two wheels."""
    if strategy == BEACON:
        return approach_beacon(clearance, robot)
    first, second, side = _lane(clearance, robot)
    robot[SIDE] = side
    return (first, second) if side == ON_LEFT else (second, first)


@compiled
def sense(clearance: Array, robot: Array) -> None:
    """After a move: forget the ranges, and refresh the radar, the goal's distance and the state."""
    x, y, heading = robot[X], robot[Y], robot[HEADING]
    robot[SCANNED], robot[COS], robot[SIN] = False, math.cos(heading), math.sin(heading)
    robot[SECTOR] = kernels.sector(x, y, heading, robot[GOAL_X], robot[GOAL_Y], 8)
    robot[DISTANCE] = math.sqrt((robot[GOAL_X] - x) ** 2 + (robot[GOAL_Y] - y) ** 2)
    if robot[OBSERVED]:
        scan(clearance, robot)
    robot[STATE] = state(clearance, robot)


@compiled
def tick(clearance: Array, robot: Array, first: float, second: float) -> tuple[int, int]:
    """Move and sense. Gives the reward, and whether the trial is going on, reached the goal or ran out of time."""
    x, y, heading, left, right = kernels.move(
        clearance, robot[SCALE], RADIUS, robot[X], robot[Y], robot[HEADING], first, second
    )
    robot[X], robot[Y], robot[HEADING], robot[LEFT_BUMPER], robot[RIGHT_BUMPER] = x, y, heading, left, right
    sense(clearance, robot)
    robot[TICK] += 1
    ending = REACHED if robot[DISTANCE] < ARRIVED else TIMED_OUT if robot[TICK] >= robot[HORIZON] else GOING
    if left or right or within(clearance, robot, FRONT, TOUCHING):
        robot[PENALISED] += 1
        return -1, ending
    return int(ending == REACHED), ending


@compiled
def follow(
    clearance: Array, robot: Array, path: Array, strategy: int, most: int, reactive: bool
) -> tuple[int, int, int, int]:
    """Run a strategy for up to ``most`` ticks, or if ``reactive`` until the state changes or a reward comes.

    Gives the state, the summed reward, the ticks and how the trial stands. Each tick's pose goes into ``path``.
    """
    before, total, ticks = robot[STATE], 0, 0
    while True:
        first, second = command(clearance, robot, strategy)
        reward, ending = tick(clearance, robot, first, second)
        row = int(robot[TICK]) - 1
        path[row, 0], path[row, 1], path[row, 2], path[row, 3] = robot[X], robot[Y], robot[HEADING], strategy
        total += reward
        ticks += 1
        if ending != GOING:
            # These ranges outlive the teleport by a tick.
            scan(clearance, robot)
        if ending != GOING or ticks >= most or (reactive and (reward != 0 or robot[STATE] != before)):
            return int(robot[STATE]), total, ticks, ending
