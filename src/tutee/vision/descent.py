"""Adam over a stack of minibatches, as distillation and RCAN both use it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))
WARM_UP = 0.03
"""The share of a run over which the rate rises."""


class Learner(NamedTuple):
    """Weights with their optimiser's state."""

    weights: Any
    optimiser: Any


@jax.jit
def learner(weights: Any) -> Learner:
    return Learner(weights, _ADAM.init(weights))


def schedule(peak: float, rounds_done: int, rounds: int) -> float:
    """The learning rate of the next round: a short rise, then half a cosine down to zero."""
    share = (rounds_done + 0.5) / rounds
    return peak * min(share / WARM_UP, 1.0) * (1 + math.cos(math.pi * share)) / 2


def smooth_absolute(error: Any) -> Any:
    """Like the absolute error, so that the few frames with a hidden goal do not blur the rest; but smooth at zero."""
    return jnp.sqrt(jnp.square(error) + 0.05**2) - 0.05


def descend(loss: Callable[[Any, Any], Any], start: Learner, batches: Any, rate: Any) -> tuple[Learner, Any]:
    """One step for each minibatch. ``loss(weights, batch)`` gives its value and named measures, whose means return."""

    def once(current: Learner, batch: Any) -> tuple[Learner, Any]:
        gradient, measures = jax.grad(loss, has_aux=True)(current.weights, batch)
        direction, optimiser = _ADAM.update(gradient, current.optimiser)
        return Learner(
            jax.tree.map(lambda old, step: old - rate * step, current.weights, direction), optimiser
        ), measures

    end, measures = jax.lax.scan(once, start, batches)
    return end, jax.tree.map(lambda values: values.mean(), measures)
