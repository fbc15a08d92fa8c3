"""The audit: a prediction against Monte Carlo, the risk measured under the model, and what the prediction missed."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from tutee.arrays import Array
from tutee.errors import RunError
from tutee.foresight.engine import Particles, Situation
from tutee.foresight.engines import engine_for
from tutee.foresight.model_check import ModelCheck, check_model
from tutee.foresight.parameters import Frozen, unmarked
from tutee.foresight.predictors import Predictor
from tutee.foresight.problem import Constraint, Forecast, Problem
from tutee.foresight.transitions import Transitions
from tutee.statistics import Estimate, estimate

TRUSTED_MEAN_ERROR, TRUSTED_COVARIANCE_ERROR = 0.3, 0.4
FALSE_ALARM = 0.005
"""The chance that a constraint which only just holds is called missed."""


class Risk(NamedTuple):
    """How often one constraint is broken, by particles or in episodes.

    Attributes:
        steps: the share that break it at each step, for its worst row there.
        worst: that share at the worst step, or for a promise over the path the share that ever do; with its interval.
        verdict: ``met`` only if that whole interval is allowed, and ``missed`` if chance cannot explain the excess.
        ever: the share that have broken it by each step.
    """

    constraint: Constraint
    steps: Array
    worst: Estimate
    verdict: Literal["met", "undecided", "missed"]
    ever: Array

    def __str__(self) -> str:
        allowed = self.constraint.allowed
        asked = "held in expectation only" if math.isnan(allowed) else f"{allowed:.3g} allowed"
        where = f"over {len(self.steps)} steps" if self.constraint.over == "path" else "at its worst step"
        return f"{self.constraint.label!r} has risk {self.worst} {where}, {asked}: {self.verdict}"


def risk(constraint: Constraint, values: Array) -> Risk:
    """From h along independent paths, (T, N, rows). NaN counts as broken."""
    from scipy.special import bdtrc

    broken, count, allowed = ~(values >= 0), values.shape[1], constraint.allowed
    shares = broken.mean(1)
    step, row = np.unravel_index(shares.argmax(), shares.shape)
    ever = np.logical_or.accumulate(broken.any(2))
    worst = estimate(ever[-1] if constraint.over == "path" else broken[step, :, row])
    if math.isnan(allowed):
        holds = (values.mean(1) >= -3 * values.std(1) / math.sqrt(count) - 1e-6).all()
        return Risk(constraint, shares.max(1), worst, "met" if holds else "missed", ever.mean(1))

    def is_excess(draws: Array, looks: int) -> bool:
        return bool(bdtrc(draws.sum() - 1, draws.size, allowed) < FALSE_ALARM / looks)

    if constraint.over == "path":
        missed = is_excess(ever[-1], 1)
    else:
        # A few paths say little of one step, but can still show that the average step is too risky.
        busiest = broken[:, :, shares.mean(0).argmax()]
        lasting = is_excess(busiest, 1) and estimate(busiest.mean(0)).low > allowed
        missed = lasting or is_excess(broken[step, :, row], shares.size)
    is_met = worst.high <= allowed
    return Risk(
        constraint, shares.max(1), worst, "missed" if missed else "met" if is_met else "undecided", ever.mean(1)
    )


@dataclass(frozen=True)
class Audit:
    """What particles say of one prediction. Every risk holds under the model, and only as far as that is right.

    Attributes:
        mean_error: the distance between the means, in the particles' standard deviations, at the worst step.
        covariance_error: the relative Frobenius error of the standardised covariance, at the worst step.
        safe_path: the share of particles that meet every constraint at every step.
        mean, covariance: of the particles, at each step.
        paths: some of them, (T + 1, N, n).
        model: the check against recorded transitions, if any were given.
    """

    particles: int
    mean_error: float
    covariance_error: float
    risks: Sequence[Risk]
    safe_path: float
    forecast: Forecast = field(repr=False)
    mean: Array = field(repr=False)
    covariance: Array = field(repr=False)
    paths: Array = field(repr=False)
    model: ModelCheck | None = None

    @property
    def safe_step(self) -> float:
        """The share of particles that meet a constraint, for the worst constraint and step."""
        return 1 - max((float(one.steps.max()) for one in self.risks), default=0.0)

    @property
    def trusted(self) -> bool:
        """Whether the predicted moments are near the particles'."""
        return self.mean_error <= TRUSTED_MEAN_ERROR and self.covariance_error <= TRUSTED_COVARIANCE_ERROR

    @property
    def met(self) -> bool:
        """Whether every constraint is shown to hold as asked, under a model that no given data contradict."""
        return all(one.verdict == "met" for one in self.risks) and (self.model is None or self.model.consistent)

    def __str__(self) -> str:
        lines = [
            f"Against {self.particles:,} particles the prediction {'can' if self.trusted else 'CANNOT'} be trusted: "
            f"its mean is off by up to {self.mean_error:.2f} σ and its covariance by {self.covariance_error:.0%}."
        ]
        if self.risks:
            lines += ["Under the model:", *(f"  {one}" for one in self.risks)]
            lines.append(f"  the whole path is safe with probability {self.safe_path:.3f}")
        return "\n".join([*lines, str(self.model or "")]).strip()


