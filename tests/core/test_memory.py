"""Policies that remember: a history of observations, and a GRU."""

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from toys import QUIET, SMALL, SMALL_TOSS

import tutee
from tutee.policy import GRU, Dense
from tutee.policy.reader import Reader
from tutee.rl.ppo_update import Inputs, outputs
from tutee.spaces import Observation, Observations, Part

MEMORIES = [("ppo", {"history": 3}), ("ppo", {"recurrent": 8, "history": 2}), ("sac", {"history": 3})]
BRIEF = {"ppo": SMALL_TOSS | {"steps": 1024}, "sac": {"steps": 1500, "hidden": (8,), "batch": 16, "episodes": 2}}


def test_a_history_is_that_of_gymnasiums_frame_stack():
    stacked = gymnasium.wrappers.FrameStackObservation(gymnasium.make("Pendulum-v1"), 3)
    frames = np.array([stacked.reset(seed=0)[0], *(stacked.step([1.0])[0] for _ in range(5))])
    layout = Observations((Part((), (3,)),))
    ours = Reader(layout, layout, 3).episode(Observation(frames[:, -1])).vectors.reshape(-1, 3, 3)
    np.testing.assert_allclose(ours[:, 0], frames[:, 2])
    np.testing.assert_allclose(ours[:, 1:], np.diff(frames, axis=1)[:, ::-1], atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_a_history_never_reaches_into_an_earlier_episode(seed):
    rng, layout = np.random.default_rng(seed), Observations((Part((), (1,)),))
    seen, final = np.float32(rng.integers(100, size=(2, 30, 2, 1)))
    continues, reader = rng.random((30, 2)) < 0.7, Reader(layout, layout, 3)
    _, before, after = reader.along(np.zeros((2, reader.state_size)), Observation(seen), Observation(final), continues)
    for row in range(2):
        past = []
        for time in range(30):
            past = [seen[time, row, 0], *(past or [seen[time, row, 0]] * 2)]
            for got, (a, b, c) in ((before, past[:3]), (after, [final[time, row, 0], *past[:2]])):
                assert got.vectors[time, row].tolist() == [a, a - b, b - c]
            past = past if continues[time, row] else []


def test_the_gru_follows_its_equations():
    rng, network = np.random.default_rng(0), GRU(4, Dense((), last_gain=1))
    weights, (x, h) = network.init(rng, 3, 2), (rng.normal(size=(5, size)) for size in (3, 4))
    (xz, xr, xn), (hz, hr, hn) = (
        np.split(v @ weights[k].weight + weights[k].bias, 3, 1) for v, k in ((x, "input"), (h, "hidden"))
    )
    keep, reset = 1 / (1 + np.exp(-xz - hz)), 1 / (1 + np.exp(-xr - hr))
    expected = keep * h + (1 - keep) * np.tanh(xn + reset * hn)
    state, found = network.apply(weights, h, x, np)
    np.testing.assert_allclose(state, expected, atol=1e-6)
    np.testing.assert_allclose(found, np.hstack([x, expected]) @ weights["then"][0].weight, atol=1e-6)


def test_learning_replays_a_sequence_as_it_was_acted():
    rng, network = np.random.default_rng(0), GRU(4, Dense((5,), last_gain=1))
    weights, seen, continues = network.init(rng, 3, 2), np.float32(rng.normal(size=(2, 9, 3))), rng.random((2, 9)) < 0.7
    state = first = np.float32(rng.normal(size=(2, 4)))
    acted = []
    for time in range(9):
        state, found = network.apply(weights, state, seen[:, time], np)
        state, acted = state * continues[:, time, None], [*acted, found]
    replayed = outputs(network, weights, Inputs(jnp.array(seen), first, continues))
    np.testing.assert_allclose(replayed.reshape(2, 9, 2), np.stack(acted, 1), atol=1e-5)


@pytest.mark.parametrize(("method", "memory"), MEMORIES)
@pytest.mark.slow
def test_resuming_is_exact_and_onnx_remembers_as_the_policy_does(method, memory, press_ctrl_c, cli):
    settings = BRIEF[method] | memory | QUIET | {"randomize": True, "curriculum": "none"}
    settings = {name: value for name, value in settings.items() if (name, method) != ("curriculum", "sac")}
    whole = tutee.train("toss", method, out="whole", **settings)
    press_ctrl_c(512 if method == "ppo" else 1000)
    with pytest.raises(KeyboardInterrupt):
        tutee.train("toss", method, out="split", **settings)
    assert tutee.resume("split", progress=False).folder.model_file.read_bytes() == whole.folder.model_file.read_bytes()

    policy, recorded = whole.learned(), tutee.record(whole, out="recorded", episodes=3)
    episodes = [one.pairs[0].vectors for one in recorded.episodes]
    own = toys.own_episodes(policy, episodes)
    np.testing.assert_allclose(own, np.concatenate([one.actions for one in recorded.episodes]), atol=1e-4)
    np.testing.assert_allclose(toys.onnx_episodes(policy, episodes), own, atol=1e-4)
    assert not np.allclose(policy(episodes[0][0]), own[0], atol=1e-7), "it has not been reset"
    with pytest.raises(tutee.InputError, match="Call reset"):
        policy(episodes[0])
    with pytest.raises(tutee.InputError, match="has a memory"):
        policy.act(episodes[0], jnp)
    assert "next_state" in cli("export", "whole", "--out", "policy.onnx").out


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["factory", "next step", "jax"])
def test_a_memory_is_cleared_with_its_episode(kind, cli):
    """The first action of an episode must not depend on how many went before, in any kind of environment."""
    cli("new", "jax", "swing.py")
    short = type("Short", (tutee.api.resolving.find_task("swing.py:SwingUp").value.__class__,), {"horizon": 3})
    vector = gymnasium.vector.SyncVectorEnv([toys.Counter] * 4)
    task = {"factory": toys.Counter, "next step": vector, "jax": short}[kind]
    plan = tutee.api.planning.RunPlan.make(task, "ppo", SMALL | {"recurrent": 4, "history": 2, "rollout": 24})
    trainer = plan.method.value.trainer(tutee.contracts.Job(plan.task.value))
    state = trainer.step(trainer.init())[0]
    assert not state.collector.memory.any() and not state.memory.any() and not state.collector.histories[0].any()


