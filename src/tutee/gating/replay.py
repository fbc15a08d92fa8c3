"""The default arbiter: values fitted to all that it has seen, and a habit that whole trials have proved.

States that look alike can need opposite choices, as on the two sides of a wall. Fitted values then lead round in
circles, however good the fit. So each trial follows a *habit*: how sharply to trust the values, and for how long to
stay with a new strategy whatever they say. Habits are judged by how their trials really went. A trial that runs
far longer than the best is taken to be stuck, and searches: by tossing coins, and by ever longer commitments.
"""

import bisect
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from tutee.gating.arbiter import Arbiter
from tutee.gating.course import Step
from tutee.gating.values import GREEDY, Values, chances
from tutee.settings import setting

SOFT = 2.5
HABITS = ((GREEDY, 0.0), (SOFT, 0.0), (SOFT, 1.25), (SOFT, 2.5))
"""A sharpness and a commitment. Durations here are multiples of ``patience``."""
SEARCH = 3.0
"""The least time for which one way of searching is kept up."""
OVERDUE = 2.0
"""A trial is stuck once it has taken so many times the best."""
FADING = 3.0
"""A trial's weight in its habit's score is (its number ÷ the present trial's) to this power."""
HOPE, MARGIN = 0.3, 0.05
"""The weight of the hope that a habit comes within this share of the best trial. It wins as a habit's trials fade."""
LONGEST = 0.25
"""A search commits for up to this share of the time that the trial has taken."""


