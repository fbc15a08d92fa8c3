import contextlib
import functools
import gc
import sys
from pathlib import Path

import gymnasium
import jax
import numpy as np
import psutil
import pytest
import toys
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from toys import QUIET, SMALL

import tutee
from tutee.api.resolving import find_task
from tutee.policy.reader import Reader
from tutee.rl.collect import Collector
from tutee.tasks.toss import Toss


def collector_of(environment):
    layout = environment.spaces.observations
    explore = lambda _, state, __, noise, xp: (state, noise)  # noqa: E731
    return Collector(environment, [Reader(layout, layout)], explore, 0, list(range(environment.size)))


def collect(environment, steps, collector=None, start=None):
    """A rollout under zero actions, with plain vectors for its observations."""
    collector = collector or collector_of(environment)
    noise = np.zeros((steps, environment.size, environment.spaces.actions.size), np.float32)
    state, rollout, metrics = collector.collect(start or collector.start(), None, noise)
    return state, rollout._replace(observation=rollout.observation[0].vectors, final=rollout.final[0].vectors), metrics


class Fresh(toys.Counter):
    def see(self):
        return super().see().copy()


@pytest.mark.parametrize("mode", [*AutoresetMode, "factory"])
def test_no_transition_spans_two_episodes(mode):
    source = toys.Counter if mode == "factory" else SyncVectorEnv([Fresh] * 2, autoreset_mode=mode)
    _, rollout, metrics = collect(find_task(source).value.environment(2), 12)
    kept = rollout.valid[:, 0]
    pairs = np.column_stack([rollout.observation[kept, 0], rollout.final[kept, 0]]).tolist()
    assert pairs[:9] == [[0, 1], [1, 2], [2, 3]] * 3
    assert rollout.terminated[kept, 0][:9].tolist() == [False, False, True] * 3
    assert metrics == {"return": 3, "length": 3}


@pytest.mark.parametrize("mode", ["vector_entry_point", "async"])
def test_ready_made_vectors_train_and_stay_open(mode):
    makers = [functools.partial(gymnasium.make, "CartPole-v1")] * 3
    vector = AsyncVectorEnv(makers, context="spawn") if mode == "async" else gymnasium.make_vec("CartPole-v1", 3)
    with contextlib.closing(vector):
        run = tutee.train(vector, steps=200, progress=False, **SMALL)
        assert run.record.done == 252 and len(run.evaluation.samples["return"]) == 8 and not vector.closed


@pytest.mark.parametrize("size", [1, 3, 16])
def test_evaluation_does_not_depend_on_the_batch(size, monkeypatch):
    policy = tutee.train(toys.Uneven, steps=64, **SMALL, **QUIET).learned()
    task = find_task(toys.Uneven).value
    monkeypatch.setattr(type(task), "evaluation_batch", size)
    seeds = tutee.sim.control.evaluation_seeds(5, 20)
    expected = [np.random.default_rng(seed).choice([1, 100]) for seed in seeds]
    assert task.evaluate(policy, 20, seed=5).samples["length"].tolist() == expected


def test_an_endless_episode_is_named(monkeypatch):
    class Forever(toys.Toy):
        def end(self):
            return False, False

    monkeypatch.setattr("tutee.sim.rollout.LONGEST_EPISODE", 50)
    with pytest.raises(tutee.RunError, match="time limit"):
        tutee.train(Forever, steps=64, **SMALL, **QUIET)


def test_an_unsupported_leaf_is_named():
    class Wordy(toys.Toy):
        observation_space = gymnasium.spaces.Dict({"mission": gymnasium.spaces.Text(5)})

    with pytest.raises(tutee.InputError, match="mission is a Text"):
        tutee.train(Wordy, **QUIET)


def test_every_episode_is_sampled_afresh():
    environment, goals = Toss().environment(2), [[], []]
    environment.reset([0, 1])
    while min(map(len, goals)) < 20:
        step = environment.step(np.full((2, 5), 2.0))
        for row in np.flatnonzero(step.terminated | step.truncated):
            goals[row].append(tuple(step.final.vectors[row, 16:]))
            assert environment.sim.steps[row] == 0 == environment.sim.time[row]
            assert not environment.sim.ctrl[row].any()
    assert len({*goals[0][:20], *goals[1][:20]}) == 40


