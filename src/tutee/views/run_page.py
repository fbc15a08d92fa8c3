"""The page of one run, finished or not."""

import datetime
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tutee import catalog
from tutee.contracts import Evaluation, written_as
from tutee.figures import Card, Chart, Figure, Line, Metric, Page, Table, Verdict
from tutee.runs.curves import curve
from tutee.runs.folder import Row
from tutee.runs.legend import Legend
from tutee.runs.record import Named, Record, counted, duration
from tutee.runs.snapshots import INTERIM
from tutee.views.results import card, in_training, sentence

MOST_QUICK_CHARTS = 6


def run_page(
    record: Record,
    legend: Legend,
    rows: Sequence[Row],
    evaluation: Evaluation | None,
    figures: Sequence[Figure],
    saved: datetime.datetime,
    quick: bool = False,
) -> Page:
    """``saved`` is when the record was written. A ``quick`` page has only the first few learning curves."""
    measured = list(dict.fromkeys(name for row in rows for name in row if name != "step"))
    scores = list(evaluation.samples if evaluation else legend.meanings)
    # Without an evaluation, the fullest row shows which score is the task's headline.
    order = scores if evaluation else [name for name in max(rows, key=len, default={}) if name in scores]
    measured = list(dict.fromkeys([*(name for name in order if name in measured), *measured]))
    meanings = {**legend.meanings, **{name: evaluation.meaning(name) for name in scores if evaluation}}
    facts = [f"seed {record.seed}"]
    if record.done:
        facts += [counted(record.done, record.unit), f"{duration(sum(record.seconds.values()))} of training"]
    if evaluation:
        facts.append(f"scored on {counted(evaluation.episodes, 'fresh episodes')}")
    charts = _learning(record, rows, measured, meanings)
    return Page(
        f"{record.task.name} with {record.method.name}",
        f"{about(record.task, legend)}\n{_method(record.method)}",
        {
            "What it does": figures,
            "Learning": charts[: MOST_QUICK_CHARTS if quick else None],
            "Every setting": _settings(record),
        },
        headline=_results(evaluation, rows) if evaluation else _latest(rows, measured, meanings),
        verdicts=_verdicts(evaluation) if evaluation else [_status(record, saved)],
        facts=facts,
        notes=evaluation.note.splitlines() if evaluation else (),
        progress=min(record.done / max(record.total, 1), 1) if record.status == "running" else None,
    )


def about(task: Named, legend: Legend) -> str:
    """A sentence on a task."""
    if task.origin == "built-in" and task.name in catalog.entries("task"):
        return sentence(catalog.entries("task")[task.name].about)
    kind = "A Gymnasium environment, in which a policy earns as much reward as it can."
    return legend.about or (kind if task.origin == "gymnasium" else "A task of your own.")


def _method(method: Named) -> str:
    entry = catalog.entries("method").get(method.name) if method.origin == "built-in" else None
    return f"Method — {entry.about}." if entry else "The method is your own."


def _verdicts(evaluation: Evaluation) -> list[Verdict]:
    if evaluation.failure and not (evaluation.verdict and evaluation.verdict.tone == "bad"):
        return [Verdict("bad", "The evaluation failed", evaluation.failure)]
    return [evaluation.verdict] if evaluation.verdict else []


def _status(record: Record, saved: datetime.datetime) -> Verdict:
    """Why there is no result yet."""
    progress = f"{record.done:,} of {counted(record.total, record.unit)}"
    share = f"{record.done / max(record.total, 1):.0%}"
    if record.status == "failed":
        return Verdict(
            "bad", "This run failed", record.error + f" It was last saved at {progress}." * bool(record.done)
        )
    if record.status != "running":
        return Verdict(
            "doubtful",
            "This run has not finished",
            f"It was interrupted at {progress}. “tutee resume” goes on from there.",
        )
    if not record.done:
        title, text = "Running", "It has saved no progress yet."
    elif record.done >= record.total:
        title, text = "Running: evaluating", f"All {counted(record.total, record.unit)} are done."
    else:
        left = record.seconds.get("training", 0) * (record.total / record.done - 1)
        title, text = f"Running: {share} done", progress + f", with about {duration(left)} left" * (left > 0) + "."
    return Verdict(
        "",
        title,
        f"{text} This page reloads itself, and shows the run as saved at {saved:%H:%M:%S on %d %B}. "
        "If that is long past, the run was killed, and “tutee resume” goes on from there.",
    )


def _results(evaluation: Evaluation, rows: Sequence[Row]) -> list[Card]:
    cards = [
        card(name, evaluation.meaning(name), evaluation.shown(name), evaluation.standing(name))
        for name in evaluation.samples
    ]
    if cards and not cards[0].verdict:
        # With no target, where training began is the only yardstick.
        first = curve(rows, cards[0].name)[1][:1]
        if first.size and math.isfinite(first[0]):
            began = Verdict("", "At the start of training", written_as(evaluation.meaning(cards[0].name), first[0]))
            cards[0] = cards[0]._replace(verdict=began)
    return cards


def _latest(rows: Sequence[Row], measured: Sequence[str], meanings: Mapping[str, Metric]) -> list[Card]:
    cards = []
    for name in [name for name in measured if not name.startswith("reward/")][:3]:
        metric, values = in_training(name, meanings), curve(rows, name)[1]
        remark = f"Lately, in training. It began at {written_as(metric, values[0])}."
        cards.append(card(name, metric, float(values[-1]))._replace(remark=remark))
    return cards


def _learning(
    record: Record, rows: Sequence[Row], measured: Sequence[str], meanings: Mapping[str, Metric]
) -> list[Chart]:
    lines = defaultdict(list)
    for name in measured:
        group, _, label = name.partition("/")
        if name.startswith(INTERIM):
            group, label = name.removeprefix(INTERIM), "evaluation"
        elif INTERIM + name in measured:
            label = "training"
        lines[group].append(Line(*curve(rows, name), label))
    charts = []
    for name, layers in lines.items():
        metric, title = in_training(name, meanings), "reward by term" if name == "reward" and layers[0].label else name
        charts.append(
            Chart(
                title[:1].upper() + title[1:],
                record.unit,
                metric.label(name),
                layers,
                sentence(metric.meaning),
                share_y=metric.share,
            )
        )
    return charts


def _settings(record: Record) -> list[Table]:
    owners = {"Task": record.task.settings, "Method": record.method.settings, "Run": record.options}
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    return [
        Table(
            owner,
            ("setting", "value"),
            [(name, _written(x)) for name, x in settings.items()],
            versions * (owner == "Run"),
        )
        for owner, settings in owners.items()
        if settings
    ]


def _written(value: object) -> str:
    """As a flag or a config file would give it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value) or '""'
