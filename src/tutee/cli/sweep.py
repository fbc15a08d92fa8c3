"""``tutee sweep``."""

import sys
from collections.abc import Sequence
from typing import Any

import tutee
from tutee.cli.opening import add_training_flags, show_page
from tutee.cli.parsing import Parser
from tutee.errors import InputError, RunError
from tutee.runs.record import Options
from tutee.sweeps.sweeping import SweepSettings
from tutee.sweeps.workers import Halt
from tutee.views.tables import as_text


def run(arguments: Sequence[str]) -> None:
    parser = Parser("sweep", "TASK --seeds N [--vary KEY=A,B] [--scheduler ADDRESS] --out DIR [settings]")
    parser.add_argument("--out", metavar="DIR", help="the sweep's folder; repeat the command to finish it")
    parser.add_argument(
        "--vary",
        action="append",
        metavar="KEY=A,B",
        help="values of a setting, or of method; may be repeated",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to train on")
    parser.add_argument("--open", action="store_true", help="open the report in a browser at the end")
    parser.add_settings("sweep", SweepSettings())
    grid = _grid(parser.peek(arguments).get("vary", []))
    add_training_flags(
        parser, arguments, Options(threads=1, report=False), grid.get("method", [None])[0], trains_here=False
    )
    given: dict[str, Any] = parser.read(arguments, "task", "--out") | {"vary": grid}
    wants_page = given.pop("open", False)
    try:
        result = tutee.sweep(**given)
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise
    except Halt:
        _show(tutee.Sweep.open(given["out"]), wants_page)
        raise
    _show(result, wants_page)
    if result.unfinished:
        raise RunError(f"{len(result.unfinished)} of {len(result.cells)} runs failed. The same command retries them.")


def _show(result: "tutee.Sweep", wants_page: bool) -> None:
    print(as_text(result.table()))
    show_page(result.path / "report.html", wants_page)


def _grid(entries: Sequence[str]) -> dict[str, list[str]]:
    grid = {}
    for entry in entries:
        key, _, values = (part.strip() for part in entry.partition("="))
        if not values or key in grid:
            raise InputError(f"Write --vary KEY=A,B once for each setting, unlike {entry!r}.")
        grid[key] = [value.strip() for value in values.split(",")]
    return grid
