import jax
import numpy as np
import pytest

from tutee.data.episodes import conform
from tutee.policy.reader import Reader
from tutee.rl.collect import Rollout
from tutee.rl.replay import Buffer, SumTree
from tutee.spaces import Actions, Observation, Observations, Part, Spaces

SPACES = Spaces(Observations((Part((), (1,)),)), Actions.box([0.0], [10.0]))
READ = [Reader(SPACES.observations, SPACES.observations)], SPACES.actions


def demos(count=5, length=20):
    """Observations count down from −1, so that each row names itself."""
    episodes = [
        {
            "observations": -np.arange(1.0, length + 2)[:, None] - 100 * index,
            "actions": np.full((length, 1), 7.5),
            "rewards": np.arange(length) == length - 1,
            "terminations": np.arange(length) == length - 1,
        }
        for index in range(count)
    ]
    return conform(episodes, SPACES, "toy")


def rollout(first, steps=5, width=2, rng=None):
    """Environment e sees 10,000·e + t, and is paid t. With a generator, episodes end and rows are lost at random."""
    time = np.arange(first, first + steps)[:, None] + np.zeros(width)
    seen = (time + 10_000 * np.arange(width))[..., None]
    terminated, truncated, lost = rng.random((3, steps, width)) < 0.1 if rng else np.zeros((3, steps, width), bool)
    return Rollout((Observation(seen),), 0 * seen, time, terminated, truncated, (Observation(seen + 1),), ~lost)


@pytest.mark.parametrize("size", [1, 7, 1024, 1025, 70_001])
def test_the_tree_agrees_with_a_running_sum(size):
    rng, tree, masses = np.random.default_rng(size), SumTree(size), np.zeros(size)
    for _ in range(20):
        leaves = rng.integers(size, size=300)
        tree.set(leaves, np.sin(leaves) ** 2 * rng.integers(1, 9) * (leaves % 3 != 1) + (leaves == leaves[0]))
        masses[leaves] = tree.masses[leaves]
        shares = rng.random(200)
        assert (tree.find(shares) == np.searchsorted(np.cumsum(masses), shares * masses.sum(), "right")).all()
        assert masses[tree.find(np.array([0.0, 1.0]))].all()


def test_rows_are_drawn_in_proportion_to_priority_and_weighted_back():
    buffer, rng = Buffer(*READ, demos(), 100_000), np.random.default_rng(0)
    buffer.add(rollout(0, 50), True)
    priorities = rng.uniform(0.2, 3, 200)
    buffer.reprioritise(np.arange(200), priorities, buffer.added)
    places = buffer.draw(rng, (4000, 64), "priority")
    expected = priorities / priorities.sum() * places.size
    assert (np.abs(np.bincount(places.ravel()) - expected) < 4.5 * np.sqrt(expected)).all()
    weights = buffer.batch(places[0], 0.9, prioritised=True).weight
    np.testing.assert_allclose(weights * priorities[places[0]], priorities[places[0]].min(), rtol=1e-6)
    buffer.add(rollout(50), True)
    assert (buffer.tree.masses[200:210] == priorities.max()).all()


def test_demonstrations_outlive_the_ring_unless_they_may_be_evicted():
    kept, evicting = Buffer(*READ, demos(), 1000), Buffer(*READ, demos(), 1000, keep=False)
    before, rng = kept.rows[:100].copy(), np.random.default_rng(0)
    for first in range(0, 2500, 5):
        for buffer in (kept, evicting):
            buffer.add(rollout(first), False)
            batch = buffer.batch(buffer.draw(rng, (64,), "half"), 0.9)
            assert (batch.demonstrated == (batch.observation[0].vectors[:, 0] < 0)).all()
            assert batch.demonstrated.mean() == 0.5 * (buffer.observations[0] < 0).any()
    assert kept.size == 1000 and (kept.rows[:100] == before).all() and (before[:, 1] == 0.5).all()
    assert sorted(kept.observations[0][100:, 0] % 10_000) == sorted(2 * list(range(2050, 2500)))
    assert (evicting.observations[0] >= 0).all()


def test_many_demonstrations_leave_room_to_learn():
    buffer = Buffer(*READ, demos(), 40)
    buffer.add(rollout(0, 10), False)
    assert buffer.size == 120 and (buffer.observations[0][:100] < 0).all()


def test_a_replaced_row_keeps_its_own_priority():
    buffer = Buffer(*READ, None, 40)
    buffer.add(rollout(0, 20), True)
    buffer.add(rollout(20), True)
    buffer.reprioritise(np.arange(40), np.full(40, 0.25), drawn_at=40)
    assert buffer.tree.masses.tolist() == [1] * 10 + [0.25] * 30


@pytest.mark.parametrize("lookahead", [1, 4])
def test_returns_stop_at_endings_gaps_and_the_newest_row(lookahead):
    buffer, rng = Buffer(*READ, None, 120), np.random.default_rng(1)
    parts = [rollout(first, rng=rng) for first in range(0, 200, 5)]
    for part in parts:
        buffer.add(part, False)
    whole, batch = (
        jax.tree.map(lambda *each: np.concatenate(each), *parts),
        buffer.batch(np.arange(120), 0.5, lookahead),
    )
    for seen, reward, discount, final in zip(
        batch.observation[0].vectors, *batch[2:4], batch.final[0].vectors, strict=True
    ):
        column, start = divmod(int(seen[0]), 10_000)
        end = start
        while end - start + 1 < lookahead and end < 199 and whole.valid[end + 1, column]:
            if whole.terminated[end, column] or whole.truncated[end, column]:
                break
            end += 1
        assert reward == sum(0.5 ** (time - start) * time for time in range(start, end + 1))
        assert discount == 0.5 ** (end - start + 1) * (not whole.terminated[end, column])
        assert final[0] == 10_000 * column + end + 1
