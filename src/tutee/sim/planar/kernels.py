"""Motion, collisions and rays on a bitmap, compiled by Numba.

A *clearance* holds each pixel's distance to the nearest wall, rounded up, so 0 marks a wall. It has a solid
margin of one pixel: pixel (x, y) is ``clearance[y + 1, x + 1]``. ``scale`` is pixels per world unit. Poses are
rounded to float32 where fastsim's are, since a ray's pixels depend on it.
"""

import math

import numpy as np

from tutee.arrays import Array
from tutee.compiling import compiled

NO_HIT = -1.0
FAN = 8
"""Neighbouring beams that cross open space together."""
PLACES = 44
"""Binary places of a ray's fixed-point numbers."""
SLACK = 1.0
"""Pixels by which a wall may lie beyond the range that is reported for it."""


@compiled
def single(value: float) -> float:
    """The nearest float32."""
    return np.float64(np.float32(value))


@compiled
def pixel(coordinate: float, scale: float) -> int:
    """Halves round away from zero."""
    scaled = single(coordinate * scale)
    return int(scaled + math.copysign(0.5, scaled))


@compiled
def room(clearance: Array, column: int, row: int) -> int:
    """A pixel's clearance. Everything outside the map is wall."""
    if 0 <= column + 1 < clearance.shape[1] and 0 <= row + 1 < clearance.shape[0]:
        return int(clearance[row + 1, column + 1])
    return 0


@compiled
def wrapped(angle: float) -> float:
    """The same direction, in [−π, π]."""
    return angle - 2 * math.pi * np.rint(angle / (2 * math.pi))  # type: ignore[no-any-return]


@compiled
def move(
    clearance: Array, scale: float, radius: float, x: float, y: float, heading: float, first: float, second: float
) -> tuple[float, float, float, bool, bool]:
    """Drive the wheels by two distances. Gives the pose, unchanged by a collision, and the left and right bumpers."""
    turn = (second - first) / (2 * radius)
    chord = (first + second) / 2 * (math.sin(turn / 2) / (turn / 2) if turn else 1.0)
    new_x = single(x + chord * math.cos(heading + turn / 2))
    new_y = single(y + chord * math.sin(heading + turn / 2))
    new_heading = single(wrapped(heading + turn))
    column, row, reach = pixel(new_x, scale), pixel(new_y, scale), pixel(radius, scale)
    if room(clearance, column, row) > reach:
        return new_x, new_y, new_heading, False, False
    left = right = False
    for down in range(-reach, reach + 1):
        for across in range(-reach, reach + 1):
            if down * down + across * across <= reach * reach and room(clearance, column + across, row + down) == 0:
                bearing = wrapped(
                    math.atan2((row + down) / scale - new_y, (column + across) / scale - new_x) - new_heading
                )
                left |= -math.pi / 2 < bearing < 0
                right |= 0 < bearing < math.pi / 2
    return x, y, heading, left, right


