"""Finding a two-fingered gripper, by working its motors and watching the fingers."""

import copy
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots.kinematics import ancestors, chain, into, limits, middle, out_of, posed, solid_geoms, subtree, surface
from tutee.robots.servos import Servos, holds_a_position, is_direct

SAMPLES = 13
"""Openings at which a gripper is measured."""


class Gripper(NamedTuple):
    """A gripper, measured from shut to wide open.

    Attributes:
        actuators: those that work it.
        hand: the body that carries it.
        fingers: the two bodies that close on each other. One may be the hand itself.
        joints: all that move when it opens.
        commands: the actuators' inputs at each opening, (openings, actuators).
        positions: the joints' positions there, (openings, joints).
        tips: the fingertips there, in the hand's frame, (openings, 2, 3).
        approach: the direction in which the fingers point, in the hand's frame.
    """

    actuators: Array
    hand: int
    fingers: tuple[int, int]
    joints: Array
    commands: Array
    positions: Array
    tips: Array
    approach: Array

    @property
    def gaps(self) -> Array:
        """The distance between the fingertips at each opening, in metres."""
        return np.asarray(np.linalg.norm(self.tips[:, 1] - self.tips[:, 0], axis=1))

    def at(self, gap: float, values: Array) -> Array:
        """The commands, the positions or the tips, when the fingertips are so far apart."""
        columns = values.reshape(len(values), -1).T
        return np.array([np.interp(gap, self.gaps, column) for column in columns]).reshape(values.shape[1:])


def find(model: mujoco.MjModel, qpos: Array, chosen: Sequence[int] = ()) -> Gripper | None:
    """The gripper that the ``chosen`` actuators work; or else the last one that the model has."""
    moved = {one: _joints_of(model, one) for one in range(model.nactuator) if holds_a_position(model, one)}
    moved = {one: joints for one, joints in moved.items() if joints}
    carried = {
        joint for joints in moved.values() for one in joints for joint in chain(model, model.jnt_bodyid[one])[:-1]
    }
    ends = [one for one, joints in moved.items() if not carried.intersection(joints)]
    mounts = {one: model.body_weldid[model.body_parentid[model.jnt_bodyid[moved[one][0]]]] for one in ends}
    groups = [[one for one in ends if mounts[one] == mount] for mount in dict.fromkeys(reversed(mounts.values()))]
    measured = (_measure(model, qpos, np.array(group)) for group in ([chosen] if chosen else groups) if len(group) <= 2)
    return next(filter(None, measured), None)


def _joints_of(model: mujoco.MjModel, actuator: int) -> list[int]:
    target = model.actuator_trnid[actuator, 0]
    if model.actuator_trntype[actuator] != int(mujoco.mjtTrn.mjTRN_TENDON):
        return [int(target)] * is_direct(model, actuator)
    wraps = model.tendon_adr[target] + np.arange(model.tendon_num[target])
    return list(model.wrap_objid[wraps[model.wrap_type[wraps] == int(mujoco.mjtWrap.mjWRAP_JOINT)]])


def _settled(model: mujoco.MjModel, qpos: Array, actuators: Array, commands: Array) -> Array:
    """``qpos`` after each command. It is simulated, so that tendons and linkages count."""
    model, servos = copy.copy(model), Servos.of(model)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_GRAVITY
    data, poses = posed(model, qpos), []
    data.ctrl[model.actuator_ctrladr[servos.actuators]] = qpos[model.jnt_qposadr[servos.joints]]
    for command in [commands[0], *commands]:
        data.ctrl[model.actuator_ctrladr[actuators]] = command
        mujoco.mj_step(model, data, round(0.5 / model.opt.timestep))
        poses.append(data.qpos.copy())
    return np.array(poses[1:])


def _measure(model: mujoco.MjModel, qpos: Array, actuators: Array) -> Gripper | None:
    entries = model.actuator_ctrladr[actuators]
    ranges = limits(model, model.actuator_trnid[actuators, 0] * [is_direct(model, one) for one in actuators])
    ranges = np.where(model.actuator_ctrllimited[entries], model.actuator_ctrlrange[entries].T, ranges)
    # Two motors may close the fingers by turning the same way, or opposite ways.
    ways = [ranges, *[np.column_stack([ranges[:, 0], ranges[::-1, -1]])] * (len(actuators) == 2)]
    found = [_watch(model, qpos, actuators, np.linspace(way[0], way[1], SAMPLES)) for way in ways]
    return max(filter(None, found), key=lambda one: np.ptp(one.gaps), default=None)


