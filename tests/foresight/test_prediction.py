import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tutee import InputError, RunError, foresight
from tutee.foresight import propagate
from tutee.studies import propagation


def linear_system(size, seed=0):
    """x′ = Ax + b + w + ξBx, with additive w and multiplicative ξ; and its moments in closed form."""
    random = np.random.default_rng(seed)
    a, b, g = random.normal(size=(3, size, size)) / np.sqrt(size) * np.reshape([0.8, 0.3, 0.2], (3, 1, 1))
    shift, first = random.normal(size=(2, size))

    def transition(x):
        return a @ x + shift, g @ g.T + jnp.outer(b @ x, b @ x)

    def truth(covariance, steps):
        means, covariances = [first], [covariance]
        for _ in range(steps):
            mean, spread = means[-1], covariances[-1]
            means.append(a @ mean + shift)
            covariances.append(a @ spread @ a.T + g @ g.T + b @ (spread + np.outer(mean, mean)) @ b.T)
        return np.array(means), np.array(covariances)

    return transition, first, truth


def swing(gain):
    return lambda x: (x + 0.1 * jnp.stack([x[1], -gain * jnp.sin(x[0])]), jnp.diag(jnp.stack([0, 0.01 * x[0] ** 2])))


@pytest.mark.parametrize(
    ("predictor", "size"),
    [(None, 3), (None, 12), (foresight.Generalised(), 4), (foresight.GaussianSum(3), 2)],
    ids=["unscented", "12 states", "generalised", "mixture"],
)
def test_linear_systems_are_exact_from_zero_rank_one_and_full_covariances(x64, predictor, size):
    transition, first, truth = linear_system(size)
    starts = np.array([np.zeros((size, size)), np.outer(first, first), np.eye(size)])
    found = jax.jit(jax.vmap(lambda start: propagate(transition, first, start, 20, predictor)))(starts).check()
    means, covariances = zip(*(truth(start, 20) for start in starts), strict=True)
    np.testing.assert_allclose(found.mean, means, atol=1e-8, rtol=1e-8)
    np.testing.assert_allclose(found.covariance, covariances, atol=1e-8, rtol=1e-8)
    assert found.negative_weights.all() == isinstance(predictor, foresight.Generalised)


def test_an_unstable_system_without_noise_does_not_grow_from_the_jitter(x64):
    found = propagate(lambda x: (1.5 * x, np.zeros((1, 1))), [0], [[0]], 30)
    assert found.covariance.shape == (31, 1, 1)
    assert found.covariance.max() < 1e-8


def test_baselines_agree_with_closed_forms(x64):
    def transition(x):
        return 0.9 * x, np.array([[0.04, 0.02], [0.02, 0.09]])

    noise, first = transition(np.zeros(2))[1], (np.ones(2), np.zeros((2, 2)))
    exact = noise * (1 - 0.81**5) / (1 - 0.81)
    for predictor, truth, tolerance in [
        (foresight.Linearised(), exact, 1e-9),
        (foresight.MonteCarlo(40_000), exact, 0.06),
    ]:
        found = jax.jit(lambda predictor=predictor: propagate(transition, *first, 5, predictor).covariance)()
        np.testing.assert_allclose(found[-1], truth, rtol=tolerance)


def test_the_fused_step_equals_expansion_then_compression(x64):
    first = np.array([1.0, 0.3]), np.array([[0.2, 0.1], [0.1, 0.3]])

    def both():
        wide = foresight.expand(foresight.sigma_points(*first), swing(2.0))
        return wide, foresight.compress(wide), propagate(swing(2.0), *first, 1)

    wide, narrow, fused = jax.jit(both)()
    assert (len(wide.points), len(narrow.points)) == (25, 5)
    np.testing.assert_allclose(narrow.mean, fused.mean[1], atol=1e-12)
    np.testing.assert_allclose(narrow.covariance, fused.covariance[1], atol=1e-12)
    assert abs(narrow.covariance[0, 1]) > 0.01


def test_the_generalised_transform_carries_the_shape_of_summed_gamma_noise(x64):
    def transition(x):
        return x + 2.0, np.array([2.0]), np.array([2**0.5]), np.array([6.0])

    found = jax.jit(lambda: propagate(transition, [0.0], [[0.0]], 10, foresight.Generalised()))()
    # The sum is Gamma(20).
    np.testing.assert_allclose([found.skewness[-1, 0], found.kurtosis[-1, 0]], [2 / 20**0.5, 3 + 6 / 20], rtol=1e-6)
    with pytest.raises(InputError, match="noise="):
        propagate(transition, [0.0], [[0.0]], 10, foresight.MonteCarlo())


