"""Scoring and filming whatever acts: a filtered policy, or any function from an observation to an action."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from tutee.api.recording import find_source
from tutee.api.resolving import find_object
from tutee.contracts import Evaluation, Task
from tutee.errors import InputError
from tutee.randomness import global_streams
from tutee.runs.record import Options
from tutee.sim.control import ControlTask


def evaluate(
    source: Any, policy: Any, /, episodes: int | None = None, seed: int | None = None, task: Any = None, **settings: Any
) -> Evaluation:
    """Score a policy or a function on fresh episodes of a task.

    Args:
        source: a task, named as for :func:`train`; or a run, whose task, seed and number of episodes are used.
        policy: a policy, a function of one observation, or ``"file.py:name"``. A function is given one episode at a
            time. Its ``reset()``, if it has one, is called before each, and a parameter named ``time`` gets the
            seconds.
        task: the run's task again, if it was your own.
        settings: changes to the task's settings.
    """
    chosen, actor, options = prepared(source, policy, task, settings, episodes=episodes, seed=seed)
    with global_streams(options.seed):
        evaluation = chosen.evaluate(actor, options.episodes or chosen.default_episodes, options.seed)
    return dataclasses.replace(evaluation, meanings=chosen.all_meanings())


def video(
    source: Any,
    policy: Any,
    /,
    out: str | os.PathLike[str],
    episodes: int = 3,
    seed: int | None = None,
    width: int = 640,
    task: Any = None,
    **settings: Any,
) -> Path:
    """Write some episodes of a policy or a function to a new .gif, .webp or .mp4 file. See :func:`evaluate`."""
    from tutee.views.video import Video

    wanted = Video(episodes=episodes, width=width)
    write, (chosen, actor, options) = wanted.writer(Path(out)), prepared(source, policy, task, settings, seed=seed)
    write(chosen.replay(actor, wanted.episodes, options.seed, wanted.width))
    return Path(out)


def prepared(
    source: Any, policy: Any, task: Any, settings: dict[str, Any], **given: Any
) -> tuple[Task, object, Options]:
    """The task, what acts in it, and the options with the ``given`` ones that are not None."""
    found, run = find_source(source, task)
    if not isinstance(found.value, ControlTask):
        raise InputError(f"{found.name} is not controlled by a policy, so no function can act in its place.")
    stored = {name: run.record.options[name] for name in ("seed", "episodes")} if run else {}
    options = Options().replace(stored | {name: value for name, value in given.items() if value is not None})
    return run.task(**settings) if run else found.value.replace(settings), find_actor(policy), options


def find_actor(policy: Any) -> Any:
    """What ``file.py:name`` names, or the object itself. A class is called, with no arguments."""
    found = find_object(policy).value if isinstance(policy, str) else policy
    return found() if isinstance(found, type) else found
