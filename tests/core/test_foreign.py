"""Environments as other people write them."""

import random
import sys
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import toys
from gymnasium import wrappers
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv
from toys import QUIET, SMALL, flags

import tutee

BRIEF = SMALL | QUIET | {"steps": 64}


class Walk(toys.Toy):
    """Pays 1 a step, and ends when its own count reaches 7."""

    def see(self):
        return np.float32([self.count])

    def end(self):
        return self.count >= 7, False


def one_object():
    only = Walk()
    return lambda: only


def one_object_in_new_wrappers():
    only = Walk()
    return lambda: wrappers.TimeLimit(only, 50)


def one_simulator_behind_many_objects():
    simulator = {}
    count = property(lambda _: simulator["count"], lambda _, value: simulator.update(count=value))
    return type("Remote", (Walk,), {"count": count})


@pytest.mark.parametrize("maker", [one_object, one_object_in_new_wrappers, one_simulator_behind_many_objects])
def test_copies_that_share_their_state_are_used_one_at_a_time(maker):
    with pytest.warns(UserWarning, match="share one state"):
        run = tutee.train(maker(), **BRIEF)
    assert run.evaluation.samples["return"].tolist() == [7] * 8
    assert run.metrics[-1]["return"] == 7


def test_a_vector_of_one_object_is_refused():
    with pytest.raises(tutee.InputError, match="one and the same"):
        tutee.train(lambda: SyncVectorEnv([one_object()] * 4), **BRIEF)


class Whitened(gymnasium.ObservationWrapper):
    """A running mean under a name of its author's choosing."""

    centre = 0.0

    def observation(self, observation):
        self.centre += 0.1 * (observation - self.centre)
        return observation - self.centre


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: wrappers.ClipAction(wrappers.NormalizeObservation(Walk())), "NormalizeObservation"),
        (lambda: wrappers.NormalizeReward(Walk()), "NormalizeReward"),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([Walk] * 2)), "NormalizeObservation"),
        (lambda: SyncVectorEnv([lambda: wrappers.NormalizeObservation(Walk())] * 2), "NormalizeObservation"),
        (lambda: wrappers.TimeLimit(Whitened(Walk()), 9), "Whitened"),
    ],
)
def test_a_wrapper_with_running_statistics_is_named(make, name):
    with pytest.raises(tutee.InputError, match=f"wrapper {name} "):
        tutee.train(make, **BRIEF)


def test_wrappers_with_no_statistics_pass():
    run = tutee.train(
        lambda: wrappers.FrameStackObservation(wrappers.TimeAwareObservation(wrappers.TimeLimit(Walk(), 5)), 2), **BRIEF
    )
    assert run.evaluation.metrics["return"].mean == 5


SPAWNED = """
import gymnasium, numpy as np

class Tank(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        import prices
        return np.zeros(1, np.float32), prices.WATER, True, False, {}

def make():
    return gymnasium.vector.AsyncVectorEnv([Tank] * 2, context="spawn")
"""


def test_a_files_classes_and_neighbours_are_found_later_and_by_other_processes(spawn):
    Path("lab").mkdir()
    Path("lab/tank.py").write_text(SPAWNED)
    Path("lab/prices.py").write_text("WATER = 3.0")
    process = spawn("train", "lab/tank.py:make", *flags(SMALL), "--steps", 64, "--no-report", "--out", "run")
    assert process.wait() == 0, process.stderr.read()
    assert tutee.Run("run").evaluation.metrics["return"].mean == 3


def test_a_file_that_is_named_like_a_library_does_not_replace_it():
    Path("random.py").write_text("from toys import Endless")
    assert tutee.train("random.py:Endless", **BRIEF).evaluation.metrics["return"].mean == 5
    assert sys.modules["random"] is random


@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_rewards_and_flags_may_come_in_arrays_of_one(shape):
    class Boxed(Walk):
        def step(self, action):
            seen, reward, terminated, _, info = super().step(action)
            # One step in three gives a plain number.
            return seen, np.full(shape, reward) if self.count % 3 else reward, np.full(shape, terminated), 0, info

    assert tutee.train(Boxed, **BRIEF).evaluation.metrics["return"].mean == 7


class NoSeed(Walk):
    def reset(self):
        return super().reset()


class BareReset(Walk):
    def reset(self, **arguments):
        return super().reset(**arguments)[0]


class FourValues(Walk):
    def step(self, action):
        return np.delete(np.array(super().step(action), object), 3).tolist()


