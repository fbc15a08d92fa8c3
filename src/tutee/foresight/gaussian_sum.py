"""A belief of several components, for a spread as wide as the model's nonlinearity."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.foresight import sigma
from tutee.foresight.predictors import Predictor, Step, displace
from tutee.foresight.sigma import Cloud, Distribution

SHELLS = 4


@dataclass(frozen=True)
class GaussianSum(Predictor):
    """Expansion, then compression to several Gaussians rather than one. The whole keeps its mean and covariance.

    Compression splits the part that holds most variance in two, again and again.
    """

    components: int = 64
    gaussian = False

    def __post_init__(self) -> None:
        if not 1 <= self.components <= 256:
            raise InputError(f"components must be from 1 to 256, not {self.components}.")

    def start(self, moments: Distribution) -> Cloud:
        copies = self.components * (2 * len(moments.mean) + 1)
        parts = Distribution(*(jnp.broadcast_to(part, (copies, *part.shape)) for part in moments[:2]))
        return self._mix(jnp.full(copies, 1 / copies, moments.mean.dtype), parts)

    def advance(self, belief: Cloud, moved: Distribution, transition: Step, step: jax.Array) -> Cloud:
        return self._mix(belief.weights, moved)

    def _mix(self, weights: jax.Array, parts: Distribution) -> Cloud:
        offsets, shares = (table.astype(weights.dtype) for table in _rule(*parts.mean.shape))
        points = jax.vmap(jax.vmap(displace, (None, 0)))(parts, jnp.asarray(offsets)).reshape(-1, parts.mean.shape[1])
        mean, covariance = sigma.mixture_moments(parts, weights)
        # In units of the whole belief's spread. One that is lost in rounding stays too narrow to be split.
        unit = jnp.sqrt(jnp.diagonal(covariance) + float(np.finfo(mean.dtype).eps) * (mean**2 + 1e-2))
        masses, centres, spreads = _split((points - mean) / unit, (weights[:, None] * shares).ravel(), self.components)
        components = Distribution(mean + unit * centres, spreads * unit * unit[:, None])
        narrow = sigma.spread_out(
            masses / masses.sum(), components, lambda one: sigma.sigma_points(one.mean, one.covariance, kappa=0)
        )
        return Cloud(mean, covariance, narrow.points, narrow.weights)


@functools.lru_cache(8)
def _rule(count: int, size: int) -> tuple[Array, Array]:
    """For each of ``count`` points, offsets and weights that have exactly a standard Gaussian's mean and covariance.

    They lie on shells, whose radii are Gauss–Laguerre nodes and so reach the tails. Each is turned differently.
    """
    from scipy.special import roots_genlaguerre

    nodes, weights = roots_genlaguerre(SHELLS, size / 2 - 1)
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(count, SHELLS, size, size)))[0].swapaxes(2, 3)
    offsets = np.sqrt(2 * nodes)[:, None, None] * np.concatenate([axes, -axes], axis=2)
    return offsets.reshape(count, -1, size), np.repeat(weights / weights.sum() / (2 * size), 2 * size)


def _split(points: jax.Array, weights: jax.Array, count: int) -> tuple[jax.Array, ...]:
    """The masses, means and covariances of ``count`` parts that share the weighted points between them."""

    def describe(share: jax.Array) -> tuple[jax.Array, ...]:
        return share, share.sum(), *sigma.weighted_moments(points, share / jnp.maximum(share.sum(), 1e-30))

    def halve(parts: Any, new: jax.Array) -> tuple[Any, None]:
        old = (parts[1] * (jnp.trace(parts[3], axis1=1, axis2=2) + 1e-12)).argmax()
        share, _, mean, covariance = (part[old] for part in parts)
        side = _side(points - mean, covariance)
        halves = jax.vmap(describe)(share * jnp.stack([side, 1 - side]))
        return tuple(
            part.at[old].set(two[0]).at[new].set(two[1]) for part, two in zip(parts, halves, strict=True)
        ), None

    whole = tuple(jnp.zeros((count, *part.shape), part.dtype).at[0].set(part) for part in describe(weights))
    _, masses, means, covariances = jax.lax.scan(halve, whole, jnp.arange(1, count))[0]
    return masses, means, covariances


def _side(offsets: jax.Array, covariance: jax.Array) -> jax.Array:
    """How far each point lies on one side of the plane across the widest direction, softly, from 0 to 1."""
    size = len(covariance)
    covariance = covariance + 1e-12 * jnp.eye(size, dtype=covariance.dtype)
    # Squaring finds that direction and, unlike an eigendecomposition, has a gradient where widths are equal.
    power = covariance / jnp.trace(covariance)
    for _ in range(3):
        power = power @ power
        power = power / jnp.trace(power)
    axis = power @ np.sqrt(np.arange(2.0, size + 2)).astype(covariance.dtype)
    return jax.nn.sigmoid(30 * offsets @ axis / jnp.sqrt(axis @ covariance @ axis))
