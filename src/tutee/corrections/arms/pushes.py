"""From a stream of poses and wrenches to corrections, whatever the sensor's rate."""

from typing import NamedTuple

import numpy as np

from tutee.contracts import Array
from tutee.corrections.arms.interface import Reading

BEGINS, ENDS = 8.0, 4.0
"""Newtons. A push begins above the first, and ends below the second."""
LEVER = 0.1
"""Metres: a torque counts as the force that makes it at this distance."""
QUIET = 0.15
"""Seconds below the lower force after which a push has ended."""
SMALLEST = 0.25
"""What is left at the end of a push counts if it reaches this share of the action limit."""


class Push(NamedTuple):
    """A stretch of a push: the pose at which it began, how far it went, and the wrench at its end."""

    pose: Array
    displacement: Array
    wrench: Array


class Sensor:
    """Cuts each push into corrections of one action limit, so that a long drag says more than a nudge.

    Attributes:
        seconds: the time spent pushing so far.
    """

    def __init__(self, limit: Array):
        self._limit, self.seconds = limit, 0.0
        self._anchor: Array | None = None
        self._last: tuple[float, Array] | None = None
        self._firm_at = 0.0

    @property
    def is_pushed(self) -> bool:
        return self._anchor is not None

    def feed(self, time: float, reading: Reading) -> list[Push]:
        """The corrections that this reading completes."""
        (pose, wrench), (before, previous) = reading, self._last or (time, reading.pose)
        self._last, found = (time, pose), []
        # A task in three dimensions has no use for a twist.
        force = np.linalg.norm((wrench / np.repeat([1.0, LEVER], 3))[: len(self._limit)])
        if self._anchor is None:
            if force <= BEGINS:
                return []
            self._anchor = previous
        if force >= ENDS:
            self._firm_at, self.seconds = time, self.seconds + time - before
        while self._size(pose - self._anchor) >= 1:
            reached = self._crossing(previous, pose)
            found.append(Push(self._anchor, reached - self._anchor, wrench))
            self._anchor = previous = reached
        if time - self._firm_at >= QUIET:
            if self._size(pose - self._anchor) >= SMALLEST:
                found.append(Push(self._anchor, pose - self._anchor, wrench))
            self._anchor = None
        return found

    def _size(self, displacement: Array) -> float:
        return float(np.abs(displacement[: len(self._limit)] / self._limit).max())

    def _crossing(self, previous: Array, pose: Array) -> Array:
        """The point between two readings at which the displacement first reaches the limit."""
        assert self._anchor is not None
        gone, step = ((x[: len(self._limit)] / self._limit) for x in (previous - self._anchor, pose - previous))
        moving = step != 0
        return np.asarray(previous + (pose - previous) * ((np.sign(step) - gone)[moving] / step[moving]).min())
