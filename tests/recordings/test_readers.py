"""Datasets that LeRobot and robomimic wrote themselves, whole and damaged; and LeRobot's format as tutee writes it."""

import json
import os
import runpy
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pyarrow as arrow
import pyarrow.parquet as parquet
import pytest
import toys

import tutee
from tutee.data.columns import Columns
from tutee.data.datasets import read_dataset
from tutee.imitation import steps
from tutee.policy.reader import Reader
from tutee.render.eye import Lens
from tutee.spaces import Actions, Observations, Part, Spaces
from tutee.tasks.logs import Logs
from tutee.tasks.reach import Reach

WRITTEN = Path(__file__).with_name("written")
TRUTH = runpy.run_path(str(WRITTEN / "make.py"))
TOP, WRIST = "observation.images.top", "observation.images.wrist"


@pytest.fixture(params=["3.0", "2.1"])
def lerobot(request):
    return Path(shutil.copytree(WRITTEN / f"lerobot-{request.param}", "data"))


@pytest.fixture
def robomimic():
    shutil.unpack_archive(WRITTEN / "robomimic.zip")
    return "robomimic.hdf5"


def truth(name, episode, length, *shape):
    return np.array([TRUTH[name](episode, step, *shape) for step in range(length)])


def first(folder, pattern):
    return min(folder.rglob(pattern))


def test_lerobots_episodes_have_their_own_rows_and_frames(lerobot):
    demos = Logs(data=lerobot).whole
    assert demos.spaces.period == 1 / 30 and demos.spaces.actions.names == ("shoulder.pos", "gripper.pos")
    for index, (episode, seen, length) in enumerate(zip(demos.episodes, demos.raw(), TRUTH["LENGTHS"], strict=True)):
        seen = seen["observations"]
        assert seen.keys() == {"observation.state", "observation.force", TOP, WRIST}
        np.testing.assert_array_equal(episode.actions, truth("action", index, length))
        np.testing.assert_array_equal(seen["observation.state"], truth("state", index, length))
        np.testing.assert_array_equal(seen[WRIST], truth("frame", index, length, 16, 24))
        # Neighbouring frames differ by 16 in half their pixels.
        assert np.abs(seen[TOP] - truth("frame", index, length, 96, 128).astype(int)).mean((1, 2, 3)).max() < 3
        assert episode.terminated and episode.rewards.tolist() == [0] * (length - 1) + [1]
    for said in ("30 Hz", "shoulder.pos", f"{TOP} (96 × 128 × 3, image)", "Not read: temperature"):
        assert said in demos.summary()


def test_any_rows_of_stored_frames_are_those_of_the_whole(lerobot, monkeypatch):
    monkeypatch.setattr("tutee.data.lerobot.IMAGES_AT_ONCE", 4)
    rng = np.random.default_rng(0)
    for frames in Logs(data=lerobot).whole.episodes[1].observations.images:
        for rows in rng.integers(len(frames), size=(3, 6)):
            np.testing.assert_array_equal(frames[rows], np.asarray(frames)[rows])


@pytest.mark.parametrize("room", [1, 2**30], ids=["on disk", "in memory"])
def test_training_is_given_the_very_inputs_that_the_policy_makes_of_full_frames(room, monkeypatch):
    monkeypatch.setattr(steps, "MOST_BYTES_IN_MEMORY", room)
    monkeypatch.setattr("tutee.data.frames.BLOCK_BYTES", 200_000)
    demos = Logs(data=WRITTEN / "lerobot-3.0").whole
    reader = Reader(demos.spaces.observations, demos.spaces.observations, history=3, resolution=32)
    table, row = steps.Steps(demos, reader, threads=2), 0
    for episode in demos.episodes:
        state, seen = np.zeros((1, reader.state_size), np.float32), episode.observations.map(np.float32)
        for time in range(len(episode.actions)):
            (state, expected), found = reader(state, seen.at([time])), table.at(np.array([row]))
            for ours, theirs in zip((found.vectors, *found.images), (expected.vectors, *expected.images), strict=True):
                np.testing.assert_array_equal(ours, theirs)
            row += 1
    table.close()


def edit_table(folder, change):
    path = first(folder / "data", "*.parquet")
    parquet.write_table(change(parquet.read_table(path)), path)


def delayed(table, rows=slice(5, 12)):
    times = table["timestamp"].to_numpy().copy()
    times[rows] += 0.1
    return table.set_column(table.column_names.index("timestamp"), "timestamp", arrow.array(times))


def edit_info(folder, **changes):
    path = folder / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


