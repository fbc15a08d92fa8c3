import numpy as np
import pytest
from toys import QUIET, SMALL_TOSS

import tutee
from tutee.tasks.toss import Toss

ALL_OBJECTS = "object=ball,cylinder,cube"


class Puck(tutee.MujocoTask):
    """A 2 kg block on a rail with a motor, and a box that slides to a halt on the floor."""

    substeps = 10
    physics = {
        "mass": tutee.Mass(0.5, 2, ["block"]),
        "friction": tutee.Friction(0.5, 2),
        "strength": tutee.Strength(0.5, 2),
        "delay": tutee.Delay(0, 0.05),
        "noise": tutee.Noise(0, 0.1, [0, 0, 2]),
    }

    def model(self):
        return """<mujoco><default><geom friction="0.2"/></default><worldbody><geom type="plane" size="0 0 1"/>
        <body name="block" pos="0 0 2"><joint name="rail" type="slide" axis="1 0 0"/><geom size="0.1" mass="2"/></body>
        <body pos="0 0 0.0199"><freejoint/><geom type="box" size="0.2 0.2 0.02"/></body>
        </worldbody><actuator><motor joint="rail" ctrlrange="-5 5"/></actuator></mujoco>"""

    def reset(self, sim, rows):
        sim.qvel[rows, 1] = 0.5

    def observe(self, sim):
        return np.column_stack([sim.qvel[:, 0], sim.qpos[:, 1], np.zeros(sim.nsim)])

    def rewards(self, sim, action):
        return {"speed": sim.qvel[:, 0]}


def pushed(steps, size=1, **pinned):
    environment = Puck(randomize=True).environment(size)
    nominal = {"mass": 1, "friction": 1, "strength": 1, "delay": 0, "noise": 0}
    environment.randomiser.pinned = {name: np.full(size, value) for name, value in (nominal | pinned).items()}
    environment.reset(range(size))
    return [environment.step(np.full((size, 1), 4.0)) for _ in range(steps)][-1].observation.vectors


@pytest.mark.parametrize("seed", range(5))
def test_each_parameter_acts_as_newton_says(seed):
    rng = np.random.default_rng(seed)
    (mass, friction, strength), delay = rng.uniform(0.5, 2, 3), rng.uniform(0, 0.05)
    speed, slide, _ = pushed(40, mass=mass, friction=friction, strength=strength, delay=delay)[0]
    assert speed == pytest.approx(4 * strength / (2 * mass) * (0.8 - delay), rel=1e-5)
    assert slide == pytest.approx(0.5**2 / (2 * 0.2 * friction * 9.81), rel=0.06)


def test_noise_has_its_deviation_where_it_is_declared():
    assert pushed(1, size=2000, noise=0.05).std(axis=0) == pytest.approx([0, 0, 0.1], abs=0.005)


@pytest.mark.parametrize("level", [0, 0.5, 1])
def test_ranges_widen_with_the_level_and_each_episode_draws_anew(level):
    environment = Puck(randomize=True).environment(300)
    environment.levels, environment.horizon = (level, level), 1
    environment.reset(range(300))
    first = environment.sim.body("block").mass[:, 0] / 2
    environment.step(np.zeros((300, 1)))
    assert (first.min(), first.max()) == pytest.approx((1 - 0.5 * level, 1 + level), abs=0.03)
    assert (first != environment.sim.body("block").mass[:, 0] / 2).all() == (level > 0)


def test_randomised_evaluation_keeps_the_goals_and_changes_the_throws(toss):
    plain, shaken = (tutee.Run(toss).evaluate(20, randomize=flag).details for flag in (False, True))
    np.testing.assert_array_equal(plain["goal"], shaken["goal"])
    assert (plain["landing"] != shaken["landing"]).all()


@pytest.mark.parametrize("ends", [(2, 1.5), (0, 1), (-1, 1), (1, np.inf)])
def test_a_factors_range_is_ordered_positive_and_finite(ends):
    with pytest.raises(tutee.InputError, match="finite ends"):
        tutee.Mass(*ends)


def test_variants_share_the_rows_and_are_told_apart():
    environment = Toss(multitask=ALL_OBJECTS).environment(7)
    assert environment.reset(range(7)).vectors[:, 19:].argmax(axis=1).tolist() == [0, 0, 1, 1, 2, 2, 2]
    alone = Toss(object="cube").environment(3)
    alone.reset([4, 5, 6])
    for _ in range(3):
        mixed, expected = environment.step(np.ones((7, 5))), alone.step(np.ones((3, 5)))
    np.testing.assert_array_equal(mixed.final.vectors[4:, :19], expected.final.vectors)


def test_a_randomised_multitask_run_resumes_exactly_and_reports_each_part(press_ctrl_c, monkeypatch):
    monkeypatch.setattr("tutee.sim.mujoco.robustness.EPISODES", 2)
    settings = SMALL_TOSS | QUIET | {"steps": 1024, "multitask": ALL_OBJECTS, "randomize": True, "curriculum": "mixed"}
    whole = tutee.train("toss", out="whole", **settings)
    press_ctrl_c(512)
    with pytest.raises(KeyboardInterrupt):
        tutee.train("toss", out="split", **settings)
    assert tutee.resume("split", progress=False).metrics == whole.metrics
    assert list(whole.evaluation.metrics)[:4] == ["success", "success ball", "success cylinder", "success cube"]
    titles = [chart.title for chart in whole.task().all_figures(whole.learned(), whole.evaluation)]
    assert "Success against action delay" in titles


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"multitask": "objekt=ball,cube"}, "Did you mean 'object'"),
        ({"multitask": "object=ball,brick"}, "cannot be 'brick'"),
        ({"multitask": "object=ball"}, "two or more"),
        ({"multitask": "object=ball,cube", "object": "cube"}, "cannot be set too"),
    ],
)
def test_mistaken_variants_are_named(settings, message):
    with pytest.raises(tutee.InputError, match=message):
        Toss(**settings)


@pytest.mark.slow
def test_randomised_training_halves_the_failures():
    runs = [tutee.train("toss", seed=200, randomize=flag, **QUIET) for flag in (False, True)]
    plain, randomised = (1 - run.evaluate(randomize=True).metrics["success"].mean for run in runs)
    print(plain, randomised)
    assert randomised <= plain / 2
