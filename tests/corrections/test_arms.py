import json
import sys
import threading
import types
from pathlib import Path

import mujoco
import numpy as np
import pytest

import tutee
from tutee import InputError, RunError
from tutee.corrections import Arm, ArmTask, Franka, Learner, Limits, Prior, Reading
from tutee.corrections.arms.guard import Guard
from tutee.corrections.arms.interface import pose_of, rotation_of
from tutee.corrections.arms.pushes import Sensor, Touch
from tutee.corrections.arms.simulated import SimulatedPanda, panda_model
from tutee.corrections.following import PERIOD, Follower
from tutee.corrections.rules import GradientRule, OneRule

MIDDLE = np.array([0.45, 0.0, 0.35, 0.0, 0.0, 0.0])
LIMIT = np.array([0.1, 0.1, 0.1, 0.2, 0.2, 0.2])


class Puppet(Arm):
    """An arm that is wherever it was last told to be, on a clock of its own."""

    def __init__(self, pose=MIDDLE):
        self.pose, self.time, self.commands, self.stopped = pose.copy(), 0.0, [], threading.Event()

    def read(self):
        return Reading(self.pose, np.zeros(6))

    def command(self, pose):
        self.pose = pose
        self.commands.append(pose)

    def stop(self):
        self.stopped.set()

    def clock(self):
        return self.time

    def wait(self, seconds):
        self.time += seconds


class Shelf(ArmTask):
    want: float = tutee.setting(1.0, "the weight of height")
    expected = Prior([(1.0,), (-1.0,)])

    def features(self, state):
        return {"high": state[2]}

    def home(self):
        return (0.45, 0.0, 0.35)

    def wanted(self):
        return (self.want,)


@pytest.fixture(scope="module")
def model():
    return panda_model()


@pytest.fixture
def rule(panda):
    return Learner(panda, GradientRule())


def test_the_model_has_frankas_published_kinematics(model):
    # Modified Denavit-Hartenberg rows (a, d, α), then the flange with the hand.
    table = [(0, 0.333, 0), (0, 0, -1), (0, 0.316, 1), (0.0825, 0, 1), (-0.0825, 0.384, -1), (0, 0, 1), (0.088, 0, 1)]
    data = mujoco.MjData(model)
    for joints in np.random.default_rng(0).uniform(*model.jnt_range.T, (10, 7)):
        frame = np.eye(4)
        for (a, d, quarter), angle in zip([*table, (0, 0.107 + 0.1034, 0)], [*joints, -np.pi / 4], strict=True):
            c, s, ca, sa = np.cos(angle), np.sin(angle), np.cos(quarter * np.pi / 2), np.sin(quarter * np.pi / 2)
            frame = frame @ [[c, -s, 0, a], [s * ca, c * ca, -sa, -d * sa], [s * sa, c * sa, ca, d * ca], [0, 0, 0, 1]]
        data.qpos[:] = joints
        mujoco.mj_kinematics(model, data)
        assert data.body("hand").xpos == pytest.approx(frame[:3, 3], abs=1e-6)
        assert data.body("hand").xmat == pytest.approx(frame[:3, :3].ravel(), abs=1e-6)
    assert model.nmesh == 0


def test_poses_survive_the_trip_through_a_matrix():
    for pose in np.random.default_rng(1).uniform(-1.2, 1.2, (20, 6)):
        assert pose_of(pose[:3], rotation_of(pose)) == pytest.approx(pose)


def test_the_simulated_arm_senses_a_push_and_gives_like_its_spring(model):
    arm, wrench = SimulatedPanda(model, MIDDLE), np.array([6.0, -8.0, 4.0, 0.5, 0.0, 0.0])
    assert arm.read().pose == pytest.approx(MIDDLE, abs=1e-3)
    arm.push(wrench)
    for _ in range(150):
        arm.wait(PERIOD)
    assert arm.read().wrench == pytest.approx(wrench, abs=0.05)
    assert arm.read().pose - MIDDLE == pytest.approx(wrench / [400, 400, 400, 25, 25, 25], abs=2e-3)


def test_corrections_do_not_depend_on_the_sensors_rate():
    def corrections(rate):
        sensor, found = Sensor(LIMIT, Touch()), []
        for time in np.arange(0, 2, 1 / rate):
            # The force wavers around the level at which a push begins, which must not split the push.
            force = (8.5 + 3 * np.cos(20 * (time - 0.1))) * (0.1 - 1e-9 <= time < 1.1)
            pose = MIDDLE + np.clip(time - 0.1, 0, 1) * np.array([0.25, -0.1, 0, 0, 0, 0])
            found += sensor.feed(time, Reading(pose, np.array([force, 0, 0, 0, 0, 0])))
        assert sensor.seconds == pytest.approx(1, abs=0.03) and not sensor.is_pushed
        return np.array([push.displacement[:2] for push in found])

    for rate in (50, 1000):
        assert corrections(rate) == pytest.approx(np.array([[0.1, -0.04], [0.1, -0.04], [0.05, -0.02]]), abs=1e-6)


