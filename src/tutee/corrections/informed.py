"""A Bayes filter that knows a fallible human: how they plan and choose, their noise and bias, and how often they err.

It shows how much any rule could learn from such a person. With a the push that they intend and u the one seen,

    p(u | θ) = ∫ N(u; a) [(1 − w) p(a | θ) + w/2 p(−a | θ) + w/2 p(a)] da

where w is their share of mistakes, and p(a | θ) the chance that their softmax picks a from a menu that holds it.
"""

from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri

from tutee.arrays import Array, Tensor
from tutee.corrections.definition import Definition
from tutee.corrections.humans import appraise
from tutee.corrections.problem import Problem
from tutee.corrections.rules import Rule

POINTS = 32
"""Intended pushes over which the integral is taken."""
LEAST_NOISE, LEAST_TEMPERATURE = 0.05, 0.02
"""A finite set of directions cannot explain a sharper person."""


class InformedRule(Rule):
    name = "informed"
    together = 1

    @classmethod
    def knowing(cls, problem: Problem, task: Definition, wishes: Array, shares: Array) -> Self:
        """The filter for the human of ``task``, over ``wishes`` whose probabilities are ``shares``."""
        from scipy.stats.qmc import Halton

        rng, axes = np.random.default_rng(0), len(problem.limit)
        person, habits, slips = task.person(), task.habits(), task.disturbance(rng, (10_000, axes))
        # Random points would favour some wishes, and by the same chance at every correction.
        spread = Halton(axes, seed=rng).random
        arrays = {
            "wishes": wishes,
            "log shares": np.log(shares),
            "menu": np.pad(problem.limit * (2 * spread(task.candidates) - 1), ((1, 0), (0, 0))),
            "points": spread(POINTS),
            "bias": person.bias + person.noise * slips.mean(axis=0),
            "noise": np.maximum(person.noise * slips.std(axis=0), LEAST_NOISE),
            "strength": person.strength,
            "temperature": max(person.temperature, LEAST_TEMPERATURE),
            "plan ahead": habits.plan_ahead,
            "wrong": habits.wrong,
        }
        return cls({name: np.array(values, np.float32) for name, values in arrays.items()})

    def memory(self, problem: Problem) -> Array:
        return np.zeros(len(self.arrays["wishes"]), np.float32)

    def step(
        self, problem: Problem, theta: Tensor, memory: Tensor, state: jax.Array, action: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        arrays = self.arrays
        intended = (action / problem.limit - arrays["bias"]) / arrays["strength"]
        chances = self._from_own_choices if problem.has_own_choices else self._from_any_push
        meant, opposite = chances(problem, state, intended, arrays["noise"] / arrays["strength"])
        memory += jnp.log((1 - arrays["wrong"]) * meant + arrays["wrong"] / 2 * (opposite + 1) + 1e-6)
        return jax.nn.softmax(memory + arrays["log shares"]) @ arrays["wishes"], memory

    def _scores(self, problem: Problem, state: jax.Array, menu: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The pushes that the person considers, and the score of each for each wish: (wishes, pushes)."""

        def worth(gains: Sequence[jax.Array]) -> jax.Array:
            return jnp.matmul(self.arrays["wishes"], jnp.stack(gains))

        actions, scores = appraise(problem, state, menu, worth, self.arrays["plan ahead"].astype(int))
        return actions, jnp.where(jnp.isfinite(scores), scores, -jnp.inf)

    def _odds(self, scores: jax.Array, most: jax.Array) -> jax.Array:
        """The softmax's numerators, where the best score is ``most``."""
        return jnp.exp(jnp.minimum((scores - most) / (self.arrays["temperature"] * jnp.maximum(most, 1e-12)), 30))

    def _from_any_push(self, problem: Problem, state: jax.Array, seen: jax.Array, noise: jax.Array) -> jax.Array:
        """For each wish, how much likelier it is than at random that they chose the push seen, and its opposite."""
        # The points follow the noise around the push, within the limit. A push far outside is as one just outside.
        seen = jnp.clip(seen, -1 - 3 * noise, 1 + 3 * noise)
        low, high = ndtr((-1 - seen) / noise), ndtr((1 - seen) / noise)
        near = problem.limit * (seen + noise * ndtri(low + (high - low) * self.arrays["points"]))
        _, scores = self._scores(problem, state, jnp.concatenate([near, -near, self.arrays["menu"]]))
        own, rivals = scores[:, : 2 * len(near)], scores[:, 2 * len(near) :]
        most = rivals.max(axis=1, keepdims=True)
        odds = self._odds(own, most)
        chances = odds / (odds + self._odds(rivals, most).sum(axis=1, keepdims=True))
        return rivals.shape[1] * chances.reshape(len(chances), 2, -1).mean(axis=2).T

    def _from_own_choices(self, problem: Problem, state: jax.Array, seen: jax.Array, noise: jax.Array) -> jax.Array:
        """The same, where the task lists the pushes that a person can intend."""
        actions, scores = self._scores(problem, state, self.arrays["menu"])
        odds = self._odds(scores, jnp.maximum(scores.max(axis=1, keepdims=True), 0))
        misfits = jnp.square((seen - jnp.stack([actions, -actions]) / problem.limit) / noise).sum(axis=2) / 2
        nearness = jnp.exp(jnp.minimum(misfits[0].min() - misfits, 30))
        return nearness @ odds.T / (jnp.maximum(odds.sum(axis=1), 1e-30) * nearness[0].mean())
