"""Where on the floor an arm can point its gripper straight down."""

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.robots.floor import Scenery
from tutee.robots.kinematics import damped_least_squares, limits, out_of, posed
from tutee.robots.robot import Robot

HOVER = 3.0
"""The hand's height at the start, in sides of the cube."""
FANS = np.radians([60, 45, 30, 15])
"""How far the region may reach to each side of the arm's heading. It gets the widest that the arm can."""


class Reacher:
    """Inverse kinematics for a hand that points straight down."""

    def __init__(self, robot: Robot, qpos: Array, point: Array, frame: Array):
        assert robot.arm and robot.gripper
        self._robot, self._model, self._hand, self._reach = robot, robot.model, robot.gripper.hand, robot.arm.reach
        self._data, self._point, self._frame = posed(robot.model, qpos), point, frame
        self._places, (low, high) = robot.model.jnt_qposadr[robot.arm.joints], limits(robot.model, robot.arm.joints)
        self._dofs = robot.model.jnt_dofadr[robot.arm.joints]
        self._base = self._data.xanchor[robot.arm.joints[0]].copy()
        self._ranges = low + 0.02 * (high - low), high - 0.02 * (high - low)

    def solved(self, angles: Array, place: Array, yaw: float | None = None) -> Array | None:
        """The angles near these that put the hand there; None if there are none. The yaw is that of the closing."""
        model, data, moves, turns = self._model, self._data, *np.zeros((2, 3, self._model.nv))
        for _ in range(40):
            data.qpos[self._places] = angles
            posed(model, data.qpos, data)
            here, axes = out_of(data, self._hand, self._point), data.xmat[self._hand].reshape(3, 3) @ self._frame
            mujoco.mj_jac(model, data, moves, turns, here, self._hand)
            spin = 0.0 if yaw is None else np.sin(yaw - np.arctan2(axes[1, 1], axes[0, 1]))
            error = np.array([*(place - here) / self._reach, *np.cross(axes[:, 2], [0, 0, -1])[:2], spin])
            if np.abs(error).max() < 2e-3 and axes[2, 2] < 0:
                return angles
            jacobian = np.vstack([moves / self._reach, turns * [[1], [1], [yaw is not None]]])[:, self._dofs]
            change = damped_least_squares(jacobian[None], error[None], 0.03)[0]
            angles = np.clip(angles + change / max(2 * np.abs(change).max(), 1), *self._ranges)
        return None

    def region(self, side: float) -> tuple[Array, Array, Array, Array]:
        """The home pose, and the centre, radii and bearings of the region."""
        centre = np.array([*self._base[:2], self._robot.floor])
        heading, scenery = self._robot.heading, Scenery(self._model)

        def place(radius: float, bearing: float, height: float) -> Array:
            return np.asarray(np.add(centre, [radius * np.cos(bearing), radius * np.sin(bearing), height * side]))

        def can_take(angles: Array, radius: float, bearing: float) -> bool:
            below = [scenery.below(place(radius + more * side, bearing, HOVER)) for more in (-1, 1)]
            if not all(one and abs(one[0] - centre[2]) < 0.1 * side for one in below):
                return False
            # Once the cube is held, the hand may tilt.
            return all(self.solved(angles, place(radius, bearing, height)) is not None for height in (0.5, 1.5))

        own, rng = self._data.qpos[self._places].copy(), np.random.default_rng(0)
        starts = [own, *rng.uniform(*self._ranges, (15, len(own)))]
        found = [
            angles
            for share in (0.45, 0.35, 0.55)
            for start in starts
            if (angles := self.solved(start, place(share * self._reach, heading, HOVER))) is not None
        ]
        if not found:
            raise InputError(
                f"{self._robot.path.name} cannot point its gripper straight down at the surface in front of it, at a "
                f"height of {centre[2]:.2f} m. It needs a table within reach, an upright base and a wrist that bends."
            )
        home = min(found, key=lambda angles: self._awkwardness(angles, own, side))
        radii = [r for r in self._reach * np.arange(0.24, 0.8, 0.02) if can_take(home, r, heading)]
        if len(radii) < 4:
            raise InputError(f"{self._robot.path.name} can reach too little of the floor from above to lift a cube.")
        near, far = radii[0] + 0.01 * self._reach, radii[-1] - 0.03 * self._reach
        middle = place((near + far) / 2, heading, HOVER)
        # The fingers close along or across the heading, whichever leaves the wrist more room to turn.
        homes = [
            x for quarter in range(4) if (x := self.solved(home, middle, heading + quarter * np.pi / 2)) is not None
        ]
        home = min(homes or [home], key=lambda angles: self._awkwardness(angles, own, side))
        fans = (x for x in FANS if all(can_take(home, r, heading + way) for way in (-x, x) for r in (near, far)))
        fan = next(fans, FANS[-1])
        qpos = self._data.qpos.copy()
        qpos[self._places] = home
        return qpos, centre, np.array([near, far]), heading + np.array([-fan, fan])

    def _awkwardness(self, angles: Array, own: Array, side: float) -> float:
        """A good pose has its elbow up, and its joints far from their limits and near to the stance."""
        self._data.qpos[self._places] = angles
        posed(self._model, self._data.qpos, self._data)
        assert self._robot.arm
        lowest = self._data.xanchor[self._robot.arm.joints[1:], 2].min(initial=np.inf) - self._robot.floor
        (low, high) = self._ranges
        cramped = np.square(np.square((2 * angles - low - high) / (high - low))).sum()
        heights = self._data.xanchor[self._robot.arm.joints, 2].mean() / self._reach
        return float(100 * (lowest < side) + 3 * cramped + 0.1 * np.square(angles - own).sum() - 10 * heights)
