"""Recording a function, a trained run or a task's own demonstrator as a Minari dataset."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium

from tutee import catalog
from tutee.api.resolving import Found, find_task
from tutee.api.run import Run
from tutee.contracts import Task
from tutee.data import minari_writer
from tutee.data.episodes import Demonstrations
from tutee.data.performing import demonstrate
from tutee.runs import storage
from tutee.settings import Settings, setting
from tutee.sim.gymnasium.task import RegisteredTask


class Recording(Settings):
    """What to record."""

    episodes: int = setting(50, "how many episodes", low=1, high=100_000)
    seed: int = setting(0, "which episodes; evaluations never use them", low=0, high=2**32 - 1)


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
    """Write whole episodes as a Minari dataset, and give them. The dataset appears complete or not at all.

    Args:
        source: a trained run; or a task, named as for :func:`train`, whose demonstrator acts.
        out: a new folder. Inside Minari's own, a name without a version gets ``-v0``, which Minari needs.
        task: the run's task again, if it was your own.
        demonstrator: a function from one observation to an action, to act instead.
        settings: changes to the task's settings.
    """
    wanted, (path, name) = Recording(episodes=episodes, seed=seed), minari_writer.place(Path(out))
    storage.require_vacant(path)
    found, run = find_source(source, task)
    chosen = found.value.replace(settings)
    teacher = run.learned(chosen) if run and demonstrator is None else demonstrator
    demos = demonstrate(chosen, teacher, wanted.episodes, wanted.seed)
    about = "a function" if demonstrator else run.record.method.name if run else "the task's scripted demonstrator"
    files = minari_writer.files(demos, name, _environment_spec(found, chosen), about)
    with storage.new_folder(path) as folder:
        (folder / "data").mkdir()
        for file, content in files.items():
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
