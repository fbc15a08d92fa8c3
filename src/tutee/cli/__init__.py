"""The command line. Each command is one module that parses, calls the API and prints."""

import io
import os
import sys
from collections.abc import Sequence

import platformdirs

from tutee import __version__, catalog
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
        _prepare_process()
    try:
        catalog.find("command", words[0])(words[1:])
    except TuteeError as error:
        print(f"tutee: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:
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


def _prepare_process() -> None:
    """Process-wide choices, which the library leaves alone. JAX reads these when it is imported."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Help and tables use Greek letters, which a Windows pipe cannot encode.
        sys.stdout.reconfigure(errors="replace")
    # As with `python -m`, module:name finds modules in the working directory.
    sys.path.append("")
    cache = os.environ.get("TUTEE_CACHE") or platformdirs.user_cache_dir("tutee")
    if cache == "off":
        return
    try:
        os.makedirs(cache, exist_ok=True)  # noqa: PTH103
    except OSError:
        return
    if os.access(cache, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
