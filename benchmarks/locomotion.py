"""Default PPO and SAC on Gymnasium's locomotion tasks, beside published returns: ``python benchmarks/locomotion.py``.

Each run has one thread, and as many run at once as there are cores. Repeat the command to finish what is missing.
"""

import argparse
import statistics
from pathlib import Path

import tutee

PUBLISHED = {
    # Tianshou's MuJoCo benchmark, on v3: the best mean during training.
    ("ppo", 1_000_000): {"Hopper": 2609, "Walker2d": 3589, "HalfCheetah": 5784, "Ant": 3258},
    # CrossQ, on v4, from the per-seed tables of the SimbaV2 and XQC repositories.
    ("sac", 100_000): {"Hopper": 2764, "Walker2d": 3914, "HalfCheetah": 8112, "Ant": 2299},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="runs/locomotion", help="where the runs are kept")
    parser.add_argument("--methods", nargs="+", default=["ppo", "sac"])
    parser.add_argument("--seeds", type=int, default=3, help="how many, counted from 100")
    options = parser.parse_args()
    for (method, steps), published in PUBLISHED.items():
        if method not in options.methods:
            continue
        variants = {task: {"task": f"{task}-v5"} for task in published}
        settings = {"steps": steps, "seed": 100, "seeds": options.seeds, "episodes": 20, "progress": False}
        sweep = tutee.sweep("Hopper-v5", method, out=Path(options.out, method), variants=variants, **settings)
        for task, theirs in published.items():
            returns = sweep.scores(task, "return")
            seconds = statistics.median(sum(run.record.seconds.values()) for run in sweep.runs(task))
            each, mean = ", ".join(f"{one:,.0f}" for one in returns), statistics.mean(returns)
            print(
                f"{method} {task:12} {mean:6,.0f} ({each}); {mean / theirs:.2f} of {theirs:,}; {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
