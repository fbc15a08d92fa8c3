"""The default arbiter: values fitted to all that it has seen suggest plans, and whole trials judge them.

States that look alike share a value, so the values can advise a detour or a circle, however much data they have.
Each trial therefore follows one *plan*, which names a strategy for each state, and plans race against the best so
far, the *champion*. Each single strategy is a *rival*, which stays in the race until it is surely worse. New plans
are *challengers*, which stay only while they lead.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.gating import migration
from tutee.gating.arbiter import Arbiter
from tutee.gating.course import Stint
from tutee.gating.plans import Plan, Trace, Traces, varied
from tutee.gating.race import Race
from tutee.gating.values import Values
from tutee.settings import setting

LOOK_AHEAD = 5
"""For how long a choice matters, in multiples of the patience."""
EXPLORING = 0.5
"""With a goal, rivals wait for this share of the experiment. By then a good champion cuts a stuck rival short."""
SETTLING = 0.25
"""The share of the experiment, at its end, in which there are no new challengers."""
OVERDUE = 1.5
"""With a goal, a plan is given up after this many times the ticks that were expected of it."""


@dataclass
class Attempt:
    """A stretch of a trial that follows one plan. With an empty plan, each strategy is drawn at random.

    Attributes:
        began, due: the trial's ticks at which it began, and at which it is given up.
        wait: if it is not 0, each row that is new to the attempt puts ``due`` off by at least this many ticks.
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
        number: that of the earlier trial whose seed it repeats, or else its own.
        attempts: how many it has begun.
        is_timed: whether the first attempt had a fair time limit, so that being given up counts against its plan.
        opening: the first attempt's trace, worth and ticks, if that attempt was given up.
    """

    number: int = 0
    ticks: int = 0
    worth: float = 0.0
    attempts: int = 0
    is_timed: bool = True
    opening: tuple[Trace, float, int] | None = None


class ReplayArbiter(Arbiter):
    """It uses the task's ``features``, ``symmetries``, ``worth`` and ``seeks_goal``."""

    discount: float | None = setting(
        None, "for each tick (default: to look five times the patience ahead)", above=0, high=0.999_999
    )

    def begin(self) -> None:
        self.fitted, self.race, self.dead_ends = Values(self.choices), Race(), Traces()
        self.trial, self.attempt = Trial(), Attempt()
        self.challenger: Plan = []
        self.seeds: dict[int, int] = {}
        self.trials = self.ticks_seen = 0
        self.teleported = False

    def trial_seed(self, offered: int) -> int:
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
        worth, ticks, trial = self.task.worth(stint), stint.ticks, self.trial
        trial.ticks += ticks
        trial.worth += worth
        if not self.teleported:
            decay = self.discount or 1 - 1 / (LOOK_AHEAD * self.patience + 1)
            gain, onward = worth / ticks * (1 - decay**ticks) / (1 - decay), 0.0 if stint.terminal else decay**ticks
            self.fitted.record(self._row(stint.state), stint.choice, gain, onward, self._row(stint.next_state))
        self.teleported = stint.ended and self.task.continuing
        if stint.ended:
            self._close_trial(stint.terminal)

    def table(self) -> Mapping[Hashable, Sequence[float]]:
        return {state: self.fitted.q[row].tolist() for state, row in self.fitted.rows.items()}

    def unpacked(self, packed: Array, fresh: Mapping[str, Any]) -> Mapping[str, Any]:
        if migration.is_old(packed):
            return migration.upgraded(packed, fresh, self.task.seeks_goal)
        return super().unpacked(packed, fresh)

    def _row(self, state: Hashable) -> int:
        if state not in self.fitted.rows:
            nearest = self.fitted.add(state, self.task)
            self.race.add_row()
            self.dead_ends.add_row()
            # In a new state, every plan does as in the nearest that it knows.
            for plan in filter(None, (self.race.champion, self.race.former, self.challenger, self.attempt.plan)):
                plan.append(plan[nearest])
        return self.fitted.rows[state]

    @property
    def _randomness(self) -> float:
        """A share that falls with experience: of the choices that the values suppose random, and of random trials."""
        return self.choices / (self.choices + self.trials)

    @property
    def _is_late(self) -> bool:
        return self.trials_left <= SETTLING * self.steps

    @property
    def _rivals_wait(self) -> bool:
        """Ruling out two stuck rivals takes four trials. An experiment whose end is shorter spares no others."""
        is_short = SETTLING * self.steps < 4
        is_early = not self._is_late if is_short else self.trials_left > (1 - EXPLORING) * self.steps
        return self.task.seeks_goal and is_early

    def _singles(self) -> list[Plan]:
        return [[choice] * len(self.fitted.q) for choice in range(self.choices)]

    def _rivals(self) -> list[Plan]:
        """The single strategies, and the last champion, which may have lost by bad luck."""
        return list(filter(None, (*self._singles(), self.race.former)))

    def _open_trial(self) -> None:
        """Pick the trial's plan and its seed."""
        race = self.race
        self.trial.number = self.trials
        if not self.trials:
            self._follow([], LOOK_AHEAD * self.patience)
        elif race.champion and self.trials_left == self.steps:
            # This experiment starts from another's gate, whose trials may have been in another world.
            self._follow(race.champion, wait=race.longest())
            self.race, self.dead_ends, self.challenger = Race(race.choices[:0]), Traces(race.choices[:0]), []
        elif not (self.task.seeks_goal or self._is_late) and self.rng.random() < self._randomness:
            # Without a goal there is no search, so the values need some trials of random choices.
            self._follow([])
        elif not race.champion:
            self._seek_champion()
        else:
            self._follow(self._entrant() if self.trials_left else race.champion, OVERDUE * race.longest())

    def _seek_champion(self) -> None:
        untried = [plan for plan in self._singles() if not self.race.of(plan)]
        if untried and self.trials_left and not self._rivals_wait:
            self._follow(untried[0], OVERDUE * self.ticks_seen / self.trials)
        else:
            plan, self.challenger = self.challenger or self._suggestion(), []
            self._follow(plan, wait=self._wait(self.ticks_seen))

    def _entrant(self) -> Plan:
        """A contender, on one of the champion's seeds. If it has run them all, the champion runs another."""
        race, contender = self.race, self._contender()
        pairs = [(contender, race.champion), *((race.champion, plan) for plan in (*self._rivals(), self.challenger))]
        for plan, other in pairs:
            if other and (number := race.next_seed(plan, other)) is not None:
                self.trial.number = number
                return plan
        return race.champion

    def _contender(self) -> Plan:
        """The plan to compare with the champion next. Rivals and challengers share the trials evenly."""
        race = self.race
        if len(race.scores(race.champion)) < 2:
            return race.champion  # Nothing can be judged until its own spread is known.
        # A challenger that leads has earned a rival's turns. The one with the fewest shared seeds goes first.
        leading = [self.challenger] if self.challenger and race.lead(self.challenger).mean > 0 else []
        rivals = [(race.lead(plan).seeds, plan) for plan in (*self._rivals(), *leading) if race.may_win(plan)]
        seeds, rival = min(rivals, default=(0, race.champion))
        if self._is_late or (rivals and not self._rivals_wait and (seeds < 2 or self._draw(2))):
            return rival
        if not (self.challenger and race.is_ahead(self.challenger)):
            greedy = self.fitted.greedy
            # A search for a goal changes the values' plan in every trial, so it would leave no other plan a turn.
            goes_first = not self.task.seeks_goal and not race.of(greedy)
            if race.may_win(greedy) and (self._draw(2) or goes_first):
                self.challenger = greedy
            else:
                self.challenger = varied(race.champion, race.met(race.champion), self.fitted, race, self.rng)
        return self.challenger

    def _suggestion(self) -> Plan:
        """The values' own plan, or one near it if that has got stuck."""
        greedy = self.fitted.greedy
        if self.dead_ends.of(greedy):
            return varied(greedy, np.arange(len(greedy)), self.fitted, self.dead_ends, self.rng)
        return greedy

    def _search(self) -> None:
        """Give up the attempt in hand: for the champion, random choices, one strategy, or what the values suggest."""
        trial, attempt, champion = self.trial, self.attempt, self.race.champion
        trial.opening = trial.opening or (attempt.trace, trial.worth, trial.ticks)
        if attempt.trace:
            self.dead_ends.add(attempt.trace)
        self.fitted.fit(self._randomness)
        way = ("champion", "random", "single", "values")[self._draw(4)]
        # Early on, the rest of the trial is better spent exploring, which the values learn from.
        if champion and attempt.plan != champion and (way == "champion" or (trial.attempts == 1 and self._is_late)):
            self._follow(champion, OVERDUE * self.race.longest())
        elif way == "random":
            self._follow([], self.patience)
        elif way == "single":
            self._follow(self._singles()[self._draw(self.choices)], self._wait(trial.ticks))
        else:
            self._follow(self._suggestion(), wait=self._wait(trial.ticks))

    def _wait(self, ticks: int) -> float:
        """For how long to follow a plan that nothing is known of. It may be longer once many ``ticks`` are spent."""
        return float(self.patience * (1 + ticks / (LOOK_AHEAD * self.patience)) ** self.rng.random())

    def _follow(self, plan: Plan, limit: float = math.inf, wait: float = 0.0) -> None:
        """Begin an attempt. Only one that seeks a goal can be stuck, so no other is ever given up."""
        ticks = self.trial.ticks
        self.attempt = Attempt(list(plan), ticks, ticks + limit, wait) if self.task.seeks_goal else Attempt(list(plan))
        self.trial.is_timed &= bool(self.trial.attempts or not wait)
        self.trial.attempts += 1

    def _draw(self, count: int) -> int:
        return int(self.rng.random() * count)

    def _close_trial(self, terminal: bool) -> None:
        trial, attempt, race = self.trial, self.attempt, self.race
        self.fitted.fit(self._randomness)
        trace, worth, ticks = trial.opening or (attempt.trace, trial.worth, trial.ticks)
        finished = not trial.opening and (terminal or not self.task.seeks_goal)
        if trace and (finished or trial.is_timed):
            # A plan that was given up answers for the search that followed, but gains nothing from a lucky one.
            score = min(trial.worth, worth * OVERDUE) if trial.opening else worth
            race.enter(trace, trial.number, score, trial.ticks, 0 if finished else ticks)
        if finished and trace and not race.champion:
            race.champion = list(attempt.plan)
        for plan in filter(None, (self.challenger, *self._rivals()) if race.champion else ()):
            race.judge(plan)
        if terminal and trial.opening and attempt.wait:
            # The plan that ended the search may do as well from the start.
            self.challenger = list(attempt.plan)
        self.trials, self.ticks_seen = self.trials + 1, self.ticks_seen + trial.ticks
        self.trial, self.attempt = Trial(), Attempt()
