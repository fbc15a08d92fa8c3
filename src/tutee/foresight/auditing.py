"""The audit: a prediction against Monte Carlo, the risk measured under the model, and the model against data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tutee.contracts import Array
from tutee.errors import InputError
from tutee.foresight import sigma
from tutee.foresight.constraints import Chance, Expected
from tutee.foresight.prediction import Prediction
from tutee.foresight.predictors import MonteCarlo, Predictor
from tutee.foresight.problem import Dynamics, Forecast, Problem, constraint_values, predict, trace
from tutee.foresight.transitions import Transitions
from tutee.statistics import Estimate, estimate

TRUSTED_MEAN_ERROR, TRUSTED_COVARIANCE_ERROR = 0.3, 0.4
MOST_NUMBERS = 200_000_000
"""In all particles' paths together."""


class Risk(NamedTuple):
    """How often one constraint is broken under the model.

    Attributes:
        allowed: 1 − p, or NaN for a constraint in expectation.
        steps: the share of particles that break it at each step, for its worst row there.
        worst: that share at the worst step, with its 95% interval.
        verdict: ``met`` only if that whole interval is allowed, and ``missed`` if none of it is.
    """

    name: str
    allowed: float
    steps: Array
    worst: Estimate
    verdict: Literal["met", "undecided", "missed"]

    def __str__(self) -> str:
        asked = "held in expectation only" if np.isnan(self.allowed) else f"{self.allowed:.3g} allowed"
        return f"{self.name}: risk {self.worst} at the worst step, {asked}: {self.verdict}"


class ModelCheck(NamedTuple):
    """A model's one-step errors on recorded transitions, in its own standard deviations.

    Attributes:
        covered: whether each next state lies in the model's 95% region.
        bias, spread: each component's mean error and root mean square error. A right model has 0 and 1.
    """

    covered: Array
    bias: Array
    spread: Array

    @property
    def consistent(self) -> bool:
        """False if the model is clearly biased, or clearly surer than it should be."""
        allowance = 3 / np.sqrt(len(self.covered))
        centred = np.abs(self.bias).max() <= 0.25 + allowance
        return bool(estimate(self.covered).high >= 0.9 and centred and self.spread.max() <= 1.25 + allowance)

    def __str__(self) -> str:
        verdict = "agrees with them" if self.consistent else "DISAGREES with them, so its risks do not carry over"
        return (
            f"Of {len(self.covered):,} transitions, {self.covered.mean():.0%} lie in the model's 95% region "
            f"(largest bias {np.abs(self.bias).max():.2f} σ, spread {self.spread.max():.2f} σ): the model {verdict}."
        )


@dataclass(frozen=True)
class Audit:
    """What particles say of one prediction. Every risk holds under the model, and only as far as that is right.

    Attributes:
        mean_error: the distance between the means, in the particles' standard deviations, at the worst step.
        covariance_error: the relative Frobenius error of the standardised covariance, at the worst step.
        safe_step: the share of particles that meet a constraint, for the worst constraint and step.
        safe_path: the share that meet every constraint at every step.
        paths: some of the particles, (T + 1, N, n).
        model: the check against recorded transitions, if any were given.
    """

    particles: int
    mean_error: float
    covariance_error: float
    risks: Sequence[Risk]
    safe_step: float
    safe_path: float
    forecast: Forecast = field(repr=False)
    sampled: Prediction = field(repr=False)
    paths: Array = field(repr=False)
    model: ModelCheck | None = None

    @property
    def trusted(self) -> bool:
        """Whether the predicted moments are near the particles'."""
        return self.mean_error <= TRUSTED_MEAN_ERROR and self.covariance_error <= TRUSTED_COVARIANCE_ERROR

    @property
    def met(self) -> bool:
        """Whether every constraint is shown to hold as asked, under a model that no given data contradict."""
        return all(risk.verdict == "met" for risk in self.risks) and (self.model is None or self.model.consistent)

    def __str__(self) -> str:
        lines = [
            f"Against {self.particles:,} particles the prediction {'can' if self.trusted else 'CANNOT'} be trusted: "
            f"its mean is off by up to {self.mean_error:.2f} σ and its covariance by {self.covariance_error:.0%}."
        ]
        if self.risks:
            lines += ["Under the model:", *(f"  {risk}" for risk in self.risks)]
            lines.append(f"  the whole path is safe with probability {self.safe_path:.3f}")
        return "\n".join([*lines, str(self.model or "")]).strip()


class Measurement(NamedTuple):
    """The part of an audit that is compiled. ``values`` holds each constraint's h, (T, particles, rows)."""

    forecast: Forecast
    sampled: Prediction
    values: list[jax.Array]
    paths: jax.Array
    particles: Any


