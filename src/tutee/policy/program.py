"""A computation as plain data: a list of array operations, which can be stored, run again or turned into ONNX."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tutee.arrays import Namespace, Tensor

ELEMENTWISE = {
    **{name: name.capitalize() for name in ("add", "abs", "exp", "log", "tanh", "sqrt", "sin", "cos", "floor", "sign")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "negative": "Neg"},
    **{"minimum": "Min", "maximum": "Max", "matmul": "MatMul"},
}
"""NumPy's functions that take arrays and nothing else, with the names that ONNX gives them."""
REDUCTIONS = {name: f"Reduce{name.capitalize()}" for name in ("sum", "mean", "max", "min")}

Options = tuple[int, ...]
_OTHERS: dict[str, Callable[..., Tensor]] = {
    "greater": lambda xp, options, x, y: xp.greater(x, y).astype(np.float32),
    "where": lambda xp, options, is_true, x, y: xp.where(is_true > 0, x, y),
    "argmax": lambda xp, options, x: xp.argmax(x, axis=options[0], keepdims=True).astype(np.float32),
    "reshape": lambda xp, options, x: x.reshape(options),
    "transpose": lambda xp, options, x: x.transpose(*options),
    "concatenate": lambda xp, options, *parts: xp.concatenate(parts, axis=options[0]),
    "pad": lambda xp, options, x: xp.pad(x, tuple(zip(options[::2], options[1::2], strict=True))),
    "slice": lambda xp, options, x: x[tuple(map(slice, options[::3], options[1::3], options[2::3]))],
    "take": lambda xp, options, x: xp.take(x, np.array(options[1:]), axis=options[0]),
}


class Operation(NamedTuple):
    """One step. Each of its ``sources`` counts a program's inputs and then its results, or is ~i for constant i."""

    name: str
    sources: tuple[int, ...]
    options: Options

    def __call__(self, values: Sequence[Tensor], xp: Namespace) -> Tensor:
        if self.name in ELEMENTWISE:
            return getattr(xp, self.name)(*values)
        if self.name in REDUCTIONS:
            return getattr(xp, self.name)(*values, axis=self.options, keepdims=True)
        return _OTHERS[self.name](xp, self.options, *values)


class Program(NamedTuple):
    """Operations on float32 arrays, and the places of the values that they give in the end."""

    operations: tuple[Operation, ...]
    results: tuple[int, ...]

    def run(self, constants: Sequence[Tensor], inputs: Sequence[Tensor], xp: Namespace) -> list[Tensor]:
        values = list(inputs)
        for one in self.operations:
            values.append(one([values[i] if i >= 0 else constants[~i] for i in one.sources], xp))
        return [values[place] for place in self.results]
