"""Camera policies as runs: their mathematics, saving, resuming, exporting and refusals."""

import numpy as np
import onnxruntime
import pytest
from scipy.signal import correlate

import tutee
from tutee.imitation.distill import Distill
from tutee.policy import Normaliser, uniform_layers
from tutee.policy.convolution import find_keypoints, folded, neighbours, new_levels, pointwise, unfolded
from tutee.policy.dense import he_layer
from tutee.runs.interruption import Interrupted
from tutee.tasks.toss import Toss

METHODS = {"distill": 128, "ppo-camera": 256, "rcan": 512}
"""Each with a step at which to interrupt it."""


def test_convolutions_agree_with_scipy():
    rng = np.random.default_rng(0)
    maps = rng.normal(size=(2, 1, 6, 6))
    wide, strided = he_layer(rng, 18, 1), he_layer(rng, 8, 1)
    kernels = [layer.weight.reshape(side, side, 2).transpose(2, 0, 1) for layer, side in ((wide, 3), (strided, 2))]
    padded = np.pad(maps[:, 0], [(0, 0), (1, 1), (1, 1)])
    assert pointwise(wide, neighbours(maps, np), np)[0] == pytest.approx(correlate(padded, kernels[0], "valid"))
    assert pointwise(strided, folded(maps), np)[0] == pytest.approx(
        correlate(maps[:, 0], kernels[1], "valid")[:, ::2, ::2]
    )
    assert (unfolded(folded(maps)) == maps).all()


def test_a_new_keypoint_finds_its_hue():
    image = np.full((1, 32, 32, 3), 128, np.uint8)
    image[0, 4:8, 20:24] = 255, 0, 0
    x, y, _ = find_keypoints(new_levels(np.random.default_rng(0), [8], 8), image).reshape(3, 8)[:, 0]
    assert 16 * (1 + np.array([x, y])) == pytest.approx([22, 6], abs=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_a_resumed_run_ends_with_the_same_weights(method, tiny, puck, press_ctrl_c, monkeypatch):
    whole = tiny(method)
    press_ctrl_c(METHODS[method])
    with pytest.raises(Interrupted):
        tiny(method, "cut", threads=2)
    assert tutee.Run("cut").record.done == METHODS[method]
    resumed = tutee.resume("cut", puck, progress=False)
    assert (resumed.path / "model.safetensors").read_bytes() == (whole.path / "model.safetensors").read_bytes()


@pytest.mark.parametrize("method", METHODS)
def test_a_run_starts_from_another(method, tiny):
    first = tiny(method)
    second = tiny(method, "second", init=first.path, learning_rate=1e-12, seed=1)
    seen = {"image": np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8), "joints": np.ones(4)}
    assert second.learned()(seen) == pytest.approx(first.learned()(seen), abs=1e-5)
    with pytest.raises(tutee.InputError, match="can only start from"):
        tiny(method, "third", init=tiny("ppo").path)


@pytest.mark.parametrize("method", ["distill", "rcan"])
def test_onnx_agrees_with_the_policy(method, tiny):
    policy, rng = tutee.load(tiny(method).path), np.random.default_rng(0)
    session = onnxruntime.InferenceSession(tiny(method).export("policy.onnx"))
    assert '"shape":[16,16,3]' in session.get_modelmeta().custom_metadata_map["observation"]
    for count in (1, 37):
        images, joints = rng.integers(256, size=(count, 16, 16, 3), dtype=np.uint8), rng.normal(size=(count, 4))
        flat = np.hstack([images.reshape(count, -1), joints], dtype=np.float32)
        ours = policy({"image": images, "joints": joints})
        assert session.run(None, {"observation": flat})[0] == pytest.approx(ours, abs=1e-5)
    assert policy({"image": images[20], "joints": joints[20]}) == pytest.approx(ours[20], abs=1e-5)


def test_a_blindfolded_student_knows_nothing_of_the_goal(tiny, puck_task):
    for scenery, is_blind in (("blank", True), ("canonical", False)):
        cameras, agent = puck_task.replace({"scenery": scenery}).driven_by(tiny("distill").learned(), 2)
        observation = cameras.reset([1, 2])
        # Both have the same joints, and the task's own parts are spoiled.
        observation.vectors[:, :-4], observation.vectors[1, -4:] = np.nan, observation.vectors[0, -4:]
        first, second = agent.act(agent.initial(2), observation)[1]
        assert np.allclose(first, second, rtol=0, atol=1e-7) == is_blind


