"""Where demonstrations come from: datasets, arrays, functions, trained runs and a task's own demonstrator."""

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

from tutee import catalog
from tutee.api.planning import Plan
from tutee.api.resolving import Found, find_task
from tutee.api.run import Run
from tutee.contracts import Array, Input, Task, seed_stream
from tutee.errors import InputError, RunError
from tutee.runs import storage
from tutee.runs.display import Display
from tutee.settings import Settings, setting
from tutee.sim.control import ControlTask, controller
from tutee.sim.datasets import Dataset
from tutee.sim.demonstrations import Demonstrations, Episode, conform, perform, raw_episodes, require_continuous
from tutee.sim.environment import Environment, episode_seeds
from tutee.tasks.logs import Logs

KEPT = "episodes.safetensors"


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
        out: a new folder.
        task: the run's task again, if it was your own.
        demonstrator: a function from one observation to an action, to act instead.
        settings: changes to the task's settings.
    """
    wanted, path = Recording(episodes=episodes, seed=seed), Path(out)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists, and is never overwritten. Choose a new or empty folder.")
    found, run = find_source(source, task)
    chosen = found.value.replace(settings)
    teacher = demonstrator or (run.learned(chosen) if run else None)
    demos = demonstrate(chosen, teacher, wanted.episodes, wanted.seed)
    if demos is None:
        raise InputError(f"{found.name} has no demonstrator. Record a trained run instead, or define demonstrate().")
    about = "a function" if demonstrator else run.record.method.name if run else "the task's scripted demonstrator"
    _write(demos, path, _environment_spec(found, chosen), about)
    return demos


def find_source(source: Any, task: Any = None) -> tuple[Found[Task], Run | None]:
    """The task to record, and the run that acts in it if ``source`` is one."""
    named = isinstance(source, str) and source in catalog.entries("task")
    if named or not isinstance(source, str | os.PathLike) or not Path(source).is_dir():
        return find_task(os.fspath(source) if isinstance(source, os.PathLike) else source), None
    run = Run(source, task)
    return Found(run.task(), run.record.task.name, run.record.task.origin), run


def demonstrate(task: Task, teacher: Any, episodes: int, seed: int) -> Demonstrations | None:
    """Episodes of a policy, a function of one raw observation, or else the task's demonstrator if it has one."""
    if not isinstance(task, ControlTask):
        raise InputError(f"{type(task).__name__} has no actions to record.")
    # A function may remember earlier steps, so it is given one episode at a time.
    is_function = teacher is not None and not hasattr(teacher, "act")
    environment = task.environment(1 if is_function else min(episodes, task.evaluation_batch))
    with contextlib.closing(environment), threadpool_limits(1, "blas"):
        if teacher is None:
            teach = task.demonstrator(environment)
        else:
            teach = _row_by_row(teacher, environment) if is_function else controller(teacher, environment)
        if teach is None:
            return None
        size = environment.size
        seeds = episode_seeds(seed_stream(seed, "demonstrations"), episodes + size)
        made = [one for i in range(0, episodes, size) for one in perform(environment, teach, seeds[i : i + size])]
    if not made:
        raise RunError("The physics diverged in every demonstration. Shorten the model's timestep or lower its gains.")
    return Demonstrations(environment.spaces, made[:episodes])


def _row_by_row(function: Callable[[Any], Any], environment: Environment) -> Callable[[Array], Array]:
    unflatten = environment.spaces.observations.unflatten
    return lambda flat: np.array([function(unflatten(row)) for row in flat])


def supply_demonstrations(wanted: Input, plan: Plan, folder: Path, display: Display) -> tuple[Any, str]:
    """Checked demonstrations, or None if none are named and the task has none of its own.

    Those that no path names are kept in the run's folder, so that it can resume without being given them again.
    """
    task, source = plan.task.value, wanted.source
    assert isinstance(task, ControlTask)
    demos: Demonstrations | None
    if isinstance(task, Logs) and source is None:
        demos = task.demonstrations()
    else:
        with contextlib.closing(task.environment(1)) as environment:
            require_continuous(environment.spaces, plan.method.name)
            if (folder / KEPT).exists() and (source is None or callable(source)):
                demos = Demonstrations(environment.spaces, _kept(folder / KEPT))
            else:
                demos = _gather(source, task, environment, wanted.options["episodes"], plan.options.seed)
        if demos and not isinstance(source, str | os.PathLike) and not (folder / KEPT).exists():
            _keep(demos, folder / KEPT)
    if demos is None:
        return None, ""
    display.say(f"Demonstrations: {demos}.")
    return demos, demos.digest()


