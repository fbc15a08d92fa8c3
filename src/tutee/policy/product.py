"""A layer's matrix product, with a gradient that is arranged for the CPU."""

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier

from tutee.arrays import Tensor


@jax.custom_vjp
def product(inputs: Tensor, weight: Tensor) -> Tensor:
    """``inputs @ weight``, for reverse-mode differentiation only."""
    return inputs @ weight


def _backward(kept: tuple[Tensor, Tensor], change: Tensor) -> tuple[Tensor, Tensor]:
    # XLA multiplies by a transposed left side at a third of its usual speed, so the narrower side is copied first.
    inputs, weight = kept
    left, right = inputs.reshape(-1, weight.shape[0]), change.reshape(-1, weight.shape[1])
    if weight.shape[0] <= weight.shape[1]:
        return change @ weight.T, optimization_barrier(left.T) @ right
    return change @ weight.T, optimization_barrier(optimization_barrier(right.T) @ left).T


product.defvjp(lambda inputs, weight: (inputs @ weight, (inputs, weight)), _backward)


class _ForLosses:
    """``jax.numpy``, whose dense layers multiply by :func:`product`."""

    dense_product = staticmethod(product)

    def __getattr__(self, name: str) -> Tensor:
        return getattr(jnp, name)


FOR_LOSSES = _ForLosses()
"""The namespace ``xp`` in which to apply a network that is being differentiated."""
