"""The command line. Each command is one module that parses, calls the API and prints."""

import importlib.util
import sys
from collections.abc import Sequence

from tutee import __version__, catalog, process
from tutee.cli import startup
from tutee.errors import InputError, RunError, TuteeError


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 when done, 1 for a failed run, 2 for unusable input and 130 when interrupted."""
    try:
        if arguments is None:
            startup.prepare()
        _run(list(sys.argv[1:] if arguments is None else arguments))
        if failure := process.lost_output():
            raise RunError(f"Cannot write the standard output: {failure.strerror}.")
    except (Exception, KeyboardInterrupt) as error:
        # Compiled code may answer an interruption with an error of its own.
        if isinstance(error, KeyboardInterrupt) or process.was_stopped.is_set():
            return 130
        if isinstance(error, ModuleNotFoundError) and _lacks_requirements():
            error = InputError(
                f"This command needs {error.name}, which an install that only runs policies lacks. "
                "In your clone of tutee, run: pip install ."
            )
        if not isinstance(error, TuteeError):
            raise
        print(f"tutee: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    finally:
        if arguments is None:
            process.ignore_signals()
    return 130 if process.was_stopped.is_set() else 0


def _run(words: list[str]) -> None:
    if not words or words[0] in ("-h", "--help", "help"):
        print(_overview())
    elif words[0] == "--version":
        print(f"tutee {__version__}")
    else:
        catalog.find("command", words[0])(words[1:])


def _lacks_requirements() -> bool:
    return importlib.util.find_spec("jax") is None


def _overview() -> str:
    commands = [f"  {name:10} {entry.about}" for name, entry in catalog.entries("command").items()]
    closing = "Start with `tutee train toss`. `tutee COMMAND --help` gives a command's flags."
    return "\n".join(
        ["usage: tutee COMMAND ...", "", "Teach robots in seconds on a laptop.", "", *commands, "", closing]
    )
