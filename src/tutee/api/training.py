"""Starting and resuming runs."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from loky import cpu_count
from threadpoolctl import threadpool_limits

from tutee.api import inputs
from tutee.api.planning import Plan, read_config, recorded, stored_settings
from tutee.api.run import Run, revive
from tutee.contracts import Job
from tutee.errors import InputError, RunError, TuteeError
from tutee.runs.display import Display
from tutee.runs.folder import LOCK, Folder, is_unused, numbered, sole_writer
from tutee.runs.interruption import Interrupted
from tutee.runs.loop import Loop
from tutee.runs.record import Record

INTERIM_EPISODES = 100


def train(
    task: Any,
    method: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Teach a task, evaluate the result, and write a run folder.

    Args:
        task: a built-in name, a Gymnasium id, ``"file.py:name"``, a task, a function that makes a task or an
            environment, or a ready-made environment.
        method: a built-in name, ``"file.py:name"`` or a method; by default the task's own.
        out: a new folder; by default the next free one under ``runs``.
        config: a TOML file of settings. Keywords outrank it.
        progress: whether to show progress on standard error.
        settings: any setting of the run (``seed``, ``init``, …), the task or the method (``steps``, …).
    """
    from_file = read_config(config) if config else {}
    method = method or from_file.get("method")
    from_file.pop("method", None)
    plan = Plan.make(task, method, from_file | settings)
    claimed = out is None
    if out is None:
        names = (re.split(r"[:/\\]", found.name)[-1] for found in (plan.task, plan.method))
        out = numbered(Path("runs"), re.sub(r"[^\w-]", "", "-".join(names)))
    return carry_out(plan, Path(out), Display(progress), fresh=True, claimed=claimed)


def resume(path: str | os.PathLike[str], task: Any = None, method: Any = None, *, progress: bool = True) -> Run:
    """Finish a run from its last checkpoint. ``task`` and ``method`` are needed only if they were your own."""
    run = Run(path, task, method)
    record = run.record
    if record.status == "done":
        Display(progress).say(f"{run.path} is already finished. To train further, start a run with --init {run.path}")
        if record.options["report"] and not run.folder.page.exists():
            run.report()
        return run
    settings = record.options | stored_settings(record.task) | stored_settings(record.method)
    named = (
        recorded(record.task, run._task, "task", run.path),
        recorded(record.method, run._method, "method", run.path),
    )
    return carry_out(Plan.make(*named, settings), run.path, Display(progress), fresh=False)


def carry_out(plan: Plan, path: Path, display: Display, fresh: bool, claimed: bool = False) -> Run:
    """Take a folder to the end of its plan. With ``fresh`` it must be unused; otherwise it may hold this run.

    A ``claimed`` folder was made for this run, and goes again if the run is refused.
    """
    folder = Folder(path)
    _require_room(folder, fresh)
    existed, is_new = path.exists() and not claimed, False
    try:
        with sole_writer(path):
            is_new = _require_room(folder, fresh)
            record = plan.record() if is_new else folder.record()
            require_unchanged(record, plan.fingerprints(), path)
            if record.status != "done":
                _finish(plan, folder, record, display)
    except Exception as error:
        # A mistake found before anything was saved leaves nothing, so the corrected command can use the folder.
        if is_new and not isinstance(error, RunError) and not any(path.rglob(folder.checkpoint.name)):
            for made in ("inputs", "tensorboard"):
                shutil.rmtree(path / made, ignore_errors=True)
            for made in ("run.json", "metrics.jsonl", LOCK):
                (path / made).unlink(missing_ok=True)
            if not existed:
                with contextlib.suppress(OSError):
                    path.rmdir()
        raise
    return Run(path, plan.task.value, plan.method.value)


def _require_room(folder: Folder, fresh: bool) -> bool:
    if is_unused(folder.path):
        return True
    if not (folder.path / "run.json").exists():
        raise InputError(f"{folder.path} already holds other files. Choose a new or empty folder.")
    if fresh:
        raise InputError(
            f"{folder.path} already holds a run, which is never overwritten. "
            f"Choose another folder, or finish it with: tutee resume {folder.path}"
        )
    return False


def require_unchanged(record: Record, fingerprints: dict[str, str], path: Path) -> None:
    """Refuse to mix a changed task file, model or input into a run."""
    for name, digest in fingerprints.items():
        if record.fingerprints.setdefault(name, digest) != digest:
            raise InputError(
                f"The {name} has changed since {path} began. Put it back, or start a new run with --init {path}"
            )


def _finish(plan: Plan, folder: Folder, record: Record, display: Display) -> None:
    task, method, options = plan.task.value, plan.method.value, plan.options
    episodes = options.episodes or task.default_episodes
    # BLAS threads spin between NumPy's small products, and would take the cores from the simulator.
    with _status(folder, record), jax.default_device(_device(options.device)), threadpool_limits(1, "blas"):
        supplied, digests = inputs.supply(plan, folder.path, display)
        require_unchanged(record, digests, folder.path)
        # After the first checkpoint, the run that this one started from is not needed.
        start = Run(options.init).learned(task) if options.init and not folder.checkpoint.exists() else None
        job = Job(task, options.seed, options.threads or cpu_count(), supplied, start)
        with jax.enable_x64(method.float64), contextlib.closing(method.trainer(job)) as trainer:
            loop = Loop(trainer, folder, record, options, display)
            _announce(record, getattr(method, "steps", None), folder, display)
            loop.run(
                lambda model: task.evaluate(revive(model, task, method), min(episodes, INTERIM_EPISODES), options.seed)
            )
        if record.total:
            seconds = record.seconds
            display.say(f"Trained in {seconds['training']:.1f} s, after {seconds['compiling']:.1f} s of compiling.")
        folder.write_evaluation(task.evaluate(revive(folder.model(), task, method), episodes, options.seed))
    if options.report:
        Run(folder.path, task, method).report()


def _announce(record: Record, asked: int | None, folder: Folder, display: Display) -> None:
    opening = f"{record.task.name} with {record.method.name}, seed {record.seed}, in {folder.path}"
    if not record.total:
        display.say(f"{opening}: nothing to train, so evaluating.")
        return
    rounding = f" (rounded from {asked:,})" if asked not in (None, record.total) else ""
    resuming = f", resuming at {record.done:,}" if record.done else ""
    display.say(f"{opening}: {record.total:,} {record.unit}{rounding}{resuming}. Compiling…")


@contextlib.contextmanager
def _status(folder: Folder, record: Record) -> Iterator[None]:
    """Keep the record's status true however the run ends."""
    record.status, record.error = "running", ""
    folder.write_record(record)
    try:
        yield
    except BaseException as error:
        # Progress since the last save is gone, so the stored record is the true one.
        with contextlib.suppress(TuteeError):
            stored = folder.record()
            stored.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            stored.error = "" if isinstance(error, KeyboardInterrupt) else f"{type(error).__name__}: {error}"
            folder.write_record(stored)
        if isinstance(error, KeyboardInterrupt):
            # Also when it came during a child run or the evaluation, this is the run to resume.
            raise Interrupted(folder.path) from None
        if isinstance(error, RunError) and folder.checkpoint.exists():
            raise RunError(f"{error} The last checkpoint in {folder.path} is kept.") from error
        raise
    record.status = "done"
    folder.write_record(record)


def _device(name: str) -> Any:
    try:
        return jax.devices(name)[0]
    except RuntimeError:
        raise InputError(
            f"JAX finds no {name}. Install a JAX build for it (jax[cuda13], say), or use the cpu."
        ) from None
