"""SAC beside Stable-Baselines3's and SBX's. On an idle machine: ``python benchmarks/reach.py PART``."""

import argparse
import json
import os
import sys
import tempfile
import time
import types

import numpy as np
import peers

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
DENSE = {"Pendulum-v1": 10_000, "Reacher-v5": 20_000, "Hopper-v5": 30_000}


def time_to_success(task, learn, seed, limit):
    """Seconds spent in ``learn`` until the policy that it gives succeeds in 95% of 200 episodes."""
    spaces, spent, steps = task.environment(1).spaces, 0.0, 0
    while spent < limit:
        began = time.perf_counter()
        policy = types.SimpleNamespace(act=learn(CHUNK), spaces=spaces)
        spent, steps = spent + time.perf_counter() - began, steps + CHUNK
        # Twenty episodes are enough to rule most policies out.
        if all(task.evaluate(policy, n, seed).samples["success"].mean() >= p for n, p in ((20, 0.8), (200, 0.95))):
            return {"seconds": spent, "steps": steps}
    return {"seconds": float("inf"), "steps": steps}


def ours(seed, limit):
    from tutee.api.recording import demonstrate
    from tutee.contracts import Job
    from tutee.policy import Policy
    from tutee.rl.sac import SAC

    task = Reach()
    job = Job(task, seed, 2, {"demonstrations": demonstrate(task, None, 50, seed)})
    trainer = SAC(**{**task.tuned("sac"), "steps": 10**6}).trainer(job)
    state, done = trainer.init(), 0

    def learn(steps):
        nonlocal state, done
        until = done + steps
        while done < until:
            state, (done, _) = trainer.step(state)
        return Policy.from_model(trainer.model(state)).act

    return time_to_success(task, learn, seed, limit)


def race(options):
    """Time to 95% on reach from the same 50 demonstrations: a fresh process each, with nothing compiled before."""
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    for library in options.libraries:
        results = []
        for seed in options.seeds:
            request = {"seed": seed, "limit": options.limit}
            if library == "tutee":
                results.append(peers.ask(sys.executable, "reach.py", **request))
            else:
                request |= {"library": library, "settings": BEST[library], "path": sys.path}
                results.append(peers.ask(peers.interpreter(), "reach_peer.py", **request))
            print(f"  {library}, seed {seed}: {results[-1]['seconds']:.1f} s, {results[-1]['steps']:,}", flush=True)
        print(f"{library}: median {np.median([result['seconds'] for result in results]):.1f} s")


def commands(options):
    """Whole commands with a warm compilation cache: seconds, peak memory and the headline metric."""
    from toss import command

    import tutee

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
    """Default settings on dense rewards: returns, and seconds of learning."""
    import tutee

    for task in options.tasks:
        for library in options.libraries:
            for seed in options.seeds:
                if library == "tutee":
                    with tempfile.TemporaryDirectory() as out:
                        run = tutee.train(
                            task, "sac", steps=DENSE[task], seed=seed, out=out, report=False, progress=False
                        )
                        result = {
                            "seconds": sum(run.record.seconds.values()),
                            "return": run.evaluation.metrics["return"].mean,
                        }
                else:
                    request = {"library": library, "task": task, "steps": DENSE[task], "seed": seed, "threads": 1}
                    result = peers.ask(peers.interpreter(), "reach_peer.py", **request)
                print(
                    f"{task}, {library}, seed {seed}: {result['return']:.1f} in {result['seconds']:.1f} s", flush=True
                )


def flat(options):
    """Microseconds for each update, collection included, with a full buffer of each size."""
    from tutee.contracts import Job
    from tutee.rl.sac import SAC

    task, rng = Reach(), np.random.default_rng(0)
    for sampling in ("priority", "half"):
        for rows in (10**4, 10**5, 10**6):
            settings = SAC(**{**task.tuned("sac"), "buffer": rows, "sampling": sampling, "steps": 10**7})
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
    parts = {part.__name__: part for part in (race, commands, dense, flat)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", choices=parts, help=" ".join(f"{name}: {x.__doc__}" for name, x in parts.items()).replace("%", "%%")
    )
    parser.add_argument("--libraries", nargs="+", default=["tutee", *BEST], choices=["tutee", *BEST])
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--tasks", nargs="+", default=list(DENSE), choices=DENSE)
    parser.add_argument("--limit", type=float, default=300, help="seconds after which a racer gives up")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    # The race runs this file again, with a request as for a peer.
    if sys.argv[-1].startswith("{"):
        print(json.dumps(ours(**json.loads(sys.argv[1]))))
    else:
        main()
