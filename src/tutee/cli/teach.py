"""``tutee teach``."""

from collections.abc import Sequence

from tutee.cli.browsing import add_viewer_and_task
from tutee.cli.parsing import Parser
from tutee.teaching.lessons import Teaching, teach


def run(arguments: Sequence[str]) -> None:
    # A robot needs no task of its own, since the built-in one is scaled to it.
    trial = _parser(["panda"]).peek(arguments)
    if "robot" in trial and "task" not in trial:
        arguments = ["panda", *arguments]
    teach(**_parser(arguments).read(arguments, "task"))


def _parser(arguments: Sequence[str]) -> Parser:
    parser = Parser("teach", "TASK [--robot FILE | --arm ADDRESS] [--method M | --run RUN] [--scripted] [settings]")
    parser.add_argument("task", nargs="?", metavar="TASK", help="panda, or your own ArmTask as file.py:name")
    parser.add_argument("--method", help="the rule, which is trained once if it needs that (default: the task's own)")
    parser.add_argument("--run", metavar="RUN", help="use the rule of a trained run")
    parser.add_argument("--arm", metavar="ADDRESS", help="move the real Franka at this address, not a simulated arm")
    parser.add_argument("--replay", metavar="LESSON", help="put a lesson's corrections through the rule instead")
    parser.add_argument("--out", metavar="DIR", help="a new folder for the lesson (default: under lessons/)")
    parser.add_argument("--robot", metavar="PATH", help="simulate the arm in this URDF or MJCF, not a Panda")
    parser.add_settings("lesson", Teaching())
    add_viewer_and_task(parser, arguments)
    return parser
