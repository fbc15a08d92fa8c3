"""A camera's frames that stay in their file until they are needed."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tutee.arrays import Array
from tutee.spaces import Observation

BLOCK_BYTES = 2**23
"""About how much of each camera's frames is decoded at once."""


@dataclass(frozen=True, eq=False)
class StoredFrames:
    """Stands for a uint8 array, (steps, *frame). Taking some rows reads nothing; ``np.asarray`` and iteration do.

    Attributes:
        read: gives the frames at some places in the file, one by one.
        places: where each step's frame lies, in whatever way ``read`` counts.
        checksums: of each frame as it is stored, so that none has to be decoded to be recognised.
    """

    read: Callable[[Array], Iterator[Array]]
    places: Array
    checksums: Array
    frame: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.frame

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Array]:
        return self.read(self.places)

    def __getitem__(self, rows: int | slice | Sequence[int] | Array) -> "StoredFrames | Array":
        if isinstance(rows, int | np.integer):
            return next(self.read(self.places[[rows]]))
        return replace(self, places=self.places[rows], checksums=self.checksums[rows])

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return np.fromiter(self, np.dtype((np.uint8, self.frame)), len(self))

    def reshape(self, *shape: int) -> Array:
        return np.asarray(self).reshape(shape)


def blocks(observation: Observation) -> Iterator[Observation]:
    """The rows of one episode as arrays, so few at a time that their frames take little memory."""
    stored = [int(np.prod(one.frame)) for one in observation.images if isinstance(one, StoredFrames)]
    if not stored:
        yield observation
        return
    size, streams = max(BLOCK_BYTES // max(stored), 1), [iter(one) for one in observation.images]
    for start in range(0, len(observation.vectors), size):
        images = tuple(np.array(list(itertools.islice(one, size))) for one in streams)
        yield Observation(observation.vectors[start : start + size], images)
