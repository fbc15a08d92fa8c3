"""Plans: a strategy for each row of states. Which have been tried, which did best, and which to try next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.gating.first.values import Values, chances

REMEMBERED = 100
"""The latest attempts that are kept."""
CAUTION = 0.03
"""The least by which one trial's score is doubted. Scores are logarithms, so this is a share."""
SHORTLIST = 8
"""New plans of which the values pick one."""
SIMPLE, DOUBLE = 0.5, 0.2
"""The shares of new plans that go by one feature alone, and of the others that make two changes."""


class Champion(NamedTuple):
    """The plan that has done best, the rows that its trials met, and their typical ticks."""

    plan: Array
    met: Array
    ticks: float


@dataclass
class Attempts:
    """Plans that were followed, one a line, with the rows that each met.

    An attempt speaks for every plan that agrees with it in those rows, since all would have acted alike.
    """

    plans: Array = field(default_factory=lambda: np.zeros((0, 0), np.int16))
    met: Array = field(default_factory=lambda: np.zeros((0, 0), bool))
    results: list[tuple[float, int, bool]] = field(default_factory=list)
    """The score and ticks of each one's trial, and whether the plan saw it through."""

    def add_row(self, nearest: int | None) -> None:
        """In a new state, every plan does as in the nearest that it knows."""
        self.plans = np.column_stack([self.plans, np.zeros(0, np.int16) if nearest is None else self.plans[:, nearest]])
        self.met = np.column_stack([self.met, np.zeros(len(self.met), bool)])

    def add(self, plan: Sequence[int], met: Sequence[int], result: tuple[float, int, bool]) -> None:
        rows = np.zeros(len(plan), bool)
        rows[list(met)] = True
        self.plans = np.vstack([self.plans, np.array(plan, np.int16)])[-REMEMBERED:]
        self.met = np.vstack([self.met, rows])[-REMEMBERED:]
        self.results = [*self.results, result][-REMEMBERED:]

    def clear(self) -> None:
        self.plans, self.met, self.results = self.plans[:0], self.met[:0], []

    def about(self, plans: Array) -> Array:
        """Whether each attempt speaks for each plan, (plans, attempts)."""
        return np.asarray(~((plans[:, None] != self.plans) & self.met).any(axis=2))

    def lacks(self, plan: Array) -> bool:
        """Whether no attempt speaks for a plan."""
        return not self.about(plan[None]).any()

    def champion(self) -> Champion | None:
        """Of the plans that saw a trial through, the one whose mean score is surely highest."""
        scores, ticks, finished = np.reshape(self.results, (-1, 3)).T
        plans = self.plans[finished > 0]
        if not len(plans):
            return None
        about = self.about(plans)
        counts = about.sum(axis=1)
        means = about @ scores / counts
        repeats = (scores[finished > 0] - means)[counts > 1]
        doubt = max(CAUTION, np.sqrt(np.mean(repeats**2))) if len(repeats) else CAUTION
        best = np.argmax(means - doubt / np.sqrt(counts))
        own = about[best]
        return Champion(plans[best], self.met[own].any(axis=0), float(np.exp(np.log(ticks[own]).mean())))


def propose(values: Values, bases: Sequence[Array], met: Array, tried: Attempts, rng: np.random.Generator) -> Array:
    """A plan that has not been tried: a simple one, or one of the bases with a change in the rows that it ``met``.

    A simple plan leans towards the values, or towards the last base.
    """
    kinds = [np.unique(column, return_inverse=True)[1] for column in values.features.T]
    rows = np.flatnonzero(met)
    leanings = [chances(values.leads, 1.0), np.eye(values.choices)[bases[-1]] * met[:, None]]
    plans = np.array(
        [
            _simple(kinds, leanings[rng.integers(2)], rng)
            if rng.random() < SIMPLE
            else _changed(bases[int(rng.integers(len(bases)))], kinds, rows, values.choices, rng)
            for _ in range(3 * SHORTLIST)
        ]
    )
    untried = ~tried.about(plans).any(axis=1)
    shortlist = (plans[untried] if untried.any() else plans)[:SHORTLIST]
    return np.asarray(shortlist[values.foresee(shortlist, met).argmax()])


def _simple(kinds: Sequence[Array], odds: Array, rng: np.random.Generator) -> Array:
    """A plan that goes by one feature, the coarser the likelier, and draws each choice as its rows' odds lean."""
    weights = np.array([1 / (kind.max() + 1) for kind in kinds])
    kind = kinds[rng.choice(len(kinds), p=weights / weights.sum())]
    votes = np.full((kind.max() + 1, odds.shape[1]), 0.25)
    np.add.at(votes, kind, odds)
    return np.asarray((np.log(votes) + rng.gumbel(size=votes.shape)).argmax(axis=1)[kind])


def _changed(base: Array, kinds: Sequence[Array], rows: Array, choices: int, rng: np.random.Generator) -> Array:
    """Another strategy in one row, and in all that share one of its features."""
    plan = base.copy()
    for _ in range(1 + (rng.random() < DOUBLE)):
        row, kind = rows[rng.integers(len(rows))], kinds[int(rng.integers(len(kinds)))]
        plan[kind == kind[row]] = (base[row] + 1 + int(rng.random() * (choices - 1))) % choices
    return plan
