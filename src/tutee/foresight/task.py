"""A task for foresight, and how a controller is scored and drawn on it."""

from collections.abc import Sequence

import jax

from tutee.contracts import Evaluation
from tutee.figures import Figure, Metric, Replay
from tutee.foresight import animation, charts, evaluation, verdicts
from tutee.foresight.controller import Controller
from tutee.foresight.definition import Definition
from tutee.foresight.episodes import Plant, simulator


class ForesightTask(Definition):
    """Define ``states``, ``actions``, :meth:`problem` and :meth:`start`. The rest is optional."""

    meanings = verdicts.MEANINGS

    def all_meanings(self) -> dict[str, Metric]:
        return verdicts.with_targets(super().all_meanings(), self.shared().built)

    def evaluate(self, learned: Controller, episodes: int, seed: int) -> Evaluation:
        """Run episodes on the plant, each with a fresh tuner, and audit predictions that were made along them."""
        return evaluation.evaluate(self.shared(), self.plant_for(learned), learned, episodes, seed)

    def plant_for(self, controller: Controller) -> Plant:
        """What the controller's episodes run on."""
        with jax.enable_x64(True):
            return simulator(self.shared(), controller)

    def figures(self, learned: Controller, evaluation: Evaluation) -> Sequence[Figure]:
        return charts.figures(self.shared(), evaluation)

    def replay(self, learned: Controller, episodes: int, seed: int, width: int) -> Replay:
        return animation.replay(self.shared(), learned, episodes, seed, width)
