"""Two trained policies that each fail to swing a pendulum up, and a gate that succeeds with both.

tutee train swing_up.py:SwingUp
tutee train swing_up.py:SwingUp --method alone --strategy hold
"""

import math

import gymnasium
import numpy as np

from tutee.gating import GatingTask, trained


class Pendulum(gymnasium.Wrapper):
    """It starts hanging, and succeeds if it is upright throughout its last 50 steps."""

    angle = math.pi

    def __init__(self):
        super().__init__(gymnasium.make("Pendulum-v1").unwrapped)

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed)
        self.env.state = np.array([self.angle, 0.0]) + self.np_random.uniform(-0.3, 0.3, 2)
        self.steps = self.upright = 0
        return self.env.step(np.zeros(1))[0], {}

    def step(self, action):
        observation, reward, *_ = self.env.step(action)
        self.steps += 1
        self.upright = self.upright + 1 if observation[0] > 0.95 else 0
        return observation, self.pay(observation, reward), False, self.steps >= 200, {"is_success": self.upright >= 50}

    def pay(self, observation, reward):
        return reward


class Swing(Pendulum):
    """Rewards the energy that just carries the pendulum over the top, and knows nothing of staying there."""

    def pay(self, observation, reward):
        height, _, rate = observation
        return -abs(rate**2 / 30 + height - 1.1)


class Hold(Pendulum):
    """Starts upright, and ends if it falls."""

    angle = 0.0

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, 1 + reward, bool(observation[0] < 0.7), truncated, info


class SwingUp(GatingTask):
    def make_environment(self):
        return Pendulum()

    def strategies(self):
        # A function from observation to action, or a run's folder, would do as well.
        return {"swing": trained(Swing, steps=40_000, discount=0.9), "hold": trained(Hold, steps=15_000, discount=0.9)}

    def state(self, observation):
        height, _, rate = observation
        return int(np.digitize(height, [0.0, 0.8])), int(abs(rate) > 3)