FAULTS = {
    "mp4 is missing, which episode 0 needs": lambda folder: first(folder, "*.mp4").unlink(),
    "parquet is missing": lambda folder: first(folder / "data", "*.parquet").unlink(),
    "mp4 is cut short|mp4 is damaged or cut short": lambda folder: cut(first(folder, "*.mp4"), 300),
    "mp4 is damaged or cut short": lambda folder: first(folder, "*.mp4").write_bytes(b""),
    "parquet is damaged or cut short": lambda folder: cut(first(folder / "data", "*.parquet"), 100),
    "info.json is damaged": lambda folder: cut(folder / "meta/info.json", 100),
    "episode 0 has a gap in its timestamps, from 0.133333 to 0.266667": lambda folder: edit_table(folder, delayed),
    "11 rows of episode 0, which should have 12": lambda folder: edit_table(folder, lambda table: table.slice(1)),
    "no column observation.state": lambda folder: edit_table(folder, lambda x: x.drop(["observation.state"])),
    "unknown version v4.0": lambda folder: edit_info(folder, codebase_version="v4.0"),
    "counts 4 episodes, but meta/episodes lists 3": lambda folder: edit_info(folder, total_episodes=4),
    "outside the dataset": lambda folder: edit_info(folder, data_path="../other.parquet"),
}


@pytest.mark.parametrize("said", FAULTS)
def test_a_fault_is_named_before_training(lerobot, said):
    FAULTS[said](lerobot)
    with pytest.raises(tutee.InputError, match=said):
        tutee.train("logs", data=lerobot, steps=1, out="run")
    assert not Path("run").exists()


def test_the_user_chooses_features_and_may_cut_at_gaps(lerobot):
    shutil.rmtree(lerobot / "videos")
    edit_table(lerobot, delayed)
    demos = Logs(data=lerobot, observations="temp*,*.state", actions="action,*force", split_at_gaps=True).whole
    assert [part.name for part in demos.spaces.observations.parts] == ["temperature", "observation.state"]
    assert [(one.actions.shape, one.terminated) for one in demos.episodes[:2]] == [((5, 3), False), ((7, 3), True)]
    for wrong, said in [({"observations": "timestamp"}, "Unknown feature"), ({"subset": "a"}, "is for robomimic")]:
        with pytest.raises(tutee.InputError, match=said):
            Logs(data=lerobot, **wrong).fingerprints()


def test_lerobots_interventions_are_marks_and_no_inputs(lerobot):
    for path in (lerobot / "data").rglob("*.parquet"):
        table = parquet.read_table(path)
        parquet.write_table(table.append_column("intervention", [table["frame_index"].to_numpy() > 6]), path)
    features = json.loads((lerobot / "meta/info.json").read_text())["features"]
    edit_info(lerobot, features=features | {"intervention": {"dtype": "bool", "shape": [1], "names": None}})
    demos = Logs(data=lerobot).whole
    assert [one.imitated.sum() for one in demos.episodes] == [5, 2, 7] and demos.unread == ("temperature",)


def test_a_dataset_is_found_by_lerobots_id_and_its_digest_covers_its_videos(lerobot, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(Path("home").absolute()))
    videos = sorted(Path(shutil.copytree(lerobot, "home/me/mine")).rglob("*.mp4"))
    assert Logs(data="me/mine").fingerprints() == Logs(data=lerobot).fingerprints()
    shutil.copy(videos[0], videos[1])
    assert Logs(data="me/mine").fingerprints() != Logs(data=lerobot).fingerprints()


def test_robomimics_episodes_are_whole_and_in_order(robomimic):
    demos = Logs(data=robomimic).whole
    assert demos.spaces.period == 1 / 30 and {"states", "mask/valid"} < set(demos.unread)
    assert [one.terminated for one in demos.episodes] == [index != 1 for index in range(11)]
    for index, fields in enumerate(demos.raw()):
        np.testing.assert_array_equal(fields["actions"], truth("action", index, 5))
        np.testing.assert_array_equal(fields["observations"]["joints"], truth("state", index, 5))
        np.testing.assert_array_equal(fields["observations"]["top_image"], truth("frame", index % 3, 5, 16, 24))
    valid = Logs(data=robomimic, subset="valid", observations="joints").whole
    assert [one.observations.vectors[0, 0] for one in valid.episodes] == [2, 10]


def test_a_bad_robomimic_file_is_named(robomimic):
    with pytest.raises(tutee.InputError, match="Did you mean 'valid'"):
        Logs(data=robomimic, subset="vald").fingerprints()
    for key, said in (("demo_4/obs/joints", "demo_4 is damaged"), ("demo_0/obs", "dataset_states_to_obs")):
        with h5py.File(robomimic, "a") as file:
            del file["data"][key]
        with pytest.raises(tutee.InputError, match=said):
            Logs(data=robomimic).fingerprints()
    cut(Path(robomimic), 500)
    with pytest.raises(tutee.InputError, match="cut short"):
        Logs(data=robomimic).fingerprints()


