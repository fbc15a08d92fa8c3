"""Every demonstrated step as a network's inputs, for drawing batches from. Frames need not fit in memory."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tutee.arrays import Array
from tutee.data.episodes import Demonstrations, Episode
from tutee.data.frames import blocks
from tutee.errors import InputError, RunError
from tutee.policy.reader import Reader
from tutee.spaces import Observation, Observations

MOST_BYTES_IN_MEMORY = 2**28
"""Beyond this, frames go to a temporary file. It is read and not mapped, so it never counts as the process's memory."""
CORRECTED_SHARE = 0.3
"""The least share of a batch that comes from take-overs, which are few and lie just where the policy fails."""


class Steps:
    """The episodes end to end, as ``reader`` gives them. Each frame is kept once, at the size that it is learned at.

    Attributes:
        vectors: the inputs that are no images, with their history; (steps, reader.width).
        actions: physical.
        first, last: for each step, the rows at which its episode begins and ends.
        imitated: whether each step's action is one to copy.
    """

    def __init__(self, demos: Demonstrations, reader: Reader, threads: int):
        given, lengths = demos.spaces.observations, np.array([len(one.actions) for one in demos.episodes])
        self.actions = np.concatenate([one.actions for one in demos.episodes])
        self.first, self.last = (np.repeat(x, lengths) for x in (lengths.cumsum() - lengths, lengths.cumsum() - 1))
        self.imitated = np.concatenate([one.imitated for one in demos.episodes])
        if not self.imitated.any():
            raise InputError(f"In {demos.name}, a policy took every step, so there is nothing to copy. Add take-overs.")
        self._is_correction = self.imitated & np.repeat([x.interventions is not None for x in demos.episodes], lengths)
        numbers = Reader(given, Observations(tuple(reader.seen.columns)), reader.history)
        self.vectors = np.concatenate([numbers.episode(one.pairs[0]).vectors for one in demos.episodes])
        self._history, self._camera = (
            reader.history,
            Reader(given, Observations(reader.seen.images), 1, reader.resolution),
        )
        self._record = np.dtype([(str(place), np.uint8, shape) for place, shape in enumerate(self._camera.images)])
        self._file = tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY, buffering=0)  # noqa: SIM115
        if reader.images:
            self._store(demos.episodes, threads)

    def _store(self, episodes: Sequence[Episode], threads: int) -> None:
        pool = ThreadPoolExecutor(threads)
        try:
            for records in pool.map(self._shrunk, episodes):
                data = records.view(np.uint8).data
                while data:
                    data = data[self._file.write(data) :]
        except OSError as error:
            raise RunError(
                f"Cannot keep {len(self.actions) * self._record.itemsize / 1e9:.1f} GB of frames in "
                f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a larger disk, or lower the resolution."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)

    def _shrunk(self, episode: Episode) -> Array:
        records, start = np.empty(len(episode.actions), self._record), 0
        for block in blocks(episode.pairs[0]):
            rows = slice(start, start := start + len(block.vectors))
            for place, frames in enumerate(self._camera.episode(block).images):
                records[str(place)][rows] = frames
        return records

    def draw(self, rng: np.random.Generator, rows: Array, shape: tuple[int, int]) -> Array:
        """Batches of some rows, which lie along the last axis."""
        drawn, corrections = rng.choice(rows, shape), rows[self._is_correction[rows]]
        if len(corrections) and (lacking := CORRECTED_SHARE - len(corrections) / len(rows)) > 0:
            count = round(lacking * shape[1])
            drawn[:, :count] = rng.choice(corrections, (shape[0], count))
        return drawn

    def at(self, rows: Array) -> Observation:
        """The inputs at any array of rows."""
        if not self._camera.images:
            return Observation(self.vectors[rows])
        # The newest frame comes first, and an episode's first stands in for those before it.
        past = np.maximum(rows[..., None] - np.arange(self._history), self.first[rows][..., None])
        records = np.empty(past.shape, self._record)
        for row, room in zip(past.ravel().tolist(), records.reshape(-1, 1).view(np.uint8), strict=True):
            self._file.seek(row * len(room))
            self._file.readinto(room.data)
        shapes = enumerate(self._camera.images)
        images = tuple(records[str(place)].reshape(*rows.shape, -1, *shape[1:]) for place, shape in shapes)
        return Observation(self.vectors[rows], images)

    def close(self) -> None:
        self._file.close()
