"""The flow policy: what it learns, how it acts, and how it is tried in a simulator."""

import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box, Dict
from toys import QUIET

import tutee
from tutee.data.matching import Matching
from tutee.imitation.chunks import as_outputs, find_anchors
from tutee.policy import Dense
from tutee.spaces import Actions, Observation, Observations, Part

SMALL = {"hidden": (32,), "width": 48, "batch": 64, "chunk": 8, "execute": 4}
LENGTH = 20


class Detour(gymnasium.Env):
    """A hand goes where it is sent. It must get from y = 0 to 2, past a post of radius 0.25 at (0, 1)."""

    observation_space = Dict({"agent_pos": Box(-9, 9, (2,))})
    action_space = Box(-9, 9, (2,))
    dt = 0.1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.path = [np.float32([self.np_random.normal(0, 0.02), 0])]
        return {"agent_pos": self.path[-1]}, {}

    def step(self, action):
        self.path.append(action)
        success = bool(np.linalg.norm(np.subtract(self.path, [0, 1]), axis=1).min() > 0.25 and action[1] > 1.8)
        return {"agent_pos": action}, float(action[0]), False, len(self.path) > LENGTH, {"is_success": success}


def detours():
    """They come straight on, and then half swerve left and half right, wherever they started."""
    rng, y = np.random.default_rng(0), np.linspace(0, 2, LENGTH + 1)
    swerve = 0.5 * np.clip(3.5 - 5 * np.abs(y - 1.25), 0, 1)
    paths = [np.c_[rng.normal(0, 0.02) + rng.normal(0, 0.003, len(y)) + side * swerve, y] for side in [1, -1] * 100]
    return [{"observations": {"hand": path[:-1]}, "actions": path[1:]} for path in paths]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detours")
    return tutee.train("logs", data=detours(), steps=2500, out=folder / "run", **SMALL, **QUIET)


def test_it_goes_left_or_right_of_an_obstacle_and_never_between(run):
    scores = tutee.Run(run, Detour).evaluate(200).samples
    assert run.record.method.name == "flow" and scores["success"].all()
    # The return sums x along the path: a demonstration's is ±5.75, and their mean's is 0.
    assert np.abs(scores["return"]).min() > 3.5


def test_onnx_and_a_batch_act_as_the_policy_does(run):
    policy, episodes = run.learned(), [np.float32(one["observations"]["hand"]) for one in detours()[:3]]
    raws = [[{"hand": row} for row in one] for one in episodes]
    own = toys.own_episodes(policy, raws)
    np.testing.assert_allclose(toys.onnx_episodes(policy, raws), own, atol=1e-3)
    # Rows whose episodes began at different times draw their chunks at different steps.
    state = policy.initial(2)
    for time in range(LENGTH):
        state[1] *= time != 3
        state, actions = policy.act(state, {"hand": [episodes[0][time], episodes[1][max(time - 3, 0)]]})
        np.testing.assert_allclose(
            actions[: 1 + (time >= 3)], own[[time, LENGTH + time - 3]][: 1 + (time >= 3)], atol=1e-3
        )
    assert len(policy.to_onnx()) < 1.5 * sum(one.nbytes for x, one in policy.to_model().arrays.items() if "actor" in x)


def test_the_report_draws_chunks_over_held_out_episodes(run):
    charts = run.task().figures(run.learned(), run.evaluation)[1:]
    logged, *chunks, starts = charts[1].layers
    assert starts.x == [0, 4, 8, 12, 16] and "does not show that the policy succeeds" in charts[0].caption
    # Every demonstration has the same y.
    for chunk in chunks:
        np.testing.assert_allclose(chunk.y, logged.y[np.minimum(chunk.x, LENGTH - 1)], atol=0.1)


def test_a_resumed_run_is_the_same_and_a_later_one_starts_from_it(press_ctrl_c):
    settings = {"data": detours(), "steps": 100} | SMALL | QUIET
    whole = tutee.train("logs", **settings)
    later = tutee.train("logs", init=whole.path, **settings)
    assert later.metrics[0]["loss/training"] < 0.8 * whole.metrics[0]["loss/training"]
    press_ctrl_c(50)
    with pytest.raises(KeyboardInterrupt):
        tutee.train("logs", out="cut", **settings)
    resumed = tutee.resume("cut", task=whole.task(), progress=False)
    assert resumed.folder.model_file.read_bytes() == whole.folder.model_file.read_bytes()


def flat_detour():
    space = Box(-9, 9, (3,))
    return gymnasium.wrappers.TransformObservation(Detour(), lambda x: np.float32([7, *x["agent_pos"][::-1]]), space)


