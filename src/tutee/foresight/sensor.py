"""A noisy sensor in the loop. The belief covers the state x and the sensor's error v, and the policy sees x + v."""

from typing import Any

import jax
import jax.numpy as jnp

from tutee.foresight import sigma
from tutee.foresight.prediction import Prediction
from tutee.foresight.sigma import Distribution


def first(measured: Distribution, noise: jax.Array) -> Distribution:
    """The first (x, v). The measurement x + v is the one in hand, so x is uncertain by as much as v, and against it."""
    spread, noise = sigma.as_matrix(measured.covariance), sigma.as_matrix(noise)
    mean = jnp.append(measured.mean, jnp.zeros_like(measured.mean))
    return Distribution(mean, jnp.block([[spread + noise, -noise], [-noise, noise]]))


def following(state: Distribution, noise: jax.Array) -> Distribution:
    """The next (x, v), whose error is drawn afresh."""
    zeros, (own, sensors) = jnp.zeros_like(state.mean), (state.covariance, noise)
    if own.ndim == sensors.ndim == 1:
        covariance = jnp.append(own, sensors)
    else:
        covariance = jax.scipy.linalg.block_diag(sigma.as_matrix(own), sigma.as_matrix(sensors))
    shape = () if state.skewness is None else (jnp.append(state.skewness, zeros), jnp.append(state.kurtosis, zeros + 3))
    return Distribution(jnp.append(state.mean, zeros), covariance, *shape)


def of_state(both: Prediction, size: int) -> Prediction:
    """The prediction of x alone."""
    cut: dict[str, Any] = {name: getattr(both, name)[:, :size] for name in ("mean", "skewness", "kurtosis")}
    return both._replace(covariance=both.covariance[:, :size, :size], **cut)