def test_diverged_physics_ends_one_episode_and_spares_the_rest():
    calm, wild = Toss().environment(4), Toss().environment(4)
    collectors = [collector_of(one) for one in (calm, wild)]
    starts = [collector.start() for collector in collectors]
    wild.sim.qvel[2, 0] = 1e12
    (_, expected, _), (_, got, metrics) = (
        collect(one.environment, 3, one, start) for one, start in zip(collectors, starts, strict=True)
    )
    np.testing.assert_array_equal(got.final[:, [0, 1, 3]], expected.final[:, [0, 1, 3]])
    assert np.argwhere(~got.valid).tolist() == [[0, 2]] and got.truncated[0, 2] and not got.terminated.any()
    assert metrics["diverged"] == 1 and np.abs(got.final).max() < 100


def test_frequent_divergence_stops_the_run():
    class Wild(Toss):
        def reset(self, sim, rows):
            sim.qvel[rows] = 1e12

    with pytest.raises(tutee.RunError, match="physics diverged"):
        tutee.train(Wild, steps=64, **SMALL, **QUIET)


def test_derived_fields_are_never_stale(robot):
    environment = find_task(robot).value.environment(2)
    environment.reset([0, 1])
    environment.step(np.ones((2, 3)))
    sim = environment.sim
    seen, first_use = sim.site("tip").xpos.copy(), sim.body("lower").xpos.copy()
    sim.forward()
    np.testing.assert_array_equal(seen, sim.site("tip").xpos)
    assert np.linalg.norm(first_use - [0, 0, 0.5], axis=1) == pytest.approx(0.25)


def test_a_users_model_starts_from_its_keyframe(robot):
    task = find_task(robot).value.replace({"control": "joint"})
    environment = task.environment(1)
    assert environment.reset([0]).vectors[0, :3].tolist() == [0, -0.5, 1]
    assert environment.spaces.actions.names == ("pan", "lift", "elbow") and environment.spaces.actions.high == (2, 2, 2)
    assert {path.name for path in task.assets()} == {"scene.xml", "arm.xml", "link.obj"}


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [
        ("rewards", lambda self, sim, action: {"x": sim.qpos}, "reward 'x' has the shape"),
        ("rewards", lambda self, sim, action: sim.time, "named arrays"),
        ("observe", lambda self, sim: sim.qpos[0], "a row for each"),
        ("keyframe", "hmoe", "Unknown keyframe"),
    ],
)
def test_mistakes_in_a_task_are_named(name, function, message):
    with pytest.raises(tutee.InputError, match=message):
        tutee.train(type("Faulty", (Toss,), {name: function}), steps=64, **SMALL, **QUIET)


@pytest.mark.filterwarnings("ignore:.*Box")
def test_our_tasks_pass_check_env(robot):
    check_env(gymnasium.make("tutee/Toss-v0", render_mode="rgb_array", object="cube").unwrapped)
    check_env(find_task(robot).value.to_gymnasium(), skip_render_check=True)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_our_vector_keeps_gymnasiums_conventions(mode):
    vector = gymnasium.make_vec("tutee/Toss-v0", 2, max_episode_steps=2, autoreset_mode=mode)
    start, _ = vector.reset(seed=0)
    steps = [vector.step(np.ones((2, 5))) for _ in range(6)]
    if mode is AutoresetMode.NEXT_STEP:
        assert [step[3][0] for step in steps] == [False, True, False, False, True, False]
        assert not steps[2][1].any() and steps[1][4]["is_success"].tolist() == [False, False]
        last, restarted = steps[1][0], steps[2][0]
    else:
        assert [step[3][0] for step in steps] == [False, True] * 3
        last, restarted = np.stack(steps[1][4]["final_obs"]), steps[1][0]
    np.testing.assert_array_equal(last[:, 16:], start[:, 16:])
    np.testing.assert_array_equal(restarted[:, :5], start[:, :5])
    assert (last[:, 0] > 0).all() and (restarted[:, 16] != start[:, 16]).all()


