"""``tutee translate``."""

from collections.abc import Sequence

from tutee.api.frames import translate
from tutee.cli.parsing import Parser


def run(arguments: Sequence[str]) -> None:
    parser = Parser("translate", "RUN FRAME... --out DIR [--fit]")
    parser.add_argument("run", nargs="?", metavar="RUN", help="the folder of a run of --method rcan")
    parser.add_argument("frames", nargs="*", metavar="FRAME", help="PNG or JPEG files, or folders of them")
    parser.add_argument("--out", metavar="DIR", help="a new folder for the canonical images and their depth")
    parser.add_argument("--fit", action="store_true", help="crop frames to their central square, and scale them")
    given = parser.read(arguments, "run", "frames", "--out")
    count = len(translate(**given))
    print(f"Wrote {count:,} canonical image{'s' * (count != 1)}, with depth in millimetres, to {given['out']}")
