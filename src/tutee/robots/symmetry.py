"""A legged robot's left–right mirror, derived from its geometry and checked by simulation."""

from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots.kinematics import posed
from tutee.robots.servos import Servos

FLIP = np.array([1.0, -1.0, 1.0])
"""What the mirror does to a direction in the base's frame. An axis of rotation also changes its sign."""
TOLERANCE = 0.15
"""How far the mirror image of a motion may be from the mirrored robot's motion, as a share of that motion."""


class JointMirror(NamedTuple):
    """The mirror image of a motion of the servos' joints, counted from the stance, is ``signs * motion[twins]``."""

    twins: Array
    signs: Array


def nearest_images(points: Array) -> Array:
    """For each row, the index of the row that is nearest to its mirror image, if y is the second column."""
    images = points * np.where(np.arange(points.shape[1]) == 1, -1, 1)
    return np.asarray(np.linalg.norm(images[:, None] - points, axis=2).argmin(axis=1))


def joint_mirror(model: mujoco.MjModel, servos: Servos, stance: Array) -> JointMirror | None:
    """None if the robot's two sides differ. ``stance`` is a ``qpos`` whose base is above the origin, facing along x."""
    data, joints = posed(model, stance), servos.joints
    # Joints that share a place are told apart by how deep they lie in the tree.
    depths = [np.count_nonzero(np.unique(_above(model, model.jnt_dofadr[joint]))) for joint in joints]
    twins = nearest_images(np.column_stack([data.xanchor[joints], depths]))
    is_hinge = model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_HINGE)
    alignment = (data.xaxis[joints] * data.xaxis[joints[twins]] * FLIP).sum(axis=1) * np.where(is_hinge, -1, 1)
    if (twins[twins] != np.arange(len(twins))).any() or np.abs(alignment).min() < 0.98:
        return None
    mirror = JointMirror(twins, np.sign(alignment))
    push = np.random.default_rng(0).uniform(-0.2, 0.2, len(joints))
    (moved, turned), (image, back) = (_response(model, servos, stance, x) for x in (push, mirror.signs * push[twins]))
    pairs = (image, mirror.signs * moved[twins]), (back, -FLIP * turned)
    is_alike = all(np.linalg.norm(found - wanted) <= TOLERANCE * np.linalg.norm(wanted) for found, wanted in pairs)
    return mirror if is_alike else None


def _above(model: mujoco.MjModel, dof: int) -> list[int]:
    return [dof, *_above(model, model.dof_parentid[dof])] if dof >= 0 else []


def _response(model: mujoco.MjModel, servos: Servos, stance: Array, push: Array) -> tuple[Array, Array]:
    """How far the joints and the base turn in a fifth of a second of free fall, when the targets jump."""
    data, places = mujoco.MjData(model), model.jnt_qposadr[servos.joints]
    data.qpos[:], data.ctrl[model.actuator_ctrladr[servos.actuators]] = stance, stance[places] + push
    base = model.jnt_qposadr[model.body_jntadr[model.body_rootid[model.jnt_bodyid[servos.joints[0]]]]]
    data.qpos[base + 2] += 100
    mujoco.mj_step(model, data, round(0.2 / model.opt.timestep))
    return data.qpos[places] - stance[places], data.qpos[base + 4 : base + 7]
