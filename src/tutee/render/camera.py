"""A camera that casts rays, so that pictures need no OpenGL and no display."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.render.batch import Batch

SKY = np.array([0.93, 0.95, 0.98], np.float32)
TOWARDS_LIGHT = np.array([-0.25, -0.35, 0.9]) / np.linalg.norm([-0.25, -0.35, 0.9])
TILE = 0.5
"""The side of the floor's squares, in metres."""
_FIXED, _MOVING, _HIDDEN = range(3)
_SCENERY, _EVERYTHING = np.array([[1, 0, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0]], np.uint8)
_SUBPIXELS = np.array([[-0.125, -0.375], [0.375, -0.125], [0.125, 0.375], [-0.375, 0.125]])


class View(NamedTuple):
    """MuJoCo's free camera: the point looked at, the distance from it in metres, and angles in degrees."""

    target: tuple[float, float, float]
    distance: float
    azimuth: float = 120.0
    elevation: float = -20.0

    @classmethod
    def default(cls, model: mujoco.MjModel) -> "View":
        camera = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, camera)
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


class Camera:
    """Shaded, antialiased pictures with shadows. Geoms have their plain colours; textures are not drawn.

    The fixed scenery is drawn once. Each picture then recasts only the pixels that a moving geom or its
    shadow can touch, and supersamples only the edges among those.
    """

    _backdrop: Array | None

    def __init__(self, model: mujoco.MjModel, view: View | None, width: int, height: int, follow: bool = False):
        self._shape, self._follow = (height, width), follow
        self._view = view or View.default(model)
        self._axes = self._view.axes()
        self._focal = height / 2 / np.tan(np.radians(model.vis.global_.fovy) / 2)
        self._pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2) + 0.5
        self._sight = self._directions(self._pixels).astype(np.float32)

        model, body = copy.copy(model), model.geom_bodyid
        moves = (model.body_weldid[body] != 0) | (model.body_mocapid[model.body_rootid[body]] >= 0)
        # As in MuJoCo's viewer, groups above 2 are hidden: models keep their collision shapes there.
        model.geom_group[:] = np.where(model.geom_group > 2, _HIDDEN, np.where(moves, _MOVING, _FIXED))
        self._moving = np.flatnonzero(model.geom_group == _MOVING)
        self._radii = model.geom_rbound[self._moving]
        self._is_plane = np.append(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE, False)
        self._colours = np.vstack([plain_colours(model)[:, :3], SKY])
        # One simulation per core, all in the same pose, share the rays.
        self._batch = Batch(model, Batch(model, 16).nthread)
        self._aim(np.array(self._view.target, float))

    def project(self, points: Array) -> Array:
        """The pixel coordinates (x, y) of world points."""
        seen = (points - self._origin) @ self._axes.T
        return np.asarray(self._focal * seen[:, :2] / np.maximum(seen[:, 2:], 1e-6) + np.array(self._shape[::-1]) / 2)

    def picture(self, data: mujoco.MjData) -> Array:
        """RGB pixels of a scene whose kinematics are up to date."""
        batch, centres = self._batch, data.geom_xpos[self._moving]
        batch.qpos[:], batch.mocap_pos[:], batch.mocap_quat[:] = data.qpos, data.mocap_pos, data.mocap_quat
        if self._follow and len(centres):
            # Cutting to a new view, rather than panning, keeps the backdrop for many frames.
            lead = np.append(centres.mean(axis=0)[:2] - self._target[:2], 0.0)
            if np.linalg.norm(lead) > 0.35 * self._view.distance:
                self._aim(self._target + 1.7 * lead)
        if self._backdrop is None:
            self._backdrop = np.zeros((len(self._pixels), 3), np.uint8)
            surface = self._paint(self._backdrop, np.arange(len(self._pixels)), _SCENERY)
            self._across = _across_light(surface).astype(np.float32)
        image = self._backdrop.copy()
        self._paint(image, self._touched(centres), _EVERYTHING)
        return image.reshape(*self._shape, 3)

    def _aim(self, target: Array) -> None:
        self._target, self._origin = target, target - self._view.distance * self._axes[2]
        self._backdrop = None

    def _directions(self, pixels: Array) -> Array:
        rays = (pixels - np.array(self._shape[::-1]) / 2) @ self._axes[:2] + self._focal * self._axes[2]
        return np.asarray(rays / np.sqrt(np.einsum("ij,ij->i", rays, rays))[:, None])

    def _touched(self, centres: Array) -> Array:
        """The pixels that see a moving geom's bounding sphere, or scenery in that sphere's shadow."""
        touched = np.zeros(len(self._pixels), bool)
        x, y = self._across.T.copy()
        for offset, shadow, radius in zip(centres - self._origin, _across_light(centres), self._radii, strict=True):
            distance = np.linalg.norm(offset)
            reach = radius + 2 * distance / self._focal
            nearest = np.sqrt(distance**2 - reach**2) if distance > reach else -np.inf
            touched |= self._sight @ offset.astype(np.float32) >= np.float32(nearest)
            touched |= (x - float(shadow[0])) ** 2 + (y - float(shadow[1])) ** 2 <= float(reach**2)
        return np.flatnonzero(touched)

    def _paint(self, image: Array, chosen: Array, groups: Array) -> Array:
        """Draw the chosen pixels into a flat image, and give the points that they show."""
        image[chosen], surface = self._shade(self._pixels[chosen], groups)
        here, width = image[chosen, 1].astype(np.int16), self._shape[1]
        neighbours = np.clip(chosen[:, None] + [-1, 1, -width, width], 0, len(image) - 1)
        edges = chosen[(np.abs(image[neighbours, 1] - here[:, None]) > 12).any(axis=1)]
        samples, _ = self._shade((self._pixels[edges, None] + _SUBPIXELS).reshape(-1, 2), groups)
        image[edges] = samples.reshape(-1, len(_SUBPIXELS), 3).mean(axis=1)
        return surface

    def _shade(self, pixels: Array, groups: Array) -> tuple[Array, Array]:
        directions = self._directions(pixels)
        distance, geom, normal = self._cast(self._origin, directions, groups)
        surface = self._origin + directions * np.where(geom < 0, 1e4, distance)[:, None]
        lit = np.maximum(normal @ TOWARDS_LIGHT, 0.0)
        facing = np.flatnonzero(lit)
        blocked = self._cast(surface[facing] + 1e-4 * normal[facing], TOWARDS_LIGHT, groups)[1] >= 0
        lit[facing[blocked]] = 0.0
        light = 0.55 + 0.35 * lit + 0.2 * np.abs(np.einsum("ij,ij->i", normal, directions))
        floor = np.flatnonzero(self._is_plane[geom])
        # A wave sharpened by the pixel's size on the floor gives squares that need no supersampling.
        wave = np.sin(np.pi / TILE * surface[floor, 0]) * np.sin(np.pi / TILE * surface[floor, 1])
        light[floor] *= 1 + 0.02 * np.clip(wave * self._focal / (4 * distance[floor] ** 2 + 1e-9), -1, 1)
        haze = np.where(geom < 0, 1.0, np.clip(distance / (3 * self._view.distance) - 0.5, 0, 1))[:, None]
        colour = self._colours[geom] * light[:, None] * (1 - haze) + SKY * haze
        return np.minimum(255 * colour + 0.5, 255), surface

    def _cast(self, origins: Array, directions: Array, groups: Array) -> tuple[Array, Array, Array]:
        origins, directions = np.broadcast_arrays(origins, directions)
        count, cores = len(origins), self._batch.nsim
        if not count:
            return np.zeros(0), np.zeros(0, int), np.zeros((0, 3))
        shares = (cores, -(-count // cores), 3)
        hits = self._batch.ray(np.resize(origins, shares), np.resize(directions, shares), groups, normal=True)
        return hits[0].ravel()[:count], hits[1].ravel()[:count], hits[2].reshape(-1, 3)[:count]


def plain_colours(model: mujoco.MjModel) -> Array:
    """Each geom's RGBA: its own, or else its material's."""
    colours: Array = model.geom_rgba.copy()
    by_material = np.flatnonzero((model.geom_matid >= 0) & (colours == [0.5, 0.5, 0.5, 1]).all(axis=1))
    colours[by_material] = model.mat_rgba[model.geom_matid[by_material]]
    return colours


def _across_light(points: Array) -> Array:
    """Coordinates in the plane perpendicular to the light, where a sphere's shadow is a disc."""
    return np.asarray(points @ np.linalg.svd(TOWARDS_LIGHT[None])[2][1:].T)
