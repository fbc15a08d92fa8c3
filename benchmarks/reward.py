"""The toss through Gymnasium's interfaces, beside a plain MujocoEnv: ``python benchmarks/reward.py``."""

import time

import gymnasium
import toss_peer

import tutee  # noqa: F401  It registers the id.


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


stepping("gymnasium.make", gymnasium.make("tutee/Toss-v0", disable_env_checker=True), 10_000)
for count in (16, 128, 1280):
    stepping(f"gymnasium.make_vec, {count:,}", gymnasium.make_vec("tutee/Toss-v0", count), 100_000 // count)
stepping("the toss as a plain MujocoEnv", toss_peer.Toss(), 10_000)
stepping("128 of those in a SyncVectorEnv", gymnasium.vector.SyncVectorEnv([toss_peer.Toss] * 128), 400)