def audit(
    problem: Problem,
    state: Any,
    parameters: Any = None,
    time: float = 0.0,
    predictor: Predictor | None = None,
    *,
    particles: int | None = None,
    seed: int = 0,
    transitions: Transitions | None = None,
) -> Audit:
    """Check what :func:`predict` gives for the same arguments, against particles that each follow the policy.

    With ``transitions``, the model is checked against them too. It computes in float64. There are 20,000
    particles by default, or 2,000 for a MuJoCo task.
    """
    check = check_model(problem.dynamics, transitions) if transitions else None
    with jax.enable_x64(True):
        # Nothing is tuned here, so given parameters reach the policy just as they do in predict.
        given = problem if parameters is None else dataclasses.replace(problem, parameters=Frozen(unmarked(parameters)))
        code = engine_for(given, predictor)
        at = Situation(None, code.first_vector(seed), code.state(state), float(time))
        forecast, count = code.predict(at), code.particles if particles is None else particles
        report = judge(problem, forecast, code.sample(at, count, np.random.default_rng(seed)))
    return dataclasses.replace(report, model=check)


def judge(problem: Problem, forecast: Forecast, particles: Particles) -> Audit:
    """The verdicts on a forecast."""
    forecast.states.check()
    states, count = particles.states, sum(batch.shape[1] for batch in particles.states)
    mean = np.sum([np.ones(batch.shape[1]) @ batch for batch in states], 0) / count
    if not (finite := np.isfinite(mean).all(1)).all():
        raise RunError(
            f"An audit's particle is not finite at step {finite.argmin()}. Away from the predicted mean, the model or "
            "the policy gives NaN, infinity or an indefinite covariance: check divisions, roots and logarithms."
        )
    offsets = (batch - mean[:, None] for batch in states)
    covariance = np.sum([batch.transpose(0, 2, 1) @ batch for batch in offsets], 0) / count
    risks = [risk(*pair) for pair in problem.paired(particles.values)]
    safe_path = float(np.all([(values >= 0).all((0, 2)) for values in particles.values], axis=0).mean())
    errors = _moment_errors(forecast, mean, covariance)
    return Audit(count, *errors, risks, safe_path, forecast, mean, covariance, states[0][:, :30].copy())


def _moment_errors(forecast: Forecast, mean: Array, covariance: Array) -> tuple[float, float]:
    """The errors of the mean and of the covariance, each at its worst step, and free of units."""
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    # Spread that has barely begun, or is lost in rounding or jitter, must not count as error.
    scale = np.sqrt(variance + 1e-2 * variance.max(0) + (1e-7 * (1 + np.abs(mean))) ** 2)
    squares = scale[:, :, None] * scale[:, None, :]
    gaps = np.linalg.norm((forecast.states.covariance - covariance) / squares, axis=(1, 2))
    sizes = np.linalg.norm(covariance / squares, axis=(1, 2))
    return float(np.abs((forecast.states.mean - mean) / scale).max()), float((gaps / np.maximum(sizes, 1)).max())


def particles_to_see(constraints: Sequence[Constraint], breaches: int) -> int:
    """Enough that so many are expected to break the strictest constraint, where it only just holds."""
    return round(breaches / (1 - max([0.95, *(one.probability or 0.0 for one in constraints)])))


def sampled_margins(constraint: Constraint, values: Array, doubt: float) -> Array:
    """What the margins truly are, (T, rows), from h, (T, N, rows).

    The risk is taken as so many standard errors above its estimate.
    """
    values, allowed = np.nan_to_num(values, nan=-1e100), constraint.allowed
    if math.isnan(allowed):
        return values.mean(1)  # type: ignore[no-any-return]
    share = max(allowed - doubt * math.sqrt(allowed * (1 - allowed) / values.shape[1]), 0)
    return np.quantile(values, share, axis=1)
