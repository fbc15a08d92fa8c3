"""The flags of the commands in which a person works an arm in the browser."""

from collections.abc import Sequence

from tutee.api.resolving import find_task
from tutee.cli.parsing import Parser
from tutee.views.live import Viewer


def add_viewer_and_task(parser: Parser, arguments: Sequence[str]) -> None:
    """The viewer's flags, and those of the task that the arguments name."""
    parser.add_settings("browser", Viewer())
    named = parser.peek(arguments).get("task")
    if isinstance(named, str):
        parser.add_settings(f"task {named}", find_task(named).value)