@compiled
def trace(
    clearance: Array, scale: float, x: float, y: float, end_x: float, end_y: float, begin: float, sight: float
) -> float:
    """The distance to the first wall on the line of pixels towards an end point, or ``NO_HIT``.

    The line is known to be free for ``begin`` pixels, and is followed for ``sight`` pixels at least.
    """
    column, row = pixel(x, scale), pixel(y, scale)
    across, down = pixel(end_x, scale) - column, pixel(end_y, scale) - row
    major, minor = max(abs(across), abs(down)), min(abs(across), abs(down))
    if major == 0:
        return NO_HIT
    sign_x, sign_y = (1 if across > 0 else -1), (1 if down > 0 else -1)
    major_x, major_y, minor_x, minor_y = (sign_x, 0, 0, sign_y) if abs(across) > abs(down) else (0, sign_y, sign_x, 0)
    per_pixel = major / math.sqrt(major * major + minor * minor)
    step, last = max(int(begin * per_pixel) - 1, 1), int(min(sight * per_pixel + 2, major))
    # The loop works in fixed point. The half keeps each quotient clear of whole numbers, so it is exact.
    half = 0.5 * 2**PLACES / major
    bias, slope, stride = int((major - 0.5) * half), int(2 * minor * half), int(per_pixel * 2**PLACES)
    # No line from within the map jumps its solid margin, so none needs its bounds checked.
    is_inside, width = room(clearance, column, row) > 0, clearance.shape[1]
    origin, along, aside = (row + 1) * width + column + 1, major_y * width + major_x, minor_y * width + minor_x
    while step <= last:
        offset = (bias + step * slope) >> PLACES
        at_x, at_y = column + step * major_x + offset * minor_x, row + step * major_y + offset * minor_y
        index = np.uint64(origin + step * along + offset * aside)
        free = int(clearance.flat[index]) if is_inside else room(clearance, at_x, at_y)
        if free == 1:
            # Where the line steps sideways it also cuts a corner of one neighbour, or of both.
            error = major + 2 * step * minor - 2 * major * offset
            if error <= 2 * minor:
                errors = 2 * error - 2 * minor + 2 * major
                if errors <= 2 * major and room(clearance, at_x - minor_x, at_y - minor_y) == 0:
                    free = 0
                if errors >= 2 * major and room(clearance, at_x - major_x, at_y - major_y) == 0:
                    free = 0
        if free == 0:
            return math.sqrt((at_x / scale - x) ** 2 + (at_y / scale - y) ** 2)
        # Rounding the clearance, rounding the line and cutting corners each cost up to a pixel.
        step += 1 + (max(free - 3, 0) * stride >> PLACES)
    return NO_HIT


@compiled
def beam(
    clearance: Array, scale: float, x: float, y: float, angle: float, reach: float, begin: float, sight: float
) -> float:
    """One laser of range ``reach``, at an angle in the world."""
    direction = np.float32(angle)
    end_x, end_y = single(x + single(np.cos(direction) * reach)), single(y + single(np.sin(direction) * reach))
    return trace(clearance, scale, x, y, end_x, end_y, begin, sight)


@compiled
def open_cone(
    clearance: Array, x: float, y: float, along_x: float, along_y: float, spread: float, sight: float
) -> float:
    """How far every ray within an angle ``spread`` of a unit direction is certainly clear. All is in pixels."""
    length, narrowing = 0.0, 1 / (1 + spread)
    while length <= sight:
        free = room(clearance, int(x + length * along_x + 0.5), int(y + length * along_y + 0.5))
        # The clearance is rounded by up to 1; this probe, a ray's start and its line by up to √½ each.
        stride = (free - 3.15 - spread * length) * narrowing
        if stride < 0.75:
            break
        length += stride
    return length


@compiled
def scan(
    clearance: Array,
    scale: float,
    x: float,
    y: float,
    heading: float,
    angles: Array,
    reach: float,
    sight: float,
    ranges: Array,
) -> None:
    """Fill ``ranges`` for ascending angles. Walls beyond ``sight`` may be missed; those within it are exact."""
    sight = min(sight, reach) * scale + SLACK
    for first in range(0, len(angles), FAN):
        last = min(first + FAN, len(angles)) - 1
        middle, spread = heading + (angles[first] + angles[last]) / 2, (angles[last] - angles[first]) / 2
        begin = open_cone(clearance, x * scale, y * scale, math.cos(middle), math.sin(middle), spread, sight)
        for index in range(first, last + 1):
            angle = heading + angles[index]
            ranges[index] = NO_HIT if begin > sight else beam(clearance, scale, x, y, angle, reach, begin, sight)


@compiled
def sector(x: float, y: float, heading: float, goal_x: float, goal_y: float, slices: int) -> int:
    """The slice in which a radar sees a goal, counted from straight ahead in the direction of rising angles."""
    bearing = (math.atan2(goal_y - y, goal_x - x) - heading) % (2 * math.pi)
    return min(int(bearing * slices / (2 * math.pi)), slices - 1)
