"""The legged task against plain MuJoCo, its mirror, and what it learns."""

import runpy
from pathlib import Path

import mujoco
import numpy as np
import pytest
from toys import QUIET

import tutee
from tutee.api.resolving import find_task
from tutee.policy import Dense, Moments
from tutee.rl.symmetry import Equivariant, symmetric
from tutee.tasks.walk import Walk

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "drive_robot.py"
SENSED = ["gyro", "gravity", "angles", "rates", "last_action", "command", "clock"]


def shaken(task, steps, rows=3):
    environment, rng = task.environment(rows, 1), np.random.default_rng(0)
    environment.reset(range(rows))
    for _ in range(steps):
        step = environment.step(action := environment.spaces.actions.sample(rng, rows))
    return environment, environment.spaces.observations.raw(step.observation), action


def test_the_parts_are_what_plain_mujoco_measures():
    task = Walk(contacts="all")
    environment, seen, action = shaken(task, 12)
    assert [part.name for part in environment.spaces.observations.for_actor().parts] == SENSED
    model, data, twist = task.compiled, environment.sim.get_data(1), np.zeros(6)
    mujoco.mj_forward(model, data)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, model.body("trunk").id, twist, 1)
    joints, phase = [data.joint(name) for name in environment.spaces.actions.names], 2 * np.pi * task.frequency * 0.24
    expected = {
        "gyro": twist[:3],
        "privileged_velocity": twist[3:],
        "gravity": data.body("trunk").xmat.reshape(3, 3).T @ [0, 0, -1],
        "angles": [one.qpos[0] for one in joints],
        "rates": [one.qvel[0] for one in joints],
        "last_action": action[1],
        "clock": [np.sin(phase), np.cos(phase)],
    }
    for name, values in expected.items():
        assert seen[name][1] == pytest.approx(values, abs=1e-5), name


def test_a_foot_is_in_the_air_for_as_long_as_it_falls():
    task = Walk()
    environment = task.environment(1, 1)
    environment.reset([0])
    environment.sim.qpos[0, 2] += 0.2
    flown = []
    for _ in range(20):
        environment.step(task.machine.stance[None])
        flown.append(task.motion(environment.sim).air_time.max())
    assert flown[-1] == 0 and max(flown) == pytest.approx(np.sqrt(2 * 0.2 / 9.81), abs=0.03)


def test_mirrored_actions_give_the_mirrored_episode_and_the_same_rewards():
    task, rng = Walk(clock_hz=2.5)._whole, np.random.default_rng(0)
    environment, mirrors = task.environment(2, 1), task.part_mirrors()
    environment.reset([0, 0])
    sim = environment.sim
    sim.qpos[:, 7:] = task.machine.stance
    sim.memory["commands"][:] = np.array([[0.5, 0.2, 0.4], [0.5, -0.2, -0.4]])[:, None]
    sim.steps[1] = 10  # Half a stride later.
    for _ in range(10):
        action = environment.spaces.actions.sample(rng, 1)[0]
        step = environment.step(np.array([action, mirrors["action"](action)]))
    for name, (first, second) in environment.spaces.observations.raw(step.observation).items():
        assert mirrors[name](first) == pytest.approx(second, abs=2e-3), name
    assert step.reward[0] == pytest.approx(step.reward[1], abs=2e-3)


@pytest.mark.parametrize("hidden", [(), (7,), (8, 6)])
def test_tied_weights_make_a_plain_network_equivariant(hidden):
    rng, dense = np.random.default_rng(0), Dense(hidden, "relu", last_gain=1.0)
    inputs, results = tutee.Mirror.of([1, -1, -1, -1], [0, 1, 3, 2], [0, 0, 2, 5]), tutee.Mirror.of(-1, [1, 0])
    rows = rng.normal(3, [1, 2, 3, 4], (50, 4))
    normaliser = symmetric(Moments.empty((4,)).add(rows), inputs).normaliser()
    assert normaliser.scale == pytest.approx(
        Moments.empty((4,)).add(np.vstack([rows, inputs(rows)])).normaliser().scale
    )
    weights = Equivariant(dense, inputs, results).init(rng, 4, 2)
    own, image = (dense.outputs(weights, normaliser(one), np) for one in (rows, inputs(rows)))
    assert own.std() > 0.1 and results(own) == pytest.approx(image, abs=1e-5)
    with pytest.raises(tutee.InputError, match="twice"):
        tutee.Mirror.of([1, -1], [1, 0])


