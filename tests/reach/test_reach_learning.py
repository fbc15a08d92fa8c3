import json
import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from toys import QUIET

import tutee
from tutee.data.performing import demonstrate

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("parts", ["both", "base", "arm"])
@pytest.mark.parametrize("robot", ["youbot", "tripod"])
def test_the_default_beats_its_demonstrator(robot, parts):
    run = tutee.train("reach", robot=robot, parts=parts, episodes=200, seed=7, **QUIET)
    shown, scores = demonstrate(run.task(), None, 200, 0), run.evaluation.metrics
    assert scores["success"].mean >= 0.95 and scores["fell"].mean < 0.02
    assert scores["length"].mean <= (0.6 if parts == "both" else 0.8) * shown.steps / 200


def test_ten_recorded_episodes_are_enough_and_the_result_is_played_and_exported(cli):
    assert cli("record", "reach", "--episodes", 10, "--out", "demos").status == 0
    outcome = cli("train", "reach", "--demos", "demos", "--episodes", 100, "--out", "run", "--json")
    assert json.loads(outcome.out)["metrics"]["success"]["mean"] >= 0.95
    assert cli("play", "run", "--video", "reach.webp", "--episodes", 1, "--width", 160).status == 0
    assert Image.open("reach.webp").n_frames > 10
    assert cli("export", "run", "--out", "policy.onnx").status == 0
    seen = np.random.default_rng(0).standard_normal((100, 33), np.float32)
    exported = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": seen})[0]
    np.testing.assert_allclose(exported, tutee.load("run")(seen), atol=1e-4)


@pytest.mark.parametrize(("task", "steps", "least"), [("Pendulum-v1", 10_000, -200), ("Reacher-v5", 20_000, -6.5)])
def test_dense_rewards_are_learned_with_the_defaults(task, steps, least):
    assert tutee.train(task, "sac", steps=steps, **QUIET).evaluation.metrics["return"].mean >= least


def test_the_template_learns(cli):
    assert "tutee train touch.py:Touch" in cli("new", "demonstrations", "touch.py").out
    assert tutee.train("touch.py:Touch", episodes=200, **QUIET).evaluation.metrics["success"].mean >= 0.9


def test_the_example_beats_its_controller():
    made = runpy.run_path(str(Path(__file__).parents[2] / "examples/from_demonstrations.py"))
    shown = np.mean([len(log["actions"]) for log in made["logs"]])
    cloned, improved = (made[name].evaluation.metrics for name in ("cloned", "improved"))
    assert min(cloned["success"].mean, improved["success"].mean) >= 0.9
    assert improved["length"].mean < 0.8 * shown


def test_the_quick_study(cli):
    outcome = cli("reproduce", "reach", "--quick", "--out", "study")
    assert outcome.status == 0 and outcome.out.count("no Q-filter") >= 2
    assert not any(tutee.Sweep.open(f"study/{robot}").unfinished for robot in ("youbot", "tripod"))
