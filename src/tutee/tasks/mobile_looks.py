"""What the mobile manipulators look like: shapes without mass or contact, which only pictures use."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from tutee.tasks.mobile_robots import Robot

DARK, STEEL, LIGHT = (0.16, 0.17, 0.2, 1), (0.55, 0.58, 0.63, 1), (0.93, 0.94, 0.96, 1)
ORANGE, BLUE, GREEN = (0.97, 0.45, 0.08, 1), (0.2, 0.45, 0.8, 1), (0.15, 0.7, 0.45, 1)
MAGENTA = (0.88, 0.3, 0.75, 1)


def add_shape(body: Any, shape: str, size: Sequence[float], colour: Sequence[float], **place: Any) -> None:
    kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}")
    body.add_geom(type=kind, size=[*size, 0, 0][:3], rgba=colour, contype=0, conaffinity=0, mass=0, group=1, **place)


def dress_robot(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Add a body shell, wheels, joint housings, a gripper and a light to a spec of :meth:`Robot.mjcf`."""
    base, (x, y, z) = spec.body("base"), robot.joints[0].offset
    if robot.name == "youbot":
        colour = ORANGE
        add_shape(base, "box", [0.285, 0.12, 0.04], DARK, pos=[0, 0, -0.005])
        add_shape(base, "box", [0.17, 0.17, 0.035], colour, pos=[0, 0, 0.005])
        add_shape(base, "box", [0.275, 0.125, 0.008], colour, pos=[0, 0, 0.042])
        add_shape(base, "box", [0.13, 0.1, 0.004], STEEL, pos=[-0.12, 0, 0.054])
    else:
        colour = BLUE
        add_shape(base, "cylinder", [0.22, 0.035], LIGHT, pos=[0, 0, -0.01])
        add_shape(base, "cylinder", [0.2, 0.013], colour, pos=[0, 0, 0.037])
    add_shape(base, "cylinder", [robot.mount[0] + 0.025, 0.012], DARK, pos=[x, y, 0.06])
    add_shape(base, "cylinder", [robot.mount[0]], STEEL, fromto=[x, y, 0.05, x, y, z - 0.02])
    for wheel in robot.wheels:
        hub = np.array([*wheel.hub, robot.wheel_radius - robot.height])
        axle = np.array([-wheel.rolling[1], wheel.rolling[0], 0])
        for radius, half, shade in ((1.0, 0.026, DARK), (0.6, 0.031, STEEL)):
            ends = [*hub - half * axle, *hub + half * axle]
            add_shape(base, "cylinder", [radius * robot.wheel_radius], shade, fromto=ends)
    _dress_arm(spec, robot, colour)
    spec.worldbody.add_light(pos=[0, -1.5, 4], dir=[0.25, 0.35, -0.9], type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)


def _dress_arm(spec: mujoco.MjSpec, robot: Robot, colour: Sequence[float]) -> None:
    for index, joint in enumerate(robot.joints):
        link, radius = spec.body(f"link{index + 1}"), 0.034 - 0.002 * index
        if joint.axis == "y":
            add_shape(link, "cylinder", [radius + 0.004], DARK, fromto=[0, -radius - 0.008, 0, 0, radius + 0.008, 0])
        else:
            width = robot.mount[0] + 0.004 if index == 0 else radius + 0.004
            add_shape(link, "cylinder", [width, 0.02 if index == 0 else 0.012], DARK if index else colour)
        if index + 1 < len(robot.joints):
            add_shape(link, "capsule", [radius - 0.003], colour, fromto=[0, 0, 0, *robot.link_end(index)])
    hand = spec.body("hand")
    add_shape(hand, "cylinder", [0.021], STEEL, fromto=[0, 0, -robot.tip, 0, 0, -0.045])
    add_shape(hand, "box", [0.016, 0.042, 0.009], DARK, pos=[0, 0, -0.042])
    for side in (-0.035, 0.035):
        add_shape(hand, "box", [0.009, 0.004, 0.028], STEEL, pos=[0, side, -0.008])
