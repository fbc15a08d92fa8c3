"""Promises over a whole path, and plans that are made again."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from tutee import InputError, foresight
from tutee.foresight import auditing, compiled

NOISE, STEPS = 0.1, 6


def walk(probability=0.9, roof=lambda x, t: 1 - x[0], **changes):
    """A random walk that is drawn to 2, under a roof."""
    problem = foresight.Problem(
        lambda x, u, t: (x + u, jnp.array([NOISE**2])),
        foresight.open_loop(),
        lambda x, u, t: (x[0] + u[0] - 2) ** 2,
        [foresight.Constraint(roof, probability, over="path", name="roof")],
        horizon=STEPS,
        parameters=foresight.Bounded(np.zeros((STEPS, 1)), -2, 2),
    )
    return dataclasses.replace(problem, **changes)


def true_risk(actions, roof=1.0):
    """The walk's positions are jointly Gaussian."""
    steps = np.arange(1, STEPS + 1)
    return 1 - multivariate_normal(np.cumsum(actions), NOISE**2 * np.minimum.outer(steps, steps)).cdf([roof] * STEPS)


def test_a_plan_keeps_its_whole_path_and_a_later_one_compiles_only_what_has_changed(monkeypatch):
    # Too long a list for a controller's watch to look into.
    roofs, traced, predict = [1.0] * 2000, [], compiled.predict
    monkeypatch.setattr(compiled, "predict", lambda *arguments: traced.append(1) or predict(*arguments))

    def plan(start=0.0, **changes):
        traced.clear()
        return foresight.optimise_trajectory(walk(roof=lambda x, t: np.array(roofs)[-1] - x[0], **changes), [start])

    first = plan()
    # An equal share of the risk for each step would spend only 0.05 of it.
    assert 0.085 < true_risk(first.parameters) <= 0.1 and traced
    assert first.audit.risks[0].worst.mean == pytest.approx(true_risk(first.parameters), abs=0.01)
    assert first.audit.safe_step > first.audit.safe_path > 0.9 and "over 6 steps" in str(first.audit)

    assert 0.085 < true_risk(plan(0.3).parameters, 0.7) <= 0.1 and not traced
    narrow = plan(parameters=foresight.Bounded(np.zeros((STEPS, 1)), -0.3, 0.3))
    assert narrow.parameters.max() == pytest.approx(0.3) and not traced
    assert plan().parameters.tolist() == first.parameters.tolist() and not traced
    roofs[-1] = 0.5
    assert 0.085 < true_risk(plan().parameters, 0.5) <= 0.1 and traced


def test_programs_differ_wherever_a_value_does(x64):
    table = np.zeros(5000)

    def fingerprint(**changes):
        engine = compiled.Compiled(walk(roof=lambda x, t: jnp.asarray(table)[t.astype(int)] - x[0], **changes), None)
        return engine.fingerprint(compiled.Situation(None, np.zeros(STEPS), np.zeros(1), 0.0))

    before = fingerprint()
    assert fingerprint() == before
    for change in ({"probability": 0.8}, {"length": 9}, {"covariance": [1.0]}, {"final_cost": lambda x, t: x[0]}):
        assert fingerprint(**change) != before
    table[4321] = 1e-15
    assert fingerprint() != before


def test_a_horizon_is_predicted_with_an_equal_share_of_the_risk_for_each_step_and_row(x64):
    problem = walk(roof=lambda x, t: jnp.array([1 - x[0], 1 + x[0]]), length=50)
    truth = 1 - norm.isf(0.1 / (2 * 50)) * NOISE * np.sqrt(np.arange(1, STEPS + 1))
    margins = jax.jit(lambda x: foresight.predict(problem, x).margins[0])(np.zeros(1))
    np.testing.assert_allclose(margins, np.c_[truth, truth], atol=1e-5)


def test_the_audit_counts_a_path_as_broken_by_any_step_or_row():
    def verdict(over, each):
        values = np.random.default_rng(0).uniform(size=(10, 5000, 2)) - each
        return auditing.risk(foresight.Constraint(np.negative, 0.9, over=over), values)

    assert [verdict("step", 0.01).verdict, verdict("path", 0.01).verdict] == ["met", "missed"]
    assert verdict("path", 0.01).worst.mean == pytest.approx(1 - 0.99**20, abs=0.02)
    assert verdict("path", 0.004).verdict == "met"


@pytest.mark.parametrize("options", [{"probability": None}, {"on": "end"}, {"over": "episode"}])
def test_a_promise_that_means_nothing_is_refused(options):
    with pytest.raises(InputError, match="path"):
        foresight.Constraint(np.negative, **{"over": "path"} | options)


class Hover(foresight.ForesightTask):
    """Its policy can put each step exactly at its limit, so the steps' risks add up."""

    states, actions, length = ("height",), ("climb",), 20

    def problem(self):
        return walk(policy=lambda target, x, t: target - x, parameters=0.0, horizon=3)

    def start(self, key):
        return jnp.zeros(1)


@pytest.mark.slow
def test_a_controller_keeps_its_probability_over_an_episode_much_longer_than_its_horizon():
    task, random, risks = Hover(), np.random.default_rng(0), []
    controller = foresight.Controller(task.built)
    for seed in range(10):
        controller.reset(seed)
        state, safe = np.zeros(1), 1.0
        for _ in range(task.length):
            mean = state + controller(state)
            state, safe = random.normal(mean, NOISE), safe * norm.cdf((1 - mean[0]) / NOISE)
        risks.append(1 - safe)
    assert 0.02 < np.mean(risks) <= 0.1
    evaluation = task.evaluate(controller, 30, 0)
    assert next(iter(evaluation.samples)) == "safe_path" and not evaluation.failure

    # Each step is safe with 98%, and the episode with only 67%.
    bold = foresight.Controller(task.built, None, parameters=1 - NOISE * norm.ppf(0.98))
    bold.tightenings = 0  # As a plan has, which makes it a promise.
    assert "NOT SAFE AS ASKED" in (failure := task.evaluate(bold, 200, 0).failure) and "over 20 steps" in failure
    assert task.all_meanings()["safe_path"].target == pytest.approx(0.9)
    timid = foresight.Controller(task.built, None, parameters=0.0)
    assert [task.evaluate(timid, count, 0).verdict.title for count in (200, 5)] == [
        "Safe as asked",
        "Safe under the model",
    ]
