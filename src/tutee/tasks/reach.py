"""A mobile manipulator drives and reaches at once, and holds its hand on a target."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import mujoco
import numpy as np

from tutee import Actions, Evaluation, Eye, MujocoTask, Simulation, Tuned, View, setting
from tutee.arrays import Array
from tutee.figures import RED, Chart, Figure, Metric, Points
from tutee.robots import damped_least_squares
from tutee.tasks.mobile_looks import GREEN, MAGENTA, add_shape, dress_robot
from tutee.tasks.mobile_robots import JOINT_SPEED, RIM_SPEED, ROBOTS, Robot

PERIOD = 0.1
TOP_TWIST = np.array([0.5, 0.5, 1.0])
"""m/s forward and to the left, and rad/s."""
TWIST_CHANGE = PERIOD * np.array([2.5, 2.5, 5.0])
TOLERANCE = {"base": 0.4, "arm": 0.02, "both": 0.05}
DWELL = 3
"""Consecutive steps within the tolerance that make a success."""
PACE = 0.6
"""The share of full speed at which the demonstrator moves."""
UPRIGHT = np.cos(np.radians(15))
# Columns of sensordata, all in the base frame.
TIP, TARGET, UP, VELOCITY = (slice(start, start + 3) for start in range(0, 12, 3))


class Reach(MujocoTask):
    """The reward is 1 for success, −1 for a fall, and a small penalty on changes of action.

    Observations are in the base frame, scaled to about ±1: joint angles from home, joint rates, the tip, the tilt,
    the base's twist, the last action, the way to the target, the target in the plane, the distance, and the time
    already spent at the target.
    """

    robot: Literal["youbot", "tripod"] = setting("youbot", "four mecanum wheels and 5 joints, or 3 omni wheels and 6")
    parts: Literal["base", "arm", "both"] = setting("both", "what moves: base to 0.4 m, tip to 0.02 m, or to 0.05 m")

    default_method = "sac"
    default_episodes = 500
    horizon = 100
    trace = "hand"
    eye = Eye("mast", fisheye=True, room=1.8)

    @property
    def meanings(self) -> Mapping[str, Metric]:
        held = (
            f"the {'base' if self.parts == 'base' else 'hand'} stays within {TOLERANCE[self.parts]:g} m of the target"
        )
        return {"success": Metric(f"episodes in which {held}", "", "higher", 0.9, share=True)}

    @property
    def machine(self) -> Robot:
        return ROBOTS[self.robot]

    @property
    def view(self) -> View:  # type: ignore[override]
        return View((0.1, 0, 0.33), 1.45, 125, -18) if self.parts == "arm" else View((0, -0.2, 0.1), 2.6, 90, -36)

    @property
    def memory(self) -> Mapping[str, tuple[int, ...]]:  # type: ignore[override]
        own = {"action": self._top.shape, "change": (), "twist": (3,), "dwell": ()}
        return own | {"misjudgement": (3,), "tremor": self._top.shape}

    @property
    def action_groups(self) -> Mapping[str, Sequence[int]]:  # type: ignore[override]
        return {"base": range(3), "arm": range(3, len(self._top))} if self.parts == "both" else {}

    @functools.cached_property
    def _moved(self) -> slice:
        """Which of the twist and the joint rates are actions."""
        return {"base": slice(3), "arm": slice(3, None), "both": slice(None)}[self.parts]

    @functools.cached_property
    def _top(self) -> Array:
        return np.append(TOP_TWIST, [JOINT_SPEED] * len(self.machine.joints))[self._moved]

    @functools.cached_property
    def _surfaces(self) -> tuple[Array, Array]:
        return self.machine.surfaces(self.compiled)

    def model(self) -> str:
        return self.machine.mjcf()

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.worldbody.add_body(name="target", mocap=True)
        spec.worldbody.add_body(name="mat", mocap=True)
        sensor, body, site = mujoco.mjtSensor, mujoco.mjtObj.mjOBJ_XBODY, mujoco.mjtObj.mjOBJ_SITE
        for kind, name in (
            (sensor.mjSENS_FRAMEPOS, "hand"),
            (sensor.mjSENS_FRAMEPOS, "target"),
            (sensor.mjSENS_FRAMEZAXIS, "target"),
        ):
            spec.add_sensor(type=kind, objtype=body, objname=name, reftype=body, refname="base")
        spec.add_sensor(type=sensor.mjSENS_VELOCIMETER, objtype=site, objname="base")

    def actions(self, model: mujoco.MjModel) -> Actions:
        names = ("forward", "left", "turn", *(model.actuator(index).name for index in range(model.nu)))
        units = ("m/s", "m/s", *["rad/s"] * (1 + model.nu))
        return Actions.box(-self._top, self._top, names[self._moved], units[self._moved])

    def reset(self, sim: Simulation, rows: Array) -> None:
        angles = self.machine.home + sim.rng.uniform(-0.3, 0.3, (len(rows), len(self.machine.joints)))
        sim.qpos[rows, 7:] = sim.act[rows] = angles
        if self.parts == "arm":
            self._draw_within_reach(sim, rows)
            sim.qpos[rows, 7:] = angles
        else:
            self._draw_apart(sim, rows)
        sim.mocap_pos[rows, 1, :2] = sim.mocap_pos[rows, 0, :2]

    def _draw_apart(self, sim: Simulation, rows: Array) -> None:
        yaw = sim.rng.uniform(-np.pi, np.pi, len(rows))
        sim.qpos[rows, 3], sim.qpos[rows, 6] = np.cos(yaw / 2), np.sin(yaw / 2)
        sim.mocap_pos[rows, 0, 2] = sim.rng.uniform(*self.machine.target_heights, len(rows))
        while len(rows):
            base, target = sim.rng.uniform(-1, 1, (2, len(rows), 2))
            sim.qpos[rows, :2], sim.mocap_pos[rows, 0, :2] = base, target
            rows = rows[_length(target - base) < 0.7]

    def _draw_within_reach(self, sim: Simulation, rows: Array) -> None:
        """Put each target where the tip is in another pose: clear of the base, and not where it starts."""
        robot, starts = self.machine, np.zeros((sim.nsim, 3))
        sim.forward(rows)
        starts[rows] = sim.sensordata[rows, TIP]
        while len(rows):
            sim.qpos[rows, 7:] = robot.home + sim.rng.uniform(-0.8, 0.8, (len(rows), len(robot.joints)))
            sim.forward(rows)
            tips = sim.sensordata[rows, TIP]
            sim.mocap_pos[rows, 0] = tips + sim.qpos[rows, :3]
            cramped = (_length(tips[:, :2] - robot.joints[0].offset[:2]) < 0.15) | (tips[:, 2] < 0.12)
            rows = rows[cramped | (_length(tips - starts[rows]) < 0.15)]

    def advance(self, sim: Simulation, action: Array) -> None:
        memory, unit = sim.memory, action / self._top
        memory["change"][:] = np.square(unit - memory["action"]).mean(axis=1)
        memory["action"][:] = unit
        if self.parts != "arm":
            memory["twist"] += np.minimum(np.maximum(action[:, :3] - memory["twist"], -TWIST_CHANGE), TWIST_CHANGE)
            rims = memory["twist"] @ self.machine.rim_speeds
            rims /= np.maximum(np.abs(rims).max(axis=1, keepdims=True) / RIM_SPEED, 1)
            wheels, velocities = self._surfaces
            sim.expand("geom_surfacevel")[:, wheels, :3] = rims[:, :, None] * velocities
        if self.parts != "base":
            sim.ctrl[:] = action[:, -sim.model.nu :]
        sim.advance(self.substeps)
        memory["dwell"][:] = (memory["dwell"] + 1) * (_length(self._error(sim)) < TOLERANCE[self.parts])

    def _error(self, sim: Simulation) -> Array:
        """The way to the target: from the tip, or in the plane from the base."""
        target = sim.sensordata[:, TARGET]
        return np.asarray(target * [1, 1, 0] if self.parts == "base" else target - sim.sensordata[:, TIP])

    def observe(self, sim: Simulation) -> Array:
        sensed, error = sim.sensordata, self._error(sim)
        distance = _length(error)[:, None]
        # Saturating, so that the last centimetres show as clearly as the first metre.
        way = 2 * error / (distance + 4 * TOLERANCE[self.parts])
        goal = [way, sensed[:, TARGET][:, :2], distance, sim.memory["dwell"][:, None] / 2]
        return np.concatenate([self.joints(sim), *goal], axis=1)

    def joints(self, sim: Simulation) -> Array:
        sensed, last = sim.sensordata, sim.memory["action"]
        arm = [sim.qpos[:, 7:] - self.machine.home, sim.qvel[:, 6:] / JOINT_SPEED, 2 * sensed[:, TIP]]
        base = [5 * sensed[:, UP][:, :2], sensed[:, VELOCITY][:, :2] / TOP_TWIST[:2], sim.qvel[:, 5:6] / TOP_TWIST[2]]
        return np.concatenate([*arm * (self.parts != "base"), *base * (self.parts != "arm"), last], axis=1)

    def rewards(self, sim: Simulation, action: Array) -> Mapping[str, Array]:
        return {"success": self.success(sim), "fall": -1.0 * _fell(sim), "acceleration": -0.002 * sim.memory["change"]}

    def success(self, sim: Simulation) -> Array:
        return np.asarray((sim.memory["dwell"] >= DWELL) & ~_fell(sim))

    def terminated(self, sim: Simulation) -> Array:
        return np.asarray((sim.memory["dwell"] >= DWELL) | _fell(sim))

    def metrics(self, sim: Simulation) -> Mapping[str, Array]:
        return {"fell": _fell(sim), "target": sim.sensordata[:, TARGET]}

    def demonstrate(self, sim: Simulation) -> Array:
        """A simulated operator: drives, stops, then reaches; slowly, with a tremor, and misjudging the target."""
        robot, memory, tolerance = self.machine, sim.memory, TOLERANCE[self.parts]
        fresh = sim.steps == 0
        memory["misjudgement"][fresh] = sim.rng.normal(0, 0.025, (fresh.sum(), 3))
        target = sim.sensordata[:, TARGET] + memory["misjudgement"]
        distance, bearing = _length(target[:, :2]), np.arctan2(target[:, 1], target[:, 0])
        gap = distance - (0.3 if self.parts == "base" else robot.standoff)
        arrived = (np.abs(gap) < 0.1) & (np.abs(bearing) < 0.4)
        reaching = arrived if self.parts == "both" else np.full(sim.nsim, self.parts == "arm")
        drive = np.column_stack([target[:, :2] * (np.clip(4 * gap, -1, 1) / distance)[:, None], 2 * bearing])
        driving = np.clip(np.hstack([drive, robot.home - sim.qpos[:, 7:]]), -1, 1)
        plan = np.where(reaching[:, None], self._reach_for(sim, target), driving)[:, self._moved]

        # Close up, the operator sees the target better and steadies the hand.
        near = _length(self._error(sim)) < 0.1
        memory["misjudgement"][near] *= 0.85
        memory["tremor"][:] = 0.5 * memory["tremor"] + np.sqrt(0.75) * 0.2 * sim.rng.standard_normal(plan.shape)
        tremor = memory["tremor"] * np.where(near, min(12 * tolerance, 1), 1)[:, None]
        return np.asarray(np.clip(PACE * plan + tremor, -1, 1) * self._top)

    def _reach_for(self, sim: Simulation, target: Array) -> Array:
        """Unit actions that hold the base and move the tip towards a point, by damped least squares."""
        hand, turn = sim.body("hand"), sim.body("base").xmat.reshape(-1, 3, 3)
        jacobian = turn.mT @ sim.jac(sim.model.body("hand").id, hand.xpos)[0][:, :, 6:]
        rates = damped_least_squares(jacobian, 4 * (target - sim.sensordata[:, TIP]) / JOINT_SPEED, 0.1)
        return np.hstack([np.zeros((sim.nsim, 3)), rates / np.maximum(np.abs(rates).max(axis=1, keepdims=True), 1)])

    @property
    def tuned(self) -> Tuned:
        # The observations are scaled already, so they are only centred.
        centred = {"deviation_floor": 1.0}
        sac = {"steps": 16_000, "hidden": (64, 64), "learning_rate": 4e-3, "tracking": 0.04, "discount": 0.98}
        sac |= {"lookahead": 3, "temperature": 0.01, "entropy_backup": False}
        if self.parts == "arm":
            # Its episodes are short, and its tolerance fine.
            sac |= {"steps": 24_000, "discount": 0.95, "lookahead": 1}
        return {"sac": sac | centred, "bc": centred}

    def dress(self, spec: mujoco.MjSpec) -> None:
        dress_robot(spec, self.machine)
        add_shape(spec.body("target"), "sphere", [0.02 if self.parts == "arm" else TOLERANCE["both"]], GREEN)
        # One camera cannot tell a small ball's distance, but the mat beneath it gives both that and its height.
        add_shape(spec.body("mat"), "cylinder", [0.15, 0.002], MAGENTA)
        above = self.machine.target_heights[1] + 0.35 - self.machine.height
        place = [self.machine.joints[0].offset[0] + 0.06, -0.2, above]
        spec.body("base").add_camera(name="mast", pos=place, xyaxes=[0, -1, 0, 1, 0, 0], fovy=176)

    def figures(self, learned: Any, evaluation: Evaluation) -> Sequence[Figure]:
        target, success = evaluation.details["target"][:1000], evaluation.samples["success"][:1000]
        layers = [
            Points(target[success, 0], target[success, 1], label="success", size=2.5),
            Points(target[~success, 0], target[~success, 1], label="failure", colour=RED),
        ]
        caption = "The base's centre is at the origin, facing right."
        return [Chart("The target at each episode's end", "ahead (m)", "left (m)", layers, caption, equal=True)]


def _length(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def _fell(sim: Simulation) -> Array:
    return np.asarray(sim.sensordata[:, UP][:, 2] < UPRIGHT)
