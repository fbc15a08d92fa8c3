"""The time to a working robot, beside four peers: ``python benchmarks/race.py [TASK...]``.

A time runs from the start of a fresh process, with no compilation cache, until a policy's mean return on twenty fresh
episodes reaches the threshold. Every racer is scored each ten seconds, and that scoring is not counted.
"""

import argparse
import sys

import peers

TASKS = {"Hopper": 3000, "Walker2d": 4000, "HalfCheetah": 6000, "Ant": 4000}
"""Gymnasium's v5, with their thresholds."""
PEERS = ("sbx", "rl_games", "rltools", "zoo:ppo", "zoo:sac")
PACKAGES = ["torch==2.13.0", "sbx-rl", "mujoco", "imageio", "rl_zoo3", "rl-games", "envpool", "rltools[mkl]"]
LONGEST = 1200
"""Seconds after which tutee itself is stopped."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--method", choices=["ppo", "sac"], default="ppo", help="tutee's")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--patience", type=float, default=4, help="a peer is stopped at so many times tutee's time")
    parser.add_argument("--seed", type=int, default=100)
    options, python = parser.parse_args(), peers.interpreter("race", PACKAGES)
    for task in options.tasks:
        seconds = run(sys.executable, f"tutee:{options.method}", task, LONGEST, options.seed)
        for peer in options.peers:
            run(python, peer, task, options.patience * seconds, options.seed)


def run(python: str, racer: str, task: str, limit: float, seed: int) -> float:
    result = peers.ask(python, "race_peer.py", peer=racer, task=task, threshold=TASKS[task], limit=limit, seed=seed)
    verb = "reached" if result["return"] >= TASKS[task] else "stopped at"
    print(f"{task:12} {racer:9} {verb} {result['return']:,.0f} after {result['seconds']:.0f} s", flush=True)
    return result["seconds"]


if __name__ == "__main__":
    main()
