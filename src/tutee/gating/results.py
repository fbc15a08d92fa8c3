"""An experiment's trials: what is kept of them, and their files."""

import csv
import io
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tutee.arrays import Array

ENDS = 10
"""How many trials at each end of an experiment are compared."""
LONGEST_PATH = 2000


@dataclass(repr=False)
class History:
    """Every trial's metrics; and for the first and last ten, the paths; for the last ten, the strategies' use."""

    outcomes: list[dict[str, float]] = field(default_factory=list)
    first_paths: list[Array] = field(default_factory=list)
    last_paths: list[Array] = field(default_factory=list)
    usages: list[dict[Hashable, list[int]]] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"History({columns(self.outcomes)})"

    def add(self, outcome: dict[str, float], usage: dict[Hashable, list[int]], path: Array | None) -> None:
        self.outcomes.append(outcome)
        self.usages = [*self.usages, usage][-ENDS:]
        if path is not None:
            thinned = path[:: -(-len(path) // LONGEST_PATH)].copy()
            self.first_paths = [*self.first_paths, thinned][:ENDS]
            self.last_paths = [*self.last_paths, thinned][-ENDS:]

    def __getitem__(self, metric: str) -> Array:
        """One metric, for every trial."""
        return columns(self.outcomes)[metric]

    @property
    def usage(self) -> dict[Hashable, Array]:
        """The ticks for which each strategy was chosen in each state, over the last ten trials."""
        states = dict.fromkeys(state for usage in self.usages for state in usage)
        return {state: np.sum([usage[state] for usage in self.usages if state in usage], axis=0) for state in states}


def columns(outcomes: Sequence[Mapping[str, float]]) -> dict[str, Array]:
    """An array for each metric. An environment may report its success only when there is one."""
    names = max(outcomes, key=len, default={})
    return {name: np.array([outcome.get(name, False) for outcome in outcomes]) for name in names}


def quartiles(values: Any) -> list[float]:
    """The median, then the first and third quartiles."""
    return [float(value) for value in np.percentile(values, [50, 25, 75])]


def label(state: Hashable) -> str:
    """In brackets, so that no spreadsheet takes it for a number, a date or a formula."""
    return f"[{' '.join(map(str, state)) if isinstance(state, tuple) else state}]"


def durations_log(history: History, period: float) -> bytes:
    """The practical's own format: seconds, a trial a line."""
    return "".join(f"{ticks * period:.18e}\n" for ticks in history["length"]).encode()


def trials_csv(history: History) -> bytes:
    metrics = columns(history.outcomes)
    numbers = (values.astype(int) if values.dtype == bool else values for values in metrics.values())
    return _csv(["trial", *metrics], zip(range(1, len(history.outcomes) + 1), *numbers, strict=True))


def table_csv(table: Mapping[Hashable, Sequence[float]], names: Sequence[str]) -> bytes:
    return _csv(["state", *(f"q_{name}" for name in names)], sorted([label(s), *row] for s, row in table.items()))


def _csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    out = io.StringIO()
    csv.writer(out).writerows([header, *rows])
    # Excel reads UTF-8 only after a byte-order mark, which plain ASCII is better without.
    return out.getvalue().encode("ascii" if out.getvalue().isascii() else "utf-8-sig")
