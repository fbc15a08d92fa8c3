"""A Bayes filter over the direction of θ*: the limit of what can be learned from a greedy person with one wish.

Each direction predicts a push. The person's noise is summed over a few levels, and their bias, a constant
Gaussian offset, is integrated in closed form.
"""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.corrections.humans import best, fixed_menus
from tutee.corrections.informed import InformedRule
from tutee.corrections.population import BIAS_DEVIATIONS
from tutee.corrections.prior import direction
from tutee.corrections.problem import Problem
from tutee.corrections.rules import Formula, Rule
from tutee.errors import InputError
from tutee.settings import setting

NOISES = (0.05, 0.15, 0.25, 0.4, 0.55)
RESOLUTIONS = {1: (2, 4), 2: (120, 4), 3: (400, 4), 4: (800, 2)}
"""By the number of features: how many directions are tracked, and over how many menus each predicts a push."""
FLOOR = 0.1
"""The least deviation of a predicted push, in action limits: the directions are a finite set."""


def greedy_pushes(problem: Problem, state: jax.Array, wishes: jax.Array, menus: Any) -> tuple[Any, Any]:
    """The mean and variance over the menus of a greedy person's push for each wish, in action limits."""

    def choose(menu: jax.Array) -> jax.Array:
        actions, gains = problem.considered(state, menu)
        # Written as a matrix product, every score would go through memory.
        scores = sum(weights[:, None] * gain for weights, gain in zip(wishes.T, gains, strict=True))
        return best(jnp.asarray(scores), actions) / problem.limit

    pushes = jax.vmap(choose)(menus)
    return pushes.mean(axis=0), pushes.var(axis=0, ddof=1)


class BayesRule(Rule):
    name = "bayes"
    together = 2

    def memory(self, problem: Problem) -> Any:
        return np.zeros((3, len(NOISES), len(problem.limit), len(self.arrays["wishes"])), np.float32)

    def step(self, problem: Problem, theta: Any, memory: Any, state: jax.Array, action: jax.Array) -> tuple[Any, Any]:
        arrays = self.arrays
        mean, variance = greedy_pushes(problem, state, arrays["wishes"], arrays["menus"])
        residual = (action / problem.limit - arrays["bias"] - arrays["strength"] * mean).T
        variance = 1.25 * variance.T + FLOOR**2 + jnp.array(NOISES)[:, None, None] ** 2
        sums = memory + jnp.stack([1 / variance, residual / variance, residual**2 / variance + jnp.log(variance)])
        spread = jnp.array(BIAS_DEVIATIONS)[:, None, None, None] ** 2
        misfit = sums[2] - spread * sums[1] ** 2 / (1 + spread * sums[0]) + jnp.log1p(spread * sums[0])
        evidence = jax.nn.logsumexp(-0.5 * misfit.sum(axis=2), axis=(0, 1))
        return jax.nn.softmax(evidence + arrays["log shares"]) @ arrays["wishes"], sums


class Bayes(Formula):
    """The posterior mean of θ*, which is what minimises the expected regret.

    If the task's human is fallible, the filter is told all about them. Otherwise it expects a greedy human.
    """

    directions: int | None = setting(None, "directions of θ (default: 120 to 800, by its size)", low=2, high=20_000)
    off_prior: float = setting(0.5, "chance that the wish is uniform, not from the prior", low=0, high=1)

    def rule(self, problem: Problem) -> Rule:
        if problem.task.human == "fallible":
            return self.informed(problem)
        (wishes, shares), person = self._cells(problem), problem.task.person()
        arrays = {
            "wishes": wishes,
            "log shares": np.log(shares),
            "bias": person.bias,
            "strength": person.strength,
            "menus": fixed_menus(problem, RESOLUTIONS[len(problem.names)][1]),
        }
        return BayesRule({name: np.array(values, np.float32) for name, values in arrays.items()})

    def informed(self, problem: Problem) -> Rule:
        """The filter that knows the task's human, as they would be if they were fallible."""
        return InformedRule.knowing(problem, problem.task.replace({"human": "fallible"}), *self._cells(problem))

    def _cells(self, problem: Problem) -> tuple[Array, Array]:
        """Cluster a sample of wishes by direction: the mean wish of each cluster, and its probability."""
        from scipy.cluster.vq import kmeans2

        if (features := len(problem.names)) not in RESOLUTIONS:
            raise InputError(
                f"The Bayes filter handles up to {max(RESOLUTIONS)} features, not {features}. Use recurrent."
            )
        count = self.directions or RESOLUTIONS[features][0]
        rng, size = np.random.default_rng(0), max(20_000, 10 * count)
        sample = np.concatenate([problem.prior.uniform(rng, size), problem.prior.sample(rng, size)])
        off_prior = 1.0 if problem.task.prior == "uniform" else self.off_prior
        weights = np.repeat([off_prior, 1 - off_prior], size)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "One of the clusters is empty")
            labels = kmeans2(direction(sample), direction(sample[:count]), iter=5, minit="matrix")[1]
        shares = np.bincount(labels, weights)
        totals = np.array([np.bincount(labels, weights * column) for column in sample.T]).T
        return totals[shares > 0] / shares[shares > 0, None], shares[shares > 0] / shares.sum()
