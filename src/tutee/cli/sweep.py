"""``tutee sweep``."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tutee
from tutee.cli.opening import add_training_flags, show_page
from tutee.cli.parsing import Parser
from tutee.errors import InputError, RunError
from tutee.runs.folder import MANIFEST
from tutee.runs.record import Options
from tutee.sweeps.comparison_page import search_verdict
from tutee.sweeps.sweeping import SweepSettings
from tutee.sweeps.workers import Halt
from tutee.views.tables import as_text


def run(arguments: Sequence[str]) -> None:
    parser = Parser("sweep", "TASK --seeds N [--vary KEY=A,B | --search KEY=LOW..HIGH] --out DIR [settings]")
    parser.add_argument("--out", metavar="DIR", help="the sweep's folder; repeat the command to finish it")
    parser.add_argument(
        "--vary",
        action="append",
        metavar="KEY=A,B",
        help="values of a setting, or of method; may be repeated",
    )
    parser.add_argument(
        "--search",
        action="append",
        metavar="KEY=LOW..HIGH",
        help="a setting's range, or its choices as A,B,C, in which to look for the best; may be repeated",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to train on")
    parser.add_argument("--open", action="store_true", help="open the report in a browser at the end")
    parser.add_settings("sweep", SweepSettings())
    early = parser.peek(arguments)
    ranges, listed = _entries(early, "search", "LOW..HIGH"), _entries(early, "vary", "A,B")
    grid = {key: [value.strip() for value in values.split(",")] for key, values in listed.items()}
    add_training_flags(
        parser, arguments, Options(threads=1, report=False), grid.get("method", [None])[0], trains_here=False
    )
    given: dict[str, Any] = parser.read(arguments, "task", "--out") | {"vary": grid, "search": ranges}
    wants_page = given.pop("open", False)
    try:
        result = tutee.sweep(**given)
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise
    except Halt:
        if Path(given["out"], MANIFEST).exists():
            _show(tutee.Sweep.open(given["out"]), wants_page)
        raise
    _show(result, wants_page)
    if result.unfinished:
        raise RunError(f"{len(result.unfinished)} of {len(result.cells)} runs failed. The same command retries them.")


def _show(result: "tutee.Sweep", wants_page: bool) -> None:
    print(as_text(result.table()))
    if verdict := search_verdict(result):
        print(f"{verdict.title}. {verdict.text}")
    show_page(result.path / "report.html", wants_page)


def _entries(given: Mapping[str, Sequence[str]], flag: str, form: str) -> dict[str, str]:
    entries = {}
    for entry in given.get(flag, []):
        key, _, values = (part.strip() for part in entry.partition("="))
        if not values or key in entries:
            raise InputError(f"Write --{flag} KEY={form} once for each setting, unlike {entry!r}.")
        entries[key] = values
    return entries
