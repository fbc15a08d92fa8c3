"""Chance-constrained trajectory optimisation, tightened until the audit agrees."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array
from tutee.errors import InputError, RunError
from tutee.foresight import auditing
from tutee.foresight.auditing import Audit
from tutee.foresight.constraints import Chance, Expected
from tutee.foresight.parameters import Layout
from tutee.foresight.predictors import Predictor, as_key
from tutee.foresight.problem import Problem, predict

ROUNDS, RESTARTS = 8, 3


class Plan(NamedTuple):
    """A plan that has passed its audit.

    Attributes:
        parameters: the policy's; for :func:`open_loop`, the actions.
        cost: the predicted cost of a step.
        tightenings: how often the constraints had to be tightened.
    """

    parameters: Any
    cost: float
    audit: Audit
    tightenings: int


def open_loop(period: float = 1.0) -> Callable[[Any, Any, Any], jax.Array]:
    """The policy whose parameters are its actions, a row for each step from time 0. The last is held."""

    def policy(actions: Any, state: Any, time: Any) -> jax.Array:
        return jnp.asarray(actions)[jnp.clip(jnp.floor(time / period + 1e-3).astype(int), 0, len(actions) - 1)]

    return policy


def optimize_trajectory(
    problem: Problem,
    state: Any,
    key: Any = 0,
    parameters: Any = None,
    *,
    method: Predictor | None = None,
    particles: int = 20_000,
) -> Plan:
    """Minimise the predicted cost over the policy's parameters from time 0, by single shooting with SLSQP.

    Fresh particles audit each solution. Where they break a constraint more often than it allows, it is tightened
    by what the prediction missed. A plan that cannot be made to pass is refused with :class:`RunError`.
    It computes in float64, and is not for use under ``jit``.
    """
    # A small risk needs enough particles to be seen.
    particles = max([particles, *(math.ceil(200 / (1 - c.p)) for c in problem.constraints if isinstance(c, Chance))])
    with jax.enable_x64(True):
        marked = problem.first_parameters(key)
        layout, state = Layout(marked), jnp.asarray(state, float)
        vector = np.asarray(layout.vector(marked if parameters is None else parameters))
        if not vector.size:
            raise InputError("The problem has no parameters to optimise. Give Problem(..., parameters=...).")

        def outputs(at: jax.Array) -> jax.Array:
            forecast = predict(problem, state, layout.values(at), 0.0, method)
            return jnp.append(forecast.cost, forecast.margins)

        measure = jax.jit(lambda at, k: auditing.measure(problem, state, k, layout.values(at), 0.0, method, particles))
        first = measure(vector, as_key(key)).forecast
        first.states.check()
        if not np.isfinite(first.cost) or not np.isfinite(first.margins).all():
            raise RunError("The cost or a constraint is not finite for the first parameters. Start from others.")
        slopes = jax.jacfwd if vector.size <= 2 * first.margins.size else jax.jacrev
        solve = functools.partial(_solve, jax.jit(outputs), jax.jit(slopes(outputs)), layout)
        backoff = np.zeros(first.margins.size)
        for tightenings in range(ROUNDS):
            vector = solve(vector, backoff)
            measured = measure(vector, jax.random.fold_in(as_key(key), tightenings + 1))
            report = auditing.judge(problem, measured)
            if report.met:
                values = jax.tree.map(lambda x: np.asarray(x) if isinstance(x, jax.Array) else x, layout.values(vector))
                return Plan(values, float(report.forecast.cost), report, tightenings)
            true = np.concatenate([_sampled_margins(*pair).ravel() for pair in auditing.audited(problem, measured)])
            shortfall = np.where(true < 0, report.forecast.margins - true, 0)
            if (report.forecast.margins < backoff - 1e-4).any():
                break
            backoff = np.maximum(backoff, shortfall)
    failures = "; ".join(str(risk) for risk in report.risks if risk.verdict != "met")
    raise RunError(
        f"No plan was found that meets its constraints, so none is given. The best, after {tightenings} tightenings, "
        f"has under the model {failures}. Ask for a lower probability, widen the bounds, or start elsewhere."
    )


def _sampled_margins(constraint: Expected, values: Array) -> Array:
    """What the margins truly are, less enough that the next audit can tell that they hold."""
    if not isinstance(constraint, Chance):
        return np.asarray(values.mean(1))
    doubt = 4 * math.sqrt(constraint.p * (1 - constraint.p) / values.shape[1])
    return np.quantile(values, 1 - constraint.p - doubt, axis=1)


def _solve(
    outputs: Callable[..., Any], slopes: Callable[..., Any], layout: Layout, start: Array, backoff: Array
) -> Array:
    """A local optimum with margins of at least ``backoff``, or else the point that came nearest."""
    from scipy.optimize import Bounds, minimize

    def remembered(function: Callable[..., Any]) -> Callable[[Array], Array]:
        last = functools.lru_cache(1)(lambda raw: np.asarray(function(np.frombuffer(raw))))
        return lambda at: last(at.tobytes())

    value, slope, random = remembered(outputs), remembered(slopes), np.random.default_rng(0)
    # SLSQP starts from a unit Hessian, and its tolerance is absolute.
    scale = 15 / max(abs(value(start)[0]), float(np.abs(slope(start)[0]).max()), 1e-12)

    def cost(at: Array) -> float:
        return float(scale * value(at)[0])

    rows: Any = {"type": "ineq", "fun": lambda at: value(at)[1:] - backoff, "jac": lambda at: slope(at)[1:]}
    search: Any = {
        "method": "SLSQP",
        "jac": lambda at: scale * slope(at)[0],
        "options": {"maxiter": 300, "ftol": 1e-7},
        "bounds": Bounds(layout.low, layout.high),
        "constraints": [rows] * bool(backoff.size),
    }
    tried: list[tuple[float, Array]] = []
    for attempt in range(RESTARTS + 1):
        # A start that is symmetric about an obstacle has no gradient to either side.
        shaken = np.clip(start + 0.3 * attempt * random.normal(size=start.size), layout.low, layout.high)
        found = minimize(cost, shaken, **search)
        point = np.clip(found.x, layout.low, layout.high)
        missing = np.maximum(backoff - value(point)[1:], 0).sum() if np.isfinite(value(point)).all() else np.inf
        tried.append((missing, point))
        if missing < 1e-5:
            break
    return min(tried, key=lambda one: one[0])[1]
