"""From a stream of poses and wrenches to corrections, whatever the sensor's rate."""

from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.corrections.arms.interface import Reading

LEVER = 0.1
"""Metres, on an arm of the Franka's size: a torque counts as the force that makes it at this distance."""
QUIET = 0.15
"""Seconds below half of the threshold after which a push has ended."""
SMALLEST = 0.25
"""What is left at the end of a push counts if it reaches this share of the action limit."""


class Push(NamedTuple):
    """A stretch of a push: the pose at which it began, how far it went, and the wrench at its end."""

    pose: Array
    displacement: Array
    wrench: Array


class Touch(NamedTuple):
    """What counts as a push on one arm. The defaults are the Franka's.

    Attributes:
        threshold: a push begins above so many newtons, and ends below half as many.
        size: of the arm's workspace, as a multiple of the Franka's. Every length is scaled by it.
    """

    threshold: float = 8.0
    size: float = 1.0

    @property
    def release(self) -> float:
        return self.threshold / 2

    @property
    def levers(self) -> Array:
        """What each entry of a wrench is divided by to give newtons."""
        return np.repeat([1.0, LEVER * self.size], 3)

    def strength(self, wrench: Array) -> float:
        """The size in newtons of a wrench, or of its first few entries."""
        return float(np.linalg.norm(wrench / self.levers[: len(wrench)]))


class Sensor:
    """Cuts each push into corrections of one action limit, so that a long drag says more than a nudge.

    Only motion under a force, and along it, counts. A hand that springs back corrects nothing.

    Attributes:
        seconds: the time spent pushing so far.
    """

    def __init__(self, limit: Array, touch: Touch):
        self._limit, self._touch, self.seconds = limit, touch, 0.0
        self._last: tuple[float, Reading] | None = None
        self._firm_at, self.is_pushed = 0.0, False
        self._begin(np.zeros(6))

    def feed(self, time: float, reading: Reading) -> list[Push]:
        """The corrections that this reading, already tared, completes."""
        (pose, wrench), (before, (previous, earlier)) = reading, self._last or (time, reading)
        self._last, found, size = (time, reading), [], len(self._limit)
        # A task in three dimensions has no use for a twist.
        force = self._touch.strength(wrench[:size])
        if not self.is_pushed:
            if force <= self._touch.threshold:
                return []
            self.is_pushed = True
            self._begin(previous)
        if force >= self._touch.release:
            self._firm_at, self.seconds = time, self.seconds + time - before
            found += self._move(previous, pose, wrench)
        elif self._firm_at == before and (pose - previous)[:size] @ earlier[:size] > 0:
            # The force ended somewhere between the two readings.
            found += self._move(previous, pose, earlier)
        if time - self._firm_at >= QUIET:
            self.is_pushed = False
            if self._size(self._gone) >= SMALLEST:
                found += self._finish(pose)
        return found

    def _begin(self, pose: Array) -> None:
        self._start, self._gone = pose, np.zeros(6)
        self._wrench, self._wrenches = np.zeros(6), np.zeros(6)

    def _move(self, previous: Array, pose: Array, wrench: Array) -> list[Push]:
        """Add a step of the hand, ending a stretch at each point where the displacement reaches the limit."""
        found, size = list[Push](), len(self._limit)
        while True:
            self._wrench, self._wrenches, step = wrench, self._wrenches + wrench, pose - previous
            if self._size(self._gone + step) < 1:
                self._gone = self._gone + step
                return found
            gone, going = self._gone[:size] / self._limit, step[:size] / self._limit
            step = step * ((np.sign(going) - gone)[going != 0] / going[going != 0]).min()
            self._gone, previous = self._gone + step, previous + step
            found += self._finish(previous)

    def _finish(self, pose: Array) -> list[Push]:
        size, stretch = len(self._limit), Push(self._start, self._gone, self._wrench)
        work = self._gone[:size] @ self._wrenches[:size]
        self._begin(pose)
        return [stretch] if work > 0 else []

    def _size(self, displacement: Array) -> float:
        return float(np.abs(displacement[: len(self._limit)] / self._limit).max())
