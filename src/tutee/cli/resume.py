"""``tutee resume``."""

from collections.abc import Sequence

import tutee
from tutee.cli.opening import OWN_TASK, limit_threads
from tutee.cli.parsing import Parser
from tutee.cli.train import close, resumable


def run(arguments: Sequence[str]) -> None:
    parser = Parser("resume", "RUN [--task TASK] [--method M]")
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's folder")
    parser.add_argument("--task", metavar="TASK", help=OWN_TASK)
    parser.add_argument("--method", help="likewise, your own method")
    parser.add_argument("--network", metavar="FILE.py:NAME", help="likewise, your own network")
    given = parser.read(arguments, "run")
    limit_threads(tutee.Run(given["run"]).record.options["threads"])
    with resumable():
        close(tutee.resume(given.pop("run"), **given))
