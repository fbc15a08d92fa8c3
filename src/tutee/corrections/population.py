"""The simulated people that the recurrent rule learns from: many kinds, most of them unlike the task's own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tutee.corrections.humans import Person
from tutee.corrections.problem import Problem

NOISIEST = 0.6
BIAS_DEVIATIONS = (0.0, 0.25, 0.5)


class Population(NamedTuple):
    """Shares of people. With ``matched``, all have the task's own noise, bias and style."""

    matched: bool
    uniform: float
    changing: float
    varied: float
    sparing: float

    def person(self, problem: Problem, key: jax.Array) -> Person:
        own, axes = problem.task.person(), len(problem.limit)
        if self.matched:
            return Person(*map(jnp.asarray, own))
        draws = jax.random.uniform(key, (8 + 2 * axes,), minval=1e-6)
        style, heat, noise, bias, is_weak, weakness, sparing, effort = draws[:8]
        is_teaching, is_softmax = style < self.varied / 2, style > 1 - self.varied / 2
        is_sparing = sparing < self.sparing
        # A softmax choice is noisy already.
        unsteadiness = jnp.where(is_softmax, 0.3, 1.0)
        deviation = jnp.array(BIAS_DEVIATIONS)[(bias * len(BIAS_DEVIATIONS)).astype(int)]
        strength = jnp.where(is_weak < 0.6 * self.varied, 0.2 + 0.8 * weakness, 1.0)
        return Person(
            noise=unsteadiness * noise * max(NOISIEST, 1.2 * float(own.noise)),
            bias=own.bias + unsteadiness * deviation * jax.scipy.special.ndtri(draws[8 : 8 + axes]),
            strength=own.strength * strength * ~(is_sparing & (draws[8 + axes :] < 0.3)),
            teaching=1.0 * is_teaching,
            temperature=0.2 * heat * is_softmax,
            effort=1.5 * effort * is_sparing,
        )

    def wishes(self, problem: Problem, key: jax.Array, length: Any, is_long: Any) -> tuple[Any, Any, Any]:
        """A first wish, a later one, and the correction at which the later takes over, which may be never."""
        prior, keys = problem.prior, jax.random.split(key, 3)
        off_prior, changes, when = jax.random.uniform(keys[0], (3,))
        is_uniform = off_prior < (1.0 if problem.task.prior == "uniform" else self.uniform)
        first = jnp.where(is_uniform, prior.uniform(keys[1]), prior.sample(keys[1]))
        later = jnp.where(is_uniform, prior.uniform(keys[2]), prior.other(keys[2], first))
        # Over dozens of corrections a change of mind is the rule, not the exception.
        share = 1 - (1 - self.changing) ** jnp.where(is_long, 10, 1)
        return first, later, jnp.where(changes < share, 1 + jnp.floor(when * (length - 1)), length)
