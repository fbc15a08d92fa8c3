"""The local searches behind a plan. Each seeks the least cost whose tightened margins are at least their backoff."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.foresight.compiled import Compiled
from tutee.foresight.engine import Engine, Situation
from tutee.foresight.problem import Forecast

RESTARTS, STRETCHES, TOLERANCE = 3, 10, 1e-5
Function = Callable[[Array], Array]


def solve(code: Engine, at: Situation, backoff: Array, tightening: Array) -> Array:
    """A local optimum, or else the point that came nearest to being feasible."""

    def remembered(function: Callable[[Situation, Array], Array], count: int) -> Function:
        last = functools.lru_cache(count)(lambda raw: function(at._replace(vector=np.frombuffer(raw)), tightening))
        return lambda vector: last(vector.tobytes())

    # COBYQA asks again for points that it has seen.
    objective, random = remembered(code.objective, 256), np.random.default_rng(0)
    offsets = np.append(0, backoff)
    start, low, high = np.asarray(at.vector), code.layout.low, code.layout.high

    def value(vector: Array) -> Array:
        return np.asarray(objective(vector) - offsets)

    if isinstance(code, Compiled):
        search, units = _by_gradient(value, remembered(code.slopes, 1), start, low, high), np.ones(start.size)
    else:
        condensed, units = _pooled_margins(code.predict(at)), code.layout.units
        search = _by_trust_region(lambda vector: condensed(value(vector)), units, low, high)
    tried: list[tuple[float, Array]] = []
    for attempt in range(RESTARTS + 1):
        # A start that is symmetric about an obstacle has no gradient to either side.
        shaken = np.clip(start + 0.3 * attempt * units * random.normal(size=start.size), low, high)
        point = np.clip(search(shaken), low, high)
        missing = np.maximum(-value(point)[1:], 0).sum() if np.isfinite(value(point)).all() else np.inf
        tried.append((missing, point))
        if missing < TOLERANCE:
            break
    return min(tried, key=lambda one: one[0])[1]


def _by_gradient(value: Function, slope: Function, start: Array, low: Array, high: Array) -> Function:
    """SLSQP, from a starting vector. ``value`` gives the cost and then the margins, and ``slope`` their Jacobian."""
    from scipy.optimize import Bounds, minimize

    # SLSQP starts from a unit Hessian, and its tolerance is absolute. It shortens a step that is too long at once,
    # but takes dozens to learn that they are too short. So where bounds catch a long one, the cost is scaled up.
    boost = 30 if np.isfinite(high - low).all() else 1
    scale = 15 * boost / max(abs(value(start)[0]), float(np.abs(slope(start)[0]).max()), 1e-12)
    # The one tolerance also covers the margins, which are scaled so that they are held to half of TOLERANCE.
    tolerance = 2e-5 * boost
    weight = 2 * tolerance / TOLERANCE
    rows = {"type": "ineq", "fun": lambda x: weight * value(x)[1:], "jac": lambda x: weight * slope(x)[1:]}
    settings: Any = {
        "method": "SLSQP",
        "jac": lambda vector: scale * slope(vector)[0],
        "options": {"maxiter": 300, "ftol": tolerance},
        "bounds": Bounds(low, high),
        "constraints": [rows] * (len(value(start)) > 1),
    }

    def cost(vector: Array) -> float:
        return float(scale * value(vector)[0])

    return lambda first: minimize(cost, first, **settings).x


def _pooled_margins(forecast: Forecast) -> Function:
    """From the cost and the margins to the cost and the least margin in each stretch of time, all free of units.

    COBYQA's own work grows with the cube of the number of constraints, and it slights those in small units.
    """
    starts, sizes, end = [0], [abs(float(forecast.cost)) or 1.0], 1
    for margins, spread in zip(forecast.margins, forecast.deviations, strict=True):
        count = min(margins.size, STRETCHES)
        starts += [end + index * margins.size // count for index in range(count)]
        sizes += [max(float(spread.max()), 0.05 * float(np.abs(margins).max()))] * count
        end += margins.size
    return lambda values: np.minimum.reduceat(values, starts) / sizes


def _by_trust_region(value: Function, units: Array, low: Array, high: Array) -> Function:
    """COBYQA, in the parameters' own units. Saturating servos, friction and contacts make a simulation rough at small
    scales, where slopes mislead. This fits quadratics over a region that starts wide.
    """
    from scipy.optimize import Bounds, NonlinearConstraint, minimize

    def cost(scaled: Array) -> float:
        return float(value(scaled * units)[0])

    def search(first: Array) -> Array:
        rows = NonlinearConstraint(lambda scaled: value(scaled * units)[1:], 0, np.inf)
        settings: Any = {
            "method": "COBYQA",
            "options": {"initial_tr_radius": 0.5, "final_tr_radius": 5e-3, "maxfev": 40 * (len(first) + 1)},
            "bounds": Bounds(low / units, high / units),
            "constraints": [rows] * (len(value(first)) > 1),
        }
        return np.asarray(minimize(cost, first / units, **settings).x * units)

    return search
