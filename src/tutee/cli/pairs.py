"""``tutee pairs``."""

from collections.abc import Sequence

from tutee.api.frames import Pairing, pairs
from tutee.cli.opening import add_source_flags
from tutee.cli.parsing import Parser


def run(arguments: Sequence[str]) -> None:
    parser = Parser("pairs", "SOURCE --frames N --out DIR [task settings]")
    parser.add_settings("dataset", Pairing())
    add_source_flags(parser, arguments, "a task with a camera, or a run to move its robot")
    path = pairs(**parser.read(arguments, "source", "--out"))
    print(f"Wrote {path}: PNG files of the same names in random, canonical and depth.")
