"""One library's PPO on one stock task, for ``stock.py``."""

import json
import sys
import tempfile
import time

import gymnasium
import numpy as np
import peers

EPISODES = 20


def ours(task, seed, steps):
    import tutee
    import tutee.rl.ppo

    train = tutee.train
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        run = train(task, seed=seed, steps=steps, episodes=1, out=out, report=False, progress=False)
        seconds = time.perf_counter() - began
        return {"return": run.evaluate(EPISODES).metrics["return"].mean, "seconds": seconds}


def theirs(library, task, seed, steps, settings):
    import mujoco
    import torch
    from stable_baselines3.common import evaluation, monitor, vec_env

    torch.set_num_threads(1)
    peers.stop_profiler()
    mujoco.set_mju_user_warning(lambda _: None)  # Each copy of an environment would repeat them.
    algorithm, began = __import__(library).PPO, time.perf_counter()

    def make():
        one = gymnasium.make(task, disable_env_checker=True)
        is_wide = isinstance(one.action_space, gymnasium.spaces.Box) and (one.action_space.high != 1).any()
        # As in tutee, the policy works in [-1, 1].
        return gymnasium.wrappers.RescaleAction(one, np.float32(-1), np.float32(1)) if is_wide and settings else one

    fresh = vec_env.DummyVecEnv([lambda: monitor.Monitor(make())])
    if settings:
        environments = vec_env.VecNormalize(vec_env.DummyVecEnv([make] * settings["environments"]))
        model = peers.ppo(library, environments, settings, seed)
    else:
        model = algorithm("MlpPolicy", task, seed=seed)
    model.learn(steps)
    seconds = time.perf_counter() - began
    if settings:
        fresh = vec_env.VecNormalize(fresh, training=False, norm_reward=False)
        fresh.obs_rms = environments.obs_rms
    fresh.seed(10_000 + seed)
    return {"return": float(evaluation.evaluate_policy(model, fresh, EPISODES)[0]), "seconds": seconds}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    is_ours = request["library"] == "tutee"
    print(json.dumps(ours(request["task"], request["seed"], request["steps"]) if is_ours else theirs(**request)))
