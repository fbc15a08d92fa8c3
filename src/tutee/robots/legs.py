"""Finding a robot's legs, and a pose in which it stands on them."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, unknown
from tutee.robots.kinematics import chain, into, limits, middle, out_of, posed, solid_geoms, subtree, surface

BENT, UPRIGHT = 0.72, 0.94
"""The share of its full length at which a leg stands, with more than two legs and with two."""
SPRAWL = 0.65
"""The share of its reach, outward and downward, at which a sprawling leg stands."""
ANKLED = 5
"""A leg with so many joints keeps its sole level."""


class Leg(NamedTuple):
    """Its own driven ``joints``, from the hip down; the ``foot``, which is the body of the last; and a ``point`` in
    that body's frame: the middle of a ball foot, or of a flat sole."""

    joints: list[int]
    foot: int
    point: Array


class Legs(NamedTuple):
    """A robot as it stands.

    Attributes:
        base: the name of the body that moves freely.
        feet: the names of the bodies that touch the ground.
        joints: the driven joints of all the legs.
        places: where each foot stands, in metres ahead of the base and to its left, (feet, 2).
        height: of the base above the ground.
        length: how far the hips are above the ground.
    """

    base: str
    feet: tuple[str, ...]
    joints: Array
    places: Array
    height: float
    length: float


def find(model: mujoco.MjModel, driven: Array, qpos: Array, named: Sequence[str], is_free: bool) -> list[Leg]:
    """Legs are two or more limbs that reach equally far down; or those that end in the ``named`` bodies.

    A robot whose file fixes its base must also hang them below all the rest of it, as a pair of arms does not.
    """
    data = posed(model, qpos)
    names = {model.geom(geom).name: model.geom_bodyid[geom] for geom in range(model.ngeom)}
    names |= {model.site(site).name: model.site_bodyid[site] for site in range(model.nsite)}
    names |= {model.body(body).name: body for body in range(model.nbody)}
    for name in set(named) - set(names):
        raise unknown("foot", name, (one for one in names if one and not one.startswith("tutee ")))
    ends = [names[name] for name in named] or model.jnt_bodyid[driven]
    limbs = {tuple(joint for joint in chain(model, body) if joint in driven) for body in ends} - {()}
    limbs = {one for one in limbs if not any(other[: len(one)] == one != other for other in limbs)}
    root, legs = model.body_rootid[model.jnt_bodyid[driven[0]]], []
    for limb in sorted(one for one in limbs if model.body_rootid[model.jnt_bodyid[one[0]]] == root):
        own = [joint for joint in limb if not any(joint in other for other in limbs - {limb})]
        foot = model.jnt_bodyid[limb[-1]]
        if len(own) >= 2 - bool(named) and len(
            points := surface(model, data, solid_geoms(model, subtree(model, foot)))
        ):
            legs.append(Leg(own, foot, into(data, foot, _foot_point(points, data.xanchor[own[-1]], len(own)))))
    if named:
        for name in [
            one for one in named if not len(solid_geoms(model, subtree(model, model.body_weldid[names[one]])))
        ]:
            raise InputError(f"The foot {name!r} has no shape to stand on. Give its link a collision shape.")
        if len(legs) != len(named) or len(legs) < 2:
            raise InputError("Name two or more feet, each at the end of a leg that has motors of its own.")
        return legs
    base = data.xpos[root, 2]
    depths = [base - _lowest(model, qpos, leg) for leg in legs]
    ranked = sorted(zip(depths, legs, strict=True), key=lambda pair: -pair[0])
    groups = (
        [leg for depth, leg in ranked if 0.88 * deepest <= depth <= deepest and len(leg.joints) == len(first.joints)]
        for deepest, first in ranked
    )
    legs = sorted(next((group for group in groups if len(group) >= 2), []), key=lambda leg: leg.joints)
    if legs and not is_free:
        limb_bodies = [body for leg in legs for body in subtree(model, model.jnt_bodyid[leg.joints[0]])]
        trunk = np.setdiff1d(subtree(model, root), limb_bodies)
        belly = surface(model, data, solid_geoms(model, trunk))[:, 2].min(initial=base)
        # Four limbs that are folded in the model's own pose are still legs.
        hanging = [_lowest(model, qpos, x) if len(legs) >= 4 else out_of(data, x.foot, x.point)[2] for x in legs]
        if max(hanging) > min(belly, base - 0.3 * max(depths)):
            return []
    return legs


def _foot_point(points: Array, last_joint: Array, joints: int) -> Array:
    if joints >= ANKLED:
        ends = points[points[:, 2] < points[:, 2].min() + 0.03 * np.ptp(points, axis=0).max()]
    else:
        distances = np.linalg.norm(points - last_joint, axis=1)
        ends = points[distances > 0.88 * distances.max()]
    return middle(ends)


def _placed(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg, angles: Array) -> Array:
    """Where the foot is with these angles, which ``data`` keeps."""
    data.qpos[model.jnt_qposadr[leg.joints]] = angles
    mujoco.mj_kinematics(model, data)
    return out_of(data, leg.foot, leg.point)


def _lowest(model: mujoco.MjModel, qpos: Array, leg: Leg) -> float:
    """How low a foot can reach, by sweeping one joint at a time."""
    data, ranges = posed(model, qpos), limits(model, np.array(leg.joints)).T
    angles = qpos[model.jnt_qposadr[leg.joints]]
    for index in [*range(len(angles))] * 4:
        tried = np.tile(angles, (26, 1))
        tried[1:, index] = np.linspace(ranges[index, 0], ranges[index, 1], 25)
        angles = min(tried, key=lambda one: _placed(model, data, leg, one)[2])
    return float(_placed(model, data, leg, angles)[2])


