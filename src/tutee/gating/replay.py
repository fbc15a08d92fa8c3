"""The default arbiter: values fitted to all that it has seen suggest plans, and whole trials judge them.

States that look alike share a value, so the values can advise a detour or a circle, however much data they have.
Each trial therefore follows one *plan*, a strategy for each state, and plans race on shared seeds. Every single
strategy stays in the race until it is surely worse than the champion, and a mixture must be surely better to win.
"""

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from tutee.arrays import Array
from tutee.gating.arbiter import LOOK_AHEAD, Discounting
from tutee.gating.chooser import Chooser
from tutee.gating.course import Stint
from tutee.gating.first.replay import FirstReplay
from tutee.gating.plans import Plan, Trace, Traces, varied
from tutee.gating.race import Race
from tutee.gating.values import Stints, Values

SETTLING = 0.25
"""The share of the experiment, at its end, in which no new plan is tried."""
OVERDUE = 1.5
"""With a goal, a plan is given up after this many times the ticks that were expected of it."""


@dataclass
class Attempt:
    """A stretch of a trial that follows one plan. With an empty plan, each strategy is drawn at random.

    Attributes:
        began, due: the trial's ticks at which it began, and at which it is given up.
        wait: if given, each new row puts ``due`` off by at least this many ticks.
    """

    plan: Plan = field(default_factory=list)
    began: int = 0
    due: float = math.inf
    wait: float = 0.0
    trace: Trace = field(default_factory=dict)


@dataclass
class Trial:
    """The trial in hand.

    Attributes:
        number: of the earlier trial whose seed it repeats, or else its own.
        attempts: how many it has begun.
        opening: the first attempt's trace, worth and ticks, if that was given up.
    """

    number: int = 0
    ticks: int = 0
    worth: float = 0.0
    attempts: int = 0
    opening: tuple[Trace, float, int] | None = None


