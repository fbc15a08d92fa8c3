"""PPO against Stable-Baselines3, both untuned, on stock Gymnasium tasks: ``python benchmarks/stock.py``."""

import json
import statistics
import sys
import tempfile
import time

TASKS = ("Pendulum-v1", "Acrobot-v1", "Hopper-v5", "HalfCheetah-v5", "Reacher-v5")
SEEDS, STEPS, EPISODES = (100, 101, 102), 102_400, 20


def ours(task, seed):
    import tutee

    with tempfile.TemporaryDirectory() as out:
        run = tutee.train(task, seed=seed, steps=STEPS, episodes=EPISODES, out=out, report=False, progress=False)
        return {"return": run.evaluation.metrics["return"].mean, "seconds": sum(run.record.seconds.values())}


def theirs(task, seed):
    import gymnasium
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    torch.set_num_threads(1)
    model, began = PPO("MlpPolicy", task, seed=seed), time.perf_counter()
    model.learn(STEPS)
    seconds, fresh = time.perf_counter() - began, Monitor(gymnasium.make(task))
    fresh.reset(seed=10_000 + seed)
    return {"return": float(evaluate_policy(model, fresh, EPISODES)[0]), "seconds": seconds}


def main():
    import peers

    python = peers.interpreter()
    for task in TASKS:
        for name, results in (
            ("tutee", [ours(task, seed) for seed in SEEDS]),
            ("Stable-Baselines3", [peers.ask(python, "stock.py", task=task, seed=seed) for seed in SEEDS]),
        ):
            returns = ", ".join(f"{one['return']:.1f}" for one in results)
            print(f"{task:15} {name:18} {returns}; {statistics.median(one['seconds'] for one in results):.1f} s")


if __name__ == "__main__":
    print(json.dumps(theirs(**json.loads(sys.argv[1])))) if sys.argv[1:] else main()
