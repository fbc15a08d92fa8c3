"""Several environments side by side, as one."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tutee.contracts import Array
from tutee.sim.environment import Environment, Step


def shares(total: int, count: int) -> list[int]:
    """``count`` sizes, as even as can be, that add up to ``total``."""
    return [total * (index + 1) // count - total * index // count for index in range(count)]


def spans(sizes: Sequence[int]) -> list[slice]:
    """Consecutive slices of these sizes."""
    return [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]


class Blocks(Environment):
    """Each part holds one block of consecutive rows. The last part describes them all."""

    def __init__(self, parts: Sequence[Any]):
        self.parts, self.blocks = parts, spans([part.size for part in parts])
        self.size, self.spaces, self.graded = self.blocks[-1].stop, parts[-1].spaces, parts[-1].graded

    def each(self) -> Iterator[tuple[Any, slice]]:
        """The parts with their rows, at the present difficulty."""
        for part, rows in zip(self.parts, self.blocks, strict=True):
            part.levels = self.levels
            yield part, rows

    def reset(self, seeds: Sequence[int]) -> Array:
        return np.concatenate([part.reset(seeds[rows]) for part, rows in self.each()])

    def restart(self, rows: Array, seeds: Array | None = None) -> Array:
        return np.concatenate(
            [
                part.restart(
                    rows[(rows >= block.start) & (rows < block.stop)] - block.start,
                    None if seeds is None else seeds[block],
                )
                for part, block in self.each()
            ]
        )

    def step(self, action: Array) -> Step:
        return self.joined([part.step(action[rows]) for part, rows in self.each()])

    def joined(self, steps: Sequence[Step]) -> Step:
        """The parts' steps as one, with zeros where a part did not give a name."""
        *arrays, terms, outcomes = zip(*steps, strict=True)
        return Step._make([*map(np.concatenate, arrays), self._named(terms), self._named(outcomes)])

    def _named(self, named: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
        joined: dict[str, Array] = {}
        for one, rows in zip(named, self.blocks, strict=True):
            for name, values in one.items():
                joined.setdefault(name, np.zeros((self.size, *values.shape[1:]), values.dtype))[rows] = values
        return joined

    def close(self) -> None:
        for part in self.parts:
            part.close()
