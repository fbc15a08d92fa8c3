"""Tasks for a user's own robot: reaching a goal, and walking."""

import os
import string
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from tutee.errors import InputError
from tutee.robots import Robot
from tutee.settings import declared
from tutee.sim.arms.task import ManipulatorTask
from tutee.sim.legged import LeggedTask
from tutee.sim.mujoco.robot_task import RobotTask
from tutee.templates import text_of

Written = tuple[str, list[str], str]
"""A template, and what was found in the robot's file."""


def mujoco(path: Path, robot: Path | None = None, **choices: str) -> Written:
    """Without a robot, it is for the arm of ``lift``."""
    machine, lines = _read(path, robot, "arm", choices)
    if machine.legs:
        return _written(path, "Reach", "reach_on_legs", machine, ROBOT=lines)
    assert machine.arm
    if machine.arm.reach < 1e-3:
        raise InputError(f"The motors do not move the tip, {machine.arm.tip}. Name another with --tip.")
    control = "relative" if machine.servos.names else "joint"
    return _written(
        path, "Reach", "reach", machine, ROBOT=lines, CONTROL=control, TOLERANCE=f"{0.04 * machine.arm.reach:.1g}"
    )


def legged(path: Path, robot: Path | None = None, **choices: str) -> Written:
    """Without a robot, it is for the quadruped of ``walk``."""
    machine, lines = _read(path, robot, "quadruped", choices)
    if not machine.legs:
        raise InputError(
            f"No legs were found in {machine.path.name}. Name its feet with --feet; for an arm, run `tutee new mujoco`."
        )
    height = f"{machine.legs.length * len(machine.legs.feet) ** 0.5 / 10:.2g}"
    return _written(path, "Walk", "walk", machine, ROBOT=lines, HEIGHT=height)


def _read(
    path: Path, robot: Path | None, own: Literal["arm", "quadruped"], choices: Mapping[str, str]
) -> tuple[Robot, str]:
    """The robot, and the lines of a task's class that name it and repeat the user's choices."""
    if "feet" in choices and choices.keys() & {"tip", "gripper"}:
        raise InputError("--feet is for a robot with legs, and --tip and --gripper are for an arm. Give one kind.")
    known = declared(LeggedTask) | declared(ManipulatorTask)
    values = {name: known[name].convert(text) for name, text in choices.items()}
    source = f'tutee.Robot.example("{own}")  # or your own URDF or MJCF, beside this file'
    if robot is not None:
        source = (
            f"{Path(os.path.relpath(robot.resolve(), path.resolve().parent)).as_posix()!r}  # relative to this file"
        )
    lines = "\n    ".join([source, *(f"{name} = {value!r}" for name, value in values.items())])
    return Robot(robot or Robot.example(own), **values), lines


def _written(path: Path, name: str, template: str, machine: Robot, **blanks: str) -> Written:
    """A template with its blanks filled, once its task has taken a few steps."""
    text = string.Template(text_of(f"{template}.py.txt")).substitute(blanks)
    names: dict[str, type[RobotTask]] = {}
    exec(text, names)
    environment = names[name](robot=str(machine.path)).environment(4, 1)
    environment.reset(range(4))
    for action in environment.spaces.actions.sample(np.random.default_rng(0), 40).reshape(10, 4, -1):
        if not environment.step(action).valid.all():
            raise InputError(f"The simulation of {machine.path.name} diverges. Check its masses, inertias and limits.")
    return text, ["train", f"{path}:{name}"], str(machine)
