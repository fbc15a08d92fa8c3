"""A MuJoCo task as the model."""

import dataclasses
import json
from pathlib import Path

import mujoco
import numpy as np
import pytest

import tutee
from tutee import InputError, foresight
from tutee.foresight import simulated

CART = """<mujoco><option timestep="0.01" gravity="0 0 0"/>
<worldbody><body name="goal" mocap="true"/>
<body><joint name="rail" type="slide" axis="1 0 0"/><geom size="0.05" mass="1"/><site name="nose"/></body></worldbody>
<actuator><motor joint="rail" ctrlrange="-5 5"/></actuator></mujoco>"""
ROOT = Path(__file__).parents[2]


class Cart(tutee.MujocoTask):
    substeps, horizon = 5, 20
    physics = {"mass": tutee.Mass(1.0, 2.0), "motor": tutee.Strength(0.8, 1.2)}

    def model(self):
        return CART

    def observe(self, sim):
        return {"place": sim.qpos, "speed": sim.qvel, "privileged": sim.qpos}

    def rewards(self, sim, action):
        return {"distance": -((sim.qpos[:, 0] - 1) ** 2)}

    def terminated(self, sim):
        return sim.qpos[:, 0] > 0.01


def wall(sim, t):
    return 0.5 - sim.site("nose").xpos[:, 0]


def pushed(task=Cart, **changes):
    """One constant force, towards a goal that lies behind a wall."""
    problem = foresight.Problem(
        task, lambda force, seen, t: [force], None, [foresight.Constraint(wall, 0.9)], horizon=20, parameters=1.0
    )
    return dataclasses.replace(problem, **changes)


# Semi-implicit Euler covers this distance in 100 steps, for each unit of acceleration.
REACH = 0.01**2 * 100 * 101 / 2
ACCELERATIONS = np.divide(*np.random.default_rng(0).uniform([0.8, 1], [1.2, 2], (200_000, 2)).T)


@pytest.mark.parametrize("count", [0, 1, 4, 8, 9])
def test_the_sigma_points_have_the_ranges_moments_and_stay_inside_them(count):
    low = np.random.default_rng(count).uniform(0.5, 1, count)
    size, physics = simulated.sigma_physics({str(i): tutee.Mass(x, 3 * x) for i, x in enumerate(low)})
    offsets = np.reshape(list(physics.values()), (count, size)) - 2 * low[:, None]
    np.testing.assert_allclose(offsets @ offsets.T / size, np.diag(low**2 / 3), atol=1e-12)
    np.testing.assert_allclose(np.einsum("in,jn,kn->ijk", offsets, offsets, offsets), 0, atol=1e-12)
    assert (np.abs(offsets) < low[:, None]).all() and np.allclose(offsets.mean(1), 0)


def test_errors_persist_in_the_prediction_and_in_the_audit():
    report = foresight.audit(pushed(), None, particles=1000)
    ends = REACH * ACCELERATIONS
    # Errors that were drawn afresh each step would leave a quarter of this spread.
    assert report.forecast.states.mean[-1, 0] == pytest.approx(ends.mean(), rel=0.01)
    assert report.forecast.states.deviation[-1, 0] == pytest.approx(ends.std(), rel=0.06)
    assert report.trusted and report.risks[0].worst.mean == pytest.approx((ends > 0.5).mean(), abs=0.02)


def test_a_plan_keeps_the_probability_of_the_closed_form():
    plan = foresight.optimise_trajectory(pushed(), None)
    assert 0.05 < (REACH * plan.parameters * ACCELERATIONS > 0.5).mean() <= 0.1


@pytest.mark.slow
def test_a_controller_tunes_up_to_its_constraint_from_the_state_that_it_is_given():
    controller = foresight.Controller(pushed(), foresight.Tuning(updates=1, warm_up=20))
    force = controller([0.2, 0.0])[0]
    assert 0.01 < (0.2 + REACH * force * ACCELERATIONS > 0.5).mean() <= 0.1 and controller.info.feasible


