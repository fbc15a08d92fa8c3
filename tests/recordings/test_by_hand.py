"""Leading an arm's hand, taking over from a policy, and learning from both."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
from toys import QUIET

import tutee
from tutee.data.datasets import read_dataset
from tutee.data.episodes import conform
from tutee.imitation.person import SimulatedPerson
from tutee.imitation.steps import Steps
from tutee.imitation.teleoperation import Gesture, Teleoperation
from tutee.policy.reader import Reader
from tutee.render.view import View
from tutee.rl.replay import Buffer
from tutee.spaces import Actions, Observations, Part, Spaces
from tutee.tasks.lift import Lift
from tutee.tasks.logs import Logs

SCRIPTED = {"scripted": True, "progress": False}


def lead(arm, change, pieces=200):
    """As a slow mouse does: a little at a time, and then a rest."""
    for gesture in [Gesture(np.divide(change, pieces))] * pieces + [Gesture()] * 50:
        if not arm.is_over:
            arm.heed(gesture)


def lift_by_mouse(arm):
    """One thing at a time, knowing only where the cube is."""
    cube = arm.sim.qpos[0, -7:-4].copy()
    lead(arm, [*(cube - arm.goal[:3])[:2], 0, 0])
    lead(arm, [0, 0, 0, arm.task._misalignment(arm.sim)[0]])
    lead(arm, [0, 0, cube[2] - arm.goal[2], 0])
    arm.heed(Gesture(keys=("grip",)))
    lead(arm, [0, 0, 0, 0])
    lead(arm, [0, 0, 6 * arm.task.grasp.side, 0])


@pytest.mark.parametrize("control", ["hand", "relative", "joint"])
def test_a_slow_mouse_gives_a_brisk_success_that_its_actions_repeat(control):
    task = Lift(control=control)
    arm, plain = Teleoperation(task, None, None), task.environment(1)
    for seed in range(2):
        arm.begin(seed)
        lift_by_mouse(arm)
        episode = arm.episode()
        assert episode.success and len(episode.actions) < task.horizon and episode.interventions is None
        seen = [plain.reset([seed]), *(plain.step(action[None]).final for action in episode.actions)]
        np.testing.assert_array_equal(np.concatenate([one.vectors for one in seen]), episode.observations.vectors)


class Point(tutee.ManipulatorTask):
    robot_file = tutee.Robot.example("arm")
    stance = (0, 0.5, 1, 0, 0.5, 0, 0)
    horizon = 5

    def observe(self, sim):
        return self.tip_position(sim)

    def rewards(self, sim, action):
        return {}


def test_your_own_arm_follows_past_the_time_limit_and_gives_up_what_it_cannot_reach():
    arm = Teleoperation(Point(), None, None)
    start = arm.hand
    arm.heed(Gesture(keys=("grip", "swap")))
    assert arm.steps == 0
    lead(arm, [0, 0.15, -0.05, 0])
    np.testing.assert_allclose(arm.hand - start, [0, 0.15, -0.05, 0], atol=0.005)
    assert arm.steps > Point.horizon and not arm.is_over
    lead(arm, [0, 0, 5, 0], pieces=1)
    lead(arm, [0, 0, 0, 0], pieces=1)
    before = arm.steps
    arm.heed(Gesture())
    arm.heed(Gesture(waits=True))
    assert arm.steps == before + 1 and arm.goal[2] < 1


class Counter:
    """A policy that rises by as many millimetres as it has taken steps, with the gripper shut."""

    def initial(self, rows):
        return np.zeros((rows, 1))

    def act(self, state, observation):
        return state + 1, np.float32([[0, 0, state.item() / 1000, 0, 0]])


def test_stretches_are_marked_and_the_policy_begins_afresh_after_each():
    arm, drag = Teleoperation(Lift(), Counter(), None), Gesture(np.array([0.03, 0, 0, 0]))
    for gesture in [Gesture()] * 3 + [drag] * 2 + [Gesture(keys=("swap",)), Gesture(), Gesture(keys=("grip",))]:
        arm.heed(gesture)
    episode = arm.episode()
    assert episode.interventions.tolist() == [0, 0, 0, 1, 1, 0, 0, 1] and not episode.terminated
    assert (1000 * episode.actions[~episode.interventions, 2]).round().tolist() == [0, 1, 2, 0, 1]
    # Taking over does not drop what the gripper holds.
    assert episode.actions[:, -1].tolist() == [0] * 7 + [1] and episode.actions[3:5, 0].min() > 0.01


def test_a_drag_keeps_the_goal_under_the_mouse():
    from tutee.views.workbench import dragged

    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    data, scene, rng = mujoco.MjData(model), mujoco.MjvScene(model, 1), np.random.default_rng(0)

    def on_screen(point):
        eye = mujoco.mjv_averageCamera(*scene.camera)
        axes = np.array([np.cross(eye.forward, eye.up), -eye.up, eye.forward]) @ (point - eye.pos)
        return axes[:2] / axes[2] * eye.frustum_near / (eye.frustum_top - eye.frustum_bottom)

    for is_level in [False, True] * 10:
        view, camera = (
            View(tuple(rng.normal(size=3)), 2, rng.uniform(0, 360), rng.uniform(-60, -25)),
            mujoco.MjvCamera(),
        )
        camera.lookat, camera.distance, camera.azimuth, camera.elevation = view[:4]
        mujoco.mjv_updateCamera(model, data, camera, scene)
        at, moved = view.target + rng.normal(0, 0.03, 3), rng.normal(0, 0.01, 2)
        shift = dragged(view, model.vis.global_.fovy, at, *moved, is_level)
        np.testing.assert_allclose(on_screen(at + shift) - on_screen(at), moved, atol=0.15 * np.abs(moved).max())
        assert (shift[2] == 0) == is_level


def test_an_episode_is_on_the_disk_before_its_verdict_and_a_later_sitting_adds_new_scenes(monkeypatch, cli):
    verdicts, found = ["keep", "discard", "keep"], []

    def verdict(self):
        found.append([int(one.stem[-4:]) for one in sorted(Path("mine").glob("*.npz"))])
        if not verdicts:
            raise KeyboardInterrupt
        return verdicts.pop()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SimulatedPerson, "_verdict", verdict)
        tutee.demonstrate(out="mine", **SCRIPTED)
    assert found == [[1], [1, 2], [1, 3], [1, 3, 4]]
    outcome = cli("demonstrate", "lift", "--scripted", "--episodes", 1, "--out", "mine")
    assert "Kept mine/episode-0005.npz" in outcome.err and "train lift --method flow --demos mine" in outcome.out
    demos = read_dataset("mine", "").conform(Lift().environment(1).spaces).rewarded()
    assert len({one.observations.vectors[0].tobytes() for one in demos.episodes}) == 4
    assert all(one.terminated and one.rewards[-1] == 1 for one in demos.episodes)
    assert Logs(data="mine").whole.spaces.period == pytest.approx(0.1)
    before = sorted(Path("mine").iterdir())
    for words, said in [
        (["lift", "--control", "joint", "--out", "mine"], "settings that it was begun with"),
        (["lift", "--out", "."], "is in use"),
        (["toss", "--out", "new"], "no hand to drag"),
        ([f"{__file__}:Point", "--out", "new"], "needs the task's demonstrate"),
    ]:
        outcome = cli("demonstrate", *words, "--scripted")
        assert outcome.status == 2 and said in outcome.err
    assert sorted(Path("mine").iterdir()) == before and not Path("new").exists()


def test_files_of_different_rates_are_not_mixed():
    Path("takes").mkdir()
    for period in (0.1, 0.05):
        np.savez(f"takes/{period}.npz", observations=np.ones((3, 2)), actions=np.ones((3, 1)), control_period=period)
    with pytest.raises(tutee.InputError, match=r"0\.05 s in 0\.05\.npz"):
        read_dataset("takes", "")


def corrected(count, steps=20):
    """The policy always gives −0.5, and the person, who has four steps of each episode, 0.5."""
    rng, marks = np.random.default_rng(0), np.isin(np.arange(steps), [5, 6, 15, 16])
    fields = {"actions": marks[:, None] - 0.5, "rewards": np.ones(steps), "terminations": np.zeros(steps)}
    return [fields | {"observations": rng.normal(size=(steps, 2)), "is_intervention": marks} for _ in range(count)]


SPACES = Spaces(Observations((Part((), (2,)),)), Actions.box([-1], [1]))


def test_sac_replays_every_step_and_clones_only_the_persons():
    demos = read_dataset(corrected(3), "").conform(SPACES)
    assert "6 take-overs of 12 steps" in str(demos)
    buffer = Buffer([Reader(SPACES.observations, SPACES.observations)], SPACES.actions, demos.rewarded(), 1000)
    batch = buffer.batch(np.arange(buffer.size), 0.9)
    assert buffer.size == 57 and (batch.demonstrated == (batch.action[:, 0] > 0)).all()
    assert not buffer.demonstrated(np.arange(57, 1000)).any()


def test_a_few_take_overs_count_beside_many_demonstrations():
    plain = conform([{"observations": np.zeros((500, 2)), "actions": np.zeros((500, 1))}], SPACES, "")
    episodes = [*plain.episodes, *read_dataset(corrected(1), "").conform(SPACES).episodes]
    steps = Steps(type(plain)(SPACES, episodes), Reader(SPACES.observations, SPACES.observations), 1)
    actions = steps.actions[steps.draw(np.random.default_rng(0), np.flatnonzero(steps.imitated), (50, 100))]
    assert actions.min() == 0 and (actions > 0).mean() == pytest.approx(0.3, abs=0.02)


def test_cloning_copies_the_person_and_not_the_policy():
    run = tutee.train("logs", "bc", data=corrected(10), steps=600, hidden=(16,), **QUIET)
    assert run.evaluation.metrics["held-out error"].mean < 0.3
    with pytest.raises(tutee.InputError, match="nothing to copy"):
        tutee.train("logs", data=[x | {"is_intervention": np.zeros(20)} for x in corrected(2)], **QUIET)


@pytest.mark.slow
def test_take_overs_with_cameras_teach_a_poor_policy_of_the_state(cli):
    small = {"steps": 1500, "hidden": (64,), "width": 64, "batch": 64, "blur": 0.3} | QUIET | {"episodes": 100}
    poor = tutee.train("lift", "flow", demo_episodes=4, **small)
    words = "--run", poor.path, "--scripted", "--episodes", 15, "--camera", "--resolution", 16, "--out", "fixes"
    assert "--demos demonstrator,fixes" in cli("demonstrate", "lift", *words).out
    better = tutee.train("lift", "flow", demos="demonstrator,fixes", demo_episodes=4, **small)
    before, after = (1 - one.evaluation.metrics["success"].mean for one in (poor, better))
    assert after < 0.6 * before
