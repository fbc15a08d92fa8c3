"""One episode's retuning: the warm-up, the updates of each period, and the audits that tighten its constraints."""

from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.errors import RunError
from tutee.foresight import auditing
from tutee.foresight.engine import Engine, Situation, draw_seeds, flat, tightened
from tutee.foresight.tuning import Iterate, Tuning

CHALLENGE_EVERY = 3
"""Periods between rival parameters, while the tuned ones are feasible."""
BREACHES, STANDARD_ERRORS, MOST_TIGHTENING = 25, 2.0, 10.0
"""A controller's own audits have 500 particles at 95%, and tighten by at most 10 standard deviations."""


class Info(NamedTuple):
    """What the prediction said of the parameters that act, and how the last call went.

    With neither a line search nor a deadline, the prediction is that of the parameters one update earlier.

    Attributes:
        feasible: whether every tightened constraint keeps its clearance over the horizon; None if nothing is tuned.
        margin: the smallest margin there, and ``constraint``, whose it is.
        cost: the predicted cost of a step.
        tightening: the most that the last audit added to a constraint, in its standard deviations.
        policy_margin: the feasibility margin of this action's QP; infinite for a policy without one.
        age: the time since the state from which that prediction was made; infinite if that was in another episode.
        expired: whether that is a whole horizon or more, so that the prediction says nothing of this action.
        late: whether the call outlasted its deadline.
        fell_back: whether the action is the fallback's.
    """

    feasible: bool | None = None
    margin: float = np.nan
    constraint: str = ""
    cost: float = np.nan
    tightening: float = 0.0
    policy_margin: float = np.inf
    age: float = 0.0
    expired: bool = False
    late: bool = False
    fell_back: bool = False


class Checked(NamedTuple):
    """Parameters, with the engine that predicted them, what it found, and from what time; None if it has not."""

    engine: Engine
    vector: Array
    info: Info = Info()
    time: float | None = None


class Tuner:
    """Use it in float64, from one thread at a time. A shallow copy goes on by itself, but shares the generator."""

    def __init__(self, engine: Engine, vector: Array, random: np.random.Generator):
        self.engine, self.random, self._iterate = engine, random, Iterate.at(vector)
        self._rounds = self._next_audit = 0

    def retune(self, at: Situation, tuning: Tuning) -> Checked:
        """One round of updates. The first is preceded by the warm-up, and one in each ``horizon`` by an audit."""
        problem = self.engine.problem
        if not self._rounds:
            forecast = self.engine.predict(self._now(at))
            forecast.states.check()
            parts = problem.paired(forecast.margins)
            self._labels = [constraint.label for constraint, margins in parts for _ in range(margins.size)]
            self._tightening = np.zeros(len(self._labels))
            self._update(at, tuning, tuning.warm_up)
        # Counted in rounds and not in time, so that a slow audit leaves room for tuning.
        if tuning.tighten and self._labels and self._rounds >= self._next_audit:
            self._tighten(self._now(at))
        self._rounds += 1
        self._update(at, tuning, tuning.updates)
        if self._rounds == 1 and tuning.line_search and tuning.challenge_above is None:
            self._restore(at, tuning)
        if tuning.deadline and not tuning.line_search:
            return self.check(at, tuning)
        last = self._iterate
        return self._checked(at, *(np.asarray(x).item() for x in (last.violation, last.margin, last.worst, last.cost)))

    def check(self, at: Situation, tuning: Tuning) -> Checked:
        """Predict the present parameters from a state, and leave them as they are."""
        forecast = self.engine.predict(self._now(at))
        margins = np.append(tightened(forecast, self._tightening), np.inf)
        violation = np.maximum(tuning.clearance - margins, 0).sum()
        self._require_finite(at, violation + forecast.cost)
        return self._checked(at, float(violation), float(margins.min()), int(margins.argmin()), float(forecast.cost))

    def forget_audit(self) -> None:
        """Have the next round audit."""
        self._next_audit = 0

    def _now(self, at: Situation) -> Situation:
        return at._replace(vector=np.asarray(self._iterate.vector))

    def _checked(self, at: Situation, violation: float, margin: float, worst: int, cost: float) -> Checked:
        label = self._labels[worst] if self._labels else ""
        info = Info(violation == 0, margin, label, cost, float(self._tightening.max(initial=0)))
        return Checked(self.engine, np.asarray(self._iterate.vector), info, at.time)

    def _tighten(self, at: Situation) -> None:
        engine = self.engine
        forecast = engine.predict(at)
        # Retuning may take each step to its limit, so a path's risk is checked step by step.
        stepwise = [one.at_each(margins.size) for one, margins in engine.problem.paired(forecast.margins)]
        count = min(auditing.particles_to_see(stepwise, BREACHES), engine.particles)
        is_path = any(one.over == "path" for one in engine.problem.constraints)
        pairs = zip(stepwise, engine.sample(at, count, self.random, numpy_noise=is_path).values, strict=True)
        true = flat([auditing.sampled_margins(one, values, STANDARD_ERRORS) for one, values in pairs])
        # In standard deviations, so that it follows the spread as that changes until the next audit.
        self._tightening = np.clip((flat(forecast.margins) - true) / flat(forecast.deviations), 0, MOST_TIGHTENING)
        self._next_audit = self._rounds + engine.problem.horizon

    def _update(self, at: Situation, tuning: Tuning, updates: int) -> None:
        rival = None if tuning.challenge_above is None else self.engine.first_vector(draw_seeds(self.random, ()))
        is_due = self._rounds % CHALLENGE_EVERY == 0
        tuned = self.engine.tune(tuning, self._iterate, at, self._tightening, updates, rival, is_due)
        self._require_finite(at, np.asarray(tuned.violation))
        self._iterate = tuned

    def _restore(self, at: Situation, tuning: Tuning) -> None:
        """The first audit may leave the warm parameters infeasible. Go on for as long as that is being mended."""
        for _ in range(tuning.warm_up):
            if np.asarray(self._iterate.violation) == 0 or not self._iterate.accepted:
                break
            self._update(at, tuning, 1)

    def _require_finite(self, at: Situation, value: Array) -> None:
        if not np.isfinite(value):
            self.engine.predict(self._now(at)).states.check()
            raise RunError(f"The predicted cost or a constraint is not finite at time {at.time:.4g}, from {at.state}.")