def test_evaluation_says_what_the_camera_showed(tiny):
    assert "canonical scenes" in tiny("distill").evaluation.note
    assert "no training uses" in tiny("rcan").evaluation.note
    few, more = (tiny("distill").evaluate(count, scenery="unseen").samples["return"] for count in (2, 5))
    assert few == pytest.approx(more[:2], rel=1e-4)


@pytest.mark.parametrize(
    ("method", "title"), [("distill", "What the policy sees"), ("rcan", "Input, output and truth")]
)
def test_the_report_shows_the_camera_and_a_replay(method, title, tiny, puck_task):
    run = tiny(method)
    assert puck_task.all_figures(run.learned(), run.evaluation)[0].title == title
    assert run.video("puck.gif", episodes=1, width=64).stat().st_size > 1000


@pytest.mark.parametrize(
    ("image", "joints", "message"),
    [
        (np.zeros((480, 640, 3), np.uint8), np.zeros(4), r"\(480, 640, 3\); expected \(16, 16, 3\)"),
        (np.zeros((3, 16, 16), np.uint8), np.zeros(4), "its axes in that order"),
        (np.zeros((16, 16, 3)), np.zeros(4), "float64; expected uint8"),
        (np.zeros((16, 16, 3), np.uint8), np.zeros(5), r"joints has shape \(5,\)"),
        (np.zeros((2, 16, 16, 3), np.uint8), np.zeros(4), "equally many"),
        (np.zeros((16, 16, 3), np.uint8), [0, np.nan, 0, 0], r"joints\[1\] is not finite"),
    ],
)
def test_a_wrong_frame_is_named(image, joints, message, tiny):
    with pytest.raises(tutee.InputError, match=message):
        tiny("distill").learned()({"image": image, "joints": joints})


@pytest.mark.parametrize("method", METHODS)
def test_a_task_without_a_camera_is_refused_before_any_training(method, cli, tmp_path):
    assert cli("new", "mujoco", "arm.py").status == 0
    for task, remedy in (("arm.py:Reach", "Add a <camera>"), ("Pendulum-v1", "MujocoTask")):
        status, _, error = cli("train", task, "--method", method, "--out", "run")
        assert (status, "has no camera" in error, remedy in error) == (2, True, True)
        assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--scenery", "unseen"], "kept for evaluation"),
        (["--resolution", 50], "multiple of 16"),
        (["--resolution", 256, "--buffer", 10**6, "--steps", 10**6], "the limit is 8"),
    ],
)
def test_impossible_settings_are_refused(flags, message, cli):
    status, _, error = cli("train", "toss", "--method", "distill", *flags)
    assert (status, message in error) == (2, True)


def test_inputs_of_the_wrong_kind_are_refused(tiny):
    with pytest.raises(tutee.InputError, match="must know the state"):
        tiny("distill", "one", teacher=tiny("distill").path)
    for wrong in ("ppo", "rcan"):
        with pytest.raises(tutee.InputError, match="trained on canonical scenes"):
            tiny("rcan", "two", policy=tiny(wrong).path)


def test_a_task_whose_own_method_needs_a_teacher_gets_another_for_it(puck_task):
    for own, teaches in (("distill", "ppo"), ("rcan", "ppo"), ("ppo-camera", "ppo"), ("sac", "sac")):
        task = type("Own", (type(puck_task),), {"default_method": own})()
        assert Distill().inputs(task)["teacher"].options["method"] == teaches


def test_one_camera_policy_serves_several_variants():
    settings = {"multitask": "object=ball,cube", "progress": False, "report": False, "episodes": 4}
    network = {"resolution": 16, "channels": (4,), "keypoints": 3, "hidden": (16,)}
    spaces = Toss(multitask="object=ball,cube").environment(2).spaces
    layers = uniform_layers(np.random.default_rng(0), [spaces.observations.size, spaces.actions.size])
    teacher = tutee.Policy(spaces, Normaliser.identity(spaces.observations.size), layers)
    run = tutee.train("toss", "distill", teacher=teacher, steps=64, environments=8, **network, **settings)
    assert {"success ball", "success cube"} < set(run.evaluation.metrics)
    assert run.learned().spaces.observations.parts[1].size == 10 + 2


def test_ppo_goes_on_from_a_distilled_policy_with_its_shapes(tiny, puck):
    sizes = {"steps": 64, "environments": 4, "batch": 32, "epochs": 1, "episodes": 1}
    run = tutee.train(puck, "ppo-camera", init=tiny("distill").path, progress=False, report=False, **sizes)
    assert run.learned().network == tiny("distill").learned().network
