"""An arm takes a cube from anywhere in front of it, and lifts it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import mujoco
import numpy as np

from tutee import Evaluation, Eye, GraspTask, Robot, Simulation, Tuned, View, setting
from tutee.arrays import Array
from tutee.figures import RED, Chart, Figure, Metric, Points
from tutee.robots import SOLID

LIFTED, HELD = 2.0, 3
"""A success has the cube's middle so many of its sides above the table, for so many steps on end."""
DENSITY = 600
"""Of wood, in kg/m³."""


class Lift(GraspTask):
    """The reward is 1 for success. Lengths in the observation are in sides of the cube."""

    cameras: Literal["both", "front", "wrist"] = setting("both", "what a camera policy looks through")

    robot_file = Robot.example("arm")
    default_method = "sac"
    default_episodes = 200
    horizon = 60
    memory = {"held": (), "tremor": (4,)}
    meanings = {"success": Metric("episodes in which the cube is lifted and held", "", "higher", 0.9, share=True)}

    def edit(self, spec: mujoco.MjSpec) -> None:
        half = self.grasp.side / 2
        cube = spec.worldbody.add_body(name="lifted cube", pos=np.add(self.grasp.centre, [1, 1, half]))
        cube.add_freejoint(name="lifted cube")
        cube.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=[half] * 3,
            mass=DENSITY * (2 * half) ** 3,
            rgba=[0.1, 0.7, 0.3, 1],
            **SOLID,
        )

    def reset(self, sim: Simulation, rows: Array) -> None:
        super().reset(sim, rows)
        grasp, count = self.grasp, len(rows)
        squares, bearing = (sim.rng.uniform(low, high, count) for low, high in (grasp.radii**2, grasp.bearings))
        radius = np.sqrt(squares)
        place = np.column_stack([radius * np.cos(bearing), radius * np.sin(bearing), np.full(count, grasp.side / 2)])
        yaw = sim.rng.uniform(-np.pi, np.pi, count)
        sim.qpos[rows, -7:-4] = grasp.centre + place
        sim.qpos[rows, -4:] = np.outer(np.cos(yaw / 2), [1, 0, 0, 0]) + np.outer(np.sin(yaw / 2), [0, 0, 0, 1])

    def advance(self, sim: Simulation, action: Array) -> None:
        super().advance(sim, action)
        is_up = sim.qpos[:, -5] - self.grasp.centre[2] > LIFTED * self.grasp.side
        is_in_hand = np.linalg.norm(self._way(sim), axis=1) < 1.5
        sim.memory["held"][:] = (sim.memory["held"] + 1) * (is_up & is_in_hand)

    def _way(self, sim: Simulation) -> Array:
        """From the hand to the cube."""
        return np.asarray((sim.qpos[:, -7:-4] - self.tip_position(sim)) / self.grasp.side)

    def _misalignment(self, sim: Simulation) -> Array:
        """The least turn of the hand that squares it with the cube, whichever face that lies on."""
        w, x, y, z = sim.qpos[:, -4:].T
        edges = (w + 1j * z) ** 2 + (x + 1j * y) ** 2, (w + 1j * z) ** 2 - (x + 1j * y) ** 2
        return np.asarray(np.angle((edges[0] ** 4 + edges[1] ** 4) * np.exp(-4j * self.hand_yaw(sim))) / 4)

    def observe(self, sim: Simulation) -> Mapping[str, Array]:
        way = self._way(sim)
        # Saturating, so that the last millimetres show as clearly as the whole table.
        near = way / (1 + np.linalg.norm(way, axis=1, keepdims=True))
        cube = np.column_stack([way, near, self._misalignment(sim), sim.memory["held"]])
        return {**self.arm_state(sim), "cube": cube}

    def joints(self, sim: Simulation) -> Array:
        return np.hstack(list(self.arm_state(sim).values()))

    def rewards(self, sim: Simulation, action: Array) -> Mapping[str, Array]:
        return {"success": self.success(sim)}

    def success(self, sim: Simulation) -> Array:
        return np.asarray(sim.memory["held"] >= HELD)

    def terminated(self, sim: Simulation) -> Array:
        return self.success(sim)

    def metrics(self, sim: Simulation) -> Mapping[str, Array]:
        return {"cube": sim.qpos[:, -7:-5] - self.grasp.centre[:2]}

    def demonstrate(self, sim: Simulation) -> Array:
        """A simulated operator: comes down over the cube while turning to it, closes, and lifts; with a tremor."""
        way, turn, side, steps = self._way(sim), self._misalignment(sim), self.grasp.side, self.hand_steps
        aside, is_shut = np.hypot(*way.T[:2]), self.grip(sim) < 0.5
        # The hand stays above a funnel about the cube, so that the fingers clear it.
        clearance = np.clip(4 * (aside - 0.15) + 3 * np.maximum(np.abs(turn) - 0.12, 0), 0, 1.6)
        wanted = np.column_stack([side * way[:, :2], side * (way[:, 2] + clearance), turn])
        is_there = (aside < 0.25) & (np.abs(way[:, 2]) < 0.25) & (np.abs(turn) < 0.25)
        has_it = is_shut & (np.linalg.norm(way, axis=1) < 0.8) & (self.opening(sim) > 0.15)
        unit = 0.55 * wanted / steps
        unit[:, :2] /= np.maximum(np.abs(unit[:, :2]).max(axis=1, keepdims=True), 1)
        unit[has_it | is_there] = 0
        unit[has_it & (self.opening(sim) < 0.7), 2] = 1
        tremor = sim.memory["tremor"]
        tremor[:] = 0.5 * tremor + 0.1 * sim.rng.standard_normal(tremor.shape)
        unit = np.clip(unit + tremor * np.clip(aside, 0.4, 1)[:, None], -1, 1)
        return np.column_stack([self.action_for(sim, unit * steps), ~(has_it | is_there)])

    @property
    def tuned(self) -> Tuned:
        sac = {"steps": 20_000, "hidden": (64, 64), "learning_rate": 2e-3, "tracking": 0.04, "discount": 0.95}
        return {"sac": sac | {"lookahead": 3, "demo_episodes": 100, "cloning": 1.0}, "flow": {"blur": 0.3}}

    @property
    def _middle(self) -> tuple[Array, Array]:
        """The middle of the region, and the direction to it from the base."""
        ahead = np.array([np.cos(self.grasp.bearings.mean()), np.sin(self.grasp.bearings.mean()), 0])
        return self.grasp.centre + 0.8 * self.grasp.radii.mean() * ahead, ahead

    @property
    def view(self) -> View:  # type: ignore[override]
        heading, reach = np.degrees(self.grasp.bearings.mean()), self.arm.reach
        return View(tuple(self._middle[0] + [0, 0, 0.2 * reach]), 1.35 * reach, heading + 145, -22)

    @property
    def eye(self) -> Sequence[Eye]:  # type: ignore[override]
        return [Eye(f"tutee {name}") for name in ("front", "wrist") if self.cameras in (name, "both")]

    def dress(self, spec: mujoco.MjSpec) -> None:
        (middle, ahead), grasp = self._middle, self.grasp
        back = np.asarray(0.6 * ahead + [0, 0, 0.8])
        right = np.cross([0, 0, 1], ahead)
        place = middle + 1.9 * grasp.radii[1] * back
        spec.worldbody.add_camera(name="tutee front", pos=place, xyaxes=[*right, *np.cross(back, right)], fovy=52)
        across, closing, approach = grasp.frame.T
        back = np.asarray(0.8 * across - 0.6 * approach)
        place, axes = grasp.point + 3.2 * grasp.side * back, [*closing, *np.cross(back, closing)]
        spec.site("tutee tip").parent.add_camera(name="tutee wrist", pos=place, xyaxes=axes, fovy=95)

    def figures(self, learned: Any, evaluation: Evaluation) -> Sequence[Figure]:
        cube, success = evaluation.details["cube"][:1000], evaluation.samples["success"][:1000]
        layers = [
            Points(cube[success, 0], cube[success, 1], label="success", size=2.5),
            Points(cube[~success, 0], cube[~success, 1], label="failure", colour=RED),
        ]
        return [
            Chart("The cube at each episode's end", "x (m)", "y (m)", layers, "The base is at the origin.", equal=True)
        ]
