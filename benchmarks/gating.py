"""The figures on navigation in docs/performance.md. Add world files to a command to include them.

python benchmarks/gating.py arenas     the default arbiter against Q-learning
python benchmarks/gating.py funnel     how soon, and how surely, the default finds the funnel's best route
python benchmarks/gating.py gymnasium  both learners, choosing between the actions of stock environments
"""

import argparse
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from tutee.gating import Gate, GatingTask, QLearning, ReplayArbiter
from tutee.sim.planar.arenas import ARENAS, Sketch, draw
from tutee.tasks.navigate import Navigate

FIRST_SEED = 1000
"""The default arbiter was tuned on smaller ones."""
BEST = 324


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
    commands = {"arenas": arenas, "funnel": funnel, "gymnasium": stock}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=commands)
    parser.add_argument("worlds", nargs="*")
    parser.add_argument("--experiments", type=int, default=16)
    given = parser.parse_args()
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        commands[given.what](given, folder)
