"""Where pictures are taken from, and the light that they share."""

from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array

SKY = np.array([0.93, 0.95, 0.98], np.float32)
TOWARDS_LIGHT = np.array([-0.25, -0.35, 0.9]) / np.linalg.norm([-0.25, -0.35, 0.9])


class View(NamedTuple):
    """MuJoCo's free camera: the point looked at, the distance from it in metres, and angles in degrees.

    With ``follow``, the camera pans to keep the body of that name or index near the middle.
    """

    target: tuple[float, float, float]
    distance: float
    azimuth: float = 120.0
    elevation: float = -20.0
    follow: str | int | None = None

    @classmethod
    def default(cls, model: mujoco.MjModel) -> "View":
        """The model's own; but a robot that can travel is followed, from a distance that suits its size."""
        camera, data = mujoco.MjvCamera(), mujoco.MjData(model)
        mujoco.mjv_defaultFreeCamera(model, camera)
        mujoco.mj_kinematics(model, data)
        driven = model.actuator_trnid[model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT), 0]
        slides = (model.jnt_type == int(mujoco.mjtJoint.mjJNT_SLIDE)) & ~model.jnt_limited.astype(bool)
        loose = model.jnt_bodyid[slides | (model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE))]
        for root in np.intersect1d(loose, model.body_rootid[model.jnt_bodyid[driven]])[:1]:
            own = model.body_rootid[model.geom_bodyid] == root
            size = (np.linalg.norm(data.geom_xpos[own] - data.xpos[root], axis=1) + model.geom_rbound[own]).max(
                initial=0.1
            )
            return cls(tuple(data.xpos[root]), 4 * size, camera.azimuth, max(camera.elevation, -20), int(root))
        return cls(tuple(camera.lookat), camera.distance, camera.azimuth, camera.elevation)

    def make_default(self, model: mujoco.MjModel) -> None:
        """Have MuJoCo's viewers open on this view."""
        model.stat.center, model.stat.extent = self.target, self.distance / 1.5
        model.vis.global_.azimuth, model.vis.global_.elevation = self.azimuth, self.elevation

    def axes(self) -> Array:
        """Unit vectors to the right, downward and forward."""
        azimuth, elevation = np.radians([self.azimuth, self.elevation])
        forward = np.array([*np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth)]), np.sin(elevation)])
        right = np.array([np.sin(azimuth), -np.cos(azimuth), 0.0])
        return np.array([right, np.cross(forward, right), forward])
