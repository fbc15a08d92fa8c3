"""A Panda carries a cup between a pitcher and a plate: the three tasks of the StROL user study."""

import itertools
from collections.abc import Mapping
from typing import Any, Literal

import jax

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
    def expected(self) -> Prior:
        """The source's prior is unpublished. Ours swaps the two objects, negates the height, or does both."""
        pitcher, plate, low, *upright = WISHES[min(self.goal, 2)]
        modes = [
            (*objects, height, *upright) for height in (low, -low) for objects in ((pitcher, plate), (plate, pitcher))
        ]
        return Prior(modes[: len(modes[0])], span=1.0)

    def features(self, state: jax.Array) -> Mapping[str, Any]:
        features = {
            "near the pitcher": -distance(state, PITCHER),
            "near the plate": -distance(state, PLATE),
            "low": -state[2],
        }
        return features if self.goal == 1 else features | {"upright": -distance(state[3:], (0, 0, 0))}

    def home(self) -> tuple[float, ...]:
        return UPRIGHT_START if self.goal == 1 else TILTED_START

    def wanted(self) -> tuple[float, ...]:
        return WISHES[self.goal]

    def landmarks(self) -> Mapping[str, tuple[float, ...]]:
        return {"pitcher": PITCHER, "plate": PLATE}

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

        def add(shape: str, ends: list[float], radius: float, colour: list[float]) -> None:
            kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape}")
            spec.worldbody.add_geom(type=kind, fromto=ends, size=[radius, 0, 0], rgba=colour)

        (x, y), purple = PITCHER, [0.64, 0.36, 0.74, 1]
        add("CYLINDER", [x, y, 0, x, y, 0.19], 0.055, purple)
        add("CYLINDER", [x, y, 0.19, x, y, 0.192], 0.046, [0.35, 0.18, 0.42, 1])
        handle = [(x, y + 0.05, 0.16), (x, y + 0.095, 0.15), (x, y + 0.095, 0.07), (x, y + 0.05, 0.045)]
        for first, second in itertools.pairwise(handle):
            add("CAPSULE", [*first, *second], 0.008, purple)
        add("CYLINDER", [*PLATE[:2], 0, *PLATE[:2], 0.012], 0.125, [0.15, 0.64, 0.41, 1])
        add("CYLINDER", [*PLATE[:2], 0, *PLATE[:2], 0.014], 0.095, [1, 1, 1, 1])
