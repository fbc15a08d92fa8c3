"""Speed of learning from corrections: python benchmarks/corrections.py [training | loop]

``training`` times each default `tutee train` as a user meets it: a new process and an empty compilation cache,
with the closing evaluation and the report. ``loop`` times a learner's calls.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

import tutee

TRAININGS = ("tabletop", "highway", "panda", "panda --goal 2")


def training(*chosen: str) -> None:
    for words in chosen or [*TRAININGS, *(f"{words} --method strol" for words in TRAININGS)]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "tutee", "train", *words.split(), "--out", f"{folder}/run"]
            began = time.perf_counter()
            subprocess.run(command, env=os.environ | {"TUTEE_CACHE": "off"}, check=True, capture_output=True)
            whole, learning = time.perf_counter() - began, sum(tutee.Run(f"{folder}/run").record.seconds.values())
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
        print(f"{words:32} training {learning:5.1f} s   command {whole:5.1f} s   peak so far {peak:.2f} GB", flush=True)


def microseconds(call, rows) -> str:
    times = []
    for row in rows:
        began = time.perf_counter()
        call(*row)
        times.append(1e6 * (time.perf_counter() - began))
    return "{:6.0f} µs (99%: {:5.0f})".format(*np.percentile(times, [50, 99]))


def loop() -> None:
    for name, settings in (("tabletop", {}), ("highway", {}), ("panda", {"goal": 2})):
        for method in ("recurrent", "strol", "mof", "bayes"):
            # A call costs the same however well the network is trained.
            brief = {"steps": 1} if method in ("recurrent", "strol") else {}
            with tempfile.TemporaryDirectory() as folder:
                quiet = {"episodes": 1, "report": False, "progress": False}
                learner = tutee.load(tutee.train(name, method, out=folder, **settings, **brief, **quiet))
            episodes = learner.task.episodes(200, seed=0)
            rows = list(zip(episodes.states[:, 0], episodes.actions[:, 0], strict=True)) * 5
            line = f"{name:9} {method:10} update {microseconds(learner.update, rows)}"
            if learner.problem.plans:

                def both(state, correction, learner=learner):
                    learner.update(state, correction)
                    learner.plan(state + correction)

                both(*rows[0])
                line += f"   with a new plan {microseconds(both, rows)}"
            print(line, flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] != ["loop"]:
        training(*sys.argv[2:])
    if sys.argv[1:2] != ["training"]:
        loop()
