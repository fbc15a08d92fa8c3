"""``tutee resume``."""

from collections.abc import Sequence

import tutee
from tutee.cli.opening import OWN_TASK, limit_threads
from tutee.cli.parsing import Parser, clean_output
from tutee.cli.train import add_closing_flags, close, resumable


def run(arguments: Sequence[str]) -> None:
    parser = Parser("resume", "RUN [--steps N] [--task TASK] [--method M]")
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's folder")
    parser.add_argument("--steps", metavar="N", help="a larger budget to go on to, which counts the steps so far")
    parser.add_argument("--task", metavar="TASK", help=OWN_TASK)
    parser.add_argument("--method", help="likewise, your own method")
    parser.add_argument("--network", metavar="FILE.py:NAME", help="likewise, your own network")
    add_closing_flags(parser)
    given = parser.read(arguments, "run")
    wants_page, wants_json = given.pop("open", False), given.pop("json", False)
    limit_threads(tutee.Run(given["run"]).record.options["threads"])
    with resumable(), clean_output(arguments):
        finished = tutee.resume(given.pop("run"), **given)
    close(finished, wants_page, wants_json)
