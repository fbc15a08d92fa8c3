"""An arbiter's memory as bytes, and back. Only the kinds of data named here are kept, and no name is imported.

A dataclass's class and a ``defaultdict``'s factory are code. They are taken from the *template*: the same value as
the arbiter's ``begin`` has just made it.
"""

import dataclasses
from collections import Counter, defaultdict, deque
from typing import Any

import msgspec
import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError
from tutee.gating.course import Stint

_FROZEN: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset, "Stint": Stint._make}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}


def pack(value: Any) -> Array:
    return np.frombuffer(msgspec.msgpack.encode(_tagged(value, "self", {})), np.uint8)


def unpack(packed: Array, template: Any = None) -> Any:
    return _untagged(msgspec.msgpack.decode(packed.tobytes()), template, [])


def keys(packed: Array) -> list[Any]:
    """The plain keys of a packed dictionary, whose values stay packed."""
    return [key for key, _ in msgspec.msgpack.decode(packed.tobytes())[1]]


def _tagged(value: Any, where: str, seen: dict[int, int]) -> Any:
    """A plain value as it is, and any other as a list that begins with its kind."""

    def each(items: Any) -> list[Any]:
        # A set's own order differs from process to process.
        ordered = sorted(items, key=repr) if isinstance(items, set | frozenset) else items
        return [_tagged(item, where, seen) for item in ordered]

    kind = type(value)
    if kind in (type(None), bool, float, str, bytes) or (kind is int and abs(value) < 2**63):
        return value
    if kind is int:
        return ["integer", hex(value)]
    if kind in (tuple, frozenset, Stint):
        return [kind.__name__, each(value)]
    if isinstance(value, np.generic):
        return ["scalar", value.dtype.str, value.tobytes()]
    # Two names for one list must still be one list afterwards.
    if id(value) in seen:
        return ["again", seen[id(value)]]
    seen[id(value)] = len(seen)
    if kind is np.ndarray and value.dtype.kind in "biufcSU":
        return ["array", value.dtype.str, value.shape, value.tobytes()]
    if kind in (list, set, deque):
        return [kind.__name__, each(value), value.maxlen if kind is deque else None]
    if kind in (dict, defaultdict, Counter):
        items = [
            (_tagged(key, where, seen), _tagged(item, f"self.{key}" if where == "self" else where, seen))
            for key, item in value.items()
        ]
        factories = [name for name, one in _FACTORIES.items() if kind is defaultdict and value.default_factory is one]
        return [kind.__name__, items, factories, where]
    if dataclasses.is_dataclass(kind):
        # Attributes that are not fields, such as those of __post_init__, are memory too. Python's own are not.
        others = [name for name in getattr(value, "__dict__", ()) if not name.startswith("__")]
        names = dict.fromkeys([*(field.name for field in dataclasses.fields(kind)), *others])
        return ["dataclass", {name: _tagged(getattr(value, name), where, seen) for name in names}, kind.__name__, where]
    raise _unsaveable(where, f"a {kind.__name__}")


def _untagged(packed: Any, template: Any, seen: list[Any]) -> Any:
    def each(items: list[Any]) -> list[Any]:
        templates = dict(enumerate(template)) if isinstance(template, list | tuple) else {}
        return [_untagged(item, templates.get(index), seen) for index, item in enumerate(items)]

    def kept(value: Any) -> Any:
        seen.append(value)
        return value

    match packed:
        case ["integer", digits]:
            return int(digits, 16)
        case ["tuple" | "frozenset" | "Stint" as kind, items]:
            return _FROZEN[kind](each(items))
        case ["scalar", dtype, data]:
            return np.frombuffer(data, dtype)[0]
        case ["again", index]:
            return seen[index]
        case ["array", dtype, shape, data]:
            return kept(np.frombuffer(data, dtype).reshape(shape).copy())
        case ["list" | "set" | "deque" as kind, items, longest]:
            made = kept([] if kind == "list" else set() if kind == "set" else deque(maxlen=longest))
            (made.update if kind == "set" else made.extend)(each(items))
            return made
        case ["dict" | "defaultdict" | "Counter" as kind, items, factories, where]:
            made = kept({} if kind == "dict" else Counter() if kind == "Counter" else _like(template, factories, where))
            for packed_key, item in items:
                key = _untagged(packed_key, None, seen)
                is_made = isinstance(template, defaultdict) or (isinstance(template, dict) and key in template)
                made[key] = _untagged(item, template[key] if is_made else None, seen)
            return made
        case ["dataclass", fields, name, where]:
            if type(template).__name__ != name:
                raise _unsaveable(where, f"a {name} that begin() did not put there")
            kept(template)
            for field, item in fields.items():
                object.__setattr__(template, field, _untagged(item, getattr(template, field, None), seen))
            return template
    return packed


def _like(template: Any, factories: list[str], where: str) -> defaultdict[Any, Any]:
    if isinstance(template, defaultdict):
        return defaultdict(template.default_factory)
    if not factories:
        raise _unsaveable(where, "a defaultdict that begin() did not put there")
    return defaultdict(_FACTORIES[factories[0]])


def _unsaveable(where: str, what: str) -> InputError:
    return InputError(
        f"The arbiter cannot be saved or restored: {where} holds {what}. Keep numbers, strings, lists, tuples, sets, "
        "dictionaries and NumPy arrays, or dataclasses that begin() makes; draw random numbers from self.rng."
    )
