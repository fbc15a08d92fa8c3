"""Whatever plain Python an arbiter keeps, as bytes and back. Nothing is pickled, and no name is imported.

What bytes cannot hold, such as a ``defaultdict``'s factory or an object's class, is taken from the *template*:
the same value as the arbiter's ``begin`` has just made it.
"""

import random
import types
from collections import Counter, defaultdict, deque
from typing import Any

import msgspec
import numpy as np

from tutee.contracts import Array
from tutee.errors import InputError
from tutee.gating.course import Step
from tutee.sim.environment import generator_state, restore_generator

_PLAIN = (type(None), bool, float, str, bytes)
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.ModuleType, type)


def pack(value: Any) -> Array:
    return np.frombuffer(msgspec.msgpack.encode(_Packer().pack(value, "self")), np.uint8)


def unpack(packed: Array, template: Any = None) -> Any:
    return _Unpacker().unpack(msgspec.msgpack.decode(packed.tobytes()), template)


class _Packer:
    """Gives plain values as they are, and all others as a list that begins with their kind."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}

    def pack(self, value: Any, where: str) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is int and abs(value) < 2**63):
            return value
        if kind is int:
            return ["integer", hex(value)]
        if kind in (tuple, frozenset, Step):
            return [kind.__name__, self._each(value, where)]
        if isinstance(value, np.generic):
            return ["scalar", self.pack(np.asarray(value), where)]
        if isinstance(value, _FUNCTIONS):
            return ["function", where]
        # Two names for one list must still be one list afterwards.
        if id(value) in self._seen:
            return ["again", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        if kind is np.ndarray and value.dtype.kind in "biufcSU":
            return ["array", value.dtype.str, value.shape, value.tobytes()]
        if kind is np.random.Generator and isinstance(value.bit_generator, np.random.PCG64):
            return ["generator", generator_state(value).tolist()]
        if kind is random.Random:
            return ["random", self.pack(value.getstate(), where)]
        if kind in (list, set, deque):
            return [kind.__name__, self._each(value, where), getattr(value, "maxlen", None)]
        if kind in (dict, defaultdict, Counter):
            factory = getattr(getattr(value, "default_factory", None), "__name__", "")
            return [kind.__name__, self._items(value, where), factory, where]
        if hasattr(value, "__dict__") and not isinstance(value, dict | list | tuple | set | np.ndarray):
            return ["object", self._items(vars(value), where), kind.__name__, where]
        raise _unsaveable(where, f"a {kind.__name__}")

    def _each(self, items: Any, where: str) -> list[Any]:
        # A set's own order differs from process to process.
        ordered = sorted(items, key=repr) if isinstance(items, set | frozenset) else items
        return [self.pack(item, where) for item in ordered]

    def _items(self, mapping: dict[Any, Any], where: str) -> list[Any]:
        return [
            (self.pack(key, where), self.pack(item, f"self.{key}" if where == "self" else where))
            for key, item in mapping.items()
        ]


class _Unpacker:
    def __init__(self) -> None:
        self._seen: list[Any] = []

    def _kept(self, value: Any) -> Any:
        self._seen.append(value)
        return value

    def unpack(self, packed: Any, template: Any = None) -> Any:
        match packed:
            case ["integer", digits]:
                return int(digits, 16)
            case ["tuple" | "frozenset" | "Step" as kind, items]:
                makers: Any = {"tuple": tuple, "frozenset": frozenset, "Step": Step._make}
                return makers[kind](self._each(items, template))
            case ["scalar", array]:
                return self.unpack(array)[()]
            case ["function", where]:
                if not isinstance(template, _FUNCTIONS):
                    raise _unsaveable(where, "a function that begin() did not put there")
                return template
            case ["again", index]:
                return self._seen[index]
            case ["array", dtype, shape, data]:
                return self._kept(np.frombuffer(data, dtype).reshape(shape).copy())
            case ["generator", words]:
                # In place, since a function that begin() made may hold on to it.
                generator = template if isinstance(template, np.random.Generator) else np.random.default_rng(0)
                generator.bit_generator.state = restore_generator(np.array(words, np.uint64)).bit_generator.state
                return self._kept(generator)
            case ["random", state]:
                drawer = self._kept(random.Random())
                drawer.setstate(self.unpack(state))
                return drawer
            case ["list" | "set" | "deque" as kind, items, longest]:
                made = self._kept([] if kind == "list" else set() if kind == "set" else deque(maxlen=longest))
                (made.update if kind == "set" else made.extend)(self._each(items, template))
                return made
            case ["dict" | "defaultdict" | "Counter" as kind, items, factory, where]:
                made = {} if kind == "dict" else Counter() if kind == "Counter" else _like(template, factory, where)
                return self._fill(self._kept(made), items, template if isinstance(template, dict) else {})
            case ["object", items, name, where]:
                if type(template).__name__ != name:
                    raise _unsaveable(where, f"a {name} that begin() did not put there")
                made = self._kept(template)
                before = dict(vars(made))
                vars(made).clear()
                self._fill(vars(made), items, before)
                return made
        return packed

    def _each(self, items: list[Any], template: Any) -> list[Any]:
        templates = template if isinstance(template, list | tuple) else ()
        return [self.unpack(item, templates[i] if i < len(templates) else None) for i, item in enumerate(items)]

    def _fill(self, made: dict[Any, Any], items: list[Any], template: dict[Any, Any]) -> dict[Any, Any]:
        for packed_key, item in items:
            key = self.unpack(packed_key)
            is_made = key in template or getattr(template, "default_factory", None)
            made[key] = self.unpack(item, template[key] if is_made else None)
        return made


def _like(template: Any, factory: str, where: str) -> defaultdict[Any, Any]:
    if isinstance(template, defaultdict):
        return defaultdict(template.default_factory)
    if factory not in _FACTORIES:
        raise _unsaveable(where, "a defaultdict that begin() did not put there")
    return defaultdict(_FACTORIES[factory])


def _unsaveable(where: str, what: str) -> InputError:
    return InputError(
        f"The arbiter cannot be saved or restored: {where} holds {what}. "
        "Keep numbers, strings, lists, tuples, sets, dictionaries and NumPy arrays, or objects that begin() makes."
    )
