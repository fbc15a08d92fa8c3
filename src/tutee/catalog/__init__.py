"""The names of everything built in. Each family of methods lists its own in a TOML file here.

Entries are imported only when asked for, which keeps ``import tutee`` and ``tutee --help`` quick. Run
folders name entries, never modules.
"""

import functools
import pkgutil
import tomllib
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tutee.errors import unknown

Section = Literal["task", "method", "kind", "input", "study", "template", "command", "page", "export"]


class Entry(NamedTuple):
    """Where something is, as ``module:name``; a line about it; and a task's Gymnasium id, if it has one."""

    at: str
    about: str = ""
    gymnasium: str = ""


@functools.cache
def entries(section: Section) -> dict[str, Entry]:
    """Every entry of one section, by name."""
    return {name: Entry(**entry) for family in _families() for name, entry in family.get(section, {}).items()}


def find(section: Section, name: str) -> Any:
    """Import one entry."""
    if name not in entries(section):
        raise unknown(section, name, entries(section))
    return pkgutil.resolve_name(entries(section)[name].at)


def name_of(section: Section, owner: type) -> str | None:
    """The name under which a class is listed, if it is."""
    address = f"{owner.__module__}:{owner.__qualname__}"
    return next((name for name, entry in entries(section).items() if entry.at == address), None)


@functools.cache
def _families() -> list[dict[str, Any]]:
    families = [tomllib.loads(path.read_text("utf-8")) for path in Path(__file__).parent.glob("*.toml")]
    return sorted(families, key=lambda family: family["order"])
