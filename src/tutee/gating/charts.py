"""A gate's part of the report: its experiment's course, and what it chose in each state."""

import numpy as np

from tutee.figures import RED, Chart, Figure, Line, Points, Table
from tutee.gating.gate import Gate
from tutee.gating.results import ENDS, columns, label, quartiles

MOST_SHOWN_STATES = 500


def learning_figures(gate: Gate, metric: str = "return") -> list[Figure]:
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


def _choices(gate: Gate) -> Table:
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
