"""A problem in which a person's corrections reveal the weights θ* that they put on its features."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation
from tutee.corrections import diagnostics, pictures, planner
from tutee.corrections.bayes import RESOLUTIONS, Bayes
from tutee.corrections.humans import Episodes
from tutee.corrections.learner import Learner
from tutee.corrections.prior import direction
from tutee.corrections.rules import GradientRule
from tutee.corrections.simulation import SimulatedTask
from tutee.errors import InputError
from tutee.figures import Figure, Metric, Replay
from tutee.settings import setting

FURTHER_SCORES = {
    "fallible_": "against simulated humans who plan ahead, err and keep silent",
    "gradient_": "of the gradient rule, on the same episodes",
    "gradient_fallible_": "of the gradient rule, against the fallible humans",
    "bayes_fallible_": "of a Bayes filter that knows the fallible humans",
}
"""What each prefix of a metric's name means."""


def require_learner(learned: object) -> Learner:
    if not isinstance(learned, Learner):
        raise InputError(f"This task needs a rule that learns from corrections, not a {type(learned).__name__}.")
    return learned


class CorrectionTask(SimulatedTask):
    """Declare ``limit`` and ``expected``, and write ``features`` and ``start`` with ``jax.numpy``.

    Each function describes one state, a flat vector. The settings describe the simulated human.
    """

    baselines: bool = setting(False, "also score the gradient rule, and a Bayes filter that knows the fallible human")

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
    } | {
        prefix + name: Metric(f"the {name} {whose}", "", "lower", limits=(0, None))
        for name in ("regret", "error")
        for prefix, whose in FURTHER_SCORES.items()
    }

    def evaluate(self, learned: Learner, episodes: int, seed: int) -> Evaluation:
        """The scores against the task's human, and the headline again for a fallible one with the same wishes."""
        learner, own = require_learner(learned), self.episodes(episodes, seed)
        evaluation = self.score(learner, own)
        samples, notes = dict(evaluation.samples), [evaluation.note]
        # The rules to score against the fallible human, by the prefix of their metric.
        rules = {"fallible_": learner}
        if self.baselines:
            rules["gradient_fallible_"] = gradient = Learner(self, GradientRule())
            samples |= self._headline("gradient_", gradient, own)
        if self.human == "fallible":
            rules.clear()
        else:
            notes.append("Fallible ones plan ahead, choose by a softmax, and are at times wrong or silent.")
        if self.baselines and len(self.problem.names) in RESOLUTIONS:
            rules["bayes_fallible_"] = Learner(self, Bayes(**self.tuned_for("bayes")).informed(self.problem))
        elif self.baselines:
            notes.append(f"There is no Bayes filter for more than {max(RESOLUTIONS)} features.")
        try:
            fallible = own if self.human == "fallible" else self.episodes(episodes, seed, human="fallible")
            for prefix, rule in rules.items():
                samples |= self._headline(prefix, rule, fallible)
        except InputError as error:
            # Their mistakes can lead where the task's own human never goes, and that must not cost the other scores.
            notes.append(f"They could not be scored: {error}")
        return dataclasses.replace(evaluation, samples=samples, note=" ".join(notes))

    def _headline(self, prefix: str, learner: Learner, episodes: Episodes) -> dict[str, Array]:
        """The regret, or the error where there is no planner, without the cost of a subclass's further metrics."""
        name, values = next(iter(CorrectionTask.metrics(self, episodes, learner.estimates(episodes)).items()))
        return {prefix + name: values}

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