class Seeking(Cart):
    """Its goal is drawn at random, and it remembers the sum of its actions."""

    memory = {"pushed": (1,)}

    def reset(self, sim, rows):
        sim.mocap_pos[rows, 0, 0] = sim.rng.uniform(size=len(rows))

    def advance(self, sim, action):
        sim.memory["pushed"] += action
        super().advance(sim, action)

    def observe(self, sim):
        return np.hstack([sim.mocap_pos[:, 0, :1] - sim.qpos, sim.memory["pushed"]])


def test_the_parts_of_a_state_that_are_not_measured_are_carried_on_but_never_guessed():
    problem = pushed(Seeking, policy=lambda gain, seen, t: gain * seen[:, 0] - seen[:, 1])
    controller = foresight.Controller(problem, None)
    with pytest.raises(InputError, match="reset draws mocap_pos"):
        controller([0.0, 0.0])
    assert controller({"qpos": [0.25], "qvel": [0], "mocap_pos": [1, 0, 0]}) == 0.75
    assert controller([0.5, 0]) == 0.5 - 0.75
    assert controller([-9, 0]) == 5
    for state, named in [([0.0], r"qpos and then qvel, \(2,\)"), ({"qpos": [0, 0]}, "needs 1"), (None, "not None")]:
        with pytest.raises(InputError, match=named):
            controller(state)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"policy": lambda p, seen, t: np.zeros((3, 2))}, "needs a row of 1 actions"),
        ({"cost": lambda sim, u, t: 0.0}, "one value a simulation"),
        ({"constraints": [foresight.Constraint(lambda sim, t: sim.qpos < 1)]}, "gives bool"),
        ({"covariance": np.ones(2)}, "State what is uncertain in its physics"),
        ({"period": 0.1}, "takes 0.05 s a step"),
    ],
)
def test_mistakes_in_a_simulated_problem_are_named(changes, named):
    with pytest.raises(InputError, match=named):
        foresight.audit(pushed(**changes), None, particles=10)


def test_what_cannot_be_done_with_a_simulation_is_refused():
    with pytest.raises(InputError, match="use Controller"):
        foresight.predict(pushed(), np.zeros(2))
    with pytest.raises(InputError, match="sigma points or by MonteCarlo"):
        foresight.Controller(pushed(), predictor=foresight.Linearised())
    with pytest.raises(KeyError, match="privileged"):
        foresight.audit(pushed(policy=lambda p, seen, t: seen["privileged"]), None)
    with pytest.raises(tutee.RunError, match="not finite at step 3"):
        foresight.audit(pushed(policy=lambda p, seen, t: [np.nan if t > 0.07 else p]), None, particles=10)


class Late(Cart):
    physics = Cart.physics | {"delay": tutee.Delay(0, 0.05), "noise": tutee.Noise(0, 0.02)}

    def reset(self, sim, rows):
        sim.qpos[rows] = sim.rng.uniform(-0.1, 0.1, (len(rows), 1))

    def success(self, sim):
        return sim.qpos[:, 0] > 0.3


def servo(gains, seen, t):
    return gains["spring"] * (0.45 - seen["place"]) - gains["damper"] * seen["speed"]


class Docking(foresight.SimulatedTask):
    def problem(self):
        gains = {"spring": foresight.Positive(3.0, high=60), "damper": foresight.Positive(3.0, high=20)}
        return pushed(Late, policy=servo, constraints=[foresight.Constraint(wall, 0.9, over="path")], parameters=gains)


