"""The figures on navigation in docs/performance.md. Add world files to a command to include them.

python benchmarks/gating.py speed      ticks per second through each interface, and a 2,000-pixel map
python benchmarks/gating.py arenas     the default arbiter against Q-learning
python benchmarks/gating.py funnel     how soon, and how surely, the default finds the funnel's best route
python benchmarks/gating.py tables     a local search for the best fixed table, in the funnel and the harbour
python benchmarks/gating.py gymnasium  both learners, choosing between the actions of stock environments
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

import tutee
from tutee.gating import Arbiter, Gate, GatingTask, QLearning, ReplayArbiter
from tutee.sim.planar.arenas import ARENAS, Sketch, draw
from tutee.tasks.navigate import Navigate
from tutee.tasks.navigate.rules import STATES

FIRST_SEED = 1000
"""The default arbiter was tuned on smaller ones."""
BEST = 324


class Student(Arbiter):
    """The arbiter of docs/gating.md."""

    inverse_temperature: float = 4.0

    def begin(self):
        self.q = {}

    def choose(self, state):
        wall, beacon = self.q.setdefault(state, [0.0, 0.0])
        return int(self.rng.random() < 1 / (1 + math.exp(self.inverse_temperature * (wall - beacon))))

    def learn(self, stint):
        values, best = self.q[stint.state], max(self.q.get(stint.next_state, [0.0]))
        values[stint.choice] += 0.4 * (stint.reward + 0.95 * best - values[stint.choice])


def experiment(task, arbiter, seed):
    """Each trial's length, and the gate."""
    gate = Gate(task, arbiter, {}, seed)
    course, lengths = task.course(gate.strategies), []
    for trial in range(arbiter.steps):
        gate.run_trial(course, seed * arbiter.steps + trial)
        lengths.append(course.outcome()["length"])
    return lengths, gate


def experiments(task, arbiter, count):
    lengths, gates = zip(*(experiment(task, arbiter, FIRST_SEED + seed) for seed in range(count)), strict=True)
    return np.array(lengths), gates


def pictured(sketch, path, side=600):
    """The task on a sketch that is saved as a picture, one unit to a pixel."""
    Image.fromarray(~draw(sketch).walls).resize((side, side)).save(path)
    return Navigate(world=path, start=np.multiply(sketch.start, side / 600), goal=np.multiply(sketch.goal, side / 600))


def scattered(seed, folder):
    """Three bent walls at random, between opposite sides. Nothing was tuned on these."""
    rng = np.random.default_rng(seed)
    corners = np.array([[300, 170], [300, 300], [300, 430]]) + rng.uniform(-1, 1, (3, 2)) * [110, 15]
    arms = rng.uniform([60, -80], [150, 30], (3, 2, 2)) * [[-1, 1], [1, 1]]
    strokes = [[corner + left, corner, corner + right] for corner, (left, right) in zip(corners, arms, strict=True)]
    return pictured(Sketch((300, 40), (300, 540), strokes), Path(folder, f"random{seed}.png"))


def rate(name, work, unit="ticks"):
    """``work`` gives how much it did. The first call may compile."""
    work()
    began, done = time.perf_counter(), 0
    while time.perf_counter() - began < 1.5:
        done += work()
    print(f"{name:42} {done / (time.perf_counter() - began):10,.0f} {unit}/s", flush=True)


def timed(name, work):
    began = time.perf_counter()
    result = work()
    print(f"{name:42} {time.perf_counter() - began:10.2f} s", flush=True)
    return result


