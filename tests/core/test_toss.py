import mujoco
import numpy as np
import onnxruntime
import pytest
from toys import QUIET

import tutee
from tutee.tasks.toss import Toss


def test_the_observation_agrees_with_mujocos_kinematics():
    environment, rng = Toss().environment(8), np.random.default_rng(0)
    environment.reset(range(8))
    for _ in range(4):
        seen = environment.step(rng.uniform(-2, 2, (8, 5))).observation.vectors
    sim = environment.sim
    expected = [sim.qpos[:, :5], sim.qvel[:, :5], *(sim.body(name).xpos for name in ("plate", "object", "goal"))]
    np.testing.assert_allclose(seen, np.hstack(expected), atol=1e-6)


@pytest.mark.parametrize("reward", ["dense", "sparse", "source"])
def test_a_free_throw_lands_where_the_parabola_says(reward):
    environment = Toss(reward=reward).environment(1)
    environment.reset([0])
    sim, flight = environment.sim, (1 + np.sqrt(1 + 2 * 9.81 * (1 - 0.025))) / 9.81
    sim.qpos[0, 5:8], sim.qvel[0, 5:8], sim.mocap_pos[0] = (1, 0, 1), (1, 0.5, 1), (1 + flight, 0.5 * flight + 0.05, 0)
    action = np.array([[1.0, 0, 0, 0, 0]])
    first = step = environment.step(action)
    while not step.terminated[0]:
        step = environment.step(action)
    # Euler's method falls half a timestep ahead of the parabola.
    np.testing.assert_allclose(step.outcome["landing"][0], [1 + flight, 0.5 * flight], atol=0.005)
    miss, distance = (
        step.outcome["miss"][0],
        np.linalg.norm(first.final.vectors[0, 13:16] - first.final.vectors[0, 16:]),
    )
    expected = {
        "dense": (-distance - 0.1, -100 * miss - 0.1),
        "sparse": (0, 1),
        "source": (-distance - 0.1, -np.hypot(miss, 0.025) - 0.1),
    }
    assert step.outcome["success"][0] and (first.reward[0], step.reward[0]) == pytest.approx(expected[reward])


def hits_in_plain_mujoco(path, episodes):
    """The exported policy at a 1 ms timestep, scored by the first contact with a solid floor."""
    task = Toss()
    spec = mujoco.MjSpec.from_file(str(task.assets()[0]))
    spec.option.timestep = 0.001
    spec.add_pair(geomname1="floor", geomname2="object")
    model, session, rng = spec.compile(), onnxruntime.InferenceSession(path), np.random.default_rng(1)
    data, floor, hits = mujoco.MjData(model), model.geom("floor").id, 0
    for _ in range(episodes):
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qvel[:5], goal = rng.uniform(-0.005, 0.005, 5), [rng.uniform(1, 1.8), rng.uniform(-0.6, 0.6), 0]
        data.qpos[5:7] += rng.uniform(-0.01, 0.01, 2)
        for tick in range(2000):
            if tick % 40 == 0:
                mujoco.mj_kinematics(model, data)
                seen = [*data.qpos[:5], *data.qvel[:5], *data.body("plate").xpos, *data.qpos[5:8], *goal]
                data.ctrl = session.run(None, {"observation": np.float32([seen])})[0][0]
            mujoco.mj_step(model, data)
            if data.ncon and floor in data.contact.geom:
                hits += np.linalg.norm(data.qpos[5:7] - goal[:2]) < 0.1
                break
    return hits / episodes


@pytest.mark.slow
def test_the_default_toss_hits_and_transfers():
    runs = [tutee.train("toss", seed=seed, **QUIET) for seed in range(400, 405)]
    successes = [run.evaluation.metrics["success"].mean for run in runs]
    transferred = [hits_in_plain_mujoco(run.export(f"{run.record.seed}.onnx"), 300) for run in runs]
    print(successes, transferred)
    assert np.median(successes) >= 0.99 and min(successes) >= 0.97 and min(transferred) >= 0.97


@pytest.mark.slow
def test_the_sparse_reward_is_learned_with_its_curriculum():
    assert tutee.train("toss", reward="sparse", seed=200, **QUIET).evaluation.metrics["success"].mean > 0.9


@pytest.mark.slow
def test_the_study_runs(cli, tmp_path):
    outcome = cli("reproduce", "toss", "--quick", "--out", "study")
    assert outcome.status == 0 and len(tutee.Sweep.open("study/runs").runs()) == 12
    assert (tmp_path / "study/report-tables/success-by-reward-and-curriculum.tex").exists()
