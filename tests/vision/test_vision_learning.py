"""Each method learns, on a shorter budget than its default."""

from pathlib import Path

import pytest

import tutee

pytestmark = pytest.mark.slow
QUIET = {"progress": False, "report": False, "episodes": 100}


def success(run, **condition):
    return (run.evaluate(**condition) if condition else run.evaluation).metrics["success"].mean


@pytest.fixture(scope="module")
def reacher(tmp_path_factory):
    return tutee.train("reach", "distill", out=tmp_path_factory.mktemp("reach"), steps=25_000, **QUIET)


def test_the_toss_is_distilled():
    run = tutee.train("toss", "distill", steps=20_000, **QUIET)
    assert success(run) >= 0.85
    assert success(run, scenery="blank") < 0.15


def test_reaching_is_distilled(reacher):
    assert success(reacher) >= 0.75
    assert success(reacher, scenery="blank") < 0.15


def test_rcan_halves_the_failures_on_unseen_scenes(reacher):
    run = tutee.train("reach", "rcan", policy=reacher.path, steps=20_000, **QUIET)
    assert 1 - success(run) <= (1 - success(reacher, scenery="unseen")) / 2


def test_ppo_learns_the_toss_from_images_alone():
    run = tutee.train("toss", "ppo-camera", steps=300_000, learning_rate=2e-3, **QUIET)
    assert success(run) >= 0.5
    assert success(run, scenery="blank") < 0.15


def test_the_example_learns(cli, puck):
    assert cli("train", puck, "--method", "distill", "--episodes", 100, "--out", "run").status == 0
    assert success(tutee.Run("run")) >= 0.9
    assert "What the policy sees" in Path("run/report.html").read_text("utf-8")


def test_the_study_runs(cli):
    status, out, _ = cli("reproduce", "transfer", "--quick", "--out", "study")
    assert status == 0
    assert all(word in out for word in ("unseen physics", "unseen scenes", "plain", "randomised", "RCAN"))
    assert "says nothing about any real robot" in Path("study/report.html").read_text("utf-8")
