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
from tutee.foresight.compiled import Compiled, Particles, Situation, as_state, flat
from tutee.foresight.model_check import ModelCheck, check_model
from tutee.foresight.parameters import Frozen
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
        worst: that share at the worst step, with its 95% interval.
        verdict: ``met`` only if that whole interval is allowed, and ``missed`` if chance cannot explain the excess.
    """

    constraint: Constraint
    steps: Array
    worst: Estimate
    verdict: Literal["met", "undecided", "missed"]

    def __str__(self) -> str:
        allowed = self.constraint.allowed
        asked = "held in expectation only" if math.isnan(allowed) else f"{allowed:.3g} allowed"
        return f"{self.constraint.label!r} has risk {self.worst} at its worst step, {asked}: {self.verdict}"


def risk(constraint: Constraint, values: Array) -> Risk:
    """From h along independent paths, (T, N, rows). NaN counts as broken."""
    from scipy.special import bdtrc

    broken, count, allowed = ~(values >= 0), values.shape[1], constraint.allowed
    shares = broken.mean(1)
    step, row = np.unravel_index(shares.argmax(), shares.shape)
    worst = estimate(broken[step, :, row])
    if math.isnan(allowed):
        holds = (values.mean(1) >= -3 * values.std(1) / math.sqrt(count) - 1e-6).all()
        return Risk(constraint, shares.max(1), worst, "met" if holds else "missed")

    def is_excess(draws: Array, looks: int) -> bool:
        return bool(bdtrc(draws.sum() - 1, draws.size, allowed) < FALSE_ALARM / looks)

    # A few paths say little of one step, but can still show that the average step is too risky.
    busiest = broken[:, :, shares.mean(0).argmax()]
    lasting = is_excess(busiest, 1) and estimate(busiest.mean(0)).low > allowed
    missed = lasting or is_excess(broken[step, :, row], shares.size)
    return Risk(
        constraint, shares.max(1), worst, "missed" if missed else "met" if worst.high <= allowed else "undecided"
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
        return 1 - max((one.worst.mean for one in self.risks), default=0.0)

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
    particles: int = 20_000,
    seed: int = 0,
    transitions: Transitions | None = None,
) -> Audit:
    """Check what :func:`predict` gives for the same arguments, against particles that each follow the policy.

    With ``transitions``, the model is checked against them too. It computes in float64.
    """
    with jax.enable_x64(True):
        # Nothing is tuned here, so given parameters reach the policy just as they do in predict.
        given = problem if parameters is None else dataclasses.replace(problem, parameters=Frozen(parameters))
        code = Compiled(given, predictor)
        at = Situation(None, code.first_vector(seed), as_state(state), float(time))
        report = judge(problem, code.predict(at), code.sample(at, particles, np.random.default_rng(seed)))
    return dataclasses.replace(report, model=check_model(problem.model, transitions)) if transitions else report


def judge(problem: Problem, forecast: Forecast, particles: Particles) -> Audit:
    """The verdicts on a forecast."""
    forecast.states.check()
    states, count = particles.states, particles.states.shape[1]
    if not (finite := np.isfinite(states).all((1, 2))).all():
        raise RunError(
            f"An audit's particle is not finite at step {finite.argmin()}. Away from the predicted mean, the model or "
            "the policy gives NaN, infinity or an indefinite covariance: check divisions, roots and logarithms."
        )
    mean = states.mean(1)
    offsets = states - mean[:, None]
    covariance = offsets.transpose(0, 2, 1) @ offsets / count
    risks = [risk(*pair) for pair in problem.paired(particles.values)]
    safe_path = float(np.all([(values >= 0).all((0, 2)) for values in particles.values], axis=0).mean())
    errors = _moment_errors(forecast, mean, covariance)
    return Audit(count, *errors, risks, safe_path, forecast, mean, covariance, states[:, :30].copy())


def _moment_errors(forecast: Forecast, mean: Array, covariance: Array) -> tuple[float, float]:
    """The errors of the mean and of the covariance, each at its worst step, and free of units."""
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    # Spread that has barely begun, or is lost in rounding or jitter, must not count as error.
    scale = np.sqrt(variance + 1e-2 * variance.max(0) + (1e-7 * (1 + np.abs(mean))) ** 2)
    squares = scale[:, :, None] * scale[:, None, :]
    gaps = np.linalg.norm((forecast.states.covariance - covariance) / squares, axis=(1, 2))
    sizes = np.linalg.norm(covariance / squares, axis=(1, 2))
    return float(np.abs((forecast.states.mean - mean) / scale).max()), float((gaps / np.maximum(sizes, 1)).max())


def particles_to_see(problem: Problem, forecast: Forecast, breaches: int) -> int:
    """Enough that so many are expected to break the strictest constraint, where it only just holds."""
    probabilities = [one.probability or 0.0 for one, _ in problem.paired(forecast.margins)]
    return round(breaches / (1 - max([0.95, *probabilities])))


def sampled_margins(problem: Problem, particles: Particles, doubt: float) -> Array:
    """What the margins truly are, as one vector. Each risk is taken as so many standard errors above its estimate."""
    margins = []
    for constraint, values in problem.paired(particles.values):
        values, allowed = np.nan_to_num(values, nan=-1e100), constraint.allowed
        if math.isnan(allowed):
            margins.append(values.mean(1))
        else:
            share = max(allowed - doubt * math.sqrt(allowed * (1 - allowed) / values.shape[1]), 0)
            margins.append(np.quantile(values, share, axis=1))
    return flat(margins)  # type: ignore[no-any-return]
