"""Small linear and quadratic programmes, solved exactly by pivoting, with exact gradients and a verdict.

The search for the active rows runs without gradients. Only the optimality conditions at its answer are
differentiated.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

FAR = 1e6
"""Stands for an infinite bound, so that a margin is always finite."""


def _tolerance(like: jax.Array) -> float:
    return 1e-11 if like.dtype == np.float64 else 2e-6


def _pivot(table: jax.Array, row: jax.Array, column: jax.Array) -> jax.Array:
    """Exchange one dependent variable of y = Tx for an independent one."""
    in_row, in_column = (jnp.arange(table.shape[0]) == row)[:, None], jnp.arange(table.shape[1]) == column
    across, down = table[row], table[:, column][:, None]
    ratios = jnp.where(in_column, 1, -across) / table[row, column]
    return jnp.where(in_row, ratios, jnp.where(in_column, 0, table) + down * ratios)


def _smallest(values: jax.Array) -> tuple[jax.Array, jax.Array]:
    least = values.min()
    return least, jnp.where(values == least, np.arange(len(values)), len(values) - 1).min()


def best_margin(rows: jax.Array, offsets: jax.Array, low: jax.Array, high: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The largest minᵢ (rowsᵢ · u + offsetsᵢ) over the box, by the simplex method, and the u that attains it.

    The margin is evaluated at that u, so it never overstates. Its gradient comes from the multipliers.
    """
    count, size = rows.shape
    fixed, origin, dtype = stop_gradient(rows), jnp.clip(0, low, high), rows.dtype
    values = fixed @ origin + stop_gradient(offsets)
    scale = jnp.maximum(jnp.abs(fixed).max(), 1e-30)
    # The variables are the rise and the fall of u from the origin, and the gain in margin. All are at least 0.
    room = jnp.minimum(jnp.concatenate([high - origin, origin - low]), FAR)
    width, height = 2 * size + 1, count + 2 * size
    table = jnp.block(
        [
            [fixed / scale, -fixed / scale, -jnp.ones((count, 1)), (values - values.min())[:, None] / scale],
            [-jnp.eye(2 * size, width), room[:, None]],
            [jnp.eye(1, width + 1, width - 1)],
        ]
    ).astype(dtype)
    tolerance = _tolerance(table)

    def improvable(search: tuple[jax.Array, ...]) -> jax.Array:
        return (search[0][-1, :-1].max() > tolerance) & (search[3] < 5 * height)

    def improve(search: Any) -> Any:
        table, free, basic, turn = search
        # Taking the first variable that helps (Bland's rule) avoids cycling.
        column = _smallest(jnp.where(table[-1, :-1] > tolerance, free, width + height))[1]
        down = table[:-1, column]
        row = _smallest(jnp.where(down < -tolerance, jnp.maximum(table[:-1, -1], 0) / -down, jnp.inf))[1]
        swapped = jnp.where(np.arange(width) == column, basic[row], free)
        return _pivot(table, row, column), swapped, jnp.where(np.arange(height) == row, free[column], basic), turn + 1

    first = table, jnp.arange(width), width + jnp.arange(height), jnp.zeros((), int)
    table, free, basic, _ = jax.lax.while_loop(improvable, improve, first)
    moves = jnp.where(basic == np.arange(2 * size)[:, None], table[:-1, -1], 0).sum(1)
    safest = jnp.clip(origin + moves[:size] - moves[size:], low, high)
    multipliers = jnp.where(free == width + np.arange(count)[:, None], -table[-1, :-1], 0).sum(1)
    reached = (rows * safest).sum(1) + offsets
    return stop_gradient(reached.min()) + (multipliers * (reached - stop_gradient(reached))).sum(), safest


class _Search(NamedTuple):
    """``values`` holds the multiplier of each active row and the slack of each other."""

    table: jax.Array
    values: jax.Array
    active: jax.Array
    entering: jax.Array
    gathered: jax.Array
    turns: jax.Array


def unit_rows(rows: jax.Array, bounds: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same inequalities rows · z ≥ bounds, with rows of length 1 or 0, and no bound of −∞."""
    lengths = jnp.sqrt(stop_gradient(rows**2).sum(1))
    lengths = jnp.where(lengths > 0, lengths, 1)
    return rows / lengths[:, None], jnp.maximum(bounds / lengths, -1e30)


def least_norm(rows: jax.Array, bounds: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The shortest z with rows · z ≥ bounds, by Goldfarb and Idnani's dual method, and whether it was found.

    Rows may be absent, zero or repeated, and bounds may be −∞.
    """
    count, size = rows.shape
    if not count:
        return jnp.zeros_like(rows, shape=size), jnp.array(True)
    rows, bounds = unit_rows(rows, bounds)
    fixed, needed, index = stop_gradient(rows), stop_gradient(bounds), np.arange(count)
    tolerance = _tolerance(fixed)
    allowance = tolerance * (1 + jnp.abs(needed))

    def slacks(search: _Search) -> jax.Array:
        return jnp.where(search.active, jnp.inf, search.values + allowance)

    def improve(search: _Search) -> _Search:
        table, values, active = search[:3]
        entering = jnp.where(search.entering < 0, _smallest(slacks(search))[1], search.entering)
        rates = table[:, entering]
        # The entering row's multiplier grows until that row holds, or until another's multiplier falls to zero.
        limited = jnp.where(index == entering, rates > tolerance, active & (rates < -tolerance))
        step, row = _smallest(jnp.where(limited, jnp.abs(values / rates), jnp.inf))
        joins, gathered = row == entering, search.gathered + step
        values = jnp.where(index == row, jnp.where(joins, gathered, 0), values + step * rates)
        turns = jnp.where(jnp.isfinite(step), search.turns - 1, 0)
        left = jnp.where(joins, -1, entering), jnp.where(joins, 0, gathered)
        return _Search(_pivot(table, row, row), values, active ^ (index == row), *left, turns)

    gram, zero = (fixed[:, None] * fixed).sum(2), jnp.zeros((), rows.dtype)
    first = _Search(gram, -needed, jnp.zeros(count, bool), jnp.array(-1, int), zero, jnp.array(5 * count, int))
    found = jax.lax.while_loop(lambda search: (slacks(search).min() < 0) & (search.turns > 0), improve, first)
    sound = found.active & (found.turns > 0)
    inverse, multipliers = jnp.where(sound & sound[:, None], found.table, 0), jnp.where(sound, found.values, 0)
    # One Newton step on the optimality conditions removes rounding, and carries the exact gradient.
    point = (multipliers[:, None] * rows).sum(0)
    shortfall = jnp.where(sound, bounds - (rows * point).sum(1), 0)
    point = point + ((inverse * shortfall).sum(1)[:, None] * fixed).sum(0)
    slack = (fixed * stop_gradient(point)).sum(1) - needed
    return point, (found.turns > 0) & (slack >= -100 * (allowance + tolerance * jnp.abs(point).max())).all()
