"""SAC beside Stable-Baselines3's and SBX's. On an idle machine: ``python benchmarks/reach.py PART``."""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
import types

import numpy as np
import peers
from toss import command

import tutee
from tutee.api.resolving import find_task
from tutee.contracts import Job
from tutee.data.datasets import read_dataset
from tutee.data.performing import demonstrate
from tutee.policy import Policy
from tutee.rl.sac import SAC
from tutee.tasks.reach import Reach

CHUNK = 1000
"""Steps between evaluations in the race."""
SHARED = {
    "environments": 10,
    "train_freq": 5,
    "gradient_steps": 24,
    "batch_size": 128,
    "learning_rate": 3e-3,
    "gamma": 0.98,
    "tau": 0.04,
    "n_steps": 3,
    "ent_coef": "auto_0.001",
    "learning_starts": 0,
    "buffer_size": 100_000,
}
BEST = {
    "stable_baselines3": SHARED | {"policy_kwargs": {"net_arch": [64, 64]}},
    "sbx": SHARED
    | {"ent_coef": "auto_0.0003", "gradient_steps": 50, "policy_delay": 2}
    | {"policy_kwargs": {"net_arch": [64, 64], "layer_norm": True}},
}
"""Ours as far as each peer has them, and the quickest of a few variations."""
DENSE = {"Pendulum-v1": 10_000, "Reacher-v5": 20_000, "Hopper-v5": 30_000, "HalfCheetah-v5": 30_000}
OURS = {
    "environments": 10,
    "train_freq": 5,
    "gradient_steps": 24,
    "batch_size": 128,
    "learning_rate": 2e-3,
    "tau": 0.02,
    "ent_coef": "auto_0.2",
    "learning_starts": 500,
}
LIKE_OURS = {
    "stable_baselines3": OURS | {"policy_kwargs": {"net_arch": [128, 128]}},
    "sbx": OURS | {"policy_delay": 2, "policy_kwargs": {"net_arch": [128, 128], "layer_norm": True}},
}
"""tutee's defaults, which make a peer many times faster than its own do."""


def time_to_success(task, learn, seed, limit, most_steps=10**6):
    """Seconds spent in ``learn`` until the policy that it gives succeeds in 95% of 200 episodes."""
    spaces, spent, steps = task.environment(1).spaces, 0.0, 0
    while spent < limit and steps < most_steps:
        began = time.perf_counter()
        policy = types.SimpleNamespace(act=learn(CHUNK), spaces=spaces)
        spent, steps = spent + time.perf_counter() - began, steps + CHUNK
        # Twenty episodes are enough to rule most policies out.
        if all(task.evaluate(policy, n, seed).samples["success"].mean() >= p for n, p in ((20, 0.8), (200, 0.95))):
            return {"seconds": spent, "steps": steps}
    return {"seconds": float("inf"), "steps": steps}


def our_sparse(seed, limit):
    task = Reach()
    job = Job(task, seed, 2, {"demonstrations": demonstrate(task, None, 50, seed)})
    trainer = SAC(**task.tuned_for("sac")).trainer(job)
    state, done = trainer.init(), 0

    def learn(steps):
        nonlocal state, done
        until = min(done + steps, trainer.total)
        while done < until:
            state, (done, _) = trainer.step(state)
        return Policy.from_model(trainer.model(state)).act

    return time_to_success(task, learn, seed, limit, trainer.total)


def our_dense(task, steps, seed):
    with tempfile.TemporaryDirectory() as out:
        began, cpu = time.perf_counter(), time.process_time()
        run = tutee.train(task, "sac", steps=steps, seed=seed, out=out, episodes=1, report=False, progress=False)
        spent = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
        return spent | {"return": score(task, run.learned().act, seed)}


def score(name, act, seed):
    """The mean return, on the same episodes for every library."""
    task = find_task(name).value
    policy = types.SimpleNamespace(act=act, spaces=task.environment(1).spaces)
    return task.evaluate(policy, 20, seed).metrics["return"].mean


