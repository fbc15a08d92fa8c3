"""Finding an arm's tip."""

from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, unknown
from tutee.robots.kinematics import chain, into, middle, solid_geoms, surface

_TRANSMISSION = mujoco.mjtTrn


class Manipulator(NamedTuple):
    """The joints that move a robot's tip.

    Attributes:
        tip: what the tip is, in words.
        joints: the hinges and slides between the base and the tip.
        reach: the length of the arm when it is straight, in metres.
    """

    tip: str
    joints: Array
    reach: float


class Tip(NamedTuple):
    """A point in a body's frame, and what to call it."""

    body: int
    point: Array
    name: str


def robot_joints(model: mujoco.MjModel) -> Array:
    """Whether each joint is a hinge or a slide in a kinematic tree that some actuator moves."""
    bodies: list[int] = []
    for kind, (target, other) in zip(map(_TRANSMISSION, model.actuator_trntype), model.actuator_trnid, strict=True):
        if kind == _TRANSMISSION.mjTRN_TENDON:
            path = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
            owners = {mujoco.mjtWrap.mjWRAP_JOINT: model.jnt_bodyid, mujoco.mjtWrap.mjWRAP_SITE: model.site_bodyid}
            wraps = [(mujoco.mjtWrap(model.wrap_type[one]), model.wrap_objid[one]) for one in path]
            bodies += [owners[wrap][index] for wrap, index in wraps if wrap in owners]
        elif kind == _TRANSMISSION.mjTRN_BODY:
            bodies.append(target)
        elif kind in (_TRANSMISSION.mjTRN_JOINT, _TRANSMISSION.mjTRN_JOINTINPARENT) or (
            kind == _TRANSMISSION.mjTRN_SO3 and other < 0
        ):
            bodies.append(model.jnt_bodyid[target])
        else:
            bodies += [model.site_bodyid[site] for site in (target, other) if site >= 0]
    # A tendon's fixed end moves nothing.
    roots = [model.body_rootid[body] for body in bodies if model.body_weldid[body]]
    is_driven = np.isin(model.body_rootid[model.jnt_bodyid], roots)
    return np.asarray(is_driven & (model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)))


def named_tip(model: mujoco.MjModel, name: str) -> Tip:
    """A site or a body that the motors move."""
    tips = {model.body(body).name: Tip(body, np.zeros(3), f"the body {name}") for body in range(model.nbody)}
    for site in map(model.site, range(model.nsite)):
        tips[site.name] = Tip(site.bodyid[0], site.pos, f"the site {name}")
    moved = {key: tip for key, tip in tips.items() if key and robot_joints(model)[chain(model, tip.body)].any()}
    if name in tips.keys() - moved.keys():
        raise InputError(f"No motor moves the tip {name!r}. Choose from: {', '.join(moved)}.")
    if name not in moved:
        raise unknown("tip", name, moved)
    return moved[name]


def last_point(model: mujoco.MjModel, data: mujoco.MjData) -> Tip:
    """On the link with the most driven joints above it: its last site, or else its far end."""
    joints = np.flatnonzero(robot_joints(model))
    last = max(reversed(joints), key=lambda joint: len(chain(model, model.jnt_bodyid[joint])))
    link = model.jnt_bodyid[last]
    bodies = np.flatnonzero(model.body_weldid == link)
    routing = model.wrap_objid[model.wrap_type == int(mujoco.mjtWrap.mjWRAP_SITE)]
    sites = np.setdiff1d(np.flatnonzero(np.isin(model.site_bodyid, bodies)), routing)
    if len(sites):
        site = max(reversed(sites), key=lambda one: np.linalg.norm(data.site_xpos[one] - data.xanchor[last]))
        return Tip(model.site_bodyid[site], model.site_pos[site], f"the site {model.site(site).name or site}")
    geoms = solid_geoms(model, bodies)
    points = np.vstack([surface(model, data, geoms), data.xpos[bodies]])
    distances = np.linalg.norm(points - data.xanchor[last], axis=1)
    far = points[distances >= 0.9 * distances.max()]
    name = f"the far end of {model.body(bodies[-1]).name or 'the last link'}"
    return Tip(link, into(data, link, middle(far)), name)


def length(model: mujoco.MjModel, data: mujoco.MjData, joints: Array, end: Array) -> float:
    """From the first of some joints to a point, by way of the others, and with each slide drawn out."""
    slides = joints[model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_SLIDE)]
    path = np.vstack([data.xanchor[joints], end])
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum() + np.ptp(model.jnt_range[slides], axis=1).sum())
