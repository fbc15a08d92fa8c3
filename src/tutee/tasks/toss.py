"""A 5-joint arm with a flat plate throws an object onto a goal beyond its reach."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import mujoco
import numpy as np

from tutee import Delay, Evaluation, Friction, Mass, MujocoTask, Noise, Simulation, Strength, Tuned, View, setting
from tutee.arrays import Array
from tutee.figures import GREEN, ORANGE, RED, Area, Chart, Figure, Line, Metric, Points

RADIUS = 0.025
GOAL_RADIUS = 0.10
GRAVITY = 9.81
LANDING_WEIGHT = 100.0
"""1 / (1 − 0.99): the discounted remainder of the distance term if the object stays where it lands."""
ARM, OBJECT = slice(0, 5), slice(5, 8)


class Toss(MujocoTask):
    """Observation: joint angles and rates, then the positions of the wrist, the object and the goal."""

    object: Literal["ball", "cylinder", "cube"] = setting("ball", "what is thrown")
    reward: Literal["dense", "sparse", "source"] = setting(
        "dense", "distance, effort and a landing term; 1 for a hit; or distance and effort alone"
    )
    easiest: Literal["centre", "near"] | None = setting(
        None, "where level 0 puts the goal (default: near the arm for the sparse reward, else the centre)"
    )

    horizon = 50
    keyframe = "level_plate"
    graded = True
    action_units = "N m"
    view = View((0.9, 0.0, 0.53), 2.1, azimuth=104, elevation=-17)
    trace = "object"
    meanings = {
        "success": Metric(f"throws that land within {GOAL_RADIUS:g} m of the goal", "", "higher", 0.9, share=True),
        "miss": Metric("from where the object lands to the goal", "m", "lower", limits=(0, None)),
    }
    physics = {
        "object mass": Mass(0.5, 2.0, ["object"]),
        "arm mass": Mass(0.7, 1.3, ["upper_arm", "forearm", "plate"]),
        "friction": Friction(0.5, 1.5),
        "motor strength": Strength(0.8, 1.2),
        "action delay": Delay(0.0, 0.02),
        # Up to 5 mrad on angles, 50 mrad/s on rates and 2.5 mm on positions.
        "sensor noise": Noise(0.0, 0.005, [1.0] * 5 + [10.0] * 5 + [0.5] * 9),
    }

    @property
    def substeps(self) -> int:  # type: ignore[override]
        # The cube's corners need a finer step.
        return 10 if self.object == "cube" else 5

    def model(self) -> str:
        return "toss.xml"

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.option.timestep = 0.04 / self.substeps
        if self.object != "ball":
            shape = mujoco.mjtGeom.mjGEOM_BOX if self.object == "cube" else mujoco.mjtGeom.mjGEOM_CYLINDER
            spec.geom("object").type, spec.geom("object").size = shape, [RADIUS] * 3

    def reset(self, sim: Simulation, rows: Array) -> None:
        draws, level = sim.rng.uniform(-1, 1, (len(rows), 9)), sim.level[rows]
        sim.qvel[rows, ARM] = 0.005 * draws[:, :5]
        sim.qpos[rows, 5:7] += 0.01 * draws[:, 5:7]
        starts_near = self.easiest == "near" or (self.easiest is None and self.reward == "sparse")
        sim.mocap_pos[rows, 0, 0] = 1.4 + 0.4 * level * draws[:, 7] - 0.8 * (1 - level) * starts_near
        sim.mocap_pos[rows, 0, 1] = 0.6 * level * draws[:, 8]

    def advance(self, sim: Simulation, action: Array) -> None:
        super().advance(sim, action)
        # The floor is not solid, so wind each fallen object back along its parabola to where it touched.
        (rows,) = self.terminated(sim).nonzero()
        if len(rows):
            position, velocity = sim.qpos[rows, OBJECT], sim.qvel[rows, OBJECT]
            speed = np.sqrt(np.maximum(velocity[:, 2] ** 2 + 2 * GRAVITY * (position[:, 2] - RADIUS), 0))
            position -= ((-velocity[:, 2] - speed) / GRAVITY)[:, None] * velocity
            position[:, 2] = RADIUS
            sim.qpos[rows, OBJECT] = position

    def observe(self, sim: Simulation) -> Array:
        seen = np.empty((sim.nsim, 19), np.float32)
        seen[:, :5], seen[:, 5:10] = sim.qpos[:, ARM], sim.qvel[:, ARM]
        seen[:, 13:16], seen[:, 16:] = sim.qpos[:, OBJECT], sim.mocap_pos[:, 0]
        # The wrist in closed form spares MuJoCo a kinematics pass after every step.
        pan, lift = seen[:, 0], seen[:, 1]
        forearm = lift + seen[:, 2]
        out = 0.25 * np.cos(lift) + 0.22 * np.cos(forearm)
        seen[:, 10], seen[:, 11] = out * np.cos(pan), out * np.sin(pan)
        seen[:, 12] = 0.7 - 0.25 * np.sin(lift) - 0.22 * np.sin(forearm)
        return seen

    def rewards(self, sim: Simulation, action: Array) -> Mapping[str, Array]:
        if self.reward == "sparse":
            return {"hit": self.success(sim)}
        miss = _miss(sim)
        distance, effort = -np.hypot(miss, sim.qpos[:, 7]), -0.1 * np.einsum("ij,ij->i", action, action)
        if self.reward == "source":
            return {"distance": distance, "effort": effort}
        landed = self.terminated(sim)
        return {"distance": distance * ~landed, "effort": effort, "landing": -LANDING_WEIGHT * miss * landed}

    def terminated(self, sim: Simulation) -> Array:
        return np.asarray(sim.qpos[:, 7] <= RADIUS)

    def success(self, sim: Simulation) -> Array:
        return self.terminated(sim) & (_miss(sim) < GOAL_RADIUS)

    def metrics(self, sim: Simulation) -> Mapping[str, Array]:
        return {"miss": _miss(sim), "landing": sim.qpos[:, 5:7], "goal": sim.mocap_pos[:, 0, :2]}

    @property
    def tuned(self) -> Tuned:
        steps = {"ball": 700_000, "cylinder": 1_500_000, "cube": 3_000_000}[self.object]
        common = {"environments": 128, "rollout": 16, "batch": 512, "epochs": 6, "deviation_floor": 0.1}
        ppo: dict[str, Any] = common | {"steps": steps, "learning_rate": 3e-3, "exploration": 0.5, "entropy": 0.003}
        if self.randomize:
            ppo |= {"steps": max(steps, 2_000_000)}
        if self.multitask:
            sizes = {"environments": 192, "rollout": 32, "batch": 1024, "hidden": (128, 128)}
            ppo |= sizes | {"steps": 7_000_000, "learning_rate": 1.5e-3}
            # Without these, some seeds never learn the far throws.
            ppo |= {"entropy": 0.005, "curriculum": "automatic"}
        if self.reward == "sparse":
            ppo |= {"steps": max(ppo["steps"], 1_000_000), "curriculum": "automatic", "promotion": 0.3}
        return {"ppo": ppo, "distill": {"steps": 50_000}, "ppo-camera": {"steps": 800_000}}

    def dress(self, spec: mujoco.MjSpec) -> None:
        def add(body: Any, shape: str, **attributes: Any) -> None:
            kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}")
            body.add_geom(type=kind, contype=0, conaffinity=0, mass=0, **attributes)

        dark, light = [0.24, 0.27, 0.33, 1], [0.93, 0.94, 0.96, 1]
        add(spec.worldbody, "cylinder", fromto=[0, 0, 0, 0, 0, 0.03], size=[0.13, 0, 0], rgba=dark)
        add(spec.worldbody, "cylinder", fromto=[0, 0, 0, 0, 0, 0.67], size=[0.038, 0, 0], rgba=light)
        for body, size in (("upper_arm", 0.045), ("forearm", 0.031), ("plate", 0.024)):
            add(spec.body(body), "sphere", size=[size, 0, 0], rgba=dark)
        add(spec.body("goal"), "cylinder", size=[0.066, 0.0015, 0], rgba=[1, 1, 1, 1])
        add(spec.body("goal"), "cylinder", size=[0.033, 0.002, 0], rgba=[0.15, 0.7, 0.45, 1])
        # For camera policies: above the arm, with both the plate and every goal in view.
        spec.worldbody.add_camera(name="above", pos=[0.3, 0, 1.15], xyaxes=[0, -1, 0, 0.83, 0, 0.56], fovy=62)
        spec.worldbody.add_light(pos=[0, -1.5, 4], dir=[0.25, 0.35, -0.9], type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)

    def figures(self, learned: Any, evaluation: Evaluation) -> Sequence[Figure]:
        goal, landing = evaluation.details["goal"][:1000], evaluation.details["landing"][:1000]
        hit, error = evaluation.samples["success"][:1000], landing - goal
        shown = slice(150)
        joins = np.stack([goal[shown], landing[shown], np.full_like(goal[shown], np.nan)], axis=1).reshape(-1, 2)
        return [
            Chart(
                "Landing points against goals",
                "x (m)",
                "y (m)",
                [
                    Line(joins[:, 0], joins[:, 1], colour="grey", faint=True),
                    Points(goal[shown, 0], goal[shown, 1], label="goal", colour=GREEN),
                    Points(landing[shown, 0], landing[shown, 1], label="landing", colour=ORANGE, size=3),
                ],
                caption=f"The first {len(goal[shown])} episodes. The arm stands at the origin.",
                equal=True,
            ),
            Chart(
                "Landing points, seen from the goal",
                "long (m)",
                "left (m)",
                [
                    Area.disc((0, 0), GOAL_RADIUS, "goal", GREEN),
                    Points(error[hit, 0], error[hit, 1], label="hit", size=2),
                    Points(error[~hit, 0], error[~hit, 1], label="miss", colour=RED, size=3),
                ],
                equal=True,
            ),
        ]


def _miss(sim: Simulation) -> Array:
    """The horizontal distance from the object to the goal, in metres."""
    return np.asarray(np.hypot(sim.qpos[:, 5] - sim.mocap_pos[:, 0, 0], sim.qpos[:, 6] - sim.mocap_pos[:, 0, 1]))
