"""A person's noise and bias, from corrections that they made while teaching a known wish."""

from typing import Any, NamedTuple

import jax
import numpy as np

from tutee.arrays import Array
from tutee.corrections.bayes import greedy_pushes
from tutee.corrections.humans import fixed_menus
from tutee.corrections.problem import Problem, compiled, in_chunks
from tutee.corrections.simulation import SimulatedTask
from tutee.errors import InputError

FEWEST = 3
MENUS = 8


class Calibration(NamedTuple):
    """In action limits, as the task's settings of the same names take them."""

    noise: float
    bias: tuple[float, ...]


@compiled
def _expected(problem: Problem, states: Array, wishes: Array) -> Any:
    menus = fixed_menus(problem, MENUS)
    return jax.lax.map(lambda row: greedy_pushes(problem, row[0], row[1][None], menus), (states, wishes))


def calibrate(task: SimulatedTask, states: Any, corrections: Any, wish: Any) -> Calibration:
    """Compare each correction with a greedy person's. ``wish`` is one row of weights, or one for each correction."""
    problem, (states, corrections) = task.problem, (np.array(rows, np.float32) for rows in (states, corrections))
    count, wishes = len(corrections), np.array(wish, np.float32)
    if count < FEWEST:
        raise InputError(f"Fitting a person needs at least {FEWEST} corrections, not {count}.")
    shapes = (count, problem.size), (count, len(problem.limit)), (count, len(problem.names))
    if (states.shape, corrections.shape) != shapes[:2] or wishes.shape not in (shapes[2], shapes[2][1:]):
        raise InputError(f"Fitting a person needs states, corrections and wishes of the shapes {shapes}.")
    if not all(np.isfinite(rows).all() for rows in (states, corrections, wishes)):
        raise InputError("A state, correction or wish is not finite.")
    mean, variance = in_chunks(lambda *rows: _expected(problem, *rows), states, np.broadcast_to(wishes, shapes[2]))
    residuals = corrections / problem.limit - mean[:, 0]
    # A greedy person's own pushes vary, since they choose among random ones; that part is not noise.
    noise = np.sqrt(max(residuals.var(axis=0, ddof=1).mean() - (1 + 1 / MENUS) * variance.mean(), 0.0))
    return Calibration(float(noise), tuple(residuals.mean(axis=0).tolist()))
