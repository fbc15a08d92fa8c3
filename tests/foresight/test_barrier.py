import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog, nnls

from tutee import InputError, RunError, foresight
from tutee.foresight import Status, active_set, programs
from tutee.tasks.follow import Follow


def shortest(rows, bounds):
    """Lawson and Hanson's reduction of a least-distance problem to non-negative least squares; None if infeasible."""
    system, target = np.vstack([rows.T, bounds]), np.eye(rows.shape[1] + 1)[-1]
    residual = system @ nnls(system, target)[0] - target
    return -residual[:-1] / residual[-1] if np.linalg.norm(residual) > 1e-7 else None


@pytest.mark.parametrize(("count", "size"), [(8, 3), (20, 7)])
def test_the_qp_agrees_with_another_solver(x64, count, size):
    random = np.random.default_rng(0)
    rows, bounds = random.normal(size=(300, count, size)), random.normal(-0.7, 1, (300, count))
    rows[:50, 1], bounds[:50, 1] = rows[:50, 0], bounds[:50, 0]
    rows[50:100, 1], rows[100:150, 1] = -2 * rows[50:100, 0], 0
    points, solved = map(np.asarray, jax.jit(jax.vmap(programs.least_norm))(rows, bounds))
    truths = list(map(shortest, rows, bounds))
    assert solved.tolist() == [truth is not None for truth in truths]
    assert 50 < solved.sum() < 280
    np.testing.assert_allclose(points[solved], [truth for truth in truths if truth is not None], rtol=1e-6, atol=1e-8)

    # A guard's solver. The last variable is the slack, which it does not give.
    ends, action = np.repeat([0, -np.inf, np.inf], size + 1), np.zeros(size - 1)
    unit, needed = map(np.asarray, jax.jit(jax.vmap(programs.unit_rows))(rows, bounds))
    for table, truth in zip(np.dstack([unit, needed]), truths, strict=True):
        table = np.frombuffer(np.append(table, ends).tobytes())
        assert active_set.nearest_action(table, action, *active_set.workspace(size - 1)) == (truth is not None)
        assert truth is None or action == pytest.approx(truth[:-1], rel=1e-6, abs=1e-8)


def test_the_qp_takes_no_rows_and_infinite_bounds_and_flags_a_contradiction():
    assert programs.least_norm(np.zeros((0, 2)), np.zeros(0))[1]
    solve, rows = jax.jit(programs.least_norm), np.array([[1.0], [-1.0]])
    point, solved = solve(rows, np.array([1.0, -np.inf]))
    assert solved and point[0] == pytest.approx(1)
    point, solved = solve(rows, np.array([1.0, 1.0]))
    assert not solved and np.isfinite(point).all()


def test_the_margin_agrees_with_a_linear_programme(x64):
    random = np.random.default_rng(1)
    rows, offsets = random.normal(size=(60, 5, 4)), random.normal(-2, 2, (60, 5))
    rows[:20, 1] = -rows[:20, 0]
    low, high = np.array([-1, 0.5, -np.inf, -2]), np.array([2, 1, 1, -2])
    margins = jax.jit(jax.vmap(lambda a, b: programs.best_margin(a, b, low, high)[0]))(rows, offsets)
    box = [*zip(np.maximum(low, -programs.FAR), high, strict=True), (None, None)]
    truths = [
        -linprog(-np.eye(5)[-1], np.c_[-a, np.ones(5)], b, bounds=box).fun for a, b in zip(rows, offsets, strict=True)
    ]
    np.testing.assert_allclose(margins, truths, rtol=1e-8, atol=1e-8)
    assert min(truths) < 0 < max(truths)


def test_the_action_and_the_margin_have_exact_gradients(x64):
    controller = Follow().built.policy

    def outputs(values):
        decision = controller({"rates": values[5:8], "decay": values[8]}, values[:5], values[9])
        return (found := jnp.append(decision.action, decision.margin)), (found, decision.status)

    random = np.random.default_rng(2)
    at = np.array([0, 0, 0, 0.8, 0, 1, 1, 1, 1, 0.3]) + 0.2 * random.normal(size=(40, 10))
    batch = jax.jit(jax.vmap(jax.jacrev(outputs, has_aux=True)))
    slopes, (_, statuses) = batch(at)
    assert {Status.FILTERED, Status.INFEASIBLE} <= set(statuses.tolist())
    differences = [(batch(at + step)[1][0] - batch(at - step)[1][0]) / 2e-7 for step in 1e-7 * np.eye(10)]
    np.testing.assert_allclose(slopes, np.stack(differences, -1), rtol=1e-4, atol=1e-5)


