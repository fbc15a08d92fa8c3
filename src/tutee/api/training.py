"""Starting and resuming runs."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from loky import cpu_count
from threadpoolctl import threadpool_limits

from tutee import catalog
from tutee.api.extending import advice, extension, with_budget
from tutee.api.planning import START, RunPlan, read_config
from tutee.api.run import Run, revive
from tutee.contracts import Evaluation, Job, Model, seed_stream
from tutee.errors import InputError, RunError, TuteeError
from tutee.policy import Policy
from tutee.randomness import global_streams
from tutee.runs import snapshots
from tutee.runs.display import Display
from tutee.runs.folder import LOCK, Folder, is_unused, numbered, require_unused, sole_writer
from tutee.runs.interruption import Interrupted
from tutee.runs.legend import Legend
from tutee.runs.loop import Callback, Hooks, Loop
from tutee.runs.record import Record, counted

INTERIM_EPISODES = 100


def train(
    task: Any,
    method: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    progress: bool = True,
    callback: Callback | None = None,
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
        callback: is given each row of metrics. If it returns False, the training ends there and is evaluated.
        settings: any setting of the run (``seed``, ``init``, …), the task or the method (``steps``, …).
    """
    _require_callable(callback)
    from_file = read_config(config) if config else {}
    method = method or from_file.get("method")
    from_file.pop("method", None)
    plan = RunPlan.make(task, method, from_file | settings)
    claimed = out is None
    if out is None:
        names = (re.split(r"[:/\\]", found.name)[-1] for found in (plan.task, plan.method))
        out = numbered(Path("runs"), re.sub(r"[^\w-]", "", "-".join(names)))
    return _accepted(carry_out(plan, Path(out), Display(progress), fresh=True, claimed=claimed, callback=callback))


def resume(
    path: str | os.PathLike[str],
    task: Any = None,
    method: Any = None,
    *,
    steps: int | None = None,
    network: Any = None,
    progress: bool = True,
    callback: Callback | None = None,
) -> Run:
    """Finish a run from its last checkpoint, or with ``steps`` go on until it has done so many in all.

    Give ``task``, ``method`` and ``network`` only if they were your own.
    """
    _require_callable(callback)
    run, display = Run(path, task, method), Display(progress)
    if run.folder.is_finished() and steps is None:
        display.say(f"{run.path} is already finished. {advice(run.record, run.folder)}")
        if run.record.options["report"] or run.folder.page.exists():
            with contextlib.suppress(RunError):  # The folder may be read-only.
                run.report()
        return _accepted(run)
    plan = RunPlan.recall(run.record, run._task, run._method, run.path, {"network": network})
    plan = plan if steps is None else with_budget(plan, run.record, steps, run.folder)
    return _accepted(carry_out(plan, run.path, display, fresh=False, extends=steps is not None, callback=callback))


def _require_callable(callback: object) -> None:
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function that takes a row of metrics, not a {type(callback).__name__}.")


def _accepted(run: Run) -> Run:
    """A finished run, unless its evaluation shows a broken promise. Its files are kept either way."""
    if run.evaluation and run.evaluation.failure:
        raise RunError(f"{run.evaluation.failure} The figures are in {run.path}.")
    return run


def carry_out(
    plan: RunPlan,
    path: Path,
    display: Display,
    fresh: bool,
    claimed: bool = False,
    extends: bool = False,
    callback: Callback | None = None,
) -> Run:
    """Take a folder to the end of its plan. With ``fresh`` it must be unused; otherwise it may hold this run.

    A ``claimed`` folder was made for this run, and goes again if the run is refused. With ``extends``, a run that
    was stopped or has a smaller budget goes on to the plan's.
    """
    folder = Folder(path)
    _require_room(folder, fresh)
    existed, is_mistake = path.exists() and not claimed, False
    try:
        with sole_writer(path), _true_page(folder):
            is_new = _require_room(folder, fresh)
            folder.clear_partial_files()
            try:
                record = plan.record() if is_new else folder.record()
                _require_same_sources(plan, folder, record)
                with extension(plan, folder, record) if extends else contextlib.nullcontext(record) as record:
                    if record.status != "done" or not folder.is_finished():
                        _finish(plan, folder, record, display, callback)
            except Exception as error:
                # A mistake found before anything was saved leaves nothing, so the corrected command can use the folder.
                is_mistake = is_new and not isinstance(error, RunError) and not any(path.rglob(folder.checkpoint.name))
                if is_mistake:
                    folder.forget()
                raise
    finally:
        with contextlib.suppress(OSError):
            if is_mistake:
                (path / LOCK).unlink(missing_ok=True)
            if is_mistake and not existed:
                path.rmdir()
    return Run(path, plan.task.as_given(), plan.method.as_given())


def _require_room(folder: Folder, fresh: bool) -> bool:
    require_unused(folder.path, "run.json")
    if is_unused(folder.path):
        return True
    if fresh:
        raise InputError(
            f"{folder.path} already holds a run, which is never overwritten. "
            f"Choose another folder, or finish it with: tutee resume {folder.path}"
        )
    return False


def require_unchanged(stored: dict[str, str], fingerprints: dict[str, str], path: Path) -> None:
    """Refuse to mix a changed task file, model or input into a run."""
    for name, digest in fingerprints.items():
        if stored.setdefault(name, digest) != digest:
            raise InputError(
                f"The {name} has changed since {path} began. Put it back, or start a new run with --init {path}"
            )


def _require_same_sources(plan: RunPlan, folder: Folder, record: Record) -> None:
    found = plan.fingerprints()
    # After the first checkpoint, the run that this one started from is not read again.
    if folder.checkpoint.exists() or folder.model_file.exists():
        found.pop(START, None)
    require_unchanged(record.fingerprints, found, folder.path)


