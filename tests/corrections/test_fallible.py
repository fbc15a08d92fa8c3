"""Simulated humans who plan ahead, err and keep silent, and the filter that knows them."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats

from tutee import InputError
from tutee.corrections import CorrectionTask, Learner, Prior, humans
from tutee.corrections.informed import InformedRule
from tutee.corrections.rules import GradientRule
from tutee.tasks.highway import Highway


class Hills(CorrectionTask):
    """The ground rises gently to the left. To the right it dips, and then rises far higher."""

    limit = (1.0,)
    expected = Prior([(1.0,)], deviation=0)

    def features(self, state):
        return {"high": jnp.where(state[0] < 1, -0.1 * state[0], state[0] - 1.1)}

    def start(self, key):
        return jnp.zeros(1)


class Slope(Hills):
    def features(self, state):
        return {"right": state[0]}


class ListedSlope(Slope):
    def choices(self, state, menu):
        pushes = jnp.linspace(-1, 1, 801)
        return pushes[:, None], {"right": pushes}


def test_mistakes_and_silences_come_at_their_rates(tabletop):
    steady = {"human": "fallible", "noise": 0, "temperature": 0}
    sound = tabletop.episodes(2000, 3, **steady, wrong=0, silent=0).actions[:, 0]
    made = tabletop.episodes(2000, 3, **steady).actions[:, 0]
    pushed = made.any(axis=1)
    same, opposite = ((made == sign * sound).all(axis=1)[pushed] for sign in (1, -1))
    assert pushed.mean() == pytest.approx(0.7, abs=0.03) and same.mean() == pytest.approx(0.85, abs=0.03)
    assert opposite.mean() == pytest.approx(0.075, abs=0.02)
    random = made[pushed][~same & ~opposite]
    assert scipy.stats.kstest(random.ravel(), "uniform", (-0.1, 0.2)).pvalue > 0.001
    assert not tabletop.episodes(20, 3, silent=1, bias=0.5).actions.any()


def test_a_planner_takes_the_first_push_of_the_best_plan(tabletop):
    def value(start, pushes, wish):
        """The best of the plans that repeat a push one to four times and then rest."""
        points = start + np.minimum.outer(np.arange(1, 5), np.arange(1, 5))[..., None, None] * pushes
        plate = np.linalg.norm(points[..., :2] - [0.35, 0.1], axis=-1)
        cup = np.linalg.norm(points - [0.7, -0.45, 0.1], axis=-1)
        return -(wish[0] * plate + wish[1] * cup).sum(axis=1).min(axis=0)

    episodes = tabletop.episodes(30, 0, noise=0, plan_ahead=4, prior="uniform")
    others = np.random.default_rng(0).uniform(-0.1, 0.1, (2000, 3))
    for states, actions, wishes in zip(episodes.states, episodes.actions, episodes.wishes, strict=True):
        for step in (0, 3):
            values = value(states[step], np.vstack([actions[step], others]), wishes[step])
            # They chose among 500 other pushes, so a few of these may be better.
            assert (values > values[0]).mean() < 0.03


def test_a_planner_crosses_a_dip_that_turns_a_greedy_human_back():
    task, rng, state, wish = Hills(noise=0, plan_ahead=4), np.random.default_rng(0), np.zeros(1), np.ones(1)
    assert humans.push_once(task.problem, task.person(), state, wish, rng)[0] > 0.9
    assert humans.push_once(task.problem, task.person(), state, wish, rng, Hills().habits())[0] < -0.9


@pytest.mark.parametrize("kind", [Slope, ListedSlope])
def test_the_informed_filter_agrees_with_quadrature(kind):
    task = kind(human="fallible", plan_ahead=0, temperature=0.5, noise=0.3, bias=0.1, strength=0.8, wrong=0.2)
    learner = Learner(task, InformedRule.knowing(task.problem, task, np.array([[1], [-1]]), np.array([0.3, 0.7])))
    intended, posterior = np.linspace(-1, 1, 2001), np.array([0.3, 0.7])
    chosen = scipy.special.softmax(np.outer([1, -1], intended) / 0.5, axis=1)
    chances = 0.8 * chosen + 0.1 * chosen[::-1] + 0.1 / len(intended)
    for push in (0.9, -0.2, 0.5):
        posterior *= chances @ scipy.stats.norm.pdf(push, 0.8 * intended + 0.1, 0.3)
        assert learner.update([0.0], [push]) == pytest.approx(posterior @ [1, -1] / posterior.sum(), abs=0.04)


def test_planning_ahead_is_refused_where_the_task_says_what_a_push_is_worth():
    with pytest.raises(InputError, match="Leave out plan_ahead"):
        Highway().episodes(1, 0, plan_ahead=2)


def test_an_evaluation_gives_both_figures(tabletop):
    learner = Learner(tabletop, GradientRule())
    samples = tabletop.evaluate(learner, 20, 5).samples
    assert next(iter(samples)) == "regret"
    for name, condition in (("regret", {}), ("fallible_regret", {"human": "fallible"})):
        alone = tabletop.score(learner, tabletop.episodes(20, 5, **condition))
        assert np.array_equal(samples[name], alone.samples["regret"])


@pytest.mark.slow
def test_mistakes_that_leave_the_features_domain_cost_no_other_score():
    class Forwards(Hills):
        def features(self, state):
            return {}

        def gains(self, state, action):
            return {"right": action[0] + 0 * jnp.sqrt(state[0])}

    task = Forwards(noise=0)
    evaluation = task.evaluate(Learner(task, GradientRule()), 100, 0)
    assert list(evaluation.samples) == ["error"] and "could not be scored" in evaluation.note
