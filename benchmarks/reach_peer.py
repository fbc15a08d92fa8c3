"""Stable-Baselines3's or SBX's SAC on reach, with tutee's demonstrations.

The peer steps tutee's own batched simulator, so the comparison is of learners alone.
"""

import json
import sys

import gymnasium
import numpy as np
import torch
from stable_baselines3.common import vec_env


class Batched(vec_env.VecEnv):
    """A tutee environment with actions in [-1, 1]."""

    def __init__(self, environment, seed):
        self.environment, self.first, spaces = environment, 1000 * seed, environment.spaces
        actions = gymnasium.spaces.Box(-1, 1, (spaces.actions.width,))
        super().__init__(environment.size, spaces.observations.space, actions)

    def reset(self):
        return self.environment.reset(range(self.first, self.first + self.num_envs)).vectors

    def step_async(self, actions):
        self.step_taken = self.environment.step(self.environment.spaces.actions.physical(actions))

    def step_wait(self):
        step = self.step_taken
        ended = step.terminated | step.truncated
        infos = [
            {"terminal_observation": step.final.vectors[row], "TimeLimit.truncated": step.truncated[row]}
            if over
            else {}
            for row, over in enumerate(ended)
        ]
        return step.observation.vectors, step.reward, ended, infos

    def get_attr(self, *_):
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = get_attr


def prefill(model, demos):
    """The buffer has a column for each environment, so the episodes are laid end to end and cut into columns."""
    rows = []
    for seen, actions, rewards, terminated, *_ in demos.episodes:
        last = np.arange(len(actions)) == len(actions) - 1
        rows.append((seen[:-1], seen[1:], demos.spaces.actions.unit(actions), rewards, last, last & (not terminated)))
    fields = [np.concatenate(field) for field in zip(*rows, strict=True)]
    height = -(-len(fields[0]) // model.n_envs)
    for level, places in enumerate((np.arange(height * model.n_envs) % len(fields[0])).reshape(-1, height).T):
        *step, ended, cut = (field[places] for field in fields)
        # A column's end is a truncation, so that no return of several steps runs past it.
        cut = cut | ~ended & (level == height - 1)
        model.replay_buffer.add(*step, ended | cut, [{"TimeLimit.truncated": one} for one in cut])


def sparse(library, settings, seed, limit, path, threads=1):
    """Seconds of learning until 95% success, compilation included and evaluation left out."""
    sys.path += path  # tutee's own environment, for its simulator
    from reach import time_to_success

    from tutee.data.performing import demonstrate
    from tutee.tasks.reach import Reach

    torch.set_num_threads(threads)
    task, settings = Reach(), dict(settings)
    demos = demonstrate(task, None, 50, seed)
    environments = Batched(task.environment(settings.pop("environments"), 1), seed)
    model = __import__(library).SAC("MlpPolicy", environments, seed=seed, device="cpu", **settings)
    prefill(model, demos)

    def learn(steps):
        model.learn(steps, reset_num_timesteps=False)
        return lambda seen: demos.spaces.actions.physical(model.predict(seen, deterministic=True)[0])

    return time_to_success(task, learn, seed, limit)


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    print(json.dumps(sparse(**request)))
