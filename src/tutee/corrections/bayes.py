"""A Bayes filter over the direction of θ*: the limit of what can be learned from a greedy person with one wish.

Each direction predicts a push. The person's noise is summed over a few levels, and their bias, a constant
Gaussian offset, is integrated in closed form.
"""

import warnings
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from tutee.corrections.humans import best
from tutee.corrections.population import BIAS_DEVIATIONS
from tutee.corrections.prior import direction
from tutee.corrections.problem import Problem, vector
from tutee.corrections.rules import Belief, Rule, RuleMethod
from tutee.errors import InputError
from tutee.settings import setting

NOISES = (0.05, 0.15, 0.25, 0.4, 0.55)
DIRECTIONS = {1: 2, 2: 120, 3: 400, 4: 1000}
"""How many directions are tracked, by the number of features."""
FLOOR = 0.1
"""The least deviation of a predicted push, in action limits: the directions are a finite set."""


def greedy_pushes(problem: Problem, state: jax.Array, wishes: jax.Array, menus: jax.Array) -> tuple[Any, Any]:
    """The mean and variance of a greedy person's push for each wish, in action limits, over the numbered menus."""

    def choose(menu: jax.Array) -> jax.Array:
        actions, gains = problem.task.choices(state, jax.random.fold_in(jax.random.key(0), menu))
        return best(wishes @ vector(gains), actions) / problem.limit

    pushes = jax.vmap(choose)(menus)
    return pushes.mean(axis=0), pushes.var(axis=0, ddof=len(menus) > 1)


class BayesRule(Rule):
    name = "bayes"
    together = 2

    def memory(self, problem: Problem) -> Any:
        return np.zeros((3, len(self.arrays["noises"]), len(problem.limit), len(self.arrays["wishes"])), np.float32)

    def step(self, problem: Problem, belief: Belief, state: jax.Array, action: jax.Array) -> Belief:
        arrays = self.arrays
        mean, variance = greedy_pushes(problem, state, arrays["wishes"], arrays["menus"])
        residual = (action / problem.limit - arrays["bias"] - arrays["strength"] * mean).T
        variance = 1.25 * variance.T + FLOOR**2 + arrays["noises"][:, None, None] ** 2
        sums = belief.memory + jnp.stack(
            [1 / variance, residual / variance, residual**2 / variance + jnp.log(variance)]
        )
        spread = arrays["bias deviations"][:, None, None, None] ** 2
        misfit = sums[2] - spread * sums[1] ** 2 / (1 + spread * sums[0]) + jnp.log1p(spread * sums[0])
        evidence = jax.nn.logsumexp(-0.5 * misfit.sum(axis=2), axis=(0, 1))
        return Belief(jax.nn.softmax(evidence + arrays["log shares"]) @ arrays["wishes"], sums)


class Bayes(RuleMethod):
    """The posterior mean of θ*, which is what minimises the expected regret."""

    directions: int | None = setting(None, "directions of θ (default: 120 to 1,000, by its size)", low=2, high=20_000)
    menus: int = setting(4, "sets of candidate pushes over which each prediction is averaged", low=1, high=64)
    population: Literal["broad", "matched"] = setting(
        "broad", "infer the person's noise and bias, or take those of the task as known"
    )
    off_prior: float = setting(0.5, "chance that the wish is uniform, not from the prior", low=0, high=1)

    def rule(self, problem: Problem) -> Rule:
        count, person = len(problem.names), problem.task.person()
        if count not in DIRECTIONS:
            raise InputError(f"The Bayes filter handles up to {max(DIRECTIONS)} features, not {count}. Use recurrent.")
        wishes, shares = self._cells(problem, self.directions or DIRECTIONS[count])
        is_matched = self.population == "matched"
        arrays = {
            "wishes": wishes,
            "log shares": np.log(shares),
            "noises": [person.noise] if is_matched else NOISES,
            "bias deviations": [0.0] if is_matched else BIAS_DEVIATIONS,
            "bias": person.bias,
            "strength": person.strength,
        }
        floats = {name: np.array(values, np.float32) for name, values in arrays.items()}
        return BayesRule(floats | {"menus": np.arange(self.menus, dtype=np.int32)})

    def _cells(self, problem: Problem, count: int) -> tuple[Any, Any]:
        """Cluster a sample of wishes by direction: the mean wish of each cluster, and its probability."""
        from scipy.cluster.vq import kmeans2

        prior, keys = problem.prior, jax.random.split(jax.random.key(0), max(20_000, 10 * count))
        sample = np.concatenate(jax.jit(jax.vmap(lambda key: (prior.uniform(key), prior.sample(key))))(keys))
        off_prior = 1.0 if problem.task.prior == "uniform" else self.off_prior
        weights = np.repeat([off_prior, 1 - off_prior], len(keys))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "One of the clusters is empty")
            labels = kmeans2(direction(sample), direction(sample[:count]), iter=5, minit="matrix")[1]
        shares = np.bincount(labels, weights)
        totals = np.array([np.bincount(labels, weights * column) for column in sample.T]).T
        return totals[shares > 0] / shares[shares > 0, None], shares[shares > 0] / shares.sum()
