"""Loading a user's file as Python loads a script, although one process may load the files of many folders."""

import ast
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from tutee.closures import is_installed
from tutee.errors import InputError
from tutee.randomness import global_streams

_loaded: dict[Path, tuple[ModuleType, str]] = {}
"""Each file's module, and the digest of the sources that it was made from."""
_digests: dict[Path, str] = {}
"""Of each file that was loaded or imported by one that was, at that time."""
_set_aside: dict[Path, dict[str, ModuleType]] = {}
"""By folder, the modules whose names another folder has taken."""


def load_file(where: str) -> ModuleType:
    """The file's module, under its own name, with its folder first on the path. It is loaded again after an edit."""
    path = Path(where).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"The file {where} does not exist.")
    sources = [path, *imported_beside(path, path.parent)]
    _put_first(path.parent)
    if any(_digests.get(one, now) != now for one in sources if (now := digest([one]))):
        for name, module in list(sys.modules.items()):
            if file_of(module) in sources:
                del sys.modules[name]
    _digests.update({one: digest([one]) for one in sources})
    if path not in _loaded or _loaded[path][1] != digest(sources):
        _loaded[path] = _run(path), digest(sources)
    return _loaded[path][0]


def _run(path: Path) -> ModuleType:
    name, source = path.stem, path.read_bytes()
    # A file that is named like a library, such as queue.py, must not replace it.
    is_taken = name in sys.stdlib_module_names or (name in sys.modules and file_of(sys.modules[name]) != path)
    if is_taken or "." in name:
        name = f"{name}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}".replace(".", "_")
    elif name in sys.modules and path not in _loaded:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Python would trust stored bytecode after an edit within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with global_streams(0):
            exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.dont_write_bytecode = before
    return module


def _put_first(folder: Path) -> None:
    """Have the folder's modules found before those of the same names in any other folder of the user's."""
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    for top in {entry.name.partition(".")[0] for entry in folder.iterdir()} & sys.modules.keys() - {"__main__"}:
        module = sys.modules[top]
        file = file_of(module) or next((Path(one, "__init__.py") for one in getattr(module, "__path__", ())), None)
        if file is None or is_installed(file) or PathFinder.find_spec(top, [str(folder)]) is None:
            continue
        home = file.parents[hasattr(module, "__path__")]
        if home != folder:
            names = [name for name in sys.modules if name.partition(".")[0] == top]
            _set_aside.setdefault(home, {}).update({name: sys.modules.pop(name) for name in names})
    sys.modules.update(_set_aside.pop(folder, {}))


def file_of(module: ModuleType | None) -> Path | None:
    """A module's file, if it has one."""
    # Not getattr, which some libraries' modules answer by importing more.
    file = getattr(module, "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) else None


def digest(files: list[Path]) -> str:
    # Line endings differ between checkouts of the same file.
    return hashlib.sha256(b"".join(path.read_bytes() for path in files).replace(b"\r\n", b"\n")).hexdigest()


def imported_beside(path: Path, root: Path) -> list[Path]:
    """The files under ``root`` that ``path`` imports, directly or not, read from their import statements."""
    found, waiting = {path}, [path]
    while waiting:
        for place in _imports(waiting.pop(), root):
            file = next((one for one in (place / "__init__.py", place.with_suffix(".py")) if one.is_file()), None)
            if file and file not in found:
                found.add(file)
                waiting.append(file)
    return sorted(found - {path})


def _imports(file: Path, root: Path) -> Iterator[Path]:
    """Where each module that a file imports would lie, its parent packages included."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError):
        return  # Python says what is wrong when the file is run.
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = (node.level, node.module) if isinstance(node, ast.ImportFrom) else (0, None)
            base = file.parents[min(level, len(file.parents)) - 1] if level else root
            for alias in node.names:
                parts = [*(module.split(".") if module else ()), *alias.name.split(".")]
                yield from (base.joinpath(*parts[: count + 1]) for count in range(len(parts)))
