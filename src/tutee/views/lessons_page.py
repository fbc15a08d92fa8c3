"""The page of one or more lessons: the user study's table, and correction time against regret."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutee.figures import Chart, Figure, Line, Page, Points, Table
from tutee.runs.lesson import Lesson
from tutee.statistics import estimate, number

MOST_TRACES = 6


def page(paths: Sequence[Path]) -> Page:
    lessons = {str(path): Lesson.open(path) for path in {path.resolve(): path for path in paths}.values()}
    traces = [_trace(name, one) for name, one in list(lessons.items())[:MOST_TRACES]]
    sections: dict[str, Sequence[Figure]] = {
        "Results": results(list(lessons.values())),
        "Estimates": traces,
        "Every lesson": [_every_lesson(lessons)],
    }
    people = {one.participant for one in lessons.values()} - {""}
    lead = f"Lessons: {len(lessons):,}. Labelled participants: {len(people):,}."
    return Page("Teaching by hand", lead, sections)


def results(lessons: Sequence[Lesson]) -> list[Figure]:
    """People, simulated humans and replays are never pooled."""
    by_rule, by_task = defaultdict(list), defaultdict(list)
    for one, task in zip(lessons, _tasks(lessons), strict=True):
        rule = one.rule if one.human == "person" else f"{one.rule} ({one.human})"
        by_rule[rule].append(one)
        by_task[rule, task].append(one)
    groups = {(rule, "all"): group for rule, group in by_rule.items()}
    if len({task for _, task in by_task}) > 1:
        groups |= dict(sorted(by_task.items(), key=lambda group: group[0][::-1]))
    rows = []
    for names, group in groups.items():
        regrets, times = [one.regret for one in group], [one.correction_time for one in group]
        rows.append([*names, len(group), mean_and_deviation(regrets), mean_and_deviation(times), estimate(regrets)])
    header = ["rule", "task", "lessons", "regret", "correction time (s)", "mean regret"]
    caption = "Mean ± standard deviation over lessons, then the mean regret with its 95% interval."
    points = [
        Points([one.correction_time for one in group], [one.regret for one in group], rule, size=6)
        for rule, group in by_rule.items()
    ]
    return [
        Table("Regret and correction time", header, rows, caption),
        Chart("Correction time against regret", "correction time (s)", "regret", points, "One dot for each lesson."),
    ]


def mean_and_deviation(values: Any) -> str:
    deviation = f" ± {number(round(float(np.std(values, ddof=1)), 9))}" if len(values) > 1 else ""
    return number(float(np.mean(values))) + deviation


def _tasks(lessons: Sequence[Lesson]) -> list[str]:
    """Each lesson's task, with those of its settings in which the lessons differ."""
    values = defaultdict(set)
    for one in lessons:
        for name, value in one.task.settings.items():
            values[name].add(str(value))
    differing = [[f"{name} {x}" for name, x in one.task.settings.items() if len(values[name]) > 1] for one in lessons]
    return [", ".join([one.task.name, *words]) for one, words in zip(lessons, differing, strict=True)]


def _trace(name: str, lesson: Lesson) -> Chart:
    times = [0.0, *(one.time for one in lesson.corrections)]
    lines = [Line(times, values, label) for label, values in zip(lesson.features, lesson.thetas.T, strict=True)]
    wish = ", ".join(f"{weight:.2g}" for weight in lesson.wish)
    return Chart(name, "seconds", "θ", lines, f"The person was asked for the direction of ({wish}).")


def _every_lesson(lessons: dict[str, Lesson]) -> Table:
    rows = [
        [
            *(name, one.participant, one.human, task, one.rule, len(one.corrections), one.correction_time),
            *(one.regret, one.noise, one.bias and ",".join(f"{value:.2f}" for value in one.bias)),
        ]
        for (name, one), task in zip(lessons.items(), _tasks(list(lessons.values())), strict=True)
    ]
    header = ["lesson", "participant", "human", "task", "rule", "corrections", "seconds", "regret", "noise", "bias"]
    caption = "Noise and bias are fitted in action limits, as --noise and --bias take them."
    return Table("Lessons", header, rows, caption, folded=len(rows) > 12)
