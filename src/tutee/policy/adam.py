"""Adam, as every method uses it. The rate is an argument of each step, so that a schedule compiles nothing."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax

from tutee.arrays import Tensor, Tree


class Adam(NamedTuple):
    """Weights with their optimiser's state."""

    weights: Tree
    moments: Tree


def start(weights: Tree) -> Adam:
    """In NumPy, so that nothing is compiled to make it."""
    first, second = (jax.tree.map(np.zeros_like, weights) for _ in range(2))
    return Adam(weights, optax.ScaleByAdamState(np.zeros((), np.int32), first, second))


def descend(state: Adam, gradient: Tree, rate: Tensor, norm: Tensor = None, **options: float) -> Adam:
    """One step, with the gradient's length held to ``norm``. ``options`` go to ``optax.scale_by_adam``."""
    if norm is not None:
        gradient, _ = optax.clip_by_global_norm(norm).update(gradient, optax.EmptyState())
    direction, moments = optax.scale_by_adam(**options).update(gradient, state.moments)
    return Adam(jax.tree.map(lambda old, step: old - rate * step, state.weights, direction), moments)


def minimise(
    loss: Callable[[Tree, Tree], tuple[Tensor, Tree]],
    state: Adam,
    batches: Tree,
    rate: Tensor,
    norm: Tensor = None,
    **options: float,
) -> tuple[Adam, Tree]:
    """One step for each of the stacked batches. ``loss(weights, batch)`` gives its value, and measures to average."""

    def once(current: Adam, batch: Tree) -> tuple[Adam, Tree]:
        gradient, measures = jax.grad(loss, has_aux=True)(current.weights, batch)
        return descend(current, gradient, rate, norm, **options), measures

    end, measures = jax.lax.scan(once, state, batches)
    return end, jax.tree.map(lambda values: values.mean(), measures)


def follow(average: Tree, weights: Tree, rate: Tensor) -> Tree:
    """Move a running average of weights towards the newest."""
    return jax.tree.map(lambda old, new: old + rate * (new - old), average, weights)
