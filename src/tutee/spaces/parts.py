"""One named leaf of an observation or of an action."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from tutee.arrays import Array, Raw
from tutee.errors import InputError

PRIVILEGED = "privileged"
SMALLEST_IMAGE = 16
"""Pixels along each side. A smaller grid of bytes is more likely a board or a map, and counts as a vector."""


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """A vector, a uint8 ``image``, or one of some ``choices`` counted from ``first``. ``path`` holds its keys."""

    path: tuple[str, ...]
    shape: tuple[int, ...] = ()
    choices: int = 0
    first: int = 0
    image: bool = False

    @classmethod
    def holding(cls, path: tuple[str, ...], shape: Sequence[int], dtype: object) -> "Part":
        """The part for arrays of this shape and type."""
        is_large = any(min(pair) >= SMALLEST_IMAGE for pair in itertools.pairwise(shape))
        return cls(path, tuple(map(int, shape)), image=bool(dtype == np.uint8 and len(shape) <= 4 and is_large))

    @property
    def size(self) -> int:
        """How many numbers it has when it is flattened. A choice is a one-hot row."""
        return self.choices or math.prod(self.shape)

    @property
    def name(self) -> str:
        return ".".join(self.path) or "observation"

    @property
    def is_privileged(self) -> bool:
        return any(str(key).startswith(PRIVILEGED) for key in self.path)

    def pick(self, raw: Raw) -> Array:
        """This part of a dictionary of parts."""
        for key in self.path:
            if not isinstance(raw, Mapping) or key not in raw:
                found = (
                    f", only {', '.join(map(repr, raw))}"
                    if isinstance(raw, Mapping)
                    else "; give a dictionary of parts"
                )
                raise InputError(f"There is no entry {self.name!r}{found}.")
            raw = raw[key]
        return np.asarray(raw)

    def checked(self, value: Array) -> Array:
        """One value or a batch: an image as it is, and anything else as flat rows."""
        batch = value.ndim - len(self.shape)
        if batch < 0 or value.shape[batch:] != self.shape:
            remedy = " Crop and scale it, and put its axes in that order." * self.image
            raise InputError(
                f"{self.name} has shape {value.shape}; expected {self.shape}, or a batch of those.{remedy}"
            )
        if self.image:
            if value.dtype != np.uint8:
                raise InputError(f"{self.name} holds {value.dtype}; expected uint8, from 0 to 255. Convert it.")
            return value
        if not self.choices:
            return value.reshape(*value.shape[:batch], self.size)
        one_hot: Array = value[..., None] == np.arange(self.first, self.first + self.choices)
        if not one_hot.any(axis=-1).all():
            raise InputError(
                f"{self.name} must be a whole number from {self.first} to {self.first + self.choices - 1}."
            )
        return one_hot


def nested(leaves: Sequence[tuple[tuple[str, ...], Raw]], branch: Callable[[dict[str, Any]], Raw] = dict) -> Raw:
    """Dictionaries that hold each leaf at its path; or the one leaf, if its path is empty."""
    if not leaves[0][0]:
        return leaves[0][1]
    keys = dict.fromkeys(path[0] for path, _ in leaves)
    return branch({key: nested([(path[1:], x) for path, x in leaves if path[0] == key], branch) for key in keys})
