"""The ``replay-1`` arbiter: values fitted to all that it has seen suggest plans, and whole trials judge them.

Places that look alike share a value, as do open ground before a trap and open ground beyond it. Fitted values then
advise a detour, or a circle, and more of the same data only makes them surer. So they never have the last word.
A trial follows one *plan*, a strategy for each state: the champion, whose own trials have gone best, or a challenger.
A plan that gets stuck gives way to the champion, and then to a search through other plans.
"""

import bisect
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.gating.arbiter import Discounting
from tutee.gating.course import Stint
from tutee.gating.first.plans import Attempts, Champion, propose
from tutee.gating.first.values import GREEDY, Values, chances

CHALLENGES = 0.5
"""The share of trials that go to challengers."""
SETTLING = 0.25
"""The share of the experiment, at its end, that the champion has to itself."""
TRUSTED = 4
"""How many of the plans that the fitted values prefer are tried before any other challenger."""
OVERDUE = 1.5
"""A plan is stuck once it has taken so many times the champion's ticks."""
QUIET, GROWTH = 1.25, 0.1
"""A plan that has never succeeded is stuck sooner: once it has met no new state for QUIET times the patience. During
a search, that wait may grow to the share GROWTH of the trial's ticks so far."""
LENIENCE = 10
"""A plan that has met every known state can meet no new one, so it gets so many times the patience."""
WARM_UP = 7.5
"""At the start of an experiment, every strategy is drawn at random, for this many times the patience in ticks."""
RETURNING, PERSISTING, TOSSING = 0.25, 0.25, 0.3
"""How a search picks its next attempt. With probability RETURNING it goes back to the champion. Otherwise, with
probability PERSISTING it keeps to one strategy, which no wrong value can mislead. Otherwise, with probability TOSSING
it draws each choice at random."""
EVEN = 0.4
"""The share of random choices that are uniform, and not weighted by the values."""


@dataclass
class Trial:
    """The trial in hand. It is a series of attempts, each of which follows a plan or tosses.

    Attributes:
        plan: the present attempt's; empty while it tosses.
        met: the rows that the present attempt has met.
        due: the tick at which it is given up: about ``quiet`` after its last new row, and by its ``deadline``.
        opening: the first attempt's plan and rows, once that has been given up.
        joined_ticks, joined_gain: where every tick is rewarded, ticks in one state are joined into one stint.
    """

    ticks: int = 0
    worth: float = 0.0
    attempts: int = 0
    plan: list[int] = field(default_factory=list)
    met: list[int] = field(default_factory=list)
    began: int = 0
    quiet: float = math.inf
    due: float = math.inf
    deadline: float = math.inf
    opening: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    choice: int = 0
    joined_ticks: int = 0
    joined_gain: float = 0.0


