"""Weights with their Adam state, which starts in NumPy so that nothing is compiled to make it."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax


class Adam(NamedTuple):
    weights: Any
    moments: Any


def start(weights: Any) -> Adam:
    first, second = (jax.tree.map(np.zeros_like, weights) for _ in range(2))
    return Adam(weights, optax.ScaleByAdamState(np.zeros((), np.int32), first, second))


def descend(state: Adam, gradient: Any, rate: Any) -> Adam:
    direction, moments = optax.scale_by_adam().update(gradient, state.moments)
    return Adam(jax.tree.map(lambda old, step: old - rate * step, state.weights, direction), moments)


def follow(average: Any, weights: Any, rate: Any) -> Any:
    """Move a running average of weights towards the newest."""
    return jax.tree.map(lambda old, new: old + rate * (new - old), average, weights)
