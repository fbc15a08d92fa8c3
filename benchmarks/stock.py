"""PPO beside Stable-Baselines3 and SBX on stock Gymnasium tasks: ``python benchmarks/stock.py [TASK...]``.

tutee runs with its defaults. Each peer runs with those same settings, which make it faster than its own
defaults do, and with ``--defaults`` also as it comes. Times include making the environments and compiling, and leave
out imports and evaluation. Each run has a fresh process and no compilation cache.
"""

import argparse
import statistics
import sys

import peers

import tutee
from tutee.rl.ppo import PPO

TASKS = ("Pendulum-v1", "Acrobot-v1", "Reacher-v5", "Hopper-v5", "HalfCheetah-v5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    parser.add_argument("--steps", type=int, default=102_400)
    parser.add_argument("--defaults", action="store_true", help="also run the peers with their own defaults")
    options, python = parser.parse_args(), peers.interpreter()
    entrants = {"tutee": (sys.executable, "tutee", None)}
    for name, library in peers.LIBRARIES.items():
        entrants[name] = (
            python,
            library,
            vars(PPO(steps=options.steps).with_defaults(PPO.environments, tutee.Actions.box(-1, 1))),
        )
        if options.defaults:
            entrants[f"{name}, defaults"] = python, library, None
    for task in options.tasks:
        for name, (interpreter, library, settings) in entrants.items():
            request = {"library": library, "task": task, "steps": options.steps, "settings": settings}
            results = [peers.ask(interpreter, "stock_run.py", seed=seed, **request) for seed in options.seeds]
            returns = ", ".join(f"{one['return']:,.1f}" for one in results)
            seconds = statistics.median(one["seconds"] for one in results)
            print(f"{task:15} {name:28} {seconds:5.1f} s; returns {returns}", flush=True)


if __name__ == "__main__":
    main()
