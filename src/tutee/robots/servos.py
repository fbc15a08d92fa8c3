"""Position servos: a model's own, and those that it is given."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots.kinematics import simple_joints

_DIRECT = int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)


class Servos(NamedTuple):
    """The actuators whose input is a joint's position: force = kp (target − position) − kd rate, within ±effort."""

    names: tuple[str, ...]
    """Of the joints."""
    actuators: Array
    joints: Array
    kp: Array
    kd: Array
    effort: Array

    @classmethod
    def of(cls, model: mujoco.MjModel) -> "Servos":
        own = np.array([one for one in range(model.nactuator) if is_servo(model, one)], int)
        joints, (_, kp, kd) = model.actuator_trnid[own, 0], np.abs(model.actuator_biasprm[own, :3].T)
        names = tuple(model.joint(joint).name for joint in joints)
        return cls(
            names, own, joints, kp, kd, np.array([_effort(model, *pair) for pair in zip(joints, own, strict=True)])
        )


def is_direct(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether it acts on one hinge or slide."""
    return model.actuator_trntype[actuator] in _DIRECT and model.actuator_trnid[actuator, 0] in simple_joints(model)


def holds_a_position(model: mujoco.MjModel, actuator: int) -> bool:
    is_affine = model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    integrates = model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    return bool(is_affine and model.actuator_biasprm[actuator, 1] < 0 and not integrates)


def is_servo(model: mujoco.MjModel, actuator: int) -> bool:
    unscaled = np.isclose(model.actuator_gainprm[actuator, 0], -model.actuator_biasprm[actuator, 1])
    is_plain = unscaled and model.actuator_gear[actuator, 0] == 1
    return bool(is_direct(model, actuator) and holds_a_position(model, actuator) and is_plain)


def mimics(model: mujoco.MjModel) -> Array:
    """The joints that an equality makes follow another."""
    return np.asarray(model.eq_obj1id[model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)])


def driven_joints(model: mujoco.MjModel) -> Array:
    """The joints that a motor acts on directly.

    In a model with no motors, those of its largest tree that mimic none.
    """
    if model.nactuator:
        own = [model.actuator_trnid[one, 0] for one in range(model.nactuator) if is_direct(model, one)]
        return np.array(list(dict.fromkeys(own)), int)
    joints = np.setdiff1d(simple_joints(model), mimics(model))
    roots = model.body_rootid[model.jnt_bodyid[joints]]
    return np.asarray(joints[roots == np.bincount(roots, minlength=1).argmax()])


def own_gains(model: mujoco.MjModel) -> dict[int, list[float]]:
    """kp and kd at each joint that an actuator holds in position, through whatever gear."""
    own = [one for one in range(model.nactuator) if is_direct(model, one) and holds_a_position(model, one)]
    gains = np.abs(model.actuator_biasprm[own, 1:3]) * model.actuator_gear[own, :1] ** 2
    return dict(zip(model.actuator_trnid[own, 0], gains.tolist(), strict=True))


def _effort(model: mujoco.MjModel, joint: int, actuator: int | None) -> float:
    """The most force that the file allows on a joint."""
    most = [np.inf, *[np.abs(model.jnt_actfrcrange[joint]).min() or np.inf] * int(model.jnt_actfrclimited[joint])]
    if actuator is not None:
        gear, entry = abs(model.actuator_gear[actuator, 0]), model.actuator_ctrladr[actuator]
        if model.actuator_forcelimited[actuator]:
            most.append(gear * np.abs(model.actuator_forcerange[actuator]).max())
        is_motor = model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_NONE)
        if is_motor and model.actuator_ctrllimited[entry]:
            most.append(gear * abs(model.actuator_gainprm[actuator, 0]) * np.abs(model.actuator_ctrlrange[entry]).max())
    return float(min(most))


def efforts(model: mujoco.MjModel, joints: Array) -> Array:
    motors = {model.actuator_trnid[one, 0]: one for one in range(model.nactuator) if is_direct(model, one)}
    return np.array([_effort(model, joint, motors.get(joint)) for joint in joints])


def damp_implicitly(spec: mujoco.MjSpec) -> None:
    """Euler's method takes a servo's damping explicitly, which diverges on a light link or at a long step."""
    if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST


def install(spec: mujoco.MjSpec, model: mujoco.MjModel, gains: Mapping[int, Sequence[float]]) -> None:
    """Give each of those joints one servo with these kp and kd, in place of its motors. ``model`` is the spec's."""
    joints = np.array(list(gains), int)
    if len(joints):
        damp_implicitly(spec)
    for joint, effort in zip(joints, efforts(model, joints), strict=True):
        name, (kp, kd) = model.joint(joint).name, gains[joint]
        direct = [one for one in spec.actuators if int(one.trntype) in _DIRECT and one.target == name]
        servo, *others = direct or [spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)]
        for other in others:
            spec.delete(other)
        servo.set_to_position(kp=kp, kv=kd)
        servo.gear[0], servo.dyntype, servo.inheritrange = 1, mujoco.mjtDyn.mjDYN_NONE, 0
        servo.actlimited = servo.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        servo.forcelimited = mujoco.mjtLimited(int(np.isfinite(effort)))
        servo.forcerange = (-effort, effort) if np.isfinite(effort) else (0, 0)
