"""Observations in named parts, of which each consumer takes its own."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import msgspec
import numpy as np
from msgspec.structs import replace

from tutee.arrays import Array, Namespace, Raw, Tensor, spans
from tutee.errors import InputError
from tutee.spaces.parts import PRIVILEGED, Part, nested


class Observation(NamedTuple):
    """A batch of observations. :class:`Observations` says which part lies where.

    Attributes:
        vectors: all the parts but the images, side by side, as the robot senses them; float32, (rows, width).
        images: each image, in uint8, (rows, *shape).
        exact: the vectors without sensor noise; None if there is no noise.
        pose: what a picture of each row needs, if the environment was asked for that.
    """

    vectors: Tensor
    images: tuple[Tensor, ...] = ()
    exact: Tensor = None
    pose: Tensor = None

    @staticmethod
    def combine(function: Callable[[Sequence[Tensor]], Tensor], several: Sequence["Observation"]) -> "Observation":
        """Join several, field by field, with a function such as ``np.stack``."""
        vectors, images, *others = zip(*several, strict=True)
        joined = tuple(map(function, zip(*images, strict=True)))
        return Observation(function(vectors), joined, *(None if x[0] is None else function(x) for x in others))

    def map(self, function: Callable[[Tensor], Tensor]) -> "Observation":
        """Apply a function to each of its arrays."""
        return Observation.combine(lambda one: function(one[0]), [self])

    def at(self, index: Any) -> "Observation":
        """Some rows."""
        return self.map(lambda values: values[index])

    def with_rows(self, rows: Array, other: "Observation") -> "Observation":
        """A copy in which ``rows`` hold all the rows of ``other``."""

        def placed(pair: Sequence[Array]) -> Array:
            values = pair[0].copy()
            values[rows] = pair[1]
            return values

        return Observation.combine(placed, [self, other])


class Observations(msgspec.Struct, frozen=True, dict=True):
    """An observation's parts, in order."""

    parts: tuple[Part, ...]

    @classmethod
    def of(cls, space: gymnasium.Space[Any]) -> "Observations":
        """Describe a Gymnasium space. Keys are sorted, so their order in the space does not matter."""
        return cls(tuple(_parts(space, ())))

    @functools.cached_property
    def size(self) -> int:
        """How many numbers there are in all, pixels included."""
        return sum(part.size for part in self.parts)

    @functools.cached_property
    def images(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.image)

    @functools.cached_property
    def columns(self) -> dict[Part, slice]:
        """Where each part that is no image lies in :attr:`Observation.vectors`."""
        return _spans([part for part in self.parts if not part.image])

    @functools.cached_property
    def width(self) -> int:
        """Of :attr:`Observation.vectors`."""
        return sum(part.size for part in self.columns)

    def for_actor(self) -> "Observations":
        """The parts that a robot will have."""
        parts = tuple(part for part in self.parts if not part.is_privileged)
        if not parts:
            raise InputError(f"Every part of the observation is {PRIVILEGED}, so the actor would see nothing.")
        return Observations(parts)

    def hidden(self) -> "Observations":
        """The same parts, each under the key ``privileged``."""
        return Observations(tuple(replace(part, path=(PRIVILEGED, *part.path)) for part in self.parts))

    def without_images(self) -> "Observations":
        """The same parts, with each image as a vector of its pixels."""
        return Observations(tuple(replace(part, image=False) for part in self.parts))

    def offers(self, wanted: "Observations") -> bool:
        """Whether every wanted part is here, under its name and in its shape. An image can serve as a vector."""
        outlines = {(x.path, x.shape, x.choices, image) for x in self.parts for image in (x.image, False)}
        return all((x.path, x.shape, x.choices, x.image) in outlines for x in wanted.parts)

    def locate(self, wanted: "Observations") -> "Observations":
        """The wanted parts under the names that they have here, where a camera may have made them privileged."""
        return wanted.hidden() if self.offers(wanted.hidden()) else wanted

    def read(self, raw: Raw) -> Observation:
        """Fresh arrays, from one raw observation or a batch."""
        return self._joined([part.checked(part.pick(raw)) for part in self.parts])

    def stack(self, raws: Sequence[Raw]) -> Observation:
        """The same, from a list of raw observations."""
        values = []
        for part in self.parts:
            picked = [part.pick(one) for one in raws] if part.path else raws
            try:
                # An environment may declare bytes, and give them in a wider type.
                stacked = np.array(picked, np.uint8 if part.image else None)
            except ValueError:
                raise InputError(f"{part.name} changes its shape; it must always be {part.shape}.") from None
            values.append(part.checked(stacked))
        return self._joined(values)

    def _joined(self, values: Sequence[Array]) -> Observation:
        if len(values) == 1 and not self.images:
            return Observation(values[0].astype(np.float32))
        pairs = list(zip(self.parts, values, strict=True))
        batches = {part.name: x.shape[: -len(part.shape) if part.image else -1] for part, x in pairs}
        if len(set(batches.values())) > 1:
            raise InputError(f"Every part needs equally many rows, unlike these: {batches}.")
        vectors = [np.zeros((*batches[self.parts[0].name], 0)), *(x for part, x in pairs if not part.image)]
        images = tuple(x.copy() for part, x in pairs if part.image)
        return Observation(np.concatenate(vectors, axis=-1, dtype=np.float32), images)

    def raw(self, observation: Observation) -> Raw:
        """Fresh raw observations, as :attr:`space` describes them."""
        leaves, images = [], iter(observation.images)
        for part in self.parts:
            values = next(images) if part.image else observation.vectors[..., self.columns[part]]
            if not part.image:
                shape = values.shape[:-1] + part.shape
                values = values.argmax(-1) + part.first if part.choices else values.reshape(shape)
            leaves.append((part.path, values.copy()))
        return nested(leaves)

    def flat(self, observation: Observation) -> Array:
        """All the parts in one float32 row each, (rows, size), as an ONNX file takes them."""
        vectors: Array = Selection(self, self.without_images())(observation).vectors
        return vectors

    def split(self, flat: Tensor, xp: Namespace = np) -> Observation:
        """The inverse of :meth:`flat`, except that the images stay float32."""
        if not self.images:
            return Observation(flat)
        spans = _spans(self.parts)
        vectors = xp.concatenate([flat[:, 0:0], *(flat[:, spans[part]] for part in self.columns)], axis=1)
        return Observation(vectors, tuple(flat[:, spans[part]].reshape(-1, *part.shape) for part in self.images))

    @property
    def space(self) -> Any:
        """A Gymnasium space of this layout. Its vectors are unbounded float32 boxes."""

        def own(part: Part) -> gymnasium.Space[Any]:
            if part.choices:
                return gymnasium.spaces.Discrete(part.choices, start=part.first)
            if part.image:
                return gymnasium.spaces.Box(0, 255, part.shape, np.uint8)
            return gymnasium.spaces.Box(-np.inf, np.inf, part.shape)

        return nested([(part.path, own(part)) for part in self.parts], gymnasium.spaces.Dict)

    def name(self, column: int) -> str:
        """What the user calls one column of the vectors."""
        return [f"{part.name}[{inner}]" for part in self.columns for inner in range(part.size)][column]

    def __str__(self) -> str:
        return ", ".join(f"{x.name} {x.choices or x.shape}{' in uint8' * x.image}" for x in self.parts)


