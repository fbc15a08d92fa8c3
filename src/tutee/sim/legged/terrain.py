"""The ground that a robot with legs walks on: a plane, and on it patches of rising roughness."""

import functools
from dataclasses import dataclass

import mujoco
import numpy as np

from tutee.arrays import Array
from tutee.robots import SOLID

PATCHES, CELLS = 4, 161
"""How many patches lie side by side along y, and the heights along each side of one."""
SIDE = 56.0
"""Of a patch, in lengths of the robot's leg."""
HILLS, STEPS, BUMPS = 0.35, 0.12, 0.06
"""The size of each kind of feature on the roughest patch, in lengths of the leg."""


@dataclass(frozen=True)
class Terrain:
    """For legs of a ``length``, on a floor at the height ``floor``. Unless it ``is_rough``, the floor is all."""

    length: float
    floor: float = 0.0
    is_rough: bool = False

    @functools.cached_property
    def _relief(self) -> Array:
        """The roughest patch's heights above the floor, in metres, with y down the rows. It is zero at its edges."""
        from scipy.ndimage import gaussian_filter

        rng = np.random.default_rng(0)
        hills = gaussian_filter(rng.standard_normal((CELLS, CELLS)), 7, mode="wrap")
        blocks = rng.integers(0, 2, (CELLS // 4 + 1,) * 2).repeat(4, axis=0).repeat(4, axis=1)[:CELLS, :CELLS]
        relief = HILLS * hills / hills.std() + STEPS * blocks + BUMPS * rng.random(hills.shape)
        inside = np.minimum(np.minimum(np.arange(CELLS), np.arange(CELLS)[::-1]) / 20, 1)
        return np.asarray(self.length * (relief - relief.min()) * np.outer(inside, inside))

    def add_to(self, spec: mujoco.MjSpec) -> None:
        half = SIDE * self.length / 2
        for patch in range(1, 1 + PATCHES * self.is_rough):
            name, size = f"tutee terrain {patch}", [half, half, self._relief.max() * patch / PATCHES, 0.1]
            spec.add_hfield(name=name, size=size, nrow=CELLS, ncol=CELLS, userdata=self._relief.ravel())
            place, kind = [0, 2 * half * patch, self.floor], mujoco.mjtGeom.mjGEOM_HFIELD
            spec.worldbody.add_geom(
                name=name, type=kind, hfieldname=name, pos=place, rgba=[0.76, 0.72, 0.64, 1], **SOLID
            )

    def starts(self, levels: Array, rng: np.random.Generator) -> Array:
        """A place (x, y) for each level from 0 to 1: near the middle of a patch that is about so rough."""
        if not self.is_rough:
            return np.zeros((len(levels), 2))
        patches = np.floor(levels * PATCHES + rng.random(len(levels)))
        return np.asarray(SIDE * self.length * (rng.uniform(-0.15, 0.15, (len(levels), 2)) + np.outer(patches, [0, 1])))

    def heights(self, places: Array) -> Array | float:
        """Of the ground at places (..., 2), by bilinear interpolation."""
        if not self.is_rough:
            return self.floor
        scaled = np.nan_to_num(places) / (SIDE * self.length)
        patch = np.clip(np.rint(scaled[..., 1]), 0, PATCHES)
        x, y = (
            np.clip((one + 0.5) * (CELLS - 1), 0, CELLS - 1.001) for one in (scaled[..., 0], scaled[..., 1] - patch)
        )
        column, row, relief = x.astype(int), y.astype(int), self._relief
        near, far = (
            relief[i, column] + (x - column) * (relief[i, column + 1] - relief[i, column]) for i in (row, row + 1)
        )
        return np.asarray(self.floor + (near + (y - row) * (far - near)) * patch / PATCHES)
