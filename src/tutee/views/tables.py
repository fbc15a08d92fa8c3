"""Tables as terminal text, CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import math
import re
from typing import Any

from tutee.figures import Table
from tutee.statistics import Estimate, number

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


def _cells(table: Table) -> list[list[str]]:
    return [[cell(value) for value in row] for row in (table.header, *table.rows)]


def as_text(table: Table) -> str:
    rows = _cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([table.title, *lines, table.caption]).strip()


def as_csv(table: Table) -> str:
    """Numbers keep every digit, and an estimate takes three columns."""
    wide = [any(isinstance(row[index], Estimate) for row in table.rows) for index in range(len(table.header))]

    def spread(value: Any, is_wide: bool) -> list[Any]:
        parts = list(value) if isinstance(value, Estimate) else [value, None, None] if is_wide else [value]
        return [None if isinstance(part, float) and math.isnan(part) else part for part in parts]

    def inert(value: Any) -> Any:
        # A spreadsheet runs text that begins as a formula does.
        return "'" + value if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    header = [
        [name, f"{name} low", f"{name} high"][: 3 if w else 1] for name, w in zip(table.header, wide, strict=True)
    ]
    out = io.StringIO()
    for row in (header, *(map(spread, row, wide) for row in table.rows)):
        csv.writer(out).writerow(inert(part) for parts in row for part in parts)
    return out.getvalue()


def as_markdown(table: Table) -> str:
    def escaped(value: Any) -> str:
        return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", cell(value)) if isinstance(value, str) else cell(value)

    header, *rows = ("| " + " | ".join(map(escaped, row)) + " |" for row in (table.header, *table.rows))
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