def speed(given, folder):
    seeds = iter(range(10**6))
    big = pictured(ARENAS["funnel"], Path(folder, "2000-pixel.png"), 2000)
    timed("2000-pixel, loading", lambda: big.arena)
    for task in [Navigate(), big, *(Navigate(world=world) for world in given.worlds)]:
        for arbiter in (QLearning(), ReplayArbiter(), Student())[: 3 if task.world == "funnel" else 2]:
            name = f"{Path(task.world).stem}, {type(arbiter).__name__}"
            rate(name, lambda task=task, one=arbiter: sum(experiment(task, one, next(seeds))[0]))

    def train(task, method):
        seed = next(seeds)
        return tutee.train(task, method, seed=seed, out=f"{folder}/{seed}", report=False, progress=False)

    def ticks(run):
        return sum(row["length"] for row in run.metrics) + run.evaluation.samples["length"].sum()

    rate("tutee.train with qlearning, files included", lambda: ticks(train("navigate", "qlearning")))
    run = timed("2000-pixel, tutee.train", lambda: train(big, "replay"))
    timed("2000-pixel, report", run.report)
    timed("2000-pixel, video of three trials", lambda: run.video(f"{folder}/video.webp"))
    world, poses = tutee.sim.PlanarWorld.load("funnel"), np.random.default_rng(0).uniform(20, 580, (1000, 3)).tolist()
    rate("PlanarWorld.scan, 200 beams, full range", lambda: len([world.scan(*pose) for pose in poses]), "scans")
    single = gymnasium.make("tutee/Navigate-v0")
    single.reset(seed=0)
    rate("Gymnasium, one environment", lambda: len([single.step(tick // 100 % 2) for tick in range(1000)]))
    for size in (64, 640):
        vector = gymnasium.make_vec("tutee/Navigate-v0", size)
        vector.reset(seed=0)
        plan = [np.full(size, tick // 100) for tick in range(200)]
        rate(f"Gymnasium, {size}, all cores", lambda v=vector, plan=plan: sum(len(v.step(one)[1]) for one in plan))


def arenas(given, folder):
    print("| World | `qlearning` | `replay` | Ratio | Unfinished |\n|---|---|---|---|---|")
    known = [Navigate(world=world) for world in [*ARENAS, *given.worlds]]
    for task in known + [scattered(seed, folder) for seed in range(1, 5)]:
        theirs, ours = (experiments(task, one, given.experiments)[0][:, -10:] for one in (QLearning(), ReplayArbiter()))
        cells = ["{:,.0f} [{:,.0f}, {:,.0f}]".format(*np.percentile(ticks, [50, 25, 75])) for ticks in (theirs, ours)]
        cells += [
            f"{np.median(theirs) / np.median(ours):.2f}",
            f"{(theirs >= task.horizon).mean():.0%}, {(ours >= task.horizon).mean():.0%}",
        ]
        print("|", " | ".join([Path(task.world).stem, *cells]), "|", flush=True)


def funnel(given, folder):
    task, count = Navigate(), 4 * given.experiments
    for trials in (10, 40):
        lengths, gates = experiments(task, ReplayArbiter(steps=trials), count)
        ends = np.median(lengths[:, -(trials // 4) :], axis=1)
        scores = np.array([task.evaluate(gate, 10, seed).metrics["length"].mean for seed, gate in enumerate(gates)])
        print(f"{count} experiments of {trials} trials: the tenth trial's median is {np.median(lengths[:, 9]):.0f}")
        for name, values in (("last quarter's median", ends), ("evaluation's mean", scores)):
            near = (values <= 1.1 * BEST).sum()
            print(f"  {name}: median {np.median(values):.0f}, worst {values.max():.0f}, {near} within 10% of {BEST}")


class Fixed(Arbiter):
    """Approaches the beacon in some states."""

    states: tuple[str, ...] = ()

    def choose(self, state):
        return int(state in self.states)


def tables(given, folder):
    """From the best table known, change one to three of the states that it meets; keep what is no slower."""
    rng = np.random.default_rng(0)
    for world in ["funnel", "harbour", *given.worlds]:
        task = Navigate(world=world, horizon=1000)
        best = {state for state in STATES if state[1] == "0" and (state[:3] == "000" or state[3] in "0167")}

        def tried(states, trials, task=task):
            lengths, gate = experiment(task, Fixed(states=tuple(states), steps=trials + 1), 0)
            return np.mean(lengths[1:]), list(gate.run_trial(task.course(gate.strategies), 0))

        least, met = tried(best, 12)
        for _ in range(1500):
            changed = best ^ set(map(str, rng.choice(met, rng.integers(1, 4))))
            if tried(changed, 1)[0] <= 1.02 * least and (found := tried(changed, 12))[0] <= least:
                best, (least, met) = changed, found
        print(f"{Path(world).stem}: {tried(best, 40)[0]:.0f} ticks", flush=True)


class Stock(GatingTask):
    """Each strategy is one of an environment's actions."""

    name: str = ""

    def make_environment(self):
        return self.name

    def strategies(self):
        return {
            str(action): lambda _, action=action: action for action in range(gymnasium.make(self.name).action_space.n)
        }

    def state(self, observation):
        return tuple((observation > 0).tolist()) if np.ndim(observation) else int(observation)


class StockGoal(Stock):
    seeks_goal = True


def stock(given, folder):
    print("| Environment | Trials | `qlearning` | `replay` |\n|---|---|---|---|")
    for task, trials in (
        (Stock(name="CartPole-v1"), 40),
        (StockGoal(name="Acrobot-v1"), 40),
        (Stock(name="FrozenLake-v1"), 200),
    ):
        cells = []
        for arbiter in (QLearning(steps=trials), ReplayArbiter(steps=trials)):
            gates = experiments(task, arbiter, given.experiments // 2)[1]
            cells.append(f"{np.median([task.evaluate(gate, 10, 0).metrics['return'].mean for gate in gates]):.3g}")
        print("|", " | ".join([task.name, str(trials), *cells]), "|", flush=True)


if __name__ == "__main__":
    commands = {"speed": speed, "arenas": arenas, "funnel": funnel, "tables": tables, "gymnasium": stock}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=commands)
    parser.add_argument("worlds", nargs="*")
    parser.add_argument("--experiments", type=int, default=16)
    given = parser.parse_args()
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        commands[given.what](given, folder)