def test_a_wrench_becomes_corrections_and_a_new_plan(model, panda, rule):
    arm, updates = SimulatedPanda(model, np.array(panda.home())), []
    with Guard(arm, panda.safety) as guard:
        rule.reset([0.0, 0.0, -0.05, 0.0])
        follower = Follower(rule, guard, pace=0.3)
        assert follower.path[-1, 2] == pytest.approx(0.6)
        for force, ticks in ((3.0, 50), (-20.0, 60), (0.0, 400)):
            arm.push(np.array([0, 0, force, 0, 0, 0]))
            for _ in range(ticks):
                arm.wait(PERIOD)
                updates += follower.tick()
            assert bool(updates) == (force <= 0)
    assert all(update.correction[2] < 0 for update in updates) and rule.weights["low"] > 0
    assert follower.path[-1, 2] == pytest.approx(0.05) and follower.has_arrived
    assert arm.read().pose[:3] == pytest.approx(panda.safety.confine(follower.path[-1])[:3], abs=0.03)


def test_the_guard_holds_workspace_and_speed_whatever_it_is_asked():
    arm, limits = Puppet(), Limits()
    with Guard(arm, limits) as guard:
        for target in np.random.default_rng(2).normal(0, 5, (12, 6)).repeat(80, axis=0):
            arm.wait(PERIOD)
            guard.read()
            guard.command(target)
    path = np.array(arm.commands)
    assert (path >= np.array(limits.low) - 1e-9).all() and (path <= np.array(limits.high) + 1e-9).all()
    speeds = np.linalg.norm(np.diff(path, axis=0).reshape(-1, 2, 3), axis=2).max(axis=0) / PERIOD
    assert speeds == pytest.approx([limits.speed, limits.turn_rate]) and arm.stopped.is_set()


def test_the_target_stays_near_a_blocked_hand():
    arm = Puppet()
    arm.command = arm.commands.append
    with Guard(arm, Limits()) as guard:
        for _ in range(100):
            arm.wait(PERIOD)
            guard.read()
            guard.command(MIDDLE + np.array([0, 0.4, 0, 0, 0, 0]))
    assert arm.commands[-1][1] == pytest.approx(0.05)


def test_a_hand_blocked_outside_the_workspace_is_led_back_on_the_leash():
    arm = Puppet(np.array([0.45, 0.0, 0.78, 1.5, 0.0, 0.0]))
    arm.command = arm.commands.append
    with Guard(arm, Limits()) as guard:
        for _ in range(100):
            arm.wait(PERIOD)
            guard.read()
            guard.command(arm.pose)
    assert arm.commands[-1] - arm.pose == pytest.approx([0, 0, -0.05, -0.25, 0, 0])


def test_the_watchdog_stops_a_forgotten_arm():
    arm = Puppet()
    with Guard(arm, Limits()) as guard:
        arm.wait(0.6)
        assert arm.stopped.wait(30)
        with pytest.raises(RunError, match="watchdog"):
            guard.command(MIDDLE)
    assert not arm.commands


@pytest.mark.parametrize(("offset", "message"), [(np.nan, "finite"), (0.1, "m/s"), (2.0, "outside the workspace")])
def test_a_wild_reading_stops_the_arm(offset, message):
    arm = Puppet()
    with pytest.raises(RunError, match=message), Guard(arm, Limits()) as guard:
        arm.wait(PERIOD)
        arm.pose = MIDDLE + offset
        guard.read()
    assert arm.stopped.is_set()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
def test_any_failure_stops_ones_own_arm_and_keeps_its_corrections(rule, failure):
    class Failing(Puppet):
        def read(self):
            if self.time > 1:
                # What is on disk before anything is tidied up is what a kill would leave.
                self.saved = tutee.Lesson.open("lesson").corrections
                raise failure
            return Reading(MIDDLE - [0, 0, 0.25 * self.time, 0, 0, 0], np.array([0, 0, -20.0, 0, 0, 0]))

    arm = Failing()
    with pytest.raises(failure):
        tutee.teach(run=rule, arm=arm, out="lesson", progress=False)
    assert arm.stopped.is_set() and [round(one.correction[2], 3) for one in arm.saved] == [-0.1, -0.1]


def test_a_lesson_that_never_began_leaves_no_lesson(rule):
    with pytest.raises(RunError, match="outside the workspace"):
        tutee.teach(run=rule, arm=Puppet(MIDDLE + 2), progress=False)
    assert not any(Path("lessons").iterdir())


def test_a_demonstration_takes_ones_own_arm_home_and_to_the_plate(rule):
    arm = Puppet()
    assert tutee.teach(run=rule, arm=arm, demo=True, pace=0.3, progress=False) is None
    assert np.linalg.norm(np.array(arm.commands)[:, :3] - rule.task.home()[:3], axis=1).min() < 0.12
    assert np.linalg.norm(arm.pose - [0.7, -0.45, 0.05, 0, 0, 0]) < 0.12 and not Path("lessons").exists()


