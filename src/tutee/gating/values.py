"""Each strategy's value in each state, fitted to every stint seen so far by least-squares policy iteration.

Q(s, a) = V(s) + A(s, a), by ridge regression. V has a constant and a weight for each state. A has a weight for each
of the task's features, and sums to zero over strategies. Stints with the same state and choice are pooled, so a fit
takes as long after a million as after a thousand.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.gating.definition import Definition

MOST_STATES = 1000
LARGE = 150
"""Pairs of a state and a choice. A fit's cost is cubic in them, so past this many it waits for more stints."""
SPREAD = 20.0
"""The prior variance of V's weights, where A's prior variance and that of one stint's target are 1."""


@dataclass
class Values:
    """Each state has a *row*, which its mirror images share. A *pair* is ``row * choices + choice``.

    Attributes:
        features: a number for each of a row's features, (rows, features).
        counts, gains: each pair's stints, and their summed worth.
        flows: from a pair to a row, the summed discounts.
        unfitted: the stints recorded since the last fit.
        q: as it was last fitted, (rows, choices).
    """

    choices: int
    rows: dict[Hashable, int] = field(default_factory=dict)
    numbers: dict[Hashable, int] = field(default_factory=dict)
    features: Array = field(default_factory=lambda: np.zeros((0, 1), int))
    counts: list[int] = field(default_factory=list)
    gains: list[float] = field(default_factory=list)
    flows: dict[tuple[int, int], float] = field(default_factory=dict)
    unfitted: int = 0
    q: Array = field(init=False)

    def __post_init__(self) -> None:
        self.q = np.zeros((0, self.choices))

    @property
    def greedy(self) -> list[int]:
        """The strategy that seems best in each row."""
        return [int(choice) for choice in self.q.argmax(axis=1)]

    def add(self, state: Hashable, task: Definition) -> int:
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
        visits = np.reshape(self.counts, (row, self.choices)).sum(axis=1)
        self.features = features
        self.counts += [0] * self.choices
        self.gains += [0.0] * self.choices
        nearest = int(np.lexsort((visits, self._likeness(np.array([row]))[:row, 0]))[-1]) if row else 0
        self.q = np.vstack([self.q, self.q[nearest] if row else np.zeros(self.choices)])
        return nearest

    def record(self, row: int, choice: int, gain: float, discount: float, next_row: int) -> None:
        """One stint: its discounted worth, and the weight of what follows; 0 if nothing does."""
        pair = row * self.choices + choice
        self.counts[pair] += 1
        self.gains[pair] += gain
        self.flows[pair, next_row] = self.flows.get((pair, next_row), 0.0) + discount
        self.unfitted += 1

    def _likeness(self, rows: Array) -> Array:
        """The share of its features that each row has in common with each of ``rows``."""
        return np.asarray(np.mean([column[:, None] == column[rows] for column in self.features.T], axis=0))

    def _means(self) -> tuple[Array, Array, Array]:
        """Each pair's count, mean gain, and mean flow to each row."""
        counts = np.array(self.counts)
        flows = np.zeros((len(counts), len(self.features)))
        flows[tuple(np.array(list(self.flows), int).reshape(-1, 2).T)] = list(self.flows.values())
        shares = 1 / np.maximum(counts, 1)
        return counts, np.array(self.gains) * shares, flows * shares[:, None]

    def fit(self, randomness: float) -> None:
        """Policy iteration from where the last fit ended, for a policy that makes that share of choices at random."""
        if self.unfitted <= (len(self.counts) // LARGE) ** 3:
            return
        self.unfitted, choices, every = 0, self.choices, np.arange(len(self.features))
        pairs = np.flatnonzero(self.counts)
        counts, gains, flows = (means[pairs] for means in self._means())
        rows, chosen = np.divmod(pairs, choices)
        of_v = SPREAD * (1 + (every[:, None, None] == rows))
        of_a = self._likeness(rows)[:, None] * (np.eye(choices) - 1 / choices)[:, chosen]
        kernel = (of_v + of_a).reshape(-1, len(pairs))
        # The regression is linear in its targets, gains + flows @ v, so Q is linear in the policy's values v.
        dual = np.linalg.solve(kernel[pairs] + np.diag(1 / counts), np.column_stack([gains, flows]))
        fitted = (kernel @ dual).reshape(len(every), choices, -1)
        evaluated: list[list[int]] = []
        # With shared weights the iteration may wander or cycle, where a plain table's ends in a few steps.
        while (plan := self.greedy) not in evaluated and len(evaluated) <= np.log2(len(pairs)):
            evaluated.append(plan)
            own = (1 - randomness) * fitted[every, plan] + randomness * fitted.mean(axis=1)
            self.q = fitted[..., 0] + fitted[..., 1:] @ np.linalg.solve(np.eye(len(every)) - own[:, 1:], own[:, 0])
