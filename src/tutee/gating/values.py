"""Each strategy's value in each state, with its uncertainty, fitted to every stint seen so far.

Q(s, a) = V(s) + A(s, a) by Bayesian linear regression. V has a constant and a weight for each state; A has a weight
for each of the task's features, and sums to zero over strategies. Stints with the same state and choice are pooled,
so a fit takes as long after a million as after a thousand. Values are in units for which a typical tick, kept up
for ever, is worth ±1.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.gating.definition import Definition

MOST_STATES = 1000
NOISE, SHARED, OWN, ADVANTAGE = 0.07, 0.3, 0.15, 0.06
"""Deviations: of a stint's target; and beforehand, of V's constant, a state's own part, and a gap between two A."""
SWEEPS = 10
GREEDY = 10.0
"""The sharpness of the policy whose values are fitted."""


@dataclass
class Values:
    """Each state has a *row*, which its mirror images share. A *pair* is ``row * choices + choice``.

    Attributes:
        features: a number for each of a row's features, (rows, features).
        counts, gains: each pair's stints, and their summed worth.
        flows: from a pair to a row, the summed discounts.
        leads: by how many deviations each strategy seems to beat the best other, (rows, choices).
        unit: the worth that counts as 1.
        unfitted: the stints recorded since the last fit.
    """

    choices: int
    rows: dict[Hashable, int] = field(default_factory=dict)
    numbers: dict[Hashable, int] = field(default_factory=dict)
    features: Array = field(default_factory=lambda: np.zeros((0, 1), int))
    counts: list[int] = field(default_factory=list)
    gains: list[float] = field(default_factory=list)
    flows: dict[tuple[int, int], float] = field(default_factory=dict)
    q: Array = field(init=False)
    leads: Array = field(init=False)
    unit: float = 1.0
    unfitted: int = 0

    def __post_init__(self) -> None:
        self.q, self.leads = np.zeros((2, 0, self.choices))

    @property
    def greedy(self) -> Array:
        """The strategy that seems best in each row."""
        return np.asarray(self.leads.argmax(axis=1))

    def add(self, state: Any, task: Definition) -> int | None:
        """Give a new state its row. Gives the known row most like it, which stands in for it until the next fit."""
        row, images = len(self.features), (state, *task.symmetries(state))
        if row >= MOST_STATES:
            raise InputError(
                f"The task has more than {MOST_STATES:,} states, too many for the replay arbiter. "
                "Make state() coarser, by rounding or binning, or use --method qlearning."
            )
        self.rows |= dict.fromkeys(images, row)
        seen = zip(*map(task.features, images), strict=True)
        own = [self.numbers.setdefault(frozenset(values), len(self.numbers) + 1) for values in seen]
        # A feature that a state lacks has the number 0.
        features = np.zeros((row + 1, max(self.features.shape[1], len(own))), int)
        features[:row, : self.features.shape[1]], features[row, : len(own)] = self.features, own
        likeness = (features[:row] == features[row]).mean(axis=1)
        q, leads, nearest = np.zeros(self.choices), np.zeros(self.choices), None
        if row:
            visits = np.reshape(self.counts, (row, -1)).sum(axis=1)
            nearest = int(np.lexsort((visits, likeness))[-1])
            q, leads = self.q[nearest], likeness[nearest] * self.leads[nearest]
        self.features, self.q, self.leads = features, np.vstack([self.q, q]), np.vstack([self.leads, leads])
        self.counts += [0] * self.choices
        self.gains += [0.0] * self.choices
        return nearest

    def record(self, row: int, choice: int, gain: float, discount: float, next_row: int) -> None:
        """One stint: its discounted worth, and the weight of what follows; 0 if nothing does."""
        pair = row * self.choices + choice
        self.counts[pair] += 1
        self.gains[pair] += gain
        self.flows[pair, next_row] = self.flows.get((pair, next_row), 0.0) + discount
        self.unfitted += 1

    def _means(self) -> tuple[Array, Array, Array]:
        """Each pair's count, mean gain, and mean flow to each row."""
        counts = np.array(self.counts)
        flows = np.zeros((len(counts), len(self.features)))
        flows[tuple(np.array(list(self.flows), int).reshape(-1, 2).T)] = list(self.flows.values())
        shares = 1 / np.maximum(counts, 1)
        return counts, np.array(self.gains) * shares / self.unit, flows * shares[:, None]

    def fit(self, unit: float) -> None:
        """Some sweeps of fitted policy iteration, from where the last fit ended. A large fit waits for more news."""
        if self.unfitted <= (len(self.counts) // 150) ** 3:
            return
        self.unit, self.unfitted = unit, 0
        size, choices = len(self.features), self.choices
        pairs = np.flatnonzero(self.counts)
        counts, gains, flows = (means[pairs] for means in self._means())
        rows, chosen = np.divmod(pairs, choices)

        likeness = np.mean([column[:, None] == column[rows] for column in self.features.T], axis=0)
        contrasts = ADVANTAGE**2 / 2 * (np.eye(choices) - 1 / choices)
        with_v = SHARED**2 + OWN**2 * (np.arange(size)[:, None] == rows)
        with_a = (likeness[:, None] * contrasts[:, chosen]).reshape(size * choices, -1)
        lower = np.linalg.cholesky(with_v[rows] + with_a[pairs] + np.diag(NOISE**2 / counts))
        whiten = solve_triangular(lower, np.eye(len(pairs)), lower=True, check_finite=False)
        explained = ((with_a @ whiten.T) ** 2).sum(axis=1).reshape(size, choices)
        deviations = np.sqrt(np.maximum(contrasts[0, 0] - explained, 1e-12))

        for _ in range(SWEEPS):
            following = (chances(self.leads, GREEDY) * self.q).sum(axis=1)
            dual = whiten.T @ (whiten @ (gains + flows @ following))
            advantages = (with_a @ dual).reshape(size, choices)
            self.q, self.leads = (with_v @ dual)[:, None] + advantages, _leads(advantages, deviations)

    def foresee(self, plans: Array, among: Array) -> Array:
        """Each plan's mean value in some rows, if stints go as they have. A choice never tried counts as the best."""
        counts, gains, flows = self._means()
        gains = np.where(counts, gains, np.repeat(self.q.max(axis=1), self.choices))
        size = len(self.features)
        pairs = np.arange(size) * self.choices + plans
        return np.array([np.linalg.solve(np.eye(size) - flows[own], gains[own])[among].mean() for own in pairs])


def _leads(advantages: Array, deviations: Array) -> Array:
    ranked = np.sort(advantages, axis=1)
    best, second = ranked[:, -1:], ranked[:, -min(2, advantages.shape[1])][:, None]
    return np.asarray((advantages - np.where(advantages == best, second, best)) / (2 * deviations))


def chances(leads: Array, sharpness: float) -> Array:
    """Each strategy's probability. With a sharpness of 1 it is about the chance that it is the best."""
    weights = 0.002 + 0.996 * ndtr(sharpness * leads)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
