"""A policy acts on measurements. The truth is the closed form of a linear system."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import tutee
from tutee import foresight

DEVIATION = np.hypot(0.02, 0.05)
HIGHEST = 1 - norm.ppf(0.95) * DEVIATION


def roof(parameters=0.0):
    return foresight.Problem(
        lambda x, u, t: (x + u, jnp.array([0.02**2])),
        lambda target, x, t: target - x,
        lambda x, u, t: (x[0] - 2) ** 2,
        [foresight.Constraint(lambda x, t: 1 - x[0], 0.95, name="roof")],
        horizon=4,
        parameters=parameters,
        covariance=[[0.05**2]],
    )


PREDICTORS = [
    foresight.Unscented(),
    foresight.Generalised(),
    foresight.Linearised(),
    foresight.GaussianSum(2),
    foresight.MonteCarlo(100_000, noise=lambda key, shape: jax.random.rademacher(key, shape) * np.ones(2)),
]


@pytest.mark.parametrize("predictor", PREDICTORS, ids=lambda one: type(one).__name__)
def test_a_linear_loop_with_a_noisy_sensor_has_its_closed_form(predictor):
    rng = np.random.default_rng(0)
    a, b, gain = np.eye(2) + 0.2 * rng.normal(size=(2, 2)), rng.normal(size=(2, 1)), rng.normal(size=(1, 2))
    q, r, start = np.array([1e-3, 2e-3]), np.array([[0.02, 0.01], [0.01, 0.03]]), np.array([1.0, -1.0])
    problem = foresight.Problem(
        lambda x, u, t: (a @ x + b @ u, q),
        lambda _, x, t: -gain @ x,
        lambda x, u, t: u[0] ** 2,
        horizon=4,
        covariance=r,
    )
    # The first action is known, since its measurement is. Every later one carries the sensor's error.
    loop, expected = a - b @ gain, [r, a @ r @ a.T + np.diag(q)]
    for _ in range(3):
        expected.append(loop @ expected[-1] @ loop.T + b @ gain @ r @ gain.T @ b.T + np.diag(q))
    with jax.enable_x64(True):
        states = jax.jit(lambda x: foresight.predict(problem, x, predictor=predictor).states)(start).check()
    tolerance = 2e-3 if isinstance(predictor, foresight.MonteCarlo) else 1e-6
    np.testing.assert_allclose(states.covariance, expected, rtol=10 * tolerance, atol=tolerance)
    np.testing.assert_allclose(states.mean[-1], np.linalg.matrix_power(loop, 4) @ start, atol=5 * tolerance)


def test_the_audit_sees_the_risk_that_the_sensor_adds():
    report = foresight.audit(roof(0.957), np.zeros(1))
    assert report.risks[0].steps == pytest.approx(norm.sf(0.043 / DEVIATION), abs=0.012) and not report.met
    exact = dataclasses.replace(roof(0.957), covariance=None, start_covariance=[0.05**2])
    assert foresight.audit(exact, np.zeros(1)).risks[0].steps == pytest.approx(norm.sf(0.043 / 0.02), abs=0.004)


def test_a_controller_leaves_room_for_its_sensor():
    controller = foresight.Controller(roof(), foresight.Tuning(tighten=False))
    for _ in range(10):
        controller(np.array([0.5]))
    assert controller.parameters == pytest.approx(HIGHEST, abs=0.006)


def test_an_evaluation_measures_at_every_step():
    class Roof(foresight.ForesightTask):
        states, actions, length = ("height",), ("climb",), 6

        def problem(self):
            return roof(0.957)

        def start(self, key):
            return jnp.zeros(1)

        def outcomes(self, states):
            return {"broken": (states[1:, 0] > 1).mean()}

    found = tutee.train(Roof, "fixed", episodes=1000, report=False, progress=False).evaluation.metrics
    assert found["broken"].mean == pytest.approx(norm.sf(0.043 / DEVIATION), abs=0.02)


@pytest.mark.parametrize("order", [1, -1])
def test_one_array_serves_the_callers_precision_and_ours(order):
    obstacle, state = np.array([1.0, 0.0]), np.array([0.4, 0.0])
    barrier = foresight.BarrierQP(
        lambda x, t: jnp.zeros(2), lambda x, t: jnp.eye(2), lambda x, t: jnp.sum((x - obstacle) ** 2) - 0.25
    )
    compiled, guarded = jax.jit(barrier.filter), barrier.guard(lambda _: np.array([1.0, 0.0]))
    with jax.enable_x64(False):
        for act in [lambda: compiled(state, np.array([1.0, 0.0])).action, lambda: guarded(state)][::order]:
            np.testing.assert_allclose(act(), [0.11 / 1.2, 0], atol=1e-5)


def test_a_model_that_was_compiled_in_float32_can_be_audited():
    drift = np.array([0.0])
    model = jax.jit(lambda x, u, t: (x + u + drift, jnp.array([0.02**2])))
    with jax.enable_x64(False):
        model(np.zeros(1), np.zeros(1), 0.0)
        assert foresight.audit(dataclasses.replace(roof(0.5), model=model), np.zeros(1), particles=500).met


def test_a_controller_follows_a_limit_that_was_moved():
    limits = {"roof": np.array([1.0])}
    constraint = foresight.Constraint(lambda x, t: limits["roof"] - x, 0.95)
    problem = dataclasses.replace(roof(), constraints=[constraint], covariance=None)
    controller = foresight.Controller(problem, foresight.Tuning(tighten=False))
    assert controller(np.zeros(1)) == pytest.approx(1 - 0.02 * norm.ppf(0.95), abs=0.01)
    limits["roof"] -= 0.5
    with pytest.warns(RuntimeWarning, match="compiled again"):
        assert controller(np.zeros(1)) == pytest.approx(0.5 - 0.02 * norm.ppf(0.95), abs=0.01)


@pytest.mark.filterwarnings("error")
def test_a_guard_follows_a_wall_that_was_moved():
    wall = 1.0
    barrier = foresight.BarrierQP(lambda x, t: jnp.zeros(1), lambda x, t: jnp.eye(1), lambda x, t: wall - x)
    guarded = barrier.guard(lambda _: np.array([5.0]))
    assert [guarded(np.zeros(1))[0] for _ in range(2)] == pytest.approx([1, 1])
    wall = 0.25
    with pytest.warns(RuntimeWarning, match="compiled again"):
        assert guarded(np.zeros(1)) == pytest.approx(0.25)
