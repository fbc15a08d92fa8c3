"""A MuJoCo model as it is drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.render.view import View

if TYPE_CHECKING:
    from tutee.render.camera import Camera


@dataclass(frozen=True)
class Scene:
    """A model to draw, the view of it or the name of its own camera, and a body whose path to mark."""

    model: mujoco.MjModel
    view: View | str | None = None
    trace: str | None = None

    def place(self, data: mujoco.MjData, pose: Array) -> None:
        """Put ``data`` in a pose of an environment: ``qpos``, ``mocap_pos`` and ``mocap_quat``, joined."""
        model = self.model
        data.qpos[:], positions, rotations, _ = np.split(pose, model.nq + model.nmocap * np.array([0, 3, 7]))
        data.mocap_pos[:], data.mocap_quat[:] = positions.reshape(-1, 3), rotations.reshape(-1, 4)
        mujoco.mj_kinematics(model, data)

    def camera(self, width: int) -> "Camera":
        # It loads Numba, which takes a moment.
        from tutee.render.camera import Camera

        return Camera(self.model, self.view, width, 2 * round(width * 5 / 16))

    def painter(self, width: int) -> Callable[[Array], Array]:
        """The function from a pose to RGB pixels."""
        camera, data = self.camera(width), mujoco.MjData(self.model)

        def paint(pose: Array) -> Array:
            self.place(data, pose)
            return camera.picture(data)

        return paint
