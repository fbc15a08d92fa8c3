"""The page of one run."""

import math
from collections import defaultdict
from collections.abc import Sequence

from tutee.contracts import Evaluation
from tutee.figures import Chart, Figure, Line, Page, Table
from tutee.runs.curves import curve
from tutee.runs.folder import Row
from tutee.runs.record import Record, counted
from tutee.statistics import number


def run_page(record: Record, rows: Sequence[Row], evaluation: Evaluation | None, figures: Sequence[Figure]) -> Page:
    lead = f"Seed {record.seed}. "
    if record.total:
        lead += f"{counted(record.done, record.unit)} in {sum(record.seconds.values()):.1f} s. "
    if evaluation is None:
        lead += f"This run has not finished: its status is {record.status}. {record.error}"
    else:
        lead += f"Means over {counted(evaluation.episodes, 'fresh episodes')}. {evaluation.failure} {evaluation.note}"
    sections = {"What it does": figures, "Learning": _learning(record, rows, evaluation), "Settings": _settings(record)}
    return Page(f"{record.task.name} with {record.method.name}", lead, sections, _headline(evaluation))


def _headline(evaluation: Evaluation | None) -> list[tuple[str, str, str]]:
    cards = []
    for name, estimate in evaluation.metrics.items() if evaluation else ():
        is_share = evaluation is not None and evaluation.samples[name].dtype == bool
        mean, low, high = (f"{value:.1%}" if is_share else number(value) for value in estimate)
        cards.append((name, mean, "" if math.isnan(estimate.low) else f"95% interval: {low} to {high}"))
    return cards


def _learning(record: Record, rows: Sequence[Row], evaluation: Evaluation | None) -> list[Chart]:
    lines = defaultdict(list)
    measured = dict.fromkeys(name for row in rows for name in row if name != "step")
    headlines = [name for name in (evaluation.samples if evaluation else ()) if name in measured]
    for name in dict.fromkeys([*headlines, *measured]):
        group, _, label = name.partition("/")
        lines[f"{group} by term" if group == "reward" and label else group].append(Line(*curve(rows, name), label))
    return [Chart(title[:1].upper() + title[1:], record.unit, "", layers) for title, layers in lines.items()]


def _settings(record: Record) -> list[Table]:
    owners = {"task": record.task.settings, "method": record.method.settings, "run": record.options}
    rows = [(name, str(value), owner) for owner, settings in owners.items() for name, value in settings.items()]
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    return [
        Table(
            "Every setting",
            ("setting", "value", "of the"),
            [row for row in rows if row[1] != "None"],
            versions,
        )
    ]
