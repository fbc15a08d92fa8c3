"""What every simulated arm has, and the Panda, in MuJoCo under Cartesian impedance control."""

from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np
from scipy.optimize import least_squares

from tutee.arrays import Array
from tutee.corrections.arms.chain import difference
from tutee.corrections.arms.interface import STIFFNESS, TWIST_STIFFNESS, Arm, Reading, pose_of, rotation_of
from tutee.render.view import View

VIEW = View((0.42, -0.02, 0.27), 1.65, azimuth=165, elevation=-20)
BEADS = 40
"""Spheres that draw the plan."""
BEAD = "tutee bead {}"
SPRING = np.repeat([STIFFNESS, TWIST_STIFFNESS], 3)
DAMPING = np.repeat([80.0, 2.5], 3)


def add_beads(spec: mujoco.MjSpec, size: float) -> None:
    for number in range(BEADS):
        bead = spec.worldbody.add_body(name=BEAD.format(number), mocap=True, pos=[0, 0, -1])
        bead.add_geom(type=mujoco.mjtGeom.mjGEOM_SPHERE, size=[0.008 * size, 0, 0], rgba=[0.18, 0.44, 0.85, 1], group=0)


def panda_model(dress: Callable[[mujoco.MjSpec], None] = lambda spec: None) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(Path(__file__).with_name("panda.xml").read_text("utf-8"))
    add_beads(spec, 1.0)
    dress(spec)
    return spec.compile()


class SimulatedArm(Arm):
    """An arm that a mouse or a script pushes through ``data.xfrc_applied``, in a scene that shows its plan.

    Attributes:
        hand: the body whose frame is the hand's.
        spring, damping: between the hand and its target, for each entry of a pose.
    """

    def __init__(self, model: mujoco.MjModel, hand: str, view: View):
        view.make_default(model)
        self.model, self.data, self.view, self.hand = model, mujoco.MjData(model), view, model.body(hand).id
        self.spring, self.damping = SPRING, DAMPING
        self._beads = [model.body(BEAD.format(number)).mocapid[0] for number in range(BEADS)]

    def command(self, pose: Array) -> None:
        self._target = pose[:3].copy(), rotation_of(pose)

    def stop(self) -> None:
        self._target = self.data.xpos[self.hand].copy(), self.data.xmat[self.hand].reshape(3, 3).copy()

    def clock(self) -> float:
        return float(self.data.time)

    def push(self, wrench: Array) -> None:
        """Put a wrench on the hand, until the next call."""
        self.data.xfrc_applied[self.hand] = wrench

    def show(self, path: Array) -> None:
        """Draw a plan, (waypoints, 3 or more), as a string of beads."""
        along, steps = np.linspace(0, len(path) - 1, BEADS), np.arange(len(path))
        self.data.mocap_pos[self._beads] = np.array([np.interp(along, steps, x) for x in path.T[:3]]).T


class SimulatedPanda(SimulatedArm):
    """A push is sensed as on a real Panda: by the joints."""

    def __init__(self, model: mujoco.MjModel, pose: Array):
        super().__init__(model, "hand", VIEW)
        self._ready, self._jacobian = model.key("ready").qpos.copy(), np.zeros((6, model.nv))
        self.data.qpos[:] = self.joints_for(pose)
        mujoco.mj_forward(model, self.data)
        self.stop()

    def joints_for(self, pose: Array) -> Array:
        """Joint angles, near the ready posture, that put the hand as close to a pose as it can be."""
        data, rotation = mujoco.MjData(self.model), rotation_of(pose)

        def misfit(joints: Array) -> Array:
            data.qpos[:] = joints
            mujoco.mj_kinematics(self.model, data)
            return np.concatenate([self._error(data, pose[:3], rotation), 0.002 * (joints - self._ready)])

        return np.asarray(
            least_squares(misfit, self._ready, bounds=tuple(self.model.jnt_range.T * 0.97), max_nfev=60).x
        )

    def read(self) -> Reading:
        model, data, torques = self.model, self.data, np.zeros(self.model.nv)
        for body in np.flatnonzero(data.xfrc_applied.any(axis=1)):
            mujoco.mj_applyFT(model, data, *np.split(data.xfrc_applied[body], 2), data.xipos[body], body, torques)
        jacobian = self._update_jacobian()
        wrench = np.linalg.solve(jacobian @ jacobian.T + 1e-5 * np.eye(6), jacobian @ torques)
        return Reading(pose_of(data.xpos[self.hand], data.xmat[self.hand].reshape(3, 3)), wrench)

    def wait(self, seconds: float) -> None:
        model, data = self.model, self.data
        # The elbow is drawn to the ready posture, turned to face the hand, without disturbing the hand.
        posture = np.append(np.arctan2(*data.xpos[self.hand, 1::-1]), self._ready[1:])
        jacobian = self._update_jacobian()
        free = np.eye(model.nv) - jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + 1e-4 * np.eye(6), jacobian)
        for _ in range(max(round(seconds / model.opt.timestep), 1)):
            wrench = SPRING * self._error(data, *self._target) - DAMPING * (jacobian @ data.qvel)
            data.ctrl[:] = wrench @ jacobian + free @ (6 * (posture - data.qpos) - 3 * data.qvel)
            mujoco.mj_step(model, data)

    def _update_jacobian(self) -> Array:
        mujoco.mj_jacBody(self.model, self.data, self._jacobian[:3], self._jacobian[3:], self.hand)
        return self._jacobian

    def _error(self, data: mujoco.MjData, position: Array, rotation: Array) -> Array:
        return difference(data.xpos[self.hand], data.xmat[self.hand].reshape(3, 3), position, rotation)