class ReplayArbiter(Discounting):
    """It uses the task's ``features``, ``symmetries``, ``worth`` and ``seeks_goal``."""

    def begin(self) -> None:
        self.fitted, self.race, self.dead_ends = Values(self.choices), Race(), Traces()
        self.trial, self.attempt = Trial(), Attempt()
        self.challenger: Plan = []
        self.seeds: dict[int, int] = {}
        self.trials = self.ticks_seen = 0
        self.teleported = False

    def take_over(self, earlier: Chooser) -> bool:
        """Keep the stints, and race the champion afresh: its trials may have been in another world."""
        if isinstance(earlier, FirstReplay):
            found = earlier.openings.champion()
            self.challenger = found.plan.tolist() if found else []
        elif isinstance(earlier, ReplayArbiter) and type(earlier) is type(self) is ReplayArbiter:
            self.challenger = list(earlier.race.champion)
        else:
            return False
        self.fitted = Values(**copy.deepcopy({one.name: getattr(earlier.fitted, one.name) for one in fields(Stints)}))
        self.fitted.q, self.trials = earlier.fitted.q.copy(), earlier.trials
        self.race.choices = self.dead_ends.choices = np.zeros((0, len(self.fitted.q)), np.int16)
        return True

    def trial_seed(self, offered: int) -> int:
        if not self.trial.attempts:
            self._open_trial()
        return self.seeds.setdefault(self.trial.number, offered)

    def choose(self, state: Hashable) -> int:
        row, trial = self._row(state), self.trial
        if self.teleported:
            # The state is still that of the last trial's end, so it says nothing of this one's plan.
            return (self.race.champion or self.fitted.greedy)[row]
        if not trial.attempts:
            self._open_trial()
        elif trial.ticks >= self.attempt.due:
            self._search()
        attempt = self.attempt
        if not attempt.plan:
            return self._draw(self.choices)
        if attempt.wait and row not in attempt.trace:
            attempt.due = attempt.began + OVERDUE * (trial.ticks - attempt.began) + attempt.wait
        return attempt.trace.setdefault(row, attempt.plan[row])

    def learn(self, stint: Stint) -> None:
        worth, ticks, decay = self.task.worth(stint), stint.ticks, self.decay
        self.trial.ticks += ticks
        self.trial.worth += worth
        self.ticks_seen += ticks
        if not self.teleported:
            gain, onward = worth / ticks * (1 - decay**ticks) / (1 - decay), 0.0 if stint.terminal else decay**ticks
            self.fitted.record(self._row(stint.state), stint.choice, gain, onward, self._row(stint.next_state))
        self.teleported = stint.ended and self.task.continuing
        if stint.ended:
            self._close_trial(stint.terminal)

    def table(self) -> Mapping[Hashable, Sequence[float]]:
        return {state: self.fitted.q[row].tolist() for state, row in self.fitted.rows.items()}

    def _row(self, state: Hashable) -> int:
        if state not in self.fitted.rows:
            nearest = self.fitted.add(state, self.task)
            self.race.add_row()
            self.dead_ends.add_row()
            # In a new state, every plan does as in the nearest that it knows.
            for plan in filter(None, (self.race.champion, self.race.former, self.challenger, self.attempt.plan)):
                plan.append(plan[nearest or 0])
        return self.fitted.rows[state]

    @property
    def _randomness(self) -> float:
        """A share that falls with experience: of the choices that the values suppose random, and of random trials."""
        return self.choices / (self.choices + self.trials)

    def _single(self, choice: int) -> Plan:
        return [choice] * len(self.fitted.q)

    def _rivals(self) -> list[Plan]:
        """The plans that get the benefit of the doubt: each single strategy, and the last champion."""
        return [plan for plan in (*map(self._single, range(self.choices)), self.race.former) if plan]

    def _open_trial(self) -> None:
        race, is_late = self.race, self.trials_left <= SETTLING * self.steps
        self.trial.number = self.trials
        if not self.trials:
            self._follow([], LOOK_AHEAD * self.patience)
        elif not (self.task.seeks_goal or is_late) and self.rng.random() < self._randomness:
            # Without a goal there is no search, so the values need some trials of random choices.
            self._follow([])
        elif not race.champion:
            self._seek_champion()
        else:
            plan = self._contender(is_late) if self.trials_left else race.champion
            number = race.next_seed(plan, race.champion)
            if number is None:
                # The plan has run all the champion's seeds, so the champion runs another: a rival's, or a new one.
                plan = race.champion
                lacking = (race.next_seed(plan, rival) for rival in (*self._rivals(), self.challenger or plan))
                number = next((one for one in lacking if one is not None), self.trials)
            self.trial.number = number
            self._follow(plan, OVERDUE * race.longest())

    def _seek_champion(self) -> None:
        """With a goal the single strategies wait for the second half, since one that is stuck costs a long trial."""
        turn = self.steps // 2 - self.trials_left
        if self.task.seeks_goal and self.trials_left and 0 <= turn < self.choices and self.ticks_seen:
            self._follow(self._single(turn), OVERDUE * self.ticks_seen / self.trials)
        else:
            plan, self.challenger = self.challenger or self._suggestion(), []
            self._follow(plan, wait=self._wait(self.ticks_seen))

    def _contender(self, is_late: bool) -> Plan:
        """The plan that the next trial should compare with the champion."""
        race = self.race
        if len(race.scores(race.champion)) < 2:
            return race.champion
        seeds, rival = min(
            ((race.lead(plan).seeds, plan) for plan in self._rivals() if self._may_win(plan, is_late)),
            default=(-1, race.champion),
        )
        is_early = self.task.seeks_goal and self.trials_left > self.steps / 2
        if is_late or (seeds == 0 and not is_early) or (seeds > 0 and self._draw(2)):
            return rival
        if not (self.challenger and self._leads(self.challenger)):
            greedy = self.fitted.greedy
            is_values_turn = self._may_win(greedy, True) and (self._draw(2) or not race.of(greedy))
            self.challenger = greedy if is_values_turn else self._varied(race.champion, race.met(race.champion), race)
        return self.challenger

    def _may_win(self, plan: Plan, is_pressing: bool) -> bool:
        """Whether a plan's upper confidence bound, as in UCB1, reaches the champion.

        Under much luck that is so for long. Unless the question is pressing, a plan that trails then waits its turn.
        """
        mean, error, seeds = self.race.lead(plan)
        bound, has_turn = mean + error * math.sqrt(2 * math.log(self.trials)), seeds**2 < self.trials
        return self.race.differs(plan) and (mean > 0 or (bound > 0 and is_pressing) or (bound >= 0 and has_turn))

    def _leads(self, plan: Plan) -> bool:
        """Whether a challenger goes on. Where rewards are rare, most trials tie, so a tie does not end it at once."""
        mean, error, seeds = self.race.lead(plan)
        return self.race.differs(plan) and (mean > 0 or (mean == 0 < error and seeds**2 < self.trials))

    def _varied(self, base: Plan, rows: Array, tried: Traces) -> Plan:
        return varied(base, rows, self.fitted.features, self.choices, tried, self.rng)

    def _suggestion(self) -> Plan:
        """The values' own plan, or one near it if that has got stuck."""
        greedy = self.fitted.greedy
        return self._varied(greedy, np.arange(len(greedy)), self.dead_ends) if self.dead_ends.of(greedy) else greedy

    def _search(self) -> None:
        """Give up the attempt in hand: for the champion, random choices, one strategy, or what the values suggest."""
        trial, attempt, champion = self.trial, self.attempt, self.race.champion
        trial.opening = trial.opening or (attempt.trace, trial.worth, trial.ticks)
        if attempt.trace:
            self.dead_ends.add(attempt.trace)
        self.fitted.fit(self._randomness)
        way = ("champion", "random", "single", "values", "values")[self._draw(5)]
        if champion and attempt.plan != champion and (trial.attempts == 1 or way == "champion"):
            self._follow(champion, OVERDUE * self.race.longest())
        elif way == "random":
            self._follow([], self.patience)
        elif way == "single":
            self._follow(self._single(self._draw(self.choices)), self._wait(trial.ticks))
        else:
            self._follow(self._suggestion(), wait=self._wait(trial.ticks))

    def _wait(self, ticks: int) -> float:
        """For how long to follow a plan that nothing is known of: the more ``ticks`` are lost, the longer it may be."""
        return float(self.patience * (1 + ticks / (LOOK_AHEAD * self.patience)) ** self.rng.random())

    def _follow(self, plan: Plan, limit: float = math.inf, wait: float = 0.0) -> None:
        """Begin an attempt. Only one that seeks a goal can be stuck, and is ever given up."""
        ticks, seeks_goal = self.trial.ticks, self.task.seeks_goal
        self.attempt = Attempt(list(plan), ticks, ticks + limit if seeks_goal else math.inf, wait * seeks_goal)
        self.trial.attempts += 1

    def _draw(self, count: int) -> int:
        return int(self.rng.random() * count)

    def _close_trial(self, terminal: bool) -> None:
        trial, attempt, race = self.trial, self.attempt, self.race
        self.fitted.fit(self._randomness)
        trace, worth, ticks = trial.opening or (attempt.trace, trial.worth, trial.ticks)
        finished = not trial.opening and (terminal or not self.task.seeks_goal)
        if trace and (finished or race.champion):
            # How a search went is luck, so a plan that was given up is charged a fixed multiple instead.
            race.enter(trace, trial.number, min(worth, worth * OVERDUE) if trial.opening else worth, ticks, finished)
            race.champion = race.champion or list(attempt.plan)
            for plan in filter(None, (self.challenger, *self._rivals())):
                race.judge(plan)
        if terminal and trial.opening and attempt.wait:
            # The plan that ended the search may do as well from the start.
            self.challenger = list(attempt.plan)
        self.trials, self.trial = self.trials + 1, Trial()
