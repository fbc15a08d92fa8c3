"""Supplying demonstrations, from datasets, arrays, functions, trained runs or the task itself."""

import contextlib
import os
from pathlib import Path
from typing import Any

from tutee.api.planning import Plan
from tutee.api.recording import demonstrate
from tutee.api.run import Run
from tutee.contracts import Input
from tutee.runs import storage
from tutee.runs.display import Display
from tutee.sim.control import ControlTask
from tutee.sim.datasets import read_dataset
from tutee.sim.demonstrations import Demonstrations, Episode, require_continuous
from tutee.sim.environment import Environment
from tutee.sim.gymnasium_copies import Copies


def supply(wanted: Input, plan: Plan, folder: Path, display: Display) -> tuple[Any, str]:
    """Checked demonstrations and their digest; None if none are named and the task has none of its own."""
    task = plan.task.value
    assert isinstance(task, ControlTask)
    demos = task.demonstrations() if wanted.source is None else None
    if demos is None:
        demos = _for_simulator(wanted, plan, folder / "episodes.safetensors")
    if demos is None:
        return None, ""
    display.say(f"Demonstrations: {demos}.")
    return demos, demos.digest()


def _for_simulator(wanted: Input, plan: Plan, copy: Path) -> Demonstrations | None:
    """Those that no path names are copied into the run's folder, so that it can resume without them."""
    task, source = plan.task.value, wanted.source
    assert isinstance(task, ControlTask)
    with contextlib.closing(task.singles[0].environment(1)) as environment:
        spaces, tick = environment.spaces, _tick(environment)
        is_scripted = task.singles[0].demonstrator(environment) is not None
    require_continuous(spaces, plan.method.name)
    if copy.exists() and (source is None or callable(source)):
        return Demonstrations(spaces, _read_copy(copy))
    if source is None and not is_scripted:
        return None

    def gather(one: Any) -> Demonstrations:
        if _is_path(one) and Path(one, "run.json").exists():
            one = Run(one).learned(task)
        if one is None or callable(one):
            return demonstrate(task, one, wanted.options["episodes"], plan.options.seed)
        return read_dataset(one, "the demonstrations").conform(spaces, tick)

    if isinstance(source, tuple) and source and all(map(_is_path, source)):
        parts = [gather(one) for one in source]
        unread = tuple(dict.fromkeys(name for part in parts for name in part.unread))
        return Demonstrations(spaces, [episode for part in parts for episode in part.episodes], unread=unread)
    demos = gather(source)
    if not _is_path(source) and not copy.exists():
        _write_copy(demos, copy)
    return demos


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _tick(environment: Environment) -> float | None:
    """The seconds of a physics step, in a Gymnasium MuJoCo environment."""
    if not isinstance(environment, Copies):
        return None
    period, skip = environment.spaces.period, getattr(environment.copies[0].unwrapped, "frame_skip", None)
    return period / skip if period and skip else None


def _write_copy(demos: Demonstrations, path: Path) -> None:
    arrays = {
        f"{index}/{field}": value
        for index, episode in enumerate(demos.episodes)
        for field, value in episode._asdict().items()
        if value is not None
    }
    storage.write_arrays(path, arrays, len(demos.episodes))


def _read_copy(path: Path) -> list[Episode]:
    arrays, count = storage.read_arrays(path)
    fields: Any = {name: values if values.ndim else bool(values) for name, values in arrays.items()}
    return [Episode._make(fields.get(f"{index}/{name}") for name in Episode._fields) for index in range(count)]
