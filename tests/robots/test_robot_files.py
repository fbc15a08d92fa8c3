"""Robots' files as people have them, against plain MuJoCo and closed forms."""

import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest
import trimesh

import tutee
from tutee.api.planning import RunPlan
from tutee.api.resolving import find_task
from tutee.render.shapes import Mesh, simplified
from tutee.robots import Robot, damped_least_squares
from tutee.tasks.lift import Lift

INERTIAL = """<inertial><origin xyz="0 0 0.1"/><mass value="0.5"/>
<inertia ixx="0.002" iyy="0.002" izz="{}" ixy="0" ixz="0" iyz="0"/></inertial>"""
SHAPES = """<visual><geometry><mesh filename="package://bot/meshes/link.dae"/></geometry></visual><collision>
<geometry><mesh filename="package://bot/meshes/link.stl" scale="0.001 0.001 0.001"/></geometry></collision>"""
FINGER = '<collision><origin xyz="0 0 0.03"/><geometry><box size="0.02 0.01 0.06"/></geometry></collision>'


def joint(name, kind, parent, child, place, axis, rest=""):
    ends = 'lower="0" upper="0.03"' if kind == "prismatic" else 'lower="-2" upper="2"'
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/><origin xyz="{place}"/>'
        f'<axis xyz="{axis}"/><limit {ends} effort="7" velocity="2"/>{rest}</joint>'
    )


@pytest.fixture
def package():
    """A ROS package in a folder of another name, whose meshes trimesh wrote."""
    Path("clone/urdf").mkdir(parents=True)
    Path("clone/meshes").mkdir()
    link = trimesh.creation.box(bounds=[[-0.02, -0.02, 0], [0.02, 0.02, 0.2]])
    link.export("clone/meshes/link.dae")
    link.apply_scale(1000).export("clone/meshes/link.stl", file_type="stl_ascii")
    links = [f'<link name="{name}">{INERTIAL.format(0.001)}{SHAPES}</link>' for name in ("base", "upper", "lower")]
    links += [f'<link name="{name}">{INERTIAL.format(0.001)}{FINGER}</link>' for name in ("left", "right")]
    links += [f'<link name="lamp">{INERTIAL.format(0.009)}</link>', f'<link name="cover">{FINGER}</link>']
    joints = [
        joint("pan", "continuous", "base", "upper", "0 0 0.2", "0 0 1"),
        joint("tilt", "revolute", "upper", "lower", "0 0 0.2", "0 1 0"),
        joint("grip", "prismatic", "lower", "left", "0 0.005 0.2", "0 1 0"),
        joint("twin", "prismatic", "lower", "right", "0 -0.005 0.2", "0 -1 0", '<mimic joint="grip"/>'),
        joint("lamp", "fixed", "upper", "lamp", "0 0 0", "1 0 0"),
        joint("cover", "fixed", "upper", "cover", "0 0 0", "1 0 0"),
    ]
    path = Path("clone/urdf/bot.urdf")
    path.write_text(f'<?xml version="1.0"?>\n<robot name="bot">{"".join(links + joints)}</robot>')
    return path


def edited(path, old, new):
    path.write_text(path.read_text().replace(old, new))
    return path


def test_a_urdf_gets_servos_that_hold_within_its_efforts(package):
    robot = Robot(package)
    assert robot.servos.names == ("pan", "tilt", "grip") and robot.servos.effort.tolist() == [7] * 3
    assert robot.legs is None and robot.arm.reach == pytest.approx(0.46, abs=0.005)
    assert robot.gripper.gaps[[0, -1]] == pytest.approx([0.01, 0.07], abs=1e-3)
    # Six links weigh 0.5 kg each. The cover has a shape but no inertial, and so no mass.
    assert robot.model.body_mass.sum() == pytest.approx(3.0, abs=1e-3)
    assert "repaired: lamp" in str(robot) and "want of" not in str(robot)
    model = robot.spec().compile()
    data = mujoco.MjData(model)
    data.ctrl[:] = 1.0, 0.5, 0.02
    mujoco.mj_step(model, data, 1000)
    assert data.qpos == pytest.approx([1.0, 0.5, 0.02, 0.02], abs=0.02)
    sizes = model.geom_size[model.geom_type == mujoco.mjtGeom.mjGEOM_MESH]
    assert len(sizes) == 6 and sizes.max(axis=1) == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("version https://git-lfs")])
