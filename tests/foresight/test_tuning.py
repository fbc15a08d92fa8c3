import dataclasses
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import expon, norm

from tutee import InputError, RunError, foresight
from tutee.foresight import auditing, parameters, tuning
from tutee.foresight.model_check import check_model

NOISE = 0.1


def walk(*constraints, **changes):
    """A noisy integrator that is drawn to x = 2, by a list of actions."""
    problem = foresight.Problem(
        lambda x, u, t: (x + u, jnp.array([NOISE**2])),
        foresight.open_loop(),
        lambda x, u, t: (x[0] + u[0] - 2) ** 2,
        constraints,
        horizon=4,
        parameters=foresight.Bounded(np.zeros((4, 1)), -2, 2),
    )
    return dataclasses.replace(problem, **changes)


def wall(x, t):
    return 1 - x[0]


DEVIATIONS = NOISE * np.sqrt(np.arange(1, 5))


def test_costs_and_margins_match_closed_forms(x64):
    problem = walk(
        foresight.Constraint(wall, None),
        foresight.Constraint(wall, 0.9),
        foresight.Constraint(wall, 0.9, cantelli=True),
        foresight.Constraint(wall, on="action"),
        foresight.Constraint(wall, None, on="end"),
    )
    forecast = jax.jit(lambda actions: foresight.predict(problem, [0.0], actions))(np.full((4, 1), 0.2))
    room = 1 - 0.2 * np.arange(1, 5)
    truth = [room, room - norm.ppf(0.9) * DEVIATIONS, room - 3 * DEVIATIONS, [0.8] * 4, [0.2]]
    np.testing.assert_allclose(np.concatenate(forecast.margins)[:, 0], np.concatenate(truth), atol=1e-5)
    assert forecast.cost == pytest.approx(np.mean((room + 1) ** 2 + NOISE**2 * np.arange(4)))


def test_the_projection_agrees_with_another_solver(x64):
    random = np.random.default_rng(0)
    project = jax.jit(lambda proposal, rows, needed: tuning.project(proposal, rows, needed, -1.0, 1.0))

    def nearest(proposal, rows, needed):
        options = {"bounds": [(-1, 1)] * 5, "constraints": {"type": "ineq", "fun": lambda d: rows @ d - needed}}
        return minimize(lambda d: ((d - proposal) ** 2).sum(), 0 * proposal, tol=1e-12, **options).x

    for _ in range(20):
        given = random.normal(size=5), random.normal(size=(4, 5)), -random.uniform(size=4)
        np.testing.assert_allclose(project(*given), nearest(*given), atol=2e-3)


@pytest.mark.parametrize("size", [2, 40], ids=["every row", "merged rows"])
def test_the_update_restores_feasibility_then_keeps_it_while_the_cost_falls(x64, size):
    def objective(vector):
        return ((vector - 1) ** 2).sum(), jnp.stack([1 - vector @ vector, 5 - vector[0]])

    step = jax.jit(lambda iterate: foresight.constrained_update(objective, iterate))
    history = [step(tuning.Iterate.at(np.linspace(-1, -2, size)))]
    for _ in range(300):
        history.append(step(history[-1]))
    violations, costs = np.array([(one.violation, one.cost) for one in history]).T
    assert violations[0] > 0 and (np.diff(violations) <= 0).all()
    assert (np.diff(costs[violations == 0]) <= 0).all()
    assert costs[-1] == pytest.approx((size**0.5 - 1) ** 2, rel=0.05)


def test_marked_parameters_round_trip():
    marked = {"a": foresight.Positive([1.0, 2.0], high=4), "b": foresight.Frozen(7), "c": [0.5, 0.25], "f": jnp.tanh}
    layout = parameters.Layout(marked)
    np.testing.assert_allclose(layout.high, [np.log(4), np.log(4), np.inf, np.inf])
    values = layout.values(layout.vector(marked) + 1)
    np.testing.assert_allclose([*values["a"], values["b"], *values["c"]], [np.e, 2 * np.e, 7, 1.5, 1.25], rtol=1e-6)
    with pytest.raises(InputError, match="outside"):
        foresight.Positive(0.0)
    with pytest.raises(InputError, match=r"shape \(3,\), but the problem's is \(2,\)"):
        layout.vector(marked | {"c": [1.0, 2.0, 3.0]})


class Forgetful(foresight.Unscented):
    """It keeps only the last step's noise, and so is too sure."""

    def advance(self, belief, moved, transition, step):
        return self.start(transition(belief.mean))


def test_a_plan_is_tightened_just_enough_when_the_prediction_is_too_sure():
    plan = foresight.optimise_trajectory(walk(foresight.Constraint(wall, 0.9)), [0.0], predictor=Forgetful())
    true_risks = norm.sf((1 - np.cumsum(plan.parameters)) / DEVIATIONS)
    assert plan.tightenings >= 1 and plan.audit.met and not plan.audit.trusted
    assert ((true_risks > 0.08) & (true_risks <= 0.1)).all()
    np.testing.assert_allclose(plan.audit.risks[0].steps, true_risks, atol=0.01)


