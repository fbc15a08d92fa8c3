"""Copies of a run at one moment, each a run folder of its own inside it: the best so far, and each earlier ending."""

import dataclasses
import shutil
import sys
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from tutee.contracts import Evaluation, Model, Task
from tutee.runs import storage
from tutee.runs.folder import Folder, Row
from tutee.runs.record import Record, counted

INTERIM = "evaluation "
"""Begins the name of each score that was taken during training."""

Merit = Callable[[Row], tuple[float, ...]]
"""Orders scores by their names and means. More is better."""


def merit(task: Task, means: Row) -> tuple[float, ...]:
    """Orders a task's evaluations: by the headline, and where that ties, by the return."""
    headline = next(iter(means), "")
    return tuple(means.get(name, -sys.float_info.max) for name in (headline, "return"))


def interim_scores(row: Row) -> Row:
    return {name.removeprefix(INTERIM): value for name, value in row.items() if name.startswith(INTERIM)}


def keep_if_best(folder: Folder, record: Record, rows: Sequence[Row], model: Model, merit: Merit) -> None:
    """Keep the model that the last row scored, unless an earlier one did better."""
    best = folder.best
    earlier = best.metrics()
    if earlier and merit(interim_scores(earlier[-1])) > merit(interim_scores(rows[-1])):
        return
    best.forget_evaluation()
    best.page.unlink(missing_ok=True)
    best.write_model(model)
    best.write_record(msgspec.structs.replace(record, status="interrupted", stopped=True))
    # Last, so that a kill never leaves an older model with this one's score.
    best.write_metrics(rows)


def score_best(folder: Folder, done: int, closing: Evaluation, evaluate: Callable[[Model], Evaluation]) -> None:
    """Give the best model its closing evaluation, whose episodes had no part in choosing it."""
    best = folder.best
    if not (rows := best.metrics()):
        return
    record = best.record()
    evaluation = closing if record.done == done else evaluate(best.model())
    remark = f"This is the best model of its run, after {counted(record.done, record.unit)}."
    chosen_by, means = interim_scores(rows[-1]), {name: x.mean for name, x in evaluation.metrics.items()}
    is_varied = any(np.ptp(x.astype(float)) > 0 for x in evaluation.samples.values() if x.size)
    if is_varied and all(means.get(name) == mean for name, mean in chosen_by.items()):
        remark += " It scored exactly this when it was chosen. If the episodes were the same, the score flatters it."
    best.write_evaluation(dataclasses.replace(evaluation, note=f"{remark} {evaluation.note}".strip()))
    best.write_record(msgspec.structs.replace(record, status="done"))


def keep_ending(folder: Folder, record: Record) -> None:
    """Copy a finished run, but for its checkpoint, before it trains on."""
    place = folder.path / f"steps-{record.done}"
    if place.exists():
        return
    with storage.new_folder(place) as partial:
        for name in ("run.json", "model.safetensors", "metrics.jsonl", "evaluation.json"):
            if (folder.path / name).exists():
                shutil.copyfile(folder.path / name, partial / name)
