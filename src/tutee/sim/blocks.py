"""Several environments side by side, as one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from tutee.arrays import Array, spans
from tutee.sim.environment import Environment, Step
from tutee.spaces import Observation


def shares(total: int, count: int) -> list[int]:
    """``count`` sizes, as even as can be, that add up to ``total``."""
    return [total * (index + 1) // count - total * index // count for index in range(count)]


class Block(Protocol):
    """What :class:`Blocks` needs of a part, which may lie in another process."""

    size: int
    levels: tuple[float, float]

    def reset(self, seeds: Sequence[int]) -> Observation: ...

    def close(self) -> object: ...


B = TypeVar("B", bound=Block)


class Blocks(Environment, Generic[B]):
    """Each part holds one block of consecutive rows. ``typical`` describes them all."""

    def __init__(self, parts: Sequence[B], typical: Environment):
        self.parts, self.blocks = parts, spans([part.size for part in parts])
        self.size, self.spaces, self.graded = self.blocks[-1].stop, typical.spaces, typical.graded
        self.gymnasium_spaces = typical.gymnasium_spaces

    def each(self) -> Iterator[tuple[B, slice]]:
        """The parts with their rows, at the present difficulty."""
        for part, rows in zip(self.parts, self.blocks, strict=True):
            part.levels = self.levels
            yield part, rows

    def reset(self, seeds: Sequence[int]) -> Observation:
        return together([part.reset(seeds[rows]) for part, rows in self.each()])

    def joined(self, steps: Sequence[Step]) -> Step:
        """The parts' steps as one, with zeros where a part did not give a name."""
        observations, finals, *arrays, terms, outcomes = zip(*steps, strict=True)
        seen = together(observations), together(finals)
        return Step._make([*seen, *map(np.concatenate, arrays), self._named(terms), self._named(outcomes)])

    def _named(self, named: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
        joined: dict[str, Array] = {}
        for one, rows in zip(named, self.blocks, strict=True):
            for name, values in one.items():
                joined.setdefault(name, np.zeros((self.size, *values.shape[1:]), values.dtype))[rows] = values
        return joined

    def close(self) -> None:
        for part in self.parts:
            part.close()


def together(observations: Sequence[Observation]) -> Observation:
    """The rows of several, in order. Poses are padded to the longest, since the blocks' models may differ."""
    if observations[0].pose is not None:
        longest = max(one.pose.shape[1] for one in observations)
        padded = [np.pad(one.pose, [(0, 0), (0, longest - one.pose.shape[1])]) for one in observations]
        observations = [one._replace(pose=pose) for one, pose in zip(observations, padded, strict=True)]
    if any(one.exact is not None for one in observations):
        observations = [one._replace(exact=one.vectors) if one.exact is None else one for one in observations]
    return Observation.combine(np.concatenate, observations)