def docking_in_plain_mujoco(gains, random):
    """The farthest that one cart gets."""
    model = mujoco.MjModel.from_xml_string(CART)
    mass, strength, delay, noise, start = random.uniform([1, 0.8, 0, 0, -0.1], [2, 1.2, 1, 0.02, 0.1])
    model.body_mass[2], data, last, farthest = mass, mujoco.MjData(model), 0.0, 0.0
    model.actuator_gear[0, 0] = strength
    mujoco.mj_setConst(model, data)
    data.qpos[0] = start
    for _ in range(20):
        seen = dict(zip(("place", "speed"), random.normal([data.qpos[0], data.qvel[0]], noise), strict=True))
        action = np.clip(servo(gains, seen, 0), -5, 5)
        data.ctrl[0], last = (1 - delay) * action + delay * last, action
        mujoco.mj_step(model, data, 5)
        farthest = max(farthest, data.qpos[0])
    return farthest


@pytest.mark.slow
def test_a_runs_path_promise_holds_in_plain_mujoco_and_it_has_a_report():
    run, random = tutee.train(Docking, seed=1, progress=False, report=False), np.random.default_rng(5)
    gains = tutee.load(run, Docking).parameters
    assert 0.02 < np.mean([docking_in_plain_mujoco(gains, random) > 0.5 for _ in range(1500)]) <= 0.1
    metrics = run.evaluation.metrics
    assert list(metrics)[:2] == ["success", "safe_path"] and metrics["safe_path"].high > 0.9
    controller = tutee.load(run, Docking)
    titles = [chart.title for chart in Docking().figures(controller, run.evaluation)]
    assert titles == ["Constraint: wall", "Risk under the model", "Predicted rail", "Predicted rail rate"]
    replay = Docking().replay(controller, 1, 0, 64)
    assert (replay.draw(0) != replay.draw(10)).any()


@pytest.mark.slow
def test_a_run_retunes_on_simulations_and_refuses_a_learned_model():
    run = tutee.train(Docking, "foresee", episodes=1, particles=100, progress=False, report=False)
    assert run.evaluation.metrics["violation"].mean == 0 and run.evaluation.metrics["success"].mean == 1
    with pytest.raises(InputError, match="cannot replace a MujocoTask"):
        tutee.train(Docking, learn_model=True)


@pytest.mark.slow
def test_the_example_lifts_an_arm_from_a_urdf_over_its_shelf(cli, shared):
    example, arm = ROOT / "examples" / "from_mujoco.py", shared / "robots/so101/so101_new_calib.urdf"
    options = "--robot", arm, "--episodes", 50, "--particles", 100, "--no-report", "--json"
    fixed, planned = (
        json.loads(cli("train", f"{example}:Swing", "--method", method, *options).out)["metrics"]
        for method in ("fixed", "plan")
    )
    assert fixed["safe_path"]["mean"] == 0 and planned["safe_path"]["high"] > 0.9
    assert planned["success"]["mean"] == 1 and planned["cost"]["mean"] < fixed["cost"]["mean"]


def test_the_state_is_carried_from_prepare_and_by_the_time_that_passes():
    class Counting(Cart):
        memory = {"count": (1,)}

        def observe(self, sim):
            return {"count": sim.memory["count"]}

        def rewards(self, sim, action):
            sim.memory["count"][:] += 1
            return super().rewards(sim, action)

    problem = pushed(Counting, policy=lambda force, seen, t: seen["count"] / 10, parameters=foresight.Positive(1.0))
    controller = foresight.Controller(problem, None, interval=0.025)
    controller.prepare({"qpos": [0.0], "qvel": [0.0], "count": [7.0]})
    assert [controller(np.zeros(2))[0] for _ in range(5)] == pytest.approx([0.7, 0.7, 0.8, 0.8, 0.9])
    assert foresight.audit(problem, np.zeros(2), problem.parameters, particles=10).particles == 10


def test_a_goal_that_is_drawn_into_the_model_is_never_invented():
    class Moved(Cart):
        def reset(self, sim, rows):
            sim.expand("site_pos")[rows, 0, 0] = sim.rng.uniform(-1, 1, len(rows))

        def observe(self, sim):
            return {"goal": sim.expand("site_pos")[:, 0, :1]}

    with pytest.raises(InputError, match="draws the model's site_pos"):
        foresight.Controller(pushed(Moved), None)(np.zeros(2))
