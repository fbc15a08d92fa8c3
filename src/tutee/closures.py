"""What a user's functions read beyond their arguments: closures, globals and attributes."""

import dataclasses
import dis
import functools
import hashlib
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np

_LIBRARIES = Path(sysconfig.get_path("stdlib")), Path(__file__).parent
_PLAIN = bool | int | float | str | None
LONGEST_CONTAINER = 1000
"""Entries. A longer list or dictionary is data, and only its replacement is noticed."""


def is_library(module: ModuleType | None) -> bool:
    """Whether a module is Python's, tutee's or an installed package's, rather than the user's own."""
    name, file = (getattr(module, "__dict__", {}).get(key) for key in ("__name__", "__file__"))
    # In a worker process, what came from the user's script still calls itself __main__.
    return name != "__main__" and (is_installed(file) if isinstance(file, str) else name in sys.stdlib_module_names)


@functools.cache
def is_installed(file: str | Path) -> bool:
    """The same, for a file."""
    path = Path(file)
    return bool({"site-packages", "dist-packages"} & {*path.parts}) or any(path.is_relative_to(x) for x in _LIBRARIES)


class Slot(NamedTuple):
    """A variable, attribute or entry that the code names, and the function that reads its present value."""

    name: str
    read: Callable[[], object]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        yield from _codes(inner) if isinstance(inner, CodeType) else ()


class Variables:
    """All of the user's code, and all the variables, that can be reached from some objects."""

    def __init__(self, *roots: object):
        self.codes: list[CodeType] = []
        self.slots: list[Slot] = []
        self._names: set[str] = set()
        self._owners: list[tuple[object, set[str]]] = []
        self._seen: dict[int, object] = {}
        for root in roots:
            self._visit(root, whole=True)
        # An object's attributes count once some code names them, and they may lead to more code.
        count = -1
        while count != (count := len(self.slots)):
            for owner, followed in list(self._owners):
                for name in sorted((self._names & vars(owner).keys()) - followed):
                    followed.add(name)
                    self._follow(name, functools.partial(vars(owner).get, name))

    def _follow(self, name: str, read: Callable[[], object]) -> None:
        self.slots.append(Slot(name, read))
        self._visit(read())

    def _visit(self, value: object, whole: bool = False) -> None:
        if id(value) in self._seen or isinstance(value, _PLAIN | np.ndarray):
            return
        self._seen[id(value)] = value
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._visit((value.__func__, value.__self__))
        elif isinstance(value, functools.partial):
            self._visit((value.func, value.args, value.keywords))
        elif isinstance(value, property | staticmethod | classmethod):
            self._visit(value.fget if isinstance(value, property) else value.__func__)
        elif isinstance(value, tuple):
            for item in value[:LONGEST_CONTAINER]:
                self._visit(item)
        elif isinstance(value, dict | list):
            if len(value) <= LONGEST_CONTAINER:
                self._follow("", lambda: tuple(value.values() if isinstance(value, dict) else value))
        elif isinstance(value, type):
            for owner in value.__mro__:
                if not is_library(sys.modules.get(owner.__module__)):
                    self._owners.append((owner, set()))
                    # Whoever is given the class may call any of its methods.
                    self._names |= {name for name in vars(owner) if whole and not name.startswith(("__", "_abc"))}
                    self._names |= {"__init__", "__call__"} if whole else {"__call__"}
        elif hasattr(value, "__dict__") and not (isinstance(value, ModuleType) and is_library(value)):
            self._owners.append((value, set()))
            self._visit(type(value), whole)
            if dataclasses.is_dataclass(value):
                self._names |= {field.name for field in dataclasses.fields(value)}

    def _visit_function(self, function: FunctionType) -> None:
        if is_library(sys.modules.get(function.__module__)):
            return
        codes = list(_codes(function.__code__))
        names = {name for code in codes for name in code.co_names}
        self.codes += codes
        self._names |= names
        for name in sorted(names & function.__globals__.keys()):
            self._follow(name, functools.partial(function.__globals__.get, name))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._follow(name, functools.partial(_contents, cell))
        self._follow("", lambda: function.__defaults__)


def _contents(cell: object) -> object:
    try:
        return cell.cell_contents  # type: ignore[attr-defined]
    except ValueError:  # The enclosing function has not assigned it yet.
        return None


def _frozen(value: object) -> object:
    """Something that compares equal for as long as the value is unchanged."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes()
    if isinstance(value, tuple):
        return [_frozen(item) for item in value]
    return repr(value) if isinstance(value, _PLAIN) else id(value)


class Watch:
    """Notices a change to anything that some functions read. Code that was compiled from them is then out of date."""

    def __init__(self, *roots: object):
        self._roots = roots
        self._slots: list[Slot] = []
        self._values: list[object] = []
        self._frozen: list[object] | None = None

    def settle(self) -> None:
        """Take the present values as the compiled ones, unless that was done since the last change."""
        if self._frozen is None:
            self._slots = Variables(*self._roots).slots
            # The values are kept, so that no new object can take the identity of an old one.
            self._values = [slot.read() for slot in self._slots]
            self._frozen = [_frozen(value) for value in self._values]

    def has_changed(self) -> bool:
        if self._frozen is None or [_frozen(slot.read()) for slot in self._slots] == self._frozen:
            return False
        self._frozen = None
        return True


def code_digest(root: object) -> str:
    """A digest of a class or function that has no file: its bytecode, and the constants that it reads."""
    reach, digest = Variables(root), hashlib.sha256()
    changing = {
        one.argval
        for code in reach.codes
        for one in dis.get_instructions(code)
        if one.opname in ("STORE_GLOBAL", "STORE_ATTR")
        or (one.opname == "STORE_DEREF" and one.argval in code.co_freevars)
    }

    def constant(value: object) -> object:
        if isinstance(value, tuple | frozenset):
            items = [repr(constant(item)) for item in value]
            return items if isinstance(value, tuple) else sorted(items)
        return value if isinstance(value, _PLAIN) else None

    for code in reach.codes:
        digest.update(code.co_code + repr((code.co_names, constant(code.co_consts))).encode())
    # Lists, dictionaries and arrays are left out, since a task may well write to them as it runs.
    for name, read in reach.slots:
        digest.update(repr(constant(read())).encode() if name and name not in changing else b"")
    return digest.hexdigest()
