"""Tables as terminal text, CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import math
import re
from typing import Any

from tutee.figures import Metric, Table
from tutee.statistics import Estimate, number, percent

_LATEX = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {
        "−": "$-$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
        "λ": r"$\lambda$",
        "θ": r"$\theta$",
    }
)


def cell(value: Any) -> str:
    """One cell as a line of text."""
    if value is None:
        return ""
    return number(value) if isinstance(value, float) else " ".join(str(value).split())


def parts(value: Any, metric: Metric | None) -> tuple[str, str]:
    """One cell for a page: its value, and any interval. A share is a percentage there."""
    written = percent if metric and metric.share else number
    if isinstance(value, Estimate):
        has_interval = not math.isnan(value.low) and value.low != value.high
        return written(value.mean), f"[{written(value.low)}, {written(value.high)}]" * has_interval
    return written(value) if isinstance(value, float) else cell(value), ""


def labels(table: Table) -> list[str]:
    """The header, with the units. CSV goes without them, so that a program finds a column by its metric's name."""
    return [table.metrics.get(name, Metric()).label(name) for name in table.header]


def _cells(table: Table) -> list[list[str]]:
    return [[cell(value) for value in row] for row in (labels(table), *table.rows)]


def as_text(table: Table) -> str:
    rows = _cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([table.title, *lines, table.caption]).strip()


def as_csv(table: Table) -> str:
    """Numbers keep every digit, and an estimate takes three columns."""
    wide = [any(isinstance(row[index], Estimate) for row in table.rows) for index in range(len(table.header))]

    def spread(value: Any, is_wide: bool) -> list[Any]:
        pieces = list(value) if isinstance(value, Estimate) else [value, None, None] if is_wide else [value]
        return [None if isinstance(piece, float) and math.isnan(piece) else piece for piece in pieces]

    def inert(value: Any) -> Any:
        # A spreadsheet runs text that begins as a formula does.
        return "'" + value if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    header = [
        [name, f"{name} low", f"{name} high"][: 3 if w else 1] for name, w in zip(table.header, wide, strict=True)
    ]
    out = io.StringIO()
    for row in (header, *(map(spread, row, wide) for row in table.rows)):
        csv.writer(out).writerow(inert(piece) for pieces in row for piece in pieces)
    return out.getvalue()


def as_markdown(table: Table) -> str:
    def escaped(value: Any) -> str:
        return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", cell(value)) if isinstance(value, str) else cell(value)

    header, *rows = ("| " + " | ".join(map(escaped, row)) + " |" for row in (labels(table), *table.rows))
    return "\n".join([header, "|" + "---|" * len(table.header), *rows]) + "\n"


def as_latex(table: Table) -> str:
    header, *rows = (" & ".join(text.translate(_LATEX) for text in row) + r" \\" for row in _cells(table))
    opening = r"\begin{tabular}{l" + "r" * (len(table.header) - 1) + "}"
    return "\n".join([opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]) + "\n"


def files(table: Table) -> dict[str, bytes]:
    """The table in each format, by file name."""
    stem = re.sub(r"[^a-z0-9]+", "-", table.title.lower()).strip("-")[:80] or "table"
    return {
        f"{stem}.csv": as_csv(table).encode("utf-8-sig"),
        f"{stem}.md": as_markdown(table).encode(),
        f"{stem}.tex": as_latex(table).encode(),
    }
