"""A race between plans, judged by whole trials on shared seeds, so that the luck of a start cancels out."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tutee.gating.plans import REMEMBERED, Plan, Trace, Traces, is_single


class Lead(NamedTuple):
    """A plan's mean lead over the champion on the seeds that both have run, its standard error, and their number."""

    mean: float
    error: float
    seeds: int


@dataclass
class Race(Traces):
    """The trials that count, each with its trace.

    Attributes:
        champion: the plan to beat; empty until some plan has seen a trial through.
        former: the champion before it.
        results: each trial's seed, its score, the ticks for which its plan ran, and whether that saw it through.
    """

    champion: Plan = field(default_factory=list)
    former: Plan = field(default_factory=list)
    results: list[tuple[int, float, int, bool]] = field(default_factory=list)

    def enter(self, trace: Trace, seed: int, score: float, ticks: int, finished: bool) -> None:
        self.add(trace)
        self.results = [*self.results, (seed, score, ticks, finished)][-REMEMBERED:]

    def scores(self, plan: Plan) -> dict[int, float]:
        """By seed."""
        return dict(self.results[trial][:2] for trial in self.of(plan))

    def differs(self, plan: Plan) -> bool:
        """Whether a plan would have acted otherwise in any of the champion's trials."""
        return not set(self.of(plan)).issuperset(self.of(self.champion))

    def lead(self, plan: Plan) -> Lead:
        own, champions = self.scores(plan), self.scores(self.champion)
        gaps = np.array([score - champions[seed] for seed, score in own.items() if seed in champions])
        if not len(gaps) or len(champions) < 2:
            return Lead(0.0, math.inf, len(gaps))
        # A few gaps can agree by chance, so one more is counted, as if between two trials that shared no luck.
        squares = gaps.var() * len(gaps) + 2 * np.var(list(champions.values()), ddof=1)
        return Lead(float(gaps.mean()), math.sqrt(squares) / len(gaps), len(gaps))

    def judge(self, plan: Plan) -> None:
        """Make a plan the champion if it has won. Only a lead beyond its error takes over from a single strategy."""
        if not self.differs(plan):
            self.champion = list(plan) if is_single(plan) else self.champion
            return
        mean, error, seeds = self.lead(plan)
        has_caught_up = not is_single(self.champion) and seeds == len(self.scores(self.champion))
        margin = 0.0 if seeds > 1 and (is_single(plan) or has_caught_up) else error
        if mean > margin and any(self.results[trial][3] for trial in self.of(plan)):
            self.champion, self.former = list(plan), self.champion

    def next_seed(self, plan: Plan, rival: Plan) -> int | None:
        """A seed that ``rival`` has run and ``plan`` has not: the one that keeps their shared seeds most typical."""
        own, rivals = self.scores(plan), self.scores(rival)
        mean = sum(rivals.values()) / max(len(rivals), 1)
        excess = sum(score - mean for seed, score in rivals.items() if seed in own)
        lacking = {seed: abs(excess + score - mean) for seed, score in rivals.items() if seed not in own}
        return min(lacking, key=lacking.__getitem__, default=None)

    def longest(self) -> float:
        """The most ticks that the champion may need.

        Trials in which it was given up count only for a single strategy, or where they are the majority: it may then
        have been slow rather than stuck.
        """
        trials = [self.results[trial][2:] for trial in self.of(self.champion)]
        if not trials:
            return math.inf
        ticks, finished = np.transpose(trials)
        return float(max((ticks * (finished | is_single(self.champion))).max(), np.median(ticks)))
