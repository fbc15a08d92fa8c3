import dataclasses
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy.stats import norm

import tutee
from tutee import foresight
from tutee.foresight import episodes, methods
from tutee.tasks.cartpole import CartPole


class Hover(foresight.ForesightTask):
    """One state, drawn to 2 and held below 1."""

    states, actions, length, default_episodes = ("height",), ("climb",), 12, 4

    def problem(self):
        return foresight.Problem(
            lambda x, u, t: (x + u, jnp.array([0.01])),
            lambda target, x, t: target - x,
            lambda x, u, t: (x[0] - 2) ** 2,
            [foresight.Constraint(lambda x, t: 1 - x[0], 0.9, name="roof")],
            horizon=3,
            parameters=0.0,
        )

    def start(self, key):
        return jnp.zeros(1)


def means(evaluation):
    return {name: value.mean for name, value in evaluation.metrics.items()}


@pytest.mark.slow
def test_a_run_is_audited_and_checks_its_model_against_a_recorded_file():
    random = np.random.default_rng(0)
    states, actions, noise = random.normal(size=(3, 300, 1))
    log = foresight.Transitions(states, actions, states + actions + 0.3 * noise)
    Path("log.csv").write_text(log.to_csv(Hover.states, Hover.actions))
    run = tutee.train(Hover, "fixed", transitions="log.csv", episodes=1500, report=False, progress=False)
    found = means(run.evaluation)
    assert found["violation"] == found["risk_under_model"] == 0
    assert found["cost"] == pytest.approx(4 + 0.01 * 11 / 12, abs=0.02)
    assert found["model_coverage"] == pytest.approx(0.486, abs=0.1)
    assert "Under the model" in run.evaluation.note and "DISAGREES" in run.evaluation.note
    assert tutee.load(run, Hover)([0.25]) == -0.25


@pytest.mark.slow
def test_a_run_that_breaks_its_probability_fails_and_keeps_its_figures():
    class Draughty(Hover):
        """The plant rises more than the model knows."""

        def plant(self, state, action, time, key):
            return super().plant(state, action, time, key) + 0.2

    class Trapped(Hover):
        """It starts so near the roof that its first step, which nothing can steer, breaks it one time in five."""

        def problem(self):
            problem = super().problem()
            return dataclasses.replace(problem, policy=lambda target, x, t: jnp.where(t > 0, target - x, 0))

        def start(self, key):
            return jnp.array([1 - 0.1 * norm.ppf(0.8)])

    for task, named in ((Draughty, "NOT SAFE AS ASKED.*break 'roof'"), (Trapped, "NOT SHOWN TO BE SAFE: 'roof'")):
        with pytest.raises(tutee.RunError, match=named):
            tutee.train(task, out=task.__name__, episodes=10, report=False, progress=False)
        assert tutee.Run(task.__name__).evaluation.episodes == 10


def test_episodes_are_the_same_on_any_number_of_cores(monkeypatch):
    task, costs = Hover(), []
    controller = foresight.Controller(task.built)
    for cores in (1, 3):
        monkeypatch.setattr(episodes, "cpu_count", lambda cores=cores: cores)
        costs.append(task.evaluate(controller, 4 + cores, 0).samples["cost"])
    assert costs[0].tolist() == costs[1][:5].tolist() and len(set(costs[1])) == 7


def test_mistakes_in_a_task_are_named_and_leave_nothing():
    class Wide(Hover):
        actions = ("climb", "roll")

    with pytest.raises(tutee.InputError, match=r"policy gives shape \(1,\), but the task names 2"):
        tutee.train(Wide, out="run")
    with pytest.raises(tutee.InputError, match="A learned model needs data"):
        tutee.train(Hover, learn_model=True, steps=0, out="run")
    assert not Path("run").exists()


def test_the_cart_pole_conserves_energy_and_momentum(x64):
    state = np.array([0.2, 0.7, 2.0, -1.5])

    def conserved(x):
        _, speed, angle, spin = x
        kinetic = 1.025 * speed**2 / 2 + 0.1625 * speed * spin * jnp.cos(angle) + 2 / 3 * 0.325 * 0.25 * spin**2
        return jnp.stack([kinetic - 0.1625 * 9.8 * jnp.cos(angle), 1.025 * speed + 0.1625 * spin * jnp.cos(angle)])

    changes = jax.jit(lambda x: jax.jvp(conserved, (x,), (CartPole().derivative(x, 3.0),))[1])(state)
    np.testing.assert_allclose(changes, [3.0 * 0.7, 3.0], rtol=1e-9)


