"""Recording a function, a trained run or a task's own demonstrator as a Minari dataset."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

from tutee import catalog
from tutee.api.resolving import Found, find_task
from tutee.api.run import Run
from tutee.contracts import Array, Task, seed_stream
from tutee.errors import InputError, RunError
from tutee.policy import Policy
from tutee.randomness import global_streams
from tutee.runs import storage
from tutee.settings import Settings, setting
from tutee.sim import minari_writer
from tutee.sim.control import ControlTask, Observer, controller
from tutee.sim.demonstrations import Demonstrations, Episode, perform
from tutee.sim.environment import Environment, episode_seeds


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


def demonstrate(task: Task, teacher: Any, episodes: int, seed: int) -> Demonstrations:
    """Episodes of a policy, a function of one raw observation, or else the task's demonstrator."""
    if not isinstance(task, ControlTask):
        raise InputError(f"{type(task).__name__} has no actions to record.")
    if teacher is not None and not callable(teacher):
        raise InputError("A demonstrator is a function of one observation. Give episodes to train() as demos.")
    # A function may remember earlier steps, so it is given one episode at a time.
    is_function = teacher is not None and not isinstance(teacher, Policy | Observer)
    made: list[Episode] = []
    for index, single in enumerate(task.singles[:episodes]):
        count = len(range(index, episodes, len(task.singles)))
        environment = single.environment(1 if is_function else min(count, task.evaluation_batch))
        with contextlib.closing(environment), threadpool_limits(1, "blas"), global_streams(seed, index):
            if teacher is None:
                teach = single.demonstrator(environment)
            else:
                teach = _row_by_row(teacher, environment) if is_function else controller(teacher, environment)
            if teach is None:
                raise InputError(
                    "This task has no demonstrator. Record a trained run instead, or define demonstrate()."
                )
            size = environment.size
            seeds = episode_seeds(seed_stream(seed + (index << 32), "demonstrations"), count + size)
            batches = [perform(environment, teach, seeds[start : start + size]) for start in range(0, count, size)]
        made += [episode for batch in batches for episode in batch][:count]
    if not made:
        raise RunError("The physics diverged in every demonstration. Shorten the model's timestep or lower its gains.")
    return Demonstrations(environment.spaces, made, gymnasium_spaces=environment.gymnasium_spaces)


def _row_by_row(function: Callable[[Any], Any], environment: Environment) -> Callable[[Array], Array]:
    unflatten = environment.spaces.observations.unflatten
    return lambda flat: np.array([function(unflatten(row)) for row in flat])


def _environment_spec(found: Found[Task], task: Task) -> Any:
    """What lets Minari's users rebuild the environment, if Gymnasium knows it."""
    if found.origin == "gymnasium":
        return gymnasium.spec(found.name)
    if found.origin == "built-in" and (name := catalog.entries("task")[found.name].gymnasium):
        spec = gymnasium.spec(name)
        return dataclasses.replace(spec, kwargs=spec.kwargs | task.values())
    return None
