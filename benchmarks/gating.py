"""The figures in docs/gating.md.

python benchmarks/gating.py speed      ticks per second through each interface, on one core
python benchmarks/gating.py arenas     the default arbiter against Q-learning; add world files to include them
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

import tutee
from tutee.gating import Arbiter, Gate, QLearning, Random, RandomPersist, ReplayArbiter
from tutee.sim.planar.arenas import ARENAS
from tutee.tasks.navigate import Navigate


class Student(Arbiter):
    """The arbiter of docs/gating.md."""

    beta: float = 4.0

    def begin(self):
        self.q = {}

    def choose(self, state):
        wall, beacon = self.q.setdefault(state, [0.0, 0.0])
        return int(self.rng.random() < 1 / (1 + math.exp(self.beta * (wall - beacon))))

    def learn(self, stint):
        values, best = self.q[stint.state], max(self.q.get(stint.next_state, [0.0]))
        values[stint.choice] += 0.4 * (stint.reward + 0.95 * best - values[stint.choice])


def experiment(task, arbiter, seed, trials=40):
    gate = Gate(task, arbiter, {}, seed)
    course, ticks = task.course(gate.strategies), []
    for _ in range(trials):
        gate.run_trial(course, seed)
        ticks.append(course.outcome()["length"])
    return ticks


def rate(name, work, unit="ticks"):
    """``work`` gives how much it did. The first call may compile."""
    work()
    began, done = time.perf_counter(), 0
    while time.perf_counter() - began < 1.5:
        done += work()
    print(f"{name:42} {done / (time.perf_counter() - began):10,.0f} {unit}/s", flush=True)


def speed(worlds):
    seeds = iter(range(10**6))
    for world in ["funnel", *worlds]:
        task = Navigate(world=world)
        for arbiter in (QLearning(), Student(), ReplayArbiter(), RandomPersist(), Random(steps=1)):
            name = f"{Path(world).stem}, {type(arbiter).__name__}"
            rate(name, lambda task=task, one=arbiter: sum(experiment(task, one, next(seeds), one.steps)))
    with tempfile.TemporaryDirectory() as folder:

        def train():
            seed = next(seeds)
            run = tutee.train("navigate", "qlearning", seed=seed, out=f"{folder}/{seed}", report=False, progress=False)
            return sum(row["length"] for row in run.metrics) + run.evaluation.samples["length"].sum()

        rate("tutee.train with qlearning, files included", train)
    world, poses = tutee.sim.PlanarWorld.load("funnel"), np.random.default_rng(0).uniform(20, 580, (1000, 3)).tolist()
    rate("PlanarWorld.scan, 200 beams, full range", lambda: len([world.scan(*pose) for pose in poses]), "scans")
    single, vector = gymnasium.make("tutee/Navigate-v0"), gymnasium.make_vec("tutee/Navigate-v0", 64)
    single.reset(seed=0)
    vector.reset(seed=0)
    rate("Gymnasium, one environment", lambda: len([single.step(tick // 100 % 2) for tick in range(1000)]))
    rate("Gymnasium, 64", lambda: 64 * len([vector.step(np.full(64, tick // 100)) for tick in range(200)]))


def arenas(worlds, experiments, cap):
    print("| World | `qlearning` | `replay` | Ratio | Unfinished |\n|---|---|---|---|---|")
    for world in worlds:
        task = Navigate(world=world, horizon=cap)
        theirs, ours = (
            np.array([experiment(task, arbiter, 1000 + seed)[-10:] for seed in range(experiments)])
            for arbiter in (QLearning(), ReplayArbiter())
        )
        cells = ["{:,.0f} [{:,.0f}, {:,.0f}]".format(*np.percentile(ticks, [50, 25, 75])) for ticks in (theirs, ours)]
        cells += [
            f"{np.median(theirs) / np.median(ours):.2f}",
            f"{(theirs >= cap).mean():.0%}, {(ours >= cap).mean():.0%}",
        ]
        print("|", " | ".join([Path(world).stem, *cells]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "arenas"])
    parser.add_argument("worlds", nargs="*")
    parser.add_argument("--experiments", type=int, default=16)
    parser.add_argument("--cap", type=int, default=20_000)
    given = parser.parse_args()
    with threadpool_limits(1):
        if given.what == "speed":
            speed(given.worlds)
        else:
            arenas([*ARENAS, *given.worlds], given.experiments, given.cap)
