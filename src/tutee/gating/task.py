"""A task in which a gate chooses between strategies, and how a gate is scored on it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from tutee.contracts import Evaluation
from tutee.errors import InputError
from tutee.figures import Figure, Metric, Replay
from tutee.gating import results
from tutee.gating.charts import learning_figures
from tutee.gating.course import Course
from tutee.gating.definition import Definition
from tutee.gating.gate import Gate
from tutee.sim.agents import Function
from tutee.sim.environment import evaluation_seeds
from tutee.sim.gymnasium.copies import Copies


class GatingTask(Definition):
    """Define ``make_environment``, ``strategies`` and ``state``; any arbiter then learns to choose."""

    meanings = {"length": Metric("how long a trial lasts", "ticks", limits=(1, None))}

    def evaluate(self, learned: Gate, episodes: int, seed: int) -> Evaluation:
        outcomes = [course.outcome() for course in self.fresh_trials(learned, episodes, seed)]
        note = "Each trial starts from the gate as it was saved, which goes on learning within the trial."
        return Evaluation(episodes, results.columns(outcomes), note=note)

    def fresh_trials(self, gate: Gate, episodes: int, seed: int) -> Iterator[Course]:
        """The course at the end of each of the evaluation's trials."""
        if not isinstance(gate, Gate):
            raise InputError(f"This task is run by a gate, not by a {type(gate).__name__}. Train an arbiter on it.")
        with contextlib.closing(self.course(gate.strategies)) as course, threadpool_limits(1, "blas"):
            for trial_seed in evaluation_seeds(seed, episodes):
                gate.copy(trial_seed).run_trial(course, trial_seed, fresh=True)
                yield course

    def figures(self, learned: Gate, evaluation: Evaluation) -> Sequence[Figure]:
        return learning_figures(learned)

    def replay(self, learned: Gate, episodes: int, seed: int, width: int) -> Replay:
        """The environment's own pictures of the gate's actions, which are played again from the same seeds."""
        from tutee.sim.gymnasium.pictures import replay

        trials: Any = self.fresh_trials(learned, episodes, seed)
        actions = iter([action for course in trials for action in course.actions])
        environment = Copies([self._environment("rgb_array")], borrowed=False)
        return replay(environment, Function(lambda _: next(actions), environment.spaces), episodes, seed, width)
