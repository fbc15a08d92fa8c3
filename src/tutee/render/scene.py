"""A MuJoCo model as it is drawn."""

from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.render.camera import Camera, View


@dataclass(frozen=True)
class Scene:
    """A model to draw, the view of it, a body whose path to mark, and whether the view follows the robot."""

    model: mujoco.MjModel
    view: View | None = None
    trace: str | None = None
    follow: bool = False

    def place(self, data: mujoco.MjData, pose: Array) -> None:
        """Put ``data`` in a pose of an environment: ``qpos``, ``mocap_pos`` and ``mocap_quat``, joined."""
        model = self.model
        data.qpos[:], positions, rotations, _ = np.split(pose, model.nq + model.nmocap * np.array([0, 3, 7]))
        data.mocap_pos[:], data.mocap_quat[:] = positions.reshape(-1, 3), rotations.reshape(-1, 4)
        mujoco.mj_kinematics(model, data)

    def camera(self, width: int) -> Camera:
        return Camera(self.model, self.view, width, 2 * round(width * 5 / 16), follow=self.follow)

    def painter(self, width: int) -> Callable[[Array], Array]:
        """The function from a pose to RGB pixels."""
        camera, data = self.camera(width), mujoco.MjData(self.model)

        def paint(pose: Array) -> Array:
            self.place(data, pose)
            return camera.picture(data)

        return paint
