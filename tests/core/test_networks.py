"""A user's own network: it trains, is stored without its code, resumes and exports."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import toys
from toys import QUIET, SMALL, SMALL_TOSS, flags

import tutee
from tutee.policy import Network, Normaliser, Policy
from tutee.spaces import Actions, Observations, Part, Spaces

MINE = """
import numpy as np
from tutee.policy import Network, forward, orthogonal_layers

class Mine(Network):
    def init(self, rng, inputs, outputs):
        return {"mix": rng.normal(size=(inputs, 16)) / inputs**0.5, "head": orthogonal_layers(rng, [16, outputs], 0.1)}

    def apply(self, weights, state, inputs, xp):
        hidden = inputs @ weights["mix"]
        return state, forward(weights["head"], hidden / (1 + xp.exp(-hidden)), "tanh", xp)
"""
FUNCTIONS = [
    lambda x, w, xp: xp.where(xp.floor(x) == 0, 1.0, x) * (xp.sign(x) != 1),
    lambda x, w, xp: (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(axis=1, keepdims=True) + 1e-3),
    lambda x, w, xp: xp.where(x >= 0.1, x, 0.2 * x) + (x < 0) * xp.clip(-x, None, 0.5) ** 2,
    lambda x, w, xp: xp.stack(xp.split(x, 2, axis=-1), axis=1).reshape(len(x), -1)[:, ::-1],
    lambda x, w, xp: x[:, [3, 0, 0, -1]] * x[:, -2, None] + xp.sin(x).max(axis=1)[..., None],
    lambda x, w, xp: (x.reshape(x.shape[0], 2, 2) @ x.reshape(-1, 2, 2).transpose(0, 2, 1)).reshape(-1, 4),
    lambda x, w, xp: (w.T @ x.T).T / xp.linalg.norm(w) + xp.arange(4) * xp.ones_like(x) - abs(x).sum(1, keepdims=True),
    lambda x, w, xp: xp.pad(x[:, 1:3], ((0, 0), (2, 0))) + 2**x / (3 - xp.cos(x)),
]


def network(function):
    class Own(Network):
        def init(self, rng, inputs, outputs):
            return rng.normal(size=(4, 4)).astype(np.float32)

        def apply(self, weights, state, inputs, xp):
            return state, function(inputs, weights, xp)

    return Own()


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_stored_network_and_its_onnx_file_do_what_numpy_does(function):
    rng, own = np.random.default_rng(0), network(function)
    spaces, weights = Spaces(Observations((Part((), (4,)),)), Actions.box([-99] * 4, 99)), own.init(rng, 4, 4)
    stored = Policy.from_model(Policy(spaces, Normaliser.identity(4), weights, network=own).to_model())
    for rows in (1, 4, 7):
        seen = np.float32(rng.uniform(-0.3, 0.3, (rows, 4)))
        expected = 99 * np.clip(function(seen, weights, np), -1, 1)
        exported = onnxruntime.InferenceSession(stored.to_onnx()).run(None, {"observation": seen})[0]
        np.testing.assert_allclose([stored(seen), exported], [expected] * 2, atol=1e-3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, w, xp: xp.cumsum(x, axis=1), "xp.cumsum is not among"),
        (lambda x, w, xp: np.tanh(x), "cannot be stored"),
        (lambda x, w, xp: __import__("jax").nn.gelu(x), "cannot be stored"),
        (lambda x, w, xp: x + xp.zeros((len(x), 1)), "batch of any size"),
        (lambda x, w, xp: x if x.sum() > 0 else -x, "use xp.where"),
        (lambda x, w, xp: (3 * x).astype(np.int32) * 1.0, "another function"),
        (lambda x, w, xp: x - x.mean(axis=0), "other rows of its batch"),
        (lambda x, w, xp: xp.concatenate([x, x], axis=1), r"outputs of shape \(1, 2\)"),
    ],
)
def test_a_network_that_could_not_be_stored_is_refused_before_training(function, message):
    with pytest.raises(tutee.InputError, match=message):
        tutee.train(toys.Toy, network=network(function), out="run", **QUIET)
    assert not Path("run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ppo", "sac", "bc"])
def test_it_learns_and_its_run_opens_without_it(method):
    Path("mine.py").write_text(MINE)
    settings = {
        "ppo": SMALL | {"steps": 6000, "learning_rate": 0.01},
        "sac": {"steps": 3000, "hidden": (16,), "batch": 32, "learning_rate": 0.01, "entropy_target": -2},
        "bc": {"steps": 500, "demos": lambda seen: seen - 1000},
    }[method] | {"network": "mine.py:Mine", "episodes": 2}
    run = tutee.train(toys.FarFromZero, method, out="run", **settings, **QUIET)
    seen = np.float32([[999.7], [1000.3]])
    np.testing.assert_allclose(run.learned()(seen)[:, 0], [-0.3, 0.3], atol=0.12)
    again = tutee.train(
        toys.FarFromZero, method, init="run", **settings | {"steps": 50, "learning_rate": 1e-9}, **QUIET
    )
    np.testing.assert_allclose(again.learned()(seen), run.learned()(seen), atol=0.03)
    with pytest.raises(tutee.InputError, match="a network of your own"):
        tutee.train(toys.FarFromZero, method, init="run", **settings | {"network": None}, **QUIET)
    Path("mine.py").unlink()
    program = "import sys, tutee; tutee.Run('run').export('p.onnx')"
    program += "; print(tutee.load('run')([1000.3])[0], 'jax' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout.split()
    assert (float(printed[0]), printed[1]) == (pytest.approx(run.learned()(seen)[1, 0], abs=1e-6), "False")


def test_a_run_folder_never_chooses_a_network_to_import(cli, press_ctrl_c):
    Path("mine.py").write_text(MINE)
    words = ["train", "toss", "--network", "mine.py:Mine", "--steps", 512, "--no-report", *flags(SMALL_TOSS)]
    assert cli(*words, "--out", "whole").status == 0
    press_ctrl_c(256)
    assert "tutee resume run --network mine.py:Mine" in cli(*words, "--out", "run").err
    assert "Name it again: --network mine.py:Mine" in cli("resume", "run").err
    Path("mine.py").write_text(MINE.replace("-hidden", "-2 * hidden"))
    assert "network file has changed" in cli("resume", "run", "--network", "mine.py:Mine").err
    Path("mine.py").write_text(MINE)
    assert "network has changed" in cli("resume", "run", "--network", "mine.py:Network").err
    assert cli("resume", "run", "--network", "mine.py:Mine").status == 0
    assert Path("run/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()


def test_it_may_keep_a_state_and_read_images_itself():
    class Leaky(Network):
        state_size, sees_images = 3, True

        def init(self, rng, inputs, outputs):
            assert self.images == ((1, 20, 26, 3),)
            return rng.normal(size=(3, outputs)) / 10

        def apply(self, weights, state, inputs, xp):
            state = 0.5 * state + inputs.images[0][:, :, :10].mean(axis=(1, 2, 3)) / 255
            return state, state @ weights

    policy = tutee.train(toys.Dot, network=Leaky, steps=128, **SMALL, **QUIET).learned()
    episodes = [[toys.Dot().reset(seed=seed)[0] for seed in range(3)]] * 2
    actions = toys.own_episodes(policy, episodes)
    assert (
        policy.state_size == 3
        and (actions[:3] == actions[3:]).all()
        and not np.allclose(policy(episodes[0][0]), actions[0])
    )
    np.testing.assert_allclose(toys.onnx_episodes(policy, episodes), actions, atol=1e-5)
    with pytest.raises(tutee.InputError, match="can have no state"):
        tutee.train(toys.Dot, "sac", network=Leaky, **QUIET)
