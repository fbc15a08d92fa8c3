"""Arrays as other tools lay them out."""

from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from toys import QUIET

import tutee
from tutee.data.dataset import Dataset
from tutee.tasks.logs import Logs

LENGTHS = [7, 12, 9, 12, 5, 12]


def episodes(lengths=LENGTHS, seed=0):
    rng = np.random.default_rng(seed)
    seen = [np.float32(3 * rng.normal(size=3) + 0.1 * rng.normal(size=(length, 3)).cumsum(0)) for length in lengths]
    return seen, [np.tanh(one[:, :2]) for one in seen]


def read(**arrays):
    np.savez("log.npz", **arrays)
    return Logs(data="log.npz").whole


def assert_same(found, seen, acted):
    assert len(found.episodes) == len(seen)
    for episode, observations, actions in zip(found.episodes, seen, acted, strict=True):
        np.testing.assert_array_equal(episode.pairs[0].vectors, observations)
        np.testing.assert_array_equal(episode.actions, actions)


STOPS = np.cumsum(LENGTHS)
ROWS = np.arange(STOPS[-1])
LAST, INDEX = np.isin(ROWS, STOPS - 1), np.repeat(range(len(LENGTHS)), LENGTHS)
MARKS = [
    {"terminals": LAST & (INDEX % 2 == 0), "timeouts": LAST & (INDEX % 2 == 1)},
    {"dones": LAST.astype(np.float32)[:, None]},
    {"next.done": LAST},
    {"is_first": np.roll(LAST, 1)},
    {"episode_starts": np.roll(LAST, 1)},
    {"episode_ends": STOPS},
    {"episode_index": INDEX},
    {"episode_lengths": LENGTHS},
    {"timestamp": 0.02 * np.concatenate([np.arange(length) for length in LENGTHS])},
]


@pytest.mark.parametrize("marks", MARKS, ids=lambda marks: next(iter(marks)))
def test_episodes_are_cut_at_any_usual_mark(marks):
    seen, acted = episodes()
    assert_same(read(observations=np.vstack(seen), actions=np.vstack(acted), **marks), seen, acted)


def test_a_time_limit_is_no_termination():
    seen, acted = episodes()
    found = read(obs=np.vstack(seen), acts=np.vstack(acted), **MARKS[0])
    assert [episode.terminated for episode in found.episodes] == [True, False] * 3


def test_arrays_that_are_not_read_are_named(cli):
    seen, acted = episodes()
    np.savez("log.npz", observations=np.vstack(seen), actions=np.vstack(acted), dones=LAST, fertig=LAST)
    outcome = cli("train", "logs", "--method", "bc", "--data", "log.npz", "--steps", 50, "--no-report")
    assert "Not read: fertig" in outcome.err


@pytest.mark.parametrize("time_first", [False, True])
def test_stacked_episodes_keep_their_sizes(time_first):
    seen, acted = episodes([30] * 20)
    found = read(observations=np.stack(seen, int(time_first)), actions=np.stack(acted, int(time_first)))
    assert_same(found, seen, acted)


@pytest.mark.parametrize("filling", ["zeros", "nan", "lengths", "mask"])
def test_padding_is_not_learned(filling):
    seen, acted = episodes()
    value = {"zeros": 0, "nan": np.nan}.get(filling, 0.5)
    padded = [[np.pad(x, [(0, 12 - len(x)), (0, 0)], constant_values=value) for x in one] for one in (seen, acted)]
    told = {"lengths": LENGTHS, "mask": np.arange(12) < np.c_[LENGTHS]}
    found = read(observations=padded[0], actions=padded[1], **{key: told[key] for key in told.keys() & {filling}})
    assert_same(found, seen, acted)


def test_steps_or_episodes_is_not_guessed():
    with pytest.raises(tutee.InputError, match="may be 40 episodes or 40 steps"):
        read(observations=np.ones((40, 2, 3)), actions=np.ones((40, 2)))


@pytest.mark.parametrize("change", ["longer", "shorter at the start", "cut into episodes"])
def test_no_training_row_is_scored_when_the_log_changes(change):
    rng = np.random.default_rng(0)
    seen, acted = rng.normal(size=(420, 8)), rng.uniform(-1, 1, (420, 1))
    np.savez("first.npz", observations=seen[:400], actions=acted[:400])
    run = tutee.train("logs", "bc", data="first.npz", steps=1500, early_stop=False, weight_decay=0, **QUIET)
    rows = {"longer": slice(420), "shorter at the start": slice(13, 400)}.get(change, slice(400))
    marks = {"terminations": np.arange(400) % 25 == 24} if change == "cut into episodes" else {}
    np.savez("second.npz", observations=seen[rows], actions=acted[rows], **marks)
    # The actions are noise: rows that were learned by heart have almost no error, and all others more than 0.58.
    assert run.metrics[-1]["loss/training"] < 0.05
    assert run.evaluate(data="second.npz").metrics["held-out error"].mean > 0.5


@pytest.fixture
def root(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("root").resolve()))


def test_minari_lists_whatever_is_recorded_under_its_root(root):
    for name in ("swings", "lab/my swings", "named-v3"):
        tutee.record("Pendulum-v1", demonstrator=lambda _: [1.0], episodes=1, out=f"root/{name}")
    assert set(minari.list_local_datasets()) == {"swings-v0", "lab/my_swings-v0", "named-v3"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_recording_has_its_environments_spaces_and_joins_minaris_own(root):
    tutee.record("Pendulum-v1", demonstrator=lambda _: [1.0], episodes=2, out="root/ours-v0")
    collector = minari.DataCollector(gymnasium.make("Pendulum-v1"))
    collector.reset(seed=0)
    collector.step(np.float32([0]))
    ours, theirs = minari.load_dataset("ours-v0"), collector.create_dataset("theirs-v0")
    assert ours.observation_space == collector.observation_space
    assert minari.combine_datasets([theirs, ours], "both-v0").total_steps == 401


@pytest.mark.parametrize("layout", ["joined", "listed"])
def test_done_at_the_greatest_length_is_a_time_limit_in_any_layout(layout):
    own = [
        {"observations": seen, "actions": acted, "dones": np.arange(len(acted)) == len(acted) - 1}
        for seen, acted in zip(*episodes((9, 4, 9)), strict=True)
    ]
    joined = {name: np.concatenate([one[name] for one in own]) for name in own[0]}
    found = Dataset("logs", own if layout == "listed" else [joined]).laid_out()[0]
    assert [bool(one["terminations"][-1]) for one in found] == [False, True, False]
