"""A robot with legs follows a joystick."""

from collections.abc import Mapping

import numpy as np

from tutee import LeggedTask, Robot, Simulation, setting
from tutee.arrays import Array


class Walk(LeggedTask):
    """Errors are in the robot's own sizes, so that the same weights suit a small robot and a large one."""

    speed_weight: float = setting(3.0, "reward for the commanded speed", low=0)
    turn_weight: float = setting(1.5, "reward for the commanded rate of turn", low=0)
    gait_weight: float = setting(3.0, "reward for feet that rise and fall with the clock", low=0)
    pose_weight: float = setting(0.2, "penalty on leaving the stance", low=0)
    height_weight: float = setting(10.0, "penalty on a base that is too low or too high", low=0)
    tilt_weight: float = setting(15.0, "penalty on a base that is not level", low=0)
    bounce_weight: float = setting(0.5, "penalty on a base that bobs and rocks", low=0)
    slip_weight: float = setting(0.3, "penalty on feet that move while they touch", low=0)
    jerk_weight: float = setting(0.3, "penalty on changes of action", low=0)
    step_height: float = setting(0.2, "how high a foot is to swing, in lengths of the leg", above=0, high=1)

    robot_file = Robot.example("quadruped")
    symmetric = True

    def rewards(self, sim: Simulation, action: Array) -> Mapping[str, Array]:
        motion, length, feet = self.motion(sim), self.legs.length, len(self.legs.feet)
        error = (motion.twist - motion.command) / [*[max(*self.speeds[:2], 0.2)] * 2, 1]
        height = self.step_height * length * feet**0.5 / 2
        sliding = motion.foot_velocities[:, :, :2] * motion.contacts[:, :, None]
        terms = {
            "speed": self.speed_weight * _closeness(_squares(error[:, :2])),
            "turn": self.turn_weight * _closeness(error[:, 2] ** 2),
            "gait": self.gait_weight
            * (1 - 3 * np.abs(np.maximum(motion.foot_heights, 0) / height - motion.swing).mean(axis=1)),
            "height": -self.height_weight * ((motion.height - self.legs.height) / length + 0.05) ** 2,
            "pose": -self.pose_weight * _squares(motion.offsets),
            "tilt": -self.tilt_weight * _squares(motion.gravity[:, :2]),
            "bounce": -self.bounce_weight * (motion.velocity[:, 2] ** 2 + 0.05 * _squares(motion.gyro[:, :2])),
            "slip": -self.slip_weight * _squares(sliding.reshape(sim.nsim, -1)),
            "jerk": -self.jerk_weight * _squares(motion.action_change) / 12,
        }
        # A step that costs more than it earns would teach the robot to fall.
        return terms | {"floor": np.maximum(-sum(terms.values()), 0)}


def _squares(values: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", values, values))


def _closeness(square: Array) -> Array:
    """A wide bell draws a policy in from far away, and a narrow one makes it exact."""
    return np.asarray(np.exp(-square / 0.25) + np.exp(-square / 0.05) + 0.5 * (1 - np.sqrt(square)))
