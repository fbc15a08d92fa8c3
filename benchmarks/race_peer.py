"""One racer on one task, for ``race.py``. A peer has its authors' settings for the task, where they publish any."""

import contextlib
import json
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path

import gymnasium
import numpy as np
import peers
import psutil

BUDGETS = {"ppo": 1_000_000, "sac": 100_000}
"""tutee's first. It is doubled for as long as the threshold is not reached."""
INTERVAL = 10.0
"""Seconds between scorings, which is how often tutee saves."""


class Finished(Exception):
    pass


class Referee:
    """Scores a policy now and then, off the clock, and ends the training once it is good or the time is up."""

    def __init__(self, task, threshold, limit):
        self.environment, self.threshold, self.limit = gymnasium.make(f"{task}-v5"), threshold, limit
        self.began, self.checks, self.best, self.seconds = psutil.Process().create_time(), 0, -np.inf, 0.0

    def mean(self, act, episodes):
        total, box = 0.0, self.environment.action_space
        for episode in range(episodes):
            observation, is_over = (
                self.environment.reset(seed=10_000 + 100 * self.checks + episodes + episode)[0],
                False,
            )
            while not is_over:
                observation, reward, *endings, _ = self.environment.step(np.clip(act(observation), box.low, box.high))
                total, is_over = total + float(reward), any(endings)
        return total / episodes

    def watch(self, act):
        if time.time() - self.began >= min(self.seconds + INTERVAL, self.limit):
            self.score(act)

    def score(self, act):
        self.seconds, self.checks = time.time() - self.began, self.checks + 1
        score = self.mean(act, 2)
        # Two episodes are only a hint. Twenty fresh ones decide.
        self.best = max(self.best, self.mean(act, 20) if score > 0.9 * self.threshold else score)
        self.began = time.time() - self.seconds
        if self.best >= self.threshold or self.seconds >= self.limit:
            raise Finished


def tutee(method, task, seed, referee):
    """With default settings. Each model is scored just after it is saved."""
    import tutee

    with tempfile.TemporaryDirectory() as out:
        model, saved = Path(out, "model.safetensors"), {None}

        def watch(_=None):
            if (stamp := model.stat().st_mtime_ns if model.exists() else None) not in saved:
                saved.add(stamp)
                referee.score(tutee.load(out))

        quiet = {"report": False, "progress": False, "episodes": 1}
        run = tutee.train(f"{task}-v5", method, steps=BUDGETS[method], seed=seed, out=out, callback=watch, **quiet)
        while True:
            watch()
            run = tutee.resume(out, steps=2 * run.record.budget, callback=watch, progress=False)


def learn(model, referee, scaled=lambda observation: observation):
    def act(observation):
        return model.predict(scaled(observation), deterministic=True)[0]

    model.learn(10**7, callback=lambda *_: referee.watch(act) or True)


def sbx(task, seed, referee):
    """CrossQ, whose returns for a step are SBX's best. Critics of 256 units suit a CPU better than its 1,024."""
    from sbx import CrossQ

    shape = {"net_arch": {"pi": [256, 256], "qf": [256, 256]}}
    # Several updates in one call spare most of its Python.
    often = {"train_freq": 12, "gradient_steps": 12, "learning_starts": 2000}
    learn(CrossQ("MlpPolicy", f"{task}-v5", seed=seed, policy_kwargs=shape, **often), referee)


def zoo(algorithm, task, seed, referee):
    import stable_baselines3
    import torch
    import yaml
    from stable_baselines3.common import env_util, vec_env

    torch.set_num_threads(1)
    own = yaml.safe_load((resources.files("rl_zoo3") / "hyperparams" / f"{algorithm}.yml").read_text())[f"{task}-v4"]
    environments = env_util.make_vec_env(f"{task}-v5", own.pop("n_envs", 1), seed)
    if own.pop("normalize", False):
        environments = vec_env.VecNormalize(environments, gamma=own.get("gamma", 0.99))
    del own["n_timesteps"]
    # The Zoo writes these as Python.
    own["policy_kwargs"] = eval(own.get("policy_kwargs", "None"), {"nn": torch.nn})
    model = getattr(stable_baselines3, algorithm.upper())(env=environments, seed=seed, device="cpu", **own)
    learn(model, referee, getattr(environments, "normalize_obs", lambda observation: observation))


def rl_games(task, seed, referee):
    import torch
    import yaml
    from rl_games.common.algo_observer import AlgoObserver
    from rl_games.torch_runner import Runner

    class Observer(AlgoObserver):
        def after_init(self, algo):
            self.model = algo.model

        def act(self, observation):
            with torch.no_grad():
                given = {"is_train": False, "prev_actions": None, "obs": torch.tensor(observation[None]).float()}
                return self.model.eval()(given)["mus"][0].numpy()

        def after_print_stats(self, *_):
            referee.watch(self.act)

    own = yaml.safe_load((resources.files("rl_games") / "configs/mujoco" / f"{task.lower()}_envpool.yaml").read_text())
    with tempfile.TemporaryDirectory() as out:
        own["params"]["seed"] = seed
        own["params"]["config"] |= {"device": "cpu", "torch_compile": False, "train_dir": out, "max_epochs": 10**6}
        own["params"]["config"]["env_config"] = {"env_name": f"{task}-v5", "seed": seed, "env_type": "gymnasium"}
        runner = Runner(Observer())
        runner.load(own)
        runner.run({"train": True})


def rltools(task, seed, referee):
    """Its SAC, with its own small networks. Compiling its C++ counts, as compiling does for the others."""
    from rltools import SAC

    def make():
        environment = gymnasium.make(f"{task}-v5")
        environment.reset(seed=seed)
        return environment

    sizes = {"STEP_LIMIT": 10**6, "N_WARMUP_STEPS": 2000, "EPISODE_STEP_LIMIT": 1000}
    state = SAC(make, force_recompile=True, enable_evaluation=False, **sizes).State(seed)
    while not state.step():
        referee.watch(state.action)


def main(peer, task, threshold, limit, seed):
    peers.stop_profiler()
    referee, (name, _, algorithm) = Referee(task, threshold, limit), peer.partition(":")
    with contextlib.suppress(Finished), contextlib.redirect_stdout(sys.stderr):
        globals()[name](*filter(None, [algorithm]), task, seed, referee)
    print("\n" + json.dumps({"seconds": referee.seconds, "return": referee.best}), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
