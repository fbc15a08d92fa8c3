"""Chance-constrained trajectory optimisation, tightened until the audit agrees."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, RunError
from tutee.foresight import auditing, searches
from tutee.foresight.auditing import Audit
from tutee.foresight.engine import Engine, Particles, Situation, flat, tightened
from tutee.foresight.engines import engine_for, reused
from tutee.foresight.predictors import Predictor
from tutee.foresight.problem import Constraint, Forecast, Problem

ROUNDS = 8
STANDARD_ERRORS = 4.0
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
    """Minimise the predicted cost over the policy's parameters from time 0, by single shooting.

    Fresh particles audit each solution. Where they break a constraint more often than it allows, it is tightened
    by what the prediction missed. A plan that cannot be made to pass is refused with :class:`RunError`.
    It computes in float64, and is not for use under ``jit``. A later call for the same problem, or for one whose
    functions compute the same, compiles nothing, and gives what a first call would.
    """
    with jax.enable_x64(True):
        code = engine_for(problem, predictor)
        vector = code.first_vector(seed) if parameters is None else code.layout.vector(parameters, np)
        at = Situation(None, vector, code.state(state), 0.0)
        return plan(reused(code, at), at, np.random.default_rng(seed))


def plan(code: Engine, at: Situation, random: np.random.Generator) -> Plan:
    problem, first = code.problem, code.predict(at)
    first.states.check()
    if not at.vector.size:
        raise InputError("The problem has no parameters to optimise. Give Problem(..., parameters=...).")
    if not np.isfinite(first.cost) or not np.isfinite(flat(first.margins)).all():
        raise RunError("The cost or a constraint is not finite for the first parameters. Start from others.")
    paired = problem.paired(first.margins)
    count = max(code.particles, auditing.particles_to_see([one for one, _ in paired], code.particles // 100))
    backoff, tightening = np.zeros_like(flat(first.margins)), flat([_first_tightening(*pair) for pair in paired])
    for tightenings in range(ROUNDS):
        at = at._replace(vector=searches.solve(code, at, backoff, tightening))
        particles = code.sample(at, count, random, numpy_noise=True)
        report = auditing.judge(problem, code.predict(at), particles)
        if report.met:
            return Plan(code.layout.numpy_values(at.vector), float(report.forecast.cost), report, tightenings)
        if (tightened(report.forecast, tightening) < backoff - 10 * searches.TOLERANCE).any():
            break
        backoff, tightening = np.maximum([backoff, tightening], _missed(problem, report.forecast, particles))
    failures = "; ".join(str(risk) for risk in report.risks if risk.verdict != "met")
    raise RunError(
        f"No plan was found that meets its constraints, so none is given. For the best, after {tightenings} "
        f"tightenings, under the model {failures}. Ask for a lower probability, widen the bounds, or start elsewhere."
    )


def _first_tightening(constraint: Constraint, margins: Array) -> Array:
    """The first tightening. A path's steps fail together, so an equal share of its risk for each is too cautious.

    Each begins with all of it instead, and the audit tightens from there. Cantelli's bound is asked for to hold for
    any distribution, which no audit shows, so it keeps its shares.
    """
    if constraint.over == "step" or constraint.cantelli:
        return np.zeros_like(margins)
    return np.full_like(margins, dataclasses.replace(constraint, over="step").z - constraint.at_each(margins.size).z)


def _missed(problem: Problem, forecast: Forecast, particles: Particles) -> tuple[Array, Array]:
    """The backoff, in a constraint's own units, and the tightening, in standard deviations, that would have held."""
    backoffs, tightenings = [], []
    parts = zip(problem.paired(particles.values), forecast.margins, forecast.deviations, strict=True)
    for (constraint, values), predicted, deviation in parts:
        backoff, tightening = np.zeros(predicted.shape), np.full(predicted.shape, -np.inf)
        if constraint.over == "step":
            true = auditing.sampled_margins(constraint, values, STANDARD_ERRORS)
            backoff = np.where(true < 0, predicted - true, 0)
        else:
            # Moving every step by a standard deviation moves each particle's worst step by one.
            worst = (values / deviation[:, None]).min((0, 2), keepdims=True)
            if (true := auditing.sampled_margins(constraint, worst, STANDARD_ERRORS)) < 0:
                tightening[:] = (predicted / deviation).min() - true
        backoffs.append(backoff)
        tightenings.append(tightening)
    return flat(backoffs), flat(tightenings)