def standing(model: mujoco.MjModel, legs: Sequence[Leg], qpos: Array) -> Array:
    """``qpos`` with the legs bent so that each foot is below its hip, and all are level."""
    data, qpos = posed(model, qpos), qpos.copy()
    hips = np.array([data.xanchor[leg.joints[0]] for leg in legs])
    lowest = max(_lowest(model, qpos, leg) for leg in legs)
    ground = hips[:, 2].mean() - (UPRIGHT if len(legs) == 2 else BENT) * (hips[:, 2].mean() - lowest)
    centre = data.subtree_com[model.body_rootid[legs[0].foot]]
    for leg in legs:
        # The foot goes below the first joint that swings the leg forward. Two feet go below the centre of mass.
        swing = next((joint for joint in leg.joints if abs(data.xaxis[joint, 1]) > 0.7), leg.joints[0])
        ahead = centre[0] if len(legs) == 2 else data.xanchor[swing, 0]
        inward = 1.0 if len(legs) == 2 or ahead < centre[0] else -1.0
        hip, foot = data.xanchor[leg.joints[0]], out_of(data, leg.foot, leg.point)
        target = np.array([ahead, foot[1], ground])
        if len(legs) > 2 and abs(data.xaxis[leg.joints[0], 2]) > 0.7:
            # A leg that turns about the vertical sprawls, as an insect's does.
            target = np.append(hip[:2] + SPRAWL * (foot - hip)[:2], hip[2] - SPRAWL * (hips[:, 2].mean() - lowest))
        qpos[model.jnt_qposadr[leg.joints]] = _bent(model, posed(model, qpos), leg, target, inward)
    return qpos


def _bent(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg, target: Array, inward: float) -> Array:
    """The angles nearest to the model's own that put a foot there. A knee that may go either way points inward."""
    from scipy.optimize import least_squares

    (low, high), own = limits(model, np.array(leg.joints)), data.qpos[model.jnt_qposadr[leg.joints]].copy()
    level, size = data.xmat[leg.foot].copy(), np.linalg.norm(target - data.xanchor[leg.joints[0]])

    def errors(angles: Array) -> Array:
        miss = (_placed(model, data, leg, angles) - target) / size
        tilt = (data.xmat[leg.foot] - level) * (len(angles) >= ANKLED)
        knees = 0.01 * (1 - inward * (data.xanchor[leg.joints, 0].mean() - target[0]) / size)
        return np.concatenate([miss, tilt, 0.01 * (angles - own), [knees]])

    swings = np.abs(data.xaxis[leg.joints, 1]) > 0.7
    zigzag = np.where(swings, data.xaxis[leg.joints, 1] * (-1.0) ** np.cumsum(swings), 0)
    # A leg that lies straight out to the side needs some bend to start from.
    zigzag = zigzag if swings.any() else data.xaxis[leg.joints, 0] * np.arange(len(own))
    margin = 0.02 * np.minimum(high - low, np.pi)
    starts = (np.clip(own + amount * zigzag, low + 2 * margin, high - 2 * margin) for amount in (-1.5, -0.5, 0.5, 1.5))
    tried = [least_squares(errors, start, bounds=(low + margin, high - margin)) for start in starts]
    # Rounded, so that the solver's last digits do not reach the policy's action limits.
    return np.asarray(min(tried, key=lambda one: one.cost).x.round(3))


def soles(model: mujoco.MjModel, data: mujoco.MjData, legs: Sequence[Leg]) -> tuple[Array, list[list[int]]]:
    """The point below each foot's middle, (feet, 3), and the geoms on which each stands."""
    points, geoms = [], []
    for leg in legs:
        point, own = out_of(data, leg.foot, leg.point), solid_geoms(model, subtree(model, leg.foot))
        bottoms = np.array([surface(model, data, [geom])[:, 2].min() for geom in own])
        reach = np.linalg.norm(point - data.xanchor[leg.joints[0]])
        geoms.append(own[bottoms < bottoms.min() + 0.01 * reach].tolist())
        is_ball = model.geom_type[geoms[-1]].tolist() == [int(mujoco.mjtGeom.mjGEOM_SPHERE)]
        points.append([*(data.geom_xpos[geoms[-1][0]] if is_ball else point)[:2], bottoms.min()])
    return np.array(points), geoms


def faces_sideways(data: mujoco.MjData, legs: Sequence[Leg]) -> bool:
    """Whether every leg bends mostly about x, and none turns about the vertical."""
    counts = np.array([(np.abs(data.xaxis[leg.joints]) > 0.7).sum(axis=0) for leg in legs])
    return bool(((counts[:, 0] > counts[:, 1]) & (counts[:, 2] == 0)).all())


def can_stand(model: mujoco.MjModel, legs: Sequence[Leg], qpos: Array) -> bool:
    """Whether the feet are level and well below the hips, with no joint at its limit."""
    data, joints = posed(model, qpos), np.array([*itertools.chain(*(leg.joints for leg in legs))])
    heights, hips = soles(model, data, legs)[0][:, 2], data.xanchor[[leg.joints[0] for leg in legs], 2].mean()
    full = hips - max(_lowest(model, qpos, leg) for leg in legs)
    (low, high), angles = limits(model, joints), qpos[model.jnt_qposadr[joints]]
    is_inside = ((angles > low + 0.02) & (angles < high - 0.02)).all()
    return bool(is_inside and np.ptp(heights) < 0.05 * full and hips - heights.mean() > 0.45 * full)
