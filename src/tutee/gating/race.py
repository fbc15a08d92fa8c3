"""A race between plans. They are compared by whole trials on shared seeds, so that the luck of a seed cancels out."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from tutee.arrays import Array
from tutee.gating.plans import REMEMBERED, Plan, Trace, Traces, is_single

CONFIDENCE = 0.95
"""A plan leaves the race once a one-sided t-test finds it worse than the champion with this confidence."""


class Lead(NamedTuple):
    """A plan's mean lead over the champion on the seeds that both have run, its standard error, and their number."""

    mean: float
    error: float
    seeds: int

    @property
    def bound(self) -> float:
        """How far from the mean the true lead may lie."""
        return float(self.error * stdtrit(self.seeds - 1, CONFIDENCE)) if self.seeds > 1 else math.inf


@dataclass
class Race(Traces):
    """The trials that count, each with its trace.

    Attributes:
        champion: the plan to beat. It is empty until some plan has finished a trial.
        former: the champion before it.
        results: each trial's seed number, its score, its ticks, and the tick at which its plan was given up, or 0.
    """

    champion: Plan = field(default_factory=list)
    former: Plan = field(default_factory=list)
    results: list[tuple[int, float, int, int]] = field(default_factory=list)

    def enter(self, trace: Trace, seed: int, score: float, ticks: int, given_up: int) -> None:
        self.add(trace)
        self.results = [*self.results, (seed, score, ticks, given_up)][-REMEMBERED:]

    def scores(self, plan: Plan) -> dict[int, float]:
        """A plan's score on each seed that it has run."""
        return dict(self.results[trial][:2] for trial in self.of(plan))

    def lead(self, plan: Plan) -> Lead:
        own, champions = self.scores(plan), self.scores(self.champion)
        gaps = np.array([score - champions[seed] for seed, score in own.items() if seed in champions])
        if not len(gaps) or len(champions) < 2:
            return Lead(0.0, math.inf, len(gaps))
        # A few gaps can agree by chance, so the sum also counts one gap between two trials that shared no luck.
        squares = gaps.var() * len(gaps) + 2 * np.var(list(champions.values()), ddof=1)
        return Lead(float(gaps.mean()), math.sqrt(squares) / len(gaps), len(gaps))

    def is_ahead(self, plan: Plan) -> bool:
        """Whether a plan leads the champion so far, or has yet to be compared with it.

        A lead over the champion's mean on all its seeds also counts, since it may have been lucky on the shared ones.
        """
        lead = self.lead(plan)
        if not lead.seeds:
            return self._differs(plan)
        own, champions = (np.mean(list(self.scores(one).values())) for one in (plan, self.champion))
        return self._differs(plan) and bool(lead.mean > 0 or own > champions)

    def may_win(self, plan: Plan) -> bool:
        """Whether a plan could still be the better one."""
        if not self._differs(plan) or self._is_stuck(plan):
            return False
        lead = self.lead(plan)
        # Gaps that agree exactly may still be luck, if its outcomes are few, so they are doubted for a while.
        return lead.mean + lead.bound >= 0 or (not lead.error and lead.seeds < math.log(len(self.results)))

    def judge(self, plan: Plan) -> None:
        """Make a plan the champion if it has won. A single strategy has the benefit of the doubt against a mixture."""
        if not self._differs(plan):
            self.champion = list(plan) if is_single(plan) else self.champion
            return
        lead = self.lead(plan)
        if is_single(plan) and lead.seeds > 1:
            margin = 0.0 if is_single(self.champion) else -lead.error
        elif is_single(self.champion):
            margin = lead.bound
        else:
            has_caught_up = 1 < lead.seeds == len(self.scores(self.champion))
            margin = 0.0 if has_caught_up else lead.error
        if lead.mean > margin and not self._given_up(plan).all():
            self.champion, self.former = list(plan), self.champion

    def next_seed(self, plan: Plan, rival: Plan) -> int | None:
        """A seed that ``rival`` has run and ``plan`` has not: the one that keeps their shared seeds most typical."""
        own, rivals = self.scores(plan), self.scores(rival)
        mean = sum(rivals.values()) / max(len(rivals), 1)
        excess = sum(score - mean for seed, score in rivals.items() if seed in own)
        lacking = {seed: abs(excess + score - mean) for seed, score in rivals.items() if seed not in own}
        return min(lacking, key=lacking.__getitem__, default=None)

    def longest(self) -> float:
        """The most ticks that the champion is known to need.

        A trial in which it was given up counts only if it is a single strategy, or if most trials went that way. It
        may then have been slow rather than stuck.
        """
        ticks = np.array([self.results[trial][2] for trial in self.of(self.champion)])
        counts = (self._given_up(self.champion) == 0) | is_single(self.champion)
        return float(max((ticks * counts).max(), np.median(ticks))) if len(ticks) else math.inf

    def _differs(self, plan: Plan) -> bool:
        """Whether a plan would have acted otherwise in any of the champion's trials."""
        return not set(self.of(plan)).issuperset(self.of(self.champion))

    def _is_stuck(self, plan: Plan) -> bool:
        """Whether a plan has never finished, although it has more than once had as long as the champion needs."""
        given_up = self._given_up(plan)
        return bool(given_up.all() and (given_up >= self.longest()).sum() > 1)

    def _given_up(self, plan: Plan) -> Array:
        return np.array([self.results[trial][3] for trial in self.of(plan)])
