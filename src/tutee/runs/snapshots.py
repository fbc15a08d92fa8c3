"""Copies of a run at one moment, each a run folder of its own inside it: the best so far, and each earlier ending."""

import dataclasses
import math
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence

import msgspec
import numpy as np

from tutee.contracts import Evaluation, Model
from tutee.figures import Metric
from tutee.runs import storage
from tutee.runs.folder import Folder, Row
from tutee.runs.legend import LEGEND, Legend
from tutee.runs.record import Record, counted

INTERIM = "evaluation "
"""Begins the name of each score that was taken during training."""


def merit(meanings: Mapping[str, Metric], means: Row) -> list[float]:
    """Orders evaluations, the best last: by success, and then by each metric that has a better direction.

    An undefined metric counts as the worst. The list is empty if no metric has a direction.
    """
    signs = {name: 1 if one.better == "higher" else -1 for name, one in meanings.items() if one.better}
    if not signs.keys() & means.keys():
        return []
    # An environment may report success only when it is true, so that place is always kept.
    signed = [signs[name] * means.get(name, math.nan) for name in dict.fromkeys(["success", *means]) if name in signs]
    return [value if math.isfinite(value) else -sys.float_info.max for value in signed]


def interim_scores(row: Row) -> Row:
    return {name.removeprefix(INTERIM): value for name, value in row.items() if name.startswith(INTERIM)}


def keep_if_best(folder: Folder, record: Record, rows: Sequence[Row], model: Model, means: Row) -> None:
    """Keep the model that the last row scored with these ``means``, unless an earlier one did better."""
    best, legend = folder.best, Legend.read(folder.path, record)
    kept = best.metrics()
    earlier = dict.fromkeys(means, math.nan) | interim_scores(kept[-1] if kept else {})
    now = merit(legend.meanings, means)
    if not now or merit(legend.meanings, earlier) > now:
        return
    best.forget_evaluation()
    best.page.unlink(missing_ok=True)
    best.write_model(model)
    legend.write(best.path)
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
        for name in ("run.json", LEGEND, "model.safetensors", "metrics.jsonl", "evaluation.json"):
            if (folder.path / name).exists():
                shutil.copyfile(folder.path / name, partial / name)
