"""Supplying demonstrations, from datasets, arrays, functions, trained runs or the task itself."""

import contextlib
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tutee.api.planning import Plan
from tutee.api.recording import demonstrate
from tutee.api.run import Run
from tutee.contracts import Input
from tutee.errors import InputError
from tutee.runs import storage
from tutee.runs.display import Display
from tutee.sim.control import ControlTask
from tutee.sim.datasets import Dataset
from tutee.sim.demonstrations import Demonstrations, Episode, conform, raw_episodes, require_continuous
from tutee.spaces import Spaces
from tutee.tasks.logs import Logs


def supply(wanted: Input, plan: Plan, folder: Path, display: Display) -> tuple[Any, str]:
    """Checked demonstrations and their digest; None if none are named and the task has none of its own."""
    task = plan.task.value
    if isinstance(task, Logs) and wanted.source is None:
        demos: Demonstrations | None = task.demonstrations()
    else:
        demos = _for_simulator(wanted, plan, folder / "episodes.safetensors")
    if demos is None:
        return None, ""
    display.say(f"Demonstrations: {demos}.")
    return demos, demos.digest()


def _for_simulator(wanted: Input, plan: Plan, copy: Path) -> Demonstrations | None:
    """Those that no path names are copied into the run's folder, so that it can resume without them."""
    task, source = plan.task.value, wanted.source
    assert isinstance(task, ControlTask)
    # A multitask environment needs a row for each variant.
    with contextlib.closing(task.environment(len(getattr(task, "variants", ())) or 1)) as environment:
        spaces, is_scripted = environment.spaces, task.demonstrator(environment) is not None
        skips = [getattr(one.unwrapped, "frame_skip", None) for one in getattr(environment, "copies", [])]
    require_continuous(spaces, plan.method.name)
    if copy.exists() and (source is None or callable(source)):
        return Demonstrations(spaces, _read_copy(copy))
    if source is None and not is_scripted:
        return None
    tick = spaces.period / skips[0] if spaces.period and skips and skips[0] else None
    demos = _Gatherer(task, spaces, tick, wanted.options["episodes"], plan.options.seed).gather(source)
    if not isinstance(source, str | os.PathLike) and not copy.exists():
        _write_copy(demos, copy)
    return demos


@dataclass(frozen=True)
class _Gatherer:
    """``tick`` is the seconds of a Gymnasium task's physics step; ``episodes`` is how many to ask of a teacher."""

    task: ControlTask
    spaces: Spaces
    tick: float | None
    episodes: int
    seed: int

    def gather(self, source: Any) -> Demonstrations:
        if isinstance(source, tuple) and source and all(isinstance(one, str | os.PathLike) for one in source):
            return Demonstrations(self.spaces, [episode for one in source for episode in self.gather(one).episodes])
        if isinstance(source, str | os.PathLike) and Path(source, "run.json").exists():
            source = Run(source).learned(self.task)
        elif isinstance(source, str | os.PathLike):
            dataset = Dataset(source)
            return self._checked(dataset.raw(self.spaces), dataset.period(self.tick), dataset.name)
        if source is None or callable(source):
            return demonstrate(self.task, source, self.episodes, self.seed)
        if isinstance(source, Demonstrations):
            return self._checked(source.raw(), source.spaces.period, source.name)
        # An open MinariDataset may be a selection of its folder's episodes, so only its period is read from there.
        period = Dataset(source.storage.data_path).period(self.tick) if hasattr(source, "iterate_episodes") else None
        return self._checked(raw_episodes(source), period, "the demonstrations")

    def _checked(self, episodes: Any, period: float | None, name: str) -> Demonstrations:
        if period is not None and self.spaces.period and not math.isclose(period, self.spaces.period, rel_tol=0.01):
            raise InputError(
                f"In {name}, every episode has a control_period of {period:g} s, but the task's is "
                f"{self.spaces.period:g} s, so its steps would mislead. Record at the task's period."
            )
        return conform(episodes, self.spaces, name)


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