def test_a_lost_picture_is_named_once_and_a_lost_collision_mesh_is_refused(package, damage):
    damage(Path("clone/meshes/link.dae"))
    robot = Robot(package)
    assert str(robot).count("link.dae") == 1
    assert (robot.model.geom_group[robot.model.geom_type == mujoco.mjtGeom.mjGEOM_MESH] <= 2).all()
    damage(Path("clone/meshes/link.stl"))
    with pytest.raises(tutee.InputError, match=r"collision mesh package://bot/meshes/link\.stl of the link 'base'"):
        Robot(package)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(package, encoding):
    clean = str(Robot(package)).partition(":")[2]
    other = package.with_name("Bot copy.URDF")
    other.write_text(package.read_text(), encoding, newline="\r\n")
    assert str(Robot(other)).partition(":")[2] == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<robot xmlns:xacro="http://ros.org/wiki/xacro"><xacro:arm/></robot>', r"xacro .*bad\.urdf -o "),
        ("<sdf/>", "begins with <sdf>"),
        ("solid", "is not XML"),
        ('<robot name="r"><link name="only"/></robot>', "no hinge or slide"),
        ('<mujoco><worldbody><body wheels="4"/></worldbody></mujoco>', "MuJoCo cannot read"),
        ('<mujoco><include file="gone.xml"/></mujoco>', "gone.xml"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_line(cli, text, message):
    Path("bad.urdf").write_text(text)
    with pytest.raises(tutee.InputError, match=message):
        Robot("bad.urdf")
    status, _, error = cli("train", "walk", "--robot", "bad.urdf")
    assert (status, error.count("\n")) == (2, 1)


def test_each_finding_can_be_overruled(package):
    robot = Robot(package, stance=[0.3, -0.4, 0.01], kp=[20, 30, 400], tip="lower")
    assert robot.stance.tolist() == [0.3, -0.4, 0.01] and robot.servos.kp.tolist() == [20, 30, 400]
    assert robot.arm.tip == "the body lower"
    for keywords, message in (
        ({"stance": [0, 3, 0]}, "puts tilt at 3, outside"),
        ({"kd": [1, 2]}, "kd has 2 numbers"),
        ({"tip": "base"}, "No motor moves"),
        ({"gripper": "pan"}, "does not close two fingers"),
        ({"feet": ["lft", "right"]}, "Did you mean 'left'"),
    ):
        with pytest.raises(tutee.InputError, match=message):
            Robot(package, **keywords)


LINKS = """<body>
<joint name="a" axis="0 0 1"/><geom type="capsule" fromto="0 0 0 .3 0 0" size=".02"/>
<body pos=".3 0 0"><joint name="b" axis="0 0 1"/><geom type="capsule" fromto="0 0 0 .3 0 0" size=".02"/>
{}</body></body>"""
MARKER = '<body pos=".2 .3 0"><joint type="slide" axis="1 0 0"/><geom size=".02"/><site name="target"/></body>'


def written(cli, bodies, rest):
    defaults = '<default><joint armature="0.05"/><geom contype="0" conaffinity="0"/></default>'
    Path("arm.xml").write_text(f"<mujoco>{defaults}<worldbody>{bodies}</worldbody>{rest}</mujoco>")
    outcome = cli("new", "mujoco", "arm.py", "--mjcf", "arm.xml")
    assert outcome.status == 0, outcome.err
    return find_task("arm.py:Reach").value, outcome.out


@pytest.mark.parametrize("kind", ['motor gear="5" ctrlrange="-1 1"', 'position kp="50" kv="5"', 'velocity kv="3"'])
@pytest.mark.parametrize("control", ["joint", "relative", "hand"])
def test_the_tip_is_on_the_arm_and_each_kind_of_action_moves_it(cli, kind, control):
    task, said = written(cli, LINKS.format("") + MARKER, f'<actuator><{kind} joint="a"/><{kind} joint="b"/></actuator>')
    task = task.replace({"control": control, "stance": (0, 1)})
    assert "the far end of" in said and "target" not in said
    environment = task.environment(1, 1)
    environment.reset([0])
    goal, actions = np.array([0.3, 0.4, 0]), environment.spaces.actions
    for _ in range(45):
        motion = np.clip(0.4 * (goal - task.tip_position(environment.sim)), -task.hand_steps, task.hand_steps)
        environment.step(actions.physical(actions.unit(task.action_for(environment.sim, motion))))
    assert task.tip_position(environment.sim)[0] == pytest.approx(goal, abs=0.01)


def test_goals_respect_a_constraint(cli):
    tied = (
        '<equality><joint joint1="b" joint2="a"/></equality><actuator><position joint="a" kp="90" kv="15"/></actuator>'
    )
    x, y, _ = written(cli, LINKS.format('<site pos=".3 0 0"/>'), tied)[0].reachable.T
    angle = np.arctan2(y, x) / 1.5
    assert np.ptp(angle) > 1 and np.hypot(x, y) == pytest.approx(0.6 * np.cos(angle / 2), abs=0.003)


def test_a_task_may_give_its_actions_as_a_box(cli):
    import gymnasium

    class Boxed(type(written(cli, LINKS.format(""), "")[0])):
        def actions(self, model):
            return gymnasium.spaces.Box(-0.05, 0.05, (2,))

    assert Boxed().environment(1, 1).spaces.actions.high == pytest.approx((0.05, 0.05))


@pytest.mark.parametrize(
    ("file", "feet", "mass"),
    [
        ("go2_description/urdf/go2.urdf", ("FL_foot", "FR_foot", "RL_foot", "RR_foot"), 15.0),
        ("anymal_c_simple_description/urdf/anymal.urdf", ("LF_FOOT", "RF_FOOT", "LH_FOOT", "RH_FOOT"), 52.1),
        ("g1/g1.xml", ("left_ankle_roll_link", "right_ankle_roll_link"), 33.3),
    ],
)
def test_real_robots_with_legs_stand_in_plain_mujoco(shared, file, feet, mass):
    robot = Robot(shared / "robots" / file)
    assert robot.legs.feet == feet and robot.mirror and robot.model.body_mass.sum() == pytest.approx(mass, abs=0.1)
    data = mujoco.MjData(robot.model)
    mujoco.mj_resetDataKeyframe(robot.model, data, 0)
    mujoco.mj_step(robot.model, data, 300)
    assert data.qpos[2] > 0.75 * robot.legs.height and data.qpos[3] > 0.99
    assert {robot.model.body(robot.model.geom_bodyid[max(one.geom)]).name for one in data.contact} == set(feet)


def test_a_robot_whose_sides_differ_has_no_mirror():
    path = Path(shutil.copy(Robot.example("quadruped"), "odd.xml"))
    assert Robot(path).mirror.twins.tolist() == [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    weight = '<joint name="front_left_knee" class="knee"/>'
    assert (
        Robot(edited(path, weight, f'{weight}<geom size="0.01" pos="0 0 -0.15" type="sphere" mass="4"/>')).mirror
        is None
    )


def test_damped_least_squares_is_ridge_regression():
    rng = np.random.default_rng(0)
    jacobians, motions = rng.normal(size=(4, 3, 5)), rng.normal(size=(4, 3))
    for jacobian, motion, ours in zip(jacobians, motions, damped_least_squares(jacobians, motions, 0.3), strict=True):
        assert ours == pytest.approx(np.linalg.lstsq(np.vstack([jacobian, 0.3 * np.eye(5)]), [*motion, *[0] * 5])[0])


def test_a_simplified_mesh_keeps_its_volume_and_its_flat_sides():
    box = trimesh.creation.box([1, 2, 3]).subdivide().subdivide().subdivide().subdivide().subdivide()
    vertices, faces = simplified(Mesh(box.vertices, box.faces), 0.4)
    assert len(faces) < len(box.faces) / 20
    assert trimesh.Trimesh(vertices, faces).volume == pytest.approx(6, rel=0.03)


def variant(name, *edits):
    path = Path(shutil.copy(Robot.example(name), f"{name}.xml"))
    for old, new in edits:
        assert old in path.read_text()
        edited(path, old, new)
    return path


def test_a_geared_servo_keeps_its_stiffness_at_the_joint(cli):
    geared = '<actuator><position joint="a" kp="10" kv="1" gear="3"/><position joint="b" kp="7" kv="2"/></actuator>'
    servos = written(cli, LINKS.format(""), geared)[0].machine.servos
    assert (servos.names, servos.kp.tolist(), servos.kd.tolist()) == (("a", "b"), [90, 7], [9, 2])


def test_a_robot_stands_on_what_is_below_it_and_an_arm_works_on_its_table():
    wall = '<geom type="plane" size="1 1 1" pos="3 0 2" zaxis="-1 0 0"/>'
    scenery = f'<worldbody><!-- a -- b -->{wall}<geom type="box" size="2 2 .2"/>'
    robot = Robot(variant("quadruped", ("<worldbody>", scenery)))
    assert robot.floor == pytest.approx(0.2) and robot.qpos[2] == pytest.approx(0.2 + robot.legs.height)
    task = Lift(robot=variant("arm", ("<worldbody>", scenery), ('name="base"', 'name="base" pos="0 0 0.2"')))
    environment = task.environment(4, 1)
    environment.reset(range(4))
    environment.sim.advance(50)
    assert environment.sim.qpos[:, -5] == pytest.approx(0.2 + task.grasp.side / 2, abs=1e-3)


def test_an_arm_that_grazes_the_floor_is_raised():
    path = variant("arm", ('name="upper_arm" pos="0 0 0.07"', 'name="upper_arm" pos="0 0 0.07" euler="0 1.2 0"'))
    robot = Robot(path)
    assert robot.floor == 0 and np.abs(robot.stance).max() == 1


def test_another_packages_mesh_is_never_taken_for_a_missing_one(package):
    package.write_text(
        package.read_text().replace("package://bot/meshes/link.stl", "package://hand/meshes/link.stl", 1)
    )
    with pytest.raises(tutee.InputError, match="package://hand"):
        Robot(package)


def test_legs_that_swing_sideways_are_refused():
    turned = ('<joint axis="0 1 0"', '<joint axis="1 0 0"'), ('<joint axis="1 0 0" range', '<joint axis="0 1 0" range')
    with pytest.raises(tutee.InputError, match="x must be ahead"):
        Robot(variant("quadruped", *turned))


def test_a_written_task_keeps_the_choices_that_it_was_given(cli):
    assert cli("new", "walk", "mine.py", "--stance", "0,0.7,-1.4").status == 0
    assert find_task("mine.py:Walk").value.machine.stance.tolist() == [0, 0.7, -1.4] * 4


def test_a_student_takes_its_teachers_robot_and_another_robot_is_refused(cli):
    path, brief = variant("arm", ('"elbow"', '"knee"')), ["--episodes", 1, "--no-report"]
    small = ["--method", "ppo", "--steps", 16, "--environments", 2, "--rollout", 8, "--batch", 8, "--hidden", 8]
    assert cli("train", "lift", "--robot", path, *small, *brief, "--out", "teacher").status == 0
    assert RunPlan.make("lift", "distill", {"teacher": "teacher"}).task.value.robot == str(path.absolute())
    assert "Check --robot" in cli("eval", "teacher", "--robot", Robot.example("arm")).err
