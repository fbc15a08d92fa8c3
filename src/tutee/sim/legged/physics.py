"""The quick physics that a robot with legs trains in, and how its simulations differ from each other."""

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots import Robot
from tutee.robots.specs import without_pictures
from tutee.sim.mujoco.simulation import Simulation

FRICTION = 0.6, 1.2
"""Of the floor. Even without ``randomize`` it varies, or a policy learns to slide its feet on one exact value."""
DAMPING_INERTIA = 0.7
"""Damping d over a step h is made stable by an armature of this share of h d. MuJoCo's own implicit damping hides that
inertia from the contacts, so at a long step the feet of a well damped robot would slide."""
CENTRE_SHIFT = 0.1
"""How far the base's centre of mass moves along each axis, in lengths of the leg."""
GAINS = 0.8, 1.2
ARMATURE = 3.6e-4
"""The most that is added to a joint's inertia, in s², as a share of its stiffness: 0.013 kg m² at a kp of 35."""
ENCODER_BIAS = 0.02
"""In rad."""


def simplify(spec: mujoco.MjSpec, robot: Robot) -> mujoco.MjSpec:
    """Only the soles collide, through a pyramid of friction, and the joints have no dry friction.

    A gait that is learned here carries over to the file's own physics, and comes several times sooner.
    """
    assert robot.legs
    model = robot.model
    is_own = model.body_rootid[model.geom_bodyid] == model.body(robot.legs.base).id
    own = {model.geom(geom).name for geom in np.flatnonzero(is_own)}
    for geom in spec.geoms:
        if geom.name in robot.sole_geoms:
            geom.contype, geom.conaffinity, geom.condim = 1, 0, 3
        elif geom.name in own:
            geom.contype = geom.conaffinity = 0
    for pair in spec.pairs:
        spec.delete(pair)
    kd = dict(zip(robot.servos.names, robot.servos.kd, strict=True))
    for joint in spec.joints:
        joint.frictionloss = 0
        joint.armature += DAMPING_INERTIA * spec.option.timestep * (kd.get(joint.name, 0) + joint.damping[0])
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_PYRAMIDAL, 1
    spec.option.solver, spec.option.iterations, spec.option.noslip_iterations = mujoco.mjtSolver.mjSOL_PGS, 10, 0
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP.value
    spec.compiler.fusestatic = True
    spec.compiler.discardvisual = spec.compiler.inertiafromgeom != mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    return without_pictures(spec)


def vary_friction(sim: Simulation, rows: Array) -> None:
    sim.expand("geom_friction")[rows, :, 0] = sim.rng.uniform(*FRICTION, (len(rows), 1))


def vary_robot(sim: Simulation, rows: Array, robot: Robot) -> None:
    """Draw what a real robot's file gets wrong: its centre of mass, gains and armature, and its encoders' zeros."""
    assert robot.legs
    model, servos = sim.model, robot.servos

    def drawn(low: float, high: float, *shape: int) -> Array:
        return np.asarray(sim.level[rows, None] * sim.rng.uniform(low, high, (len(rows), *shape)))

    base, dofs, count = model.body(robot.legs.base).id, model.jnt_dofadr[servos.joints], len(servos.names)
    sim.expand("body_ipos")[rows, base] = model.body_ipos[base] + robot.legs.length * drawn(
        -CENTRE_SHIFT, CENTRE_SHIFT, 3
    )
    sim.expand("dof_armature")[np.ix_(rows, dofs)] = model.dof_armature[dofs] + servos.kp * drawn(0, ARMATURE, count)
    kp, kd = (gain * (1 + drawn(GAINS[0] - 1, GAINS[1] - 1, count)) for gain in (servos.kp, servos.kd))
    sim.expand("actuator_gainprm")[rows[:, None], servos.actuators, 0] = kp
    sim.expand("actuator_biasprm")[rows[:, None], servos.actuators, 1:3] = -np.stack([kp, kd], axis=-1)
    sim.memory["encoder bias"][rows] = drawn(-ENCODER_BIAS, ENCODER_BIAS, count)