@pytest.mark.parametrize("kind", [NoSeed, BareReset, FourValues])
@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: wrappers.TimeLimit(one, 5)])
def test_the_old_interface_is_answered_with_the_expected_signatures(kind, wrap):
    with pytest.raises(tutee.InputError, match=rf"^{kind.__name__}\..*terminated, truncated, info\)\.$"):
        tutee.train(lambda: wrap(kind()), **BRIEF)


def telling(key):
    class Telling(toys.FarFromZero):
        def step(self, action):
            return *super().step(action)[:4], {key: self.offset > 0}

        def pay(self, action):
            return float(self.offset > 0)

    return Telling


@pytest.mark.parametrize(
    "make",
    [
        telling("success"),
        lambda: SyncVectorEnv([telling("success")] * 4),
        lambda: wrappers.vector.DictInfoToList(SyncVectorEnv([telling("is_success")] * 4)),
        lambda: wrappers.vector.DictInfoToList(SyncVectorEnv([telling("is_success")] * 4, autoreset_mode="SameStep")),
    ],
)
def test_success_is_read_under_either_name_and_in_either_form(make):
    samples = tutee.train(make, **BRIEF).evaluation.samples
    assert samples["success"].tolist() == (samples["return"] == 1).tolist() and 0 < samples["success"].sum() < 8


def test_an_id_names_the_package_that_registers_it(monkeypatch):
    Path("gym_tanks.py").write_text("import gymnasium\ngymnasium.register('gym_tanks/Tank-v0', 'toys:Endless')")
    monkeypatch.syspath_prepend(Path.cwd())
    assert tutee.train("gym_tanks/Tank-v0", **BRIEF).evaluation.metrics["return"].mean == 5


class Careless(toys.Endless):
    """Draws on every stream but the one that it is given."""

    def __init__(self):
        self.rng, self.built = np.random.default_rng(), np.random.normal()  # noqa: NPY002

    def see(self):
        return np.float32([np.random.normal() + random.random() + self.rng.normal() + self.built])  # noqa: NPY002

    def pay(self, action):
        return float(action[0] * self.action_space.sample()[0])


def test_the_seed_reaches_every_stream_and_leaves_the_callers_alone():
    before = random.getstate()
    first, again, other = (tutee.train(Careless, seed=seed, **BRIEF) for seed in (1, 1, 2))
    assert first.folder.model_file.read_bytes() == again.folder.model_file.read_bytes()
    assert first.evaluation.metrics == again.evaluation.metrics != other.evaluation.metrics
    assert random.getstate() == before


@pytest.mark.parametrize("limit", [0.1, 0.3, 1e-3, 7.7])
def test_actions_stay_inside_a_box_of_doubles(limit):
    fine = type("Fine", (toys.Endless,), {"action_space": Box(-limit, limit, (1,), np.float64)})
    # The toy asserts that its space holds each action, and this much noise reaches both limits.
    assert tutee.train(fine, exploration=50, **BRIEF).evaluation.metrics["length"].mean == 5


def test_the_largest_floats_are_no_limits():
    huge = float(np.finfo(np.float32).max)
    with pytest.raises(tutee.InputError, match="real, finite limits"):
        tutee.train(type("Vast", (toys.Endless,), {"action_space": Box(-huge, huge, (1,))}), **BRIEF)


def test_our_vector_takes_a_time_limit_for_every_variant():
    many = gymnasium.make_vec("tutee/Toss-v0", 2, max_episode_steps=3, multitask="object=ball,cube")
    many.reset(seed=0)
    assert [many.step(np.zeros((2, 5)))[3].tolist() for _ in range(3)] == [[False] * 2] * 2 + [[True] * 2]


@pytest.mark.parametrize("name", ["tutee/Reach-v0", "tutee/Navigate-v0"])
def test_our_vector_resets_only_the_masked_rows(name):
    many = gymnasium.make_vec(name, 3)
    many.reset(seed=0)
    many.action_space.seed(0)
    for _ in range(3):
        before = many.step(many.action_space.sample())[0]
    after = many.reset(options={"reset_mask": np.array([False, True, False])})[0]
    rows = zip(*(gymnasium.vector.utils.iterate(many.observation_space, one) for one in (before, after)), strict=True)
    flat = lambda row: gymnasium.spaces.flatten(many.single_observation_space, row)  # noqa: E731
    assert [np.array_equal(flat(old), flat(new)) for old, new in rows] == [True, False, True]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_collects_our_infos(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("root").resolve()))
    collector = minari.DataCollector(gymnasium.make("tutee/Toss-v0"), record_infos=True)
    collector.reset(seed=0)
    while not any(collector.step(np.zeros(5, np.float32))[2:4]):
        pass
    (episode,) = collector.create_dataset("toss-v0")
    assert len(episode.infos["is_success"]) == len(episode) + 1
