"""Trajectories that maximise Σ θ·φ, by projected ascent on their steps from five starts."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.corrections.prior import direction
from tutee.corrections.problem import Problem, compiled, in_chunks, slopes

ITERATIONS = 40


def _plan(problem: Problem, start: Any, theta: Any) -> jax.Array:
    task, theta = problem.task, direction(theta, jnp)
    stride = task.stride * problem.limit

    def follow(steps: jax.Array) -> jax.Array:
        def advance(state: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
            following = problem.advance(state, stride * step)
            return following, following

        return jax.lax.scan(advance, start, steps)[1]

    def ascend(carried: Any, rate: jax.Array) -> Any:
        steps, mean, square = carried
        states, pull_back = jax.vjp(follow, steps)
        (slope,) = pull_back(jax.vmap(lambda state: theta @ slopes(problem.features, state))(states))
        mean, square = 0.6 * mean + 0.4 * slope, 0.8 * square + 0.2 * slope**2
        return (jnp.clip(steps + rate * mean / (jnp.sqrt(square) + 1e-7), -1, 1), mean, square), None

    def improve(heading: jax.Array) -> jax.Array:
        steps = jnp.tile(heading, (task.waypoints - 1, 1))
        rates = 0.6 * (1 - jnp.arange(ITERATIONS) / ITERATIONS) ** 2
        return follow(jax.lax.scan(ascend, (steps, 0 * steps, 0 * steps), rates)[0][0])

    paths = jax.vmap(improve)(jnp.asarray(_headings(len(stride))))
    values = jax.vmap(lambda path: _totals(problem, path) @ theta)(paths)
    # The first start stands still, and so wins where there is nothing to gain.
    return jnp.concatenate([start[None], paths[jnp.argmax(values)]])


def _headings(axes: int) -> Array:
    """Standing still, and straight lines to each corner of the first two axes."""
    corners = np.array(list(itertools.product((1, -1), repeat=min(axes, 2))), np.float32)
    return np.pad(corners, ((1, 0), (0, axes - corners.shape[1])))


def _totals(problem: Problem, path: jax.Array) -> jax.Array:
    return jax.vmap(problem.features)(path).sum(axis=0)


plan = compiled(_plan)


@compiled
def _plans(problem: Problem, starts: Array, thetas: Array) -> Any:
    return jax.lax.map(lambda pair: _plan(problem, *pair), (starts, thetas), batch_size=50)


@compiled
def _values(problem: Problem, paths: Array, wishes: Array) -> Any:
    return jax.vmap(lambda path, wish: _totals(problem, path) @ wish)(paths, wishes)


def plans(problem: Problem, starts: Array, thetas: Array) -> Array:
    """A plan for each row, (rows, waypoints, state)."""
    pairs, places = np.unique(np.hstack([starts, thetas]).astype(np.float32), axis=0, return_inverse=True)
    found = in_chunks(lambda rows: _plans(problem, rows[:, : problem.size], rows[:, problem.size :]), pairs)
    return np.asarray(found)[places]


def shortfall(problem: Problem, ideal: Array, planned: Array, wishes: Array) -> Array:
    """How much less each planned path is worth than the ideal one, under the wish. It may be negative."""
    wanted, got = (in_chunks(lambda *rows: _values(problem, *rows), paths, wishes) for paths in (ideal, planned))
    return np.asarray(wanted - got)


def stakes(problem: Problem, start: Any, theta: Any, wish: Any) -> Array:
    """One estimate's regret, and the regret of standing still."""
    ideal, planned = (np.asarray(plan(problem, start, weights)) for weights in (wish, theta))
    paths = np.array([ideal, planned, np.broadcast_to(start, ideal.shape)])
    values = np.asarray(_values(problem, paths, np.array([wish] * 3)))
    return np.asarray(np.maximum(values[0] - values[1:], 0))
