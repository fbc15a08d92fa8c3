"""From what a real arm reports to corrections."""

import sys
import types

import numpy as np
import pytest

import tutee
from tutee import InputError
from tutee.corrections import Arm, ArmTask, Franka, Prior, Reading

# The state that the FCI manual prints for an untouched arm. Matrices are column-major there.
ROTATION = [[0.998578, 0.0328747, -0.0417381], [0.0335224, -0.999317, 0.0149157], [-0.04122, -0.016294, -0.999017]]
POSITION = [0.305468, -0.00814133, 0.483198]
IN_BASE = [-2.06065, 0.45889, -0.150951, -0.482791, -1.39347, 0.109695]
AT_HAND = [-2.03638, -0.529916, 0.228266, -0.275938, 0.434583, 0.0317351]
HAND = np.reshape([0.7071, -0.7071, 0, 0, 0.7071, 0.7071, 0, 0, 0, 0, 1, 0, 0, 0, 0.1034, 1], (4, 4)).T
FAULTS = "IncompatibleVersion Realtime Model Network Protocol Command Control InvalidOperation".split()  # noqa: SIM905


@pytest.fixture
def franky(monkeypatch):
    """A stand-in for the library, whose robot reports the manual's state until a test changes it."""
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = np.transpose(ROTATION), POSITION
    named = types.SimpleNamespace
    robot = named(state=named(O_T_EE=named(matrix=frame), F_T_EE=named(matrix=HAND), O_F_ext_hat_K=IN_BASE))
    robot.set_collision_behavior = lambda torques, forces: vars(robot).update(torques=torques)
    fake = named(Robot=lambda *_, **__: robot, RealtimeConfig=named(Enforce=0, Ignore=1), robot=robot)
    vars(fake).update({f"{name}Exception": type(name, (Exception,), {}) for name in FAULTS})
    monkeypatch.setitem(sys.modules, "franky", fake)
    return fake


def test_the_torque_is_the_one_that_the_arm_reports_about_its_hand(franky):
    turned = np.reshape(AT_HAND, (2, 3)) @ np.array(ROTATION)
    assert Franka("127.0.0.1").read().wrench == pytest.approx(-turned.ravel(), abs=1e-3)


def test_a_pure_force_has_no_torque(franky):
    franky.robot.state.O_T_EE.matrix[:3, 3] = 0.37, 0.5, 0.6
    franky.robot.state.O_F_ext_hat_K = [-10, 0, 0, 0, -6, 5]
    assert Franka("127.0.0.1").read().wrench == pytest.approx([10, 0, 0, 0, 0, 0])


def test_the_reflex_fires_within_what_each_joint_bears(franky):
    Franka("127.0.0.1")
    assert (np.array(franky.robot.torques) < [87, 87, 87, 87, 12, 12, 12]).all()


def test_another_end_effector_is_refused_unless_it_is_declared(franky):
    franky.robot.state.F_T_EE.matrix = np.eye(4)
    with pytest.raises(InputError, match="Franka Hand"):
        Franka("127.0.0.1")
    assert Franka("127.0.0.1", tool=np.eye(4)).read().pose[:3] == pytest.approx(POSITION)


def test_a_model_that_cannot_be_loaded_is_explained(franky):
    def connect(*_, **__):
        raise franky.ModelException("libfranka: Cannot load model library")

    franky.Robot = connect
    with pytest.raises(InputError, match="dynamic model"):
        Franka("127.0.0.1")


class Height(ArmTask):
    expected = Prior([(1.0,), (-1.0,)])
    limit = (0.02,) * 3 + (0.2,) * 3

    def features(self, state):
        return {"high": state[2]}

    def home(self):
        return (0.466, -0.044, 0.311, 0.0, 0.0, 0.0)

    def wanted(self):
        return (1.0,)


class Springy(Arm):
    """A hand on a damped spring of 400 N/m, whose sensor adds an offset to the true force."""

    def __init__(self, force=lambda time: 0.0, offset=lambda time: np.zeros(6), yields=True):
        self.force, self.offset, self.yields = force, offset, yields
        self.pose, self.time = np.array(Height().home()), 0.0
        self.target = self.pose.copy()

    def read(self):
        return Reading(self.pose.copy(), self.offset(self.time) + np.eye(6)[2] * self.force(self.time))

    def command(self, pose):
        self.target = pose if self.yields else self.target

    def stop(self):
        pass

    def clock(self):
        return self.time

    def wait(self, seconds):
        self.time += seconds
        self.pose = self.pose + 0.4 * (self.target + np.eye(6)[2] * self.force(self.time) / 400 - self.pose)


def taught(arm, seconds=6):
    return tutee.teach(Height, "gradient", arm=arm, seconds=seconds, progress=False)


OFFSET = np.array([2.06, -0.46, 0.15, 0.34, 0.82, 0.01])


@pytest.mark.parametrize(
    "offset",
    [
        lambda time: OFFSET,
        lambda time: OFFSET * (not 2 < time < 4),
        lambda time: OFFSET * (1 + time / 20),
        lambda time: OFFSET + np.random.default_rng(round(50 * time)).normal(0, [0.3] * 3 + [0.03] * 3),
    ],
    ids=["steady", "singular", "drifting", "noisy"],
)
def test_an_untouched_arm_is_not_pushed(offset):
    lesson = taught(Springy(offset=offset), seconds=20)
    assert lesson.correction_time == 0 and not lesson.corrections


def test_a_push_is_felt_over_the_offset_and_ends():
    lesson = taught(Springy(lambda time: -9.0 * (2 < time < 2.3), lambda time: OFFSET + 6 * np.eye(6)[2]))
    assert lesson.correction_time == pytest.approx(0.3, abs=0.05)
    assert lesson.corrections and all(one.correction[2] < 0 for one in lesson.corrections)


def test_an_offset_that_jumps_holds_the_arm_for_about_a_second():
    lesson = taught(Springy(offset=lambda time: OFFSET + 10 * np.eye(6)[0] * (time > 2)))
    assert 0.9 < lesson.correction_time < 1.5 and not lesson.corrections


@pytest.mark.parametrize("fading", [0.01, 0.5])
def test_a_hand_that_springs_back_corrects_nothing(fading):
    def force(time):
        return 20 * np.interp(time % 3, [0.5, 0.51, 2.0, 2.0 + fading], [0, 1, 1, 0])

    lesson = taught(Springy(force, yields=False))
    assert len(lesson.corrections) >= 4 and all(one.correction[2] > 0 for one in lesson.corrections)
    assert (np.diff(lesson.thetas[:, 0]) > 0).all()
