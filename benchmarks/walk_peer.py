"""rsl_rl's PPO on tutee's own ``walk`` environment, with its symmetry option, for ``walk.py``."""

import contextlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict
from threadpoolctl import threadpool_limits

from tutee import Mirror
from tutee.policy import Actor, Layer, Normaliser, Policy
from tutee.tasks.walk import Walk


class Adapter:
    """What rsl_rl asks of an environment."""

    cfg, device = {}, "cpu"

    def __init__(self, task, size, seed):
        self.inner, mirrors = task.environment(size), task.part_mirrors()
        self.spaces, self.num_envs, self.max_episode_length = self.inner.spaces, size, task.horizon
        self.num_actions, self.sensed = self.spaces.actions.size, self.spaces.observations.for_actor()
        self.mirror = Mirror.joined([mirrors[part.name] for part in self.spaces.observations.parts])
        self.action_mirror = mirrors["action"].of_changes()
        self.latest = self.inner.reset(range(seed * size, (seed + 1) * size)).vectors

    def groups(self, vectors):
        whole = torch.as_tensor(vectors, dtype=torch.float32)
        return TensorDict({"actor": whole[:, : self.sensed.width], "critic": whole}, [len(whole)])

    def get_observations(self):
        return self.groups(self.latest)

    def step(self, actions):
        step = self.inner.step(self.spaces.actions.physical(actions.numpy()))
        self.latest = step.observation.vectors
        # Its critic has no scaling of its own, and learns best with values near 1.
        rewards = torch.as_tensor(0.02 * step.reward, dtype=torch.float32)
        ended, extras = step.terminated | step.truncated, {"time_outs": torch.as_tensor(step.truncated)}
        return self.get_observations(), rewards, torch.as_tensor(ended), extras


def with_images(env, obs=None, actions=None):
    if obs is not None:
        obs = env.groups(np.vstack([obs["critic"].numpy(), env.mirror(obs["critic"].numpy())]))
    if actions is not None:
        order, signs, _ = env.action_mirror
        actions = torch.cat([actions, actions[:, list(order)] * torch.tensor(signs)])
    return obs, actions


def exported(actor, adapter):
    """Its actor as a tutee policy, so that one judge reads both."""
    linear = [one for one in actor.mlp.modules() if isinstance(one, torch.nn.Linear)]
    layers = tuple(Layer(one.weight.detach().numpy().T.copy(), one.bias.detach().numpy().copy()) for one in linear)
    scaling = actor.obs_normalizer
    normaliser = Normaliser(scaling.mean.numpy().ravel(), 1 / (scaling.std.numpy().ravel() + scaling.eps))
    return Policy(adapter.spaces.seeing(adapter.sensed), normaliser, layers, Actor("relu")).to_onnx()


def train(robot, seed, steps, marks, out, desired_kl, learns_noise):
    """Gives the seconds until each of so many evenly spaced policies, which it writes into ``out``."""
    task, began = Walk(robot=robot), psutil.Process().create_time()
    own = task.tuned_for("ppo")
    torch.manual_seed(seed)
    adapter, rows = Adapter(task, own["environments"], seed), own["environments"] * own["rollout"]
    network = {"class_name": "MLPModel", "hidden_dims": own["hidden"], "activation": "relu", "obs_normalization": True}
    noise = {"class_name": "GaussianDistribution", "init_std": own["exploration"], "learn_std": learns_noise}
    algorithm = {
        "class_name": "PPO",
        "num_learning_epochs": own["epochs"],
        "num_mini_batches": rows // own["batch"],
        "gamma": own["discount"],
        "lam": own["trace_decay"],
        "entropy_coef": 0.0,
        "desired_kl": desired_kl,
        "symmetry_cfg": {"data_augmentation_func": with_images, "use_data_augmentation": True},
    }
    settings = {
        "actor": network | {"distribution_cfg": noise},
        "critic": dict(network),
        "algorithm": algorithm,
        "obs_groups": {"actor": ["actor"], "critic": ["critic"]},
        "num_steps_per_env": own["rollout"],
        "save_interval": 10**9,
        "check_for_nan": False,
    }
    with contextlib.redirect_stdout(sys.stderr), threadpool_limits(1, "blas"):
        runner, seconds, paused = OnPolicyRunner(adapter, settings), [], 0.0

        def lower_noise(runner, iteration, *_):
            fallen = (own["final_exploration"] / own["exploration"]) ** (iteration * rows / steps)
            runner.alg.actor.distribution.std_param.data[:] = own["exploration"] * fallen

        runner.iteration_callbacks += [] if learns_noise else [lower_noise]
        for mark in range(marks):
            runner.learn(steps // rows // marks)
            seconds.append(time.time() - began - paused)
            Path(out, f"{mark}.onnx").write_bytes(exported(runner.alg.actor, adapter))
            paused = time.time() - began - seconds[-1]
    return {"seconds": seconds}


if __name__ == "__main__":
    print(json.dumps(train(**json.loads(sys.argv[1]))))
