"""Each strategy's value in each state, with its uncertainty, fitted to every step seen so far.

Q(s, a) = V(s) + A(s, a) by Bayesian linear regression. V has a constant and a weight for each state; A has a
constant and a weight for each of the task's features, and sums to zero over strategies. Steps with the same state
and choice are pooled, so a fit takes as long after a million steps as after a thousand. Values are in units for
which a typical tick, kept up for ever, is worth ±1.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from tutee.contracts import Array
from tutee.errors import InputError
from tutee.gating.task import GatingTask

MOST_STATES = 1000
NOISE, SHARED, OWN, ADVANTAGE = 0.07, 0.3, 0.15, 0.06
"""Deviations: of a step's target; and beforehand, of V's constant, a state's own part, and a gap between two A."""
SWEEPS = 10
GREEDY = 10.0
"""The sharpness of the policy whose values are fitted."""


class Values:
    """Mirror images share one row. A *pair* is ``row * choices + choice``."""

    def __init__(self, choices: int):
        self.choices = choices
        self.rows: dict[Hashable, int] = {}
        self._feature_ids: dict[Hashable, int] = {}
        self._features: list[list[int]] = []
        self._counts: list[int] = []
        self._gains: list[float] = []
        self._flows: dict[tuple[int, int], float] = {}
        """From a pair to a row, the summed discounts."""
        self._weights = np.zeros((0, choices))
        self._following = np.zeros(0)
        self.q = np.zeros((0, choices))
        self.leads = np.zeros((0, choices))
        """By how many deviations each strategy seems to beat the best other."""

    @property
    def effort(self) -> float:
        """How much dearer a fit is than a small one, so that it can be made less often."""
        return max(len(self._counts) / 200, 1) ** 2

    def add(self, state: Any, task: GatingTask) -> int:
        """Give a new state its row. Until the next fit, it is judged by its features."""
        row, images = len(self._features), (state, *task.symmetries(state))
        if row >= MOST_STATES:
            raise InputError(
                f"The task has more than {MOST_STATES:,} states, too many for the replay arbiter. "
                "Make state() coarser, by rounding or binning, or use --method qlearning."
            )
        self.rows |= dict.fromkeys(images, row)
        slots = zip(*((None, *task.features(image)) for image in images), strict=True)
        ids = self._feature_ids
        own = [ids.setdefault((slot, frozenset(seen)), len(ids)) for slot, seen in enumerate(slots)]
        self._features.append(own)
        self._counts += [0] * self.choices
        self._gains += [0.0] * self.choices
        guess = self._weights[[i for i in own if i < len(self._weights)]].sum(axis=0, keepdims=True) / len(own) ** 0.5
        self.q, self.leads = np.vstack([self.q, guess]), np.vstack([self.leads, _leads(guess, ADVANTAGE / 4)])
        return row

    def record(self, row: int, choice: int, gain: float, discount: float, next_row: int) -> None:
        """One step: its discounted worth, and the weight of what follows; 0 if nothing does."""
        pair = row * self.choices + choice
        self._counts[pair] += 1
        self._gains[pair] += gain
        self._flows[pair, next_row] = self._flows.get((pair, next_row), 0.0) + discount

    def fit(self, unit: float) -> None:
        """Some sweeps of fitted policy iteration, from where the last fit ended. Gains are divided by ``unit``."""
        if not self._flows:
            return
        size, choices, counts = len(self._features), self.choices, np.array(self._counts)
        pairs = np.flatnonzero(counts)
        rows, chosen, counts = pairs // choices, pairs % choices, counts[pairs]
        flows = np.zeros((size * choices, size))
        flows[tuple(np.array(list(self._flows)).T)] = list(self._flows.values())
        flows, gains = flows[pairs] / counts[:, None], np.array(self._gains)[pairs] / (counts * unit)

        features = np.zeros((size, len(self._feature_ids)))
        for row, ids in enumerate(self._features):
            features[row, ids] = len(ids) ** -0.5
        contrasts = ADVANTAGE**2 / 2 * (np.eye(choices) - 1 / choices)
        with_v = SHARED**2 + OWN**2 * (np.arange(size)[:, None] == rows)
        with_a = ((features @ features[rows].T)[:, None] * contrasts[:, chosen]).reshape(size * choices, -1)
        lower = np.linalg.cholesky(with_v[rows] + with_a[pairs] + np.diag(NOISE**2 / counts))
        whiten = solve_triangular(lower, np.eye(len(pairs)), lower=True, check_finite=False)
        explained = ((with_a @ whiten.T) ** 2).sum(axis=1).reshape(size, choices)
        deviations = np.sqrt(np.maximum(contrasts[0, 0] - explained, 1e-12))

        following = np.pad(self._following, (0, size - len(self._following)))
        for _ in range(SWEEPS):
            dual = whiten.T @ (whiten @ (gains + flows @ following))
            advantages = (with_a @ dual).reshape(size, choices)
            self.q, self.leads = (with_v @ dual)[:, None] + advantages, _leads(advantages, deviations)
            following = (chances(self.leads, GREEDY) * self.q).sum(axis=1)
        self._following, self._weights = following, features[rows].T @ (dual[:, None] * contrasts[chosen])


def _leads(advantages: Array, deviations: Any) -> Array:
    ranked = np.sort(advantages, axis=1)
    best, second = ranked[:, -1:], ranked[:, -min(2, advantages.shape[1])][:, None]
    return np.asarray((advantages - np.where(advantages == best, second, best)) / (2 * deviations))


def chances(leads: Array, sharpness: float) -> Array:
    """Each strategy's probability. With a sharpness of 1 it is about the chance that it is the best."""
    weights = 0.002 + 0.996 * ndtr(sharpness * leads)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
