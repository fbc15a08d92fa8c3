"""An arm swings over a shelf as fast as it can, though its masses, motors and delay are only roughly known.

The model is your own arm's file. With 95% the hand stays above the shelf and under a speed limit, all the way:

    tutee train examples/from_mujoco.py:Swing --robot so101/scene.xml

The joints' angles below are those of an SO-101. For another arm give --begin, --goal, --hand and --shelf.
"""

from pathlib import Path

import numpy as np

import tutee
from tutee import Delay, Mass, Noise, Strength, foresight


class Arm(tutee.MujocoTask):
    """An arm with a position servo at each joint. It is an ordinary task, on which PPO could train too."""

    robot: str = tutee.setting("", "the arm's file", path=True)
    begin: tuple[float, ...] = tutee.setting((-0.9, 0.3, 0.2, 0.6, 0, 0), "the joints' first angles")
    goal: tuple[float, ...] = tutee.setting((0.9, 0.3, 0.2, 0.6, 0, 0), "their last")

    substeps, horizon = 20, 30
    physics = {
        "mass": Mass(0.8, 1.6),
        "motor strength": Strength(0.6, 1.1),
        "action delay": Delay(0.0, 0.03),
        "sensor noise": Noise(0.0, 0.002),
    }

    def model(self):
        if not self.robot:
            raise tutee.InputError("Give the arm's file, as in --robot so101/scene.xml.")
        return Path(self.robot).absolute()

    def reset(self, sim, rows):
        sim.qpos[rows] = sim.ctrl[rows] = self.begin

    def observe(self, sim):
        return {"angles": sim.qpos, "rates": sim.qvel}

    def rewards(self, sim, action):
        return {"distance": -np.linalg.norm(sim.qpos - self.goal, axis=1)}

    def success(self, sim):
        return np.abs(sim.qpos - self.goal).max(1) < 0.05


class Swing(foresight.SimulatedTask):
    robot: str = tutee.setting("", "the arm's MJCF file", path=True)
    begin: tuple[float, ...] = tutee.setting(Arm.begin, "the joints' first angles")
    goal: tuple[float, ...] = tutee.setting(Arm.goal, "their last")
    hand: str = tutee.setting("gripperframe", "the site that must clear the shelf")
    shelf: tuple[float, float] = tutee.setting((0.12, 0.05), "its height, and its half width about y = 0, in metres")
    speed: float = tutee.setting(3.5, "the limit of every joint's rate, in rad/s")

    def policy(self, gains, observation, t):
        """Lead the arm towards the goal, and raise its second joint on the way."""
        angles, goal = observation["angles"], np.array(self.goal)
        left = np.clip((goal[0] - angles[:, :1]) / (goal[0] - self.begin[0]), 0, 1)
        aim = goal - gains["lift"] * 4 * left * (1 - left) * (np.arange(len(goal)) == 1)
        return angles + gains["lead"] * np.tanh((aim - angles) / gains["lead"])

    def problem(self):
        arm = Arm(robot=self.robot, begin=self.begin, goal=self.goal)

        def shelf(sim, t):
            _, y, z = sim.site(self.hand).xpos.T
            return np.maximum(z - self.shelf[0], np.abs(y) - self.shelf[1])

        def speed(sim, t):
            return self.speed - np.abs(sim.qvel).max(1)

        return foresight.Problem(
            arm,
            self.policy,
            cost=None,  # Minus the arm's reward.
            constraints=[foresight.Constraint(h, probability=0.95, over="path") for h in (shelf, speed)],
            horizon=arm.horizon,
            parameters={"lead": foresight.Positive(0.05, high=1.0), "lift": foresight.Bounded(0.3, 0.0, 1.5)},
        )
