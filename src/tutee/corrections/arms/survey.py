"""What a lesson needs to know about an arm, found from its file: where its hand can go, and how hard a push is."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array
from tutee.corrections.arms.chain import FIRM, LOOSE, Chain
from tutee.corrections.arms.guard import FRANKA
from tutee.corrections.arms.pushes import Touch
from tutee.errors import InputError
from tutee.robots import Robot
from tutee.robots.kinematics import into, out_of
from tutee.robots.robot import TIP

FRANKA_LENGTH = 1.1
"""Metres, along the Franka's straight arm."""
PROBES = np.array(sorted(itertools.product((1, 0, -1), repeat=3), key=lambda point: -np.abs(point).sum()))
"""The points of a box that the hand must reach. The corners come first, since they fail soonest."""
NEAR, TILT = 0.01, 0.2
"""A point is reached within this share of the arm's length, and a hand is upright within so many radians."""
LIGHTEST = 0.3
"""Newtons. No push threshold is found lower."""


class Survey(NamedTuple):
    """An arm as a lesson uses it.

    Attributes:
        ready: the angles that hold the hand in the middle of the workspace, pointing as nearly down as it can.
        upright: the rotation that the hand's link has there. Roll, pitch and yaw count from it.
        twists: whether the arm has six joints or more, and can keep its hand upright all over the workspace.
        corners: of the workspace, (2, 3). They are equal on an axis along which the hand cannot move.
        shoulder, reach: the centre and the radius of a ball that the hand does not leave.
        threshold: the force at which a push begins, in N.
    """

    robot: Robot
    ready: Array
    upright: Array
    twists: bool
    corners: Array
    shoulder: Array
    reach: float
    threshold: float

    @property
    def axes(self) -> Array:
        """As rows, the directions ahead of the arm, to its left, and up."""
        return _axes(self.robot)


def survey(path: str, tip: str | None) -> Survey:
    if not _survey(path, tip).robot.is_current:
        _survey.cache_clear()
    return _survey(path, tip)


# A task is copied whenever one of its settings changes, and its meshes take seconds to read.
@functools.lru_cache(maxsize=4)
def _survey(path: str, tip: str | None) -> Survey:
    robot = Robot(path, tip=tip)
    if robot.arm is None:
        raise InputError(f"{robot.path.name} has legs. If it also has an arm, name that arm's tip with --tip.")
    if idle := [robot.model.joint(one).name for one in np.setdiff1d(robot.arm.joints, robot.servos.joints)]:
        raise InputError(
            f"A lesson needs a motor on each joint between the base and the tip, but {robot.path.name} has none on "
            f"{', '.join(idle)}. Name another tip with --tip, or give those joints motors in the file."
        )
    chain, rng = Chain(robot), np.random.default_rng(0)
    postures = rng.uniform(chain.low, chain.high, (500, len(chain.low)))
    cloud = np.array([chain.place(angles)[0] for angles in postures])
    first = _ready(robot, chain, [chain.stance, (chain.low + chain.high) / 2, *postures[:14]])
    upright = chain.place(first)[1]
    anchors = chain.data.xanchor[robot.arm.joints].copy()
    shoulder = np.array([*anchors[0, :2], anchors[:2][-1, 2]])
    for corners, twists in _boxes(robot, shoulder, cloud):
        if (ready := _holds(chain, first, upright, corners, twists)) is not None:
            farthest = np.linalg.norm(np.abs(corners - shoulder).max(axis=0))
            reach = max(float(farthest), 0.95 * np.linalg.norm(cloud - shoulder, axis=1).max())
            return Survey(robot, ready, upright, twists, corners, shoulder, reach, _threshold(robot, chain, ready))
    raise InputError(
        f"The tip of {robot.path.name}, {robot.arm.tip}, cannot move freely in any box or upright or level rectangle, "
        f"with its {len(robot.arm.joints)} joints. Name a tip further along the arm with --tip."
    )


def _axes(robot: Robot) -> Array:
    x, y = np.round([np.cos(robot.heading), np.sin(robot.heading)])
    return np.array([[x, y, 0], [-y, x, 0], [0, 0, 1]])


def _pointing(robot: Robot, chain: Chain) -> Array:
    """The way that the hand points, in its link's frame: along the fingers, or else away from the last joint."""
    assert robot.arm
    (tip, rotation), data = chain.place(chain.stance), chain.data
    link = robot.model.site(TIP).bodyid[0]
    if robot.gripper and robot.model.body_weldid[link] == robot.gripper.hand:
        ends = into(data, link, out_of(data, robot.gripper.hand, np.outer([0, 1], robot.gripper.approach)))
        return np.asarray(ends[1] - ends[0])
    ways = [tip - anchor for anchor in data.xanchor[robot.arm.joints[::-1]]]
    way = next((one / size for one in ways if (size := np.linalg.norm(one)) > 1e-3 * chain.length), -np.eye(3)[2])
    # Most tools lie along the last joint's axis, which is more exact.
    along = data.xaxis[robot.arm.joints[-1]] @ way
    return np.asarray((data.xaxis[robot.arm.joints[-1]] * np.sign(along) if abs(along) > 0.7 else way) @ rotation)


