"""The page of a sweep, or of several runs."""

import math
from collections.abc import Mapping, Sequence

from tutee.contracts import standing, written_as
from tutee.figures import Card, Figure, Page, Table, Verdict
from tutee.runs.folder import Folder
from tutee.runs.record import counted
from tutee.runs.snapshots import INTERIM
from tutee.statistics import Estimate
from tutee.sweeps.comparison import ENOUGH_SEEDS, MOST_DRAWN_GROUPS, Sweep
from tutee.sweeps.journal import DEFAULTS, FOUND, flags
from tutee.views.results import card
from tutee.views.run_page import about

MOST_CHARTS = 6


def comparison_page(sweep: Sweep) -> Page:
    results: list[Figure] = [sweep.table(), *(sweep.spread(metric) for metric in sweep.metrics[:MOST_CHARTS])]
    rows = [row for name in sweep.ranked[:MOST_DRAWN_GROUPS] for row in Folder(sweep.groups[name][0].path).metrics()]
    measured = list(dict.fromkeys(name for row in rows for name in row if name != "step"))
    scores = [name for metric in sweep.metrics for name in (INTERIM + metric, metric) if name in measured]
    sections: dict[str, Sequence[Figure]] = {
        "Final scores": results,
        "Learning": [sweep.curves(name) for name in (scores or measured)[:MOST_CHARTS]],
        "Runs": [sweep.seeds()],
        "Search": [sweep.journal.table()] if sweep.journal else [],
        "Details": [sweep.differences(), *_meanings(sweep)] if len(sweep.groups) > 1 else _meanings(sweep),
    }
    tasks = {
        cell.record.task.name: (cell.record.task, name)
        for name, cells in sweep.groups.items()
        for cell in cells
        if cell.record
    }
    return Page(
        f"Comparison on {', '.join(tasks)}" if tasks else "Comparison",
        " ".join(dict.fromkeys(about(task, sweep.legends[group]) for task, group in tasks.values())),
        sections,
        headline=_first(sweep) if sweep.ranks else (),
        verdicts=[*_warnings(sweep), *filter(None, [search_verdict(sweep)])],
        facts=[counted(len(sweep.groups), "groups"), counted(len(sweep.cells), "runs")],
        notes=_notes(sweep),
    )


def search_verdict(sweep: Sweep) -> Verdict | None:
    """Whether what a search found beats the defaults on the fresh seeds, by the first metric on which they differ."""
    if not sweep.journal:
        return None
    text = f"The search found {flags(sweep.found)}"
    for name in [name for name in sweep.metrics if sweep.meaning(name).better]:
        (pairs, gap), meaning = sweep.difference(FOUND, DEFAULTS, name), sweep.meaning(name)
        if not gap.mean or not pairs:
            continue
        text = f"On {counted(pairs, 'fresh seeds')}, {meaning.label(name)} changed by {gap}. {text}"
        if not gap.low * gap.high > 0:
            break
        if (gap.mean > 0) == (meaning.better == "higher"):
            return Verdict("good", "Better than the defaults", text)
        return Verdict("bad", "Worse than the defaults", text)
    return Verdict("doubtful", "Not clearly better than the defaults", text)


def _warnings(sweep: Sweep) -> list[Verdict]:
    warnings, total = [], len(sweep.cells)
    if broken := sum(bool(cell.scores.failure) for cell in sweep.cells):
        text = "They are listed under Every seed, and count in the estimates. Their groups are ranked last."
        warnings.append(Verdict("bad", f"{broken} of {total} runs failed their evaluation", text))
    if sweep.unfinished:
        text = "They are listed under Every seed. The estimates cover the others only, and may flatter."
        has_failed = any(cell.status == "failed" for cell in sweep.unfinished)
        title = f"{len(sweep.unfinished)} of {total} runs did not finish"
        warnings.append(Verdict("bad" if has_failed else "doubtful", title, text))
    return warnings


def _first(sweep: Sweep) -> list[Card]:
    """The scores of the group that ranks first."""
    group, cards = sweep.ranked[0], []
    estimates = {metric: sweep.estimate(group, metric) for metric in sweep.metrics}
    means = {metric: one.mean for metric, one in estimates.items() if not math.isnan(one.mean)}
    for name in list(means)[:4]:
        metric = sweep.meaning(name, group)
        cards.append(card(name, metric, estimates[name], standing(metric, estimates[name], means)))
    cards[0] = _with_seeds(cards[0], sweep, group, means)
    if len(sweep.groups) > 1:
        equal = "Equal " if list(sweep.ranks.values()).count(1) > 1 else ""
        title = f"{equal}{sweep.superlative} {cards[0].name}"
        cards[0] = cards[0]._replace(name=f"{title[0].upper()}{title[1:]}: {group}")
    return cards


def _with_seeds(first: Card, sweep: Sweep, group: str, means: Mapping[str, float]) -> Card:
    """An interquartile mean ignores a seed that failed, so the headline also says how the seeds differ."""
    metric = sweep.meaning(first.name, group)
    scores = [score for score in sweep.scores(group, first.name) if not math.isnan(score)]
    if len(set(scores)) < 2:
        return first
    spread = f"Seeds score from {written_as(metric, min(scores))} to {written_as(metric, max(scores))}."
    first = first._replace(remark=f"{first.remark}. {spread}" if first.remark else spread)
    each = [standing(metric, Estimate(score, math.nan, math.nan), means) for score in scores]
    if (
        first.verdict
        and first.verdict.tone == "good"
        and (missed := sum(not one or one.tone != "good" for one in each))
    ):
        title = f"{first.verdict.title}, but not on {missed} of {len(scores)} seeds"
        return first._replace(verdict=Verdict("doubtful", title, first.verdict.text))
    return first


def _notes(sweep: Sweep) -> list[str]:
    """Whether the first group's lead is more than chance."""
    if len(sweep.ranks) < 2:
        return []
    (first, second), metric = sweep.ranked[:2], sweep.metrics[0]
    pairs, gap = sweep.difference(first, second, metric)
    sign = -1 if sweep.meaning(metric).better == "lower" else 1
    if pairs < ENOUGH_SEEDS:
        lead = f"With {counted(pairs, 'seeds')}, it is too early to tell it from the next, {second}."
    elif sign * gap.low > 0 and sign * gap.high > 0:
        lead = f"Its {metric} is clearly ahead of the next, {second}."
    else:
        lead = f"Its {metric} is not clearly ahead of the next, {second}."
    flatters = " The first of many owes something to luck, so confirm it on fresh seeds." * (len(sweep.ranks) > 2)
    return [f"These are the scores of {first}, which ranks first. {lead}{flatters}"]


def _meanings(sweep: Sweep) -> list[Table]:
    metrics = {name: sweep.meaning(name) for name in sweep.metrics}
    rows = [(name, one.meaning, "share" if one.share else one.unit, one.better) for name, one in metrics.items()]
    return [Table("Metrics", ["metric", "meaning", "unit", "better"], rows)] if rows else []
