"""``tutee export``."""

from collections.abc import Sequence

import tutee
from tutee.cli.parsing import Parser


def run(arguments: Sequence[str]) -> None:
    parser = Parser("export", "RUN --out FILE.onnx")
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's folder")
    parser.add_argument("--out", metavar="FILE.onnx", help="the file to write")
    given = parser.read(arguments, "run", "--out")
    opened = tutee.Run(given["run"])
    path, size = opened.export(given["out"]), opened.learned().state_size
    print(f"Wrote {path}: from a float32 [batch, observation] to the action. Its metadata describes both.")
    if size:
        print(f"It also takes state, [batch, {size}]: zeros at an episode's start, and then its last next_state.")
