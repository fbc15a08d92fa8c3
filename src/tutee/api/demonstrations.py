"""Supplying demonstrations, from datasets, arrays, functions, trained runs or the task itself."""

import contextlib
import os
from pathlib import Path
from typing import Any

from tutee.api.planning import RunPlan
from tutee.api.run import Run
from tutee.contracts import Input
from tutee.data.datasets import read_dataset
from tutee.data.episodes import Demonstrations, Episode
from tutee.data.frames import StoredFrames
from tutee.data.performing import demonstrate
from tutee.data.settings import DEMONSTRATOR
from tutee.errors import InputError
from tutee.imitation.logs import LogsTask
from tutee.runs import migrations, storage
from tutee.runs.display import Display
from tutee.sim.agents import Agent
from tutee.sim.control import ControlTask
from tutee.sim.environment import Environment
from tutee.sim.gymnasium.copies import Copies
from tutee.spaces import Observation, Observations


def supply(wanted: Input, plan: RunPlan, folder: Path, display: Display) -> tuple[Any, str]:
    """Checked demonstrations and their digest; None if none are named and the task has none of its own."""
    task = plan.task.value
    assert isinstance(task, ControlTask)
    demos = task.demonstrations() if wanted.source is None and isinstance(task, LogsTask) else None
    if demos is None:
        demos = _for_simulator(wanted, plan, folder / "episodes.safetensors")
    if demos is None:
        return None, ""
    display.say(f"Demonstrations: {demos.summary()}")
    if isinstance(task, LogsTask):
        display.say(f"  {'held out':10}  {len(task.whole.episodes) - len(demos.episodes):,} more, to measure the error")
    if frames := sum(len(x) for one in demos.episodes for x in one.observations.images if isinstance(x, StoredFrames)):
        display.say(f"Decoding {frames:,} frames…")
    return demos, demos.digest()


def _for_simulator(wanted: Input, plan: RunPlan, copy: Path) -> Demonstrations | None:
    """Those that no path names are copied into the run's folder, so that it can resume without them."""
    task, source = plan.task.value, wanted.source
    assert isinstance(task, ControlTask)
    lens = wanted.options["lens"]
    with contextlib.closing(task.singles[0].seen_through(lens, 1)) as environment:
        spaces, tick = environment.spaces, _tick(environment)
        is_scripted = task.singles[0].demonstrator(environment.unwrapped) is not None
    # A real robot's recordings have no privileged parts, and only a critic needs those.
    spaces = spaces if wanted.options["privileged"] else spaces.seeing(spaces.observations.for_actor())
    if copy.exists() and (source is None or callable(source)):
        return Demonstrations(spaces, _read_copy(copy, spaces.observations))
    if source is None and not is_scripted:
        return None

    def gather(one: Any) -> Demonstrations:
        one = None if isinstance(one, str) and one == DEMONSTRATOR else one
        if _is_path(one) and Path(one, "run.json").exists():
            one = Run(one).actor(task)
        if one is None or callable(one) or isinstance(one, Agent):
            return demonstrate(task, one, wanted.options["episodes"], plan.options.seed, lens).selected(
                spaces.observations
            )
        dataset = read_dataset(one, "the demonstrations", wanted.options["columns"])
        try:
            return dataset.conform(spaces, tick)
        except InputError as error:
            remedy = " `tutee record --camera` keeps the images that a camera policy needs." * bool(lens)
            raise InputError(f"{error}{remedy}") from None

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
    arrays: dict[str, Any] = {}
    for index, episode in enumerate(demos.episodes):
        fields = episode._asdict() | {"observations": episode.observations.vectors}
        fields |= {f"image {place}": frames for place, frames in enumerate(episode.observations.images)}
        arrays |= {f"{index}/{field}": value for field, value in fields.items() if value is not None}
    storage.write_arrays(path, arrays, len(demos.episodes))


def _read_copy(path: Path, layout: Observations) -> list[Episode]:
    arrays, count = storage.read_arrays(path)
    arrays = migrations.episodes(path, arrays, layout)
    fields: Any = {name: values if values.ndim else bool(values) for name, values in arrays.items()}
    episodes = []
    for index in range(count):
        vectors, *others = (fields.get(f"{index}/{name}") for name in Episode._fields)
        images = tuple(fields[f"{index}/image {place}"] for place in range(len(layout.images)))
        episodes.append(Episode(Observation(vectors, images), *others))
    return episodes
