"""An arm swings over a shelf as fast as it can, though its masses, motors and delay are only roughly known.

The model is your own arm's MJCF or URDF, such as an SO-101's. Without --robot it is tutee's example arm.

    tutee train examples/from_mujoco.py:Swing --robot so101/so101_new_calib.urdf

The first joint must turn the arm about the vertical, and the second raise it. With 95% the hand clears the shelf all
the way, and with 95% no joint ever passes its speed limit.
"""

import functools

import mujoco
import numpy as np

import tutee
from tutee import Delay, Mass, Noise, Strength, foresight

TURN = 1.5  # rad, of the first joint


class Arm(tutee.ManipulatorTask):
    """An ordinary task, on which PPO could train too."""

    robot_file = tutee.Robot.example("arm")
    control = "joint"  # the actions are the joints' target angles
    horizon = 25
    physics = {
        "mass": Mass(0.8, 1.6),
        "motor strength": Strength(0.6, 1.1),
        "action delay": Delay(0.0, 0.03),
        "sensor noise": Noise(0.0, 0.002),
    }

    @functools.cached_property
    def home(self):
        """The joints' angles at the start, and the hand's position there."""
        data = mujoco.MjData(self.machine.model)
        data.qpos = self.machine.qpos
        mujoco.mj_kinematics(self.machine.model, data)
        return self.machine.stance[self.moved], data.site("tutee tip").xpos.copy()

    def observe(self, sim):
        return self.arm_state(sim)

    def error(self, sim):
        angles = self.arm_state(sim)["angles"] - self.home[0]
        return np.hypot(angles[:, 0] - TURN, angles[:, 1])

    def rewards(self, sim, action):
        return {"error": -self.error(sim)}

    def success(self, sim):
        return self.error(sim) < 0.1


class Swing(foresight.SimulatedTask):
    robot: str | None = tutee.setting(None, "the arm's MJCF or URDF", path=True)
    stance: tuple[float, ...] | None = tutee.setting(None, "its servos' first angles")
    shelf: float = tutee.setting(0.05, "how far the shelf is above the hand's start, in metres")
    speed: float = tutee.setting(3.5, "the limit of every joint's rate, in rad/s", above=0)

    def problem(self):
        arm = Arm(robot=self.robot, stance=self.stance)
        stance, hand = arm.home

        def policy(gains, observation, t):
            """Follow a smooth arc, and lean against the error."""
            share = np.sin(np.pi / 2 * min(t / gains["duration"], 1)) ** 2
            target = stance.copy()
            target[:2] += TURN * share, gains["lift"] * np.sin(np.pi * share)
            return target + gains["feedback"] * (target - observation["angles"])

        def shelf(sim, t):
            """It spans the middle third of the turn. This is the hand's distance above it or beside it."""
            turned = arm.arm_state(sim)["angles"][:, 0] - stance[0]
            beside = (np.abs(turned - TURN / 2) - TURN / 6) * arm.arm.reach
            return np.maximum(arm.tip_position(sim)[:, 2] - hand[2] - self.shelf, beside)

        def speed(sim, t):
            return self.speed - np.abs(arm.arm_state(sim)["rates"]).max(1)

        return foresight.Problem(
            arm,
            policy,
            cost=None,  # minus the arm's reward
            constraints=[foresight.Constraint(h, probability=0.95, over="path") for h in (shelf, speed)],
            horizon=arm.horizon,
            parameters={
                "duration": foresight.Positive(1.0, 0.2, 1.2),
                "lift": foresight.Bounded(0.0, -1.0, 1.0),
                "feedback": foresight.Bounded(0.2, 0.0, 1.0),
            },
        )
