"""``tutee demonstrate``."""

from collections.abc import Sequence
from pathlib import Path

from tutee.api.planning import GIVEN_IN_PYTHON
from tutee.api.run import Run
from tutee.cli.browsing import add_viewer_and_task
from tutee.cli.parsing import Parser
from tutee.cli.record import print_training
from tutee.data.settings import DEMONSTRATOR
from tutee.teaching.demonstrating import Demonstrating, demonstrate


def run(arguments: Sequence[str]) -> None:
    parser = Parser("demonstrate", "TASK --out DIR [--run RUN] [--episodes N] [task settings]")
    parser.add_argument("task", nargs="?", metavar="TASK", help="lift, or your own arm's task as file.py:name")
    parser.add_argument("--out", metavar="DIR", help="a folder for the episodes: new, or one to add to")
    parser.add_argument("--run", metavar="RUN", help="its policy drives, until you take over")
    parser.add_argument("--match", metavar="A=B,…", help="as for `tutee eval`, if that policy learned from logs")
    parser.add_settings("demonstrations", Demonstrating())
    add_viewer_and_task(parser, arguments)
    given = parser.read(arguments, "task", "--out")
    files, task, lens = demonstrate(**given)
    if not files:
        return
    method, earlier = "flow", list[str]()
    if "run" in given:
        record = Run(given["run"]).record
        method, settings = "sac" if record.method.name == "sac" else "flow", record.method.settings
        sources = settings.get("demos") or record.task.settings.get("data")
        if sources is None and "demos" in settings and task.demonstrator(task.environment(1)):
            sources = DEMONSTRATOR
        listed = sources if isinstance(sources, list) else [sources]
        earlier = [x for x in listed if x not in (None, "none", GIVEN_IN_PYTHON, str(Path(given["out"]).resolve()))]
    print_training(given["task"], task, lens and lens.resolution, method, ",".join([*earlier, given["out"]]))
