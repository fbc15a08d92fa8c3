"""The interface of an arm.

A pose is six numbers in the base frame: the hand's position in metres, then its roll, pitch and yaw in radians,
which are all zero when the hand points straight down and a carried cup is upright.
"""

import time
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array

STIFFNESS, TWIST_STIFFNESS = 400.0, 25.0
"""Of the spring from the hand to its target, in N/m and N m/rad."""
_DOWNWARD = np.diag([1.0, -1.0, -1.0])


class Reading(NamedTuple):
    """The hand's pose, and the force (N) and torque (N m) that the world puts on it.

    Both are along the base's axes, and the torque is about the hand. The wrench need not be tared, and is all zeros
    where it is unknown.
    """

    pose: Array
    wrench: Array


class Arm(ABC):
    """Three methods make an arm. tutee calls them only through a guard that enforces its limits."""

    @abstractmethod
    def read(self) -> Reading:
        """The latest measurement."""

    @abstractmethod
    def command(self, pose: Array) -> None:
        """Pull the hand towards a nearby pose, softly enough for a person to push it away. It must not block."""

    @abstractmethod
    def stop(self) -> None:
        """Come to rest. It may be called twice, and from the watchdog's thread."""

    def clock(self) -> float:
        """Seconds. A simulated arm gives its own time."""
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        """Let time pass. A simulated arm steps its physics."""
        time.sleep(seconds)


def rotation_of(pose: Array) -> Array:
    """The hand's orientation as a matrix."""
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_euler("xyz", pose[3:]).as_matrix() @ _DOWNWARD)


def pose_of(position: Array, rotation: Array) -> Array:
    upright = rotation @ _DOWNWARD
    roll, yaw = np.arctan2(upright[2, 1], upright[2, 2]), np.arctan2(upright[1, 0], upright[0, 0])
    return np.array([*position, roll, -np.arcsin(np.clip(upright[2, 0], -1, 1)), yaw])
