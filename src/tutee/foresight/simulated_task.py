"""A task for foresight whose model, and whose plant, is a MuJoCo task."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import jax
import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation, Tuned
from tutee.errors import InputError
from tutee.figures import Figure, Replay
from tutee.foresight import charts
from tutee.foresight.controller import Controller
from tutee.foresight.episodes import episode_seeds, require_controller
from tutee.foresight.problem import Problem
from tutee.foresight.task import ForesightTask

if TYPE_CHECKING:
    from tutee.foresight.simulated_episodes import SimulatedPlant
    from tutee.sim.mujoco.task import MujocoTask


class SimulatedTask(ForesightTask):
    """Define only :meth:`problem`, with a ``MujocoTask`` for its model.

    Episodes are that task's own, to its horizon, each with physics drawn from its ranges. Its ``success`` and
    ``metrics`` are reported, and the replay shows its scene.
    """

    particles = 500
    default_method = "plan"
    default_episodes = 200

    @property
    def tuned(self) -> Tuned:
        # Each update simulates the horizon once for every parameter, and twice more.
        return {"foresee": {"updates": 1, "warm_up": 20}}

    def check(self) -> None:
        if self.transitions:
            raise InputError("Recorded transitions can check a model that is a function, but not a MujocoTask.")

    def _length_for(self, problem: Problem) -> int:
        if not problem.is_simulated:
            raise InputError(f"{type(self).__name__}'s model is no MujocoTask, so it must subclass ForesightTask.")
        return cast("MujocoTask", problem.model).horizon

    @property
    def simulated(self) -> "MujocoTask":
        return cast("MujocoTask", self.built.model)

    @property
    def states(self) -> Sequence[str]:  # type: ignore[override]
        """The entries of qpos and then of qvel, named by their joints."""
        model, names = self.simulated.compiled, []
        for suffix, starts, size in (("", model.jnt_qposadr, model.nq), (" rate", model.jnt_dofadr, model.nv)):
            for joint, count in enumerate(np.diff(starts, append=size)):
                name = (model.joint(joint).name or f"joint {joint}") + suffix
                names += [name + f" {index}" * (int(count) > 1) for index in range(count)]
        return names

    @property
    def length(self) -> int:  # type: ignore[override]
        return self._length_for(self.built)

    def start(self, key: jax.Array) -> None:
        """The MuJoCo task's ``reset`` draws it."""

    def findings(self) -> str:
        return self.simulated.findings()

    def fingerprints(self) -> Mapping[str, str]:
        return self.simulated.fingerprints()

    def assets(self) -> Sequence[Path]:
        return self.simulated.assets()

    def plant_for(self, controller: Controller) -> "SimulatedPlant":
        # MuJoCo takes a moment to load.
        from tutee.foresight.simulated_episodes import SimulatedPlant

        return SimulatedPlant(self, require_controller(self, controller))

    def figures(self, learned: Controller, evaluation: Evaluation) -> Sequence[Figure]:
        return charts.of_simulation(self, evaluation.details)

    def replay(self, learned: Controller, episodes: int, seed: int, width: int) -> Replay:
        from tutee.sim.mujoco.playback import Film

        plant = self.plant_for(learned)
        poses: list[list[Array]] = [plant.poses(learned, one) for one in episode_seeds(seed, "evaluation", episodes)]
        return Film(poses, self.built.period).replay(self.simulated.scene, width)
