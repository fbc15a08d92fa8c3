"""The source's two benchmarks of prediction, which show where it fails as well as where it works."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee import foresight
from tutee.figures import Chart, Figure, Line, Table
from tutee.foresight import Prediction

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


def compare(transition: Any, noise: Any, quick: bool) -> dict[str, Prediction]:
    """Each way of predicting, after the reference."""
    methods: dict[str, foresight.Predictor] = {TRUTH: foresight.MonteCarlo(5000 if quick else 500_000, 0, noise)}
    methods |= {"unscented": foresight.Unscented(), "generalized": foresight.Generalized()}
    if not quick:
        methods |= {"mixture": foresight.Mixture(), "linearized": foresight.Linearized()}
        methods |= {f"{count:,} particles": foresight.MonteCarlo(count, 1, noise) for count in (500, 5000, 50_000)}
    methods["successive Gaussian"] = foresight.SuccessiveGaussian()

    def predict(method: foresight.Predictor) -> Any:
        return jax.jit(lambda: foresight.propagate(transition, jnp.zeros(2), jnp.zeros((2, 2)), STEPS, method))()

    with jax.enable_x64(True):
        return {name: jax.tree.map(np.asarray, predict(method).check()) for name, method in methods.items()}


def figures(quick: bool) -> list[Figure]:
    waves, skewed = compare(trigonometric, None, quick), compare(gamma, gamma_noise, quick)
    header = ["method", "mean x₂, step 3", "skewness x₂, step 3"]
    header += [f"variance {name}, step {step}" for step in (3, 10) for name in ("x₁", "x₂")]
    rows = [
        [name, one.mean[3, 1], one.skewness[3, 1], *np.diagonal(one.covariance[[3, 10]], 0, 1, 2).ravel()]
        for name, one in waves.items()
    ]
    wrong = [name for name, one in waves.items() if np.abs(_variances(one) / _variances(waves[TRUTH]) - 1).max() > 0.25]
    failures = (
        "One step's noise here is as wide as the nonlinearity. "
        f"More than 25% off in a variance at step 10: {', '.join(wrong) or 'none'}. The source has the unscented, "
        "generalized and successive Gaussian methods; the mixture and the linearized baseline are ours."
    )
    last = [
        [name, x.mean[-1, 0], x.covariance[-1, 0, 0], x.skewness[-1, 0], x.kurtosis[-1, 0]]
        for name, x in skewed.items()
    ]
    return [
        Table("Trigonometric dynamics", header, rows, failures),
        Table("Gamma noise, at step 10", ["method", "mean", "variance", "skewness", "kurtosis"], last),
        *(_growth(f"Trigonometric: variance of x{'₁₂'[index]}", waves, index) for index in (0, 1)),
    ]


def _variances(prediction: Prediction) -> Any:
    return np.diagonal(prediction.covariance[-1])


def _growth(title: str, predictions: Mapping[str, Prediction], index: int) -> Chart:
    lines = [
        Line(np.arange(1, STEPS + 1), one.covariance[1:, index, index], name, dashed=name == TRUTH)
        for name, one in predictions.items()
        if not name.endswith("particles")
    ]
    return Chart(title, "step", "variance", lines, log_y=True)