def race(options):
    """Time to 95% on reach from the same 50 demonstrations, each in a fresh process. Nothing is compiled before,
    unless --cached lets every library keep what a first, uncounted run compiled."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = str(options.cached)
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        for library in options.libraries:
            seconds = []
            for seed in [*options.seeds[: options.cached], *options.seeds]:
                request = {"seed": seed, "limit": options.limit}
                if library == "tutee":
                    result = peers.ask(sys.executable, "reach.py", **request)
                else:
                    request |= {"library": library, "settings": BEST[library], "path": sys.path}
                    result = peers.ask(peers.interpreter(), "reach_peer.py", **request)
                seconds.append(result["seconds"])
                print(f"  {library}, seed {seed}: {result['seconds']:.2f} s, {result['steps']:,} steps", flush=True)
            print(f"{library}: median {np.median(seconds[options.cached :]):.2f} s")


def commands(options):
    """Whole commands with a warm compilation cache: seconds, peak memory and the headline metric."""
    jobs = [["reach"], ["reach", "--robot", "tripod"], ["Pendulum-v1", "--method", "sac", "--steps", "10000"]]
    with tempfile.TemporaryDirectory() as scratch:
        for index, words in enumerate(jobs):
            command("train", *words, "--steps", "600", "--episodes", "1", "--no-report", "--out", f"{scratch}/w{index}")
            seconds, megabytes = command("train", *words, "--out", f"{scratch}/{index}")
            run = tutee.Run(f"{scratch}/{index}")
            name, score = next(iter(run.evaluation.metrics.items()))
            learning = sum(run.record.seconds.values())
            print(f"{' '.join(words)}: {seconds:.1f} s, {learning:.1f} of learning, {megabytes:.0f} MB, {name} {score}")


def dense(options):
    """Stock tasks: the return over the same 20 episodes, and seconds of learning with compilation. The peers get
    our settings, or with --defaults keep their own."""
    for task, library, seed in itertools.product(options.tasks, options.libraries, options.seeds):
        request = {"task": task, "steps": DENSE[task], "seed": seed}
        if library == "tutee":
            result = peers.ask(sys.executable, "reach.py", **request)
        else:
            request |= {"library": library, "settings": {} if options.defaults else LIKE_OURS[library]}
            result = peers.ask(peers.interpreter(), "reach_peer.py", **request, path=sys.path)
        spent = f"{result['seconds']:.1f} s, {result['cpu']:.1f} of CPU"
        print(f"{task}, {library}, seed {seed}: {result['return']:.1f} in {spent}", flush=True)


def datasets(options):
    """CPU seconds to record reach's demonstrator as a Minari dataset, and to read and check that."""
    task = Reach()
    with tempfile.TemporaryDirectory() as scratch:
        tutee.record(task, episodes=1, out=f"{scratch}/imports")
        for episodes in (50, 500, 5000):
            times = [time.process_time()]
            demonstrate(task, None, episodes, 0)
            times.append(time.process_time())
            spaces = tutee.record(task, episodes=episodes, out=f"{scratch}/{episodes}").spaces
            times.append(time.process_time())
            read_dataset(f"{scratch}/{episodes}", "").conform(spaces)
            simulating, recording, reading = np.diff([*times, time.process_time()])
            print(f"{episodes:5} episodes: simulate {simulating:.2f}, and write {recording:.2f}; read {reading:.2f}")


def flat(options):
    """Microseconds for each update, collection included, with a full buffer of each size."""
    task, rng = Reach(), np.random.default_rng(0)
    for sampling in ("priority", "half"):
        for rows in (10**4, 10**5, 10**6):
            settings = SAC(**{**task.tuned_for("sac"), "buffer": rows, "sampling": sampling, "steps": 10**7})
            trainer = settings.trainer(Job(task))
            state, seconds = trainer.init(), []
            filler = rng.standard_normal(trainer.buffer.rows.shape, np.float32) / 4
            chain = np.arange(1, rows + 1) % rows
            trainer.buffer.restore(state.replay._replace(rows=filler, successors=chain, priorities=1.0, added=rows))
            for _ in range(8):
                began = time.perf_counter()
                state, _ = trainer.step(state)
                seconds.append(time.perf_counter() - began)
            print(f"{sampling}, {rows:>9,} rows: {np.median(seconds[1:]) / (500 * settings.updates) * 1e6:.0f} µs")


def main():
    parts = {part.__name__: part for part in (race, commands, dense, flat, datasets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", choices=parts, help=" ".join(f"{name}: {x.__doc__}" for name, x in parts.items()).replace("%", "%%")
    )
    parser.add_argument("--libraries", nargs="+", default=["tutee", *BEST], choices=["tutee", *BEST])
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--tasks", nargs="+", default=list(DENSE), choices=DENSE)
    parser.add_argument("--limit", type=float, default=300, help="seconds after which a racer gives up")
    parser.add_argument("--cached", action="store_true")
    parser.add_argument("--defaults", action="store_true")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    # Each of our runs is this file again, with a request as for a peer.
    if sys.argv[-1].startswith("{"):
        request = json.loads(sys.argv[1])
        print(json.dumps((our_dense if "task" in request else our_sparse)(**request)))
    else:
        main()