def test_a_simulator_with_other_names_needs_a_match(run, cli):
    words = "eval", run.path, "--task", f"{__file__}:flat_detour", "--episodes", 4
    outcome = cli(*words)
    assert outcome.status == 2 and "hand needs 2 numbers, but observation has 3" in outcome.err
    outcome = cli(*words, "--match", "hand=observation[2]+observation[1:2]")
    assert "success  1 " in outcome.out and "It takes hand from observation[2]+" in outcome.out
    assert "Did you mean 'hand'" in cli(*words, "--match", "hands=observation").err
    with pytest.raises(tutee.InputError, match="gives 2 continuous actions, but this task takes 1"):
        tutee.Run(run, "Pendulum-v1", match={"hand": "observation[:2]"}).evaluate(1)


def parts(**shapes):
    return Observations(tuple(Part((name,), shape, image=len(shape) == 3) for name, shape in shapes.items()))


def test_parts_are_matched_by_name_and_never_by_size():
    policy = parts(**{"observation.environment_state": (2,), "observation.state": (2,), "observation.image": (16,) * 3})
    task = parts(agent_pos=(2,), environment_state=(2,), spare=(1,), pixels=(16,) * 3)
    matching = Matching(task, policy)
    assert matching(Observation(np.arange(5), ("frame",)))[:2] == (pytest.approx([2, 3, 0, 1]), ("frame",))
    assert matching.unused == ("spare",)
    with pytest.raises(tutee.InputError, match=r"Nothing matches observation\.state"):
        Matching(parts(hand=(2,), environment_state=(2,), pixels=(16,) * 3), policy)
    assert Matching(parts(all=(2,)), parts(b=(), a=())).sources == {"b": "all[0:1]", "a": "all[1:2]"}


def test_an_actions_own_position_is_found_in_any_unit_and_place():
    rng = np.random.default_rng(0)
    for _ in range(20):
        inputs, (one, other), gain = rng.normal(size=(500, 6)), rng.permutation(6)[:2], rng.choice([-57.3, 0.001, 1])
        actions = np.c_[rng.normal(size=500), gain * (inputs[:, one] + rng.normal(0, 0.1, 500)) + 3, inputs[:, other]]
        found = find_anchors(Actions.box([-1] * 3, [1] * 3), actions, inputs)
        assert (found.outputs.tolist(), found.columns.tolist()) == ([1, 2], [one, other])
        assert found.gains == pytest.approx([gain, 1], rel=0.03)


def test_outputs_give_back_the_actions_that_they_were_made_of():
    space = Dict({"a": gymnasium.spaces.MultiDiscrete([3, 2], start=[1, -1]), "b": Box(2, 5, (2,))})
    actions = Actions.of(space)
    physical = actions.sample(np.random.default_rng(0), 30)
    np.testing.assert_allclose(actions.physical(actions.choose(as_outputs(actions, physical))), physical, rtol=1e-6)


@pytest.mark.slow
def test_cloning_the_same_detours_hits_the_obstacle():
    cloned = tutee.train("logs", "bc", data=detours(), steps=2500, **QUIET)
    assert tutee.Run(cloned, Detour).evaluate(200).metrics["success"].mean < 0.5


@pytest.mark.slow
def test_choices_are_learned_in_a_simulator_with_your_own_encoder():
    def lean(seen):
        return int(seen[2] + 0.3 * seen[3] + 0.02 * seen[0] + 0.05 * seen[1] > 0)

    class Mine(Dense):
        pass

    settings = SMALL | QUIET | {"steps": 1500, "episodes": 10, "demo_episodes": 10, "execute": 1}
    learned = tutee.train("CartPole-v1", "flow", demos=lean, network=Mine((32,), last_gain=1), **settings)
    assert learned.evaluation.metrics["return"].mean > 400 and learned.export("mine.onnx").exists()


@pytest.mark.slow
def test_the_example_points_at_a_ball_that_only_its_camera_shows():
    made = runpy.run_path(str(Path(__file__).parents[2] / "examples/on_a_lerobot_arm.py"))
    assert made["after"] < 5 < 15 < made["before"]
    policy, desk = made["policy"], made["Desk"]()
    seen = [desk.reset(seed=0)[0], *(desk.step([0, 0])[0] for _ in range(14))]
    raws = [{"observation.images.top": one["images"]["top"], "observation.state": one["state"]} for one in seen]
    np.testing.assert_allclose(toys.onnx_episodes(policy, [raws]), toys.own_episodes(policy, [raws]), atol=0.05)