def audit(
    problem: Problem,
    state: Any,
    key: Any = 0,
    parameters: Any = None,
    time: Any = 0.0,
    *,
    method: Predictor | None = None,
    particles: int = 20_000,
    transitions: Transitions | None = None,
) -> Audit:
    """Check ``predict(problem, state, parameters, time, method)`` against particles that each follow the policy."""
    measured = jax.jit(lambda: measure(problem, state, key, parameters, time, method, particles))()
    return judge(problem, measured, None if transitions is None else check_model(problem.model, transitions))


def measure(
    problem: Problem, state: Any, key: Any, parameters: Any, time: Any, method: Predictor | None, particles: int
) -> Measurement:
    """Predict, and sample."""
    if particles * problem.horizon * jnp.asarray(state).size > MOST_NUMBERS:
        raise InputError(f"{particles:,} particles over {problem.horizon} steps take too much memory. Use fewer.")
    sampled, paths = trace(problem, state, parameters, time, MonteCarlo(particles, key, problem.noise), at_mean=False)
    values = [values for _, values, _ in constraint_values(problem, paths)]
    return Measurement(
        predict(problem, state, parameters, time, method), sampled, values, paths.states[:, :30], particles
    )


def audited(problem: Problem, measured: Measurement) -> list[tuple[Expected, Any]]:
    """Each constraint with its sampled values, in the order of the forecast's margins."""
    return list(zip([*problem.constraints, problem.solvable], map(np.asarray, measured.values), strict=False))


def judge(problem: Problem, measured: Measurement, model: ModelCheck | None = None) -> Audit:
    """The verdicts on a measurement."""
    forecast, sampled, _, paths, _ = jax.tree.map(np.asarray, measured)
    forecast.states.check()
    sampled.check()
    pairs = audited(problem, measured)
    risks = [_risk(one, values) for one, values in pairs]
    safe = np.all([(values >= 0).all((0, 2)) for _, values in pairs], axis=0)
    safe_step = 1 - max((risk.worst.mean for risk in risks), default=0.0)
    errors = moment_errors(forecast.states, sampled)
    return Audit(
        int(measured.particles), *errors, risks, safe_step, float(safe.mean()), forecast, sampled, paths, model
    )


def moment_errors(predicted: Prediction, sampled: Prediction) -> tuple[float, float]:
    """The errors of the mean and of the covariance, each at its worst step, and free of units."""
    mean, covariance = np.asarray(sampled.mean), np.asarray(sampled.covariance)
    # Spread that is lost in rounding or jitter must not count as error.
    floor = (1e-7 if mean.dtype == np.float64 else 1e-4) * (1 + np.abs(mean))
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    # Nor must a component whose spread has barely begun.
    scale = np.sqrt(variance + 1e-2 * variance.max(0) + floor**2)
    squares = scale[:, :, None] * scale[:, None, :]
    gaps, sizes = (
        np.linalg.norm(one / squares, axis=(1, 2)) for one in (predicted.covariance - covariance, covariance)
    )
    return float(np.abs((predicted.mean - mean) / scale).max()), float((gaps / np.maximum(sizes, 1)).max())


def _risk(constraint: Expected, values: Array) -> Risk:
    # NaN counts as broken.
    broken = ~(values >= 0)
    shares = broken.mean(1)
    step, row = np.unravel_index(shares.argmax(), shares.shape)
    worst = estimate(broken[step, :, row])
    if isinstance(constraint, Chance):
        allowed = 1 - constraint.p
        verdict: Any = "met" if worst.high <= allowed else "missed" if worst.low > allowed else "undecided"
    else:
        error = values.std(1) / np.sqrt(values.shape[1])
        allowed, verdict = np.nan, "met" if (values.mean(1) >= -3 * error - 1e-6).all() else "missed"
    return Risk(constraint.label, allowed, shares.max(1), worst, verdict)


def check_model(model: Dynamics, transitions: Transitions) -> ModelCheck:
    """How well a model's means and covariances describe transitions that it was not fitted to."""
    from scipy.special import chdtri

    data = Transitions(*transitions).checked()

    def errors(state: jax.Array, action: jax.Array, following: jax.Array, time: jax.Array) -> tuple[Any, Any]:
        mean, covariance = sigma.as_moments(model(state, action, time), state, "The model")[:2]
        # A component without noise is allowed the rounding of a saved file.
        factor = sigma.root(sigma.as_matrix(covariance) + jnp.diag(1e-12 * (1 + mean**2)))
        white = jax.scipy.linalg.solve_triangular(factor, following - mean, lower=True)
        return (following - mean) / jnp.linalg.norm(factor, axis=1), white @ white

    with jax.enable_x64(True):
        scores, distances = map(np.asarray, jax.jit(lambda rows: jax.lax.map(lambda row: errors(*row), rows))(data))
    if not np.isfinite(distances).all():
        raise InputError(f"The model is not finite, or is indefinite, at transition {np.isfinite(distances).argmin()}.")
    return ModelCheck(distances <= chdtri(scores.shape[1], 0.05), scores.mean(0), np.sqrt(np.mean(scores**2, 0)))
