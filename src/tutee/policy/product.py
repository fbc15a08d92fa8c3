"""A layer's matrix product, with a gradient that is arranged for the CPU."""

from typing import Any

import jax
from jax.lax import optimization_barrier


@jax.custom_vjp
def product(inputs: Any, weight: Any) -> Any:
    """``inputs @ weight``, for reverse-mode differentiation only."""
    return inputs @ weight


def _backward(kept: tuple[Any, Any], change: Any) -> tuple[Any, Any]:
    # XLA multiplies by a transposed left side at a third of its usual speed, so the narrower side is copied first.
    inputs, weight = kept
    left, right = inputs.reshape(-1, weight.shape[0]), change.reshape(-1, weight.shape[1])
    if weight.shape[0] <= weight.shape[1]:
        return change @ weight.T, optimization_barrier(left.T) @ right
    return change @ weight.T, optimization_barrier(optimization_barrier(right.T) @ left).T


product.defvjp(lambda inputs, weight: (inputs @ weight, (inputs, weight)), _backward)
