"""Actions: numbers within limits, choices, or a dictionary of both."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import msgspec
import numpy as np
from numpy.typing import ArrayLike

from tutee.arrays import Array, Namespace, Raw, Tensor, spans
from tutee.errors import InputError
from tutee.spaces.parts import Part, nested

UNBOUNDED = 1e10
"""A limit of this size stands for none, as MuJoCo's largest value and float32's do."""


class Stretch(NamedTuple):
    """Neighbouring columns that each have so many ``choices``, or 0 for numbers; and a network's outputs for them."""

    choices: int
    columns: slice
    outputs: slice


class Actions(msgspec.Struct, frozen=True, dict=True):
    """The actions of a task. Make them with :meth:`box`, or with :meth:`of` from a Gymnasium space.

    An action has three forms. A *raw* one is as the task's space describes it. A *physical* one is a flat row of the
    same numbers. In a *unit* one, which learners use, each number is scaled to [−1, 1] and each choice counts from 0.

    Attributes:
        low, high: each column's limits.
        choices: for each column, how many whole numbers it may be; or 0, if it is continuous.
        parts: the raw action's leaves, whose numbers fill the columns in order.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    choices: tuple[int, ...]
    parts: tuple[Part, ...]
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()

    @classmethod
    def box(
        cls, low: ArrayLike, high: ArrayLike, names: tuple[str, ...] = (), units: tuple[str, ...] = ()
    ) -> "Actions":
        """Continuous actions between finite limits. Their ``names`` and ``units`` go into the ONNX file's metadata."""
        with np.errstate(over="ignore"):
            low, high = np.broadcast_arrays(np.asarray(low, np.float32), np.asarray(high, np.float32))
        for what, given in (("names", names), ("units", units)):
            if len(given) not in (0, low.size):
                raise InputError(f"There are {low.size} actions, but {len(given)} {what}.")
        for index, (bottom, top) in enumerate(zip(low.flat, high.flat, strict=True)):
            if not -UNBOUNDED < bottom < top < UNBOUNDED:
                name = f" ({names[index]})" if names else ""
                raise InputError(
                    f"Action {index}{name} has the range [{bottom:g}, {top:g}]. Give it real, finite limits with "
                    "low < high: the Box's bounds, or the actuator's ctrlrange in MJCF."
                )
        limits = tuple(low.ravel().tolist()), tuple(high.ravel().tolist())
        return cls(*limits, (0,) * low.size, (Part((), low.shape),), tuple(names), tuple(units))

    @classmethod
    def of(cls, space: gymnasium.Space[Any]) -> "Actions":
        """Describe a Gymnasium ``Box``, ``Discrete``, ``MultiDiscrete``, ``MultiBinary``, or a ``Dict`` of those."""
        leaves = list(_leaves(space, ()))
        if not leaves:
            raise InputError(f"The action space {space} is empty.")
        low, high, choices = (
            tuple(x for _, one in leaves for x in getattr(one, name)) for name in ("low", "high", "choices")
        )
        return cls(low, high, choices, tuple(Part(path, one.parts[0].shape) for path, one in leaves))

    @property
    def width(self) -> int:
        """How many columns a physical action has."""
        return len(self.low)

    @functools.cached_property
    def size(self) -> int:
        """How many outputs a network needs: one for each number, and one for each possible choice."""
        return sum(count or 1 for count in self.choices)

    @functools.cached_property
    def is_continuous(self) -> bool:
        return not any(self.choices)

    @functools.cached_property
    def is_number(self) -> Array:
        """For each output of a network, whether it is a number and not the logit of a choice."""
        return np.repeat(np.equal(self.choices, 0), np.maximum(self.choices, 1))

    @functools.cached_property
    def stretches(self) -> tuple[Stretch, ...]:
        found, column, output = [], 0, 0
        for choices, group in itertools.groupby(self.choices):
            count = len(list(group))
            found.append(
                Stretch(choices, slice(column, column + count), slice(output, output + count * (choices or 1)))
            )
            column, output = found[-1].columns.stop, found[-1].outputs.stop
        return tuple(found)

    @functools.cached_property
    def _spans(self) -> list[tuple[Part, slice]]:
        return list(zip(self.parts, spans(part.size for part in self.parts), strict=True))

    @functools.cached_property
    def _limits(self) -> tuple[Array, ...]:
        """The two limits; and the offset and the factor that take a unit action to a physical one."""
        low, high, is_choice = (
            np.array(self.low, np.float32),
            np.array(self.high, np.float32),
            np.array(self.choices) > 0,
        )
        return low, high, np.where(is_choice, low, (high + low) / 2), np.where(is_choice, 1, (high - low) / 2)

    @property
    def space(self) -> gymnasium.Space[Any]:
        def own(part: Part, span: slice) -> gymnasium.Space[Any]:
            low, high = (ends[span].reshape(part.shape) for ends in self._limits[:2])
            if not self.choices[span.start]:
                return gymnasium.spaces.Box(low, high)
            counts, first = (high - low + 1).astype(np.int64), low.astype(np.int64)
            if part.shape:
                return gymnasium.spaces.MultiDiscrete(counts, start=first)
            return gymnasium.spaces.Discrete(int(counts), start=int(first))

        space: gymnasium.Space[Any] = nested([(x.path, own(x, span)) for x, span in self._spans], gymnasium.spaces.Dict)
        return space

    def choose(self, outputs: Tensor, xp: Namespace = np, squash: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """From a network's outputs, (rows, size), to unit actions: the likeliest choices, and the numbers, squashed."""
        numbers = squash(outputs) if squash else outputs
        if self.is_continuous:
            return numbers
        columns = [
            xp.argmax(outputs[:, own].reshape(-1, span.stop - span.start, choices), axis=2).astype(np.float32)
            if choices
            else numbers[:, own]
            for choices, span, own in self.stretches
        ]
        return xp.concatenate(columns, axis=1)

    def physical(self, unit: Tensor, xp: Namespace = np) -> Tensor:
        """From unit actions, (..., width), to physical ones inside the limits."""
        low, high, offset, factor = self._limits
        return xp.minimum(xp.maximum(unit * factor + offset, low), high)

    def unit(self, physical: Tensor) -> Tensor:
        """From physical actions to unit ones."""
        _, _, offset, factor = self._limits
        return (physical - offset) / factor

    def sample(self, rng: np.random.Generator, rows: int, reach: float = 0.3) -> Array:
        """Random physical actions, whose numbers stay within ``reach`` half-ranges of their middles."""
        return np.asarray(self.physical(self.choose(rng.uniform(-reach, reach, (rows, self.size)))))

    def raw(self, physical: Tensor) -> Raw:
        """From physical actions, (..., width), to raw ones. Choices become integers."""
        leaves = []
        for part, span in self._spans:
            values = physical[..., span].reshape(physical.shape[:-1] + part.shape)
            leaves.append((part.path, (values.astype(int) if self.choices[span.start] else values)[()]))
        return nested(leaves)

    def read(self, raw: Raw, rows: int, what: str = "An action") -> Array:
        """From the raw actions of so many rows to physical ones. Numbers are clipped to their limits."""
        try:
            columns = [part.pick(raw).astype(np.float32).reshape(rows, part.size) for part in self.parts]
        except (TypeError, ValueError):
            raise InputError(f"{what} must fit {self.space}, unlike {_brief(raw)}.") from None
        physical = np.concatenate(columns, axis=1)
        clipped: Array = np.minimum(np.maximum(physical, self._limits[0]), self._limits[1])
        is_wrong = not self.is_continuous and ((physical != clipped.round()) & (np.array(self.choices) > 0)).any()
        if is_wrong or not np.isfinite(physical).all():
            raise InputError(f"{what} must be finite and fit {self.space}, unlike {_brief(raw)}.")
        return clipped

    def __str__(self) -> str:
        numbers, choices = self.choices.count(0), " × ".join(str(count) for count in self.choices if count)
        kinds = [f"{numbers} continuous"] * bool(numbers) + [f"{choices} discrete"] * bool(choices)
        return f"{' and '.join(kinds)} actions"


def _brief(raw: Raw) -> str:
    with np.printoptions(threshold=12):
        return " ".join(str(raw).split())


def _leaves(space: gymnasium.Space[Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Actions]]:
    kinds = gymnasium.spaces
    if isinstance(space, kinds.Dict):
        for key in sorted(space.keys()):
            yield from _leaves(space[key], (*path, key))
    elif isinstance(space, kinds.Discrete):
        yield path, _choices(space.start, space.n)
    elif isinstance(space, kinds.MultiDiscrete):
        yield path, _choices(space.start, space.nvec)
    elif isinstance(space, kinds.MultiBinary):
        yield path, _choices(0, np.full(space.shape, 2))
    elif isinstance(space, kinds.Box) and np.issubdtype(space.dtype, np.floating):
        box = Actions.box(space.low, space.high)
        # Rounding to float32 must not put a limit outside a finer space.
        low, high = (np.reshape(ends, space.shape).astype(np.float32) for ends in (box.low, box.high))
        inward = np.nextafter(low, high), np.nextafter(high, low)
        low, high = np.where(low < space.low, inward[0], low), np.where(high > space.high, inward[1], high)
        yield path, Actions.box(low, high)
    else:
        raise InputError(
            f"Actions must be a Box of floats, Discrete, MultiDiscrete, MultiBinary or a Dict of those, not {space}. "
            "Convert them in a wrapper."
        )


def _choices(first: ArrayLike, counts: ArrayLike) -> Actions:
    first, counts = np.broadcast_arrays(np.asarray(first, float), np.asarray(counts, int))
    low, high, each = (tuple(values.ravel().tolist()) for values in (first, first + counts - 1, counts))
    return Actions(low, high, each, (Part((), counts.shape),))
