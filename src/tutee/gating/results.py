"""An experiment's trials: what is kept of them, their files and their figures."""

import csv
import io
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tutee.contracts import Array
from tutee.figures import RED, Chart, Figure, Line, Points, Table

if TYPE_CHECKING:
    from tutee.gating.gate import Gate

ENDS = 10
"""How many trials at each end of an experiment are compared."""
LONGEST_PATH = 2000
MOST_SHOWN_STATES = 500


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


def figures(gate: "Gate", metric: str = "return") -> list[Figure]:
    """The course of one metric over the experiment, its quartiles, and what was chosen in each state."""
    metrics = columns(gate.history.outcomes)
    if not metrics:
        return []
    values, trials = metrics[metric], np.arange(1, len(metrics[metric]) + 1)
    failed = ~metrics["success"] if "success" in metrics else np.zeros(len(values), bool)
    word = "unfinished" if metric == "length" else "failed"
    layers: list[Line | Points] = [Line(trials, values, "trial" if failed.any() else "")]
    layers += [Points(trials[failed], values[failed], word, colour=RED, size=6)] if failed.any() else []
    caption = "An unfinished trial counts at the horizon." if failed.any() and metric == "length" else ""
    title = "Trial durations" if metric == "length" else "Return of each trial"
    parts = {"first ten": slice(ENDS), "last ten": slice(-ENDS, None)} if len(values) > ENDS else {}
    rows = [
        [name, *quartiles(values[part]), f"{failed[part].sum()} of {len(values[part])}"]
        for name, part in (parts | {"all": slice(None)}).items()
    ]
    header = ["trials", "median", "first quartile", "third quartile", word]
    return [
        Chart(title, "trial", "ticks" if metric == "length" else metric, layers, caption),
        Table(f"Quartiles of the trials' {metric}", header, rows, caption),
        _choices(gate),
    ]


def _choices(gate: "Gate") -> Table:
    usage, table = gate.history.usage, gate.table
    states = sorted({*usage, *table}, key=lambda state: (-int(np.sum(usage.get(state, 0))), label(state)))
    rows = []
    for state in sorted(states[:MOST_SHOWN_STATES], key=label):
        ticks = usage.get(state, np.zeros(len(gate.names), int))
        most = f"{gate.names[ticks.argmax()]} ({ticks.max() / ticks.sum():.0%})" if ticks.any() else ""
        values = [float(value) for value in table[state]] if state in table else [None] * len(gate.names) * bool(table)
        rows.append([label(state)[1:-1], int(ticks.sum()), most, *values])
    header = ["state", "ticks", "mostly chosen", *(f"Q of {name}" for name in gate.names if table)]
    caption = "Ticks and choices are those of the last ten trials."
    if len(states) > MOST_SHOWN_STATES:
        caption += f" These are the {MOST_SHOWN_STATES} most visited of {len(states):,} states."
    return Table("Every state", header, rows, caption, folded=len(rows) > 16)
