"""The source's two benchmarks of prediction and three more, which show where it fails as well as where it works."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee import foresight
from tutee.figures import Chart, Figure, Line, Table
from tutee.policy import xla

STEP, STEPS = 0.05, 10
TRUTH = "Monte Carlo (reference)"


def trigonometric(state: Any) -> tuple[Any, Any]:
    """x′ = x + 0.05 ξ with ξ ~ N(1.5 f, 0.01 + f²)."""
    rate = 20 * (jnp.stack([jnp.cos(state[0]), jnp.sin(state[1])]) + 0.01)
    return state + STEP * 1.5 * rate, STEP**2 * (0.01 + rate**2)


def gamma(state: Any) -> tuple[Any, ...]:
    """x′ = x + 0.05 ξ with ξ ~ Gamma(shape 2, scale 0.01 x² + 0.1)."""
    scale = STEP * (0.01 * state**2 + 0.1)
    return state + 2 * scale, 2 * scale**2, jnp.full(2, 2**0.5), jnp.full(2, 6.0)


def gamma_noise(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return (jax.random.exponential(key, (2, *shape)).sum(0) - 2) / 2**0.5


def toppling(state: Any) -> tuple[Any, Any]:
    """A damped pendulum that starts just off upright, and falls to either side."""
    spin = state[1] + STEP * (9.8 * jnp.sin(state[0] + 0.01) - 0.5 * state[1])
    return jnp.stack([state[0] + STEP * spin, spin]), jnp.array([0, 0.01])


def van_der_pol(state: Any) -> tuple[Any, Any]:
    """Noise drives an oscillator from its unstable centre onto its limit cycle."""
    speed = state[1] + 2 * STEP * (1.5 * (1 - state[0] ** 2) * state[1] - state[0])
    return jnp.stack([state[0] + 2 * STEP * speed, speed]), jnp.array([0, 0.01])


def lorenz(state: Any) -> tuple[Any, Any]:
    """Chaos in three states, from the saddle between its wings."""
    x, y, z = state
    return state + 0.01 * jnp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]), jnp.full(3, 0.01)


OTHER_CASES = {"toppling pendulum": (toppling, 2, 50), "Van der Pol": (van_der_pol, 2, 60), "Lorenz": (lorenz, 3, 150)}
"""Each with its states and steps. The Gaussian sum was designed on the trigonometric case, and on none of these."""


def compare(transition: Any, size: int, steps: int, predictors: Mapping[str, Any]) -> dict[str, Any]:
    """Each way of predicting, from the origin. One that diverges gives NaN."""

    def predict(predictor: Any) -> Any:
        first = np.zeros(size), np.zeros((size, size))
        return xla.jit(lambda x, p: foresight.propagate(transition, x, p, steps, predictor))(*first)

    with jax.enable_x64(True):
        return {name: jax.tree.map(np.asarray, predict(one)) for name, one in predictors.items()}


def benchmark(transition: Any, noise: Any, quick: bool) -> dict[str, Any]:
    predictors: dict[str, Any] = {TRUTH: foresight.MonteCarlo(5000 if quick else 500_000, 0, noise)}
    predictors |= {"unscented": foresight.Unscented(), "generalised": foresight.Generalised()}
    if not quick:
        predictors |= {"Gaussian sum": foresight.GaussianSum(), "linearised": foresight.Linearised()}
        predictors |= {f"{count:,} particles": foresight.MonteCarlo(count, 1, noise) for count in (500, 5000, 50_000)}
    return compare(transition, 2, STEPS, predictors) | {"successive Gaussian": successive_gaussian(transition)}


def successive_gaussian(transition: Any) -> Any:
    """The source's baseline: the model at the mean, which forgets the covariance so far."""
    means, covariances, step = [np.zeros(2)], [np.zeros((2, 2))], jax.jit(transition)
    for _ in range(STEPS):
        mean, variances, *_ = step(means[-1])
        means.append(np.asarray(mean))
        covariances.append(np.diag(variances))
    flat = np.zeros((STEPS + 1, 2))
    return SimpleNamespace(mean=np.array(means), covariance=np.array(covariances), skewness=flat, kurtosis=flat + 3)


def other_cases() -> Table:
    predictors = {"unscented": foresight.Unscented(), "Gaussian sum": foresight.GaussianSum()}
    predictors |= {"Gaussian sum of 8": foresight.GaussianSum(8), "500 particles": foresight.MonteCarlo(500, 1)}
    rows = []
    for name, case in OTHER_CASES.items():
        truth, *others = compare(*case, {TRUTH: foresight.MonteCarlo(50_000), **predictors}).values()
        errors = [_error(one, truth) for one in others]
        rows.append([name, *(f"{error:.0%}" if error < 100 else "diverges" for error in errors)])
    caption = "The largest error in a variance at the last step, against 50,000 particles."
    return Table("Cases that nothing was designed on", ["case", *predictors], rows, caption)


def figures(quick: bool) -> list[Figure]:
    waves, skewed = benchmark(trigonometric, None, quick), benchmark(gamma, gamma_noise, quick)
    header = ["method", "mean x₂, step 3", "skewness x₂, step 3"]
    header += [f"variance {name}, step {step}" for step in (3, 10) for name in ("x₁", "x₂")]
    rows = [
        [name, one.mean[3, 1], one.skewness[3, 1], *np.diagonal(one.covariance[[3, 10]], 0, 1, 2).ravel()]
        for name, one in waves.items()
    ]
    wrong = [name for name, one in waves.items() if _error(one, waves[TRUTH]) > 0.25]
    failures = (
        "One step's noise here is as wide as the nonlinearity. "
        f"More than 25% off in a variance at step 10: {', '.join(wrong) or 'none'}. The source has the unscented, "
        "generalised and successive Gaussian methods; the Gaussian sum and the linearised baseline are ours."
    )
    last = [
        [name, x.mean[-1, 0], x.covariance[-1, 0, 0], x.skewness[-1, 0], x.kurtosis[-1, 0]]
        for name, x in skewed.items()
    ]
    return [
        Table("Trigonometric dynamics", header, rows, failures),
        Table("Gamma noise, at step 10", ["method", "mean", "variance", "skewness", "kurtosis"], last),
        *([] if quick else [other_cases()]),
        *(_growth(f"Trigonometric: variance of x{'₁₂'[index]}", waves, index) for index in (0, 1)),
    ]


def _error(prediction: Any, truth: Any) -> float:
    return float(np.abs(np.diagonal(prediction.covariance[-1]) / np.diagonal(truth.covariance[-1]) - 1).max())


def _growth(title: str, predictions: Mapping[str, Any], index: int) -> Chart:
    lines = [
        Line(np.arange(1, STEPS + 1), one.covariance[1:, index, index], name, dashed=name == TRUTH)
        for name, one in predictions.items()
        if not name.endswith("particles")
    ]
    return Chart(title, "step", "variance", lines, log_y=True)
