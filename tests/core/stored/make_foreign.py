"""Writes the runs in ``foreign``, on tasks that are not built in. They are of format 1, and are never made again.

The sweep there is ``tutee sweep Pendulum-v1 --seeds 1 --steps 512 --hidden 2 --episodes 1``, in format 1 too.
"""

import contextlib
import json
import signal
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

import tutee
from tutee import gating
from tutee.runs.display import Display


class Leaky(gymnasium.Env):
    """Format 1 showed its privileged part to the actor, and its image to a dense network."""

    observation_space = Dict({"a": Box(0, 1, (2,)), "pixels": Box(0, 255, (16, 16), np.uint8), "privileged": Box(0, 1)})
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.see(), {}

    def see(self):
        draw = self.np_random
        pixels = np.full((16, 16), draw.integers(256), np.uint8)
        return {"a": draw.random(2, np.float32), "pixels": pixels, "privileged": draw.random(1, np.float32)}

    def step(self, action):
        self.count += 1
        return self.see(), float(np.sum(action)) + 1, False, self.count == 4, {}


class Choosing(Leaky):
    action_space = Discrete(3, start=2)


class Gated(gating.GatingTask):
    def make_environment(self):
        return Leaky()

    def strategies(self):
        return {"still": lambda _: np.zeros(1), "trained": gating.trained(Leaky, **PPO, episodes=1)}

    def state(self, observation):
        return bool(observation["a"][0] > 0.5)


PPO = {"steps": 64, "environments": 2, "rollout": 16, "batch": 32, "hidden": (2,), "learning_rate": 1e-6}
SAC = {"steps": 600, "hidden": (2,), "batch": 8, "learning_rate": 1e-6, "buffer": 200}
RUNS = {
    "choosing-ppo": (Choosing, "ppo", PPO),
    "leaky-sac": (Leaky, "sac", SAC | {"demos": lambda _: [0.5], "demo_episodes": 1}),
    "gated-qlearning": (Gated, "qlearning", {"steps": 2}),
}


def stop_at_once(display, done, total, unit, *_):
    if done < total and (unit == "trials") == is_gate:
        signal.raise_signal(signal.SIGINT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, (task, method, settings) in RUNS.items():
        out, is_gate = Path(__file__).with_name("foreign") / name, task is Gated
        with mock.patch.object(Display, "advance", stop_at_once), contextlib.suppress(KeyboardInterrupt):
            tutee.train(task, method, out=out, episodes=2, report=False, progress=False, **settings)
        run = tutee.Run(out, task)
        outputs = {"return": run.evaluate(2).metrics["return"].mean}
        outputs |= {} if is_gate else {"action": run.learned()(task().reset(seed=0)[0]).tolist()}
        (out / "outputs.json").write_text(json.dumps(outputs) + "\n")
        # The tests load this file under another name, and it may be reformatted.
        record = json.loads((out / "run.json").read_text()) | {"fingerprints": {}}
        (out / "run.json").write_text(json.dumps(record, indent=2) + "\n")
        for lock in out.rglob(".lock"):
            lock.unlink()
