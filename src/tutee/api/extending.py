"""Going on to a larger budget."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from tutee.api.planning import RunPlan
from tutee.errors import InputError
from tutee.runs import snapshots
from tutee.runs.folder import Folder
from tutee.runs.record import Record, counted


def advice(record: Record, folder: Folder) -> str:
    """How a finished run can be trained further."""
    if not _has_budget(record) or not folder.checkpoint.exists():
        return f"To train further, start a run with --method {record.method.address} --init {folder.path}"
    if record.stopped:
        return (
            f"It was stopped at {counted(record.done, record.unit)}. To go on, resume it with --steps {record.budget}"
        )
    return f"To train further, resume it with a larger total, such as --steps {2 * record.budget}"


def _has_budget(record: Record) -> bool:
    """A plan is a single step, whatever its ``steps``."""
    steps = record.method.settings.get("steps", 0)
    return steps != 0 and (max(record.total, record.done) > 1 or record.total == steps)


def with_budget(plan: RunPlan, record: Record, steps: int, folder: Folder) -> RunPlan:
    """A stored run's plan with more steps."""
    if not record.total and record.status != "done":
        raise InputError(f"{folder.path} has not saved yet. Resume it without steps first.")
    if not _has_budget(record):
        raise InputError(f"{folder.path} has no budget to raise: its {record.method.name} does not learn in steps.")
    method = plan.method.value.replace({"steps": steps})
    asked, before = method.values()["steps"], record.budget
    if asked < before:
        raise InputError(
            f"{folder.path} already has a budget of {counted(before, record.unit)}. "
            f"steps is the new total, so for {asked:,} more give {before + asked:,}."
        )
    if asked > before and folder.is_in_sweep():
        raise InputError(
            f"{folder.path} belongs to a sweep, whose runs must stay alike. Copy it to another folder, and resume that."
        )
    return replace(plan, method=replace(plan.method, value=method))


@contextlib.contextmanager
def extension(plan: RunPlan, folder: Folder, record: Record) -> Iterator[Record]:
    """Give the record of a run that goes on to its plan's budget. If that is refused, the run stays as it was."""
    steps = plan.method.value.values()["steps"] or record.budget
    if steps == record.budget and not record.stopped:
        yield record
        return
    if record.done and not folder.checkpoint.exists():
        raise InputError(
            f"{folder.path} has no checkpoint, so it cannot go on where it ended. "
            f"To start from its weights, train with --init {folder.path}"
        )
    if folder.is_finished():
        snapshots.keep_ending(folder, record)
    extended = msgspec.structs.replace(record, status="running", stopped=False)
    if steps > record.budget:
        extended.earlier_steps = [*record.earlier_steps, record.budget]
        extended.method = msgspec.structs.replace(record.method, settings=record.method.settings | {"steps": steps})
    try:
        yield extended
    except InputError:
        if folder.record().done == record.done:
            folder.write_record(record)
        raise
