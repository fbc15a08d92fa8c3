"""How long each command takes, from a fresh process: ``python benchmarks/commands.py [--robot FILE] [--data PATH]``.

Each task trains with its defaults and an empty compilation cache, and writes its report. The other commands then take
the run of ``walk``, and that of ``logs`` if there is one.
"""

import argparse
import os
import tempfile
from pathlib import Path

from toss import command

import tutee

TASKS = ("toss", "reach", "lift", "tabletop", "panda", "obstacle", "follow", "navigate", "walk")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--robot", help="for walk")
    parser.add_argument("--data", help="a dataset, for logs")
    given = parser.parse_args()
    flags = {"walk": ["--robot", given.robot] if given.robot else [], "logs": ["--data", given.data]}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TUTEE_CACHE"] = f"{scratch}/cache"
        show("--help", command("--help"))
        for task in [*given.tasks, *["logs"] * bool(given.data)]:
            run = Path(scratch, task)
            spent = command("train", task, *flags.get(task, []), "--seed", "100", "--out", str(run))
            name, score = next(iter(tutee.Run(run).evaluation.metrics.items()))
            show(f"train {task}", spent, f"{name} {score}")
            if task in ("walk", "logs"):
                (run / "figures.json").unlink()
                others = [["eval"], ["report"], ["export", "--out", f"{run}.onnx"], ["resume"]]
                for verb, *words in others + [["play", "--video", f"{run}.webp"]] * (task == "walk"):
                    show(f"  {verb}", command(verb, str(run), *words))


def show(name: str, spent: tuple[float, float], result: str = "") -> None:
    print(f"{name:16} {spent[0]:6.1f} s {spent[1]:6.0f} MB  {result}", flush=True)


if __name__ == "__main__":
    main()
