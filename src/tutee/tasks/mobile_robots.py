"""Two mobile manipulators: their measures, their MJCF and the kinematics of their wheels.

Units are m, kg and N·m. The base is a free body that stands on its wheels, so it can slip, rock and fall. A wheel
is a capsule fixed to the chassis whose surface moves. Its friction is high along the axis of the roller that
touches the floor and low across it, which is how a mecanum or omni wheel behaves.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array

JOINT_SPEED = np.pi / 2
RIM_SPEED = 0.8
"""The fastest that a wheel's rim may move, in m/s."""
LINK_RADIUS, HAND_RADIUS = 0.03, 0.025

Vector = tuple[float, float, float]


class Joint(NamedTuple):
    """A hinge and the link that it moves. The offset is from the previous joint; the range is in degrees."""

    axis: str
    offset: Vector
    range: tuple[float, float]
    torque: float
    mass: float
    home: float = 0.0


class Wheel(NamedTuple):
    """Planar vectors in the base frame: the hub, the rolling direction d and the roller's axis a."""

    hub: tuple[float, float]
    rolling: tuple[float, float]
    roller: tuple[float, float]


@dataclass(frozen=True)
class Robot:
    """A base with an arm. Zero joint angles point the arm straight up.

    Attributes:
        chassis: the MJCF attributes of its geom.
        height: of the chassis' centre, which is the base frame's origin.
        mount: the radius and mass of what carries joint 1.
        tip: the hand's centre, along the last link.
        standoff: the planar distance from the base at which a target is comfortably in reach.
        target_heights: the lowest and highest target above the floor.
    """

    name: str
    chassis: str
    height: float
    wheels: tuple[Wheel, ...]
    wheel_radius: float
    wheel_mass: float
    mount: tuple[float, float]
    joints: tuple[Joint, ...]
    tip: float
    standoff: float
    target_heights: tuple[float, float]

    @functools.cached_property
    def home(self) -> Array:
        return np.array([joint.home for joint in self.joints])

    @functools.cached_property
    def rim_speeds(self) -> Array:
        """From the twist (vx, vy, ω) to each wheel's rΩ = a·(vx − ωy, vy + ωx) / (a·d); (3, wheels)."""
        columns = [np.array([*a, a[1] * x - a[0] * y]) / np.dot(a, d) for (x, y), d, a in self.wheels]
        return np.array(columns).T

    def link_end(self, index: int) -> Vector:
        """Where a link ends, in its own frame."""
        return self.joints[index + 1].offset if index + 1 < len(self.joints) else (0, 0, self.tip)

    def surfaces(self, model: mujoco.MjModel) -> tuple[Array, Array]:
        """The wheels' geoms, and the velocity of each one's surface for a unit rim speed: −d in its own frame."""
        geoms = np.array([model.geom(f"wheel{index}").id for index in range(len(self.wheels))])
        velocities = np.zeros((len(geoms), 3))
        for velocity, wheel, turn in zip(velocities, self.wheels, model.geom_quat[geoms], strict=True):
            mujoco.mju_rotVecQuat(velocity, -np.array([*wheel.rolling, 0.0]), turn * [1, -1, -1, -1])
        return geoms, velocities

    def mjcf(self) -> str:
        """The robot on a floor. Its geoms are collision shapes, in group 3, which pictures leave out."""
        x, y, z = self.joints[0].offset
        count, wheels = len(self.joints), range(len(self.wheels))
        # The first two links cannot reach the base.
        outer = [*(f"link{number}" for number in range(3, count + 1)), "hand"]
        solid = [(part, other) for part in outer for other in ("chassis", "mount", "floor")] + [("chassis", "floor")]
        grip = 'condim="3" friction="0.8 0.01 0 0 0" solref="0.04 1" solreffriction="0.15 1"'
        return f"""<mujoco model="{self.name}">
          <compiler angle="radian"/>
          <option timestep="0.02" integrator="implicitfast" cone="elliptic" tolerance="1e-6"/>
          <default>
            <geom contype="0" conaffinity="0" group="3"/>
            <joint armature="0.05" damping="0.1"/>
            <intvelocity kp="200" kv="10" ctrlrange="{-JOINT_SPEED} {JOINT_SPEED}"/>
          </default>
          <worldbody>
            <geom name="floor" type="plane" size="0 0 1" group="0" rgba="0.86 0.88 0.91 1"/>
            <body name="base" pos="0 0 {self.height}">
              <freejoint name="base"/>
              <site name="base" group="3"/>
              <geom name="chassis" {self.chassis}/>
              <geom name="mount" type="capsule" fromto="{x} {y} 0.05 {x} {y} {z - self.mount[0]}"
                    size="{self.mount[0]}" mass="{self.mount[1]}"/>
              {"".join(map(self._wheel, wheels))}
              {self._arm(0)}
            </body>
          </worldbody>
          <contact>
            {"".join(f'<pair geom1="floor" geom2="wheel{index}" {grip}/>' for index in wheels)}
            {"".join(f'<pair geom1="{one}" geom2="{other}" solref="0.04 1"/>' for one, other in solid)}
          </contact>
          <actuator>{"".join(map(self._actuator, range(count)))}</actuator>
        </mujoco>"""

    def _wheel(self, index: int) -> str:
        wheel = self.wheels[index]
        hub = np.array([*wheel.hub, self.wheel_radius - self.height])
        # The tilt leaves one contact, whose first tangent is the roller's axis.
        end = hub + np.array([*0.02 * np.array(wheel.roller), 0.005])
        # MuJoCo reads surface velocities only if the model is compiled with one.
        return f"""<geom name="wheel{index}" type="capsule" fromto="{_words(*hub, *end)}" size="{self.wheel_radius}"
            mass="{self.wheel_mass}" surfacevel="1e-9 0 0 0 0 0"/>"""

    def _arm(self, index: int) -> str:
        if index == len(self.joints):
            return f"""<body name="hand" pos="0 0 {self.tip}">
                <geom name="hand" size="{HAND_RADIUS}" mass="0.2"/> <site name="tip" group="3"/></body>"""
        joint, number, end = self.joints[index], index + 1, np.array(self.link_end(index))
        if number == len(self.joints):
            end[2] -= 2 * HAND_RADIUS
        return f"""<body name="link{number}" pos="{_words(*joint.offset)}">
            <joint name="joint{number}" axis="{"0 1 0" if joint.axis == "y" else "0 0 1"}"
                   range="{_words(*np.radians(joint.range))}"/>
            <geom name="link{number}" type="capsule" fromto="0 0 0 {_words(*end)}" size="{LINK_RADIUS}"
                  mass="{joint.mass}"/>
            {self._arm(number)}</body>"""

    def _actuator(self, index: int) -> str:
        joint = self.joints[index]
        return f"""<intvelocity name="joint{index + 1}" joint="joint{index + 1}"
            actrange="{_words(*0.99 * np.radians(joint.range))}" forcerange="{-joint.torque} {joint.torque}"/>"""


