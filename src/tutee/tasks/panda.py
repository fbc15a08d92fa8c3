"""An arm carries a cup between a pitcher and a plate: the three tasks of the StROL user study.

The lengths here are the Panda's. With another ``robot``, the scene is scaled to its workspace.
"""

import itertools
from collections.abc import Mapping
from typing import Any, Literal

import jax
import numpy as np

from tutee import Tuned, setting
from tutee.corrections import ArmTask, Prior
from tutee.tasks.tabletop import distance

PITCHER, PLATE = (0.35, 0.1), (0.7, -0.45, 0.1)
WISHES = {1: (-1.5, 0.8, 0.8), 2: (-0.8, 0.8, 0.8, 0.8), 3: (-0.8, -0.8, -0.8, 0.8)}
UPRIGHT_START, TILTED_START = (0.246, 0.475, 0.552), (0.370, 0.524, 0.649, 0.935, -0.075, -0.117)


class Panda(ArmTask):
    goal: Literal[1, 2, 3] = setting(
        2,
        "1: low, to the plate, clear of the pitcher; 2: the same, and right a tilted cup; "
        "3: right the cup, away from everything, which the prior does not expect",
    )

    @property
    def _is_tilted(self) -> bool:
        """An arm that cannot tilt its hand at will is taught the rest of the goal."""
        return self.goal > 1 and self.arm_twists

    @property
    def expected(self) -> Prior:
        """The source's prior is unpublished. Ours swaps the two objects, negates the height, or does both."""
        pitcher, plate, low, *upright = WISHES[min(self.goal, 2)][: 3 + self._is_tilted]
        modes = [
            (*objects, height, *upright) for height in (low, -low) for objects in ((pitcher, plate), (plate, pitcher))
        ]
        return Prior(modes[: 3 if self.goal == 1 else 4], span=1.0)

    def features(self, state: jax.Array) -> Mapping[str, Any]:
        features = {
            "near the pitcher": -distance(state, self.on_this_arm(PITCHER)) / self.arm_size,
            "near the plate": -distance(state, self.on_this_arm(PLATE)) / self.arm_size,
            "low": -state[2] / self.arm_size,
        }
        return features | ({"upright": -distance(state[3:], (0, 0, 0))} if self._is_tilted else {})

    def home(self) -> tuple[float, ...]:
        start, limits = UPRIGHT_START if self.goal == 1 else TILTED_START, self.arm_limits
        position = self.on_this_arm(start[:3])
        # The study's start lies a little outside its workspace, where another arm may not reach.
        if self.robot or self.workspace:
            position = tuple(np.clip(position, limits.low[:3], limits.high[:3]).tolist())
        return position + start[3:] * self._is_tilted

    def wanted(self) -> tuple[float, ...]:
        return WISHES[self.goal][: 3 + self._is_tilted]

    def instruction(self) -> str:
        way = "keep low, go to the green plate, and stay away from the purple pitcher"
        if self.goal == 3:
            way = "stay high, and far from both the green plate and the purple pitcher"
        return f"Teach the arm to {'hold the orange cup upright, ' * self._is_tilted}{way}."

    def landmarks(self) -> Mapping[str, tuple[float, ...]]:
        return {"pitcher": self.on_this_arm(PITCHER), "plate": self.on_this_arm(PLATE)}

    @property
    def tuned(self) -> Tuned:
        term = {"steps": 2000, "standardise": False}
        return {
            "e2e": term,
            "strol": term | {"weight": 0.25 if self.goal == 1 else 1.0},
            # Our prior is only a guess, so these two do without it. A hand seldom pushes fully on every axis at once.
            "recurrent": {"off_prior": 1.0, "sparing": 0.25, "steps": 2000},
            "bayes": {"off_prior": 1.0},
            "mof": {"threshold": 1.0 if self.goal == 1 else 0.8},
        }

    def dress(self, spec: Any) -> None:
        import mujoco

        def add(at: tuple[float, ...], shape: str, ends: list[float], radius: float, colour: list[float]) -> None:
            """The ends are measured from the point on the table below ``at``."""
            kind, size = getattr(mujoco.mjtGeom, f"mjGEOM_{shape}"), self.arm_size
            fromto = np.tile(self.on_this_arm((*at[:2], 0)), 2) + size * np.array(ends)
            spec.worldbody.add_geom(type=kind, fromto=fromto, size=[size * radius, 0, 0], rgba=colour, group=0)

        purple = [0.64, 0.36, 0.74, 1]
        add(PITCHER, "CYLINDER", [0, 0, 0, 0, 0, 0.19], 0.055, purple)
        add(PITCHER, "CYLINDER", [0, 0, 0.19, 0, 0, 0.192], 0.046, [0.35, 0.18, 0.42, 1])
        handle = [(0, 0.05, 0.16), (0, 0.095, 0.15), (0, 0.095, 0.07), (0, 0.05, 0.045)]
        for first, second in itertools.pairwise(handle):
            add(PITCHER, "CAPSULE", [*first, *second], 0.008, purple)
        add(PLATE, "CYLINDER", [0, 0, 0, 0, 0, 0.012], 0.125, [0.15, 0.64, 0.41, 1])
        add(PLATE, "CYLINDER", [0, 0, 0, 0, 0, 0.014], 0.095, [1, 1, 1, 1])
