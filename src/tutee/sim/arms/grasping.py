"""An arm with a two-fingered gripper that points down at a table."""

import functools
from collections.abc import Mapping

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.robots.grasp import Grasp
from tutee.robots.kinematics import subtree
from tutee.robots.robot import TIP
from tutee.sim.arms.task import JOINT_SPEED, Control, ManipulatorTask
from tutee.sim.mujoco.simulation import Simulation
from tutee.spaces import Actions

LEVELLING = 0.5
"""The share of the hand's tilt that each step takes away."""
RIGID = {"solref": [0.01, 1], "solimp": [0.95, 0.99, 0.001, 0.5, 2]}
"""Contacts that a gripper cannot press through."""


class GraspTask(ManipulatorTask):
    """The last action opens the gripper, from 0 to 1. The hand's motion is along x, y and z, and a turn about z.

    The tip is where a cube would lie between the open fingers. The fingers grip with pads, and the arm does not
    collide with itself.
    """

    control: Control = "hand"
    period = 0.1

    def check(self) -> None:
        super().check()
        if self.tip is not None:
            raise InputError("This task's tip is between the fingers. Leave out --tip; --gripper says which fingers.")

    @functools.cached_property
    def grasp(self) -> Grasp:
        """The cube, the pads and the region that suit this arm."""
        return _grasp_of(self.machine)

    def findings(self) -> str:
        grasp = self.grasp
        region = "{:.2f} to {:.2f} m away".format(*grasp.radii) + f", across {np.degrees(np.ptp(grasp.bearings)):.0f}°"
        return f"{super().findings()}\n  grasp     a cube of {100 * grasp.side:.1f} cm, {region}"

    @property
    def hand_steps(self) -> Array:
        return np.append(0.6 * super().hand_steps, self.period * JOINT_SPEED)

    def specification(self, pictures: bool = False) -> mujoco.MjSpec:
        spec, grasp = super().specification(pictures), self.grasp
        model, gripper = self.machine.model, self.machine.gripper
        assert gripper
        first = model.jnt_bodyid[self.arm.joints[0]]
        # The link that carries the first joint is part of the arm, unless that is the world.
        bodies = subtree(model, model.body_parentid[first] or first)
        own = {model.geom(geom).name for geom in np.flatnonzero(np.isin(model.geom_bodyid, bodies))}
        for geom in [one for one in spec.geoms if one.name in own]:
            is_solid = (geom.contype or geom.conaffinity) and geom.name not in grasp.hidden
            geom.contype, geom.conaffinity = int(bool(is_solid)), 0
        for pad in grasp.pads:
            shape = {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": pad.size, "pos": pad.position, "quat": pad.quaternion}
            spec.body(pad.body).add_geom(
                **shape, **RIGID, contype=1, conaffinity=0, condim=3, mass=0, group=3, friction=[1.5, 0, 0], priority=1
            )
        spec.delete(spec.site(TIP))
        mujoco.mju_mat2Quat(quaternion := np.zeros(4), grasp.frame.ravel())
        spec.body(model.body(gripper.hand).name).add_site(name=TIP, pos=grasp.point, quat=quaternion, group=5)
        # A file that was tuned for a GPU may allow the solver a few iterations, and a squeezed cube then flies off.
        spec.option.solver, spec.option.iterations, spec.option.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 100, 50
        spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
        return spec

    def actions(self, model: mujoco.MjModel) -> Actions:
        if self.control == "hand" and len(self.moved) == len(self.arm.joints):
            steps, names, units = self.hand_steps, ("x", "y", "z", "turn", "grip"), ("m", "m", "m", "rad", "")
            return Actions.box([*-steps, 0], [*steps, 1], names, units)
        arm = super().actions(model)
        return Actions.box([*arm.low, 0], [*arm.high, 1], (*arm.names, "grip"))

    def reset(self, sim: Simulation, rows: Array) -> None:
        """Put the open hand above the middle of the region."""
        entries, places = self._joints.entries, self._joints.places
        sim.qpos[rows, : len(self.grasp.home)] = self.grasp.home
        sim.qpos[np.ix_(rows, places)] += sim.rng.uniform(-0.03, 0.03, (len(rows), len(places)))
        sim.ctrl[np.ix_(rows, entries)] = sim.qpos[np.ix_(rows, places)]
        sim.ctrl[np.ix_(rows, self._gripper_inputs)] = self.grasp.open

    @functools.cached_property
    def _gripper_inputs(self) -> Array:
        assert self.machine.gripper
        return np.asarray(self.machine.model.actuator_ctrladr[self.machine.gripper.actuators])

    def command(self, sim: Simulation, action: Array) -> None:
        super().command(sim, action[:, :-1])
        sim.ctrl[:, self._gripper_inputs] = self.grasp.shut + action[:, -1:] * (self.grasp.open - self.grasp.shut)

    def _hand_problem(self, sim: Simulation, motion: Array) -> tuple[Array, Array]:
        moves, turns = sim.jac(sim.model.site(TIP).bodyid[0], self.tip_position(sim))
        approach, lever = self.hand_axes(sim)[:, :, 2], 0.2 * self.arm.reach
        turn = np.column_stack([-LEVELLING * approach[:, 1], LEVELLING * approach[:, 0], motion[:, 3]])
        return np.concatenate([moves, lever * turns], axis=1), np.hstack([motion[:, :3], lever * turn])

    def hand_axes(self, sim: Simulation) -> Array:
        """Across the fingers, along their closing, and the way that they point, as columns, (rows, 3, 3)."""
        return np.asarray(sim.site_xmat[:, self._tip_site]).reshape(-1, 3, 3)

    def hand_yaw(self, sim: Simulation) -> Array:
        """The direction in which the fingers close, in rad."""
        closing = self.hand_axes(sim)[:, :, 1]
        return np.asarray(np.arctan2(closing[:, 1], closing[:, 0]))

    def opening(self, sim: Simulation) -> Array:
        """How far the fingers are open, from 0 to 1."""
        gripper = self.machine.gripper
        assert gripper
        places = sim.model.jnt_qposadr[gripper.joints]
        travel = self.grasp.home[places] - gripper.positions[0]
        return np.asarray((sim.qpos[:, places] - gripper.positions[0]) @ travel / (travel @ travel))

    def grip(self, sim: Simulation) -> Array:
        """The last action of the gripper."""
        grasp = self.grasp
        return np.asarray((sim.ctrl[:, self._gripper_inputs[0]] - grasp.shut[0]) / (grasp.open[0] - grasp.shut[0]))

    def arm_state(self, sim: Simulation) -> Mapping[str, Array]:
        """Also the ``hand``'s place and yaw, and the ``gripper``'s opening and last action."""
        yaw = self.hand_yaw(sim)
        hand = np.column_stack([self.tip_position(sim) - self.grasp.centre, np.cos(yaw), np.sin(yaw)])
        return {**super().arm_state(sim), "hand": hand, "gripper": np.column_stack([self.opening(sim), self.grip(sim)])}


_grasp_of = functools.lru_cache(maxsize=4)(Grasp.of)
