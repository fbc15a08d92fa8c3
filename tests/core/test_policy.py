import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import toys
from toys import QUIET, SMALL

import tutee


def test_a_loaded_policy_keeps_its_normaliser_and_needs_no_jax():
    run = tutee.train(toys.FarFromZero, steps=6000, learning_rate=0.003, **SMALL, **QUIET)
    offsets = np.linspace(-0.4, 0.4, 100, dtype=np.float32)[:, None]
    actions = run.learned()(1000 + offsets)
    assert np.abs(actions - offsets).max() < 0.15
    np.save("seen.npy", 1000 + offsets)
    program = f"""
import sys, numpy, tutee
policy, seen = tutee.load({str(run.path)!r}), numpy.load("seen.npy")
before = policy(seen)
for _ in range(1000):
    policy([-5.0])
numpy.save("actions.npy", [before, policy(seen)])
assert not {{"jax", "mujoco", "toys"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    np.testing.assert_array_equal(np.load("actions.npy"), [actions, actions])


@pytest.mark.parametrize("batch", [1, 7])
def test_onnx_includes_scaling_and_clipping(toss, cli, batch):
    assert cli("export", toss, "--out", "policy.onnx").status == 0
    policy, session, rng = tutee.load(toss), onnxruntime.InferenceSession("policy.onnx"), np.random.default_rng(0)
    spread = rng.normal(size=(1001, 19)) * rng.choice([1, 100], (1001, 1))
    seen = (policy.normaliser.mean + spread / policy.normaliser.scale).astype(np.float32)
    exported = [session.run(None, {"observation": rows})[0] for rows in seen.reshape(-1, batch, 19)]
    np.testing.assert_allclose(np.concatenate(exported), policy(seen), atol=1e-5)
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["control_period"] == 0.04 and metadata["action"]["high"] == [2] * 5
    assert metadata["action"]["names"][2] == "elbow" and metadata["action"]["units"][2] == "N m"


def test_onnx_never_leaves_odd_bounds():
    run = tutee.train(toys.OddBounds, steps=64, **SMALL, **QUIET)
    policy = run.learned()
    policy.layers[-1].bias[:] = 50, -50
    session = onnxruntime.InferenceSession(policy.to_onnx())
    assert session.run(None, {"observation": np.zeros((1, 1), np.float32)})[0].tolist() == [[1, -50]]


def test_dict_observations_have_one_order_everywhere():
    run = tutee.train(toys.Nested, steps=3000, learning_rate=0.003, **SMALL, **QUIET)
    assert tutee.Run(run.path, lambda: toys.Nested(reverse=True)).evaluate(50).metrics["return"].mean == 1
    policy, session = tutee.load(run.path), onnxruntime.InferenceSession(run.export("cue.onnx"))
    layout = json.loads(session.get_modelmeta().custom_metadata_map["observation"])
    assert [part["path"] for part in layout] == [["clock", "ticks"], ["cue"], ["noise"]]
    for cue in (5, 6, 7):
        flat = np.float32([[0, *np.eye(3)[cue - 5], 0, 0, 0, 0]])
        assert policy({"noise": np.zeros((2, 2)), "clock": {"ticks": 0}, "cue": cue}) == cue - 4
        assert session.run(None, {"observation": flat})[0].tolist() == [cue - 4]
    with pytest.raises(tutee.InputError, match=r"no entry 'clock\.ticks'"):
        policy({"cue": 5})
    with pytest.raises(tutee.InputError, match="from 5 to 7"):
        policy({"noise": np.zeros((2, 2)), "clock": {"ticks": 0}, "cue": 1})


def test_unusable_observations_are_refused(toss):
    policy = tutee.load(toss)
    assert policy([0] * 19).shape == (5,) and policy(np.zeros((3, 2, 19))).shape == (3, 2, 5)
    with pytest.raises(tutee.InputError, match=r"shape \(18,\); expected \(19,\)"):
        policy(np.zeros(18))
    with pytest.raises(tutee.InputError, match=r"observation\[4\] is not finite"):
        policy([0, 0, 0, 0, np.nan, *[0] * 14])


def test_a_stored_run_still_opens(cli):
    stored = Path(__file__).with_name("stored") / "toss-ppo"
    assert tutee.Run(stored).evaluate(episodes=100).metrics["success"].mean >= 0.97
    assert cli("report", stored, "--out", "page.html").status == 0
