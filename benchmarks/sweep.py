"""A sweep against the same runs in a row, and its cost with many cells: ``python benchmarks/sweep.py``."""

import argparse
import json
import shutil
import tempfile
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import psutil
from commands import command

import tutee


def against_a_row(scratch, options):
    command("sweep", "toss", "--seeds", "1", "--steps", "2048", "--out", f"{scratch}/warm")
    command("train", "toss", "--steps", "2048", "--no-report", "--out", f"{scratch}/warm-too")
    psutil.cpu_percent(percpu=True)
    together = command("sweep", "toss", "--seeds", "8", "--out", f"{scratch}/sweep")
    busy = psutil.cpu_percent(percpu=True)
    print(f"eight seeds as a sweep: {together:.1f} s, cores {busy}% busy", flush=True)
    apart = [command("train", "toss", "--seed", seed, "--out", f"{scratch}/{seed}") for seed in range(options.commands)]
    row = 8 * sum(apart) / len(apart)
    print(f"eight commands in a row, from timing {len(apart)}: {row:.1f} s, {row / together:.2f}× as long")


def many_cells(scratch, _):
    """Plan and report sweeps whose cells are copies of one finished run."""
    source = tutee.train("toss", steps=100_000, out=f"{scratch}/source", report=False, progress=False).path
    for groups in (25, 50, 100, 200):
        out, grid = Path(scratch, str(groups)), {"epochs": list(range(1, groups + 1))}
        with mock.patch("tutee.sweeps.sweeping._train_missing"):
            sweep = tutee.sweep("toss", out=out, seeds=10, vary=grid, progress=False)
        for cell in sweep.cells:
            shutil.copytree(source, cell.path, ignore=shutil.ignore_patterns("*.safetensors"))
            record = json.loads((source / "run.json").read_text())
            record["options"]["seed"] = cell.seed
            (cell.path / "run.json").write_text(json.dumps(record))
        began = time.process_time()
        tutee.sweep("toss", out=out, seeds=10, vary=grid, progress=False)
        seconds = time.process_time() - began
        tracemalloc.start()
        tutee.sweep("toss", out=out, seeds=10, vary=grid, progress=False)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{10 * groups:5} cells planned and reported in {seconds:.1f} CPU s and {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    parts = {"row": against_a_row, "cells": many_cells}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--commands", type=int, default=8, help="how many of the eight single commands to time")
    options = parser.parse_args()
    for part in [parts[options.only]] if options.only else parts.values():
        with tempfile.TemporaryDirectory() as folder:
            part(folder, options)