class Selection:
    """Takes the ``wanted`` parts, by name, from observations that have the ``given`` ones.

    With ``exact``, it takes them without their sensor noise.
    """

    def __init__(self, given: Observations, wanted: Observations, exact: bool = False):
        columns = {part.path: span for part, span in given.columns.items()}
        images = {part.path: index for index, part in enumerate(given.images)}
        self._exact, self._images = exact, [images[part.path] for part in wanted.images]
        self._pieces: list[slice | int] = []
        """Each is a run of columns, or the index of an image that is wanted as a vector."""
        for part in wanted.columns:
            piece, last = columns.get(part.path) or images[part.path], self._pieces[-1:]
            if isinstance(piece, slice) and last and isinstance(last[0], slice) and last[0].stop == piece.start:
                self._pieces[-1] = slice(last[0].start, piece.stop)
            else:
                self._pieces.append(piece)

    def __call__(self, observation: Observation, xp: Namespace = np) -> Observation:
        vectors = observation.exact if self._exact and observation.exact is not None else observation.vectors
        taken = [
            vectors[..., piece]
            if isinstance(piece, slice)
            else observation.images[piece].reshape(*vectors.shape[:-1], -1).astype(np.float32)
            for piece in self._pieces or [slice(0)]
        ]
        images = tuple([observation.images[index] for index in self._images])
        return Observation(taken[0] if len(taken) == 1 else xp.concatenate(taken, axis=-1), images)


def _spans(parts: Iterable[Part]) -> dict[Part, slice]:
    parts = list(parts)
    return dict(zip(parts, spans(part.size for part in parts), strict=True))


def _parts(space: gymnasium.Space[Any], path: tuple[str, ...]) -> Iterator[Part]:
    kinds = gymnasium.spaces
    if isinstance(space, kinds.Dict):
        for key in sorted(space.keys()):
            yield from _parts(space[key], (*path, key))
    elif isinstance(space, kinds.Discrete):
        yield Part(path, choices=int(space.n), first=int(space.start))
    elif isinstance(space, kinds.Box | kinds.MultiBinary | kinds.MultiDiscrete):
        # Bytes that stay far below 255 are a map's codes or a mask, and no brightness.
        is_bright = isinstance(space, kinds.Box) and np.max(space.high, initial=0) > 127
        yield Part.holding(path, space.shape, space.dtype if is_bright else None)
    else:
        raise InputError(
            f"{Part(path).name} is a {type(space).__name__} space. Observations must be Box, Discrete or a Dict "
            "of those: convert it with a wrapper such as gymnasium.wrappers.FlattenObservation."
        )
