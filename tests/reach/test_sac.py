from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
import toys
from scipy import stats
from toys import QUIET

import tutee
from tutee.policy import Actor, Dense, Layer, Normaliser, Policy, adam, uniform_layers
from tutee.rl import sac_update as sac
from tutee.rl.critics import TargetCritics
from tutee.rl.replay import Batch
from tutee.spaces import Actions, Observations, Part, Spaces

RATES = sac.Hyperparameters(1e-3, 1e-3, 0.01, True, -1.0, 0.4, True)
PLAIN = sac.Networks(Dense(()), Actor("relu", True), TargetCritics("relu"))
TOY = QUIET | {"episodes": 2, "hidden": (16,), "batch": 32, "learning_rate": 0.01}
REACH = QUIET | {"episodes": 2, "demo_episodes": 3, "hidden": (16,), "batch": 32}


def constant(inputs, outputs):
    return (Layer(np.zeros((inputs, len(outputs)), np.float32), np.float32(outputs)),)


def transitions(**fields):
    seen, ones = np.zeros((4, 1), np.float32), np.ones(4, np.float32)
    return Batch((seen,), seen, ones, ones, (seen,), ones > 0, ones)._replace(**fields)


def test_the_density_is_that_of_a_squashed_gaussian():
    noise = np.linspace(-2, 2, 9, dtype=np.float32)[:, None]
    drawn = sac.sample(PLAIN, constant(1, [0.3, 0.5]), 0 * noise, noise)
    action, normal = np.float64(drawn.action[:, 0]), stats.norm(0.3, np.exp(0.5 - 1))
    slope = (normal.cdf(np.arctanh(action + 1e-6)) - normal.cdf(np.arctanh(action - 1e-6))) / 2e-6
    np.testing.assert_allclose(drawn.log_density, np.log(slope), atol=1e-4)


def test_critics_normalise_their_layers():
    rng = np.random.default_rng(0)
    first, last = uniform_layers(rng, [3, 8, 1])
    first, inputs = first._replace(bias=rng.normal(size=8)), rng.normal(size=(5, 3))
    hidden = inputs @ first.weight + first.bias
    expected = np.maximum(8**0.5 * hidden / np.linalg.norm(hidden, axis=1, keepdims=True), 0) @ last.weight
    np.testing.assert_allclose(PLAIN.critics.value((first, last), inputs), expected[:, 0], atol=1e-4)


def test_the_target_takes_the_lower_critic_at_the_final_observation():
    critics = ((Layer(np.float32([[2], [0]]), np.float32([1])),), (Layer(np.float32([[1], [0]]), np.float32([3])),))
    acting = adam.start(sac.ActorWeights(constant(1, [0, 1]), np.log(np.float32(0.5)), ()))
    batch = transitions(final=(np.float32([[0], [5], [5], [5]]),), discount=np.float32([0.9, 0.9, 0, 0.81]))
    for counted in (0, 1):
        rates = RATES._replace(entropy_backup=counted)
        backup = sac.backup(PLAIN, sac.Weights(acting, None, critics, adam.start(())), batch, np.zeros((4, 1)), rates)
        wanted = PLAIN.critics.loss(critics, critics, np.zeros((4, 2)), backup)[2]
        later = np.array([1, 8, 8, 8]) - counted * 0.5 * stats.norm.logpdf(0)
        np.testing.assert_allclose(wanted, 1 + batch.discount * later, rtol=1e-5)


def test_cloning_is_filtered_and_annealed():
    batch, mode = transitions(demonstrated=np.array([True, True, False, False])), np.float32([[1], [2], [3], [4]])

    def loss(mode, better, **changes):
        return sac.cloning_loss(batch, mode, np.array(better, bool), RATES._replace(**changes))

    assert not jax.grad(loss)(mode, [0, 0, 1, 1]).any()
    assert loss(mode, [0, 1, 1, 1]) == pytest.approx(0.4 * (2 / 4) * 4 / 2)
    assert loss(mode, [0, 0, 0, 0], q_filter=False) == pytest.approx(0.4 * (2 / 4) * 5 / 2)


