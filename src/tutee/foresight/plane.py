"""Paths, and the tube of a prediction, in a task's plane."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.figures import BLUE, Area
from tutee.policy import xla

_RING = np.stack([function(np.linspace(0, 2 * np.pi, 48)) for function in (np.cos, np.sin)])


def ellipses(centres: Array, covariances: Array, label: str = "", colour: str = BLUE) -> list[Area]:
    """The region that holds 95% of each Gaussian in the plane."""
    variances, axes = np.linalg.eigh(covariances)
    rings = centres[:, :, None] + 2.448 * (axes * np.sqrt(np.maximum(variances, 0))[:, None]) @ _RING
    return [Area(x.round(5), y.round(5), label, colour) for x, y in rings]


class Plane:
    """Takes states, and Gaussians of states, to a task's plane."""

    def __init__(self, position: Callable[[Any, Any], Any]):
        def place(state: Any, time: Any) -> jax.Array:
            return jnp.asarray(position(state, time))

        self._place = xla.jit(jnp.vectorize(place, signature="(n),()->(2)"))
        self._slope = xla.jit(jax.vmap(jax.jacfwd(place)))

    def points(self, states: Array, times: Any) -> Array:
        """From states (..., n) to points (..., 2)."""
        return np.asarray(self._place(states, times))

    def tube(self, mean: Any, covariance: Any, times: Array) -> tuple[Array, Array]:
        """The centres and covariances, to first order."""
        slope = np.asarray(self._slope(mean, times))
        return self.points(mean, times), slope @ covariance @ slope.transpose(0, 2, 1)


plane = functools.lru_cache(8)(Plane)
