"""Stable-Baselines3 or SBX on the toss as a plain Gymnasium ``MujocoEnv``, with tutee's tuned settings."""

import json
import math
import sys
import time
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import peers
from gymnasium.envs.mujoco import MujocoEnv

MODEL = Path(__file__).resolve().parents[1] / "src/tutee/tasks/toss.xml"


class Toss(MujocoEnv):
    """Written for speed: scalar arithmetic, and none of the checks in ``do_simulation``."""

    metadata = {"render_modes": [], "render_fps": 25}

    def __init__(self):
        super().__init__(str(MODEL), 5, gymnasium.spaces.Box(-np.inf, np.inf, (19,), np.float32))
        peers.stop_profiler()
        # As in tutee, the policy works in [-1, 1].
        self.action_space = gymnasium.spaces.Box(-1, 1, (5,), np.float32)
        self.qpos, self.qvel, self.ctrl = self.data.qpos, self.data.qvel, self.data.ctrl
        self.goal = self.data.mocap_pos[0]

    def reset_model(self):
        mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        draws = self.np_random.uniform(-1, 1, 9)
        self.qvel[:5] = 0.005 * draws[:5]
        self.qpos[5:7] += 0.01 * draws[5:7]
        self.goal[:] = 1.4 + 0.4 * draws[7], 0.6 * draws[8], 0
        self.steps = 0
        return self.observe(self.qpos.tolist(), self.qvel.tolist(), self.goal.tolist())

    def observe(self, q, v, goal):
        out = 0.25 * math.cos(q[1]) + 0.22 * math.cos(q[1] + q[2])
        wrist = out * math.cos(q[0]), out * math.sin(q[0]), 0.7 - 0.25 * math.sin(q[1]) - 0.22 * math.sin(q[1] + q[2])
        return np.array([*q[:5], *v[:5], *wrist, *q[5:8], *goal], np.float32)

    def step(self, action):
        self.ctrl[:] = torque = 2 * action
        mujoco.mj_step(self.model, self.data, 5)
        self.steps += 1
        q, v, goal = self.qpos.tolist(), self.qvel.tolist(), self.goal.tolist()
        reward, landed, info = -0.1 * float(torque @ torque), q[7] <= 0.025, {}
        if landed:
            late = (-v[7] - math.sqrt(max(v[7] ** 2 + 2 * 9.81 * (q[7] - 0.025), 0))) / 9.81
            miss = math.hypot(q[5] - late * v[5] - goal[0], q[6] - late * v[6] - goal[1])
            reward, info = reward - 100 * miss, {"is_success": miss < 0.1}
        else:
            reward -= math.dist(q[5:8], goal)
        return self.observe(q, v, goal), reward, landed, not landed and self.steps >= 50, info


def measure(library, vector, threads, settings, rounds):
    """Steps a second over some rounds, after two that warm up and compile."""
    import torch
    from stable_baselines3.common import callbacks, vec_env

    torch.set_num_threads(threads)
    # A process for each of 128 environments would not fit in memory, so that wrapper gets 16 and longer rollouts.
    count = settings["environments"] if vector == "DummyVecEnv" else 16
    environments = vec_env.VecNormalize(getattr(vec_env, vector)([Toss] * count), clip_reward=np.inf)
    rows = settings["environments"] * settings["rollout"]
    model = peers.ppo(library, environments, settings, seed=0)
    starts = []

    class Clock(callbacks.BaseCallback):
        def _on_rollout_start(self):
            starts.append(time.perf_counter())

        def _on_step(self):
            return True

    model.learn(rows * (rounds + 2), Clock())
    rate = rows * rounds / (time.perf_counter() - starts[2])
    environments.close()
    return {"rate": rate}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
