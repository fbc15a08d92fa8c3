import json
import shutil
import sys
import warnings
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box
from toys import QUIET

import tutee
from tutee.data.episodes import conform
from tutee.spaces import Actions, Observations, Part, Spaces
from tutee.tasks.reach import Reach

CLONE = QUIET | {"steps": 250, "episodes": 2}
DATA, METADATA = "demos/data/main_data.hdf5", Path("demos/data/metadata.json")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original") / "demos"
    return folder, tutee.record("reach", episodes=4, out=folder)


@pytest.fixture
def recorded(original):
    shutil.copytree(original[0], "demos")
    return original[1]


def edit_metadata(**changes):
    content = json.loads(METADATA.read_text()) | changes
    METADATA.write_text(json.dumps({name: value for name, value in content.items() if value is not None}))


def edit_field(episode, field, change):
    with h5py.File(DATA, "a") as file:
        group = file[f"episode_{episode}"]
        values = change(group[field][()])
        del group[field]
        if values is not None:
            group[field] = values


def put(index, value):
    def change(values):
        values[index] = value
        return values

    return change


def collect(environment, name, episodes, monkeypatch):
    """A dataset that Minari itself writes."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("store").absolute()))
    collector = minari.DataCollector(environment)
    collector.action_space.seed(0)
    for seed in range(episodes):
        collector.reset(seed=seed)
        while not any(collector.step(collector.action_space.sample())[2:4]):
            pass
    with warnings.catch_warnings(action="ignore"):
        return collector.create_dataset(name)


def test_minari_reads_a_recording_and_its_actions_replay(recorded):
    dataset = minari.MinariDataset("demos/data")
    assert (dataset.total_episodes, dataset.total_steps) == (4, recorded.steps)
    assert dataset.recover_environment().action_space == dataset.action_space
    environment = Reach().environment(4)
    seen = environment.reset(tutee.sim.environment.episode_seeds(tutee.contracts.seed_stream(0, "demonstrations"), 4))
    first = dataset[0]
    np.testing.assert_array_equal(seen.vectors[0], first.observations[0])
    for time, action in enumerate(first.actions):
        step = environment.step(np.tile(action, (4, 1)))
        np.testing.assert_allclose(step.final.vectors[0], first.observations[time + 1], atol=1e-6)
        assert (step.reward[0], step.terminated[0]) == (first.rewards[time], first.terminations[time])
    assert first.infos["is_success"].tolist() == [False] * len(first.actions) + [True]


class Awkward(toys.Nested):
    """Nested observations, episodes of one step or three, and an info key at the last step only."""

    action_space = Box(-1, 1, (), np.float32)

    def begin(self):
        super().begin()
        self.length = self.np_random.choice([1, 3])

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"is_success": True} if result[2] else {}

    def end(self):
        return self.count == self.length, False


def test_awkward_episodes_are_written_whole():
    tutee.record(Awkward, demonstrator=lambda seen: (seen["cue"] - 6) / 2, episodes=12, out="demos")
    episodes = list(minari.MinariDataset("demos/data"))
    assert {len(episode.actions) for episode in episodes} == {1, 3}
    for episode in episodes:
        assert episode.observations["clock"]["ticks"].tolist() == list(range(len(episode.actions) + 1))
        assert (episode.actions == (episode.observations["cue"][0] - 6) / 2).all()
    policy = tutee.train(lambda: Awkward(reverse=True), "bc", demos="demos", **CLONE | {"steps": 1000}).learned()
    np.testing.assert_allclose(policy(episodes[0].observations)[0], episodes[0].actions[0], atol=0.05)


def test_an_interrupted_recording_leaves_nothing(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(h5py.Group, "create_dataset", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tutee.record(toys.Toy, demonstrator=lambda _: [0], episodes=2, out="demos")
    assert not list(Path().iterdir())


def test_a_run_is_recorded_and_a_dataset_is_never_overwritten(cli, recorded):
    tutee.train("reach", "bc", robot="tripod", demo_episodes=2, out="run", **CLONE)
    outcome = cli("record", "run", "--episodes", 1, "--out", "more demos")
    assert "tutee train reach --robot tripod --method sac --demos 'more demos'" in outcome.out
    (episode,) = minari.MinariDataset("more demos/data")
    np.testing.assert_allclose(tutee.load("run")(episode.observations[:-1]), episode.actions, atol=1e-5)
    for words, said in [
        (["reach", "--out", "demos"], "never overwritten"),
        (["toss", "--out", "x"], "no demonstrator"),
    ]:
        outcome = cli("record", *words)
        assert outcome.status == 2 and said in outcome.err
    with pytest.raises(tutee.InputError, match="is a function"):
        tutee.record(toys.Toy, demonstrator=[], out="x")
    with pytest.raises(tutee.InputError, match="The function's action must fit"):
        tutee.record(toys.Toy, demonstrator=lambda _: [0, 0], out="x")


def test_every_form_of_one_dataset_gives_the_same_policy(monkeypatch):
    dataset = collect(gymnasium.make("Pendulum-v1", max_episode_steps=20), "lab/swing-v0", 3, monkeypatch)
    names = ("observations", "actions", "rewards", "terminations", "truncations")
    arrays = [{name: getattr(episode, name) for name in names} for episode in dataset]
    flat = {name: np.concatenate([one[name][:20] for one in arrays]) for name in names}
    flat["next_observations"] = np.concatenate([one["observations"][1:] for one in arrays])
    np.savez("flat.npz", **flat)
    forms = ["lab/swing-v0", Path("store/lab/swing-v0"), "store/lab/swing-v0/data", dataset, arrays, flat, "flat.npz"]
    runs = [tutee.train("Pendulum-v1", "bc", demos=form, **CLONE) for form in forms]
    assert len({run.record.inputs["demonstrations"] for run in runs}) == 1
    assert len({(run.path / "model.safetensors").read_bytes() for run in runs}) == 1
    assert len(tutee.train("Pendulum-v1", "bc", demos=forms[:2], **CLONE).learned().extras["episodes"]) == 6


def test_another_writer_s_frame_skip_is_noticed(monkeypatch):
    collect(gymnasium.make("Reacher-v5", frame_skip=4, max_episode_steps=3), "slow-v0", 1, monkeypatch)
    with pytest.raises(tutee.InputError, match=r"control_period of 0\.04 s, but the task's is 0\.02 s"):
        tutee.train("Reacher-v5", "sac", demos="slow-v0", **QUIET)


def test_code_that_a_dataset_names_is_never_run(recorded, monkeypatch):
    Path("named_code.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(".")
    spec = gymnasium.envs.registration.EnvSpec("Named-v0", "named_code:Env").to_json()
    edit_metadata(env_spec=spec, observation_space=None, action_space=None)
    tutee.train("reach", "bc", demos="demos", **CLONE)
    tutee.train("logs", "bc", data="demos", **CLONE)
    assert not Path("ran").exists() and "named_code" not in sys.modules


FAULTS = {
    "episode 2: actions has shape": lambda: edit_field(2, "actions", lambda x: x[:, :7]),
    "episode 1: observations cannot be used": lambda: edit_field(1, "observations", lambda x: x[:, 1:]),
    "episode 1: observations has shape": lambda: edit_field(1, "observations", lambda x: x[2:]),
    "episode 0: observations has shape": lambda: edit_field(0, "observations", lambda x: x[1:]),
    "episode 3: rewards has shape": lambda: edit_field(3, "rewards", lambda x: x[1:]),
    "episode 3: observations[5, 2] is nan": lambda: edit_field(3, "observations", put((5, 2), np.nan)),
    "episode 0: rewards[4] is inf": lambda: edit_field(0, "rewards", put(4, np.inf)),
    "episode 2: actions[6, 0] is 0.9, outside": lambda: edit_field(2, "actions", put((6, 0), 0.9)),
    "episode 1: terminations or truncations is true at step 3": lambda: edit_field(1, "terminations", put(3, True)),
    "episode 2 is damaged": lambda: edit_field(2, "rewards", lambda _: None),
    "episode 4 is damaged": lambda: edit_metadata(total_episodes=5),
    "episode 0 is damaged or cut short": lambda: Path(DATA).write_bytes(Path(DATA).read_bytes()[:-20_000]),
    "metadata.json is damaged": lambda: METADATA.write_text(METADATA.read_text()[:100]),
    "no episodes": lambda: edit_metadata(total_episodes=0),
    "not a Minari dataset": METADATA.unlink,
    "control_period of 0.05 s": lambda: edit_metadata(control_period=0.05),
    "rewards of all 4 episodes are zero": lambda: [edit_field(i, "rewards", np.zeros_like) for i in range(4)],
}


@pytest.mark.parametrize("said", FAULTS)
def test_a_bad_dataset_is_refused_before_training(cli, recorded, said):
    FAULTS[said]()
    outcome = cli("train", "reach", "--demos", "demos", "--out", "run")
    assert outcome.status == 2 and said in outcome.err and not Path("run").exists()


@pytest.mark.parametrize("teacher", [None, lambda seen: 0.1 * seen["variant"][[0, 1, 1]]])
def test_each_variant_of_a_multitask_run_is_demonstrated(teacher):
    settings = CLONE | {"multitask": "robot=youbot,tripod", "parts": "base", "demo_episodes": 3}
    policy = tutee.train("reach", "bc", demos=teacher, **settings).learned()
    assert (policy.normaliser.mean[-2:] > 0.2).all() and len(policy.extras["episodes"]) == 3


def test_resume_refuses_changed_demonstrations(recorded, press_ctrl_c):
    press_ctrl_c(250)
    with pytest.raises(KeyboardInterrupt):
        tutee.train("reach", "bc", demos="demos", out="run", **CLONE | {"steps": 500})
    edit_field(0, "actions", put((0, 0), 0.123))
    with pytest.raises(tutee.InputError, match="demonstrations has changed"):
        tutee.resume("run")


LINE = Spaces(Observations((Part((), (1,)),)), Actions.box([-1], [1]))


def test_flat_arrays_are_cut_where_episodes_end_with_a_flag_or_without():
    rng = np.random.default_rng(0)
    for count in rng.integers(1, 30, 40):
        seen, (ended, cut, reset) = np.arange(count)[:, None], rng.random((3, count)) < 0.2
        following = seen + 1 - 0.5 * reset[:, None]
        flat = {"observations": seen, "next_observations": following, "actions": np.zeros(count)}
        episodes = conform([flat | {"terminations": ended, "truncations": cut}], LINE, "flat").episodes
        lasts = sorted({*np.flatnonzero(ended | cut | reset), count - 1})
        assert [(one.observations.vectors[-1], one.terminated) for one in episodes] == [
            (following[x], ended[x]) for x in lasts
        ]
        assert np.array_equal(np.concatenate([one.pairs[0].vectors for one in episodes]), seen)


def test_a_log_needs_no_observation_after_its_last_action():
    rows = {"observations": np.arange(6)[:, None], "actions": np.zeros(6), "rewards": np.arange(6)}
    rows |= {"terminations": [0, 0, 1, 0, 0, 0], "truncations": [0, 0, 0, 1, 0, 0]}
    ended, cut = conform([rows], LINE, "log").rewarded().episodes
    assert (ended.rewards.tolist(), ended.terminated, len(ended.observations.vectors)) == ([0, 1, 2], True, 4)
    assert (cut.rewards.tolist(), cut.terminated, cut.observations.vectors[:, 0].tolist()) == ([4], False, [4, 5])


def test_an_npz_file_is_read_as_numbers_only(cli):
    np.savez("logs.npz", observations=np.ones((30, 2)), actions=np.arange(30))
    assert tutee.train("logs", "bc", data="logs.npz", steps=50, **QUIET).evaluation.episodes == 2
    np.savez("objects.npz", observations=np.array([{}]))
    np.savez("renamed.npz", sensed=np.ones((3, 3)), actions=np.zeros(3))
    Path("cut.npz").write_bytes(Path("logs.npz").read_bytes()[:200])
    for name, said in [
        ("objects", "not a whole .npz file of numbers"),
        ("cut", "not a whole .npz"),
        ("renamed", "this one has sensed, actions"),
        ("absent", "Cannot read"),
    ]:
        outcome = cli("train", "Pendulum-v1", "--method", "bc", "--demos", f"{name}.npz")
        assert outcome.status == 2 and said in outcome.err


def log(seed, steps=100):
    """Actions in odd units, with noise of a known deviation, and one that never varies."""
    rng = np.random.default_rng(seed)
    seen = rng.uniform(-1, 1, (steps, 2))
    actions = np.column_stack([300 + 20 * seen[:, 0] * seen[:, 1] + rng.normal(0, 1, steps), np.full(steps, 7)])
    return {"observations": {"angle": seen[:, 0], "force": 1e3 * seen[:, 1:]}, "actions": actions}


def test_logs_are_cloned_down_to_their_noise_and_never_scored_on_what_was_seen():
    logs = [log(seed) for seed in range(20)]
    run = tutee.train("logs", "bc", data=logs, steps=2000, progress=False)
    assert run.evaluation.episodes == 4 and 0.9 < run.evaluation.details["errors"][:, 0].mean() < 1.3
    error, baseline = (estimate.mean for estimate in run.evaluation.metrics.values())
    assert error < baseline / 4 and "Action 0 in a held-out episode" in run.folder.page.read_text()
    np.testing.assert_allclose(run.learned()({"angle": 0.5, "force": [500]}), [305, 7], rtol=0.004)
    assert run.evaluate(held_out=0.9, seed=3).episodes == 4
    assert run.evaluate(data=[*logs[:3], log(77), log(78)]).episodes == 2


def test_noise_is_not_learned_by_heart():
    rng = np.random.default_rng(0)
    logs = [{"observations": rng.normal(size=(40, 20)), "actions": rng.normal(size=(40, 2))} for _ in range(20)]
    early, late = (
        tutee.train("logs", "bc", data=logs, steps=1500, early_stop=on, **QUIET).evaluation for on in (True, False)
    )
    assert early.metrics["held-out error"].mean < 0.95 * late.metrics["held-out error"].mean


def test_a_lone_log_is_cut_and_bad_ones_are_refused(cli):
    assert tutee.train("logs", "bc", data=log(0), steps=250, **QUIET).evaluation.episodes == 2
    for data, said in [
        ([log(0), log(1) | {"actions": np.zeros((100, 3))}], "episode 1: actions has shape"),
        ([log(0), {"observations": log(1)["observations"]}], "episode 1: actions is missing"),
        ([], "no episodes"),
        (None, "--data PATH"),
    ]:
        with pytest.raises(tutee.InputError, match=said):
            tutee.train("logs", "bc", data=data, **QUIET)
    with pytest.raises(tutee.InputError, match="no simulator"):
        tutee.train("logs", "sac", data=log(0), **QUIET)
    with pytest.raises(tutee.InputError, match="episode 0 has no rewards"):
        tutee.train(toys.Toy, "sac", demos={"observations": np.zeros((3, 1)), "actions": np.zeros(3)}, **QUIET)
