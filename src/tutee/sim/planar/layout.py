"""What a planar world is made of: its walls, its goals, and its robot's build and sensors."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError

LARGEST_RADIUS = 250
"""Pixels; a clearance is one byte."""
MOST_BEAMS = 10_000
FARTHEST = 10**6
"""World units, for any length or coordinate."""


class Pose(NamedTuple):
    """x is to the right and y downwards. The heading is in radians from +x towards +y, so clockwise on screen."""

    x: float
    y: float
    heading: float = 0.0


class Goal(NamedTuple):
    x: float
    y: float


class Laser(NamedTuple):
    angle: float
    range: float


class Scanner(NamedTuple):
    """A fan of beams, in radians."""

    first: float
    last: float
    step: float
    range: float

    @property
    def angles(self) -> Array:
        """The angles accumulate in float32, as fastsim's do, so rounding may drop the last beam."""
        count = int((self.last - self.first) / self.step) + 2
        angles = np.cumsum([self.first, *[self.step] * count], dtype=np.float32)
        return np.asarray(angles[angles <= np.float32(self.last)], float)


class Radar(NamedTuple):
    """Sees the goal of that index, through walls."""

    slices: int
    goal: int = 0


class Lamp(NamedTuple):
    x: float
    y: float
    colour: int
    radius: float
    on: bool


class LightSensor(NamedTuple):
    """Sees lit lamps of one colour, within half its ``opening`` of its angle."""

    angle: float
    colour: int
    opening: float


def radians(degrees: float) -> float:
    """With fastsim's rounding, on which the number of beams depends."""
    return float(np.float32(float(np.float32(degrees / 180)) * math.pi))


@dataclass(frozen=True, eq=False)
class Layout:
    """Walls, a robot's build and its sensors. Lengths are world units, angles radians.

    Attributes:
        walls: True for a solid pixel, (rows, columns). Everything outside is solid too.
        size: the world's width.
        files: those it was read from.
    """

    walls: Array = field(repr=False)
    size: float
    start: Pose | None = None
    radius: float = 10.0
    goals: tuple[Goal, ...] = ()
    scanners: tuple[Scanner, ...] = ()
    lasers: tuple[Laser, ...] = ()
    radars: tuple[Radar, ...] = ()
    lamps: tuple[Lamp, ...] = ()
    light_sensors: tuple[LightSensor, ...] = ()
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if not (0 < self.size <= FARTHEST and 0 < self.radius * self.scale <= LARGEST_RADIUS):
            raise InputError(
                f"A robot of radius {self.radius:g} does not suit a world {self.size:g} wide, drawn "
                f"{self.walls.shape[1]} pixels wide: it must cover above 0 and at most {LARGEST_RADIUS} pixels. "
                "Change the size or the radius."
            )

    @property
    def scale(self) -> float:
        """Pixels per world unit."""
        return float(self.walls.shape[1] / self.size)


DEFAULT_SCANNER = Scanner(radians(-100), radians(100), radians(1), 3000.0)
