"""What a robot stands on or works above: its scene's own floor or table, or a plane of ours."""

import copy

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots.kinematics import limits, posed, solid_geoms, surface

FLOOR = "tutee floor"
SOLID = {"contype": 1, "conaffinity": 1, "condim": 3, "group": 0, "margin": 0, "friction": [1, 0.005, 0.0001]}
"""For a geom that is added to a robot's model, which would otherwise take the robot's defaults."""
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE


class Scenery:
    """The solid shapes of a model that never move."""

    def __init__(self, model: mujoco.MjModel):
        self._model, self._data = copy.copy(model), posed(model, model.qpos0)
        is_solid = ((model.geom_contype | model.geom_conaffinity) != 0) | (model.geom_type == int(_PLANE))
        is_still = (model.body_weldid == 0)[model.geom_bodyid]
        self._model.geom_group[:], self._model.geom_rgba[:], self._model.geom_matid[:] = ~(is_solid & is_still), 1, -1

    def below(self, point: Array) -> tuple[float, int] | None:
        """The height of the first that lies straight below a point, and its geom."""
        geom, groups, down = np.zeros(1, np.int32), np.array([1, 0, 0, 0, 0, 0], np.uint8), np.array([0, 0, -1.0])
        distance = mujoco.mj_ray(self._model, self._data, point, down, groups, True, -1, geom)
        return None if distance < 0 else (round(point[2] - distance, 9), int(geom[0]))


def add_plane(spec: mujoco.MjSpec, height: float) -> None:
    spec.worldbody.add_geom(
        name=FLOOR, type=_PLANE, size=[0, 0, 1], pos=[0, 0, height], rgba=[0.86, 0.88, 0.91, 1], **SOLID
    )


def make_solid(spec: mujoco.MjSpec, model: mujoco.MjModel, geom: int) -> None:
    """A scene may leave its floor to meet the robot through listed pairs alone."""
    own = spec.geom(model.geom(geom).name)
    own.contype, own.conaffinity = own.contype | 1, own.conaffinity | 1


def lowest_point(model: mujoco.MjModel, qpos: Array, bodies: list[int]) -> float:
    return float(surface(model, posed(model, qpos), solid_geoms(model, bodies))[:, 2].min(initial=np.inf))


def raised(model: mujoco.MjModel, qpos: Array, joints: Array, bodies: list[int], size: float) -> Array:
    """An arm of this ``size`` that grazes the height 0, with one joint turned to clear it, if one can."""
    if not -0.2 * size < lowest_point(model, qpos, bodies) < 0:
        return qpos
    tried = []
    for joint, (low, high) in zip(joints, limits(model, joints).T, strict=True):
        for turn in (-1.0, 1.0):
            tried.append(qpos.copy())
            tried[-1][model.jnt_qposadr[joint]] = np.clip(qpos[model.jnt_qposadr[joint]] + turn, low, high)
    return next((one for one in tried if lowest_point(model, one, bodies) > 0), qpos)