@pytest.mark.slow
def test_learning_resumes_bit_for_bit_and_goes_on_from_another_run(monkeypatch):
    options = {"learn_model": True, "steps": 3, "save_every": 1, "report": False, "progress": False}
    whole, step = tutee.train(Hover, out="whole", **options), methods.Trials.step

    def stopping(self, state):
        if state.done == 2:
            raise KeyboardInterrupt
        return step(self, state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(methods.Trials, "step", stopping)
        tutee.train(Hover, out="broken", **options)
    tutee.resume("broken", Hover, progress=False)
    for name in ("model.safetensors", "transitions.csv", "evaluation.json"):
        assert Path("whole", name).read_bytes() == Path("broken", name).read_bytes()
    assert means(whole.evaluation)["cost"] < 2
    more = tutee.train(Hover, init="whole", **options | {"steps": 1})
    assert len(tutee.load(more, Hover).data.states) == 4 * Hover.length
    # Every fifth recorded transition is kept back, to check the model against.
    offline = tutee.train(Hover, transitions="whole/transitions.csv", **options | {"steps": 0})
    assert (len(tutee.load(offline, Hover).data.states), len(offline.evaluation.samples["model_coverage"])) == (29, 7)


@pytest.mark.slow
def test_the_template_trains_reports_and_plays(cli):
    assert cli("new", "foresight", "boat.py").status == 0
    trained = cli("train", "boat.py:Boat", "--out", "run", "--episodes", 5, "--json")
    metrics = json.loads(trained.out)["metrics"]
    assert metrics["success"]["mean"] == 1 and metrics["violation"]["mean"] == 0
    assert "Prediction tube" in Path("run/report.html").read_text("utf-8")
    assert (
        cli("play", "run", "--task", "boat.py:Boat", "--video", "boat.gif", "--episodes", 1, "--width", 160).status == 0
    )
    with Image.open("boat.gif") as video:
        first = np.array(video.convert("RGB"))
        video.seek(20)
        assert (np.array(video.convert("RGB")) != first).any()
    fixed = tutee.train("boat.py:Boat", "fixed", report=False, progress=False).evaluation
    assert means(fixed)["violation"] > 0.5 and "MISSED" in fixed.note
    # Fixed parameters promise nothing, so the command succeeds. The verdict still says what happened.
    assert str(fixed).startswith("Not safe as asked.") and fixed.standing("safe_step").tone == "bad"
    assert not fixed.failure and json.loads(trained.out)["verdict"]["tone"] != "bad"


def trained(task, *method, **settings):
    run = tutee.train(task, *method, seed=7, report=False, progress=False, **settings)
    replay = run.task().replay(tutee.load(run), 1, 7, 200)
    assert (replay.draw(0) != replay.draw(10)).any()
    return run, means(run.evaluation)


@pytest.mark.slow
def test_the_adapted_follower_stays_feasible_where_the_fixed_one_does_not():
    run, adapted = trained("follow")
    assert run.evaluation.episodes == 30 and adapted["infeasible"] == 0
    assert means(tutee.train("follow", "fixed", seed=7, report=False, progress=False).evaluation)["infeasible"] >= 0.9


@pytest.mark.slow
def test_the_cart_pole_swings_up_inside_its_bound():
    found = trained("cartpole", episodes=5)[1]
    assert found["upright"] >= 0.75 and found["violation"] == 0


@pytest.mark.slow
def test_the_cart_pole_swings_up_with_a_learned_model():
    run = tutee.train("cartpole", learn_model=True, episodes=1, seed=7, report=False, progress=False)
    assert len(run.metrics) == 7 and any(row["swung_up"] for row in run.metrics[1:])
    assert means(run.evaluation)["model_coverage"] > 0.7


@pytest.mark.slow
def test_the_obstacle_is_cleared_as_asked():
    found = trained("obstacle")[1]
    assert found["safe_step"] >= 0.95 and found["risk_under_model"] <= 0.05
    assert found["safe_step"] > found["safe_path"] > 0.9


@pytest.mark.slow
def test_the_quadrotor_reaches_its_goal_under_the_ceiling():
    found = trained("quadrotor", episodes=20)[1]
    assert found["success"] == 1 and found["violation"] <= 0.05 and found["risk_under_model"] <= 0.05


@pytest.mark.slow
def test_the_quick_study_has_every_part(cli):
    done = cli("reproduce", "foresee", "--quick", "--out", "study")
    assert done.status == 0 and "failed" not in done.out
    for title in (
        "Trigonometric dynamics",
        "Gamma noise",
        "Passing the obstacle",
        "The follower's cases",
        "Swinging up",
    ):
        assert title in done.out


def test_the_audits_decide_a_constraint_on_the_horizons_end():
    class Overshooting(Hover):
        length = 4

        def problem(self):
            roof = foresight.Constraint(lambda x, t: 1 - x[0], 0.95, on="end", name="roof")
            return dataclasses.replace(super().problem(), constraints=[roof])

    def failure(target):
        controller = foresight.Controller(task.built, None, parameters=target)
        controller.tightenings = 0  # As a plan has, which makes it a promise.
        return task.evaluate(controller, 5, 0).failure

    task = Overshooting()
    assert failure(1.5).startswith("NOT SHOWN TO BE SAFE: 'roof'") and "Run more" not in failure(1.5)
    assert not failure(0.0)
