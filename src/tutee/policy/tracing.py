"""Recording what a function does with its arrays as a :class:`Program`, by handing it a stand-in for NumPy."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tutee.arrays import Array, Tensor
from tutee.errors import InputError
from tutee.policy.program import ELEMENTWISE, REDUCTIONS, Operation, Program

END = 2**31 - 1
"""Past the end of any axis."""
Axis = int | tuple[int, ...] | None


def _binary(name: str, swapped: bool = False) -> Callable[["Symbol", Tensor], Tensor]:
    return lambda self, other: self.tracer.record(name, (other, self) if swapped else (self, other))


def _method(name: str) -> Callable[..., Tensor]:
    return lambda self, *arguments, **keywords: getattr(self.tracer, name)(self, *arguments, **keywords)


class Symbol:
    """Stands for an array. ``example`` is what it would hold, and so gives its shape."""

    __array_ufunc__ = None
    dtype = np.dtype(np.float32)

    def __init__(self, tracer: "Tracer", place: int, example: Array):
        self.tracer, self.place, self.example = tracer, place, example
        self.shape, self.ndim, self.size = example.shape, example.ndim, example.size

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __pow__, __rpow__ = _binary("power"), _binary("power", True)
    __gt__, __lt__ = _binary("greater"), _binary("greater", True)
    __neg__, __abs__, clip = _method("negative"), _method("abs"), _method("clip")
    sum, mean, max, min, var, std = map(_method, ("sum", "mean", "max", "min", "var", "std"))

    def __ge__(self, other: Tensor) -> Tensor:
        return 1 - (self < other)

    def __le__(self, other: Tensor) -> Tensor:
        return 1 - (self > other)

    def __eq__(self, other: Tensor) -> Tensor:
        return (self >= other) * (self <= other)

    def __ne__(self, other: Tensor) -> Tensor:
        return 1 - (self == other)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __bool__(self) -> bool:
        raise TypeError("an array's values cannot steer Python's if; use xp.where")

    def __array__(self, *_: object, **__: object) -> Array:
        raise TypeError("an array was given to another library than xp")

    def astype(self, dtype: object) -> "Symbol":
        """Every value stays float32."""
        return self

    def reshape(self, *shape: Any) -> Tensor:
        return self.tracer.record("reshape", [self], self.example.reshape(*shape or [()]).shape)

    def transpose(self, *axes: Any) -> Tensor:
        order = np.ravel(axes).tolist() or range(self.ndim)[::-1]
        return self.tracer.record("transpose", [self], normalize_axis_tuple(order, self.ndim))

    T = property(transpose)

    def __getitem__(self, index: Any) -> Tensor:
        """Whole numbers, slices, None, an ellipsis, and at most one list of whole numbers."""
        cuts = [one for one in (index if isinstance(index, tuple) else [index]) if one is not None]
        gap = next((i for i, one in enumerate(cuts) if one is ...), len(cuts))
        cuts = [*cuts[:gap], *[slice(None)] * (self.ndim - len(cuts[:gap]) - len(cuts[gap + 1 :])), *cuts[gap + 1 :]]
        value, options = self, list[int]()
        for axis, cut in enumerate(cuts):
            if not isinstance(cut, slice):
                value, cut = self.tracer.take(value, np.ravel(cut), axis), slice(None)
            first, last = (0, END) if (cut.step or 1) > 0 else (END, -END)
            options += [
                first if cut.start is None else cut.start,
                last if cut.stop is None else cut.stop,
                cut.step or 1,
            ]
        value, shape = self.tracer.record("slice", [value], options), self.example[index].shape
        return value if value.shape == shape else value.reshape(shape)


class Tracer:
    """The part of NumPy that a network may use. Work on weights alone is done at once, and leaves a constant."""

    def __init__(self, inputs: Sequence[Array]):
        self.inputs = [Symbol(self, place, example) for place, example in enumerate(inputs)]
        self.operations: list[Operation] = []
        self.constants: list[Array] = []

    def record(self, name: str, values: Sequence[Tensor], options: Sequence[int] = ()) -> Tensor:
        examples = [x.example if isinstance(x, Symbol) else np.asarray(x, np.float32) for x in values]
        operation = Operation(name, (), tuple(map(int, options)))
        with np.errstate(all="ignore"):
            result = operation(examples, np)
        if not any(isinstance(x, Symbol) for x in values):
            return result
        sources = []
        for value, example in zip(values, examples, strict=True):
            self.constants += [] if isinstance(value, Symbol) else [example]
            sources.append(value.place if isinstance(value, Symbol) else -len(self.constants))
        self.operations.append(operation._replace(sources=tuple(sources)))
        return Symbol(self, len(self.inputs) + len(self.operations) - 1, np.asarray(result))

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name in ELEMENTWISE or name in ("greater", "where"):
            return lambda *values: self.record(name, values)
        if name in REDUCTIONS or name == "argmax":
            return functools.partial(self._reduce, name)
        if not hasattr(np, name):
            raise AttributeError(f"xp has no {name}")

        if not callable(getattr(np, name)) or isinstance(getattr(np, name), type):
            return getattr(np, name)  # type: ignore[no-any-return]

        def on_constants(*arguments: Any, **keywords: Any) -> Tensor:
            try:
                return getattr(np, name)(*arguments, **keywords)
            except TypeError:
                raise TypeError(f"xp.{name} is not among the functions that can be stored") from None

        return on_constants

    def _reduce(self, name: str, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
        result = self.record(name, [x], axes)
        return result if keepdims else result.reshape([size for i, size in enumerate(x.shape) if i not in axes])

    def concatenate(self, values: Sequence[Tensor], axis: int = 0) -> Tensor:
        # Some runtimes refuse an empty array.
        return self.record("concatenate", [x for x in values if x.size] or values, [axis])

    def pad(self, x: Tensor, widths: Any) -> Tensor:
        return self.record("pad", [x], np.broadcast_to(widths, (x.ndim, 2)).ravel().tolist())

    def take(self, x: Tensor, indices: Sequence[int] | Array, axis: int) -> Tensor:
        return self.record("take", [x], [normalize_axis_index(axis, x.ndim), *indices])

    def stack(self, values: Sequence[Tensor], axis: int = 0) -> Tensor:
        return self.concatenate([self.expand_dims(x, axis) for x in values], axis)

    def expand_dims(self, x: Tensor, axis: int) -> Tensor:
        return x[(slice(None),) * normalize_axis_index(axis, x.ndim + 1) + (None,)]

    def split(self, x: Tensor, cuts: Any, axis: int = 0) -> list[Tensor]:
        return [self.take(x, own, axis) for own in np.split(np.arange(x.shape[axis]), cuts)]

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x.reshape(shape)

    def transpose(self, x: Tensor, axes: Sequence[int] = ()) -> Tensor:
        return x.transpose(*axes)

    def square(self, x: Tensor) -> Tensor:
        return x * x

    def clip(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return self.minimum(self.maximum(x, -np.inf if low is None else low), np.inf if high is None else high)

    def var(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return self.mean(self.square(x - self.mean(x, axis, True)), axis, keepdims)

    def std(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return self.sqrt(self.var(x, axis, keepdims))

    def zeros_like(self, x: Tensor) -> Tensor:
        return x * 0

    def ones_like(self, x: Tensor) -> Tensor:
        return x * 0 + 1


def trace(function: Callable[..., Sequence[Tensor]], shapes: Sequence[Sequence[int]]) -> tuple[Program, list[Array]]:
    """The program and the constants of ``function(*inputs, xp)``, for a batch of any size. ``shapes`` are of one row.

    It is traced with two sizes of batch. An axis of a reshape that differs between those is left open.
    """
    one, other = (Tracer([np.ones((rows, *shape), np.float32) for shape in shapes]) for rows in (2, 3))
    results = [tuple(result.place for result in function(*tracer.inputs, tracer)) for tracer in (one, other)]
    operations = []
    for ours, theirs in zip(one.operations, other.operations, strict=False):
        options = tuple(a if a == b else -1 for a, b in zip(ours.options, theirs.options, strict=False))
        is_open = ours.name == theirs.name == "reshape" and options.count(-1) == 1
        operations += [ours._replace(options=options)] if ours == theirs or is_open else []
    is_same = all(np.array_equal(*pair, equal_nan=True) for pair in zip(one.constants, other.constants, strict=False))
    if not is_same or results[0] != results[1] or len(operations) != len(one.operations):
        raise InputError(
            "A network must do the same for a batch of any size. Make new arrays from its inputs, as with "
            "xp.zeros_like, and draw no random numbers in apply()."
        )
    return Program(tuple(operations), results[0]), one.constants
