"""The command line. Each command is one module that parses, calls the API and prints."""

import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from tutee import __version__, catalog
from tutee.cli import process
from tutee.errors import InputError, TuteeError


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 when done, 1 for a failed run, 2 for unusable input and 130 when interrupted."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] in ("-h", "--help", "help"):
        print(_overview())
        return 0
    if words[0] == "--version":
        print(f"tutee {__version__}")
        return 0
    if arguments is None:
        process.prepare()
    try:
        catalog.find("command", words[0])(words[1:])
    except TuteeError as error:
        print(f"tutee: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError as error:
        if not Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(Path(__file__).parents[1]):
            raise  # The user's own pipe, such as the link to a robot.
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0


def _overview() -> str:
    commands = [f"  {name:10} {entry.about}" for name, entry in catalog.entries("command").items()]
    closing = "Start with `tutee train toss`. `tutee COMMAND --help` gives a command's flags."
    return "\n".join(
        ["usage: tutee COMMAND ...", "", "Teach robots in seconds on a laptop.", "", *commands, "", closing]
    )
