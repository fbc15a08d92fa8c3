"""Ways to carry a belief one step through a stochastic model. Each can stand in for any other."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from tutee.errors import InputError
from tutee.foresight import sigma
from tutee.foresight.sigma import Cloud, Distribution

Step = Callable[[jax.Array], Distribution]
Noise = Callable[[jax.Array, tuple[int, ...]], jax.Array]
"""From a key and a shape to draws of zero mean and unit variance."""


class Predictor(ABC):
    """A form of belief, and how it advances."""

    gaussian: ClassVar[bool] = True
    """Whether the belief has no skewness or kurtosis of its own."""

    def start(self, moments: Distribution) -> Cloud:
        """The first belief."""
        return sigma.sigma_points(moments.mean, moments.covariance)

    @abstractmethod
    def advance(self, belief: Cloud, moved: Distribution, transition: Step, step: jax.Array) -> Cloud:
        """The next belief. ``moved`` is the transition at each of this one's points."""

    def with_sensor(self) -> "Predictor":
        """The predictor for a state that is followed by as many Gaussian errors of its sensor."""
        return self


@dataclass(frozen=True)
class Unscented(Predictor):
    """Expansion and compression, fused: the same result from 2n + 1 points, with no root of the noise."""

    kappa: float = 1.0

    def __post_init__(self) -> None:
        if not self.kappa >= 0:
            raise InputError(
                f"kappa must be at least 0, not {self.kappa}: a negative weight can give a negative variance."
            )

    def start(self, moments: Distribution) -> Cloud:
        return sigma.sigma_points(moments.mean, moments.covariance, self.kappa)

    def advance(self, belief: Cloud, moved: Distribution, transition: Step, step: jax.Array) -> Cloud:
        return sigma.sigma_points(*sigma.mixture_moments(moved, belief.weights), self.kappa)


@dataclass(frozen=True)
class Generalised(Predictor):
    """Expansion and compression that also keep skewness and kurtosis, measured on the whitened points."""

    gaussian = False

    def start(self, moments: Distribution) -> Cloud:
        return sigma.generalised_points(*moments)

    def advance(self, belief: Cloud, moved: Distribution, transition: Step, step: jax.Array) -> Cloud:
        wide = sigma.spread_out(belief.weights, moved, self.start)
        # A negative weight can leave the covariance indefinite; without that point it errs on the wide side.
        wider = sigma.mixture_moments(moved, jnp.maximum(belief.weights, 0) / jnp.maximum(belief.weights, 0).sum())[1]
        covariance = jnp.where(sigma.is_covariance(wide.covariance), wide.covariance, wider)
        white = jax.scipy.linalg.solve_triangular(sigma.root(covariance), (wide.points - wide.mean).T, lower=True)
        variance, third, fourth = (white**power @ wide.weights for power in (2, 3, 4))
        # An axis without spread holds only jitter, whose shape means nothing.
        real = jnp.abs(variance - 1) < 1e-2
        return sigma.generalised_points(wide.mean, covariance, jnp.where(real, third, 0), jnp.where(real, fourth, 3))


@dataclass(frozen=True)
class Linearised(Predictor):
    """The extended Kalman filter's prediction, P′ = APAᵀ + Q, with A and Q taken at the mean."""

    def advance(self, belief: Cloud, moved: Distribution, transition: Step, step: jax.Array) -> Cloud:
        centre, slope = transition(belief.mean), jax.jacfwd(lambda state: transition(state).mean)(belief.mean)
        # Through the root, so that rounding cannot make a variance negative.
        factor = slope @ sigma.root(belief.covariance)
        return sigma.sigma_points(centre.mean, factor @ factor.T + sigma.as_matrix(centre.covariance))


@dataclass(frozen=True)
class MonteCarlo(Predictor):
    """Particles. One seed gives the same draws every time, so the result can be differentiated.

    Attributes:
        noise: the shape of the model's noise, if it is not Gaussian. The first state is drawn from a Gaussian.
    """

    particles: int = 1000
    seed: Any = 0
    noise: Noise | None = None
    gaussian = False

    def __post_init__(self) -> None:
        if not 2 <= self.particles <= 10_000_000:
            raise InputError(f"particles must be from 2 to 10,000,000, not {self.particles}.")

    def start(self, moments: Distribution) -> Cloud:
        draws = jax.random.normal(self._key(0), (self.particles, len(moments.mean)), moments.mean.dtype)
        return self._belief(moments.mean + draws @ sigma.root(moments.covariance).T)

    def advance(self, belief: Cloud, moved: Distribution, transition: Step, step: jax.Array) -> Cloud:
        shape, dtype = moved.mean.shape, moved.mean.dtype
        if moved.skewness is not None and self.noise is None:
            raise InputError(
                "The model gives skewness and kurtosis, which do not say how to draw its noise. "
                "Give noise=, a function from a key and a shape to draws of zero mean and unit variance."
            )
        draws = self.noise(self._key(step + 1), shape) if self.noise else self._normal(step, moved.mean)
        return self._belief(jax.vmap(displace)(moved, draws.astype(dtype)))

    def with_sensor(self) -> Predictor:
        own = self.noise

        def noise(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            (for_model, for_sensor), half = jax.random.split(key), (*shape[:-1], shape[-1] // 2)
            return jnp.concatenate(
                [(own or jax.random.normal)(for_model, half), jax.random.normal(for_sensor, half)], -1
            )

        return replace(self, noise=noise) if own else self

    def _normal(self, step: jax.Array, like: jax.Array) -> jax.Array:
        return jax.random.normal(self._key(step + 1), like.shape, like.dtype)

    def _key(self, index: Any) -> jax.Array:
        return jax.random.fold_in(jax.random.key(self.seed), index)

    def _belief(self, points: jax.Array) -> Cloud:
        weights = jnp.full(self.particles, 1 / self.particles, points.dtype)
        return Cloud(*sigma.weighted_moments(points, weights), points, weights)


def displace(moments: Distribution, draw: jax.Array) -> jax.Array:
    """The state that a standardised draw stands for."""
    if moments.covariance.ndim == 1:
        return moments.mean + jnp.sqrt(moments.covariance + 1e-20) * draw  # type: ignore[no-any-return]
    return moments.mean + (sigma.root(moments.covariance) * draw).sum(1)  # type: ignore[no-any-return]
