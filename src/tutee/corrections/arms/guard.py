"""The limits that stand between tutee and every arm: workspace, speed and a watchdog."""

import contextlib
import threading
from dataclasses import dataclass
from typing import Self

import numpy as np

from tutee.arrays import Array
from tutee.corrections.arms.interface import Arm, Reading
from tutee.errors import InputError, RunError

STRAY = 0.2
"""Metres beyond the workspace at which a hand counts as lost."""


@dataclass(frozen=True)
class Limits:
    """Where and how fast the hand may go. The defaults suit a Franka on a table.

    Attributes:
        low, high: the workspace's corners, as poses.
        reach: how far from the shoulder a target may lie, in metres; beyond it the elbow would lock.
        speed, turn_rate: of the target, in m/s and rad/s.
        leash: how far the target may lead the hand, in metres and radians. This bounds the force on an obstacle.
        runaway: a hand faster than this, in m/s, stops the arm.
        watchdog: so many seconds without a command stop the arm.
        shoulder: the point from which ``reach`` counts. The Franka's is where its downward hand would be if the wrist
            lay in the shoulder.
    """

    low: tuple[float, ...] = (0.2, -0.5, 0.05, -1.0, -1.0, -1.0)
    high: tuple[float, ...] = (0.75, 0.5, 0.6, 1.0, 1.0, 1.0)
    reach: float = 0.77
    speed: float = 0.3
    turn_rate: float = 1.0
    leash: tuple[float, float] = (0.05, 0.25)
    runaway: float = 1.5
    watchdog: float = 0.5
    shoulder: tuple[float, ...] = (0.0, 0.0, 0.123)

    def __post_init__(self) -> None:
        sizes = np.array([self.reach, self.speed, self.turn_rate, *self.leash, self.runaway, self.watchdog])
        if not (np.isfinite(sizes) & (sizes > 0)).all():
            raise InputError("An arm's reach, speeds, leash and watchdog must be finite and above zero.")
        corners = [*self.low, *self.high]
        if (
            (len(self.low), len(self.high)) != (6, 6)
            or not np.isfinite(corners).all()
            or min(np.subtract(self.high, self.low)) < 0
        ):
            raise InputError("A workspace needs two finite poses of six numbers, the low one first.")
        if len(self.shoulder) != 3 or not np.isfinite(self.shoulder).all():
            raise InputError("A shoulder is three finite numbers: x, y and z.")

    def confine(self, pose: Array) -> Array:
        """A nearby pose inside the workspace."""
        pose = np.clip(pose, self.low, self.high)
        offset = pose[:3] - self.shoulder
        pose[:3] = self.shoulder + offset * min(1.0, self.reach / max(float(np.linalg.norm(offset)), 1e-9))
        return np.asarray(np.clip(pose, self.low, self.high))


FRANKA = np.array([Limits().low[:3], Limits().high[:3]])
"""The corners of the Franka's workspace, whose proportions every arm's is given."""


def _shorten(change: Array, metres: float, radians: float) -> Array:
    halves = change.reshape(2, 3)
    lengths = np.maximum(np.linalg.norm(halves, axis=1), 1e-12)
    return np.asarray(halves * np.minimum(1.0, np.array([metres, radians]) / lengths)[:, None]).ravel()


class Guard:
    """Use it in a ``with`` block, which stops the arm however it ends."""

    def __init__(self, arm: Arm, limits: Limits):
        self.arm, self.limits = arm, limits
        self._ended, self._starved = threading.Event(), False
        self._watchdog = threading.Thread(target=self._watch, name="tutee watchdog", daemon=True)

    def __enter__(self) -> Self:
        try:
            self._reading = self._checked_reading()
            self._fed = self._read_at = self.arm.clock()
            self.target = self._reading.pose.copy()
            self._watchdog.start()
        except BaseException:
            self.arm.stop()
            raise
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._ended.set()
        # A fault while stopping must not hide the error that asked for the stop.
        with contextlib.suppress(*([Exception] if failure else [])):
            self.arm.stop()
        self._watchdog.join()

    def read(self) -> Reading:
        self._require_fed()
        reading, now = self._checked_reading(), self.arm.clock()
        # Over less time than this, a sensor's jitter would look like speed.
        if now - self._read_at >= 0.015:
            speed = np.linalg.norm(reading.pose[:3] - self._reading.pose[:3]) / (now - self._read_at)
            if speed > self.limits.runaway:
                raise RunError(f"The hand moved at {speed:.1f} m/s, so the arm was stopped. Push more gently.")
            self._reading, self._read_at = reading, now
        return reading

    def command(self, pose: Array) -> None:
        """Move the target towards ``pose``, as far as the limits allow."""
        self._require_fed()
        if not np.isfinite(pose).all():
            raise RunError(f"The target {pose} is not finite, so the arm was stopped.")
        limits, now, hand = self.limits, self.arm.clock(), self._reading.pose
        # A late command gets no longer a step, which the arm would take as a jump.
        elapsed = min(now - self._fed, 0.05)
        wanted = limits.confine(hand + _shorten(limits.confine(pose) - hand, *limits.leash))
        # For a hand outside the workspace, the nearest pose inside may lie beyond the leash.
        wanted = hand + _shorten(wanted - hand, *limits.leash)
        self.target = self.target + _shorten(wanted - self.target, elapsed * limits.speed, elapsed * limits.turn_rate)
        self._fed = now
        self.arm.command(self.target.copy())

    def _checked_reading(self) -> Reading:
        pose, wrench = (np.array(values, float) for values in self.arm.read())
        if pose.shape != (6,) or wrench.shape != (6,) or not np.isfinite([pose, wrench]).all():
            raise RunError(f"The arm gave the pose {pose} and the wrench {wrench}; each must be six finite numbers.")
        if np.abs(np.clip(pose, self.limits.low, self.limits.high) - pose)[:3].max() > STRAY:
            raise RunError(
                f"The hand is at {pose[:3].round(2)}, over {STRAY} m outside the workspace, so the arm was stopped. "
                "Guide it back by hand, and start again."
            )
        return Reading(pose, wrench)

    def _require_fed(self) -> None:
        if self._starved:
            raise RunError(f"No command came for {self.limits.watchdog} s, so the watchdog stopped the arm.")

    def _watch(self) -> None:
        while not self._ended.wait(self.limits.watchdog / 10):
            if self.arm.clock() - self._fed > self.limits.watchdog:
                self._starved = True
                self.arm.stop()
                return
