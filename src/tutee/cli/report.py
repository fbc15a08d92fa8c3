"""``tutee report``."""

from collections.abc import Sequence

import tutee
from tutee.cli.opening import show_page
from tutee.cli.parsing import Parser


def run(arguments: Sequence[str]) -> None:
    parser = Parser("report", "RUN... [--out FILE.html] [--open]")
    parser.add_argument("run", nargs="*", metavar="RUN", help="a run, a sweep, or several to compare")
    parser.add_argument("--out", metavar="FILE.html", help="default: report.html in the folder, or comparison.html")
    parser.add_argument("--task", metavar="TASK", help="your own task, if the run has not drawn its pictures yet")
    parser.add_argument("--method", help="likewise, your own method, if what it learned runs its code")
    parser.add_argument("--open", action="store_true", help="open the page in a browser")
    given = parser.read(arguments, "run")
    own = {name: given[name] for name in ("task", "method") if name in given}
    sources = [tutee.Run(path, **own) if own else path for path in given["run"]]
    show_page(tutee.report(*sources, out=given.get("out")), given.get("open", False))
