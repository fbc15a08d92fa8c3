"""Simulators behind one batched contract, and the one loop in which agents drive them."""

from typing import Any

from tutee import catalog
from tutee.sim.agents import Agent
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment, Step
from tutee.sim.gymnasium_out import SingleEnv

__all__ = ["Agent", "ControlTask", "Environment", "SingleEnv", "Step"]


def __getattr__(name: str) -> Any:
    # Each simulator's library is slow to import, so none is loaded until it is used.
    entry = catalog.entries("export").get(name)
    if entry is None or not entry.at.startswith(__name__):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return catalog.find("export", name)
