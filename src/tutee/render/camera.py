"""The camera of reports and videos, which needs no OpenGL and no display."""

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.errors import unknown
from tutee.render.raster import rasterise, shade
from tutee.render.shapes import Mesh, plain_colours, shown_geoms, shown_triangles
from tutee.render.view import SKY, TOWARDS_LIGHT, View

DETAIL = 1.5
"""Pixels. Meshes keep the features that are larger."""
SLACK = 0.08
"""How far a followed body may stray before the camera pans, as a share of their distance."""
_GROUND = int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD)
_RIGHT = np.cross([0, 1, 0], TOWARDS_LIGHT) / np.linalg.norm(np.cross([0, 1, 0], TOWARDS_LIGHT))
_LIGHT_AXES = np.array([_RIGHT, np.cross(_RIGHT, TOWARDS_LIGHT), TOWARDS_LIGHT])


class Camera:
    """Shaded, antialiased pictures with shadows. Geoms have their plain colours; textures are not drawn.

    The ``view`` may be the name of one of the model's cameras.
    """

    def __init__(self, model: mujoco.MjModel, view: View | str | None, width: int, height: int):
        self._model, self._size, self._own = model, np.array([width, height]), None
        self._view = view if isinstance(view, View) else View.default(model)
        if isinstance(view, str):
            names = [model.camera(index).name for index in range(model.ncam)]
            if view not in names:
                raise unknown("camera", view, filter(None, names), "Give a tutee.View instead." * (not any(names)))
            self._own = names.index(view)
        degrees = model.vis.global_.fovy if self._own is None else model.cam_fovy[self._own]
        self._focal = height / 2 / np.tan(np.radians(degrees) / 2)
        self._axes, self._target = self._view.axes(), np.array(self._view.target, float)
        self._origin = self._target - self._view.distance * self._axes[2]

        # The ground casts no shadows, so its triangles come last.
        self._geoms = np.array(sorted(shown_geoms(model), key=lambda one: model.geom_type[one] in _GROUND), int)
        meshes = shown_triangles(model, self._geoms, DETAIL * self._view.distance / self._focal)
        self._vertices = [np.column_stack([one.vertices, np.ones(len(one.vertices))]) for one in meshes]
        self._starts = np.cumsum([0, *map(len, self._vertices)])
        whole = Mesh.joined(meshes)
        self._faces, self._normals = whole.faces, whole.normals()
        self._owners = np.repeat(np.arange(len(meshes), dtype=np.int32), [len(one.faces) for one in meshes])
        is_ground = np.isin(model.geom_type[self._geoms], _GROUND)
        self._casting = int(np.count_nonzero(~is_ground[self._owners]))
        self._looks = np.zeros((len(meshes) + 1, 13))
        self._looks[:-1, 9:12], self._looks[:-1, 12] = plain_colours(model)[self._geoms, :3], is_ground
        self._points = np.zeros((len(whole.vertices), 4))

    def project(self, points: Array) -> Array:
        """The pixel coordinates (x, y) of world points, in the latest picture."""
        seen = (points - self._origin) @ self._axes.T
        return np.asarray(self._focal * seen[:, :2] / np.maximum(seen[:, 2:], 1e-6) + self._size / 2)

    def picture(self, data: mujoco.MjData) -> Array:
        """RGB pixels of a scene whose kinematics are up to date."""
        self._aim(data)
        (width, height), distance = self._size, self._view.distance
        lens = np.array([[2 * self._focal, 0, width], [0, 2 * self._focal, height], [0, 0, 1]]) @ self._axes
        projection = np.vstack([np.column_stack([lens, -lens @ self._origin]), [0, 0, 0, 1]])
        nearness, seen = self._rasterised(data, projection, len(self._faces), 2 * height, 2 * width)

        side = min(3 * width // 2, 4096)
        texel = 2 * distance / side
        light = _LIGHT_AXES / [[texel], [texel], [1]]
        light = np.column_stack([light, [side / 2, side / 2, 100 * distance] - light @ self._target])
        shadows, _ = self._rasterised(data, np.insert(light, 2, [0, 0, 0, 1], axis=0), self._casting, side, side)

        rays = np.linalg.inv(lens).T
        rays[2] += (rays[0] + rays[1]) / 2
        scene = np.vstack([[*self._origin, 3 * distance], np.pad(rays, [(0, 0), (0, 1)]), light, [*SKY, texel]])
        self._looks[:-1, :9], image = data.geom_xmat[self._geoms], np.empty((height, width, 3), np.uint8)
        shade(nearness, seen, shadows, self._owners, self._normals, self._looks, scene, image)
        return image

    def _aim(self, data: mujoco.MjData) -> None:
        distance = self._view.distance
        if self._own is not None:
            mujoco.mj_comPos(self._model, data)
            mujoco.mj_camlight(self._model, data)
            self._axes = data.cam_xmat[self._own].reshape(3, 3).T * [[1], [-1], [-1]]
            self._target = data.cam_xpos[self._own] + distance * self._axes[2]
        elif self._view.follow is not None:
            lead = data.body(self._view.follow).xpos - self._target
            self._target += lead * max(1 - SLACK * distance / (np.linalg.norm(lead) + 1e-9), 0)
        self._origin = self._target - distance * self._axes[2]

    def _rasterised(self, data: mujoco.MjData, projection: Array, faces: int, *shape: int) -> tuple[Array, Array]:
        """The first so many triangles, through a 4 × 4 projection."""
        frames = np.concatenate([data.geom_xmat.reshape(-1, 3, 3), data.geom_xpos[:, :, None]], axis=2)[self._geoms]
        matrices = projection[:, :3] @ frames
        matrices[:, :, 3] += projection[:, 3]
        last = self._owners[faces - 1] + 1 if faces else 0
        for vertices, matrix, start in zip(self._vertices[:last], matrices, self._starts, strict=False):
            np.matmul(vertices, matrix.T, out=self._points[start : start + len(vertices)])
        nearness, seen = np.zeros(shape, np.float32), np.full(shape, -1, np.int32)
        rasterise(self._points, self._faces[:faces], nearness, seen)
        return nearness, seen
