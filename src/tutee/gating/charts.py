"""A gate's part of the report: how its trials went, and what it chose in each state."""

import numpy as np

from tutee.figures import Figure, Table
from tutee.gating.gate import Gate
from tutee.gating.results import ENDS, columns, label, quartiles

MOST_SHOWN_STATES = 500


def learning_figures(gate: Gate, metric: str = "return") -> list[Figure]:
    """One metric's quartiles, and what was chosen in each state. Every report draws the metrics' curves itself."""
    metrics = columns(gate.history.outcomes)
    if not metrics:
        return []
    values = metrics[metric]
    failed = ~metrics["success"] if "success" in metrics else np.zeros(len(values), bool)
    word = "unfinished" if metric == "length" else "failed"
    caption = "An unfinished trial counts at the horizon." if failed.any() and metric == "length" else ""
    parts = {"first ten": slice(ENDS), "last ten": slice(-ENDS, None)} if len(values) > ENDS else {}
    rows = [
        [name, *quartiles(values[part]), f"{failed[part].sum()} of {len(values[part])}"]
        for name, part in (parts | {"all": slice(None)}).items()
    ]
    header = ["trials", "median", "first quartile", "third quartile", word]
    return [Table(f"Quartiles of the trials' {metric}", header, rows, caption), _choices(gate)]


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
