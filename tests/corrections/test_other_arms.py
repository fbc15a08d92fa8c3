"""Lessons on an arm from a file, and their report."""

import json
from pathlib import Path

import msgspec
import mujoco
import numpy as np
import pytest

import tutee
from tutee import InputError
from tutee.corrections import ArmTask, Learner, Limits, Prior
from tutee.corrections.arms.guard import Guard
from tutee.corrections.following import PERIOD, full_pose
from tutee.corrections.rules import MofRule
from tutee.corrections.scripted import simulated_arm
from tutee.robots import Robot
from tutee.runs.lesson import Correction
from tutee.runs.record import Named
from tutee.tasks.panda import Panda
from tutee.views import lessons_page

OWN = Robot.example("arm")


def arm_file(joints, turn=0):
    """A chain of links of 0.2 m and 0.3 kg along x, each with one joint, on a post."""
    links = "".join(
        f'<body pos="{0.2 * bool(index)} 0 0"><joint {joint} actuatorfrcrange="-20 20"/>'
        '<geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.01" mass="0.3"/>'
        for index, joint in enumerate(joints)
    )
    body = f'<body pos="1 2 0.15" euler="0 0 {turn}">{links}<site name="end" pos="0.2 0 0"/>{"</body>" * len(joints)}'
    Path("arm.xml").write_text(f"<mujoco><worldbody>{body}</body></worldbody></mujoco>")
    return "arm.xml"


PAN, BEND = 'axis="0 0 1" range="-150 150"', 'axis="0 1 0" range="-150 150"'
SLIDES = [f'type="slide" axis="{axis}" range="-0.2 0.2"' for axis in ("1 0 0", "0 1 0", "0 0 1")]


@pytest.mark.parametrize(
    ("joints", "turn", "axes"),
    [([PAN, BEND, BEND], 90, 3), ([PAN, PAN], 180, 2), ([BEND, BEND], 0, 2), (SLIDES, 0, 3)],
    ids=["turned", "level", "upright", "gantry"],
)
def test_the_hand_reaches_the_corners_of_the_workspace_that_is_found(joints, turn, axes):
    task = Panda(robot=arm_file(joints, turn))
    arm, limits = simulated_arm(task), task.arm_limits
    corners = np.array([limits.low[:3], limits.high[:3]])
    assert np.count_nonzero(np.ptp(corners, axis=0)) == axes and task.arm_size > 0.1 and len(task.home()) == 3
    # The judge is plain MuJoCo on the untouched file.
    plain = mujoco.MjModel.from_xml_path("arm.xml")
    data = mujoco.MjData(plain)
    with Guard(arm, limits) as guard:
        for corner in corners:
            for _ in range(330):
                arm.wait(PERIOD)
                guard.read()
                guard.command(full_pose(corner))
            data.qpos[:] = arm.data.qpos
            mujoco.mj_kinematics(plain, data)
            assert data.site("end").xpos == pytest.approx(corner, abs=0.01)


def test_a_robot_gives_way_like_a_spring_and_a_damper():
    task = Panda(robot=OWN, push_threshold=2)
    arm, force = simulated_arm(task), np.array([1.0, -2.0, -1.5])
    start, stiffness = arm.read().pose, 400 * (2 / 8) / task.arm_size
    assert start == pytest.approx(task.home(), abs=2e-3) and len(start) == 6
    arm.push(full_pose(force))
    for seconds in (0.2, 2.0):
        arm.wait(seconds - arm.clock())
        expected = force / stiffness * (1 - np.exp(-5 * seconds))
        assert (arm.read().pose - start)[:3] == pytest.approx(expected, rel=0.06)


def test_limits_follow_from_the_arm_unless_the_task_or_a_setting_gives_them():
    class Careful(Panda):
        safety = Limits(speed=0.01)

    assert Panda().arm_limits == Limits() and Panda().arm_touch.threshold == 8 and Panda().limit[0] == 0.1
    found = Careful(robot=OWN)
    # A fifth of the weight of all but the base.
    assert found.arm_touch.threshold == pytest.approx(9.81 * Robot(OWN).model.body("turret").subtreemass[0] / 5, 0.05)
    assert found.arm_limits.speed == 0.01 and found.arm_limits.reach < 0.64 and found.limit[0] < 0.06
    box = (0.1, -0.1, 0.05, 0.21, 0.1, 0.16)
    given = Panda(robot=OWN, workspace=box, reach=0.3, action_limit=(0.01,), push_threshold=0.5)
    assert (*given.arm_limits.low[:3], *given.arm_limits.high[:3]) == box and given.arm_limits.reach == 0.3
    assert given.limit == (0.01,) * 3 + (0.2,) * 3 and given.arm_touch == pytest.approx((0.5, 0.2))
    assert given.on_this_arm((0.75, -0.5, 0.05)) == pytest.approx((0.21, -0.1, 0.05))