def _finish(plan: RunPlan, folder: Folder, record: Record, display: Display, callback: Callback | None) -> None:
    task, method, options = plan.task.value, plan.method.value, plan.options
    episodes = options.episodes or task.default_episodes

    def evaluate(model: Model, episodes: int = episodes, seed: int = options.seed) -> Evaluation:
        with global_streams(seed):
            return task.evaluate(revive(model, task, method), episodes, seed)

    def redraw() -> None:
        if options.report or folder.page.exists():
            if not folder.page.exists():
                display.say(f"Report so far: {folder.page}")
            Run(folder.path).report(quick=True)

    # The episodes that choose the best model are not those that score it.
    choosing = int(seed_stream(options.seed, "choosing").generate_state(1)[0])
    interim = functools.partial(evaluate, episodes=min(episodes, INTERIM_EPISODES), seed=choosing)
    # A trained model whose checkpoint was deleted, to save room, must not be trained over.
    is_trained = record.is_trained and folder.model_file.exists() and not folder.checkpoint.exists()
    if record.stopped and not is_trained and not folder.checkpoint.exists():
        raise InputError(f"{folder.path} has lost its model, and has no checkpoint to make it from. Restore either.")
    # BLAS threads spin between NumPy's small products, and would take the cores from the simulator.
    with _status(folder, record), _computing_on(options.device), threadpool_limits(1, "blas"):
        if not is_trained:
            _train(plan, folder, record, display, Hooks(interim, redraw, callback))
        closing = evaluate(folder.model())
        snapshots.score_best(folder, record.done, closing, evaluate)
        folder.write_evaluation(closing)
    # A page that was drawn in mid-run is out of date now.
    if options.report or folder.page.exists():
        with _computing_on(options.device):
            Run(folder.path, task, method).report()


def _train(plan: RunPlan, folder: Folder, record: Record, display: Display, hooks: Hooks) -> None:
    task, method, options = plan.task.value, plan.method.value, plan.options
    if findings := task.findings():
        display.say(findings)
    supplied, digests = _supply(plan, folder.path, display)
    require_unchanged(record.inputs, digests, folder.path)
    Legend.of(task).write(folder.path)
    start = _start(plan, folder)
    # They may have been replaced between their digests and their reading.
    _require_same_sources(plan, folder, record)
    job = Job(task, options.seed, options.threads or cpu_count(), supplied, start, *record.earlier_steps[:1])
    choices = {"seed": options.seed} | {k: v for k, v in record.settings.items() if k not in plan.paths()}
    with jax.enable_x64(method.float64), contextlib.closing(method.trainer(job)) as trainer:
        loop = Loop(trainer, folder, record, choices, display)
        _announce(record, method.values().get("steps"), folder, display)
        loop.run(hooks)
    compiling, training = record.seconds["compiling"], record.seconds["training"]
    if record.stopped:
        display.say(f"The callback stopped the training at {counted(record.done, record.unit)}.")
    elif training:
        display.say(f"Trained in {training:.1f} s, after {compiling:.1f} s of compiling.")
    elif record.total:
        display.say(f"Trained in {compiling:.1f} s, with the compiling.")


def _start(plan: RunPlan, folder: Folder) -> Any:
    """What the run in ``init`` learned. Once this run has saved, that one is not needed."""
    if not plan.options.init:
        return None
    if not folder.checkpoint.exists() or not folder.model_file.exists():
        return Run(plan.options.init).learned(plan.task.value)
    # A method takes the shape of its network from the policy that it starts from, and the saved one has that shape.
    own = revive(folder.model(), plan.task.value, plan.method.value)
    return own if isinstance(own, Policy) else None


def _supply(plan: RunPlan, folder: Path, display: Display) -> tuple[dict[str, Any], dict[str, str]]:
    """Each input's value, and a digest of each.

    A supplier is called as ``supplier(input, plan, folder, display)`` and gives a value and its digest. The
    folder is its own to keep things in, and is handed to it again when the run resumes.
    """
    values, digests = {}, {}
    for name, wanted in plan.method.value.inputs(plan.task.value).items():
        supplier = catalog.find("input", wanted.kind)
        values[name], digests[name] = supplier(wanted, plan, folder / "inputs" / name, display)
    return values, digests


def _announce(record: Record, asked: int | None, folder: Folder, display: Display) -> None:
    opening = f"{record.task.name} with {record.method.name}, seed {record.seed}, in {folder.path}"
    if not record.total:
        display.say(f"{opening}: nothing to train, so evaluating.")
        return
    rounding = f" (rounded from {asked:,})" if asked not in (None, record.total) else ""
    resuming = f", resuming at {record.done:,}" if record.done else ""
    display.say(f"{opening}: {counted(record.total, record.unit)}{rounding}{resuming}. Compiling…")


@contextlib.contextmanager
def _true_page(folder: Folder) -> Iterator[None]:
    """A run that ends early must not leave a page which says that it is running."""
    record = folder.path / "run.json"
    before = record.stat().st_mtime_ns if record.exists() else None
    try:
        yield
    except BaseException:
        with contextlib.suppress(TuteeError, OSError):
            if folder.page.exists() and record.stat().st_mtime_ns != before:
                Run(folder.path).report(quick=True)
        raise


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


def _computing_on(name: str) -> contextlib.AbstractContextManager[Any]:
    try:
        device = jax.devices(name)[0]
    except RuntimeError:
        raise InputError(
            f"JAX finds no {name}. Install a JAX build for it (jax[cuda13], say), or use the cpu."
        ) from None
    # Naming even the default device makes JAX compile again what it compiled without that.
    return contextlib.nullcontext() if device == jax.devices()[0] else jax.default_device(device)
