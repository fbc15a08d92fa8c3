"""A controller with a deadline. The tests hold its tuner at a gate, and give it a clock that only they move."""

import threading
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from tutee import InputError, RunError, foresight
from tutee.foresight import background, engines, inline, tuner

NOISE, HORIZON, TUNING = 0.1, 4, foresight.Tuning(deadline=1e-3, updates=20)
PROBLEM = foresight.Problem(
    lambda x, u, t: (x + jnp.append(u, 0 * jnp.sqrt(x[1] + 5)), jnp.array([NOISE**2, 0])),
    lambda target, x, t: target - x[0],
    lambda x, u, t: (x[0] - 2) ** 2,
    # The roof is the second state.
    [foresight.Constraint(lambda x, t: x[1] - x[0], name="roof")],
    horizon=HORIZON,
    parameters=foresight.Bounded(0.0, -1, 2),
)


@pytest.fixture(scope="module")
def engine():
    with jax.enable_x64(True):
        return engines.engine_for(PROBLEM, None)


@pytest.fixture
def world(monkeypatch):
    """Rounds on the tuner's thread wait until ``gate`` is set. One on the caller's thread takes a second."""
    world, retune = types.SimpleNamespace(now=0.0, gate=threading.Event()), tuner.Tuner.retune

    def gated(self, at, tuning):
        if threading.current_thread() is threading.main_thread():
            world.now += 1
        else:
            world.gate.wait()
        return retune(self, at, tuning)

    monkeypatch.setattr(tuner.Tuner, "retune", gated)
    monkeypatch.setattr(background, "clock", lambda: world.now)
    yield world
    world.gate.set()


def risk(target, roof):
    return norm.sf((roof - target) / NOISE)


def test_calls_act_on_the_last_checked_parameters_while_the_tuner_is_held(engine, world):
    controller = foresight.Controller(engine, TUNING)
    controller.prepare([0, 1])
    target = controller.parameters
    assert 0.01 < risk(target, 1) <= 0.05 and controller.time == 0
    for age in range(HORIZON):
        assert controller([0.25, 1.5]) == target - 0.25
        assert controller.info[-4:] == (age, False, False, False) and controller.info.feasible
    with pytest.warns(RuntimeWarning, match="act unchecked"):
        assert controller([0.25, 1.5]) == target - 0.25
    assert controller.info.expired and not controller.info.late

    # The round that was held began at time 1, under the higher roof.
    world.gate.set()
    controller.wait()
    world.gate.clear()
    assert 0.01 < risk(controller([0, 1.5], time=3)[0], 1.5) <= 0.05
    assert controller.info.age == 2 and not controller.info.expired


def test_a_fallback_acts_while_the_parameters_are_infeasible_or_expired(engine, world):
    controller = foresight.Controller(engine, TUNING, fallback=lambda x, t: [-7.0])
    assert controller([0, 1]) > 0 and not controller.info.fell_back
    assert controller([0, -2], time=HORIZON) == -7 and controller.info.expired and controller.info.fell_back
    world.gate.set()
    controller.wait()
    assert controller([0, -2], time=HORIZON) == -7
    assert controller.info.feasible is False and not controller.info.expired
    controller.fallback = None
    with pytest.warns(RuntimeWarning, match="predicted to break 'roof'"):
        assert controller([0, -2], time=HORIZON) == pytest.approx(-1)
    controller.fallback = lambda x, t: [1, 2]
    with pytest.raises(InputError, match=r"fallback must give a finite action of shape \(1,\)"):
        controller([0, -2], time=HORIZON)


def test_only_the_first_episode_begins_late_and_the_others_from_its_warm_up(engine, world):
    controller = foresight.Controller(engine, TUNING)
    first = controller([0, 1])
    assert controller.info.late
    # This round is still held at the reset, and its result must never act.
    controller([0, 2])
    controller.reset()
    assert controller([0, 1.2]) == first and not controller.info.late
    world.gate.set()
    controller.wait()
    assert controller.parameters == first
    controller.reset()
    world.gate.clear()
    with pytest.warns(RuntimeWarning, match="predicted to break 'roof'"):
        assert controller([0, 0.5]) == first and not controller.info.late
    controller.reset()
    controller.prepare([0, 0.5])
    assert risk(controller([0, 0.5])[0], 0.5) <= 0.05 and not controller.info.late


def test_a_check_that_would_outlast_the_deadline_is_made_beside_the_calls(engine, world, monkeypatch):
    check = tuner.Tuner.check

    def slow(self, at, tuning):
        world.now += threading.current_thread() is threading.main_thread()
        return check(self, at, tuning)

    monkeypatch.setattr(tuner.Tuner, "check", slow)
    controller = foresight.Controller(engine, TUNING, fallback=lambda x, t: [-7.0])
    controller.prepare([0, 1])
    controller.reset()
    assert controller([0, 1]) > 0 and controller.info.age == 0 and not controller.info.late
    controller.reset()
    assert controller([0, 1.2]) == -7 and controller.info.expired and not controller.info.late
    controller.wait()
    assert controller([0, 1.2]) > 0 and controller.info.age == 1


def test_the_tuners_error_reaches_the_caller(engine, world):
    controller = foresight.Controller(engine, TUNING)
    controller([0, 1])
    controller([0, -6])
    world.gate.set()
    with pytest.raises(RunError, match="not finite at step 1"):
        controller.wait()


def test_a_loop_that_waits_for_each_round_tunes_as_one_without_a_deadline(engine):
    found = []
    for tuning in (TUNING, TUNING.replace({"deadline": None})):
        controller, path = foresight.Controller(engine, tuning, seed=3), []
        for roof in np.linspace(1, 1.5, 10):
            controller([0, roof])
            controller.wait()
            path.append(controller.parameters)
        found.append(path)
    np.testing.assert_allclose(*found, rtol=1e-12)


@pytest.mark.slow
def test_the_old_code_acts_until_the_new_is_compiled(world):
    goal = [0.5]
    problem = foresight.Problem(
        lambda x, u, t: (u, jnp.ones(1)), lambda p, x, t: p + goal[0], lambda x, u, t: u[0] ** 2, parameters=0.0
    )
    controller = foresight.Controller(problem, TUNING.replace({"line_search": False}))
    before = controller([0])
    goal[0] = 1.0
    with pytest.warns(RuntimeWarning, match="compiled again"):
        assert controller([0]) == before and not controller.info.late
    world.gate.set()
    controller.wait()
    assert controller([0], time=1) == pytest.approx(0, abs=0.1)
    assert controller.parameters == pytest.approx(-1, abs=0.1)


@pytest.mark.slow
def test_an_evaluation_reports_how_old_the_parameters_got():
    class Roofed(foresight.ForesightTask):
        states, actions, length = ("height", "roof"), ("climb",), 6

        def problem(self):
            return PROBLEM

        def start(self, key):
            return jnp.array([0.0, 1.0])

    evaluation = Roofed().evaluate(foresight.Controller(PROBLEM, TUNING), 3, 0)
    assert len(evaluation.samples["oldest_parameters"]) == 3 and evaluation.samples["cost"].max() < 3


def test_a_large_program_has_ended_on_the_inline_device_when_its_call_returns():
    long = jax.jit(lambda x: jax.lax.fori_loop(0, 300, lambda _, x: jnp.tanh(x @ x), x))
    with jax.default_device(inline.device()):
        assert long(np.ones((64, 64), np.float32)).is_ready()
