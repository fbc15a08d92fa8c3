"""``run.json``: what was trained, and how."""

import functools
import importlib.metadata
import platform
from pathlib import Path
from typing import Any, Literal

import msgspec

from tutee.runs.storage import FORMAT
from tutee.settings import Settings, setting


class Options(Settings):
    """The settings that every run has, whatever its task and method."""

    seed: int = setting(0, "the source of every random stream", low=0, high=2**32 - 1)
    init: str | None = setting(None, "start from this earlier run's weights", path=True)
    episodes: int | None = setting(None, "episodes in the closing evaluation (default: the task's)", low=1, high=10**6)
    evaluate_every: int | None = setting(
        None, "every so many steps, score up to 100 episodes and keep the best model", low=1
    )
    save_every: int | None = setting(None, "save every so many steps (default: every ten seconds)", low=1)
    report: bool = setting(True, "write report.html, during a long run and at the end")
    tensorboard: bool = setting(False, "also write TensorBoard events")
    device: Literal["cpu", "gpu", "tpu"] = setting("cpu", "where JAX computes")
    threads: int | None = setting(None, "cores to use (default: all)", low=1, high=4096)


class Named(msgspec.Struct, kw_only=True):
    """A run's task or method.

    Attributes:
        name: as the user gave it.
        origin: only what is built in, or a registered Gymnasium id, is ever rebuilt from its name.
    """

    name: str
    origin: Literal["built-in", "gymnasium", "user"]
    settings: dict[str, Any]

    @property
    def address(self) -> str:
        """How to name a user's own on the command line. One that was given in Python left no file's name."""
        return self.name if ":" in self.name or self.origin != "user" else f"FILE.py:{self.name}"


class Record(msgspec.Struct, kw_only=True):
    """Everything about a run but its arrays. ``done`` and ``total`` count the method's ``unit``.

    Attributes:
        earlier_steps: the budgets that it had before it was extended.
        stopped: whether its training was ended before its budget, by a callback or as a copy of the best model.
    """

    format: int = FORMAT
    status: Literal["running", "interrupted", "failed", "done"] = "running"
    error: str = ""
    task: Named
    method: Named
    options: dict[str, Any]
    unit: str
    done: int = 0
    total: int = 0
    earlier_steps: list[int] = []
    stopped: bool = False
    seconds: dict[str, float] = {}
    fingerprints: dict[str, str] = {}
    inputs: dict[str, str] = {}
    versions: dict[str, str] = {}

    @property
    def seed(self) -> int:
        return int(self.options["seed"])

    @property
    def budget(self) -> int:
        """The steps that were asked for, or else those that the method chose."""
        return int(self.method.settings.get("steps") or self.total)

    @property
    def is_trained(self) -> bool:
        return self.stopped or self.done >= self.total

    @property
    def settings(self) -> dict[str, Any]:
        """The task's and the method's settings together. The task's come first, and have any name that both use."""
        return self.task.settings | self.method.settings | self.task.settings

    def identity(self) -> dict[str, Any]:
        """What must be equal for runs to differ by their seed alone."""
        options = {name: self.options[name] for name in ("init", "episodes", "evaluate_every")}
        named = {"task": Path(self.task.name).name, "method": Path(self.method.name).name}
        return named | self.settings | options | {f"{name} version": x for name, x in self.fingerprints.items()}


def counted(count: int, plural: str) -> str:
    """As in "1 plan" and "2,000 plans"."""
    return f"{count:,} {plural.removesuffix('s') if count == 1 else plural}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@functools.cache
def versions() -> dict[str, str]:
    """The libraries on which results depend."""
    found = {name: importlib.metadata.version(name) for name in ("tutee", "jax", "numpy", "mujoco", "gymnasium")}
    return found | {"python": platform.python_version()}
