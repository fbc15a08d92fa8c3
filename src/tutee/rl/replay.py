"""The replay buffer: demonstrations first, then a ring of the learner's own steps, drawn in one of three ways.

It lives in NumPy, outside compiled code, so that neither compilation nor an update depends on its size.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import psutil

from tutee.arrays import Array, spans
from tutee.data.episodes import Demonstrations
from tutee.errors import InputError
from tutee.policy.reader import Reader
from tutee.rl.collect import Rollout
from tutee.rl.sac_settings import Sampling
from tutee.spaces import Actions, Observation

MOST_ROOTS = 1024


class SumTree:
    """Draws leaves in proportion to their masses: binary trees, whose roots are searched by running sum."""

    def __init__(self, size: int):
        depth = ((size - 1) // MOST_ROOTS).bit_length()
        roots = -(-size // 2**depth)
        self._levels = [np.zeros(roots << level) for level in range(depth + 1)]
        self.masses = self._levels[-1]

    def set(self, leaves: Array, masses: Array | float) -> None:
        # Parents are summed afresh, so that a repeated leaf does no harm and rounding cannot build up.
        self.masses[leaves] = masses
        for children, parents in zip(self._levels[:0:-1], self._levels[-2::-1], strict=True):
            left, leaves = leaves & ~1, leaves >> 1
            parents[leaves] = children[left] + children[left + 1]

    def find(self, shares: Array) -> Array:
        """The leaf at each share, in [0, 1], of the whole mass; never one without mass."""
        ends = np.cumsum(self._levels[0])
        remaining = np.minimum(shares * ends[-1], np.nextafter(ends[-1], 0))
        nodes: Array = np.searchsorted(ends, remaining, "right")
        remaining -= ends[nodes] - self._levels[0][nodes]
        for level in self._levels[1:]:
            nodes *= 2
            left = level[nodes]
            right = (remaining >= left) & (level[nodes + 1] > 0) | (left == 0)
            remaining -= left * right
            nodes += right
        return nodes


class Batch(NamedTuple):
    """Transitions: each reader's inputs, unit actions, and the return up to ``final``, whose value counts
    ``discount``.
    """

    observation: tuple[Observation, ...]
    action: Array
    reward: Array
    discount: Array
    final: tuple[Observation, ...]
    demonstrated: Array
    weight: Array


class Stored(NamedTuple):
    """The filled part of a buffer, for a checkpoint."""

    rows: Array
    successors: Array
    priorities: Array
    latest: Array
    added: int
    highest: float
    images: tuple[Array, ...]


class Buffer:
    """Rows of (inputs, action, next inputs, reward, 1 − terminated), each linked to the next step of its episode.

    The inputs are those of every reader, side by side. Their images lie apart, in uint8.

    With ``keep``, the ring skips the demonstrations. They never take more than half of ``capacity`` from the ring.
    """

    def __init__(
        self,
        readers: Sequence[Reader],
        actions: Actions,
        demos: Demonstrations | None,
        capacity: int,
        keep: bool = True,
    ):
        self._seen, self._acted = sum(reader.width for reader in readers), actions.size
        columns, images = spans([reader.width for reader in readers]), spans([len(reader.images) for reader in readers])
        self._spans = list(zip(columns, images, strict=True))
        self.demos = demos.steps if demos else 0
        self.capacity = max(capacity, self.demos + capacity // 2)
        self._fixed = self.demos if keep else 0
        shape = self.capacity, 2 * self._seen + self._acted + 2
        pictures = [(2, self.capacity, *one) for reader in readers for one in reader.images]
        # A checkpoint is built in memory, beside the buffer.
        if (needed := 3 * (4 * math.prod(shape) + sum(map(math.prod, pictures)))) > psutil.virtual_memory().total:
            raise InputError(
                f"A buffer of {shape[0]:,} rows and its checkpoint need {needed / 1e9:.1f} GB, which is more memory "
                "than this machine has. Lower --buffer."
            )
        self.rows = np.zeros(shape, np.float32)
        self._images = [np.zeros(one, np.uint8) for one in pictures]
        """Each has the images before the steps, and then those after them."""
        self.successors = np.full(self.capacity, -1, np.int32)
        self.tree = SumTree(self.capacity)
        self.added, self.highest = 0, 1.0
        self._latest = np.zeros(0, np.int32)
        """Each environment's last row, while its episode goes on."""
        # The last entry stands for every row after the demonstrations.
        self._imitated = np.concatenate([*(one.imitated for one in (demos.episodes if demos else ())), [False]])
        for observations, taken, rewards, terminated, *_ in demos.episodes if demos else ():
            assert rewards is not None
            places, seen = np.arange(self.added, self.added + len(taken)), [x.episode(observations) for x in readers]
            before, after = ([one.at(span) for one in seen] for span in (slice(-1), slice(1, None)))
            self._write(places, before, actions.unit(taken), after, rewards, (places < places[-1]) | (not terminated))
            self.successors[places[:-1]] = places[1:]
            self.added += len(places)
        self.tree.set(np.arange(self.demos), 1.0)

    @property
    def size(self) -> int:
        return min(self.added, self.capacity)

    @property
    def observations(self) -> list[Array]:
        """Each reader's vectors."""
        return [self.rows[: self.size, columns] for columns, _ in self._spans]

    def _write(
        self, places: Array, before: Sequence[Observation], action: Array, after: Sequence[Observation], *ending: Array
    ) -> None:
        self.rows[places] = np.column_stack(
            [*(x.vectors for x in before), action, *(x.vectors for x in after), *ending]
        )
        for side, own in enumerate((before, after)):
            for kept, new in zip(self._images, (image for one in own for image in one.images), strict=True):
                kept[side, places] = new

    def _inputs(self, vectors: Array, side: int, places: Array) -> tuple[Observation, ...]:
        images = tuple(kept[side].take(places, axis=0) for kept in self._images)
        return tuple(Observation(vectors[..., columns], images[own]) for columns, own in self._spans)

    def add(self, rollout: Rollout, prioritised: bool) -> None:
        """Store a rollout's valid steps, at the highest priority so far."""
        if not len(self._latest):
            self._latest = np.full(rollout.valid.shape[1], -1, np.int32)
        valid = rollout.valid
        fresh = self._places(self.added, self.added + int(valid.sum()))
        before, after = ([one.at(valid) for one in own] for own in (rollout.observation, rollout.final))
        self._write(fresh, before, rollout.action[valid], after, rollout.reward[valid], ~rollout.terminated[valid])
        places = np.full(valid.shape, -1, np.int32)
        places[valid] = fresh
        going = np.vstack([self._latest, np.where(rollout.terminated | rollout.truncated, -1, places)])
        self.successors[fresh] = -1
        self.successors[going[:-1][going[:-1] >= 0]] = places[going[:-1] >= 0]
        self._latest, self.added = going[-1], self.added + len(fresh)
        if prioritised:
            self.tree.set(fresh, self.highest)

    def break_episodes(self) -> None:
        """The next rollout does not continue the last."""
        self._latest[:] = -1

    def _places(self, start: int, stop: int) -> Array:
        return self._fixed + (np.arange(start, stop) - self._fixed) % (self.capacity - self._fixed)

    @property
    def _evicted(self) -> int:
        return 0 if self._fixed else min(max(self.added - self.capacity, 0), self.demos)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], sampling: Sampling) -> Array:
        """The places of batches, which lie along the last axis."""
        if sampling == "priority":
            return self.tree.find((np.arange(shape[-1]) + rng.random(shape)) / shape[-1])
        kept = self.demos - self._evicted
        if sampling == "uniform" or kept in (0, self.size):
            return rng.integers(self.size, size=shape)
        places = (self.demos + rng.integers(self.size - kept, size=shape)) % self.capacity
        places[..., ::2] = rng.integers(self._evicted, self.demos, places[..., ::2].shape)
        return places

    def batch(self, places: Array, discount: float, lookahead: int = 1, prioritised: bool = False) -> Batch:
        """Transitions of up to ``lookahead`` steps. Weights undo the bias of a ``prioritised`` draw."""
        rows, last = self.rows.take(places, axis=0), places
        reward, later = rows[..., -2], discount * rows[..., -1]
        for _ in range(lookahead - 1):
            following = self.successors[last]
            goes_on = following >= 0
            last = np.where(goes_on, following, last)
            reward = reward + later * goes_on * self.rows[last, -2]
            later = np.where(goes_on, later * discount * self.rows[last, -1], later)
        acted = self._seen + self._acted
        final = (self.rows.take(last, axis=0) if lookahead > 1 else rows)[..., acted:-2]
        weight = np.ones(places.shape, np.float32)
        if prioritised:
            priorities = self.tree.masses[places]
            weight[:] = priorities.min(axis=-1, keepdims=True) / priorities
        before, after = self._inputs(rows, 0, places), self._inputs(final, 1, last)
        return Batch(before, rows[..., self._seen : acted], reward, later, after, self.demonstrated(places), weight)

    def pays_to_survive(self, places: Array) -> bool:
        """Whether, among some rows, episodes come to ends of their own, and a step earns more than nothing."""
        rewards, goes_on = self.rows[places.ravel(), -2:].T
        return bool(rewards.mean() > 0 and not goes_on.all())

    def finals(self, places: Array) -> Array:
        """The vectors after the steps at some places."""
        return np.asarray(self.rows[places, self._seen + self._acted : -2])

    def demonstrated(self, places: Array) -> Array:
        """Whether a teacher chose each row's action. Those of a policy that was corrected are only experience."""
        return np.asarray((places >= self._evicted) & self._imitated.take(places, mode="clip"))

    def reprioritise(self, places: Array, priorities: Array, drawn_at: int) -> None:
        """Set the priorities of rows that were drawn when ``added`` was ``drawn_at``, unless replaced since."""
        self.highest = max(self.highest, float(priorities.max()))
        replaced = self._places(drawn_at, self.added)
        # Of repeated leaves the last counts.
        self.tree.set(np.append(places, replaced), np.append(priorities, self.tree.masses[replaced]))

    def stored(self) -> Stored:
        """Views, not copies: they change with the buffer."""
        rows, successors, masses = (values[: self.size] for values in (self.rows, self.successors, self.tree.masses))
        return Stored(
            rows,
            successors,
            masses,
            self._latest,
            self.added,
            self.highest,
            tuple(kept[:, : self.size] for kept in self._images),
        )

    def restore(self, stored: Stored) -> None:
        self._latest, self.added, self.highest = stored.latest, stored.added, stored.highest
        self.rows[: self.size], self.successors[: self.size] = stored.rows, stored.successors
        for kept, saved in zip(self._images, stored.images, strict=True):
            kept[:, : self.size] = saved
        self.tree.set(np.arange(self.size), stored.priorities)