def _ready(robot: Robot, chain: Chain, starts: list[Array]) -> Array:
    """A posture with the hand in front of the arm and pointing down, the elbow up, and no joint near its limit."""
    assert robot.arm
    pointing, joints, middle = _pointing(robot, chain), robot.arm.joints, (chain.low + chain.high) / 2
    base = np.array([*chain.data.xanchor[joints[0], :2], robot.floor])
    wanted, tried = base + chain.length * np.array([0.45, 0, 0.2]) @ _axes(robot), []
    for angles in starts:
        for _ in range(40):
            tip, rotation = chain.place(angles)
            motion = np.append(wanted - tip, np.cross(rotation @ pointing, [0, 0, -1]))
            angles = chain.moved(angles, motion, np.array([0.1, 0.1, 0]), 0.1 * (middle - angles), 0.4)
        tip, rotation = chain.place(angles)
        heights = (chain.data.xanchor[joints, 2] - robot.floor) / chain.length
        cramped = np.sum(((angles - middle) / (chain.high - middle)) ** 4)
        misfit = 100 * np.linalg.norm(wanted - tip) / chain.length + 20 * (rotation @ pointing)[2]
        tried.append((misfit + 3 * cramped - 10 * heights.mean() + 10 * (heights[1:] < 0).any(), angles))
    return min(tried, key=lambda one: one[0])[1]


def _boxes(robot: Robot, shoulder: Array, cloud: Array) -> Iterator[tuple[Array, bool]]:
    """Workspaces to try, the best first, each with whether the hand must be upright in it.

    They lie on the table in front of the arm if they can, and otherwise anywhere among the ``cloud`` of its tips.
    """
    assert robot.arm
    axes, length = _axes(robot), robot.arm.reach
    is_flat, sizes = np.ptp(cloud, axis=0) < 1e-3 * length, length / FRANKA_LENGTH * 0.92 ** np.arange(24)
    halves, base = np.abs(np.ptp(FRANKA, axis=0) / 2 @ axes) * ~is_flat, np.array([*shoulder[:2], robot.floor])

    def box(centre: Array, size: float) -> Array:
        return np.asarray(np.where(is_flat, cloud[0], centre) + size * np.outer([-1, 1], halves))

    for twists in [True] * (len(robot.arm.joints) >= 6 and not is_flat.any()) + [False]:
        for size, further in itertools.product(sizes[:12], (0, 0.06, 0.12, 0.2, 0.3)):
            yield box(base + size * FRANKA.mean(axis=0) @ axes + further * length * axes[0], size), twists
    level = [shoulder + length * np.array([x, 0, z]) @ axes for x in (0.5, 0.7) for z in (0, -0.3, 0.3)]
    for size, centre in itertools.product(sizes[4:], [*level, np.median(cloud, axis=0), *cloud[:6]]):
        if is_flat.sum() < 2:
            yield box(centre, size), False


def _holds(chain: Chain, first: Array, upright: Array, corners: Array, twists: bool) -> Array | None:
    """The angles for the middle of a box, if the hand can go from there to all of it."""
    middle, halves, turning = corners.mean(axis=0), np.ptp(corners, axis=0) / 2, FIRM if twists else LOOSE / 2
    ready = chain.solved(first, middle, upright, turning)[0]
    for probe in PROBES:
        miss, tilt = np.linalg.norm(
            chain.solved(ready, middle + probe * halves, upright, turning)[1].reshape(2, 3), axis=1
        )
        if miss > NEAR * chain.length or (twists and tilt > TILT):
            return None
    return ready


def _threshold(robot: Robot, chain: Chain, ready: Array) -> float:
    """A fifth of the arm's moving weight, and a sixth of the force that its motors hold; at most the Franka's."""
    assert robot.arm
    joints, servos = robot.arm.joints, robot.servos
    chain.place(ready)
    efforts = servos.effort[[list(servos.joints).index(joint) for joint in joints]]
    holds = (efforts / np.maximum(np.linalg.norm(chain.jacobian()[:3], axis=0), 1e-9)).min()
    weight = 9.81 * robot.model.body_subtreemass[robot.model.jnt_bodyid[joints[0]]]
    return float(f"{np.clip(min(weight / 5, holds / 6), LIGHTEST, Touch().threshold):.2g}")