def test_the_gate_trades_one_group_for_the_other():
    actor, g = Actor("relu", True, (1, -1, 0)), 1 / (1 + np.exp(-0.7))
    outputs = np.float32([1, 2, 3, 0.7, -1, -1, -1])
    mean, log_deviation = sac.gaussian(actor, outputs, np)
    np.testing.assert_allclose(mean, [g, 2 * (1 - g), 3], rtol=1e-6)
    np.testing.assert_allclose(log_deviation, -2 * np.array([g, 1 - g, 1]), rtol=1e-6)
    np.testing.assert_allclose(actor(outputs[None], Actions.box([-1] * 3, 1))[0], np.tanh(mean), rtol=1e-6)


def test_a_gated_policy_is_the_same_in_numpy_jax_and_onnx():
    rng, actions = np.random.default_rng(0), Actions.box([0, -50, -1], [1, 10, 1])
    spaces, layers = Spaces(Observations((Part((), (4,)),)), actions), uniform_layers(rng, [4, 8, 4])
    policy = Policy.from_model(
        Policy(spaces, Normaliser.identity(4), layers, Actor("relu", True, (1, -1, 0))).to_model()
    )
    seen = np.float32(rng.normal(size=(50, 4)) * 10 ** rng.uniform(0, 2, (50, 1)))
    exported = onnxruntime.InferenceSession(policy.to_onnx()).run(None, {"observation": seen})[0]
    for other in (exported, policy.act(seen, jax.numpy)):
        np.testing.assert_allclose(actions.unit(other), actions.unit(policy(seen)), atol=1e-5)


@pytest.mark.parametrize("value_network", [False, True])
def test_a_time_limit_is_not_an_ending(value_network):
    settings = TOY | {
        "steps": 3000,
        "delay": 1,
        "discount": 0.9,
        "tracking": 0.1,
        "entropy_backup": False,
        "learning_rate": 0.03,
    }
    settings["value_network"] = value_network
    assert tutee.train(toys.Endless, "sac", **settings).metrics[-1]["value"] == pytest.approx(10, abs=0.5)
    assert tutee.train(toys.Toy, "sac", **settings).metrics[-1]["value"] == pytest.approx(1, abs=0.1)


def test_odd_action_bounds_serve_warm_up_replay_and_demonstrations():
    # The environment asserts that every action is inside its box.
    best, seen = np.array([0.8, -30]), np.zeros(1)
    alone = tutee.train(toys.OddBounds, "sac", steps=3000, entropy_target=-2, **TOY).learned()(seen)
    taught = tutee.train(toys.OddBounds, "bc", demos=lambda _: best, steps=500, episodes=2, **QUIET).learned()(seen)
    for action in (alone, taught):
        assert (np.abs(action - best) < [0.08, 5]).all()


def test_observations_far_from_zero_are_learned_from():
    run = tutee.train(toys.FarFromZero, "sac", steps=3000, entropy_target=-2, **TOY)
    np.testing.assert_allclose(run.learned()(np.float32([[999.7], [1000.3]]))[:, 0], [-0.3, 0.3], atol=0.12)


def results(folder):
    checkpoint = tutee.runs.storage.read_arrays(Path(folder, "checkpoint.safetensors"))[0]
    files = [Path(folder, name).read_bytes() for name in ("model.safetensors", "metrics.jsonl", "evaluation.json")]
    return files, {name: values.tobytes() for name, values in checkpoint.items()}


@pytest.mark.parametrize(
    "settings",
    [
        REACH | {"steps": 2000, "buffer": 600, "sampling": "priority", "gate": True, "q_filter": True},
        REACH | {"steps": 2000, "buffer": 600, "sampling": "half", "keep_demos": False},
        REACH | {"steps": 1500, "method": "bc"},
    ],
)
def test_resuming_changes_nothing(settings, press_ctrl_c):
    tutee.train("reach", out="whole", **settings)
    press_ctrl_c(1000)
    with pytest.raises(KeyboardInterrupt):
        tutee.train("reach", out="split", **settings)
    assert tutee.Run("split").record.done == 1000
    tutee.resume("split", progress=False)
    assert results("split") == results("whole")


def test_arrays_need_not_be_given_again_to_resume(press_ctrl_c):
    episode = {"observations": np.zeros((2, 1)), "actions": [[0.5]], "rewards": [1], "terminations": [True]}
    press_ctrl_c(500)
    with pytest.raises(KeyboardInterrupt):
        tutee.train(toys.Toy, "sac", demos=[episode], steps=1000, out="run", **TOY)
    assert tutee.resume("run", toys.Toy, progress=False).metrics[-1]["demonstrated share"] == 0.5


