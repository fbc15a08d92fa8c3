"""The headline figures, on one seed."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import tutee
from tutee.corrections import Bayes, Learner
from tutee.corrections.prior import direction
from tutee.corrections.rules import GradientRule
from tutee.tasks import highway_driving
from tutee.tasks.highway import Highway
from tutee.tasks.panda import Panda

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow
QUIET = {"progress": False, "report": False, "episodes": 10}


def trained(task, method, **settings):
    return tutee.train(task, method, **QUIET, **settings).learned(task)


def mean(learner, metric="regret", episodes=2000, **condition):
    task = learner.task
    return task.score(learner, task.episodes(episodes, 7, **condition)).metrics[metric].mean


def test_the_tabletop(tabletop):
    strol, recurrent = trained(tabletop, "strol"), trained(tabletop, "recurrent")
    assert mean(strol) <= 0.015 and mean(recurrent) <= 0.015 and mean(recurrent, prior="uniform") <= 0.02
    assert max(mean(recurrent, noise=0.5, bias=bias) for bias in (0.5, -0.5)) <= 0.16
    assert mean(recurrent, change_after=2) <= mean(strol, change_after=2)

    # Over training seeds the rule has 1.3 to 1.5 times the informed filter's regret, so this leaves room for rounding.
    informed, gradient = Learner(tabletop, Bayes().informed(tabletop.problem)), Learner(tabletop, GradientRule())
    ours, least, plain = (mean(one, human="fallible") for one in (recurrent, informed, gradient))
    assert least < ours <= 1.7 * least and ours <= 0.5 * plain
    person = runpy.run_path(str(ROOT / "benchmarks" / "lattice_person.py"))["LatticePerson"](tabletop)
    episodes = person.episodes(1000, 7)
    ours, plain = (tabletop.score(one, episodes).metrics["regret"].mean for one in (recurrent, gradient))
    assert ours <= 0.4 * plain

    # Sixty episodes of one wish and then two of the other, with no reset: far longer than any in training.
    episodes = tabletop.episodes(200, 1)
    wants_plate = episodes.wishes[:, 0, 0] > 0
    for rows in (np.flatnonzero(wants_plate)[:60], np.flatnonzero(~wants_plate)[:2]):
        for state, push in zip(
            episodes.states[rows, :-1].reshape(-1, 3), episodes.actions[rows].reshape(-1, 3), strict=True
        ):
            recurrent.update(state, push)
        assert direction(recurrent.theta) @ direction(episodes.wishes[rows, 0].mean(axis=0)) > 0.9
    with pytest.warns(UserWarning, match="Check the units"):
        recurrent.update([200, 200, 600], [100, 0, 0])


def test_the_highway():
    task = Highway()
    strol, recurrent = trained(task, "strol"), trained(task, "recurrent")
    assert mean(strol, "error") <= 0.31 and mean(recurrent, "error") <= 0.15
    coasting, planning = (highway_driving.drives(recurrent, 12, 0, plans) for plans in (False, True))
    assert sum(drive.collided for drive in coasting) >= 3 and not any(drive.collided for drive in planning)
    passing = [drive for drive in planning if drive.wish[1] < 0]
    assert passing and all(abs(drive.states[-1, 4] - 55) < 1 for drive in passing)
    assert task.replay(recurrent, 1, 0, 160).draw(30).shape == (100, 160, 3)


def test_the_panda_off_its_prior():
    task = Panda(goal=3)
    strol, recurrent = trained(task, "strol"), trained(task, "recurrent")
    assert mean(recurrent) <= 0.5 * mean(strol)
    # The default goal shares these rules. Pushed with real forces, they must end near the ideal plan, of about 20.
    default = Learner(Panda(), recurrent.rule)
    lessons = [tutee.teach(run=default, scripted=True, seed=seed, pace=0.3, progress=False) for seed in range(5)]
    assert np.median([lesson.regret for lesson in lessons]) < 1 and mean(default, episodes=250) < 1.2
    replay = task.replay(recurrent, 1, 0, 160)
    assert np.abs(replay.draw(0).astype(int) - replay.draw(replay.frames - 1)).mean() > 1
    with pytest.raises(tutee.InputError, match="Train a rule on this task"):
        Learner.from_model(recurrent.rule.to_model(task.problem), Panda(goal=1))


def test_the_template_gets_every_command(cli):
    assert cli("new", "corrections", "mine.py").status == 0
    assert cli("train", "mine.py:Handover", "--method", "strol", "--episodes", 200, "--out", "run").status == 0
    assert "Basin of attraction" in Path("run/report.html").read_text("utf-8")

    def regret(*flags):
        return json.loads(cli("eval", "run", "--task", "mine.py:Handover", "--json", *flags).out)["metrics"]["regret"]

    assert regret()["high"] < regret("--prior", "uniform", "--noise", 0.5, "--bias", -0.5)["low"]
    outcome = cli("eval", "run", "--task", "mine.py:Handover", "--baselines", "--episodes", 200, "--json")
    scores = {name: one["mean"] for name, one in json.loads(outcome.out)["metrics"].items()}
    assert (
        scores["regret"] < scores["fallible_regret"] and scores["gradient_regret"] < scores["gradient_fallible_regret"]
    )
    assert scores["bayes_fallible_regret"] < scores["gradient_fallible_regret"]


def test_the_example():
    example = runpy.run_path(str(ROOT / "examples" / "from_corrections.py"))
    learner, position = example["main"](steps=600, **QUIET)
    # The nudges alone leave it 14 m away, and so would a rule that learned nothing.
    assert np.linalg.norm(position - example["CLIMBER"]) < 5
    gradient = Learner(learner.task, GradientRule())
    assert mean(learner, episodes=250) < 0.2 * mean(gradient, episodes=250)


def test_the_quick_study(cli):
    outcome = cli("reproduce", "strol", "--quick", "--out", "study")
    assert outcome.status == 0 and "0.001 ± 0.004" in outcome.out
    page = Path("study/report.html").read_text("utf-8")
    for part in (
        "from λ = 0 to 10",
        "change of mind",
        "no prior",
        "informed bayes",
        "Basin of attraction",
        "against regret",
        "log: 1.015",
    ):
        assert part in page
