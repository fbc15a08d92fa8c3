"""How a gripper takes a cube from above: the cube's size, pads for the fingers, and where the arm can do it."""

from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.robots.gripper import Gripper
from tutee.robots.kinematics import into, out_of, posed, solid_geoms, surface
from tutee.robots.robot import Robot
from tutee.robots.workspace import Reacher

DEPTH = 0.3
"""How far the fingertips reach past the cube's middle, in sides of the cube."""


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
        region = Reacher(robot, qpos, point, frame).region(side)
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
