import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tutee.data.performing import demonstrate
from tutee.sim.agents import Scripted
from tutee.sim.rollout import outcomes
from tutee.tasks.reach import Reach

ROBOTS, PARTS = ("youbot", "tripod"), ("both", "base", "arm")


def started(size=1, **settings):
    environment = Reach(**settings).environment(size, 1)
    environment.reset(range(size))
    return environment, environment.sim, np.zeros((size, environment.spaces.actions.size))


def heading(sim):
    return 2 * np.arctan2(sim.qpos[:, 6], sim.qpos[:, 3])


@pytest.mark.parametrize("robot", ROBOTS)
def test_wheels_drive_the_commanded_twist_by_friction(robot):
    environment, sim, action = started(8, robot=robot)
    action[:, :3] = np.random.default_rng(0).uniform(-1, 1, (8, 3)) * [0.25, 0.25, 0.6]
    sim.mocap_pos[:] = 9
    for _ in range(10):
        environment.step(action)
    velocity = (sim.qvel[:, 0] + 1j * sim.qvel[:, 1]) * np.exp(-1j * heading(sim))
    np.testing.assert_allclose(np.c_[velocity.real, velocity.imag, sim.qvel[:, 5]], action[:, :3], atol=0.02)

    environment, sim, _ = started(8, robot=robot)
    sim.expand("pair_friction")[:, :, :2], before = 1e-4, sim.qpos[:, :2].copy()
    for _ in range(10):
        environment.step(action)
    assert np.abs(sim.qpos[:, :2] - before).max() < 0.01


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_arm_cannot_enter_the_base_or_the_floor(robot):
    environment, sim, action = started(32, robot=robot, parts="arm")
    action[:], sim.mocap_pos[:] = np.random.default_rng(0).uniform(-0.6, 0.6, action.shape), 9
    model, gaps = sim.model, []
    for _ in range(40):
        environment.step(action)
        for row in range(32):
            data = sim.get_data(row)
            mujoco.mj_kinematics(model, data)
            pairs = [(model.geom(a).id, model.geom(b).id) for a in ("link4", "hand") for b in ("chassis", "floor")]
            gaps.append(min(mujoco.mj_geomDistance(model, data, *pair, 1, None) for pair in pairs))
    assert -0.02 < min(gaps) < 0.001


def test_success_is_staying_not_passing():
    environment, sim, action = started()

    def step(near):
        sim.mocap_pos[:, 0] = sim.body("hand").xpos + np.array([0, 0, 0.03 if near else 0.07])
        return environment.step(action)

    assert not any(step(near).terminated[0] for near in (1, 1, 0, 1, 1))
    last = step(True)
    assert last.terminated[0] and last.outcome["success"][0] and last.reward[0] == 1


def test_falls_and_changes_of_action_cost():
    environment, sim, action = started()
    action[0, :2] = 0.5, -0.5
    assert environment.step(action).reward[0] == pytest.approx(-0.002 * 2 / 8)
    assert environment.step(action).reward[0] == 0
    sim.qpos[0, 2:7] = 0.4, np.cos(0.2), np.sin(0.2), 0, 0
    last = environment.step(action)
    assert last.terminated[0] and last.outcome["fell"][0] and not last.outcome["success"][0] and last.reward[0] == -1


def test_observations_do_not_depend_on_where_the_scene_is():
    environment, sim, _ = started(2)
    sim.state[1], turn = sim.state[0], 1.1
    for points in (sim.qpos[:, :2], sim.mocap_pos[:, 0, :2]):
        moved = complex(*points[0]) * np.exp(1j * turn) + 3 - 2j
        points[1] = moved.real, moved.imag
    half = (heading(sim)[0] + turn) / 2
    sim.qpos[1, [3, 6]] = np.cos(half), np.sin(half)
    seen = environment.step(np.full((2, 8), 0.3)).observation.vectors
    np.testing.assert_allclose(seen[0], seen[1], atol=1e-4)


@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.parametrize("robot", ROBOTS)
def test_the_demonstrator_succeeds_where_chance_does_not(robot, parts):
    task, rng = Reach(robot=robot, parts=parts), np.random.default_rng(0)
    assert np.mean([episode.success for episode in demonstrate(task, None, 50, 0).episodes]) >= 0.9
    environment = task.environment(20, 1)
    limits = environment.spaces.actions
    chance = outcomes(
        environment,
        Scripted(lambda _: rng.uniform(limits.low, limits.high, (20, limits.size)), environment.spaces),
        range(20),
    )
    assert chance["success"].mean() <= (0.2 if parts == "base" else 0.05)


def test_gymnasium_accepts_it_and_draws_the_robot():
    environment = gymnasium.make("tutee/Reach-v0", robot="tripod", parts="arm", render_mode="rgb_array")
    with pytest.warns(UserWarning):
        check_env(environment.unwrapped, skip_render_check=True)
    environment.reset(seed=0)
    red, _, blue = np.moveaxis(environment.render().astype(int), -1, 0)
    assert (blue - red > 60).mean() > 0.01
