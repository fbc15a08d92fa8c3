"""Actions that are several choices, or a dictionary of choices and numbers."""

import json

import gymnasium
import numpy as np
import onnxruntime
import pytest
import toys
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from scipy import special, stats
from toys import QUIET, SMALL

import tutee
from tutee.rl.ppo_update import likelihood

SPACES = {
    "levers": (MultiDiscrete([[3, 2], [2, 4]], start=[[1, 0], [-1, 0]]), [[3, 0], [-1, 2]], [[1, 1], [0, 3]]),
    "switches": (MultiBinary(3), [1, 0, 1], [0, 0, 1]),
    "one": (Discrete(3, start=-1), -1, 1),
    "mixed": (
        Dict({"move": Box(0, 4, (2,)), "arm": Dict({"grip": Discrete(2), "lights": MultiBinary(2)})}),
        {"move": [1, 3], "arm": {"grip": 1, "lights": [0, 1]}},
        {"move": [3, 2], "arm": {"grip": 0, "lights": [1, 1]}},
    ),
}
"""Each with the best action after either cue."""


def cued(name):
    space, *best = SPACES[name]

    class Cued(toys.Toy):
        action_space = space

        def begin(self):
            self.cue = int(self.np_random.integers(2))

        def see(self):
            return np.float32([self.cue + self.np_random.uniform(-0.1, 0.1)])

        def pay(self, action):
            return -distance(space, action, best[self.cue])

    return Cued


def distance(space, first, second):
    return float(
        np.square(np.subtract(*(gymnasium.spaces.flatten(space, x) for x in (first, second)), dtype=float)).sum()
    )


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "mixed")) for name in SPACES])
@pytest.mark.slow
def test_ppo_finds_the_best_and_cloning_copies_it(name, cli):
    space, *best = SPACES[name]
    run = tutee.train(cued(name), steps=5000, learning_rate=0.01, **SMALL, **QUIET)
    tutee.record(run, episodes=40, out="recorded")
    clones = [
        tutee.train("logs", "bc", data="recorded", steps=300, **QUIET),
        tutee.train(cued(name), "bc", demos=run.path, steps=300, episodes=2, **QUIET),
    ]
    assert clones[0].evaluation.metrics["wrong choices"].mean == 0
    for policy in (run.learned(), *(one.learned() for one in clones)):
        assert [distance(space, policy([cue]), best[cue]) for cue in (0, 1)] == pytest.approx([0, 0], abs=0.3)

    policy, session = run.learned(), onnxruntime.InferenceSession(run.export("policy.onnx"))
    (exported,) = session.run(None, {"observation": np.float32([[0], [1]])})
    assert exported.dtype == (np.float32 if name == "mixed" else np.int64)
    np.testing.assert_allclose(exported.reshape(2, -1), policy.act(policy.initial(2), [[0], [1]])[1], atol=1e-5)
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["action"])
    if name == "mixed":
        assert [(x["path"], x["start"]) for x in metadata["parts"]] == [
            (["arm", "grip"], 0),
            (["arm", "lights"], 1),
            (["move"], 3),
        ]
        assert metadata["choices"] == [2, 2, 2, 0, 0]


def test_a_vector_environment_takes_a_dictionary_of_actions():
    vector = gymnasium.vector.SyncVectorEnv([cued("mixed")] * 4)
    assert (
        tutee.train(vector, steps=5000, learning_rate=0.01, **SMALL, **QUIET).evaluation.metrics["return"].mean > -0.3
    )


def test_the_likelihood_is_the_product_of_each_columns():
    actions, rng = (
        tutee.Actions.of(Dict({"a": MultiDiscrete([3, 3, 2]), "b": Box(-1, 1, (1,))})),
        np.random.default_rng(0),
    )
    found, taken = rng.normal(size=(5, 9)), np.column_stack([rng.integers([3, 3, 2], size=(5, 3)), rng.normal(size=5)])
    ours, entropy, _ = likelihood(actions, found, np.full(9, np.log(0.4)), taken)
    shares = [special.softmax(found[:, a:b], axis=1) for a, b in ((0, 3), (3, 6), (6, 8))]
    logs = sum(np.log(p[range(5), taken[:, column].astype(int)]) for column, p in enumerate(shares))
    np.testing.assert_allclose(
        ours - np.log(2 * np.pi) / 2, logs + stats.norm.logpdf(taken[:, 3], found[:, 8], 0.4), rtol=1e-5
    )
    np.testing.assert_allclose(entropy, sum(stats.entropy(p, axis=1) for p in shares) + np.log(0.4), rtol=1e-5)


def test_logged_integers_are_choices_unless_they_are_many():
    seen = np.random.default_rng(0).uniform(-1, 1, (400, 1))
    few, many = np.where(seen[:, 0] > 0, 7, 2), (100 * seen).astype(int)
    choosing, *others = (
        tutee.train("logs", "bc", data={"observations": seen, "actions": logged}, steps=300, **more, **QUIET).learned()
        for logged, more in ((few, {}), (many, {}), (few, {"discrete": False}))
    )
    assert choosing([[-0.5], [0.5]]).tolist() == [2, 7]
    assert all(one.spaces.actions.is_continuous for one in others)


@pytest.mark.parametrize("action", [0.5, 3, [0, 1], np.nan])
def test_a_wrong_choice_is_refused(action):
    with pytest.raises(tutee.InputError, match="function's action must"):
        tutee.evaluate("CartPole-v1", lambda _: action, episodes=1)
    with pytest.raises(tutee.InputError, match="episode 0: actions"):
        tutee.train("CartPole-v1", "bc", demos=[{"observations": np.zeros((1, 4)), "actions": [action]}], **QUIET)
