"""Learning from corrections: python benchmarks/corrections.py [training [TASK…] | loop | untuned]

``training`` times `tutee train` as a user meets it, with the closing evaluation and the report: in a new process
with an empty compilation cache, and then again. ``loop`` times a learner's calls. ``untuned`` gives the regret on
two problems that no default was chosen on.
"""

import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import tutee
from tutee.corrections import CorrectionTask, Prior

HERE = Path(__file__).resolve()
UNTUNED = (f"{HERE.parents[1]}/examples/from_corrections.py:Filming", f"{HERE}:Wide")
CONDITIONS = ({}, {"noise": 0.5, "bias": 0.5}, {"prior": "uniform"}, {"change_after": 2})
LANDMARKS, WISHES = np.random.default_rng(0).uniform(-1, 1, (20, 10)), np.random.default_rng(1).uniform(-1, 1, (4, 20))


class Wide(CorrectionTask):
    """Ten times the table-top's features, in ten dimensions."""

    limit = (0.1,) * 10
    expected = Prior(WISHES)

    def features(self, state):
        return {f"near {number}": -jnp.linalg.norm(state - point) for number, point in enumerate(LANDMARKS)}

    def start(self, key):
        return jax.random.uniform(key, (10,), minval=-1)


def training(*chosen: str) -> None:
    for words in chosen or ("tabletop", "tabletop --method strol", "highway", "panda", *map(shlex.quote, UNTUNED)):
        with tempfile.TemporaryDirectory() as folder:
            line, environment = f"{words[-32:]:32}", os.environ | {"TUTEE_CACHE": f"{folder}/cache"}
            for name in ("cold", "warm"):
                command = [sys.executable, "-m", "tutee", "train", *shlex.split(words), "--out", f"{folder}/{name}"]
                began = time.perf_counter()
                subprocess.run(command, env=environment, check=True, capture_output=True)
                whole, learning = time.perf_counter() - began, tutee.Run(f"{folder}/{name}").record.seconds["training"]
                line += f"   {name} {whole:5.1f} s"
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
        print(f"{line}   of which learning {learning:5.1f} s   peak so far {peak:.2f} GB", flush=True)


def trained(task: str, method: str, **settings):
    with tempfile.TemporaryDirectory() as folder:
        return tutee.load(tutee.train(task, method, out=folder, episodes=1, report=False, progress=False, **settings))


def microseconds(call, rows) -> str:
    times = []
    for row in rows:
        began = time.perf_counter()
        call(*row)
        times.append(1e6 * (time.perf_counter() - began))
    return "{:6.0f} µs (99%: {:5.0f})".format(*np.percentile(times, [50, 99]))


def loop(*chosen: str) -> None:
    for name in chosen or ("tabletop", "highway", "panda"):
        for method in ("recurrent", "strol", "mof", "bayes"):
            # A call costs the same however well the network is trained.
            learner = trained(name, method, **({"steps": 1} if method in ("recurrent", "strol") else {}))
            episodes = learner.task.episodes(200, seed=0)
            rows = list(zip(episodes.states[:, 0], episodes.actions[:, 0], strict=True)) * 2
            line = f"{name:9} {method:10} update {microseconds(learner.update, rows)}"
            if "regret" in learner.task.evaluate(learner, 1, 0).samples:

                def both(state, correction, learner=learner):
                    learner.update(state, correction)
                    learner.plan(state + correction)

                both(*rows[0])
                line += f"   with a new plan {microseconds(both, rows)}"
            print(line, flush=True)


def untuned(*chosen: str) -> None:
    for name in chosen or UNTUNED:
        learners = {method: trained(name, method) for method in ("gradient", "strol", "recurrent")}
        task = learners["gradient"].task
        for condition in CONDITIONS:
            episodes = task.episodes(500, 1000, **condition)
            regrets = {method: task.score(one, episodes).metrics["regret"] for method, one in learners.items()}
            print(type(task).__name__, condition, *(f"  {method} {x}" for method, x in regrets.items()), flush=True)


if __name__ == "__main__":
    for part in (training, loop, untuned):
        if sys.argv[1:2] in ([], [part.__name__]):
            part(*sys.argv[2:])