def wall(limit, **options):
    """A point in a current of 1 m/s, which carries it towards a wall at x = 1."""
    parts = lambda x, t: jnp.ones(1), lambda x, t: jnp.eye(1), lambda x, t: 1 - x[0]
    return foresight.BarrierQP(*parts, bounds=(-limit, limit), **options)


def test_every_change_to_the_nominal_action_has_a_status():
    decide = jax.jit(wall(0.5, rates=2.0).filter)
    # The row is −(1 + u) + 2(1 − x) ≥ 0.
    for state, wanted, action, status, margin in [
        (0.0, 0.2, 0.2, Status.UNCHANGED, 1.5),
        (0.0, 3.0, 0.5, Status.FILTERED, 1.5),
        (0.6, 0.2, -0.2, Status.FILTERED, 0.3),
        (0.9, 0.2, -0.5, Status.INFEASIBLE, -0.3),
        (0.0, np.nan, np.nan, Status.FAILED, np.nan),
        (np.nan, 0.2, np.nan, Status.FAILED, np.nan),
    ]:
        decision = decide(np.array([state]), np.array([wanted]))
        assert decision.status == status
        np.testing.assert_allclose([decision.action[0], decision.margin], [action, margin], atol=2e-3)


def test_a_guard_holds_the_wall_or_names_the_infeasible_step():
    def drive(limit):
        guarded, path = wall(limit, rates=2.0).guard(lambda x: np.ones(1)), [np.zeros(1)]
        for _ in range(100):
            path.append(path[-1] + 0.05 * (1 + guarded(path[-1])))
        return np.max(path)

    assert 0.99 < drive(np.inf) <= 1
    with pytest.raises(RunError, match="QP is infeasible, with margin -"):
        drive(0.5)


def test_a_guard_refuses_what_is_not_finite():
    guarded = wall(np.inf).guard(lambda wanted: wanted)
    for wanted, state in [([np.nan], [0.0]), ([0.0], [np.inf]), ([-np.inf], [0.0])]:
        with pytest.raises(RunError, match="not finite"):
            guarded(wanted, state)
    assert guarded([-2.0], [0.0]) == -2


def test_a_position_is_held_through_a_force():
    parts = lambda x, t: jnp.array([x[1], 0]), lambda x, t: jnp.array([[0], [1]]), lambda x, t: 1 - x[0]
    guarded, state = foresight.BarrierQP(*parts, rates=3.0, relative_degree=2).guard(lambda x: 2.0), np.zeros(2)
    for _ in range(300):
        state = state + 0.02 * np.array([state[1], guarded(state)])
        assert state[0] <= 1
    assert state[0] > 0.99


def test_the_highest_rate_that_a_tuner_may_choose_does_not_step_through_the_wall():
    period = 0.2
    highest = wall(np.inf).parameters(period)["rates"].high
    assert 0.9 + period * (1 + wall(np.inf, rates=highest).guard(lambda x: 5.0)([0.9])) <= 1


def test_wrong_shapes_are_named_by_the_qp():
    with pytest.raises(InputError, match=r"nominal action has shape \(2,\)"):
        wall(1).filter([0.0], [0.0, 0.0])
    with pytest.raises(InputError, match="there are 1 barriers"):
        wall(1, rates=[1, 2]).filter([0.0], [0.0])
    with pytest.raises(InputError, match="low at most high"):
        wall(-1)


@pytest.mark.slow
def test_a_trained_policy_is_kept_clear_of_an_obstacle_it_never_saw():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "safety_filter.py"))
    (hit, _), (clearance, distance) = example["results"].values()
    assert hit < 0 <= clearance
    assert distance < 0.3
    # The same policy as the nominal action of a compiled controller.
    policy, barrier, state = example["policy"], example["barrier"], np.array([-1.5, 0.0])
    decision = jax.jit(lambda x: barrier.filter(x, policy.act(x, jnp)))(state)
    assert decision.status == Status.FILTERED
    np.testing.assert_allclose(decision.action, barrier.guard(policy)(state), atol=1e-4)


def test_rates_above_a_long_periods_cap_start_at_it():
    fields = lambda x, t: 0 * x, lambda x, t: jnp.eye(1), lambda x, t: 1 - x[0], lambda x, t: x[0] ** 2
    barrier = foresight.BarrierQP(*fields, rates=[0.5, 1.0])
    assert barrier.parameters(1.0)["rates"].value.tolist() == [0.5, 0.75]
    assert [barrier.parameters(period)["decay"].value for period in (0.1, 1.0, 100.0)] == [1.0, 0.75, 0.0075]