class FirstReplay(Discounting):
    """It uses the task's ``features``, ``symmetries``, ``worth`` and ``seeks_goal``."""

    def begin(self) -> None:
        self.fitted, self.trial = Values(self.choices), Trial()
        self.openings = Attempts()  # Each trial's first plan, which answers for how the trial went.
        self.dead_ends = Attempts()  # Every plan that got stuck.
        self.lucky: list[int] = []  # The plan with which a search last reached the goal.
        self.thresholds: list[list[float]] = []
        self.trials = self.trusted = self.ticks_seen = 0
        self.worth_seen, self.teleported, self.quickest = 0.0, False, math.inf

    def choose(self, state: Any) -> int:
        trial = self.trial
        if trial.joined_ticks:
            return trial.choice
        row = self._row(state)
        if self.teleported:
            # The state is still that of the last trial's end, so it says nothing of this one's plan.
            champion = self.openings.champion()
            return int((champion.plan if champion else self.fitted.greedy)[row])
        if not trial.attempts:
            self._open_trial()
        elif trial.ticks >= trial.due:
            self._search()
        if not trial.plan:
            trial.choice = bisect.bisect(self.thresholds[row], self.rng.random())
            return trial.choice
        if row not in trial.met:
            trial.met.append(row)
            quiet = max(trial.quiet, LENIENCE * self.patience * (len(trial.met) / len(trial.plan)) ** 4)
            trial.due = min(trial.deadline, trial.ticks + quiet + (trial.ticks - trial.began) / 2)
        trial.choice = trial.plan[row]
        return trial.choice

    def learn(self, stint: Stint) -> None:
        trial, worth, decay, ticks = self.trial, self.task.worth(stint), self.decay, stint.ticks
        trial.ticks += ticks
        trial.worth += worth
        self.ticks_seen += ticks
        self.worth_seen += abs(worth)
        if not self.teleported:
            trial.joined_gain += worth / ticks * decay**trial.joined_ticks * (1 - decay**ticks) / (1 - decay)
            trial.joined_ticks += ticks
            is_news = stint.ended or stint.next_state != stint.state or (self.task.seeks_goal and worth < -ticks)
            if not is_news and trial.joined_ticks < self.patience:
                return
            onward = 0.0 if stint.terminal else decay**trial.joined_ticks
            rows = self._row(stint.state), self._row(stint.next_state)
            self.fitted.record(rows[0], stint.choice, trial.joined_gain, onward, rows[1])
        trial.joined_ticks, trial.joined_gain, self.teleported = 0, 0.0, stint.ended and self.task.continuing
        if stint.ended:
            self._close_trial(stint.terminal)

    def table(self) -> Mapping[Hashable, Sequence[float]]:
        return {state: (self.fitted.q[row] * self.fitted.unit).tolist() for state, row in self.fitted.rows.items()}

    @property
    def _typical(self) -> float:
        """The size of a tick's worth."""
        return 1.0 if self.task.seeks_goal or not self.worth_seen else self.worth_seen / self.ticks_seen

    def _row(self, state: Any) -> int:
        if state not in self.fitted.rows:
            nearest = self.fitted.add(state, self.task)
            self.openings.add_row(nearest)
            self.dead_ends.add_row(nearest)
            for plan in filter(None, (self.trial.plan, self.trial.opening[0], self.lucky)):
                plan.append(plan[nearest or 0])
            self._tabulate()
        return self.fitted.rows[state]

    def _open_trial(self) -> None:
        """Follow the champion, or else a challenger."""
        champion, seeks_goal = self.openings.champion(), self.task.seeks_goal
        if champion and self.trials_left == self.steps:
            # This experiment starts from another's gate, whose trials may have been in another world.
            self.lucky, self.trusted, self.quickest = champion.plan.tolist(), TRUSTED, math.inf
            self.openings.clear()
            self.dead_ends.clear()
            champion = None
        deadline = OVERDUE * champion.ticks if champion and seeks_goal else math.inf
        is_late = self.trials_left <= SETTLING * self.steps
        # Without a goal there is no search, so some of the first trials toss instead.
        if not self.trials or (not seeks_goal and not is_late and self.rng.random() < 0.8**self.trials):
            self._toss()
        elif champion and self._keeps(champion, is_late):
            self._follow(champion.plan, deadline)
        else:
            self._follow(self._challenger(champion), deadline, QUIET * self.patience if seeks_goal else math.inf)

    def _keeps(self, champion: Champion, is_late: bool) -> bool:
        """Whether the champion has this trial. One that is far slower than some trial has been is always challenged."""
        if is_late:
            return not self.trials_left or champion.ticks < 2 * OVERDUE * self.quickest
        is_values_turn = self.trusted < TRUSTED and self.openings.lacks(self.fitted.greedy)
        return not is_values_turn and champion.ticks < OVERDUE * self.quickest and self.rng.random() > CHALLENGES

    def _challenger(self, champion: Champion | None) -> Array:
        """The values' own plan, the one that last ended a search, or a new one."""
        greedy, lucky = self.fitted.greedy, np.array(self.lucky)
        if self.openings.lacks(greedy) and self.trusted < TRUSTED:
            self.trusted += 1
            return greedy
        for plan in (lucky, greedy) if self.lucky else (greedy,):
            if self.openings.lacks(plan) and (not champion or self.rng.random() < 0.5):
                return plan
        base, met = (champion.plan, champion.met) if champion else (greedy, np.ones(len(greedy), bool))
        return propose(self.fitted, [base], met, self.openings, self.rng)

    def _search(self) -> None:
        """Give up the attempt in hand for another."""
        trial, champion, draw = self.trial, self.openings.champion(), self.rng.random
        self.fitted.fit(self._typical / (1 - self.decay))
        if trial.plan:
            self.dead_ends.add(trial.plan, trial.met, (0.0, 0, False))
            trial.opening = (trial.plan, trial.met) if trial.attempts == 1 else trial.opening
        quiet = QUIET * self.patience
        quiet *= (1 + GROWTH * trial.ticks / quiet) ** draw()
        greedy = self.fitted.greedy
        if not self.task.seeks_goal or self.ticks_seen < WARM_UP * self.patience:
            self._toss()
        elif champion and trial.plan != champion.plan.tolist() and (trial.attempts == 1 or draw() < RETURNING):
            self._follow(champion.plan, trial.ticks + OVERDUE * champion.ticks)
        elif draw() < PERSISTING:
            self._follow(np.full(len(greedy), self.rng.integers(self.choices)), trial.ticks + quiet)
        elif draw() < TOSSING:
            self._toss()
        elif self.dead_ends.lacks(greedy) and draw() < 0.5:
            self._follow(greedy, quiet=quiet)
        else:
            bases = [greedy, champion.plan] if champion else [greedy]
            self._follow(propose(self.fitted, bases, np.ones(len(greedy), bool), self.dead_ends, self.rng), quiet=quiet)

    def _follow(self, plan: Array, deadline: float = math.inf, quiet: float = math.inf) -> None:
        trial = self.trial
        trial.plan, trial.met, trial.began = plan.tolist(), [], trial.ticks
        trial.deadline, trial.quiet = deadline, quiet
        trial.attempts += 1

    def _toss(self) -> None:
        trial = self.trial
        trial.plan, trial.due = [], trial.ticks + self.patience
        trial.attempts += 1
        self._tabulate()

    def _tabulate(self) -> None:
        odds = EVEN / self.choices + (1 - EVEN) * chances(self.fitted.leads, GREEDY)
        self.thresholds = np.cumsum(odds[:, :-1], axis=1).tolist()

    def _close_trial(self, terminal: bool) -> None:
        trial = self.trial
        self.fitted.fit(self._typical / (1 - self.decay))
        plan, met = (trial.plan, trial.met) if trial.attempts == 1 else trial.opening
        if plan:
            # In effect a logarithm, so that one disaster does not outweigh many good trials.
            score = math.asinh(trial.worth / self._typical)
            finished = trial.attempts == 1 and (terminal or not self.task.seeks_goal)
            self.openings.add(plan, met, (score, trial.ticks, finished))
        if terminal and trial.attempts > 1 and trial.plan and trial.deadline == math.inf:
            self.lucky = trial.plan
        if terminal and self.task.seeks_goal:
            self.quickest = min(self.quickest, trial.ticks)
        self.trials, self.trial = self.trials + 1, Trial()
