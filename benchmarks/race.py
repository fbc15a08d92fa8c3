"""The time to a working robot, beside four peers: ``python benchmarks/race.py [TASK...]``.

A time runs from the start of a fresh process, with no compilation cache, until a policy whose mean return on fresh
episodes reaches the threshold. Peers are scored as they train, and that scoring is not counted. tutee is scored only
when its run has ended; if it falls short, a run of twice the budget follows, and the times add up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import peers

import tutee

TASKS = {"Hopper": 3000, "Walker2d": 4000, "HalfCheetah": 6000, "Ant": 4000}
"""Gymnasium's v5, with their thresholds."""
PEERS = ("sbx", "rl_games", "rltools", "zoo_ppo", "zoo_sac")
PACKAGES = ["torch==2.13.0", "sbx-rl", "mujoco", "imageio", "rl_zoo3", "rl-games", "envpool", "rltools[mkl]"]
BUDGETS = {"ppo": 1_000_000, "sac": 100_000}


def ours(task: str, method: str, seed: int, attempts: int) -> tuple[float, float]:
    """The seconds, and the last return."""
    seconds = 0.0
    for attempt in range(attempts):
        with tempfile.TemporaryDirectory() as out:
            words = [f"{task}-v5", "--method", method, "--steps", BUDGETS[method] << attempt, "--seed", seed]
            words += ["--out", out, "--no-report", "--episodes", 1]
            began, bare = time.perf_counter(), os.environ | {"TUTEE_CACHE": "off"}
            subprocess.run(
                [sys.executable, "-m", "tutee", "train", *map(str, words)], check=True, capture_output=True, env=bare
            )
            seconds += time.perf_counter() - began
            score = tutee.Run(out).evaluate(20).metrics["return"].mean
        if score >= TASKS[task]:
            break
    return seconds, score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--method", choices=list(BUDGETS), default="ppo", help="tutee's")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--patience", type=float, default=4, help="a peer is stopped at so many times tutee's time")
    parser.add_argument("--attempts", type=int, default=2)
    parser.add_argument("--seed", type=int, default=100)
    options, python = parser.parse_args(), peers.interpreter("race", PACKAGES)
    for task in options.tasks:
        seconds, score = ours(task, options.method, options.seed, options.attempts)
        print(line(task, "tutee", {"seconds": seconds, "return": score}), flush=True)
        request = {"task": task, "threshold": TASKS[task], "limit": options.patience * seconds, "seed": options.seed}
        for peer in options.peers:
            print(line(task, peer, peers.ask(python, "race_peer.py", peer=peer, **request)), flush=True)


def line(task: str, name: str, result: dict) -> str:
    verb = "reached" if result["return"] >= TASKS[task] else "stopped at"
    return f"{task:12} {name:9} {verb} {result['return']:,.0f} after {result['seconds']:.0f} s"


if __name__ == "__main__":
    main()
