"""The pose that a robot's episodes start in."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.robots import legs
from tutee.robots.kinematics import limits, simple_joints


class Stance(NamedTuple):
    """The model's joint positions, its actuators' inputs, and where they came from, in words."""

    qpos: Array
    ctrl: Array
    origin: str


def neutral(model: mujoco.MjModel) -> Array:
    """The model's own pose, within the joints' limits."""
    qpos, joints = model.qpos0.copy(), simple_joints(model)
    qpos[model.jnt_qposadr[joints]] = np.clip(qpos[model.jnt_qposadr[joints]], *limits(model, joints))
    return np.asarray(qpos)


def chosen(model: mujoco.MjModel, driven: Array, found: Sequence[legs.Leg], angles: Sequence[float] | None) -> Stance:
    """The ``angles`` that were given; or the file's keyframe, if the robot can stand in it; or else one of ours."""
    keys = sorted(range(model.nkey), key=lambda key: not model.key(key).name.startswith(("home", "stand")))
    own = [
        Stance(model.key_qpos[x].copy(), model.key_ctrl[x], f"the keyframe {model.key(x).name or x!r}") for x in keys
    ]
    plain = Stance(neutral(model), np.zeros(model.nu), "the model's own pose")
    for one in [*own, plain] if found else ():
        base = model.jnt_qposadr[model.body_jntadr[model.body_rootid[found[0].foot]]]
        one.qpos[base : base + 2], one.qpos[base + 3 : base + 7] = 0, (1, 0, 0, 0)
    stance = next((one for one in own if not found or legs.can_stand(model, found, one.qpos)), plain)
    if angles is not None:
        _put(model, stance.qpos, for_each(model, driven, found, "stance", angles))
        return stance._replace(origin="as given")
    if stance is not plain:
        return stance
    if found:
        return plain._replace(qpos=legs.standing(model, found, plain.qpos), origin="with bent legs")
    # A hinge that would start at the end of a wide range starts in the middle, from where it can move both ways.
    (low, high), own_angles = limits(model, driven), plain.qpos[model.jnt_qposadr[driven]]
    is_cramped = (np.minimum(own_angles - low, high - own_angles) < 0.03 * (high - low)) & (high - low > 2)
    plain.qpos[model.jnt_qposadr[driven]] = np.where(is_cramped, (low + high) / 2, own_angles)
    return plain


def for_each(
    model: mujoco.MjModel, driven: Array, limbs: Sequence[legs.Leg], name: str, values: Sequence[float] | float | None
) -> dict[int, float]:
    """By joint: one value for all, one for each, or those of one leg from its hip down for every leg."""
    given = [] if values is None else np.ravel(values).tolist()
    if len(given) in (0, len(driven)) or (len(given) == 1 and len(driven)):
        return dict(zip(driven, given * len(driven) if len(given) == 1 else given, strict=False))
    if limbs and all(len(leg.joints) == len(given) for leg in limbs):
        return {joint: value for leg in limbs for joint, value in zip(leg.joints, given, strict=True)}
    names = ", ".join(model.joint(joint).name for joint in driven) or "none"
    raise InputError(f"{name} has {len(given)} numbers, but the servos' {len(driven)} joints are: {names}.")


def _put(model: mujoco.MjModel, qpos: Array, angles: dict[int, float]) -> None:
    for (joint, angle), (low, high) in zip(angles.items(), limits(model, np.array(list(angles), int)).T, strict=True):
        if not low <= angle <= high:
            name = model.joint(joint).name
            raise InputError(
                f"stance puts {name} at {angle:g}, outside its range of {low:.3g} to {high:.3g} (rad or m)."
            )
        qpos[model.jnt_qposadr[joint]] = angle