def test_what_does_not_suit_the_arm_is_refused(panda):
    class Far(ArmTask):
        expected = Prior([(1.0,)])

        def home(self):
            return (0.7, 0.0, 0.5)

        def wanted(self):
            return (1.0,)

    for make, message in (
        (lambda: Far(robot=OWN), "outside the workspace"),
        (lambda: Panda(robot=Robot.example("quadruped")), "has legs"),
        (lambda: Panda(robot=arm_file([PAN, BEND])), "cannot move freely"),
        (lambda: tutee.teach(robot=OWN, arm=""), "its own limits"),
        (lambda: tutee.teach(reach=0.9, arm=""), "only narrow"),
        (lambda: tutee.teach(workspace=(0.2, -0.5, 0.0, 0.75, 0.5, 0.6), arm=""), "only narrow"),
        (lambda: tutee.teach(run=Learner(panda, MofRule({"threshold": 1.0})), robot=OWN), "trained on the Panda"),
    ):
        with pytest.raises(InputError, match=message):
            make()


def test_the_report_draws_steps_and_leaves_out_a_lesson_that_nobody_may_have_opened():
    task, names = Named(name="panda", origin="built-in", settings={}), ["low", "near"]
    fields = {"rule": "one", "participant": "", "human": "person", "features": names, "wish": [1, -1], "guess": [0, 0]}
    content = tutee.Lesson(task=task, regret=0.5, first_regret=0.5, **fields)
    pushes = [Correction(time, [0.0], [0.1], [9.0], [time, -time]) for time in (2.0, 7.0)]
    taught = msgspec.structs.replace(content, corrections=pushes, first_regret=9.5)
    on_robot = msgspec.structs.replace(taught, task=msgspec.structs.replace(task, settings={"robot": "/a/so.urdf"}))
    paths = [Path(str(number)) for number in range(9)]
    for path, lesson in zip(paths, [on_robot, *[taught] * 6, content, content], strict=True):
        lesson.save(path)
    older = json.loads(Path("8/lesson.json").read_bytes())
    Path("8/lesson.json").write_text(json.dumps({name: x for name, x in older.items() if name != "first_regret"}))

    page = lessons_page.page(paths)
    charts, rows = page.sections["What the arm learned"], page.tables[0].rows
    assert len(charts) == 8 and page.lead.endswith("there: 8.") and page.headline[0][1] == "8.38 → 0.5"
    assert [row[1:3] for row in rows] == [["all", 8], ["panda", 7], ["panda on a/so.urdf", 1]]
    line = charts[0].layers[0]
    assert np.interp([1.9, 2.1, 6.9, 7.1], line.x, line.y).tolist() == [0, 2, 2, 7]
    assert "low +1, near -1" in charts[0].caption and "began at 9.5" in charts[0].caption


@pytest.mark.slow
def test_three_newtons_teach_the_so101(shared, cli):
    robot = shared / "robots/so101/so101_new_calib.urdf"
    outcome = cli("teach", "--robot", robot, "--scripted", "--push-force", 3, "--pace", 0.3, "--out", "first")
    assert outcome.status == 0 and outcome.err.count("begin at 0.95 N") == 1
    rule = tutee.Run(next(Path("runs/rules").iterdir())).learned()
    lessons = [tutee.Lesson.open("first")]
    lessons += [tutee.teach(run=rule, scripted=True, push_force=3, pace=0.3, seed=seed) for seed in range(200, 206)]
    assert max(np.linalg.norm(push.wrench[:3]) for one in lessons for push in one.corrections) <= 3 + 1e-6
    assert sum(one.regret for one in lessons) < sum(one.first_regret for one in lessons) / 10
    # A replay brings its robot along.
    assert tutee.teach(run=next(Path("runs/rules").iterdir()), replay="first").first_regret == pytest.approx(
        lessons[0].first_regret
    )
