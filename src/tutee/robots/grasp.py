"""How a gripper takes a cube from above: the cube's size, pads for the fingers, and where the arm can do it."""

from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.robots.gripper import Gripper
from tutee.robots.kinematics import damped_least_squares, into, limits, out_of, posed, solid_geoms, surface
from tutee.robots.robot import Robot

HOVER, DEPTH = 3.0, 0.3
"""In sides of the cube: the hand's height at the start, and how far the fingertips reach past the cube's middle."""
FAN = np.radians(60)
"""How far the region reaches to each side of the arm's heading, if the arm can."""


class Pad(NamedTuple):
    """A box on a finger's inner face, in the finger's frame."""

    body: str
    position: Array
    quaternion: Array
    size: Array


class Grasp(NamedTuple):
    """All that follows from an arm and its gripper.

    Attributes:
        side: of a cube that suits the gripper, in m.
        point: where the middle of that cube is between the open fingers, in the hand's frame.
        frame: the hand's axes as columns, in its own frame: across the fingers, along the closing, and the approach.
        pads: what the fingers grip with.
        hidden: the names of the geoms that the pads replace, because their convex hulls would fill the gap.
        open, shut: the gripper's inputs.
        home: ``qpos`` with the open hand above the middle of the region.
        centre: the point of the floor below the arm's first joint.
        radii, bearings: the ends of the region in which it can take the cube at any yaw, in m and rad.
    """

    side: float
    point: Array
    frame: Array
    pads: tuple[Pad, ...]
    hidden: tuple[str, ...]
    open: Array
    shut: Array
    home: Array
    centre: Array
    radii: Array
    bearings: Array

    @classmethod
    def of(cls, robot: Robot) -> "Grasp":
        model, gripper, arm = robot.model, robot.gripper, robot.arm
        if robot.legs:
            raise InputError(f"{robot.path.name} has legs, and lifting needs a fixed arm. Try `tutee train walk`.")
        if gripper is None or arm is None:
            raise InputError(
                f"No two-fingered gripper was found in {robot.path.name}. Name its actuator with --gripper, or give a "
                "file that has the hand too."
            )
        gaps, places = gripper.gaps, model.jnt_qposadr[gripper.joints]
        side = min(0.5 * np.ptp(gaps), 0.055 * arm.reach)
        qpos = robot.qpos.copy()
        qpos[places] = gripper.at(gaps[0] + side, gripper.positions)
        tips = gripper.at(gaps[0] + side, gripper.tips)
        closing = tips[1] - tips[0] - gripper.approach * ((tips[1] - tips[0]) @ gripper.approach)
        closing /= np.linalg.norm(closing)
        frame = np.column_stack([np.cross(closing, gripper.approach), closing, gripper.approach])
        pads, hidden, middle = _pads(model, posed(model, qpos), gripper, frame, tips @ frame, side)

        wide = min(gaps[0] + 1.9 * side, gaps[-1])
        # A single moving jaw opens to one side only.
        shift = (gripper.at(wide, gripper.tips) - tips).mean(axis=0) @ closing
        point = frame @ middle + shift * closing
        qpos[places] = gripper.at(wide, gripper.positions)
        region = _Reacher(robot, qpos, point, frame).region(side)
        return cls(side, point, frame, pads, hidden, gripper.at(wide, gripper.commands), gripper.commands[0], *region)


def _pads(
    model: mujoco.MjModel, data: mujoco.MjData, gripper: Gripper, frame: Array, tips: Array, side: float
) -> tuple[tuple[Pad, ...], tuple[str, ...], Array]:
    """With the fingers at the cube's width. Also gives the cube's middle, in the ``frame``, as ``tips`` are."""
    moving = model.jnt_bodyid[gripper.joints]
    geoms = solid_geoms(model, np.flatnonzero(np.isin(model.body_weldid, [gripper.hand, *moving])))
    clouds = {geom: into(data, gripper.hand, surface(model, data, [geom])) @ frame for geom in geoms}
    end, across, pads, faces = tips[:, 2].min(), tips[:, 0].mean(), [], []
    for finger, inward in zip(gripper.fingers, (1, -1), strict=True):
        own = np.vstack([x for geom, x in clouds.items() if model.body_weldid[model.geom_bodyid[geom]] == finger])
        end_points = own[own[:, 2] > min(end, own[:, 2].max()) - DEPTH * side]
        faces.append(inward * (inward * end_points[:, 1]).max())
        half = np.array([np.clip(np.ptp(end_points[:, 0]) / 2, 0.2 * side, 0.4 * side), 0.1 * side, 0.4 * side])
        place = out_of(data, gripper.hand, frame @ [across, faces[-1] - inward * half[1], end - half[2]])
        turn = data.xmat[finger].reshape(3, 3).T @ data.xmat[gripper.hand].reshape(3, 3) @ frame
        mujoco.mju_mat2Quat(quaternion := np.zeros(4), turn.ravel())
        pads.append(Pad(model.body(finger).name, into(data, finger, place), quaternion, half))
    hidden = tuple(model.geom(geom).name for geom, cloud in clouds.items() if cloud[:, 2].max() > end - side)
    return tuple(pads), hidden, np.array([across, np.mean(faces), end - DEPTH * side])


class _Reacher:
    """Inverse kinematics for a hand that points straight down."""

    def __init__(self, robot: Robot, qpos: Array, point: Array, frame: Array):
        assert robot.arm and robot.gripper
        self._robot, self._model, self._hand, self._reach = robot, robot.model, robot.gripper.hand, robot.arm.reach
        self._data, self._point, self._frame = posed(robot.model, qpos), point, frame
        self._places, (low, high) = robot.model.jnt_qposadr[robot.arm.joints], limits(robot.model, robot.arm.joints)
        self._dofs, self._base = (
            robot.model.jnt_dofadr[robot.arm.joints],
            self._data.xanchor[robot.arm.joints[0]].copy(),
        )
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
        heading = _heading(out_of(self._data, self._hand, self._point) - self._base, self._reach)

        def place(radius: float, bearing: float, height: float) -> Array:
            return np.asarray(np.add(centre, [radius * np.cos(bearing), radius * np.sin(bearing), height * side]))

        def can_take(angles: Array, radius: float, bearing: float) -> bool:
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
                f"{self._robot.path.name} cannot point its gripper straight down at the floor in front of it, so it "
                "cannot lift a cube from above. It needs an upright base and a wrist that bends."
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
        fan = next(
            (
                x
                for x in FAN * np.array([1, 0.75, 0.5])
                if all(can_take(home, (near + far) / 2, heading + s * x) for s in (-1, 1))
            ),
            FAN / 4,
        )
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


def _heading(offset: Array, reach: float) -> float:
    """The way that an arm faces, to the nearest quarter turn; along x if it stands straight up."""
    quarters = np.rint(np.arctan2(offset[1], offset[0]) / (np.pi / 2))
    return float(quarters * np.pi / 2) if np.hypot(*offset[:2]) > 0.15 * reach else 0.0
