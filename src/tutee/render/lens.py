"""The rays that leave a camera, by MuJoCo's own model of a lens."""

import functools
from typing import NamedTuple

import mujoco
import numpy as np

from tutee.arrays import Array

SIDE = 8
"""Rays are cast in square packets of this many a side."""
FINE = 4
"""Rays along each side of a pixel that shows a landmark."""


class Optics(NamedTuple):
    """An image's ``centre`` and its ``half`` width and height, in coordinates at a focal length of 1, x right and y up.

    ``distortion`` is OpenCV's: Kannala–Brandt's for a ``fisheye``, and otherwise Brown–Conrady's.
    """

    half: tuple[float, float]
    centre: tuple[float, float] = (0.0, 0.0)
    fisheye: bool = False
    distortion: tuple[float, ...] = (0.0,) * 8

    @classmethod
    def of(
        cls, model: mujoco.MjModel, camera: int, degrees: float | None = None, equidistant: bool = False
    ) -> "Optics":
        """A camera's, with another ``fovy`` if one is given. A sensor that is not square is squeezed into the image.

        An ``equidistant`` lens spans ``fovy`` evenly, whatever the model says of its projection.
        """
        angle = float(np.radians(degrees or model.cam_fovy[camera]) / 2)
        if equidistant:
            return cls((angle, angle), fisheye=True)
        is_fisheye = bool(model.cam_projection[camera] == int(mujoco.mjtProjection.mjPROJ_FISHEYE))
        own = cls((np.tan(angle),) * 2, (0.0, 0.0), is_fisheye, tuple(model.cam_distortion[camera].tolist()))
        if not model.cam_sensorsize[camera, 1]:
            return own
        focal, principal = model.cam_intrinsic[camera].reshape(2, 2)
        return own._replace(
            half=tuple(model.cam_sensorsize[camera] / 2 / focal), centre=tuple(principal / focal * [1, -1])
        )

    def distorted(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Where the lens puts a point that an ideal one would put at (x, y)."""
        square, (k1, k2, p1, p2, k3, k4, k5, k6) = x * x + y * y, self.distortion
        if self.fisheye:
            scale = np.polyval([*self.distortion[3::-1], 1], square)
            return scale * x, scale * y
        scale = np.polyval([k3, k2, k1, 1], square) / np.polyval([k6, k5, k4, 1], square)
        # OpenCV's y points down.
        return scale * x - 2 * p1 * x * y + p2 * (square + 2 * x * x), scale * y - p1 * (
            square + 2 * y * y
        ) + 2 * p2 * x * y


class Packets(NamedTuple):
    """Bundles of neighbouring rays. First come those of one ray a pixel; then, for each in turn, its finer ones.

    Attributes:
        rays: unit vectors in the camera's frame, (packets, 3, rays).
        pixels: the flat index of each ray's pixel, (packets, rays).
        cones: the axis of a cone around each packet, then the cosine and sine of its half-angle, (packets, 5).
    """

    rays: Array
    pixels: Array
    cones: Array


def directions(size: int, optics: Optics) -> Array:
    """Unit rays through each pixel's centre, (size, size, 3). As in MuJoCo, x is right, y up, and −z ahead."""
    across = (np.arange(size) + 0.5) * 2 / size - 1
    wanted = np.array(
        np.meshgrid(optics.centre[0] + optics.half[0] * across, optics.centre[1] - optics.half[1] * across)
    )
    ideal = wanted
    for _ in range(60 * any(optics.distortion)):
        ideal = ideal + 0.5 * np.clip(wanted - optics.distorted(*ideal), -0.1, 0.1)
    (x, y), radius = ideal, np.maximum(np.hypot(*ideal), 1e-12)
    angle = radius if optics.fisheye else np.arctan(radius)
    return np.stack([np.sin(angle) * x / radius, np.sin(angle) * y / radius, -np.cos(angle)], axis=-1)


@functools.lru_cache(maxsize=256)
def packets(size: int, optics: Optics) -> Packets:
    """The rays of an image whose side is a multiple of :data:`SIDE`."""

    def bundled(grid: Array, scale: int) -> Array:
        split = (size // SIDE, scale, SIDE)
        return grid.reshape(*split, *split, -1).transpose(0, 3, 1, 4, 6, 2, 5).reshape(-1, grid.shape[2], SIDE**2)

    index = np.arange(size * size, dtype=np.int32).reshape(size, size, 1)
    rays = np.concatenate([bundled(directions(size * scale, optics), scale) for scale in (1, FINE)])
    pixels = np.concatenate([bundled(index.repeat(scale, 0).repeat(scale, 1), scale) for scale in (1, FINE)])
    axes = rays.mean(axis=2) / np.linalg.norm(rays.mean(axis=2), axis=1, keepdims=True)
    # Wide enough for the finer rays in a packet's corners too.
    half = 1.2 * np.arccos(np.einsum("pi,pir->pr", axes, rays).min(axis=1))
    cones = np.column_stack([axes, np.cos(half), np.sin(half)])
    return Packets(rays.astype(np.float32, order="C"), pixels[:, 0].copy(), cones.astype(np.float32))
