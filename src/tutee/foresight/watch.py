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
            reads = list(zip((slot.read for slot in self._slots), self._values, strict=True))
            # A list or a dictionary is read as a fresh tuple of its items.
            self._containers = [(read, items) for read, items in reads if read() is not items]
            self._reads = [read for read, value in reads if read() is value]
            self._objects = [value for read, value in reads if read() is value]
            self._arrays = list(_arrays(tuple(self._values)))
            self._bytes = [array.tobytes() for array in self._arrays]

    def has_changed(self) -> bool:
        return self._frozen is not None and not self._is_untouched() and super().has_changed()

    def _is_untouched(self) -> bool:
        for read, items in self._containers:
            now = read()
            if not (isinstance(now, tuple) and isinstance(items, tuple) and len(now) == len(items)):
                return False
            if not all(map(operator.is_, now, items)):
                return False
        are_same = all(map(operator.is_, map(operator.call, self._reads), self._objects))
        return are_same and [array.tobytes() for array in self._arrays] == self._bytes


def _arrays(value: object) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _arrays(item)