def test_cloning_with_a_history_learns_what_one_step_cannot_show():
    rng = np.random.default_rng(0)
    walks = np.cumsum(rng.uniform(-1, 1, (40, 30, 1)), axis=1)
    logs = [{"observations": walk, "actions": np.diff(walk, axis=0, prepend=walk[:1])} for walk in walks]
    errors = [
        tutee.train("logs", "bc", data=logs, history=n, steps=500, hidden=(32,), **QUIET)
        .evaluation.metrics["held-out error"]
        .mean
        for n in (1, 2)
    ]
    assert errors[1] < 0.1 < 0.5 < errors[0]


def test_a_gate_keeps_each_strategys_memory_up_to_date():
    from tutee.gating.course import act

    policy = tutee.train(toys.Counter, steps=64, history=2, **SMALL, **QUIET).learned()
    seen = np.float32([[0], [1], [5]])
    expected = toys.own_episodes(policy, [seen])[-1]
    policy.reset()
    assert [act([policy, lambda _: 0], choice, one) for choice, one in zip((1, 1, 0), seen, strict=True)][
        -1
    ] == expected


def test_a_tasks_own_setting_keeps_its_name(cli, press_ctrl_c):
    class Own(tutee.catalog.find("task", "toss")):
        history: int = 7
        gamma: float = 0.0

    press_ctrl_c(256)
    with pytest.raises(KeyboardInterrupt):
        tutee.train(Own, history=4, gamma=0.5, steps=512, out="run", **SMALL_TOSS, **QUIET)
    run = tutee.resume("run", Own, progress=False)
    assert (run.task().history, run.task().gamma, run.learned().history) == (4, 0.5, 1)
    assert run.record.method.settings["discount"] == 0.99


@pytest.mark.slow
@pytest.mark.parametrize(("method", "steps"), [("ppo", {}), ("sac", {"steps": 20_000})])
def test_a_history_solves_the_pendulum_without_its_rate(method, steps):
    assert (
        tutee.train(toys.without_rate, method, history=3, seed=11, **steps, **QUIET).evaluation.metrics["return"].mean
        >= -300
    )


@pytest.mark.slow
def test_a_gru_recalls_a_cue_after_15_steps():
    assert (
        tutee.train(toys.Recall, recurrent=32, seed=11, steps=60_000, **QUIET).evaluation.metrics["success"].mean
        >= 0.95
    )
