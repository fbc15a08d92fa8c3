"""SAC beside Stable-Baselines3's and SBX's. On an idle machine: ``python benchmarks/reach.py``."""

import argparse
import json
import os
import sys
import tempfile
import time
import types

import numpy as np
import peers

from tutee.contracts import Job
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", nargs="+", default=["tutee", *BEST], choices=["tutee", *BEST])
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--limit", type=float, default=300, help="seconds after which a racer gives up")
    parser.add_argument("--cached", action="store_true")
    race(parser.parse_args())


if __name__ == "__main__":
    # Each of our runs is this file again, with a request as for a peer.
    if sys.argv[-1].startswith("{"):
        request = json.loads(sys.argv[1])
        print(json.dumps(our_sparse(**request)))
    else:
        main()
