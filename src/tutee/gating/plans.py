"""Plans: a strategy for each row of states. Which have been tried, and how to make a new one."""

from dataclasses import dataclass, field

import numpy as np

from tutee.arrays import Array
from tutee.gating.values import Values

Plan = list[int]
Trace = dict[int, int]
"""What was seen of a plan: its strategy in each row that it met."""

REMEMBERED = 400
"""The latest traces that are kept, which bounds the time and memory that a trial takes."""


def is_single(plan: Plan) -> bool:
    """Whether a plan keeps to one strategy."""
    return len(set(plan)) == 1


@dataclass
class Traces:
    """A trace speaks for every plan that agrees with it in the rows that it met, since all would have acted alike.

    Attributes:
        choices: (traces, rows), with −1 where a row was not met.
    """

    choices: Array = field(default_factory=lambda: np.zeros((0, 0), np.int16))

    def add_row(self) -> None:
        self.choices = np.column_stack([self.choices, np.full(len(self.choices), -1, np.int16)])

    def add(self, trace: Trace) -> None:
        line = np.full(self.choices.shape[1], -1, np.int16)
        line[list(trace)] = list(trace.values())
        self.choices = np.vstack([self.choices, line])[-REMEMBERED:]

    def of(self, plan: Plan) -> list[int]:
        """The indices of the traces that speak for a plan."""
        agrees = (self.choices == np.array(plan, np.int16)) | (self.choices < 0)
        indices: list[int] = np.flatnonzero(agrees.all(axis=1)).tolist()
        return indices

    def met(self, plan: Plan) -> Array:
        """The rows that those traces met."""
        return np.flatnonzero((self.choices[self.of(plan)] >= 0).any(axis=0))


def varied(base: Plan, rows: Array, values: Values, tried: Traces, rng: np.random.Generator) -> Plan:
    """A plan near ``base`` that no trace speaks for, unless all that were drawn have been tried.

    A step either gives another strategy to one of ``rows`` and to all that share a feature with it, or makes the plan
    go by one feature alone. The first refines a good plan, and the second escapes from one that the values mislead.
    """
    kinds = [np.unique(column, return_inverse=True)[1] for column in values.features.T]
    coarseness = np.array([1 / (kind.max() + 1) for kind in kinds])
    plan, choices = np.array(base), values.choices
    for _ in range(len(rows) * len(kinds)):
        plan = plan if rng.integers(2) else np.array(base)
        if rng.integers(2):
            row, kind = rng.choice(rows), kinds[int(rng.integers(len(kinds)))]
            plan[kind == kind[row]] = (plan[row] + 1 + int(rng.random() * (choices - 1))) % choices
        else:
            # Each value of the feature takes the strategy of one of its rows, drawn at random.
            kind, order = kinds[rng.choice(len(kinds), p=coarseness / coarseness.sum())], rng.permutation(rows)
            by_value = rng.integers(choices, size=len(plan))
            by_value[kind[order]] = plan[order]
            plan = by_value[kind]
        if not tried.of(plan.tolist()):
            break
    return [int(choice) for choice in plan]
