"""``tutee teach``."""

from collections.abc import Sequence

from tutee.api.resolving import find_task
from tutee.cli.parsing import Parser
from tutee.teaching.lessons import Teaching, teach
from tutee.views.live import Viewer


def run(arguments: Sequence[str]) -> None:
    parser = Parser("teach", "TASK [--method M | --run RUN] [--participant LABEL] [--arm ADDRESS] [settings]")
    parser.add_argument("task", nargs="?", metavar="TASK", help="panda, or your own ArmTask as file.py:name")
    parser.add_argument("--method", help="the rule, which is trained once if it needs that (default: the task's own)")
    parser.add_argument("--run", metavar="RUN", help="use the rule of a trained run")
    parser.add_argument("--arm", metavar="ADDRESS", help="move the real Franka at this address, not a simulated arm")
    parser.add_argument("--replay", metavar="LESSON", help="put a lesson's corrections through the rule instead")
    parser.add_argument("--out", metavar="DIR", help="a new folder for the lesson (default: under lessons/)")
    parser.add_settings("lesson", Teaching())
    parser.add_settings("browser", Viewer())
    named = parser.peek(arguments).get("task")
    if isinstance(named, str):
        parser.add_settings(f"task {named}", find_task(named).value)
    teach(**parser.read(arguments, "task"))
