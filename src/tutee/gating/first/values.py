"""Each strategy's value in each state, with its uncertainty, fitted to every stint seen so far.

Q(s, a) = V(s) + A(s, a) by Bayesian linear regression. V has a constant and a weight for each state; A has a weight
for each of the task's features, and sums to zero over strategies. Stints with the same state and choice are pooled,
so a fit takes as long after a million as after a thousand. Values are in units for which a typical tick, kept up
for ever, is worth ±1.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from tutee.arrays import Array
from tutee.gating.definition import Definition
from tutee.gating.values import Stints

NOISE, SHARED, OWN, ADVANTAGE = 0.07, 0.3, 0.15, 0.06
"""Deviations: of a stint's target; and beforehand, of V's constant, a state's own part, and a gap between two A."""
SWEEPS = 10
GREEDY = 10.0
"""The sharpness of the policy whose values are fitted."""


@dataclass
class Values(Stints):
    """The stints, and what was last fitted to them.

    Attributes:
        leads: by how many deviations each strategy seems to beat the best other, (rows, choices).
        unit: the worth that counts as 1.
    """

    q: Array = field(init=False)
    leads: Array = field(init=False)
    unit: float = 1.0

    def __post_init__(self) -> None:
        self.q, self.leads = np.zeros((2, 0, self.choices))

    @property
    def greedy(self) -> Array:
        """The strategy that seems best in each row."""
        return np.asarray(self.leads.argmax(axis=1))

    def add(self, state: Hashable, task: Definition) -> int | None:
        nearest = super().add(state, task)
        q, leads = np.zeros((2, self.choices))
        if nearest is not None:
            q, leads = self.q[nearest], self.likeness(np.array([-1]))[nearest] * self.leads[nearest]
        self.q, self.leads = np.vstack([self.q, q]), np.vstack([self.leads, leads])
        return nearest

    def _means(self) -> tuple[Array, Array, Array]:
        counts, gains, flows = self.means()
        return counts, gains / self.unit, flows

    def fit(self, unit: float) -> None:
        """Some sweeps of fitted policy iteration, from where the last fit ended. A large fit waits for more news."""
        if not self.is_due:
            return
        self.unit, self.unfitted = unit, 0
        size, choices = len(self.features), self.choices
        pairs = np.flatnonzero(self.counts)
        counts, gains, flows = (means[pairs] for means in self._means())
        rows, chosen = np.divmod(pairs, choices)

        likeness = self.likeness(rows)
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
