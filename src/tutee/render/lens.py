"""The rays that leave a camera."""

import functools
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array

SIDE = 8
"""Rays are cast in square packets of this many a side."""
FINE = 4
"""Rays along each side of a pixel that shows a landmark."""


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


def directions(size: int, degrees: float, fisheye: bool) -> Array:
    """Unit rays through each pixel's centre, (size, size, 3). As in MuJoCo, x is right, y up, and −z ahead."""
    across = (np.arange(size) + 0.5) * 2 / size - 1
    x, y = np.meshgrid(across, -across)
    radius, half = np.hypot(x, y), np.radians(degrees) / 2
    angle = radius * half if fisheye else np.arctan(radius * np.tan(half))
    return np.stack([np.sin(angle) * x / radius, np.sin(angle) * y / radius, -np.cos(angle)], axis=-1)


@functools.lru_cache(maxsize=8)
def packets(size: int, degrees: float, fisheye: bool) -> Packets:
    """The rays of an image whose side is a multiple of :data:`SIDE`."""

    def bundled(grid: Array, scale: int) -> Array:
        split = (size // SIDE, scale, SIDE)
        return grid.reshape(*split, *split, -1).transpose(0, 3, 1, 4, 6, 2, 5).reshape(-1, grid.shape[2], SIDE**2)

    index = np.arange(size * size, dtype=np.int32).reshape(size, size, 1)
    rays = np.concatenate([bundled(directions(size * scale, degrees, fisheye), scale) for scale in (1, FINE)])
    pixels = np.concatenate([bundled(index.repeat(scale, 0).repeat(scale, 1), scale) for scale in (1, FINE)])
    axes = rays.mean(axis=2) / np.linalg.norm(rays.mean(axis=2), axis=1, keepdims=True)
    # Wide enough for the finer rays in a packet's corners too.
    half = 1.2 * np.arccos(np.einsum("pi,pir->pr", axes, rays).min(axis=1))
    cones = np.column_stack([axes, np.cos(half), np.sin(half)])
    return Packets(rays.astype(np.float32, order="C"), pixels[:, 0].copy(), cones.astype(np.float32))