def _watch(model: mujoco.MjModel, qpos: Array, actuators: Array, commands: Array) -> Gripper | None:
    poses = _settled(model, qpos, actuators, commands)
    driven = model.jnt_bodyid[_joints_of(model, actuators[0])[0]]
    hand = model.body_weldid[model.body_parentid[driven]]
    joints = np.array([one for one in range(model.njnt) if model.jnt_bodyid[one] in subtree(model, hand)[1:]])
    joints = joints[np.ptp(poses[:, model.jnt_qposadr[joints]], axis=0) > 1e-3]
    if not len(joints) or not (wrist := chain(model, hand)):
        return None
    links = [int(body) for body in np.unique(model.jnt_bodyid[joints])]
    links = [one for one in links if not any(one in ancestors(model, other)[:-1] for other in links)]
    data = posed(model, qpos)
    anchor, axis = into(data, hand, data.xanchor[wrist[-1]]), data.xaxis[wrist[-1]] @ data.xmat[hand].reshape(3, 3)
    root = into(data, hand, data.xanchor[joints]).mean(axis=0)
    clouds = {link: _cloud(model, data, link) for link in [*links, hand]}
    links = [link for link in links if len(clouds[link])]
    # Each link's points at each opening, in the hand's frame.
    swept = {link: list[Array]() for link in clouds}
    for pose in poses:
        posed(model, pose, data)
        for link, cloud in clouds.items():
            swept[link].append(into(data, hand, out_of(data, link, cloud)))
    if not links or (len(links) == 1 and not len(clouds[hand])):
        return None
    links = [*sorted(links, key=lambda link: -np.linalg.norm(swept[link][0] - anchor, axis=1).max()), hand][:2]
    first, second = (np.array(swept[link]) for link in links)
    approach = _approach(first, second, links[1] == hand, anchor, axis)
    shut = int((first @ approach).max(axis=1).argmax()) if links[1] == hand else 0
    tips = np.stack([_tip(one, approach, shut) for one in (first, second)], axis=1)
    gaps = np.linalg.norm(tips[:, 1] - tips[:, 0], axis=1)
    shut, wide = int(gaps.argmin()), int(gaps.argmax())
    order = np.arange(shut, wide + 1) if shut < wide else np.arange(shut, wide - 1, -1)
    finger = (tips[shut].mean(axis=0) - root) @ approach
    is_level = abs((tips[shut, 1] - tips[shut, 0]) @ approach) < 0.2 * finger
    if not is_level or gaps[wide] < 1.25 * gaps[shut] or (links[1] == hand and gaps[shut] > 0.3 * finger):
        return None
    positions = poses[order][:, model.jnt_qposadr[joints]]
    return Gripper(actuators, hand, (links[0], links[1]), joints, commands[order], positions, tips[order], approach)


def _cloud(model: mujoco.MjModel, data: mujoco.MjData, link: int) -> Array:
    """Points of a link and of what is fixed to it, in its frame."""
    return into(data, link, surface(model, data, solid_geoms(model, np.flatnonzero(model.body_weldid == link))))


def _approach(first: Array, second: Array, is_fixed: bool, anchor: Array, axis: Array) -> Array:
    """From the wrist to the far end of the fingers. Most grippers lie along the wrist's axis, which is more exact."""
    points = second[0] if is_fixed else np.vstack([first[0], second[0]])
    distances = np.linalg.norm(points - anchor, axis=1)
    far = points[distances > 0.95 * distances.max()]
    direction = middle(far) - anchor
    direction /= np.linalg.norm(direction) or 1.0
    for known in itertools.chain([axis], np.eye(3)):
        if abs(known @ direction) > 0.9:
            return np.asarray(known * np.sign(known @ direction))
    return np.asarray(direction)


def _tip(swept: Array, approach: Array, when: int) -> Array:
    """The path of the middle of a finger's end, given the paths of its points, (openings, points, 3)."""
    depth = swept[when] @ approach
    ends = swept[:, depth >= depth.max() - 0.04 * np.ptp(depth)]
    return middle(ends)
