"""Simulators behind one batched contract: MuJoCo, Gymnasium and JAX."""

from typing import Any

from tutee import catalog


def __getattr__(name: str) -> Any:
    # Each simulator's library is slow to import, so none is loaded until it is used.
    entry = catalog.entries("export").get(name)
    if entry is None or not entry.at.startswith(__name__):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return catalog.find("export", name)
