"""A model's tree, the points of its shapes, and inverse kinematics."""

from collections.abc import Iterable

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.render.shapes import triangles


def damped_least_squares(jacobian: Array, motion: Array, damping: float) -> Array:
    """The joints' motion Jᵀ(JJᵀ + λ²I)⁻¹ e, which stays small near a singularity (Wampler, 1986).

    Args:
        jacobian: J, (rows, coordinates, joints).
        motion: e, the motion that is wanted, (rows, coordinates).
        damping: λ, in the Jacobian's units.
    """
    square = jacobian @ jacobian.mT + damping**2 * np.eye(jacobian.shape[1])
    return np.asarray((jacobian.mT @ np.linalg.solve(square, motion[:, :, None]))[:, :, 0])


def posed(model: mujoco.MjModel, qpos: Array, data: mujoco.MjData | None = None) -> mujoco.MjData:
    """Data whose bodies, joints and geoms are placed for these joint positions."""
    data = data or mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


def ancestors(model: mujoco.MjModel, body: int) -> list[int]:
    """From the root of the body's tree down to the body itself."""
    return [*ancestors(model, model.body_parentid[body]), int(body)] if body else []


def subtree(model: mujoco.MjModel, body: int) -> list[int]:
    """The body and all that hang from it."""
    found = [int(body)]
    for other in range(body + 1, model.nbody):
        found += [other] * bool(model.body_parentid[other] in found)
    return found


def simple_joints(model: mujoco.MjModel) -> Array:
    """The hinges and slides."""
    return np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE))


def chain(model: mujoco.MjModel, body: int) -> list[int]:
    """The hinges and slides between the root and a body."""
    above = ancestors(model, body)
    return [int(joint) for joint in simple_joints(model) if model.jnt_bodyid[joint] in above]


def limits(model: mujoco.MjModel, joints: Array) -> Array:
    """Each joint's range, (2, joints). A hinge without one gets a turn, and a slide the model's size."""
    is_hinge = model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_HINGE)
    free = model.qpos0[model.jnt_qposadr[joints]] + np.outer([-1, 1], np.where(is_hinge, np.pi, model.stat.extent))
    return np.asarray(np.where(model.jnt_limited[joints], model.jnt_range[joints].T, free))


def solid_geoms(model: mujoco.MjModel, bodies: Iterable[int]) -> Array:
    """The geoms of those bodies that collide; or all of theirs, if none does."""
    own = np.flatnonzero(np.isin(model.geom_bodyid, list(bodies)))
    paired = np.isin(own, [model.pair_geom1, model.pair_geom2])
    solid = own[((model.geom_contype[own] | model.geom_conaffinity[own]) != 0) | paired]
    return np.asarray(solid if len(solid) else own)


def surface(model: mujoco.MjModel, data: mujoco.MjData, geoms: Iterable[int]) -> Array:
    """Points on the geoms' surfaces, in the world, (points, 3)."""
    each = [
        triangles(model, geom).vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom] for geom in geoms
    ]
    return np.concatenate([np.zeros((0, 3)), *each])


def into(data: mujoco.MjData, body: int, points: Array) -> Array:
    """Points of the world in a body's frame."""
    return np.asarray((points - data.xpos[body]) @ data.xmat[body].reshape(3, 3))


def out_of(data: mujoco.MjData, body: int, points: Array) -> Array:
    """Points of a body's frame in the world."""
    return np.asarray(points @ data.xmat[body].reshape(3, 3).T + data.xpos[body])


def middle(points: Array) -> Array:
    """The centre of the box around some points, (..., points, 3). Unlike their mean, it ignores where they crowd."""
    return np.asarray((points.min(axis=-2) + points.max(axis=-2)) / 2)