def test_a_trained_policy_is_symmetric_and_drives_the_file_from_onnx_alone():
    small = {"environments": 8, "batch": 64, "hidden": (16, 16), "episodes": 1, "history": 2}
    run = tutee.train("walk", steps=640, **small, **QUIET)
    policy, task = run.learned(), Walk()
    seen, mirrors = shaken(task, 5)[1], task.part_mirrors()
    action = policy(seen)
    policy.reset()
    assert np.ptp(action - task.machine.stance) > 1e-3
    assert policy({name: mirrors[name](x) for name, x in seen.items()}) == pytest.approx(
        mirrors["action"](action), abs=1e-5
    )

    example = runpy.run_path(str(EXAMPLE))
    walker = example["Walker"](tutee.Robot.example("quadruped"), run.export("walk.onnx"))
    policy.reset()
    for step in range(5):
        phase, last = 2 * np.pi * task.frequency * 0.02 * step, walker.action
        ours = policy(
            walker.sense() | {"last_action": last, "command": [1, 0, 0], "clock": [np.sin(phase), np.cos(phase)]}
        )
        walker.step([1, 0, 0])
        assert walker.action == pytest.approx(ours, abs=1e-4)


def test_the_height_of_rough_ground_is_where_mujocos_rays_land():
    task, rng = Walk(terrain="rough"), np.random.default_rng(0)
    model, data = task.scene.model, mujoco.MjData(task.scene.model)
    mujoco.mj_forward(model, data)
    levels = np.repeat([0.25, 1.0], 100)
    places = task.ground.starts(levels, rng)
    rays = [5 - mujoco.mj_ray(model, data, np.append(one, 5), [0, 0, -1.0], None, True, -1, None) for one in places]
    heights = task.ground.heights(places)
    assert heights == pytest.approx(rays, abs=0.02) and heights[100:].std() > 2.5 * heights[:100].std() > 0.03


def test_a_randomised_rough_episode_resumes_exactly():
    task = Walk(terrain="rough", randomize=True)
    first, _, action = shaken(task, 105)
    second = task.environment(3, 1)
    second.reset([5, 6, 7])
    second.restore(first.snapshot())
    for _ in range(10):
        ours, theirs = (one.step(action) for one in (first, second))
    np.testing.assert_array_equal(ours.observation.vectors, theirs.observation.vectors)
    assert np.ptp(first.sim.expanded("actuator_gainprm")[:, 0, 0]) > 1


def test_an_arm_is_refused_and_the_joystick_steers(cli):
    assert "No legs were found" in cli("train", "walk", "--robot", tutee.Robot.example("arm")).err
    task, commands = Walk(), []

    def stand(observation):
        commands.append(observation["command"].tolist())
        return task.machine.stance

    live = task.live(stand, 0)
    live.joystick.command[:] = 0.5, 0, -1
    assert [next(live.motion) for _ in range(3)] == [0.02] * 3 and commands[-1] == [0.5, 0, -1]


@pytest.mark.slow
def test_a_urdf_walks_in_its_own_untouched_file(shared):
    path, example = shared / "robots/go2_description/urdf/go2.urdf", runpy.run_path(str(EXAMPLE))
    run = tutee.train("walk", robot=path, steps=800_000, seed=7, episodes=4, progress=False)
    walker = example["Walker"](path, run.export("go2.onnx"))
    for command in ([0.8, 0, 0], [0, -0.3, 0], [-0.4, 0, 0.8], [0, 0, 0]):
        assert np.mean([walker.step(command) for _ in range(150)][50:], axis=0) == pytest.approx(command, abs=0.2)
    assert all(title in run.folder.page.read_text("utf-8") for title in ("Footfalls", "Speed forward"))


@pytest.mark.parametrize("kind", ["walk", "mujoco"])
def test_the_written_tasks_take_steps(cli, kind):
    status, said, _ = cli("new", kind, "mine.py", "--robot", tutee.Robot.example("quadruped"))
    assert status == 0 and "front_left, front_right" in said
    task = find_task(said.split()[-1]).value
    scores = tutee.evaluate(task, lambda _: task.machine.stance, episodes=1)
    assert not scores.samples["fell"].any()


def test_an_evaluation_says_when_the_robots_file_has_changed():
    run = tutee.Run(Path(__file__).parents[1] / "core/stored/walk-ppo")
    Path("edited.xml").write_text(Path(Walk().machine.files[0]).read_text() + "<!-- edited -->")
    assert "files differ" not in run.evaluate(1).note and "files differ" in run.evaluate(1, robot="edited.xml").note
