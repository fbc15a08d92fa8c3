"""``tutee train``."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import tutee
from tutee.api.run import Run
from tutee.cli.opening import add_training_flags, command_for, show_page
from tutee.cli.parsing import Parser, clean_output, command_line, print_json
from tutee.errors import InputError
from tutee.runs.interruption import Interrupted
from tutee.runs.record import Options, counted


def run(arguments: Sequence[str]) -> None:
    parser = Parser("train", "TASK [--method M] [--seed N] [--steps N] [--out DIR] [settings]")
    parser.add_argument("--out", metavar="DIR", help="a new folder for the run (default: the next under runs/)")
    add_closing_flags(parser)
    with resumable(), clean_output(arguments):
        task = add_training_flags(parser, arguments, Options())
        given: dict[str, Any] = parser.read(arguments, "task") | {"task": task}
        wants_page, wants_json = given.pop("open", False), given.pop("json", False)
        finished = tutee.train(**given)
    close(finished, wants_page, wants_json)


def add_closing_flags(parser: Parser) -> None:
    parser.add_argument("--open", action="store_true", help="open the report in a browser at the end")
    parser.add_argument("--json", action="store_true", help="print the evaluation as one JSON object")


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        record = Run(stop.path).record
        print(f"Interrupted, and saved at {counted(record.done, record.unit)}. To go on:", file=sys.stderr)
        print(f"  {command_for('resume', stop.path, record)}", file=sys.stderr)
        raise


def close(finished: Run, wants_page: bool, wants_json: bool) -> None:
    """The result, and the commands that a user may want next."""
    best = finished.best
    if wants_json:
        print_json(_summary(finished) | ({"best": _summary(best)} if best else {}))
        return
    print(finished.evaluation)
    if remark := finished.best_remark():
        print(remark)
    if finished.folder.page.exists():
        show_page(finished.folder.page, wants_page)
    print("Next:")
    for command in ("eval", "play") if _draws(finished) else ("eval",):
        print(f"  {command_for(command, finished.path, finished.record)}")
    if finished.exports:
        print(f"  {command_line('tutee', 'export', finished.path, '--out', finished.path / 'policy.onnx')}")


def _summary(run: Run) -> dict[str, Any]:
    return (run.evaluation.summary() if run.evaluation else {}) | {"run": str(run.path)}


def _draws(finished: Run) -> bool:
    try:
        return type(finished.task()).replay is not tutee.Task.replay
    except InputError:  # The user's own task, which was not named again.
        return True
