"""A watch on what functions read that is quick enough to ask before every action."""

import operator
from collections.abc import Iterator

import numpy as np

from tutee import closures
from tutee.arrays import Array


class Watch(closures.Watch):
    """Nearly always, every variable still holds the same object and every array the same bytes.

    That takes a quarter of the time to see. Anything else is left to the full comparison.
    """

    def settle(self) -> None:
        if self._frozen is None:
            super().settle()
            # A function without defaults has a placeholder for them, which is skipped.
            pairs = zip(self._slots, self._values, strict=True)
            reads = [(slot.read, value) for slot, value in pairs if slot.name or value is not None]
            # A list or a dictionary is read as a fresh tuple of its items.
            self._containers = [(read, x) for read, x in reads if isinstance(x, tuple) and read() is not x]
            self._objects = [(read, x) for read, x in reads if not isinstance(x, tuple) or read() is x]
            self._arrays = [(array, array.tobytes()) for array in _arrays(tuple(self._values))]

    def has_changed(self) -> bool:
        if self._frozen is None:
            return False
        for read, items in self._containers:
            now = read()
            if not (isinstance(now, tuple) and len(now) == len(items) and all(map(operator.is_, now, items))):
                return super().has_changed()
        for read, value in self._objects:
            if read() is not value:
                return super().has_changed()
        for array, content in self._arrays:
            if array.tobytes() != content:
                return super().has_changed()
        return False


def _arrays(value: object) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _arrays(item)
