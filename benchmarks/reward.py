"""Learning from a reward through each interface, also on large and untuned inputs: ``python benchmarks/reward.py``."""

import tempfile
import time

import gymnasium
import toss_peer
from trunk import Trunk

import tutee


def stepping(name: str, environment, steps: int) -> None:
    """Random actions through Gymnasium's interface."""
    size, actions = getattr(environment, "num_envs", 0), [environment.action_space.sample() for _ in range(steps)]
    environment.reset(seed=0)
    began = time.perf_counter()
    for action in actions:
        ending = environment.step(action)[2:4]
        if not size and any(ending):
            environment.reset()
    print(f"{name:48} {steps * max(size, 1) / (time.perf_counter() - began):9,.0f} steps/s", flush=True)


def training(name: str, task, **settings) -> None:
    with tempfile.TemporaryDirectory() as out:
        run = tutee.train(task, out=out, episodes=1, report=False, progress=False, **settings)
        rate = (run.record.total - run.metrics[0]["step"]) / run.record.seconds["training"]
        began = time.perf_counter()
        metric, score = next(iter(run.evaluate(1000).metrics.items()))
        print(
            f"{name:48} {rate:9,.0f} steps/s; 1,000 episodes in {time.perf_counter() - began:.2f} s; {metric} {score}"
        )


training("train toss", "toss")
training("train toss, ten times the environments", "toss", environments=1280, batch=5120, steps=3_000_000)
training("train toss --randomize", "toss", randomize=True)
training("train a 20-joint trunk", Trunk, steps=1_000_000)
stepping("gymnasium.make", gymnasium.make("tutee/Toss-v0", disable_env_checker=True), 10_000)
for count in (16, 128, 1280):
    stepping(f"gymnasium.make_vec, {count:,}", gymnasium.make_vec("tutee/Toss-v0", count), 100_000 // count)
stepping("the toss as a plain MujocoEnv", toss_peer.Toss(), 10_000)
stepping("128 of those in a SyncVectorEnv", gymnasium.vector.SyncVectorEnv([toss_peer.Toss] * 128), 400)
