"""A robot from its own file, in MuJoCo, whose position servos give way to a push by admittance control."""

from collections.abc import Callable

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.corrections.arms.chain import FIRM, LOOSE, Chain, difference
from tutee.corrections.arms.interface import Reading, pose_of, rotation_of
from tutee.corrections.arms.pushes import Touch
from tutee.corrections.arms.simulated import DAMPING, SPRING, SimulatedArm, add_beads
from tutee.corrections.arms.survey import Survey
from tutee.render.view import View
from tutee.robots import gains
from tutee.robots.daylight import add_daylight
from tutee.robots.kinematics import posed, simple_joints
from tutee.robots.robot import TIP
from tutee.robots.servos import damp_implicitly
from tutee.robots.specs import compile_spec

HAND = "tutee hand"
CONTROL_PERIOD = 0.02
JOINT_SPEED = 3.0
"""The fastest that a joint's target turns, in rad/s."""
MOUSE = np.array([150.0, 25.0])
"""The spring from the mouse to a hand of the Franka's size, in N/m and N m/rad."""


class SimulatedRobot(SimulatedArm):
    """The sensed wrench moves a reference pose as it would move the Panda's spring and damper, scaled to this arm.

    Inverse kinematics turns the reference into joint targets, which the file's servos follow within their efforts.
    Nothing collides. The wrench is sensed at the hand.
    """

    def __init__(self, found: Survey, touch: Touch, pose: Array, dress: Callable[[mujoco.MjSpec], None], view: View):
        robot, self._found, self._chain = found.robot, found, Chain(found.robot)
        assert robot.arm
        super().__init__(_scene(found, touch.size, dress), HAND, view)
        model, data = self.model, self.data
        scale = touch.threshold / Touch().threshold * np.repeat([1 / touch.size, touch.size], 3)
        self.spring, self.damping = SPRING * scale, DAMPING * scale
        # MuJoCo multiplies the mouse's stiffness by the inertia that the hand seems to have.
        model.vis.map.stiffness, model.vis.map.stiffnessrot = MOUSE * scale[::3] * model.body_invweight0[self.hand]
        for own in map(robot.model.joint, simple_joints(robot.model)):
            data.joint(own.name).qpos = robot.qpos[own.qposadr]
        joints = [model.joint(robot.model.joint(one).name).id for one in robot.arm.joints]
        self._places, self._dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        which = [list(robot.servos.joints).index(one) for one in robot.arm.joints]
        self._entries = model.actuator_ctrladr[robot.servos.actuators[which]]
        self._kp, self._kd = robot.servos.kp[which], robot.servos.kd[which] + model.dof_damping[self._dofs]
        model.actuator_ctrllimited[self._entries] = False
        # From the hand's frame to its link's.
        self._mount = rotation_of(np.zeros(6)).T @ found.upright
        self._turning = FIRM if found.twists else LOOSE
        self._angles = self._chain.solved(found.ready, pose[:3], rotation_of(pose) @ self._mount, self._turning)[0]
        data.qpos[self._places], data.ctrl[: robot.model.nu] = self._angles, robot.ctrl
        steps = gains.substeps(model, posed(model, data.qpos), CONTROL_PERIOD, min(model.opt.timestep, 0.004))
        model.opt.timestep = CONTROL_PERIOD / steps
        mujoco.mj_forward(model, data)
        self.stop()

    def read(self) -> Reading:
        data = self.data
        # An arm that moves in a plane cannot feel a force across it.
        felt = np.append(np.ptp(self._found.corners, axis=0) > 0, np.ones(3))
        pose = pose_of(data.xpos[self.hand], data.xmat[self.hand].reshape(3, 3))
        return Reading(pose, felt * data.xfrc_applied[self.hand])

    def wait(self, seconds: float) -> None:
        model, data, chain, dofs = self.model, self.data, self._chain, self._dofs
        for _ in range(max(round(seconds / CONTROL_PERIOD), 1)):
            (position, rotation), wrench, before = self._target, data.xfrc_applied[self.hand], self._angles
            stretch = difference(*chain.place(before), position, rotation @ self._mount)
            motion = CONTROL_PERIOD * (self.spring * stretch + wrench) / self.damping
            drift = CONTROL_PERIOD * (self._found.ready - before)
            self._angles = chain.moved(before, motion, self._turning, drift, CONTROL_PERIOD * JOINT_SPEED)
            rates = (self._angles - before) / CONTROL_PERIOD
            # A target is moved aside by the torque that its servo must give, so that soft servos neither sag nor lag.
            load = data.qfrc_bias[dofs] - data.qfrc_gravcomp[dofs] - data.qfrc_spring[dofs] - wrench @ chain.jacobian()
            data.ctrl[self._entries] = (before + self._angles) / 2 + (load + self._kd * rates) / self._kp
            mujoco.mj_step(model, data, round(CONTROL_PERIOD / model.opt.timestep))


def _scene(found: Survey, size: float, dress: Callable[[mujoco.MjSpec], None]) -> mujoco.MjModel:
    """The robot, with a body at its tip whose frame is the hand's, and the task's objects."""
    spec = found.robot.spec()
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    damp_implicitly(spec)
    # Without contacts, a loose base or a loose object would fall for ever.
    for loose in [*spec.keys, *(one for one in spec.joints if one.type == mujoco.mjtJoint.mjJNT_FREE)]:
        spec.delete(loose)
    tip, quat = spec.site(TIP), np.empty(4)
    mujoco.mju_mat2Quat(quat, (found.upright.T @ rotation_of(np.zeros(6))).ravel())
    hand = tip.parent.add_body(name=HAND, pos=tip.pos, quat=quat, explicitinertial=True, mass=0, ipos=[0, 0, 0])
    # A cup shows the hand's tilt. An arm that cannot keep one upright carries a ball.
    kind = mujoco.mjtGeom.mjGEOM_CYLINDER if found.twists else mujoco.mjtGeom.mjGEOM_SPHERE
    hand.add_geom(type=kind, size=[0.037 * size] * 3, rgba=[0.91, 0.44, 0.12, 1], group=0, mass=0)
    add_beads(spec, size)
    dress(spec)
    add_daylight(spec)
    return compile_spec(spec)
