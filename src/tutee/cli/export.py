"""``tutee export``."""

from collections.abc import Sequence

import tutee
from tutee.cli.parsing import Parser


def run(arguments: Sequence[str]) -> None:
    parser = Parser("export", "RUN --out FILE.onnx")
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's folder")
    parser.add_argument("--out", metavar="FILE.onnx", help="the file to write")
    given = parser.read(arguments, "run", "--out")
    path = tutee.Run(given["run"]).export(given["out"])
    print(f"Wrote {path}: from a float32 [batch, observation] to the action. Its metadata describes both.")
