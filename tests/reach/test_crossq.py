"""SAC's default critics, hindsight, and learning that does not depend on units."""

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box, Dict
from scipy import special
from toys import QUIET, SMALL

import tutee
from tutee.policy import Moments
from tutee.rl.critics import SUPPORT, Backup, CrossQCritics
from tutee.rl.hindsight import _later

TOY = QUIET | {"episodes": 20, "hidden": (32,), "batch": 64}


def test_both_ends_of_a_transition_share_one_normalisation():
    rng, kind = np.random.default_rng(0), CrossQCritics()
    critics, statistics = kind.init(rng, [3, 8])
    now, later = np.float32(rng.normal(size=(2, 16, 3)) + np.array([0, 4])[:, None, None])
    losses, values, wanted, _ = kind.loss(critics, statistics, now, Backup(np.ones(16), 0.5, later, 0.2))
    shares = []
    for (weight, _, _), last in critics:
        hidden = np.vstack([now, later]) @ weight
        shares.append(special.softmax(np.maximum((hidden - hidden.mean(0)) / hidden.std(0), 0) @ last.weight, axis=1))
    expected = np.array(shares) @ SUPPORT
    np.testing.assert_allclose(values, expected[:, :16], atol=1e-4)
    np.testing.assert_allclose(wanted, 1 + 0.5 * (expected[:, 16:].min(0) - 0.2), atol=1e-4)
    # A new critic spreads its belief almost evenly.
    assert np.mean(losses) == pytest.approx(np.log(len(SUPPORT)), abs=0.1)


def test_a_value_beyond_any_episodes_return_is_learned_in_the_rewards_units():
    run = tutee.train(toys.Endless, "sac", steps=3000, discount=0.9, entropy_backup=False, **TOY)
    assert run.metrics[-1]["value"] == pytest.approx(10, rel=0.05)


def rescaled(observation, action, reward):
    def make():
        wrappers, inner = gymnasium.wrappers, gymnasium.make("Pendulum-v1")
        seen = wrappers.TransformObservation(inner, lambda x: x * observation, Box(-np.inf, np.inf, (3,)))
        return wrappers.TransformReward(
            wrappers.RescaleAction(seen, np.float32(-action), np.float32(action)), lambda r: r * reward
        )

    return make


@pytest.mark.parametrize(
    ("method", "settings"), [("ppo", SMALL | {"steps": 640}), ("sac", {"steps": 700, "hidden": (16,), "episodes": 2})]
)
def test_units_do_not_change_what_is_learned(method, settings):
    # Powers of two, so that rounding is the same too.
    seen, actions = np.float32([0.6, 0.8, -1]), []
    for scales in ((np.float32([1, 1, 1]), 2, 1), (np.float32([128, 1 / 128, 1 / 1024]), 256, 1 / 128)):
        policy = tutee.train(rescaled(*scales), method, **settings, **QUIET).learned()
        actions.append(policy(seen * scales[0]) / scales[1])
    assert abs(actions[0]) > 1e-3 and actions[0] == pytest.approx(actions[1], rel=0.02)


def test_rare_and_constant_features_are_not_magnified():
    rows = np.column_stack(
        [np.arange(10_000) == 0, np.full(10_000, 0.1), np.random.default_rng(0).uniform(0, 1e-4, 10_000)]
    )
    standard = Moments.empty((3,)).add(rows).normaliser()
    assert standard(np.float32([0.5, 7, 0]))[:2] == pytest.approx([5, 0], abs=0.01)
    assert standard(rows)[:, 2].std() == pytest.approx(1, abs=0.01)


class Goal(gymnasium.Env):
    """A point in five dimensions, which is paid only near its goal. Chance almost never takes it there."""

    observation_space = Dict(
        {name: Box(-9, 9, (5,), float) for name in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = Box(-1, 1, (5,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal, self.count = np.zeros(5), self.np_random.uniform(-1, 1, 5), 0
        return self.see(), {}

    def see(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (np.linalg.norm(achieved - desired, axis=-1) > 0.25)

    def step(self, action):
        self.place, self.count = np.clip(self.place + 0.25 * action, -1.5, 1.5), self.count + 1
        reward = self.compute_reward(self.place, self.goal, {})
        return self.see(), reward, False, self.count == 15, {"is_success": reward == 0}


@pytest.mark.slow
def test_hindsight_solves_what_chance_does_not():
    plain, usual = (
        tutee.train(Goal, "sac", steps=10_000, episodes=50, **more, **QUIET) for more in ({"hindsight": 0}, {})
    )
    assert plain.evaluation.metrics["success"].mean < 0.2 < 0.9 < usual.evaluation.metrics["success"].mean


def test_a_later_goal_is_any_later_step_of_the_same_episode():
    successors = np.array([2, 3, 4, -1, 6, -1, -1])
    drawn = _later(successors, np.repeat([0, 1, 5], 4000), np.random.default_rng(0)).reshape(3, -1)
    shares = [np.bincount(row, minlength=7) / 4000 for row in drawn]
    np.testing.assert_allclose(
        shares, [[0.25, 0, 0.25, 0, 0.25, 0, 0.25], [0, 0.5, 0, 0.5, 0, 0, 0], np.eye(7)[5]], atol=0.03
    )


def test_hindsight_is_not_used_on_rewards_that_the_goals_do_not_explain():
    def doubled():
        return gymnasium.wrappers.TransformReward(Goal(), lambda reward: 2 * reward)

    with pytest.warns(UserWarning, match="pays other rewards"):
        tutee.train(doubled, "sac", steps=50, **TOY)
    for task, message in ((doubled, "pays other rewards"), ("Pendulum-v1", "has no achieved_goal")):
        with pytest.raises(tutee.InputError, match=message):
            tutee.train(task, "sac", hindsight=0.5, **TOY)
