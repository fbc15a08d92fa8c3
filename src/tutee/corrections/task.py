"""A problem in which a person's corrections reveal the weights θ* that they put on its features."""

from collections.abc import Sequence

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation
from tutee.corrections import diagnostics, pictures, planner
from tutee.corrections.humans import Episodes
from tutee.corrections.learner import Learner
from tutee.corrections.prior import direction
from tutee.corrections.simulation import SimulatedTask
from tutee.errors import InputError
from tutee.figures import Figure, Metric, Replay


def require_learner(learned: object) -> Learner:
    if not isinstance(learned, Learner):
        raise InputError(f"This task needs a rule that learns from corrections, not a {type(learned).__name__}.")
    return learned


class CorrectionTask(SimulatedTask):
    """Declare ``limit`` and ``expected``, and write ``features`` and ``start`` with ``jax.numpy``.

    Each function describes one state, a flat vector. The settings describe the simulated human.
    """

    meanings = {
        "regret": Metric(
            "the reward lost by planning with the learned weights; 0 is perfect", "", "lower", limits=(0, None)
        ),
        "error": Metric(
            "between the directions of the learned weights and the wish; 1.41 is a right angle",
            "",
            "lower",
            limits=(0, 2),
        ),
        "correction_time": Metric(
            "how long a simulated human pushes before they are content", "s", "lower", limits=(0, None)
        ),
    }

    def evaluate(self, learned: Learner, episodes: int, seed: int) -> Evaluation:
        return self.score(require_learner(learned), self.episodes(episodes, seed))

    def score(self, learned: Learner, episodes: Episodes) -> Evaluation:
        """How well a rule learns from the given episodes, each of which starts it afresh."""
        estimates = learned.estimates(episodes)
        shown = {"estimates": estimates[:200], "wishes": episodes.wishes[:200]}
        return Evaluation(len(estimates), self.metrics(episodes, estimates), shown, "The humans are simulated.")

    def metrics(self, episodes: Episodes, estimates: Array) -> dict[str, Array]:
        """Each episode's scores, the headline first, from the estimates after each correction."""
        wishes, thetas = episodes.wishes[:, -1], estimates[:, -1]
        error = {"error": np.linalg.norm(direction(thetas) - direction(wishes), axis=1)}
        if not self.problem.plans:
            return error
        return self.regrets(*self.paths(episodes, thetas), wishes) | error

    def paths(self, episodes: Episodes, thetas: Array) -> tuple[Array, Array]:
        """The plans for the last wish and for the estimate, from where the last correction left the robot."""
        starts = episodes.states[:, -1]
        return planner.plans(self.problem, starts, episodes.wishes[:, -1]), planner.plans(self.problem, starts, thetas)

    def regrets(self, ideal: Array, planned: Array, wishes: Array) -> dict[str, Array]:
        # The planner finds local optima, so the plan for an estimate is now and then the better one.
        return {"regret": np.maximum(planner.shortfall(self.problem, ideal, planned, wishes), 0)}

    def figures(self, learned: Learner, evaluation: Evaluation) -> Sequence[Figure]:
        return diagnostics.figures(learned, evaluation)

    def replay(self, learned: Learner, episodes: int, seed: int, width: int) -> Replay:
        return pictures.from_above(require_learner(learned), self.episodes(episodes, seed), width)
