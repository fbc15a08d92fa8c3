"""From what a user names (a built-in, a Gymnasium id, ``file.py:name`` or an object) to a task or a method."""

import hashlib
import importlib
import inspect
import modulefinder
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

import gymnasium
from gymnasium.vector import VectorEnv

from tutee import catalog
from tutee.contracts import Method, Task
from tutee.errors import InputError, unknown
from tutee.settings import Settings
from tutee.sim.gymnasium_in import GymnasiumTask, registered

T = TypeVar("T", bound=Settings)

_neighbours: dict[Path, list[Path]] = {}


@dataclass(frozen=True)
class Found(Generic[T]):
    """A task or method, with how to name it again and the file of the user's that defines it."""

    value: T
    name: str
    origin: Literal["built-in", "gymnasium", "user"]
    file: Path | None = None
    chosen: frozenset[str] = field(default_factory=frozenset)
    """Settings that came with a ready-made object, and so outrank a task's tuned ones."""

    @property
    def neighbours(self) -> list[Path]:
        """The modules beside the user's file that it imported."""
        return _neighbours.get(self.file, []) if self.file else []

    def fingerprint(self) -> str | None:
        if self.file is None:
            return None
        source = b"".join(path.read_bytes() for path in (self.file, *self.neighbours))
        # Line endings differ between checkouts of the same file.
        return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


def find_task(source: Any) -> Found[Task]:
    if isinstance(source, Found):
        return source
    if not isinstance(source, str):
        return _describe("task", _as_task(source), source)
    if source in catalog.entries("task"):
        return Found(catalog.find("task", source)(), source, "built-in")
    if source in gymnasium.registry:
        return Found(registered(source), source, "gymnasium")
    where, _, name = source.rpartition(":")
    if source.endswith(".py"):
        raise InputError(f"Name the task in the file too, as in {source}:MyTask")
    if source.lower().endswith((".xml", ".urdf")):
        raise InputError(f"A model needs a task around it. Write one with: tutee new mujoco task.py --mjcf {source}")
    if not where:
        remedy = "Give a name from `tutee list`, a Gymnasium id, or file.py:name."
        raise unknown("task", source, [*catalog.entries("task"), *gymnasium.registry], remedy)
    module = _import(where)
    # Gymnasium's own form, module:Id-v0, imports the module so that it registers the id.
    task = registered(name) if name in gymnasium.registry else _as_task(_member(module, name))
    return Found(task, source, "user", _file(module))


def find_method(source: Any) -> Found[Method]:
    if isinstance(source, Found):
        return source
    if not isinstance(source, str):
        return _describe("method", _as_method(source), source)
    where, _, name = source.rpartition(":")
    if not where:
        return Found(catalog.find("method", source)(), source, "built-in")
    module = _import(where)
    return Found(_as_method(_member(module, name)), source, "user", _file(module))


def _describe(section: catalog.Section, value: T, given: Any) -> Found[T]:
    chosen = frozenset(value.values()) if given is value else frozenset()
    if name := catalog.name_of(section, type(value)):
        return Found(value, name, "built-in", chosen=chosen)
    maker = given if hasattr(given, "__name__") else type(getattr(given, "unwrapped", given))
    module = inspect.getmodule(maker)
    # The script that calls tutee is edited to resume, so only an imported file is held to its digest.
    file = _file(module) if module and module.__name__ != "__main__" else None
    return Found(value, maker.__name__, "user", file, chosen)


def _as_task(source: Any) -> Task:
    if isinstance(source, Task):
        return source
    if isinstance(source, gymnasium.Env | VectorEnv):
        return GymnasiumTask(_make=lambda: source, _borrowed=True)
    made = _call(source)
    if isinstance(made, Task):
        return made
    if isinstance(made, gymnasium.Env | VectorEnv):
        spare = [made]
        return GymnasiumTask(_make=lambda: spare.pop() if spare else source())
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
    return source()


def _import(where: str) -> ModuleType:
    if not where.endswith(".py"):
        try:
            return importlib.import_module(where)
        except ModuleNotFoundError as error:
            if not f"{where}.".startswith(f"{error.name}."):
                raise
            raise InputError(f"There is no module {where!r}. For a file, write {where}.py:name") from None
    path = Path(where).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"The file {where} does not exist.")
    source = path.read_bytes()
    name = f"{path.stem}_{hashlib.sha256(bytes(path) + source).hexdigest()[:8]}".replace(".", "_")
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        # As when Python runs a script, the file can import its neighbours.
        sys.path.insert(0, str(path.parent))
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.path.remove(str(path.parent))
        _neighbours[path] = _imported_beside(path)
    return sys.modules[name]


def _imported_beside(path: Path) -> list[Path]:
    """The files in ``path``'s folder that it imports, directly or not, read from their import statements."""
    finder = modulefinder.ModuleFinder([str(path.parent)])
    finder.run_script(str(path))
    files = (getattr(module, "__file__", None) for module in finder.modules.values())
    return sorted(Path(file) for file in files if file and Path(file) != path)


def _member(module: ModuleType, name: str) -> Any:
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise unknown(f"name in {Path(module.__file__ or module.__name__).name}:", name, own)
    return getattr(module, name)


def _file(module: ModuleType) -> Path | None:
    path = Path(getattr(module, "__file__", None) or "")
    return path if path.is_file() else None
