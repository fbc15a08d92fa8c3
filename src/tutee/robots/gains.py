"""Gains for servos that a file does not give, and the time step that they allow."""

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots.legs import Legs
from tutee.robots.servos import Servos, efforts

BANDWIDTH = 30.0
"""The natural frequency, in rad/s, of a servo whose gains come from the inertia that it moves."""
ROTOR = 0.05
"""The share of an arm's largest inertia that its joints get as armature, if they have none. Real gearboxes add about
as much, and without it a wrist would be too weak to hold anything."""
DRIVER_PERIOD = 0.002
"""Seconds. A leg's gains stay stable when a motor's driver applies them this often."""


def inertia_matrix(model: mujoco.MjModel, data: mujoco.MjData) -> Array:
    """M, (nv, nv), in a pose."""
    mujoco.mj_makeM(model, data)
    matrix = np.zeros((model.nv, model.nv))
    for column, unit in zip(matrix, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, column, unit)
    return matrix


def for_arm(model: mujoco.MjModel, data: mujoco.MjData, joints: Array) -> Array:
    """kp, kd and the armature to add, (3, joints). Each joint is critically damped."""
    dofs, size = model.jnt_dofadr[joints], max(float(np.linalg.norm(np.ptp(data.xanchor[joints], axis=0))), 0.1)
    inertia = inertia_matrix(model, data).diagonal()[dofs]
    # A slide moves a mass, which counts as if it were at the end of the arm.
    lever = np.where(model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_HINGE), 1.0, size**2)
    added = ROTOR * (inertia * lever).max() / lever * (model.dof_armature[dofs] == 0)
    return np.array([BANDWIDTH**2 * (inertia + added), 2 * BANDWIDTH * (inertia + added), added])


def for_legs(model: mujoco.MjModel, data: mujoco.MjData, joints: Array, legs: Legs) -> Array:
    """The same for a robot with legs, whose joints bear its whole weight. Only a very light link gets an armature."""
    bearing = 0.75 * model.body(legs.base).subtreemass[0] * 9.81 * legs.length
    kp = np.minimum(np.where(np.isin(joints, legs.joints), bearing, bearing / 3), efforts(model, joints) / 0.35)
    # What a joint moves when all the others are free is the least that it can.
    least = 1 / np.linalg.inv(inertia_matrix(model, data)).diagonal()[model.jnt_dofadr[joints]]
    added = np.maximum(kp * (2.5 * DRIVER_PERIOD) ** 2 - least, 0)
    return np.array([kp, np.minimum(kp * 0.05 * np.sqrt(legs.length), (least + added) / DRIVER_PERIOD), added])


def substeps(model: mujoco.MjModel, data: mujoco.MjData, period: float, longest: float) -> int:
    """The fewest physics steps in a control ``period`` at which the servos do not ring, each at most ``longest``."""
    servos, inertia = Servos.of(model), inertia_matrix(model, data)
    stiffness, damping = np.zeros(model.nv), model.dof_damping.copy()
    stiffness[model.jnt_dofadr[servos.joints]] = servos.kp
    damping[model.jnt_dofadr[servos.joints]] += servos.kd

    def rings(step: float) -> bool:
        # Damping calms a spring as more inertia would.
        squares = np.linalg.eigvals(np.linalg.solve(inertia + 0.3 * step * np.diag(damping), np.diag(stiffness)))
        return bool(squares.real.max() * step**2 >= 1)

    fewest = int(np.ceil(period / longest - 1e-9))
    return next((count for count in range(fewest, 20 * fewest) if not rings(period / count)), 20 * fewest)
