"""Tasks for a user's own robot: reaching a goal, and walking."""

import os
import string
from pathlib import Path

import numpy as np

from tutee.errors import InputError
from tutee.robots import Robot
from tutee.sim.mujoco.robot_task import RobotTask
from tutee.templates import text_of

Written = tuple[str, list[str], str]
"""A template, and what was found in the robot's file."""


def mujoco(path: Path, robot: Path | None = None) -> Written:
    """Without a robot, it is for the arm of ``lift``."""
    machine = Robot(robot or Robot.example("arm"))
    if machine.legs:
        return _written(path, "Reach", "reach_on_legs", machine, ROBOT=_source(path, robot, "quadruped"))
    assert machine.arm
    if machine.arm.reach < 1e-3:
        raise InputError(f"The motors do not move the tip, {machine.arm.tip}. Add a site where the tip is.")
    blanks = {
        "TOLERANCE": f"{0.04 * machine.arm.reach:.1g}",
        "CONTROL": "relative" if machine.servos.names else "joint",
    }
    return _written(path, "Reach", "reach", machine, ROBOT=_source(path, robot, "arm"), **blanks)


def legged(path: Path, robot: Path | None = None) -> Written:
    """Without a robot, it is for the quadruped of ``walk``."""
    machine = Robot(robot or Robot.example("quadruped"))
    if not machine.legs:
        raise InputError(f"No legs were found in {robot}. For an arm, run: tutee new mujoco {path} --robot {robot}")
    height = f"{machine.legs.length * len(machine.legs.feet) ** 0.5 / 10:.2g}"
    return _written(path, "Walk", "walk", machine, ROBOT=_source(path, robot, "quadruped"), HEIGHT=height)


def _source(path: Path, robot: Path | None, own: str) -> str:
    if robot is None:
        return f'tutee.Robot.example("{own}")  # or your own URDF or MJCF, beside this file'
    return f"{Path(os.path.relpath(robot.resolve(), path.resolve().parent)).as_posix()!r}  # relative to this file"


def _written(path: Path, name: str, template: str, machine: Robot, **blanks: str) -> Written:
    """A template with its blanks filled, once its task has taken a few steps."""
    text = string.Template(text_of(f"{template}.py.txt")).substitute(blanks)
    names: dict[str, type[RobotTask]] = {}
    exec(text, names)
    environment = names[name](robot=str(machine.path)).environment(4, 1)
    environment.reset(range(4))
    actions = environment.spaces.actions
    for action in actions.sample(np.random.default_rng(0), 40).reshape(10, 4, -1):
        if not environment.step(action).valid.all():
            raise InputError(f"The simulation of {machine.path.name} diverges. Check its masses, inertias and limits.")
    return text, ["train", f"{path}:{name}"], str(machine)
