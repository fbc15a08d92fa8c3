"""How distillation and RCAN both descend their losses."""

import functools
import math

import jax.numpy as jnp

from tutee.arrays import Tensor
from tutee.policy import adam

WARM_UP = 0.03
"""The share of a run over which the learning rate rises."""

minimise = functools.partial(adam.minimise, norm=1.0, b2=0.99)


def schedule(peak: float, rounds_done: int, rounds: int) -> float:
    """The learning rate of the next round: a short rise, then half a cosine down to zero."""
    share = (rounds_done + 0.5) / rounds
    return peak * min(share / WARM_UP, 1.0) * (1 + math.cos(math.pi * share)) / 2


def smooth_absolute(error: Tensor) -> Tensor:
    """Like the absolute error, so that the few frames with a hidden goal do not blur the rest; but smooth at zero."""
    return jnp.sqrt(jnp.square(error) + 0.05**2) - 0.05
