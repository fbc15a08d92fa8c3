"""Any function acts in a task like a policy, and Gymnasium's and Stable-Baselines3's habits carry over."""

import json
from pathlib import Path

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
import toys
from PIL import Image
from toys import QUIET, SMALL, flags

import tutee
from tutee import foresight
from tutee.sim.environment import evaluation_seeds


def balance(observation):
    return int(observation[2] + 0.3 * observation[3] > 0.02)


def test_a_function_scores_as_in_gymnasiums_own_loop():
    expected, environment = [], gymnasium.make("CartPole-v1")
    for seed in evaluation_seeds(3, 5):
        observation, ending, expected = environment.reset(seed=seed)[0], [False], [*expected, 0]
        while not any(ending):
            observation, reward, *ending, _ = environment.step(balance(observation))
            expected[-1] += reward
    assert tutee.evaluate("CartPole-v1", balance, episodes=5, seed=3).samples["return"].tolist() == expected


def test_a_policy_inside_a_function_scores_as_it_does_alone(toss):
    policy = tutee.load(toss)
    wrapped, alone = tutee.evaluate(toss, lambda seen: policy(seen), episodes=5), tutee.Run(toss).evaluate(5)
    np.testing.assert_allclose(wrapped.samples["return"], alone.samples["return"], rtol=1e-3)


def test_a_function_is_reset_and_told_the_time():
    class Clock:
        times = []

        def reset(self):
            self.times.append([])

        def __call__(self, observation, time):
            self.times[-1].append(time)
            return [0.0]

    tutee.evaluate("Pendulum-v1", Clock(), episodes=2, env_kwargs={"max_episode_steps": 3})
    np.testing.assert_allclose(Clock.times, [[0, 0.05, 0.1]] * 2)


class Slider(tutee.JaxTask):
    action_space, horizon = gymnasium.spaces.Box(-1.0, 1.0, (1,)), 40

    def reset(self, key, level):
        return jnp.zeros(1)

    def advance(self, state, action, key):
        return state + 0.1 * action

    def observe(self, state):
        return {"place": state}

    def rewards(self, state, action):
        return {"beyond": jnp.maximum(state[0] - 1, 0)}


def test_a_guarded_policy_is_evaluated_like_any_other():
    def barrier(wall):
        return foresight.BarrierQP(lambda x, t: jnp.zeros(1), lambda x, t: jnp.eye(1), wall, bounds=(-1, 1), rates=3.0)

    def onward(_):
        return [1.0]

    still, moving = (
        barrier(x).guard(onward, lambda seen: seen["place"]) for x in (lambda x, t: 1 - x, lambda x, t: 1 + t - x)
    )
    assert [tutee.evaluate(Slider, one, episodes=1).samples["return"][0] > 0 for one in (onward, still)] == [
        True,
        False,
    ]
    with pytest.raises(tutee.InputError, match="declares no period"):
        tutee.evaluate(Slider, moving, episodes=1)
    assert tutee.evaluate(type("Timed", (Slider,), {"period": 0.1}), moving, episodes=1).samples["return"][0] > 0
    with pytest.raises(tutee.InputError, match="state=function"):
        tutee.evaluate(Slider, barrier(lambda x, t: 1 - x).guard(onward), episodes=1)


def test_the_commands_take_a_function(toss, cli):
    Path("mine.py").write_text("def limp(observation):\n    return [0] * 5\n")
    own = [toss, "--policy", "mine.py:limp", "--episodes", 1]
    assert json.loads(cli("eval", *own, "--json").out)["metrics"]["success"]["mean"] == 0
    assert cli("play", *own, "--video", "limp.gif", "--width", 64).status == 0 and Image.open("limp.gif").n_frames > 3
    assert cli("record", *own, "--out", "limp").status == 0
    assert Image.open(tutee.video("CartPole-v1", balance, "pole.gif", episodes=1, width=64)).n_frames > 3


@pytest.mark.slow
def test_env_kwargs_reach_every_command(cli):
    words = ["train", "Pendulum-v1", "--env-kwargs", "g=0, max_episode_steps=7", "--steps", 64, *flags(SMALL)]
    assert cli(*words, "--no-report", "--out", "run").status == 0
    run = tutee.Run("run")
    assert run.record.task.settings == {"env_kwargs": {"g": 0, "max_episode_steps": 7}}
    assert run.task().environment(1).copies[0].unwrapped.g == 0 and run.evaluation.metrics["length"].mean == 7
    heavier = json.loads(cli("eval", "run", "--env-kwargs", "g=50", "--json").out)["metrics"]
    assert heavier["length"]["mean"] == 7 and heavier["return"]["mean"] < run.evaluation.metrics["return"].mean
    assert "g=0,max_episode_steps=7" in cli("record", "run", "--episodes", 1, "--out", "recorded").out
    assert '\\"g\\": 0' in Path("recorded/data/metadata.json").read_text()
    again = tutee.train("Pendulum-v1", init="run", env_kwargs="g=2", **QUIET)
    (swept,) = tutee.sweep(
        "Pendulum-v1",
        out="swept",
        seeds=1,
        workers=1,
        vary={"env_kwargs": ["g=2"]},
        env_kwargs="max_episode_steps=7",
        steps=64,
        **SMALL,
        **QUIET,
    ).runs()
    assert again.task().env_kwargs == swept.task().env_kwargs == {"g": 2, "max_episode_steps": 7}
    for wrong, said in (
        ("gravity=3", "unexpected keyword argument 'gravity'"),
        ("g", "KEY=VALUE"),
        ("g=1,g=2", "once"),
    ):
        outcome = cli("train", "Pendulum-v1", "--env-kwargs", wrong)
        assert outcome.status == 2 and said in outcome.err


def test_env_kwargs_are_read_as_a_user_types_them():
    task = tutee.api.resolving.find_task("Pendulum-v1").value
    typed = task.replace({"env_kwargs": "a=true,b=[1, 2],c=(0.1,2e-3),d=4x4,e=None,f='1',g=dir/a b.xml"}).env_kwargs
    assert typed == {"a": True, "b": [1, 2], "c": (0.1, 0.002), "d": "4x4", "e": None, "f": "1", "g": "dir/a b.xml"}


def test_the_spellings_of_stable_baselines3_work(cli):
    words = "--gamma 0.9 --lr 0.002 --n-envs 2 --n_steps 8 --net-arch [4,4] --batch-size 16 --n-epochs 1"
    words += " --total-timesteps 3.2e1 --gae-lambda 0.5"
    assert cli("train", "CartPole-v1", *words.split(), "--episodes", 1, "--no-report", "--out", "run").status == 0
    names = "discount", "learning_rate", "environments", "rollout", "batch", "epochs", "steps", "trace_decay"
    assert [tutee.Run("run").record.settings[name] for name in names] == [0.9, 0.002, 2, 8, 16, 1, 32, 0.5]
    assert "optimiser of its own" in cli("train", "CartPole-v1", "--vf-coef", 0.5).err
    run = tutee.train(toys.Toy, "sac", tau=0.3, n_steps=2, total_timesteps=50, net_arch=[4], episodes=1, **QUIET)
    assert [run.record.settings[name] for name in ("tracking", "lookahead", "steps", "hidden")] == [0.3, 2, 50, [4]]
