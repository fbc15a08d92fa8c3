"""Inverse kinematics for the joints that carry a robot's hand."""

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots import damped_least_squares
from tutee.robots.kinematics import limits, posed
from tutee.robots.robot import TIP, Robot

DAMPING = 0.02
"""λ of the least squares, in lengths of the arm."""
FIRM, LOOSE = 0.25, 0.04
"""The lengths of the arm that one radian of the hand's turning counts as: where it matters, and where it gives way."""


class Chain:
    """The arm's joints in a copy of its state. A position always outranks an orientation.

    Attributes:
        low, high: each joint's range, less a margin.
    """

    def __init__(self, robot: Robot):
        assert robot.arm
        self._model, self.data, self.length = robot.model, posed(robot.model, robot.qpos), robot.arm.reach
        joints, self._tip = robot.arm.joints, robot.model.site(TIP).id
        self._places, self._dofs = robot.model.jnt_qposadr[joints], robot.model.jnt_dofadr[joints]
        low, high = limits(robot.model, joints)
        self.low, self.high = low + 0.01 * (high - low), high - 0.01 * (high - low)
        self.stance = np.clip(robot.qpos[self._places], self.low, self.high)
        # A slide's motion is measured in lengths of the arm, so that it compares with a hinge's radians.
        self._units = np.where(robot.model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_SLIDE), self.length, 1.0)

    def place(self, angles: Array) -> tuple[Array, Array]:
        """Move the joints, and give the tip's position and the rotation of its link."""
        self.data.qpos[self._places] = angles
        posed(self._model, self.data.qpos, self.data)
        return self.data.site_xpos[self._tip].copy(), self.data.site_xmat[self._tip].reshape(3, 3).copy()

    def jacobian(self) -> Array:
        """The tip's motion and turning for each joint's, (6, joints), where the joints were last placed."""
        whole = np.zeros((6, self._model.nv))
        mujoco.mj_jacSite(self._model, self.data, whole[:3], whole[3:], self._tip)
        return whole[:, self._dofs]

    def moved(self, angles: Array, motion: Array, turning: float | Array, drift: Array, most: float) -> Array:
        """The angles after the hand has moved by a small ``motion`` from ``angles``, where it was last placed.

        Args:
            turning: the weight of the motion's last three numbers, such as ``FIRM``.
            drift: a change of the angles that is made as far as it leaves the hand alone.
            most: the furthest that any joint may turn.
        """
        weights = np.append(np.full(3, 1 / self.length), np.ones(3) * turning)
        rows, is_free = weights[:, None] * self.jacobian(), np.ones(len(angles), bool)
        # A joint that would pass its limit is held, and the others make up for it.
        while True:
            rest, free = weights * motion - rows @ (drift * is_free), rows * is_free * self._units
            change = is_free * (drift + self._units * damped_least_squares(free[None], rest[None], DAMPING)[0])
            is_blocked = ((angles <= self.low) & (change < 0)) | ((angles >= self.high) & (change > 0))
            if not is_blocked.any():
                change /= max(np.abs(change / self._units).max() / most, 1)
                return np.asarray(np.clip(angles + change, self.low, self.high))
            is_free &= ~is_blocked

    def solved(self, angles: Array, position: Array, rotation: Array, turning: float) -> tuple[Array, Array]:
        """Angles near these that bring the hand as close to a pose as it can come, and the motion that is left."""
        for _ in range(30):
            left = difference(*self.place(angles), position, rotation)
            before, angles = angles, self.moved(angles, left, turning, 0 * angles, 0.4)
            if np.abs(angles - before).max() < 1e-3:
                break
        return angles, difference(*self.place(angles), position, rotation)


def difference(position: Array, rotation: Array, wanted_position: Array, wanted_rotation: Array) -> Array:
    """The motion from one pose to another: a displacement, and a rotation vector, both along the world's axes."""
    motion, turn = np.empty(6), np.empty(4)
    motion[:3] = wanted_position - position
    mujoco.mju_mat2Quat(turn, (wanted_rotation @ rotation.T).ravel())
    mujoco.mju_quat2Vel(motion[3:], turn, 1.0)
    return motion