def test_a_task_takes_its_parts_and_its_actions_by_name():
    actions = Actions.box([-9, -9], [9, 9], names=("gripper.pos", "shoulder.pos"))
    flat, folder = Spaces(Observations((Part((), (3,)),)), actions), WRITTEN / "lerobot-2.1"
    with pytest.raises(tutee.InputError, match="list its pieces in order"):
        read_dataset(folder, "").conform(flat)
    episode = read_dataset(folder, "", Columns(observations="*state,*force")).conform(flat).episodes[1]
    np.testing.assert_array_equal(episode.observations.vectors, np.c_[truth("state", 1, 9), np.arange(9) ** 2])
    np.testing.assert_array_equal(episode.actions, truth("action", 1, 9)[:, ::-1])
    seeing = Observations((Part(("agent_pos",), (2,)), Part(("pixels", "wrist"), (16, 24, 3), image=True)))
    demos = read_dataset(folder, "").conform(flat.seeing(seeing)).rewarded()
    np.testing.assert_array_equal(demos.episodes[2].observations.images[0][:-1], truth("frame", 2, 14, 16, 24))
    assert TOP in read_dataset(folder, "").conform(flat.seeing(seeing)).unread


@pytest.mark.parametrize("kind", ["lerobot", "minari"])
def test_a_recording_with_cameras_is_read_back_for_its_task(kind, cli):
    outcome = cli("record", "reach", "--episodes", 2, "--format", kind, "--camera", "--resolution", 32, "--out", "out")
    assert "--camera --resolution 32 --method flow --demos out" in outcome.out
    made = tutee.record("reach", episodes=2, camera=True, resolution=32, out="again")
    spaces = Reach().seen_through(Lens(32), 1).spaces
    for ours, theirs in zip(read_dataset("out", "").conform(spaces).episodes, made.episodes, strict=True):
        np.testing.assert_array_equal(ours.pairs[0].vectors, theirs.pairs[0].vectors)
        np.testing.assert_allclose(np.c_[ours.actions, ours.rewards], np.c_[theirs.actions, theirs.rewards], 1e-6)
        assert np.abs(np.asarray(ours.pairs[0].images[0]) - theirs.pairs[0].images[0].astype(int)).mean() < 2
        assert ours.terminated == theirs.terminated
    seen = [part.name for part in Logs(data="out").whole.spaces.observations.for_actor().parts]
    assert seen == {"lerobot": ["observation.image", "observation.state"], "minari": ["image", "joints"]}[kind]


def test_choices_and_nested_parts_survive_and_odd_images_are_refused():
    with pytest.warns(UserWarning, match="declares no period"):
        made = tutee.record("CartPole-v1", demonstrator=lambda x: int(x[2] > 0), episodes=3, format="lerobot", out="a")
        with pytest.raises(tutee.InputError, match="height × width × 3"):
            tutee.record(lambda: toys.Dot("CHW"), demonstrator=lambda _: [0, 0], episodes=1, format="lerobot", out="b")
    assert not Path("b").exists() and Logs(data="a").whole.spaces.actions.choices == (2,)
    np.testing.assert_array_equal(read_dataset("a", "").conform(made.spaces).episodes[2].actions, made.episodes[2][1])


OPEN_IN_LEROBOT = """
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

dataset = LeRobotDataset("tutee/out", root="out", video_backend="pyav")
rows = [dataset[index] for index in range(len(dataset))]
assert rows[0]["task"] == "reach" and dataset.meta.stats["observation.image"]["mean"].shape == (3, 1, 1)
np.savez("opened", **{key: [row[key].numpy() for row in rows] for key in ("action", "observation.image")})
"""


@pytest.mark.slow
@pytest.mark.skipif("LEROBOT_PYTHON" not in os.environ, reason="needs LEROBOT_PYTHON, a Python that has lerobot")
def test_lerobot_itself_opens_a_recording():
    made = tutee.record("reach", episodes=3, format="lerobot", camera=True, out="out")
    subprocess.run(
        [os.environ["LEROBOT_PYTHON"], "-c", OPEN_IN_LEROBOT], check=True, env={"HF_HUB_OFFLINE": "1", "HF_HOME": "hf"}
    )
    opened = np.load("opened.npz")
    np.testing.assert_array_equal(opened["action"], np.concatenate([one.actions for one in made.episodes]))
    frames = np.concatenate([one.pairs[0].images[0] for one in made.episodes])
    assert np.abs(255 * opened["observation.image"].transpose(0, 2, 3, 1) - frames).mean((1, 2, 3)).max() < 2