@pytest.mark.slow
def test_a_plan_that_cannot_meet_its_probability_is_refused():
    problem = walk(foresight.Constraint(lambda x, t: 0.1**2 - x[0] ** 2, name="corridor"))
    with pytest.raises(RunError, match=r"No plan was found.*corridor. has risk.*missed"):
        foresight.optimise_trajectory(problem, [0.0])


def test_the_audit_measures_risk_and_checks_the_model_against_data():
    random = np.random.default_rng(0)
    states, actions = random.normal(size=(2, 400, 1))
    recorded = foresight.Transitions(states, actions, states + actions + NOISE * random.normal(size=(400, 1)))
    problem = walk(foresight.Constraint(wall, 0.9))
    report = foresight.audit(problem, [0.0], parameters=np.array([[0.8], [0], [0], [0]]), transitions=recorded)
    assert report.trusted and not report.met and report.risks[0].verdict == "missed"
    assert report.safe_step == pytest.approx(norm.cdf(1), abs=0.012)
    assert report.safe_path < report.safe_step
    assert report.model.consistent and "Under the model" in str(report)
    for wrong in (recorded.next_states + NOISE, states + actions + 2 * NOISE * random.normal(size=(400, 1))):
        assert not check_model(problem.model, recorded._replace(next_states=wrong)).consistent


def test_a_controller_tunes_itself_up_to_the_constraint_and_names_bad_input():
    problem = walk(foresight.Constraint(wall), policy=lambda target, x, t: target - x, parameters=0.0)
    controller = foresight.Controller(problem)
    assert 0.01 < norm.sf((1 - controller([0.0])[0]) / NOISE) <= 0.05
    assert controller.info.feasible and controller.info.constraint == "wall" and controller.time == 1
    assert not jax.config.jax_enable_x64
    controller.reset()
    assert controller.parameters == 0
    with pytest.raises(InputError, match="Component 0 of the state is not finite"):
        controller([np.nan])


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1.0, 1e-3])
def test_a_controller_keeps_its_probability_under_skewed_noise_only_because_it_tightens(unit):
    problem = walk(
        foresight.Constraint(lambda x, t: unit * wall(x, t), 0.99),
        policy=lambda target, x, t: target - x,
        parameters=0.0,
        noise=lambda key, shape: jax.random.exponential(key, shape) - 1,
    )

    def true_risk(controller):
        return expon.sf((1 - controller([0.0])[0]) / NOISE + 1)

    assert 0.001 < true_risk(foresight.Controller(problem)) <= 0.01
    if unit == 1:
        assert true_risk(foresight.Controller(problem, foresight.Tuning(tighten=False))) > 0.03


@pytest.mark.slow
def test_updates_run_side_by_side_under_vmap_and_a_controller_warns_or_stops(x64):
    problem = walk(
        foresight.Constraint(wall),
        policy=lambda push, x, t: push + 0 * jnp.sqrt(x + 5),
        parameters=foresight.Bounded(0.0, -0.1, 1),
    )

    def tuned(state):
        def objective(vector):
            forecast = foresight.predict(problem, state, vector[0])
            return forecast.cost, forecast.margins[0].ravel()

        def update(_, iterate):
            return foresight.constrained_update(objective, iterate, low=-0.1, high=1)

        return jax.lax.fori_loop(0, 40, update, tuning.Iterate.at(jnp.zeros(1)))

    found = jax.jit(jax.vmap(tuned))(np.array([[0.0], [-1.0], [2.0]]))
    assert (found.violation == 0).tolist() == [True, True, False]
    truth = [*(np.array([1, 2]) - norm.ppf(0.95) * 2 * NOISE) / 4, -0.1]
    np.testing.assert_allclose(found.vector[:, 0], truth, atol=0.01)
    controller = foresight.Controller(problem)
    with pytest.warns(RuntimeWarning, match="predicted to break 'wall'"):
        controller([2.0])
    with pytest.raises(RunError, match="not finite at step 1"):
        controller([-6.0])


def test_a_few_paths_show_a_lasting_excess_and_chance_alone_shows_none():
    def verdicts(true_risk):
        draws = np.random.default_rng(0).uniform(size=(100, 100, 20, 1)) - true_risk
        return [auditing.risk(foresight.Constraint(wall), values).verdict for values in draws]

    assert verdicts(0.05).count("missed") <= 3
    assert verdicts(0.1).count("missed") >= 97


@pytest.mark.slow
def test_the_crane_arrives_within_its_swing_only_when_it_is_retuned():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "from_model.py"))
    (before, _), (after, left) = example["results"].values()
    assert after <= 0.05 < before and left < 0.1


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"cost": lambda x, u, t: jnp.zeros(2)}, "cost must give one number"),
        ({"policy": lambda p, x, t: jnp.zeros((1, 1))}, "policy must give a number or a vector"),
        ({"model": lambda x, u, t: (jnp.zeros(2), jnp.eye(2))}, r"model gives a mean of shape \(2,\)"),
        ({"constraints": [foresight.Constraint(lambda x, t: x[0] < 1)]}, "not bool"),
        ({"constraints": [wall]}, "constraints must be a list such as"),
    ],
)
def test_mistakes_in_a_problem_are_named(changes, named):
    with pytest.raises(InputError, match=named):
        jax.eval_shape(lambda: foresight.predict(walk(**changes), [0.0]))