def test_a_jax_task_scans_to_the_same_rollout_as_its_loop(cli):
    cli("new", "jax", "swing.py")
    task = type("Short", (type(find_task("swing.py:SwingUp").value),), {"horizon": 4})()
    _, scanned, _ = collect(task.environment(3), 10)
    environment = task.environment(3)
    environment.reset([0, 1, 2])
    looped = jax.tree.map(lambda *steps: np.array(steps), *(environment.step(np.zeros((3, 1))) for _ in range(10)))
    np.testing.assert_allclose(scanned.final, looped.final.vectors, atol=1e-5)
    assert scanned.truncated[:, 0].nonzero()[0].tolist() == [3, 7]
    assert not np.allclose(scanned.final[3], scanned.observation[4])

    reference = gymnasium.make("Pendulum-v1").unwrapped
    cosine, sine, rate = scanned.observation[0, 0]
    reference.state = np.array([np.arctan2(sine, cosine), rate])
    np.testing.assert_allclose(reference.step(np.zeros(1))[0], scanned.final[0, 0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [("jax", "SwingUp"), ("mujoco", "Reach")])
def test_templates_learn_as_they_are(cli, kind, name):
    cli("new", kind, "mine.py")
    assert tutee.train(f"mine.py:{name}", **QUIET).evaluation.metrics["success"].mean > 0.9


@pytest.mark.slow
def test_a_users_robot_learns(robot):
    assert tutee.train(robot, progress=False).evaluation.metrics["success"].mean > 0.9


def test_mujocos_profiler_is_paused_and_put_back():
    import mujoco

    from tutee.sim.mujoco.callbacks import unprofiled

    model = Toss().compiled
    data = mujoco.MjData(model)
    with unprofiled():
        mujoco.mj_step(model, data, 50)
    assert data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration == 0
    mujoco.mj_step(model, data, 50)
    assert data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration > 0


def test_observe_may_give_any_kind_of_array():
    class Foreign(Toss):
        def observe(self, sim):
            return jax.numpy.asarray(super().observe(sim))

    np.testing.assert_array_equal(*(one.environment(2).reset([0, 1]).vectors for one in (Foreign(), Toss())))


def test_worker_processes_take_the_same_steps_and_end_with_the_run():
    task = find_task("InvertedPendulum-v5").value
    with contextlib.closing(task.environment(9, threads=2)) as spread:
        (_, got, measured), (_, expected, metrics) = collect(spread, 60), collect(task.environment(9, threads=1), 60)
        jax.tree.map(np.testing.assert_array_equal, got, expected)
        assert measured == metrics and got.terminated.any()
        worker = spread.parts[1].process
        worker.kill()
        with pytest.raises(tutee.RunError, match="has died"):
            collect(spread, 1)
    with contextlib.closing(task.environment(9, threads=2)) as spread:
        worker = spread.parts[1].process
    assert worker.returncode == 0


SHAKEN = """
import numpy as np
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv

class Shaken(InvertedPendulumEnv):
    def reset_model(self):
        self.set_state(np.random.uniform(-0.01, 0.01, 2), self.init_qvel)
        return self._get_obs()
"""


def test_workers_repeat_an_environment_that_draws_from_numpys_global_generator(monkeypatch):
    Path("shaken.py").write_text(SHAKEN)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(
        gymnasium.registry, "Shaken-v0", gymnasium.envs.registration.EnvSpec("Shaken-v0", "shaken:Shaken")
    )
    with contextlib.closing(find_task("Shaken-v0").value.environment(8, threads=2)) as spread:
        first, again, other = (spread.reset(range(seed, seed + 8)).vectors[spread.blocks[1]] for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()


def test_workers_end_with_a_refused_run_whatever_is_on_the_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("envs")])
    before = set(psutil.Process().children())
    with pytest.raises(tutee.InputError, match="declares no difficulty"):
        tutee.train("InvertedPendulum-v5", curriculum="stages", threads=2, **QUIET)
    gc.collect()
    assert set(psutil.Process().children()) <= before


def test_an_environment_that_workers_cannot_import_steps_here():
    Path("mine.py").write_text(
        "import gymnasium\n"
        "from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv as Mine\n"
        "gymnasium.register('MinePendulum-v0', f'{__name__}:Mine', max_episode_steps=20)\n"
    )
    assert tutee.train("mine.py:MinePendulum-v0", steps=512, threads=2, episodes=2, **QUIET).record.done == 512


def test_a_ready_made_environment_is_not_evaluated_in_mid_episode():
    with pytest.raises(tutee.InputError, match="Give a function"):
        tutee.train(gymnasium.make("CartPole-v1"), evaluate_every=512, **QUIET)


def test_a_broken_pipe_of_the_users_own_is_no_success(cli):
    Path("link.py").write_text("def make():\n    raise BrokenPipeError('the robot')\n")
    with pytest.raises(BrokenPipeError, match="the robot"):
        cli("train", "link.py:make")
