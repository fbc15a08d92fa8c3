"""From a robot's own file to a model that is ready to train: its servos, floor, stance, feet, tip and gripper."""

from tutee.robots.arm import Manipulator
from tutee.robots.floor import SOLID
from tutee.robots.gripper import Gripper
from tutee.robots.kinematics import damped_least_squares
from tutee.robots.legs import Legs
from tutee.robots.robot import Robot
from tutee.robots.servos import Servos

__all__ = ["SOLID", "Gripper", "Legs", "Manipulator", "Robot", "Servos", "damped_least_squares"]
