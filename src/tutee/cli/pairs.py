"""``tutee pairs``."""

from collections.abc import Sequence

from tutee.api.frames import Pairing, pairs
from tutee.api.recording import find_source
from tutee.cli.opening import OWN_TASK
from tutee.cli.parsing import Parser


def run(arguments: Sequence[str]) -> None:
    parser = Parser("pairs", "SOURCE --frames N --out DIR [task settings]")
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="a task with a camera, or a run to move its robot")
    parser.add_argument("--out", metavar="DIR", help="a new folder for the dataset")
    parser.add_argument("--task", metavar="TASK", help=OWN_TASK)
    parser.add_settings("dataset", Pairing())
    early = parser.peek(arguments)
    if isinstance(early.get("source"), str):
        found, _ = find_source(early["source"], early.get("task"))
        parser.add_settings(f"task {found.name}", found.value)
    path = pairs(**parser.read(arguments, "source", "--out"))
    print(f"Wrote {path}: PNG files of the same names in random, canonical and depth.")