def _words(*numbers: float) -> str:
    return " ".join(f"{number:.9g}" for number in numbers)


def _mecanum(x: float, y: float) -> Wheel:
    return Wheel((x, y), (1, 0), (np.sqrt(0.5), -np.sign(x * y) * np.sqrt(0.5)))


def _omni(degrees: float) -> Wheel:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return Wheel((0.25 * cos, 0.25 * sin), (-sin, cos), (-sin, cos))


YOUBOT = Robot(
    name="youbot",
    chassis='type="box" size="0.285 0.18 0.05" mass="22"',
    height=0.0815,
    wheels=tuple(_mecanum(x, y) for x in (0.235, -0.235) for y in (0.15, -0.15)),
    wheel_radius=0.0475,
    wheel_mass=1.4,
    mount=(0.06, 0.961),
    joints=(
        Joint("z", (0.167, 0, 0.142), (-169, 169), 9.5, 1.390),
        Joint("y", (0.033, 0, 0.019), (-65, 90), 9.5, 1.318, home=-0.3),
        Joint("y", (0, 0, 0.155), (-151, 146), 6, 0.821, home=1.2),
        Joint("y", (0, 0, 0.135), (-102.5, 102.5), 2, 0.769, home=0.9),
        Joint("z", (0, 0, 0.130), (-167.5, 167.5), 1, 0.687),
    ),
    tip=0.088,
    standoff=0.52,
    target_heights=(0.2, 0.4),
)
"""The KUKA youBot, with the measures of its ROS description."""

TRIPOD = Robot(
    name="tripod",
    chassis='type="cylinder" size="0.22 0.05" mass="9"',
    height=0.10,
    wheels=tuple(map(_omni, (0, 120, 240))),
    wheel_radius=0.05,
    wheel_mass=0.5,
    mount=(0.04, 1.5),
    joints=(
        Joint("z", (0, 0, 0.25), (-170, 170), 15, 0.8),
        Joint("y", (0, 0, 0.05), (-90, 110), 20, 1.0, home=-0.3),
        Joint("y", (0, 0, 0.25), (-150, 150), 12, 0.8, home=1.4),
        Joint("z", (0, 0, 0.12), (-170, 170), 4, 0.4),
        Joint("y", (0, 0, 0.10), (-110, 110), 4, 0.4, home=0.8),
        Joint("z", (0, 0, 0.06), (-170, 170), 2, 0.4),
    ),
    tip=0.08,
    standoff=0.42,
    target_heights=(0.3, 0.6),
)
"""A light base on three omni wheels under a tall arm, which rocks it."""

ROBOTS = {robot.name: robot for robot in (YOUBOT, TRIPOD)}
