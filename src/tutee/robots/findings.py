"""What was found in a robot's file, in words."""

from typing import Protocol

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots.arm import Manipulator
from tutee.robots.gripper import Gripper
from tutee.robots.legs import Legs
from tutee.robots.servos import Servos
from tutee.robots.symmetry import JointMirror


class Found(Protocol):
    model: mujoco.MjModel
    servos: Servos
    legs: Legs | None
    arm: Manipulator | None
    gripper: Gripper | None
    floor: float

    @property
    def stance(self) -> Array: ...
    @property
    def mirror(self) -> JointMirror | None: ...


def described(robot: Found, added: int, origin: str) -> list[str]:
    """A line for each finding. So many servos were ``added``, and the stance has that ``origin``."""
    model, own, lines = robot.model, robot.servos, {}
    if own.names:
        gains = f"kp {_span(own.kp)}, kd {_span(own.kd)}, effort {_span(own.effort)}"
        lines["servos"] = f"{len(own.names)} ({added} of them added), {gains}"
        lines["stance"] = f"{origin}: {','.join(f'{x:g}' for x in robot.stance.round(2) + 0)}"
    kept = set(range(model.nactuator)) - {*own.actuators, *(robot.gripper.actuators if robot.gripper else ())}
    if kept:
        lines["others"] = f"{len(kept)} actuators act on no single joint, and are kept as they are"
    if robot.legs:
        sides = "its two sides mirror each other" if robot.mirror else "its two sides differ"
        lines["feet"] = f"{', '.join(robot.legs.feet)}; the base is {robot.legs.height:.2f} m high, and {sides}"
    if arm := robot.arm:
        lines["tip"] = f"{arm.tip}, moved by {len(arm.joints)} joints, with a reach of {arm.reach:.2f} m"
        lines["gripper"] = "none"
    if robot.gripper:
        names = " and ".join(model.actuator(one).name or f"actuator {one}" for one in robot.gripper.actuators)
        lines["gripper"] = f"{names}, which opens by {100 * np.ptp(robot.gripper.gaps):.1f} cm"
    if abs(robot.floor) > 5e-3:
        lines["floor"] = f"at a height of {robot.floor:.2f} m"
    return [f"{name:9} {text}" for name, text in lines.items()]


def _span(values: Array) -> str:
    low, high = (f"{x:.4g}" if x >= 1000 else f"{x:.3g}" for x in (values.min(), values.max()))
    return (low if low == high else f"{low} to {high}").replace("inf", "unlimited")
