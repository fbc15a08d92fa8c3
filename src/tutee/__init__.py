"""tutee teaches robots in seconds on a laptop.

Importing it registers the Gymnasium ids and does nothing else: each public name is imported on first use.
"""

from tutee import process

# The imports below take a moment, in which Ctrl-C must already stop a command cleanly.
if process.is_command_line():
    process.stop_on_signals()

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from tutee import catalog

if TYPE_CHECKING:
    from tutee._names import *  # noqa: F403
else:
    __all__ = list(catalog.entries("export"))

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name in catalog.entries("export"):
        return catalog.find("export", name)
    if name in ("corrections", "figures", "foresight", "gating", "imitation", "policy", "sim", "spaces"):
        return importlib.import_module(f"tutee.{name}")
    raise AttributeError(f"module 'tutee' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(catalog.entries("export"))


for _name, _entry in catalog.entries("task").items():
    if _entry.gymnasium:
        gymnasium.register(
            _entry.gymnasium,
            entry_point="tutee.sim.gymnasium_out:SingleEnv",
            vector_entry_point="tutee.sim.gymnasium_out:BatchEnv",
            kwargs={"task": _name},
        )
