"""Running a controller on its MuJoCo task, with each episode's physics drawn afresh."""

import copy

import jax
import numpy as np

from tutee.arrays import Array, Tree
from tutee.errors import InputError, RunError
from tutee.foresight.controller import Controller
from tutee.foresight.definition import Definition
from tutee.foresight.engine import Situation
from tutee.foresight.episodes import Episodes, EpisodeScores, Plant
from tutee.foresight.rollouts import OWN_START, Rollouts, Runs
from tutee.foresight.simulated import BATCH, Simulated


class SimulatedPlant(Plant):
    """The policy sees the task's noisy observation, and the tuner starts from the true state."""

    # MuJoCo already spreads the rows over the cores.
    is_serial = True

    def __init__(self, task: Definition, controller: Controller):
        if not isinstance(controller.code, Simulated):
            raise InputError(f"{type(task).__name__} needs a Controller whose model is a MujocoTask.")
        self.task, self.engine = task, controller.code
        # Rows that run together share their parameters.
        self.batch = 1 if controller.problem.is_random and controller.start is None else BATCH
        self._made: dict[int, Rollouts] = {}

    def rehearse(self, controller: Controller) -> None:
        self._rollouts(2)

    def first_state(self, seed: int) -> None:
        """None, so that one plan serves all the starts that the task draws."""

    def scored(self, controller: Controller, seeds: Array) -> tuple[Episodes, EpisodeScores]:
        rollouts = self._rollouts(len(seeds))
        runs, episodes = self._run(controller, rollouts, seeds)
        if not (finite := np.isfinite(runs.states).all((1, 2))).all():
            raise RunError(
                f"An episode diverged, or its action is not finite, at step {finite.argmin()}. Check the policy's "
                "divisions and roots, and bound its gains."
            )
        outcomes = {name: x for name, x in rollouts.environment.outcome().items() if x.ndim == 1}
        return episodes, EpisodeScores(outcomes, runs.cost, [values.swapaxes(0, 1) for values in runs.values])

    def poses(self, controller: Controller, seeds: Array) -> list[Array]:
        """One episode, for pictures."""
        rollouts = self._rollouts(1)
        rollouts.environment.posed = True
        with jax.enable_x64(True):
            return [pose[0] for pose in self._run(controller, rollouts, seeds[None])[0].poses]

    def _rollouts(self, size: int) -> Rollouts:
        if size not in self._made:
            self._made[size] = self.engine.rollouts(size)
        return self._made[size]

    def _run(self, controller: Controller, rollouts: Rollouts, seeds: Array) -> tuple[Runs, Episodes]:
        controller, period = copy.copy(controller), controller.problem.period
        controller.reset(int(seeds[0, 1]))
        measured, notes = [], []

        def parameters(tick: int) -> Tree:
            measured.append(rollouts.states())
            vector = self.tuned(controller, Situation(None, controller.vector, measured[-1][0], tick * period))
            notes.append((vector, controller.info.margin, controller.info.age))
            return self.engine.layout.numpy_values(vector)

        runs = rollouts.run(rollouts.begin(seeds[:, 0].tolist(), OWN_START, 0.0), 0.0, self.task.length, parameters)
        vectors, predicted, ages = (np.broadcast_to(x, (len(seeds), *np.shape(x))) for x in zip(*notes, strict=True))
        states, actions, margins = runs.states.swapaxes(0, 1), runs.actions.swapaxes(0, 1), np.full(ages.shape, np.inf)
        return runs, Episodes(states, actions, margins, vectors, predicted, np.stack(measured, 1), ages)
