"""Removing the wrench that an arm reports although nobody touches it."""

import numpy as np

from tutee.corrections.arms.interface import Reading
from tutee.corrections.arms.pushes import Touch

STILL = (0.001, 0.005)
"""Metres and radians within which a hand of the Franka's size counts as not having moved."""
YIELD = 0.005
"""Metres. A force that has moved such a hand this far along itself is real."""
REST = 1.0
"""Seconds for which a steady wrench must fail to move a yielding hand before it counts as the sensor's offset."""
DRIFT = 4.0
"""Seconds: the time constant with which the offset follows a wrench too weak to be a push."""


class Tare:
    """Estimates the sensor's offset, which changes with the arm's posture. A steady wrench that moves nothing is one.

    The arm is taken to have rested before its ``first`` reading, so an untouched arm is tared at once.

    Attributes:
        still: how far each entry of a pose may change while the hand counts as not having moved.
    """

    def __init__(self, time: float, first: Reading, touch: Touch):
        self._touch, self.still = touch, np.repeat(np.multiply(STILL, [touch.size, 1]), 3)
        self._offset, self._time = np.zeros(6), time
        self._resting, self._resting_since = first, -np.inf
        self._origin, self._peak = first.pose, 0.0

    def net(self, time: float, reading: Reading, is_slack: bool) -> Reading:
        """The reading without the offset. ``is_slack`` says that the arm yields, with no spring against the wrench."""
        (pose, wrench), elapsed, self._time = reading, time - self._time, time
        touch, excess = self._touch, wrench - self._offset
        force = touch.strength(excess)
        # A force that has halved may be all that is left of a push, so it must move the hand anew.
        if force < max(touch.release, self._peak / 2):
            self._origin, self._peak = pose, 0.0
        self._peak = max(self._peak, force)
        is_real = not is_slack or (pose - self._origin) @ excess > YIELD * touch.size * force
        is_still = (np.abs(pose - self._resting.pose) < self.still).all()
        is_steady = is_still and touch.strength(wrench - self._resting.wrench) < touch.release
        if is_real or not is_steady:
            self._resting, self._resting_since = reading, time
        # No real sensor reads exactly zero. A Franka does so near a singularity, where it cannot tell.
        if not wrench.any():
            return reading
        if time - self._resting_since >= REST:
            self._offset, self._resting_since = (wrench + self._resting.wrench) / 2, time
        elif force < touch.release:
            self._offset = self._offset + excess * min(elapsed / DRIFT, 1.0)
        return Reading(pose, wrench - self._offset)
