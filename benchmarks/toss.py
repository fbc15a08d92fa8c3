"""The toss beside Stable-Baselines3 and SBX. On an idle machine: ``python benchmarks/toss.py``."""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np
import peers
import psutil
from threadpoolctl import threadpool_limits

import tutee


def command(*words) -> tuple[float, float]:
    """Wall seconds and peak megabytes of a whole command."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "tutee", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"tutee {words} failed")
    return time.perf_counter() - began, peak / 1e6


def environment_rate(run: tutee.Run) -> float:
    """Steps a second of the environment alone, under the trained policy, whose time is left out."""
    policy, size = run.learned(), run.record.settings["environments"]
    environment = run.task().environment(size)
    observation, spent = environment.reset(range(size)), 0.0
    with threadpool_limits(1, "blas"):
        for _ in range(1000):
            action, began = policy(observation.vectors), time.perf_counter()
            observation = environment.step(action).observation
            spent += time.perf_counter() - began
    return 1000 * size / spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    python = None if parser.parse_args().alone else peers.interpreter()
    with tempfile.TemporaryDirectory() as scratch:
        command("train", "toss", "--steps", "4096", "--no-report", "--out", f"{scratch}/warm")
        seconds, megabytes = command("train", "toss", "--out", f"{scratch}/run")
        # The rate is from a run of its own, since watching the command's memory takes time from it.
        run = tutee.train("toss", out=f"{scratch}/timed", report=False, progress=False)
        record, policy, observation = run.record, run.learned(), np.zeros(19, np.float32)
        rate = (record.total - run.metrics[0]["step"]) / record.seconds["training"]
        ceiling = environment_rate(run)
        print(f"command to report, warm cache  {seconds:.1f} s, peak {megabytes:.0f} MB")
        print(f"success                        {run.evaluation.metrics['success']}")
        print(f"tutee --help                   {min(command('--help')[0] for _ in range(5)):.2f} s")
        print(
            f"policy(observation)            {100 * timeit.timeit(lambda: policy(observation), number=10_000):.1f} µs"
        )
        print(f"environment alone              {ceiling:,.0f} steps/s")
        print(f"tutee                          {rate:,.0f} steps/s, {rate / ceiling:.0%} of that", flush=True)
    for name, library in peers.LIBRARIES.items() if python else ():
        rates = {}
        for vector, threads in (("DummyVecEnv", 1), ("DummyVecEnv", 2), ("SubprocVecEnv", 1)):
            request = {"library": library, "vector": vector, "threads": threads, "settings": record.settings}
            rates[f"{vector}, torch threads {threads}"] = peers.ask(python, "toss_peer.py", rounds=20, **request)[
                "rate"
            ]
        best = max(rates.values())
        print(f"{name:30} {best:,.0f} steps/s: tutee is {rate / best:.1f}× as fast")
        print(*(f"    {how}: {value:,.0f}" for how, value in rates.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
