"""Recording a function, a trained run or a task's own demonstrator as a dataset."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import gymnasium

from tutee import catalog
from tutee.api.resolving import Found, find_task
from tutee.api.run import Run
from tutee.contracts import Task
from tutee.data import lerobot_writer, minari_writer
from tutee.data.episodes import Demonstrations
from tutee.data.performing import demonstrate
from tutee.errors import InputError
from tutee.render.eye import Lens
from tutee.runs import storage
from tutee.settings import Settings, declared, setting
from tutee.sim.control import ControlTask
from tutee.sim.gymnasium.task import RegisteredTask


class Capture(Settings):
    """Which episodes to record, and what of them."""

    episodes: int = setting(50, "how many episodes", low=1, high=100_000)
    seed: int = setting(0, "which episodes; evaluations never use them", low=0, high=2**32 - 1)
    camera: bool = setting(False, "keep a MuJoCo task's camera images and its joints too", yields=True)
    resolution: int | None = setting(
        None, "pixels along each side of those images (default: the run's own, or 64)", low=16, high=1024, yields=True
    )

    def lens(self, task: Task, teacher: object) -> Lens | None:
        """What the recorded cameras show. A camera policy that acts decides that."""
        if self.resolution and not self.camera:
            raise InputError("resolution is that of the cameras' images. Add --camera (in Python, camera=True).")
        if not self.camera or not isinstance(task, ControlTask):
            return None
        own: Lens | None = getattr(teacher, "lens", None)
        if own and self.resolution not in (None, own.resolution):
            raise InputError(f"The policy sees images of {own.resolution} pixels a side. Leave out resolution.")
        return own or Lens(self.resolution or 64)


class Recording(Capture):
    format: Literal["minari", "lerobot"] = setting("minari", "of the dataset", yields=True)


def record(
    source: Any,
    *,
    out: str | os.PathLike[str],
    episodes: int = Recording.episodes,
    seed: int = Recording.seed,
    task: Any = None,
    demonstrator: Callable[[Any], Any] | None = None,
    **settings: Any,
) -> Demonstrations:
    """Write whole episodes as a dataset, and give them. The dataset appears complete or not at all.

    Args:
        source: a trained run; or a task, named as for :func:`train`, whose demonstrator acts.
        out: a new folder. Inside Minari's own, a name without a version gets ``-v0``, which Minari needs.
        task: the run's task again, if it was your own.
        demonstrator: a function from one observation to an action, to act instead.
        settings: ``format="lerobot"``; ``camera=True``, with any ``resolution``; and changes to the task's settings.
    """
    found, run = find_source(source, task)
    own = settings.keys() & declared(Recording).keys() - declared(type(found.value)).keys()
    wanted = Recording(episodes=episodes, seed=seed, **{name: settings.pop(name) for name in own})
    is_lerobot = wanted.format == "lerobot"
    path, name = (Path(out), "") if is_lerobot else minari_writer.place(Path(out))
    storage.require_vacant(path)
    if is_lerobot:
        lerobot_writer.require_extra()
    chosen = found.value.replace(settings)
    teacher = run.actor(chosen) if run and demonstrator is None else demonstrator
    demos = demonstrate(chosen, teacher, wanted.episodes, wanted.seed, wanted.lens(chosen, teacher))
    about = "a function" if demonstrator else run.record.method.name if run else "the task's scripted demonstrator"
    with storage.new_folder(path) as folder:
        if is_lerobot:
            lerobot_writer.write(demos, folder, found.name)
        else:
            # With cameras, the observations are not those of the registered environment.
            spec = None if wanted.camera else _environment_spec(found, chosen)
            (folder / "data").mkdir()
            for file, content in minari_writer.files(demos, name, spec, about).items():
                (folder / "data" / file).write_bytes(content)
    return dataclasses.replace(demos, name=str(path))


def find_source(source: Any, task: Any = None) -> tuple[Found[Task], Run | None]:
    """The task to record, and the run that acts in it if ``source`` is one."""
    named = isinstance(source, str) and source in catalog.entries("task")
    if named or not isinstance(source, str | os.PathLike) or not Path(source).is_dir():
        return find_task(os.fspath(source) if isinstance(source, os.PathLike) else source), None
    run = Run(source, task)
    return Found(run.task(), run.record.task.name, run.record.task.origin), run


def _environment_spec(found: Found[Task], task: Task) -> Any:
    """What lets Minari's users rebuild the environment, if Gymnasium knows it."""
    if found.origin == "gymnasium" and isinstance(task, RegisteredTask):
        return task.spec
    if found.origin == "built-in" and (name := catalog.entries("task")[found.name].gymnasium):
        spec = gymnasium.spec(name)
        return dataclasses.replace(spec, kwargs=spec.kwargs | task.values())
    return None
