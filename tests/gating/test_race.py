"""How plans are compared, and what becomes of the gates that tutee 0.1 stored."""

import runpy
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from scipy import stats
from toys import QUIET

import tutee
from tutee.gating import Arbiter, Gate, GatingTask, ReplayArbiter
from tutee.gating.race import CONFIDENCE, Race

TASKS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "gating_tasks.py"))["TASKS"]
SINGLE, OTHER, MIXTURE = [0, 0], [1, 1], [0, 1]


def race_of(champion, *entries):
    """Each entry is a plan, with its score on the seeds 0, 1, 2 and so on."""
    race = Race(np.zeros((0, 2), np.int16), list(champion))
    for plan, scores in entries:
        for seed, score in enumerate(scores):
            race.enter(dict(enumerate(plan)), seed, float(score), 100, 0)
    return race


def test_a_trial_speaks_for_every_plan_that_would_have_acted_alike():
    race = race_of(SINGLE)
    race.enter({0: 0}, 0, -5.0, 5, 0)
    race.enter({0: 0, 1: 1}, 1, -9.0, 9, 0)
    assert [race.scores(plan) for plan in (SINGLE, MIXTURE, OTHER)] == [{0: -5}, {0: -5, 1: -9}, {}]


def test_against_a_steady_champion_a_rival_leaves_as_a_t_test_says():
    rng, verdicts = np.random.default_rng(0), set()
    for seeds in rng.integers(2, 12, 100):
        scores = rng.normal(-0.7, 1, seeds)
        race = race_of(SINGLE, (SINGLE, np.zeros(seeds)), (OTHER, scores))
        # The race's variance divides by n, where the t-test's divides by n − 1.
        t = stats.ttest_1samp(scores, 0).statistic * np.sqrt(seeds / (seeds - 1))
        assert race.may_win(OTHER) == (stats.t.cdf(t, seeds - 1) >= 1 - CONFIDENCE)
        verdicts.add(race.may_win(OTHER))
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("champion", "plan", "lead", "winner"),
    [
        (SINGLE, MIXTURE, 5, SINGLE),
        (SINGLE, MIXTURE, 500, MIXTURE),
        (SINGLE, OTHER, 5, OTHER),
        (SINGLE, OTHER, -5, SINGLE),
        (MIXTURE, SINGLE, -5, SINGLE),
        (MIXTURE, SINGLE, -500, MIXTURE),
    ],
)
def test_a_mixture_is_champion_only_with_a_lead_beyond_the_noise(champion, plan, lead, winner):
    luck = np.array([0, -200, 100, -100])
    race = race_of(champion, (champion, luck), (plan, luck + lead))
    race.judge(plan)
    assert race.champion == winner


def test_one_lucky_trial_of_the_champions_does_not_end_a_better_challenger():
    for score, goes_on in ((-330, True), (-900, False)):
        assert race_of(SINGLE, (SINGLE, [-290, -1400]), (MIXTURE, [score])).is_ahead(MIXTURE) == goes_on


def test_a_plan_is_stuck_only_if_it_had_as_long_as_the_champion_needs():
    for given_up, may_win in ((10, True), (150, False)):
        race = race_of(MIXTURE, (MIXTURE, [-20, -100]))
        for seed in (7, 8):
            race.enter({0: 1}, seed, -300.0, 300, given_up)
        assert race.may_win(OTHER) == may_win


class Weather(gymnasium.Env):
    """Each of five steps pays the action, and the trial's luck, whose spread is three times the largest action."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count, self.luck = 0, self.np_random.normal(0, 3)
        return 0, {}

    def step(self, action):
        self.step_count += 1
        return self.step_count, action + self.luck, False, self.step_count == 5, {}


class Lucky(GatingTask):
    def make_environment(self):
        return Weather()

    def strategies(self):
        return {"poor": lambda _: 0.0, "good": lambda _: 1.0, "fair": lambda _: 0.5}

    def state(self, observation):
        return observation


def test_shared_seeds_find_the_best_strategy_under_much_luck():
    for seed in range(10):
        gate = Gate(Lucky(), ReplayArbiter(), {}, seed)
        course = gate.task.course(gate.strategies)
        for trial in range(40):
            gate.run_trial(course, 100 * seed + trial)
        assert [gate(state) for state in range(5)] == [1.0] * 5


def test_an_arbiter_may_repeat_a_seed_in_its_experiment_but_not_in_its_evaluation():
    class Repeating(Arbiter):
        def trial_seed(self, offered):
            return 7

        def choose(self, state):
            return 0

    run = tutee.train(Lucky, Repeating, trials=3, episodes=3, **QUIET)
    assert len(set(run.learned().history["return"])) == 1
    assert len(set(run.evaluation.samples["return"])) == 3


@pytest.mark.parametrize(("name", "at_least"), [("Hill", -130), ("Pendulum", -250)])
def test_a_released_gate_repeats_its_evaluation_and_learns_on(name, at_least):
    """tutee 0.1 wrote these runs, with 20 trials each. They are never made again."""
    shutil.copytree(Path(__file__).with_name("stored") / name, "old")
    run = tutee.Run("old", task=TASKS[name])
    np.testing.assert_allclose(run.evaluate(episodes=10).samples["return"], run.evaluation.samples["return"], rtol=1e-3)
    longer = tutee.resume("old", task=TASKS[name], steps=50, progress=False)
    assert longer.learned().arbiter.trials == 50
    assert longer.evaluation.metrics["return"].mean > at_least