def test_scripted_lessons_are_recorded_replayed_and_reported(cli, panda, rule):
    label = "=1+1 <b>é"
    first = tutee.teach(run=rule, scripted=True, seed=1, pace=0.3, participant=label, out="a", progress=False)
    assert tutee.Lesson.open("a") == first and first.participant == label and len(first.corrections) >= 3
    assert 0 < first.correction_time < 3.2 and len(first.bias) == 6
    assert first.replay(rule) == pytest.approx(first.thetas)
    other = tutee.teach(run=Learner(panda, OneRule()), replay="a", out="b", progress=False)
    assert ((np.diff(other.thetas, axis=0) != 0).sum(axis=1) == 1).all() and other.human == "scripted, replayed"

    assert cli("report", "a", "b", "a").status == 0
    page = Path("comparison.html").read_text("utf-8")
    assert "Correction time against regret" in page and "<b>é" not in page and "&lt;b&gt;é" in page
    table = Path("comparison-tables/regret-and-correction-time.csv").read_text("utf-8-sig")
    assert f"gradient (scripted),all,1,{first.regret:.3g}," in table
    assert "'=1+1" in Path("comparison-tables/lessons.csv").read_text("utf-8-sig")

    content = json.loads(Path("a/lesson.json").read_bytes())
    Path("a/lesson.json").write_text(json.dumps(content | {"wish": [1.0]}))
    assert "damaged" in cli("report", "a").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tabletop", "no arm to push"),
        ("panda --goal 4", "Choose from"),
        ("panda --scripted --arm 127.0.0.1", "only the simulated arm"),
        ("panda --scripted --demo", "cannot be scripted"),
        ("panda --replay missing", "not a lesson"),
        ("panda --run missing", "not a run"),
        ("panda --method ppo", "does not apply"),
        ("panda --out taken", "never overwritten"),
        ("panda --push-force 3", "Add --scripted"),
        ("panda --scripted --push-force 3", "is not felt"),
        ("panda --workspace 0,0,0,1,1", "six numbers"),
        ("panda --workspace 1,0,0,0,1,1", "six numbers"),
        ("panda --action-limit 0.1,0.1,0.1", "metres, then radians"),
        ("panda --reach 0.1", "longer reach"),
        ("panda --tip hand", "--robot"),
        ("--robot missing.urdf --goal 1", "does not exist"),
    ],
)
def test_teach_refuses_mistakes(cli, words, message):
    Path("taken").mkdir()
    Path("taken/lesson.json").touch()
    outcome = cli("teach", *words.split())
    assert outcome.status == 2 and message in outcome.err and not Path("lessons").exists()


def test_a_firmware_mismatch_is_explained_before_anything_moves(monkeypatch):
    class Mismatch(Exception):
        pass

    def connect(*_, **__):
        raise Mismatch("server version 5")

    modes = types.SimpleNamespace(Enforce=0, Ignore=1)
    fake = types.SimpleNamespace(Robot=connect, IncompatibleVersionException=Mismatch, RealtimeConfig=modes)
    monkeypatch.setitem(sys.modules, "franky", fake)
    with pytest.raises(InputError, match=r"libfranka 0\.9\.2"):
        Franka("127.0.0.1")
    monkeypatch.setitem(sys.modules, "franky", None)
    with pytest.raises(InputError, match=r"\[franka\]"):
        Franka("127.0.0.1")


@pytest.mark.parametrize(("module", "folders"), [("__main__", 2), (__name__, 1)])
def test_a_rule_is_reused_only_if_an_edit_to_its_task_would_show(monkeypatch, module, folders):
    class Reached(Exception):
        pass

    def carry_out(plan, path, *_, **__):
        paths.add(path)
        raise Reached

    paths = set()
    monkeypatch.setattr("tutee.teaching.rules.carry_out", carry_out)
    monkeypatch.setattr(Shelf, "__module__", module)
    for _ in range(2):
        with pytest.raises(Reached):
            tutee.teach(Shelf, arm=Puppet(), progress=False)
    assert len(paths) == folders


def test_a_run_and_a_lesson_bring_their_settings_to_ones_own_task(monkeypatch):
    def wants(task, **given):
        tutee.teach(task, progress=False, **given)
        return reached.pop().task.want

    run = tutee.train(Shelf, "gradient", want=-1.0, episodes=1, report=False, progress=False)
    fields = {"rule": "gradient", "participant": "", "human": "person", "features": ["high"], "regret": 0.0}
    Path("lesson").mkdir()
    tutee.Lesson(task=run.record.task, wish=[-1.0], guess=[0.0], **fields).save(Path("lesson"))
    reached = []
    for name in ("_hold", "_replay"):
        monkeypatch.setattr(f"tutee.teaching.lessons.{name}", lambda _, learner, *__: reached.append(learner))
    assert wants(Shelf, run=run) == wants(Shelf, method="gradient", replay="lesson") == -1
    assert wants(Shelf, run=run, want=0.5) == wants(Shelf(want=0.5), run=run) == 0.5
