"""What every method shares, on the toss and on a run ten times its size: ``python benchmarks/commands.py``."""

import contextlib
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tutee
from tutee.runs import storage

TRAINED = Path(__file__).resolve().parents[1] / "tests" / "core" / "stored" / "toss-ppo"
fresh = map("file-{}".format, itertools.count())


def seconds(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(*words) -> float:
    whole = [sys.executable, "-m", "tutee", *map(str, words)]
    return seconds(lambda: subprocess.run(whole, check=True, capture_output=True))


def scaled(size: int) -> dict[str, tuple[float, float]]:
    """Seconds for a whole command, and for the same call in a Python that has made it before."""
    words = "--steps", 1, "--init", TRAINED, "--episodes", 1000 * size, "--no-report", "--out"
    path = Path(next(fresh))
    command("train", "toss", *words, path)
    run = tutee.Run(path)
    rows = tutee.Run(TRAINED).metrics * size
    run.folder.write_metrics([row | {"step": 2048 * step} for step, row in enumerate(rows, start=1)])

    def unfinished() -> Path:
        copy = Path(shutil.copytree(path, next(fresh)))
        (copy / "evaluation.json").unlink()
        return copy

    def undrawn() -> Path:
        (path / "figures.json").unlink(missing_ok=True)
        return path

    return {
        f"eval, {1000 * size:,} episodes": (command("eval", path), seconds(run.evaluate)),
        "resume at the last step, and evaluate": (
            command("resume", unfinished()),
            seconds(lambda: tutee.resume(unfinished(), progress=False)),
        ),
        "report, with its replay": (command("report", undrawn()), seconds(lambda: tutee.report(undrawn()))),
        "report again": (command("report", path), seconds(run.report)),
        f"play --video, {3 * size} episodes": (
            command("play", path, "--episodes", 3 * size, "--video", f"{next(fresh)}.webp"),
            seconds(lambda: run.video(f"{next(fresh)}.webp", 3 * size)),
        ),
        "export": (command("export", path, "--out", "a.onnx"), seconds(lambda: run.export("a.onnx"))),
    }


def checkpoint(megabytes: int) -> None:
    arrays = {str(part): np.random.default_rng(part).random(megabytes * 25_000, np.float32) for part in range(10)}
    path = Path(f"{next(fresh)}.safetensors")
    saving, reading = (
        seconds(lambda: storage.write_arrays(path, arrays, {})),
        seconds(lambda: storage.read_arrays(path)),
    )
    print(f"a checkpoint of {megabytes} MB: saved in {saving:.3f} s, read in {reading:.3f} s")


def main() -> None:
    warm = tutee.train("toss", steps=1, init=TRAINED, episodes=2, progress=False)
    warm.export("a.onnx")
    command("train", "toss", "--steps", 1, "--init", TRAINED, "--episodes", 2, "--no-report")
    for words in ("--help", "list", "train toss --help"):
        print(f"tutee {words}: {min(command(*words.split()) for _ in range(3)):.2f} s")
    print(f"tutee train toss, all but the training: {command('train', 'toss', '--steps', 1, '--init', TRAINED):.2f} s")
    for size in (1, 10):
        print(f"\n{f'{size} × the toss':40} command  Python")
        for name, (whole, called) in scaled(size).items():
            print(f"{name:40} {whole:7.2f} {called:7.2f}", flush=True)
        checkpoint(30 * size)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
