"""Beliefs as weighted points: the unscented transform, its generalised form, expansion and compression."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.errors import InputError

LARGEST_UNROLLED = 6
"""States. Up to here a Cholesky factor written out in scalars is quicker than a call to LAPACK."""


class Distribution(NamedTuple):
    """A distribution of a state, as a model gives it.

    Attributes:
        mean: (n,).
        covariance: (n, n), or the (n,) variances of independent components.
        skewness, kurtosis: (n,), along the columns of the covariance's Cholesky factor. A Gaussian has 0 and 3.
    """

    mean: Any
    covariance: Any
    skewness: Any = None
    kurtosis: Any = None


class Cloud(NamedTuple):
    """A mean (n,) and a covariance (n, n), with points (N, n) and weights (N,) that have those moments."""

    mean: jax.Array
    covariance: jax.Array
    points: jax.Array
    weights: jax.Array


Transition = Callable[[Any], Sequence[Any]]
"""From a state to the next state's mean and covariance, and optionally its skewness and kurtosis."""


def as_distribution(given: Any, like: jax.Array, source: str) -> Distribution:
    """What ``source`` gave, checked against the state ``like`` and cast to its precision."""
    size = len(like)
    if not isinstance(given, tuple | list) or len(given) not in (2, 4):
        raise InputError(f"{source} must give (mean, covariance), or (mean, covariance, skewness, kurtosis).")
    moments = Distribution(*(None if part is None else jnp.asarray(part, like.dtype) for part in given))
    for name, part in moments._asdict().items():
        if name in ("skewness", "kurtosis") and moments.skewness is None and moments.kurtosis is None:
            continue
        allowed = [(size, size), (size,)] if name == "covariance" else [(size,)]
        if part is None or part.shape not in allowed:
            found = "none" if part is None else part.shape
            needed = " or ".join(map(str, allowed))
            raise InputError(f"{source} gives a {name} of shape {found}, but a state of {size} needs shape {needed}.")
    return moments


def as_matrix(covariance: jax.Array) -> jax.Array:
    """Variances as a diagonal matrix; a matrix as it is."""
    return covariance * np.eye(len(covariance), dtype=covariance.dtype) if covariance.ndim == 1 else covariance


def root(covariance: jax.Array) -> jax.Array:
    """A lower-triangular L with LLᵀ = P. It and its gradient are finite for singular P, and NaN for indefinite P.

    The diagonal grows by just more than rounding can take from it, so the jitter depends on the precision.
    """
    size, precision = len(covariance), float(np.finfo(covariance.dtype).eps)
    relative, absolute = max(1e-12, 8 * size * precision), 1e-20 if precision < 1e-10 else 1e-12
    if covariance.ndim == 1:
        return as_matrix(jnp.sqrt(covariance + absolute))
    identity = np.eye(size, dtype=covariance.dtype)
    rest = covariance * (1 + relative * identity) + absolute * identity
    if size > LARGEST_UNROLLED:
        return jnp.linalg.cholesky(rest)  # type: ignore[no-any-return]
    columns = []
    for index in range(size):
        columns.append(rest[:, index] * (np.arange(size) >= index) / jnp.sqrt(rest[index, index]))
        rest = rest - columns[-1][:, None] * columns[-1]
    return jnp.stack(columns, axis=1)


def is_covariance(covariance: jax.Array) -> jax.Array:
    """Whether a matrix is symmetric and positive semidefinite, to rounding."""
    covariance = jax.lax.stop_gradient(covariance)
    symmetric = jnp.abs(covariance - covariance.T).max() <= 1e-5 * jnp.abs(covariance).max()
    return symmetric & jnp.isfinite(root(covariance)).all()


def weighted_moments(points: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean and the full covariance of weighted points."""
    # Measuring from one of the points keeps a narrow belief exact when it is far from the origin.
    anchor = jax.lax.stop_gradient(points[0])
    shift = (weights[:, None] * (points - anchor)).sum(0)
    offsets = points - anchor - shift
    if points.shape[1] > LARGEST_UNROLLED or len(points) > 64:
        return anchor + shift, (weights[:, None] * offsets).T @ offsets
    return anchor + shift, (weights[:, None, None] * (offsets[:, :, None] * offsets[:, None, :])).sum(0)


def mixture_moments(parts: Distribution, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean and covariance of a weighted batch of distributions: μ = Σwm, P = Σw[Q + (m − μ)(m − μ)ᵀ]."""
    mean, spread = weighted_moments(parts.mean, weights)
    noise = (weights.reshape(-1, *[1] * (parts.covariance.ndim - 1)) * parts.covariance).sum(0)
    return mean, spread + as_matrix(noise)


def sigma_points(mean: Any, covariance: Any, kappa: float = 1.0) -> Cloud:
    """The 2n + 1 points μ and μ ± √(n + κ) Lⱼ, weighted κ/(n + κ) and 1/(2(n + κ))."""
    mean, covariance = jnp.asarray(mean), jnp.asarray(covariance)
    size = len(mean)
    reach = (size + kappa) ** 0.5 * root(covariance).T
    points = mean + jnp.concatenate([jnp.zeros_like(reach[:1]), reach, -reach])
    weights = np.array([kappa, *[0.5] * (2 * size)]) / (size + kappa)
    return Cloud(mean, as_matrix(covariance), points, jnp.asarray(weights, points.dtype))


def generalised_points(mean: Any, covariance: Any, skewness: Any = None, kurtosis: Any = None) -> Cloud:
    """The 2n + 1 points that also match skewness s and kurtosis k ≥ s² + 1 along each column of L.

    The centre's weight is 1 − Σ 1/(k − s²), which is negative for a Gaussian of more than three states.
    """
    mean, covariance = jnp.asarray(mean), jnp.asarray(covariance)
    if skewness is None:
        skewness, kurtosis = jnp.zeros_like(mean), jnp.full_like(mean, 3)
    back = (jnp.sqrt(4 * jnp.maximum(kurtosis, skewness**2 + 1) - 3 * skewness**2) - skewness) / 2
    forth, columns = back + skewness, root(covariance).T
    offsets = jnp.concatenate([jnp.zeros_like(columns[:1]), forth[:, None] * columns, -back[:, None] * columns])
    outer = jnp.concatenate([1 / (forth * (back + forth)), 1 / (back * (back + forth))])
    return Cloud(mean, as_matrix(covariance), mean + offsets, jnp.concatenate([1 - outer.sum()[None], outer]))


def spread_out(weights: jax.Array, parts: Distribution, transform: Callable[[Distribution], Cloud]) -> Cloud:
    """Replace each of a weighted batch of distributions by its own points."""
    children = jax.vmap(transform)(parts)
    points = children.points.reshape(-1, parts.mean.shape[1])
    return Cloud(*mixture_moments(parts, weights), points, (weights[:, None] * children.weights).ravel())


def expand(belief: Cloud, transition: Transition, kappa: float = 1.0) -> Cloud:
    """The expansion layer: each point becomes the 2n + 1 points of its own next state's distribution."""
    moved = jax.vmap(lambda state: as_distribution(transition(state), state, "The transition"))(belief.points)
    return spread_out(belief.weights, moved, lambda one: sigma_points(one.mean, one.covariance, kappa))


def compress(belief: Cloud, kappa: float = 1.0) -> Cloud:
    """The compression layer: 2n + 1 points with the mean and the full covariance of the belief's points."""
    return sigma_points(*weighted_moments(belief.points, belief.weights), kappa)
