"""A model against recorded transitions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.foresight import sigma
from tutee.foresight.problem import Dynamics
from tutee.foresight.transitions import Transitions
from tutee.policy import xla
from tutee.statistics import estimate


class ModelCheck(NamedTuple):
    """A model's one-step errors on recorded transitions, in its own standard deviations.

    Attributes:
        covered: whether each next state lies in the model's 95% region.
        bias, spread: each component's mean error and root mean square error. A right model has 0 and 1.
    """

    covered: Array
    bias: Array
    spread: Array

    @property
    def consistent(self) -> bool:
        """False if the model is clearly biased, or clearly surer than it should be."""
        allowance = 3 / np.sqrt(len(self.covered))
        centred = np.abs(self.bias).max() <= 0.25 + allowance
        return bool(estimate(self.covered).high >= 0.9 and centred and self.spread.max() <= 1.25 + allowance)

    def __str__(self) -> str:
        verdict = "agrees with them" if self.consistent else "DISAGREES with them, so its risks do not carry over"
        return (
            f"Of {len(self.covered):,} transitions, {self.covered.mean():.0%} lie in the model's 95% region "
            f"(largest bias {np.abs(self.bias).max():.2f} σ, spread {self.spread.max():.2f} σ): the model {verdict}."
        )


def check_model(model: Dynamics, transitions: Transitions) -> ModelCheck:
    """How well a model's means and covariances describe transitions that it was not fitted to."""
    from scipy.special import chdtri

    data = Transitions(*transitions).checked()

    def errors(state: jax.Array, action: jax.Array, following: jax.Array, time: jax.Array) -> tuple[Any, Any]:
        mean, covariance = sigma.as_distribution(model(state, action, time), state, "The model")[:2]
        # A component without noise is allowed the rounding of a saved file.
        factor = sigma.root(sigma.as_matrix(covariance) + jnp.diag(1e-12 * (1 + mean**2)))
        white = jax.scipy.linalg.solve_triangular(factor, following - mean, lower=True)
        return (following - mean) / jnp.linalg.norm(factor, axis=1), white @ white

    with jax.enable_x64(True):
        scores, distances = map(np.asarray, xla.jit(lambda rows: jax.lax.map(lambda row: errors(*row), rows))(data))
    if not np.isfinite(distances).all():
        raise InputError(f"The model is not finite, or is indefinite, at transition {np.isfinite(distances).argmin()}.")
    return ModelCheck(distances <= chdtri(scores.shape[1], 0.05), scores.mean(0), np.sqrt(np.mean(scores**2, 0)))
