"""What the commands that take a task, or a finished run, have in common."""

import os
import sys
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutee.api.planning import GIVEN_IN_PYTHON, RunPlan, read_config, require_cores, require_own_setting
from tutee.api.resolving import find_task
from tutee.api.run import Run
from tutee.cli.parsing import Parser, command_line
from tutee.runs.record import Options, Record
from tutee.settings import declared

OWN_POLICY, MATCH = "own policy", "matched parts"
"""Where --policy and --match are kept, apart from any setting of a task."""
OWN_TASK = "your own task again, as file.py:name; a run folder never chooses code to import"


def add_training_flags(
    parser: Parser, arguments: Sequence[str], options: Options, method: str | None = None, trains_here: bool = True
) -> Any:
    """The task, the method, and the flags of both. The task comes first, since it decides the others.

    Gives the task as found, or None if none was named.
    """
    parser.add_argument(
        "task", nargs="?", metavar="TASK", help="a name from `tutee list`, a Gymnasium id, or file.py:name"
    )
    parser.add_argument("--method", help="a name from `tutee list`, or file.py:name (default: the task's own)")
    parser.add_argument("--config", metavar="FILE.toml", help="settings from a file; flags outrank it")
    parser.add_settings("run", options)
    given = parser.peek(arguments)
    if trains_here:
        threads = Options(threads=given.get("threads")).threads
        require_cores("threads", threads)
        limit_threads(threads)
    if not isinstance(given.get("task"), str):
        parser.epilog = f"Each task and method has flags of its own: see `{parser.prog} toss --help`."
        return None
    from_file = read_config(given["config"]) if "config" in given else {}
    task = find_task(given["task"])
    parser.add_settings(f"task {task.name}", task.value)
    # The task's settings decide which of the method's defaults are shown.
    chosen = {k: v for k, v in (from_file | parser.peek(arguments)).items() if k in declared(type(task.value))}
    found = RunPlan.make(task, method or given.get("method", from_file.get("method")), chosen).method
    parser.add_settings(f"method {found.name}", found.value, task.value)
    for flag in parser.unknown_flags(arguments):
        require_own_setting(flag.removeprefix("--").replace("-", "_"), task, found.name)
    return task


def limit_threads(threads: int | None) -> None:
    """XLA fixes its number of threads when it starts, so this must come before any computation."""
    if threads is not None:
        from tutee.sweeps.workers import thread_limits

        os.environ.update(thread_limits(threads))


def open_run(parser: Parser, arguments: Sequence[str]) -> tuple[Run, dict[str, Any]]:
    """The run named on the command line, and every other value, the flags of its task included."""
    # One episode at a time is several times slower on a GPU, which JAX would take if it found one.
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's folder")
    parser.add_argument("--task", metavar="TASK", help=f"a simulator for a policy from logs; or {OWN_TASK}")
    parser.add_argument(
        "--match",
        dest=MATCH,
        metavar="A=B,…",
        help="the policy's part A is the task's B, B[0:3] or B+C, if not by name",
    )
    parser.add_argument("--method", help="your own method again, if what it learned runs its code")
    early = parser.peek(arguments)
    if isinstance(early.get("run"), str):
        run = Run(early["run"], early.get("task"), early.get("method"), early.get(MATCH))
        parser.add_settings("the task, to test another condition", run.task())
    given = parser.read(arguments, "run")
    return run, {name: value for name, value in given.items() if name not in ("run", "task", "method", MATCH)}


def add_policy_flag(parser: Parser) -> None:
    parser.add_argument("--policy", dest=OWN_POLICY, metavar="FILE.py:NAME", help="your own function acts instead")


def add_source_flags(parser: Parser, arguments: Sequence[str], help: str) -> Any:
    """The flags of a command that writes a dataset from a task or a run. Gives the task as found, if one is named."""
    from tutee.api.recording import find_source

    parser.add_argument("source", nargs="?", metavar="SOURCE", help=help)
    parser.add_argument("--out", metavar="DIR", help="a new folder for the dataset")
    parser.add_argument("--task", metavar="TASK", help=OWN_TASK)
    early = parser.peek(arguments)
    if not isinstance(early.get("source"), str):
        return None
    found, _ = find_source(early["source"], early.get("task"))
    parser.add_settings(f"task {found.name}", found.value)
    return found


def command_for(command: str, path: Path, record: Record, *more: str) -> str:
    """A command on a run, with the user's own code named again where it is needed."""
    parts = {"--task": record.task, "--method": record.method}
    # An id with a namespace is registered by its own package, which is code too.
    foreign = {flag: part for flag, part in parts.items() if part.origin == "user" or "/" in part.name}
    own = [word for flag, part in foreign.items() for word in (flag, part.address)]
    network = record.method.settings.get("network")
    if command == "resume" and isinstance(network, str):
        own += ["--network", "FILE.py:NAME" if network == GIVEN_IN_PYTHON else network]
    return command_line("tutee", command, f"./{path}" if str(path).startswith("-") else path, *own, *more)


def show_page(path: Path, wanted: bool) -> None:
    print(f"Report: {path}")
    if wanted and sys.stdout.isatty():
        webbrowser.open(path.absolute().as_uri())
