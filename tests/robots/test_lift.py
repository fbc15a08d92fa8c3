"""Lifting: the demonstrator under each kind of action, the region, and what is learned."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from toys import QUIET

import tutee
from tutee.render.eye import Lens
from tutee.sim.agents import Scripted
from tutee.sim.rollout import outcomes
from tutee.tasks.lift import Lift


def demonstrated(task, episodes=12):
    environment = task.environment(episodes, 1)
    return outcomes(environment, Scripted(task.demonstrator(environment), environment.spaces), range(episodes))


@pytest.mark.parametrize("control", ["hand", "relative", "joint"])
def test_the_demonstrator_lifts_under_each_kind_of_action(control):
    assert demonstrated(Lift(control=control))["success"].mean() > 0.9


def test_an_open_hand_lifts_nothing():
    class Open(Lift):
        def demonstrate(self, sim):
            return np.column_stack([super().demonstrate(sim)[:, :4], np.ones(sim.nsim)])

    assert not demonstrated(Open(), 4)["success"].any()


def test_cubes_lie_all_over_the_working_space_at_any_yaw():
    task = Lift()
    environment = task.environment(300, 1)
    environment.reset(range(300))
    x, y = environment.sim.qpos[:, -7:-5].T
    yaws = Rotation.from_quat(environment.sim.qpos[:, -4:], scalar_first=True).as_euler("xyz")[:, 2]
    assert np.ptp(y) > task.arm.reach and np.ptp(x) > task.arm.reach / 2 and np.ptp(yaws) > 6


def test_the_turn_to_a_cube_is_right_whichever_face_it_lies_on():
    task, faces = Lift(), Rotation.create_group("O")
    environment = task.environment(24, 1)
    environment.reset([0] * 24)
    sim, yaw = environment.sim, task.hand_yaw(environment.sim)[0]
    sim.qpos[:, -4:] = (Rotation.from_euler("z", yaw + 0.3) * faces).as_quat(scalar_first=True)
    assert task.observe(sim)["cube"][:, 6] == pytest.approx(0.3)


def test_both_cameras_see_the_cube():
    cameras = Lift().seen_through(Lens(48), 16, 1)
    teacher = Lift().demonstrator(cameras.unwrapped)
    front = cameras.reset(range(16)).images[0]
    wrist = [cameras.step(teacher(None)) for _ in range(9)][-1].observation.images[1]
    for images in (front, wrist):
        assert (images[..., 1].astype(int) - images[..., 0] > 25).any(axis=(1, 2)).mean() > 0.8


def test_an_arm_without_a_gripper_is_refused(cli):
    assert "has legs" in cli("train", "lift", "--robot", tutee.Robot.example("quadruped")).err
    text = tutee.Robot.example("arm").read_text().replace('<joint name="grip"/>', "").partition("<equality>")[0]
    Path("stump.xml").write_text(text.replace('<joint name="grip_twin" axis="0 -1 0"/>', "") + "</mujoco>")
    assert "No two-fingered gripper" in cli("train", "lift", "--robot", "stump.xml").err


@pytest.mark.slow
@pytest.mark.parametrize("file", ["so101_new_calib.urdf", "scene.xml"])
def test_a_real_arm_learns_to_lift(shared, file):
    run = tutee.train("lift", robot=shared / "robots/so101" / file, seed=7, **QUIET)
    assert run.evaluation.metrics["success"].mean >= 0.95
