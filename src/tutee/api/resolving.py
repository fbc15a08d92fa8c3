"""From what a user names (a built-in, a Gymnasium id, ``file.py:name`` or an object) to a task or a method."""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

import gymnasium
from gymnasium.vector import VectorEnv

from tutee import catalog
from tutee.api import loading
from tutee.closures import code_digest, is_library
from tutee.contracts import Method, Task
from tutee.errors import InputError, unknown
from tutee.policy import Network
from tutee.randomness import global_streams
from tutee.settings import Settings
from tutee.sim.gymnasium.task import MadeTask, Source, registered

T = TypeVar("T")
S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Code:
    """The user's code behind a task or method, as it was when it was found.

    Attributes:
        files: the file that defines it, and then the user's modules that this imports.
        digests: by what a message calls each, after "task" or "method".
    """

    files: tuple[Path, ...] = ()
    digests: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, module: ModuleType | None, is_script: bool = False) -> "Code":
        file = loading.file_of(module)
        if module is None or file is None or not file.is_file():
            return cls()
        depth = 0 if is_script else module.__name__.count(".") + hasattr(module, "__path__")
        root = file.parents[min(depth, len(file.parents) - 1)]
        beside = [] if is_library(module) and not is_script else loading.imported_beside(file, root)
        digests = {"file": loading.digest([file, *beside] if is_script else [file])}
        if beside and not is_script:
            digests["file's imported module"] = loading.digest(beside)
        return cls((file, *beside), digests)


@dataclass(frozen=True)
class Found(Generic[T]):
    """A task or method, with how to name it again and the user's code that defines it."""

    value: T
    name: str
    origin: Literal["built-in", "gymnasium", "user"]
    code: Code = field(default_factory=Code)
    chosen: frozenset[str] = field(default_factory=frozenset)
    """Settings that came with a ready-made object, and so outrank a task's tuned ones."""

    def as_given(self: "Found[S]") -> "Found[S]":
        """With all its present settings counted as the user's choice."""
        return replace(self, chosen=frozenset(self.value.values()))


def find_task(source: Any) -> Found[Task]:
    if isinstance(source, Found):
        return source
    if not isinstance(source, str):
        return _describe("task", _as_task(source), source)
    if source in catalog.entries("task"):
        return Found(catalog.find("task", source)(), source, "built-in")
    # Packages name their ids after themselves, and register them when they are imported.
    package = re.fullmatch(r"([A-Za-z_]\w*)/[\w.-]+-v\d+", source)
    if package and source not in gymnasium.registry and importlib.util.find_spec(package[1]):
        importlib.import_module(package[1])
    if source in gymnasium.registry:
        return Found(registered(source), source, "gymnasium")
    where, _, name = source.rpartition(":")
    if source.endswith(".py"):
        raise InputError(f"Name the task in the file too, as in {source}:MyTask")
    if source.lower().endswith((".xml", ".urdf")):
        raise InputError(
            f"A robot's file needs a task. Try `tutee train walk --robot {source}`, `lift` for an arm, or write "
            f"your own: tutee new mujoco task.py --mjcf {source}"
        )
    if not where:
        remedy = "Give a name from `tutee list`, a Gymnasium id, or file.py:name."
        raise unknown("task", source, [*catalog.entries("task"), *gymnasium.registry], remedy)
    module = _import(where)
    # Gymnasium's own form, module:Id-v0, imports the module so that it registers the id.
    task = registered(name) if name in gymnasium.registry else _as_task(_member(module, name))
    return Found(task, source, "user", Code.of(module, where.endswith(".py")))


def find_method(source: Any) -> Found[Method]:
    if isinstance(source, Found):
        return source
    if not isinstance(source, str):
        return _describe("method", _as_method(source), source)
    where, _, name = source.rpartition(":")
    if not where:
        return Found(catalog.find("method", source)(), source, "built-in")
    module = _import(where)
    return Found(_as_method(_member(module, name)), source, "user", Code.of(module, where.endswith(".py")))


def find_object(source: Any) -> Found[Any]:
    """What ``file.py:name`` or ``module:name`` names, such as a network or a function; or the object itself."""
    if not isinstance(source, str):
        return _users(source, source)
    where, _, name = source.rpartition(":")
    if not where:
        raise InputError(f"Name both a file and what it defines, as in mine.py:Name, unlike {source!r}.")
    module = _import(where)
    return Found(_member(module, name), source, "user", Code.of(module, where.endswith(".py")))


def find_network(source: Any) -> Network:
    found = find_object(source).value
    made = found if isinstance(found, Network) else _call(found)
    if not isinstance(made, Network):
        raise InputError(f"A network must be a tutee.policy.Network, or make one; got {type(made).__name__}.")
    return made


def _describe(section: catalog.Section, value: S, given: Any) -> Found[S]:
    chosen = frozenset(value.values()) if given is value else frozenset()
    if name := catalog.name_of(section, type(value)):
        return Found(value, name, "built-in", chosen=chosen)
    return _users(value, given, chosen)


def _users(value: T, given: Any, chosen: frozenset[str] = frozenset()) -> Found[T]:
    maker = given if hasattr(given, "__name__") else type(getattr(given, "unwrapped", given))
    module = inspect.getmodule(maker)
    if module and module.__name__ != "__main__":
        return Found(value, maker.__name__, "user", Code.of(module), chosen)
    # A script is edited to resume, and a notebook has no file, so only what the task itself runs is held still.
    name = f"code (as Python {sys.version_info.major}.{sys.version_info.minor} compiles it)"
    return Found(value, maker.__name__, "user", Code((), {name: code_digest(maker)}), chosen)


def _as_task(source: Any) -> Task:
    if isinstance(source, Task):
        return source
    if isinstance(source, gymnasium.Env | VectorEnv):
        return MadeTask(_source=Source(lambda: source, borrowed=True))
    made = _call(source)
    if isinstance(made, Task):
        return made
    if isinstance(made, gymnasium.Env | VectorEnv):
        return MadeTask(_source=Source(source, first=made))
    raise InputError(f"A task must be a tutee task or a Gymnasium environment, or make one; got {made!r}.")


def _as_method(source: Any) -> Method:
    made = source if isinstance(source, Method) else _call(source)
    if not isinstance(made, Method):
        raise InputError(f"A method must be a tutee.Method, or make one; got {made!r}.")
    return made


def _call(source: Any) -> Any:
    if not callable(source):
        return source
    if inspect.isabstract(source):
        raise InputError(f"{source.__name__} must define {', '.join(sorted(source.__abstractmethods__))}.")
    try:
        inspect.signature(source).bind()
    except TypeError as error:
        raise InputError(
            f"{getattr(source, '__name__', source)} is called with no arguments, but is {error}."
        ) from None
    with global_streams(0):
        return source()


def _import(where: str) -> ModuleType:
    if where.endswith(".py"):
        return loading.load_file(where)
    try:
        return importlib.import_module(where)
    except ModuleNotFoundError as error:
        if not f"{where}.".startswith(f"{error.name}."):
            raise
        raise InputError(f"There is no module {where!r}. For a file, write {where}.py:name") from None


def _member(module: ModuleType, name: str) -> Any:
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise unknown(f"name in {Path(module.__file__ or module.__name__).name}:", name, own)
    return getattr(module, name)
