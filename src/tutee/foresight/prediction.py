"""Many steps of prediction, and the step at which it went wrong."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from tutee.errors import InputError, RunError
from tutee.foresight import sigma
from tutee.foresight.predictors import Predictor, Unscented
from tutee.foresight.sigma import Cloud, Distribution, Transition

LONGEST = 1_000_000
"""Steps."""

Move = Callable[[jax.Array, jax.Array], tuple[Distribution, Any]]
"""From a state and its step to the next state's distribution, and whatever else was computed there."""


class Prediction(NamedTuple):
    """The state's distribution at steps 0 to T.

    Attributes:
        mean: (T + 1, n).
        covariance: (T + 1, n, n).
        skewness, kurtosis: (T + 1, n), of each component.
        negative_weights: whether any point weighed less than nothing, which makes expectations unreliable.
        indefinite_step: the first step whose given covariance was not symmetric and positive semidefinite, or −1.
        non_finite_step: the first step that is not finite, or −1.
    """

    mean: jax.Array
    covariance: jax.Array
    skewness: jax.Array
    kurtosis: jax.Array
    negative_weights: jax.Array
    indefinite_step: jax.Array
    non_finite_step: jax.Array

    @property
    def deviation(self) -> jax.Array:
        """Each component's standard deviation, (T + 1, n)."""
        return jnp.sqrt(jnp.diagonal(self.covariance, axis1=-2, axis2=-1))

    def check(self) -> Self:
        """Raise for a fault. Compiled code cannot, so call this on what ``jit`` or ``vmap`` returns."""
        if any(isinstance(step, jax.core.Tracer) for step in (self.indefinite_step, self.non_finite_step)):
            return self
        indefinite, broken = (
            min(np.extract(np.asarray(steps) >= 0, steps), default=np.inf)
            for steps in (self.indefinite_step, self.non_finite_step)
        )
        if indefinite < np.inf and indefinite <= broken:
            whose = f"The model's covariance at step {indefinite}" if indefinite else "The initial covariance"
            raise InputError(
                f"{whose} is indefinite or not symmetric. A covariance must be symmetric and positive "
                "semidefinite: build it as L @ L.T, or from variances of at least zero."
            )
        if broken == 0:
            raise InputError("The initial mean or covariance is not finite (step 0).")
        if broken < np.inf:
            raise RunError(
                f"The prediction is not finite at step {broken}. The model or the policy gives NaN or infinity "
                f"near the mean of step {broken - 1}: check divisions, roots and logarithms, and the length of a step."
            )
        return self


def propagate(
    transition: Transition, mean: Any, covariance: Any, steps: int, predictor: Predictor | None = None
) -> Prediction:
    """Predict a stochastic system's state. Works under ``jit``, ``vmap`` and ``grad``, in the caller's precision.

    Args:
        transition: from a state (n,) to the next state's mean (n,) and covariance (n, n).
        mean, covariance: of the first state. The covariance may be singular, or zero.
        steps: how many; the result has one row more.
        predictor: by default :class:`Unscented`.
    """

    def move(state: jax.Array, step: jax.Array) -> tuple[Distribution, None]:
        return sigma.as_distribution(transition(state), state, "The transition"), None

    return unroll(move, first_distribution(mean, covariance), steps, predictor)[0].check()


def first_distribution(mean: Any, covariance: Any = None) -> Distribution:
    """A first state, checked, as floating-point arrays. With no covariance it is known exactly."""
    mean = jnp.asarray(mean)
    if mean.ndim != 1 or not mean.size:
        raise InputError(f"The initial mean must have shape (n,), not {mean.shape}. For a batch, use jax.vmap.")
    covariance = jnp.zeros_like(mean) if covariance is None else jnp.asarray(covariance)
    mean = mean.astype(jnp.result_type(mean, covariance, float))
    return sigma.as_distribution((mean, covariance), mean, "The initial state")


def unroll(move: Move, first: Distribution, steps: int, predictor: Predictor | None) -> tuple[Prediction, Cloud, Any]:
    """The prediction, its T + 1 beliefs, and whatever else the move computed at the points of the first T."""
    predictor = predictor or Unscented()
    if not isinstance(predictor, Predictor):
        raise InputError(f"predictor must be one such as Unscented() or MonteCarlo(1000), not {predictor!r}.")
    if not isinstance(steps, int | np.integer) or not 0 <= steps <= LONGEST:
        raise InputError(
            f"steps must be a Python integer from 0 to {LONGEST:,}, not {steps!r}. Under jit, make it static."
        )

    def advance(belief: Cloud, step: jax.Array) -> tuple[Cloud, Any]:
        moved, extra = jax.vmap(move, (0, None))(belief.points, step)
        after = predictor.advance(belief, moved, lambda state: move(state, step)[0], step)
        return after, (after, extra, jax.vmap(_is_indefinite)(moved.covariance).any())

    start = predictor.start(first)
    later, extras, indefinite = jax.lax.scan(advance, start, jnp.arange(steps))[1]
    beliefs: Cloud = jax.tree.map(lambda one, rest: jnp.concatenate([one[None], rest]), start, later)
    finite = jnp.isfinite(beliefs.points).all((1, 2)) & jnp.isfinite(beliefs.covariance).all((1, 2))
    shape = _gaussian_shape(beliefs) if predictor.gaussian else jax.vmap(_shape)(beliefs)
    faults = _first(jnp.concatenate([_is_indefinite(first.covariance)[None], indefinite])), _first(~finite)
    return (
        Prediction(beliefs.mean, beliefs.covariance, *shape, (beliefs.weights < -1e-6).any(), *faults),
        beliefs,
        extras,
    )


def _is_indefinite(covariance: jax.Array) -> jax.Array:
    return jnp.isfinite(covariance).all() & ~sigma.is_covariance(covariance)


def _first(flags: jax.Array) -> jax.Array:
    return jnp.where(flags.any(), flags.argmax(), -1)


def _gaussian_shape(beliefs: Cloud) -> tuple[jax.Array, jax.Array]:
    return jnp.zeros_like(beliefs.mean), jnp.full_like(beliefs.mean, 3)


def _shape(belief: Cloud) -> tuple[jax.Array, jax.Array]:
    variance = jnp.diagonal(belief.covariance)
    spread = variance > 1e-16
    standard = (belief.points - belief.mean) / jnp.sqrt(jnp.where(spread, variance, 1))
    return jnp.where(spread, belief.weights @ standard**3, 0), jnp.where(spread, belief.weights @ standard**4, 3)
