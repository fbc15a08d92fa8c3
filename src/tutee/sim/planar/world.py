"""A planar world, what its sensors read at a pose, and a robot that drives in it."""

import functools
import math
import os
from dataclasses import dataclass, field, replace

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.sim.planar import kernels, reading
from tutee.sim.planar.kernels import NO_HIT
from tutee.sim.planar.layout import (
    DEFAULT_SCANNER,
    FARTHEST,
    Goal,
    Layout,
    Pose,
)


class PlanarWorld(Layout):
    """Walls, a robot's build and its sensors, and what those read. Lengths are world units, angles radians."""

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> "PlanarWorld":
        """Open a fastsim XML file, a picture of the walls, or a built-in arena by name."""
        return world_of(reading.load(source))

    @functools.cached_property
    def clearance(self) -> Array:
        """See :mod:`tutee.sim.planar.kernels`."""
        from scipy.ndimage import distance_transform_edt

        distance = distance_transform_edt(np.pad(~self.walls.astype(bool), 1))
        return np.asarray(np.ceil(distance, out=distance).clip(max=255, out=distance), np.uint8)

    @functools.cached_property
    def _fans(self) -> list[tuple[Array, float]]:
        return [(scanner.angles, float(scanner.range)) for scanner in self.scanners or (DEFAULT_SCANNER,)]

    def scan(self, x: float, y: float, heading: float, scanner: int = 0) -> Array:
        """A scanner's ranges from the robot's centre, −1 where a beam hits nothing.

        A world without a scanner gets one of 200 beams, from −100° to 99°.
        """
        angles, reach = self._fans[scanner]
        ranges = np.empty(len(angles))
        kernels.scan(self.clearance, self.scale, *_rounded(x, y, heading), angles, reach, reach, ranges)
        return ranges

    def laser_ranges(self, x: float, y: float, heading: float) -> Array:
        """Each single laser's range, −1 where it hits nothing."""
        x, y, heading = _rounded(x, y, heading)
        clearance, scale = self.clearance, self.scale
        return np.array(
            [kernels.beam(clearance, scale, x, y, heading + a, float(r), 0.0, r * scale) for a, r in self.lasers]
        )

    def radar_sectors(self, x: float, y: float, heading: float) -> list[int]:
        """The slice in which each radar sees its goal. The first and the last flank straight ahead."""
        pose = _rounded(x, y, heading)
        seen = [(self.goals[radar.goal], radar.slices) for radar in self.radars]
        return [kernels.sector(*pose, float(goal.x), float(goal.y), slices) for goal, slices in seen]

    def lights(self, x: float, y: float, heading: float) -> list[bool]:
        """Whether each light sensor sees a lit lamp of its colour, with no wall between."""
        x, y, heading = _rounded(x, y, heading)
        seen = [
            (lamp.colour, math.atan2(lamp.y - y, lamp.x - x) - heading)
            for lamp in self.lamps
            if lamp.on
            and kernels.trace(self.clearance, self.scale, x, y, float(lamp.x), float(lamp.y), 0.0, math.inf) == NO_HIT
        ]
        return [
            any(
                colour == sensor.colour and abs(math.remainder(bearing - sensor.angle, math.tau)) <= sensor.opening / 2
                for colour, bearing in seen
            )
            for sensor in self.light_sensors
        ]

    def fits(self, x: float, y: float) -> bool:
        """Whether the robot can stand there."""
        column, row, reach = (kernels.pixel(value, self.scale) for value in _rounded(x, y, self.radius))
        return kernels.room(self.clearance, column, row) > reach

    def connects(self, start: Pose, goal: Goal, within: float) -> bool:
        """Whether the robot has room to drive from a start to less than ``within`` from a goal."""
        from scipy.ndimage import label

        scale = self.scale
        regions = label(self.clearance[1:-1, 1:-1] > kernels.pixel(float(self.radius), scale), np.ones((3, 3)))[0]
        home = regions[kernels.pixel(float(start.y), scale), kernels.pixel(float(start.x), scale)]
        # A pixel stands for every position that rounds to it.
        across, down = (
            np.maximum(abs(np.arange(count) - centre * scale) - 0.5, 0).astype(np.float32)
            for count, centre in zip(regions.shape[::-1], goal, strict=True)
        )
        return bool(home) and bool((regions[np.hypot(across, down[:, None]) < within * scale] == home).any())

    def resized(self, factor: float) -> "PlanarWorld":
        """The same world, with every length multiplied."""
        return replace(
            self,
            size=self.size * factor,
            radius=self.radius * factor,
            start=self.start and Pose(self.start.x * factor, self.start.y * factor, self.start.heading),
            goals=tuple(Goal(x * factor, y * factor) for x, y in self.goals),
            scanners=tuple(one._replace(range=one.range * factor) for one in self.scanners),
            lasers=tuple(one._replace(range=one.range * factor) for one in self.lasers),
            lamps=tuple(a._replace(x=a.x * factor, y=a.y * factor, radius=a.radius * factor) for a in self.lamps),
        )

    def robot(self, start: tuple[float, float, float] | None = None) -> "PlanarRobot":
        """A robot at a pose, by default the world's start."""
        pose = start or self.start
        if pose is None:
            raise InputError("This world names no start. Give one, as (x, y, heading).")
        if not self.fits(pose[0], pose[1]):
            raise InputError(
                f"The start ({pose[0]:g}, {pose[1]:g}) is in a wall, off the map, or within the robot's radius "
                f"({self.radius:g}) of either. Move it into the open; y counts down from the top."
            )
        return PlanarRobot(self, Pose(*_rounded(*pose)))


@dataclass
class PlanarRobot:
    """A robot in motion. Read its sensors from the world, as in ``world.scan(*robot.pose)``.

    Attributes:
        bumpers: left and right, as the last move set them.
        activated: the indices of the lit lamps that it has driven over.
    """

    world: PlanarWorld
    pose: Pose
    bumpers: tuple[bool, bool] = (False, False)
    activated: set[int] = field(default_factory=set)

    def move(self, first: float, second: float) -> Pose:
        """Drive each wheel by a distance; the heading rises if the second is larger. A collision undoes the move."""
        world = self.world
        moved = kernels.move(world.clearance, world.scale, float(world.radius), *self.pose, *_finite(first, second))
        self.pose, self.bumpers = Pose(*moved[:3]), moved[3:]
        for index, lamp in enumerate(world.lamps):
            if lamp.on and math.dist(self.pose[:2], lamp[:2]) <= lamp.radius:
                self.activated.add(index)
        return self.pose


def _finite(*values: float) -> list[float]:
    if not all(abs(value) <= FARTHEST for value in values):
        raise InputError(f"Positions, angles and wheel distances must be finite and within ±{FARTHEST:,}: {values}.")
    return list(map(float, values))


def _rounded(x: float, y: float, heading: float) -> tuple[float, float, float]:
    x, y, heading = np.array(_finite(x, y, heading), np.float32).tolist()
    return x, y, heading


@functools.lru_cache(8)
def world_of(layout: Layout) -> PlanarWorld:
    """Kept, so that a built-in arena works out its clearances once."""
    return PlanarWorld(**vars(layout))
