"""A policy from a LeRobot dataset runs in a LeRobot robot's control loop. It needs tutee's `lerobot` extra.

The robot here is a stand-in: two servos that should point at a ball, which only a camera shows. To use yours, train on
your own dataset, and give `control` the robot that LeRobot makes, such as an `SO101Follower`.
"""

import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

import tutee

JOINTS = ("pan.pos", "tilt.pos")


def control(robot, policy, seconds):
    """Run one episode, at the rate of the recordings."""
    features, period = robot.observation_features, policy.spaces.period
    names = policy.spaces.actions.names or list(robot.action_features)
    policy.reset()
    for _ in range(round(seconds / period)):
        began, sensed = time.perf_counter(), robot.get_observation()
        # A robot gives each joint and camera apart. LeRobot's recorder joins them in this way.
        seen = {"observation.state": [sensed[name] for name, kind in features.items() if kind is float]}
        seen |= {f"observation.images.{name}": sensed[name] for name, kind in features.items() if type(kind) is tuple}
        robot.send_action(dict(zip(names, policy(seen).tolist(), strict=True)))
        time.sleep(max(period - (time.perf_counter() - began), 0))


class Desk(gymnasium.Env):
    """What the stand-in is made of. Angles are in degrees, and each pixel of the camera spans two."""

    observation_space = Dict({"state": Box(-50, 50, (2,)), "images": Dict({"top": Box(0, 255, (32, 48, 3), np.uint8)})})
    action_space = Box(-50, 50, (2,))
    dt = 1 / 30

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, (self.angles, self.ball) = 0, self.np_random.uniform(-24, 24, (2, 2)).astype(np.float32)
        return self.observe(), {}

    def observe(self):
        down, across = np.mgrid[-31:32:2, -47:48:2]
        glow = np.exp(-((across - self.ball[0]) ** 2 + (down - self.ball[1]) ** 2) / 30)
        return {"state": self.angles, "images": {"top": np.uint8(40 + glow[..., None] * [210, 60, 0])}}

    def step(self, action):
        self.steps, self.angles = self.steps + 1, self.angles + 0.5 * (np.float32(action) - self.angles)
        return self.observe(), 0.0, False, self.steps == 30, {}


def operator(seen):
    """A simulated person leads the arm towards the ball."""
    down, across = np.unravel_index(seen["images"]["top"][..., 0].argmax(), (32, 48))
    return seen["state"] + 0.3 * (np.array([2 * across - 47, 2 * down - 31]) - seen["state"])


class StandIn:
    """The part of `lerobot.robots.Robot` that a control loop uses."""

    action_features = dict.fromkeys(JOINTS, float)
    observation_features = action_features | {"top": (32, 48, 3)}

    def connect(self):
        self.desk = Desk()
        self.desk.reset(seed=1)

    def get_observation(self):
        seen = self.desk.observe()
        return dict(zip(JOINTS, seen["state"].tolist(), strict=True)) | seen["images"]

    def send_action(self, action):
        self.desk.step([action[name] for name in JOINTS])
        return action

    def disconnect(self):
        self.desk.close()


with tempfile.TemporaryDirectory() as folder:
    dataset = Path(folder, "pointing")
    tutee.record(Desk, demonstrator=operator, episodes=100, format="lerobot", out=dataset)
    # This camera sees only the ball, so a shifted image would look like a ball that has moved.
    policy = tutee.train("logs", data=dataset, steps=1200, shift=0, report=False).learned()

robot = StandIn()
robot.connect()
try:
    before = np.linalg.norm(robot.desk.angles - robot.desk.ball)
    control(robot, policy, seconds=1)
    after = np.linalg.norm(robot.desk.angles - robot.desk.ball)
finally:
    robot.disconnect()
print(f"The arm began {before:.1f}° from the ball, and ended {after:.1f}° from it.")