def test_gradients_match_finite_differences_from_singular_starts(x64):
    def summary(values, direction):
        found = propagate(swing(values[0]), values[1:3], values[3] * jnp.outer(direction, direction), 8)
        return found.mean[-1].sum() + 10 * found.covariance[-1].sum()

    both, direction = jax.jit(jax.value_and_grad(summary)), np.array([1.0, 2.0])
    for scale in (0.0, 0.1):
        at = np.array([2.0, 1.0, 0.3, scale])
        # One-sided, since a variance cannot go below zero.
        sums = [[both(at + k * step, direction)[0] for k in range(3)] for step in 1e-5 * np.eye(4)]
        np.testing.assert_allclose(both(at, direction)[1], np.array(sums) @ [-1.5, 2, -0.5] / 1e-5, rtol=1e-4)


@pytest.mark.parametrize("size", [4, 12])
def test_float32_takes_zero_and_rank_one_covariances(size):
    random = np.random.default_rng(1)

    def variance(direction, scale):
        found = propagate(
            lambda x: (0.9 * x, jnp.zeros((size, size))), direction, scale * jnp.outer(direction, direction), 10
        )
        return jnp.trace(found.covariance[-1])

    directions, scales = random.normal(size=(200, size)), np.repeat([0, 1e-4, 1, 1e4], 50)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(variance)))(directions, scales)
    assert values.dtype == np.float32
    assert np.isfinite(slopes).all()
    np.testing.assert_allclose(values, 0.81**10 * scales * (directions**2).sum(1), rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize(
    ("transition", "mean", "covariance", "steps", "named"),
    [
        (lambda x: (x, np.eye(2)), np.zeros((2, 1)), np.eye(2), 3, r"initial mean must have shape \(n,\)"),
        (lambda x: (x, np.eye(2)), np.zeros(2), np.eye(3), 3, r"initial state gives a covariance of shape \(3, 3\)"),
        (lambda x: (x[:1], np.eye(2)), np.zeros(2), np.eye(2), 3, r"transition gives a mean of shape \(1,\)"),
        (lambda x: (x, 1.0), np.zeros(2), np.eye(2), 3, r"transition gives a covariance of shape \(\)"),
        (lambda x: x, np.zeros(2), np.eye(2), 3, r"must give \(mean, covariance\)"),
        (lambda x: (x, np.eye(2)), np.zeros(2), np.eye(2), -1, "steps must be"),
    ],
)
def test_wrong_shapes_are_named(transition, mean, covariance, steps, named):
    with pytest.raises(InputError, match=named):
        propagate(transition, mean, covariance, steps)


def test_faults_are_named_with_their_step():
    @jax.jit
    def run(covariance, noise, edge):
        def transition(x):
            return x + 1 + 0 * jnp.sqrt(edge - x[0]), jnp.where(x[0] > 1.5, noise, 1e-4 * np.eye(2))

        return propagate(transition, np.zeros(2), covariance, 6)

    zero, bad = np.zeros((2, 2)), 1e-6 * np.array([[1.0, 2.0], [2.0, 1.0]])
    run(zero, zero, 9.0).check()
    for wrong in (bad, np.array([[1e-4, 1e-5], [0, 1e-4]])):
        with pytest.raises(InputError, match="initial covariance is indefinite or not symmetric"):
            run(wrong, zero, 9.0).check()
    with pytest.raises(InputError, match="covariance at step 3 is indefinite"):
        run(zero, bad, 9.0).check()
    with pytest.raises(RunError, match="not finite at step 5"):
        run(zero, zero, 3.5).check()
    with pytest.raises(RunError, match="not finite at step 1"):
        propagate(lambda x: (jnp.log(x), x**2), [-1.0], [[0.0]], 2)


@pytest.mark.slow
def test_a_mixture_follows_the_trigonometric_case_where_one_gaussian_fails(x64):
    def variances(predictor):
        predict = jax.jit(lambda: propagate(propagation.trigonometric, np.zeros(2), np.zeros((2, 2)), 10, predictor))
        return np.diagonal(predict().covariance[-1])

    truth = variances(foresight.MonteCarlo(500_000))
    assert variances(None)[1] > 6 * truth[1]
    np.testing.assert_allclose(variances(foresight.GaussianSum()), truth, rtol=0.35)


@pytest.mark.slow
def test_importing_changes_no_global_state():
    check = "import jax; a = dict(jax.config.values); import tutee.foresight; b = jax.config.values"
    check += "; assert all(b[k] == v for k, v in a.items()); assert not jax.live_arrays()"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_an_audit_takes_the_parameters_that_predict_takes(x64):
    problem = foresight.Problem(
        lambda x, u, t: (x + u, jnp.array([0.01])),
        lambda parameters, x, t: parameters["gain"] * (1 - x[parameters["axis"]]),
        lambda x, u, t: x[0] ** 2,
        horizon=3,
        parameters={"gain": 0.5, "axis": foresight.Frozen(0)},
    )
    plain = {"gain": np.array(0.25), "axis": 0}
    report = foresight.audit(problem, np.zeros(1), plain, particles=500)
    assert report.trusted and report.forecast.states.mean[:, 0] == pytest.approx(1 - 0.75 ** np.arange(4))