class Replay(Arbiter):
    """It uses the task's ``features``, ``symmetries``, ``worth`` and ``seeks_goal``."""

    horizon: float = setting(5.0, "how far ahead values look, in multiples of the patience", low=1, high=1000)

    def begin(self) -> None:
        self.fitted, self.discount = Values(self.choices), 1 - 1 / (self.horizon * self.patience + 1)
        self.scores: list[list[tuple[int, float]]] = [[] for _ in HABITS]
        self.trials, self.best, self.top_score = 0, math.inf, -math.inf
        self.ticks_seen, self.worth_seen = 0, 0.0
        self.teleported, self.margin = False, MARGIN
        self._clear_trial()

    def settle(self) -> None:
        """Keep to the habit that has done best: hope little of the others."""
        self.teleported, self.margin = False, 1.0
        self._clear_trial()

    def _clear_trial(self) -> None:
        self.elapsed, self.total, self.fit_due, self.search_until = 0, 0.0, 0.0, 0.0
        self.habit: int | None = None
        self.last: int | None = None
        self.committed_until, self.overruled = 0.0, False
        # Where every tick is rewarded, ticks in one state are joined into one step.
        self.joined_ticks, self.joined_gain = 0, 0.0

    def choose(self, state: Any) -> int:
        if self.last is None:
            self._open_trial()
        elif self.joined_ticks:
            return self.last
        row = self._row(state)
        self.overruled = self.elapsed < self.committed_until
        if self.overruled and self.last is not None:
            return self.last
        choice = bisect.bisect(self.thresholds[row], self.rng.random())
        if self.commitment and choice != self.last and self.fitted.leads[row, choice] > 0:
            self.committed_until = self.elapsed + self.commitment * self.rng.lognormal(0, 0.3)
        self.last = choice
        return choice

    def learn(self, step: Step) -> None:
        worth, discount, ticks = self.task.worth(step), self.discount, step.ticks
        self.elapsed += ticks
        self.total += worth
        self.ticks_seen += ticks
        self.worth_seen += abs(worth)
        self.joined_gain += worth / ticks * discount**self.joined_ticks * (1 - discount**ticks) / (1 - discount)
        self.joined_ticks += ticks
        if self.task.seeks_goal and worth < -ticks:
            # A penalty ends any commitment.
            self.committed_until = 0.0
        elif step.next_state == step.state and self.joined_ticks < self.patience and not step.ended:
            return
        # A commitment ignores the state, so its steps would teach the values a policy that they do not stand for.
        if not self.teleported and (step.terminal or not self.overruled):
            onward = 0.0 if step.terminal else discount**self.joined_ticks
            self.fitted.record(self._row(step.state), step.choice, self.joined_gain, onward, self._row(step.next_state))
        self.joined_ticks, self.joined_gain, self.teleported = 0, 0.0, step.ended and self.task.continuing
        if step.ended or self.elapsed >= self.fit_due:
            self.fitted.fit(self._unit)
            if step.ended:
                self._close_trial(step.terminal)
            else:
                self._steer()

    def table(self) -> Mapping[Hashable, Sequence[float]]:
        return {state: (self.fitted.q[row] * self._unit).tolist() for state, row in self.fitted.rows.items()}

    @property
    def _unit(self) -> float:
        """The worth of a typical tick, kept up for ever."""
        typical = 1.0 if self.task.seeks_goal or not self.worth_seen else self.worth_seen / self.ticks_seen
        return typical / (1 - self.discount)

    def _row(self, state: Any) -> int:
        row = self.fitted.rows.get(state)
        if row is None:
            row = self.fitted.add(state, self.task)
            self._tabulate()
        return row

    def _open_trial(self) -> None:
        if self.best < math.inf or not self.task.seeks_goal:
            longest = 0.7 * self.best / self.patience if self.task.seeks_goal else 0
            allowed = [index for index, (_, commitment) in enumerate(HABITS) if commitment <= longest]
            self.habit = 0 if len(self.scores[0]) < 2 else max(allowed, key=self._promise)
        self._steer()

    def _promise(self, habit: int) -> float:
        """What a habit's next trial may score. Its early trials say little, since the values have improved since."""
        numbers, scores = np.reshape(self.scores[habit], (-1, 2)).T
        weights = (numbers / self.trials) ** FADING
        return float((weights @ scores + HOPE * (self.top_score - self.margin)) / (weights.sum() + HOPE))

    def _close_trial(self, terminal: bool) -> None:
        self.trials += 1
        # In effect a logarithm, so that one disaster does not outweigh many good trials.
        score = math.asinh(-self.elapsed if self.task.seeks_goal else self.total / (self._unit * (1 - self.discount)))
        self.top_score = max(self.top_score, score)
        if self.habit is not None:
            self.scores[self.habit] = [*self.scores[self.habit][-50:], (self.trials, score)]
        if terminal and self.task.seeks_goal:
            self.best = min(self.best, self.elapsed)
        self._clear_trial()

    def _steer(self) -> None:
        """Set how to choose until the next fit: by the trial's habit, or by a way of searching."""
        self.fit_due = self.elapsed + self.patience * self.fitted.effort
        if self.habit is not None and self.elapsed < OVERDUE * self.best:
            self.sharpness, commitment = HABITS[self.habit]
            self.commitment = commitment * self.patience
            # Without a goal, nothing shows that a trial is stuck, so the first ones explore instead.
            self.coin = 0.0 if self.task.seeks_goal else 0.8**self.trials
        elif self.elapsed >= self.search_until:
            self.sharpness = SOFT
            if self.elapsed and self.rng.random() < 0.5:
                shortest = 0.75 * self.patience
                self.coin, self.commitment = (
                    0.1,
                    shortest * max(LONGEST * self.elapsed / shortest, 1) ** self.rng.random(),
                )
            else:
                self.coin = (
                    min(0.1 + 0.2 * (self.elapsed / self.best - OVERDUE), 0.8) if self.habit is not None else 0.5
                )
                self.commitment = self.committed_until = 0.0
            self.search_until = self.elapsed + max(SEARCH * self.patience, 1.5 * self.commitment)
        self._tabulate()

    def _tabulate(self) -> None:
        """``coin`` is the share of choices that are drawn evenly."""
        odds = self.coin / self.choices + (1 - self.coin) * chances(self.fitted.leads, self.sharpness)
        self.thresholds = np.cumsum(odds[:, :-1], axis=1).tolist()
