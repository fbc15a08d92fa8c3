"""Chance-constrained trajectory optimisation, tightened until the audit agrees."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, RunError
from tutee.foresight import auditing
from tutee.foresight.auditing import Audit
from tutee.foresight.compiled import Compiled, Situation, flat
from tutee.foresight.controller import Controller
from tutee.foresight.predictors import Predictor
from tutee.foresight.problem import Problem

ROUNDS, RESTARTS = 8, 3
PARTICLES, BREACHES, DOUBT = 20_000, 200, 4.0
"""A plan is tightened by enough that the next audit can tell that it holds."""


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


def optimise_trajectory(
    problem: Problem, state: Any, parameters: Any = None, *, predictor: Predictor | None = None, seed: int = 0
) -> Plan:
    """Minimise the predicted cost over the policy's parameters from time 0, by single shooting with SLSQP.

    Fresh particles audit each solution. Where they break a constraint more often than it allows, it is tightened
    by what the prediction missed. A plan that cannot be made to pass is refused with :class:`RunError`.
    It computes in float64, and is not for use under ``jit``.
    """
    controller = Controller(problem, None, parameters=parameters, predictor=predictor, seed=seed)
    with jax.enable_x64(True):
        return plan(controller.code, controller.situation(state, 0.0), np.random.default_rng(seed))


def plan(code: Compiled, at: Situation, random: np.random.Generator) -> Plan:
    problem, first = code.problem, code.predict(at)
    first.states.check()
    if not at.vector.size:
        raise InputError("The problem has no parameters to optimise. Give Problem(..., parameters=...).")
    if not np.isfinite(first.cost) or not np.isfinite(flat(first.margins)).all():
        raise RunError("The cost or a constraint is not finite for the first parameters. Start from others.")
    count = max(PARTICLES, auditing.particles_to_see(problem, first, BREACHES))
    backoff = np.zeros_like(flat(first.margins))
    for tightenings in range(ROUNDS):
        at = at._replace(vector=_solve(code, at, backoff))
        particles = code.sample(at, count, random)
        report = auditing.judge(problem, code.predict(at), particles)
        if report.met:
            return Plan(code.layout.numpy_values(at.vector), float(report.forecast.cost), report, tightenings)
        predicted, true = flat(report.forecast.margins), auditing.sampled_margins(problem, particles, DOUBT)
        if (predicted < backoff - 1e-4).any():
            break
        backoff = np.maximum(backoff, np.where(true < 0, predicted - true, 0))
    failures = "; ".join(str(risk) for risk in report.risks if risk.verdict != "met")
    raise RunError(
        f"No plan was found that meets its constraints, so none is given. For the best, after {tightenings} "
        f"tightenings, under the model {failures}. Ask for a lower probability, widen the bounds, or start elsewhere."
    )


def _solve(code: Compiled, at: Situation, backoff: Array) -> Array:
    """A local optimum with margins of at least ``backoff``, or else the point that came nearest."""
    from scipy.optimize import Bounds, minimize

    def remembered(function: Callable[[Situation], Any]) -> Callable[[Array], Array]:
        last = functools.lru_cache(1)(lambda raw: np.asarray(function(at._replace(vector=np.frombuffer(raw)))))
        return lambda vector: last(vector.tobytes())

    def outputs(where: Situation) -> Array:
        forecast = code.predict(where)
        return np.append(forecast.cost, flat(forecast.margins))

    value, slope, random = remembered(outputs), remembered(code.slopes), np.random.default_rng(0)
    start, low, high = np.asarray(at.vector), code.layout.low, code.layout.high
    # SLSQP starts from a unit Hessian, and its tolerance is absolute.
    scale = 15 / max(abs(value(start)[0]), float(np.abs(slope(start)[0]).max()), 1e-12)

    def cost(vector: Array) -> float:
        return float(scale * value(vector)[0])

    rows: Any = {
        "type": "ineq",
        "fun": lambda vector: value(vector)[1:] - backoff,
        "jac": lambda vector: slope(vector)[1:],
    }
    search: Any = {
        "method": "SLSQP",
        "jac": lambda vector: scale * slope(vector)[0],
        "options": {"maxiter": 300, "ftol": 1e-7},
        "bounds": Bounds(low, high),
        "constraints": [rows] * bool(backoff.size),
    }
    tried: list[tuple[float, Array]] = []
    for attempt in range(RESTARTS + 1):
        # A start that is symmetric about an obstacle has no gradient to either side.
        shaken = np.clip(start + 0.3 * attempt * random.normal(size=start.size), low, high)
        found = minimize(cost, shaken, **search)
        point = np.clip(found.x, low, high)
        missing = np.maximum(backoff - value(point)[1:], 0).sum() if np.isfinite(value(point)).all() else np.inf
        tried.append((missing, point))
        if missing < 1e-5:
            break
    return min(tried, key=lambda one: one[0])[1]
