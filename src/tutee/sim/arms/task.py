"""An arm on a fixed base, with a choice of actions."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.render.view import View
from tutee.robots import Manipulator, damped_least_squares, gains
from tutee.robots.kinematics import limits, posed
from tutee.robots.robot import TIP
from tutee.robots.servos import damp_implicitly
from tutee.settings import setting
from tutee.sim.mujoco import actuators
from tutee.sim.mujoco.robot_task import RobotTask
from tutee.sim.mujoco.simulation import Simulation
from tutee.spaces import Actions

Control = Literal["joint", "relative", "hand"]

JOINT_SPEED, HAND_SPEED = 2.0, 0.5
"""At full action: rad/s, and reaches a second. A slide moves as fast as the hand."""
LEAD = 2.0
"""How many full actions a target may run ahead of its joint, which a blocked arm would otherwise store up."""
GOALS, SETTLING, SPREAD = 400, (0.8, 0.3, 0.3, 0.3, 0.3), 0.8
"""How many reachable points are found, the seconds in which they come to rest, and how far joints turn, in rad."""


class ArmJoints(NamedTuple):
    """The servos that move a tip: their ``entries`` in ``ctrl``, ``places`` in ``qpos`` and ``dofs`` in ``qvel``, the
    ends of their targets, and the ``steps`` by which a full action moves those."""

    entries: Array
    places: Array
    dofs: Array
    low: Array
    high: Array
    steps: Array


class ManipulatorTask(RobotTask):
    """Subclass this with ``observe`` and ``rewards``. It gives the actions, the tip and points that it can reach."""

    control: Control = setting(
        "relative", "actions are the actuators' inputs; changes of the joints' targets; or the hand's motion"
    )
    tip: str | None = setting(None, "the site or body that the arm points with (default: found)")
    gripper: str | None = setting(None, "the actuator that works the gripper (default: found)")

    robot_settings = (*RobotTask.robot_settings, "control", "tip", "gripper")
    period: ClassVar[float] = 0.05
    """Seconds between actions."""
    longest_step: ClassVar[float] = 0.005
    """Of the physics, in seconds. It is shorter where the servos need that."""

    @property
    def robot_choices(self) -> dict[str, Any]:
        return super().robot_choices | {"tip": self.tip, "gripper": self.gripper}

    @functools.cached_property
    def arm(self) -> Manipulator:
        if self.machine.arm is None:
            raise InputError(
                f"{self.machine.path.name} has legs. Try `tutee train walk`; or, if it is an arm, name its tip with "
                f"--tip."
            )
        return self.machine.arm

    @functools.cached_property
    def moved(self) -> Array:
        """Which of the robot's servos move the tip."""
        servos, gripper = self.machine.servos, self.machine.gripper
        own = ~np.isin(servos.actuators, gripper.actuators if gripper else [])
        along = np.isin(servos.joints, self.arm.joints)
        # A joint on the way that no servo holds is driven through a linkage, by servos that are not on the way.
        return np.flatnonzero(own & along if along.sum() == len(self.arm.joints) else own)

    @functools.cached_property
    def _joints(self) -> ArmJoints:
        model, servos = self.machine.model, self.machine.servos
        joints, entries = servos.joints[self.moved], model.actuator_ctrladr[servos.actuators[self.moved]]
        own, is_limited = model.actuator_ctrlrange[entries].T, model.actuator_ctrllimited[entries]
        low, high = np.where(is_limited, own, limits(model, joints))
        is_hinge = model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_HINGE)
        steps = self.period * np.where(is_hinge, JOINT_SPEED, HAND_SPEED * self.arm.reach)
        return ArmJoints(entries, model.jnt_qposadr[joints], model.jnt_dofadr[joints], low, high, steps)

    @property
    def hand_steps(self) -> Array:
        """How far a full action moves the hand along each axis, in m."""
        return np.full(3, self.period * HAND_SPEED * self.arm.reach)

    @functools.cached_property
    def substeps(self) -> int:  # type: ignore[override]
        model = self.machine.model
        # Tendons and linkages may need the file's own step.
        is_plain = len(self.moved) == len(self.arm.joints) and not (model.eq_type != int(mujoco.mjtEq.mjEQ_JOINT)).any()
        longest = self.longest_step if is_plain else min(model.opt.timestep, self.longest_step)
        return gains.substeps(model, posed(model, self.machine.qpos), self.period, longest)

    @property
    def view(self) -> View:  # type: ignore[override]
        data = posed(self.machine.model, self.machine.qpos)
        middle = (data.xanchor[self.arm.joints[0]] + data.site(TIP).xpos) / 2
        return View(tuple(middle), 2.2 * self.arm.reach, 140, -25)

    def specification(self, pictures: bool = False) -> mujoco.MjSpec:
        spec = super().specification(pictures)
        spec.option.timestep = self.period / self.substeps
        damp_implicitly(spec)
        for mesh in spec.meshes:
            # A printed part's convex hull has thousands of corners, and collides no better than with a few.
            mesh.maxhullvert = 48
        return spec

    def actions(self, model: mujoco.MjModel) -> Actions:
        names = [self.machine.servos.names[index] for index in self.moved]
        if self.control == "joint" and not len(names):
            return actuators.limits(model)
        if not len(names) or (self.control == "hand" and len(names) != len(self.arm.joints)):
            raise InputError(f"--control {self.control} needs a position servo on each joint. Use --control joint.")
        if self.control == "hand":
            return Actions.box(-self.hand_steps, self.hand_steps, ("x", "y", "z"), ("m",) * 3)
        own = self._joints
        low, high = (own.low, own.high) if self.control == "joint" else (-own.steps, own.steps)
        return Actions.box(low, high, tuple(names))

    def advance(self, sim: Simulation, action: Array) -> None:
        self.command(sim, action)
        sim.advance(self.substeps)

    def command(self, sim: Simulation, action: Array) -> None:
        """Set the actuators' inputs from an action of the arm."""
        entries, places, _, low, high, steps = self._joints
        if self.control == "joint":
            sim.ctrl[:, entries if len(entries) else slice(None)] = action
            return
        change = self.joint_changes(sim, action) if self.control == "hand" else action
        ahead = np.clip(sim.ctrl[:, entries] + change - sim.qpos[:, places], -LEAD * steps, LEAD * steps)
        sim.ctrl[:, entries] = np.clip(sim.qpos[:, places] + ahead, low, high)

    def action_for(self, sim: Simulation, motion: Array) -> Array:
        """The action of the arm that moves the hand so, whatever the ``control``. A scripted teacher needs it."""
        if self.control == "hand":
            return motion
        change = self.joint_changes(sim, motion)
        return change if self.control == "relative" else np.asarray(sim.ctrl[:, self._joints.entries] + change)

    def joint_changes(self, sim: Simulation, motion: Array) -> Array:
        """The changes of the joints' targets that move the hand so, within their speeds."""
        jacobian, wanted = self._hand_problem(sim, motion)
        change = damped_least_squares(jacobian[:, :, self._joints.dofs], wanted, 0.02 * self.arm.reach)
        return np.asarray(change / np.maximum(np.abs(change / self._joints.steps).max(axis=1, keepdims=True), 1))

    def _hand_problem(self, sim: Simulation, motion: Array) -> tuple[Array, Array]:
        """The Jacobian and the motion that is wanted, in metres."""
        return sim.jac(sim.model.site(TIP).bodyid[0], self.tip_position(sim))[0], motion

    def tip_position(self, sim: Simulation) -> Array:
        """In the world, in m, (rows, 3)."""
        return np.asarray(sim.site_xpos[:, self._tip_site])

    @functools.cached_property
    def _tip_site(self) -> int:
        return int(self.compiled.site(TIP).id)

    def arm_state(self, sim: Simulation) -> Mapping[str, Array]:
        """The parts that an arm senses: its joints' ``angles`` and ``rates``, and how far each target ``leads``."""
        (entries, places, *_), model = self._joints, sim.model
        joints = np.union1d(self.arm.joints, self.machine.servos.joints[self.moved])
        state = {"angles": sim.qpos[:, model.jnt_qposadr[joints]], "rates": sim.qvel[:, model.jnt_dofadr[joints]]}
        return state | ({"leads": sim.ctrl[:, entries] - sim.qpos[:, places]} if len(entries) else {})

    @functools.cached_property
    def reachable(self) -> Array:
        """Points at which the tip can rest, nearest to its start first, (points, 3).

        They are found by simulation, so they respect linkages, collisions and weak motors.
        """
        model, rng = self.compiled, np.random.default_rng(0)
        sim, (entries, _, _, low, high, steps) = Simulation(model, GOALS, 0, {}, self.specification), self._joints
        sim.reset(None, model.key(self.keyframe).id)
        start = self.tip_position(sim)[0].copy()
        if len(entries):
            wander = SPREAD * steps / (self.period * JOINT_SPEED) * rng.uniform(-1, 1, (GOALS, len(entries)))
            sim.ctrl[:, entries] = np.clip(sim.ctrl[:, entries] + wander, low, high)
        else:
            sim.ctrl[:] = actuators.limits(model).sample(rng, GOALS, 0.6)
        for seconds in SETTLING:
            sim.advance(round(seconds / model.opt.timestep))
            # Stopping everything now and then calms a joint that would swing on.
            sim.qvel[:] = 0
        before = self.tip_position(sim).copy()
        sim.advance(round(0.2 / model.opt.timestep))
        drift, away = (np.linalg.norm(self.tip_position(sim) - one, axis=1) for one in (before, start))
        # Points near the start would be reached by doing nothing.
        kept = np.flatnonzero(away >= 0.3 * np.median(away))
        kept = kept[drift[kept] <= max(0.01 * self.arm.reach, np.quantile(drift[kept], 0.2))]
        if np.ptp(before[kept], axis=0).max() < 1e-3:
            raise InputError(f"The motors do not move the tip, {self.arm.tip}. Name another with --tip.")
        return np.asarray(self.tip_position(sim)[kept[away[kept].argsort()]])