def _gather(source: Any, task: Task, environment: Environment, episodes: int, seed: int) -> Demonstrations | None:
    spaces = environment.spaces
    if hasattr(source, "storage") and hasattr(source, "iterate_episodes"):
        # A MinariDataset may be a selection of its folder's episodes.
        Dataset(source.storage.data_path).require_period(spaces, _frame_skip(environment))
    if isinstance(source, str | os.PathLike):
        if Path(source, "run.json").exists():
            return demonstrate(task, Run(source).learned(task), episodes, seed)
        dataset = Dataset(source)
        dataset.require_period(spaces, _frame_skip(environment))
        return conform(dataset.raw(spaces), spaces, dataset.name)
    if source is None or callable(source):
        return demonstrate(task, source, episodes, seed)
    if isinstance(source, Demonstrations):
        spaces.require(source.spaces, "The recording")
        return conform(map(_fields(source), source.episodes), spaces, source.name)
    if isinstance(source, tuple) and source and all(isinstance(one, str | os.PathLike) for one in source):
        parts = (_gather(one, task, environment, episodes, seed) for one in source)
        return Demonstrations(spaces, [episode for part in parts if part for episode in part.episodes])
    return conform(raw_episodes(source), spaces, "the demonstrations")


def _frame_skip(environment: Environment) -> int | None:
    copies = getattr(environment, "copies", [])
    return getattr(copies[0].unwrapped, "frame_skip", None) if copies else None


def _keep(demos: Demonstrations, path: Path) -> None:
    arrays = {
        f"{index}/{field}": value
        for index, episode in enumerate(demos.episodes)
        for field, value in episode._asdict().items()
        if value is not None
    }
    storage.write_arrays(path, arrays, len(demos.episodes))


def _kept(path: Path) -> list[Episode]:
    arrays, count = storage.read_arrays(path)
    fields: Any = {name: values if values.ndim else bool(values) for name, values in arrays.items()}
    return [Episode._make(fields.get(f"{index}/{name}") for name in Episode._fields) for index in range(count)]


def _environment_spec(found: Found[Task], task: Task) -> Any:
    """What lets Minari's users rebuild the environment, if Gymnasium knows it."""
    if found.origin == "gymnasium":
        return gymnasium.spec(found.name)
    if found.origin == "built-in" and (name := catalog.entries("task")[found.name].gymnasium):
        spec = gymnasium.spec(name)
        return dataclasses.replace(spec, kwargs=spec.kwargs | task.values())
    return None


def _fields(demos: Demonstrations) -> Callable[[Episode], dict[str, Any]]:
    """The function from an episode to Minari's fields."""

    def fields(episode: Episode) -> dict[str, Any]:
        last = np.arange(len(episode.actions)) == len(episode.actions) - 1
        return {
            "observations": demos.spaces.observations.unflatten(episode.observations),
            "actions": episode.actions.reshape(-1, *demos.spaces.actions.shape),
            "rewards": episode.rewards,
            "terminations": last & bool(episode.terminated),
            "truncations": last & (not episode.terminated),
        }

    return fields


def _write(demos: Demonstrations, path: Path, spec: Any, about: str) -> None:
    import minari
    from minari.dataset.minari_storage import MinariStorage

    def buffers(fields: Iterable[Mapping[str, Any]]) -> Iterator[Any]:
        for one, episode in zip(fields, demos.episodes, strict=True):
            # Minari wants an info for each observation, and the same keys at every step.
            moments = np.arange(len(episode.observations))
            infos = None if episode.success is None else {"is_success": (moments == moments[-1]) & episode.success}
            yield minari.data_collector.EpisodeBuffer(**one, infos=infos)

    name = re.sub(r"[^\w-]", "_", path.resolve().name)
    metadata = {
        "dataset_id": name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0",
        "minari_version": minari.__version__,
        "algorithm_name": about,
        "control_period": demos.spaces.period,
    }
    # Not within the folder, so that it stays empty if this process is killed.
    partial = path.resolve().with_name(f".{name}.{os.getpid()}.partial")
    try:
        partial.mkdir(parents=True)
        spaces = demos.spaces.observations.space, demos.spaces.actions.space
        written = MinariStorage.new(partial / "data", *spaces, spec, jpeg_encoding=False)
        written.update_metadata(metadata)
        written.update_episodes(buffers(map(_fields(demos), demos.episodes)))
        path.mkdir(exist_ok=True)
        (partial / "data").rename(path / "data")
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