def test_the_actor_follows_the_demonstrations_first_and_the_reward_later():
    class Pulled(toys.Toy):
        def pay(self, action):
            return 2 * float(action[0])

    shown = {"observations": np.zeros((1, 1)), "actions": [[-0.5]], "rewards": [-1], "terminations": [True]}
    settings = TOY | {"demos": [shown], "steps": 3000, "evaluate_every": 500}
    guided, unguided = (tutee.train(Pulled, "sac", guidance=share, **settings).metrics for share in (0.5, 0))
    assert guided[0]["evaluation return"] == pytest.approx(-1, abs=0.3)
    assert min(guided[-1]["evaluation return"], unguided[0]["evaluation return"]) > 1


def test_one_run_starts_from_another():
    seen = np.random.default_rng(0).normal(size=(9, 33)) * 0.1
    first = tutee.train("reach", steps=500, **REACH)
    second = tutee.train("reach", steps=50, init=first.path, learning_rate=1e-9, **REACH)
    np.testing.assert_allclose(second.learned()(seen), first.learned()(seen), atol=0.03)
    with pytest.raises(tutee.InputError, match=r"hidden=\(16,\).* but this one has .*hidden=\(8,\)"):
        tutee.train("reach", init=first.path, **REACH | {"hidden": (8,)})


@pytest.mark.slow
def test_a_jax_task_learns(cli):
    cli("new", "jax", "swing.py")
    run = tutee.train("swing.py:SwingUp", "sac", steps=15_000, episodes=50, **QUIET)
    assert run.evaluation.metrics["return"].mean > run.metrics[3]["return"] / 3


def test_what_cannot_work_is_refused(cli):
    for words, said in [
        (["CartPole-v1", "--method", "sac"], "continuous actions"),
        (["Pendulum-v1", "--method", "bc"], "bc needs demonstrations"),
        (["Pendulum-v1", "--method", "sac", "--gate"], "A gate needs action_groups"),
        (["reach", "--buffer", "10"], "buffer must hold"),
        (["reach", "--batch", "100000000"], "the limit is"),
    ]:
        outcome = cli("train", *words, "--out", "run")
        assert outcome.status == 2 and said in outcome.err and not Path("run").exists()


def test_values_that_overflow_stop_the_run_before_the_task_is_blamed():
    class Huge(toys.Endless):
        def pay(self, action):
            return 3e38

    with pytest.raises(tutee.RunError, match="no longer finite"):
        tutee.train(Huge, "sac", critics="targets", steps=1000, **TOY)


def test_priorities_follow_errors_and_favour_demonstrations():
    # Every step is the same and ends its episode, so all errors fall to nothing and only the bonus is left.
    episode = {"observations": np.zeros((2, 1)), "actions": [[0.5]], "rewards": [1], "terminations": [True]}
    run = tutee.train(toys.Toy, "sac", demos=[episode] * 100, sampling="priority", steps=1500, **TOY)
    priorities = tutee.runs.storage.read_arrays(run.folder.checkpoint)[0]["replay/priorities"]
    np.testing.assert_allclose(priorities[:100], 0.1**0.3, rtol=0.02)
    assert np.median(priorities[100:]) < 0.25 and run.metrics[-1]["demonstrated share"] > 2 * 100 / 1600


def test_action_groups_are_checked():
    class Overlapping(tutee.catalog.find("task", "toss")):
        action_groups = {"one": [0, 1], "other": [1, 2]}

    with pytest.raises(tutee.InputError, match="two separate groups"):
        tutee.train(Overlapping, "sac", gate=True, **QUIET)


def test_a_cloned_policy_acts_the_same_once_sac_has_inherited_it():
    class Slight(toys.Toy):
        def see(self):
            return np.float32(self.np_random.uniform(-0.05, 0.05, 1))

    shown = {"demos": lambda seen: 15 * seen, "hidden": (8,), "batch": 16, "episodes": 1} | QUIET
    cloned = tutee.train(Slight, "bc", steps=200, learning_rate=0.02, **shown)
    inherited = tutee.train(Slight, "sac", steps=50, init=cloned, learning_rate=1e-12, **shown)
    assert inherited.learned()([0.04]) == pytest.approx(cloned.learned()([0.04]), abs=1e-4) != 0
