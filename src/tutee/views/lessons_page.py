"""The page of one or more lessons: the user study's table, and correction time against regret."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutee.figures import Chart, Figure, Line, Page, Points, Table, Text
from tutee.runs.lesson import REGRET, Lesson
from tutee.runs.record import Named
from tutee.statistics import estimate, number

MOST_TRACES = 24


def page(paths: Sequence[Path]) -> Page:
    given = {str(path): Lesson.open(path) for path in {path.resolve(): path for path in paths}.values()}
    lessons = {name: one for name, one in given.items() if one.was_attended}
    people = {one.participant for one in lessons.values()} - {""}
    lead = f"Lessons: {len(lessons):,}. Labelled participants: {len(people):,}. {REGRET}"
    if absent := [name for name in given if name not in lessons]:
        lead += f" Not counted, since nobody pushed and nobody may have been there: {', '.join(absent)}."
    traces: list[Figure] = [_trace(name, one) for name, one in list(lessons.items())[:MOST_TRACES]]
    if len(lessons) > MOST_TRACES:
        remedy = "To draw another, give its folder alone to tutee report."
        traces.insert(0, Text("", f"The first {MOST_TRACES} of the {len(lessons):,} lessons are drawn. {remedy}"))
    sections: dict[str, Sequence[Figure]] = {
        "Results": results(list(lessons.values())),
        "What the arm learned": traces,
        "Every lesson": [_every_lesson(lessons)],
    }
    return Page("Teaching by hand", lead, sections if lessons else {}, _headline(list(lessons.values())))


def _rule(lesson: Lesson) -> str:
    return lesson.rule if lesson.human == "person" else f"{lesson.rule} ({lesson.human})"


def _first_regrets(lessons: Sequence[Lesson]) -> list[float]:
    """None at all, if a lesson lacks its own, since the rest would not compare with the regrets after."""
    known = [one.first_regret for one in lessons if one.first_regret is not None]
    return known if len(known) == len(lessons) else []


def _headline(lessons: Sequence[Lesson]) -> list[tuple[str, str, str]]:
    cards = []
    for rule in dict.fromkeys(map(_rule, lessons)):
        group = [one for one in lessons if _rule(one) == rule]
        before, after = _first_regrets(group), number(float(np.mean([one.regret for one in group])))
        value = f"{number(float(np.mean(before)))} → {after}" if before else after
        mean = f", as a mean of {len(group):,} lessons" * (len(group) > 1)
        cards.append((f"regret under {rule}", value, f"{'before and ' * bool(before)}after teaching{mean}"))
    return cards


def results(lessons: Sequence[Lesson]) -> list[Figure]:
    """People, simulated humans and replays are never pooled."""
    by_rule, by_task = defaultdict(list), defaultdict(list)
    for one, task in zip(lessons, _tasks(lessons), strict=True):
        by_rule[_rule(one)].append(one)
        by_task[_rule(one), task].append(one)
    groups = {(rule, "all"): group for rule, group in by_rule.items()}
    if len({task for _, task in by_task}) > 1:
        groups |= dict(sorted(by_task.items(), key=lambda group: group[0][::-1]))
    rows = []
    for names, group in groups.items():
        regrets, times = [one.regret for one in group], [one.correction_time for one in group]
        mean = estimate(regrets)
        mean = mean._replace(low=max(mean.low, 0.0))
        before = mean_and_deviation(known) if (known := _first_regrets(group)) else None
        rows.append([*names, len(group), *map(mean_and_deviation, (regrets, times)), mean, before])
    header = ["rule", "task", "lessons", "regret", "correction time (s)", "mean regret", "regret before"]
    caption = (
        "Each figure is a mean ± a standard deviation over lessons, except that the mean regret has its 95% interval. "
        "The correction time is the time spent pushing."
    )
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
    """Each lesson's task and robot, with those of its settings in which the lessons differ."""
    values = defaultdict(set)
    for one in lessons:
        for name, value in one.task.settings.items():
            values[name].add(str(value))

    def described(task: Named) -> str:
        settings = {name: x for name, x in task.settings.items() if x is not None}
        # Many robots' files are called scene.xml, so the folder is named too.
        file = Path(settings.pop("robot")) if isinstance(settings.get("robot"), str) else None
        arm = f" on {file.parent.name}/{file.name}" if file else ""
        return ", ".join([task.name + arm, *(f"{name} {x}" for name, x in settings.items() if len(values[name]) > 1)])

    return [described(one.task) for one in lessons]


def _trace(name: str, lesson: Lesson) -> Chart:
    """Each weight holds its value until the next correction."""
    times = [one.time for one in lesson.corrections]
    edges = [0.0, *np.repeat(times, 2), 1.15 * max(times, default=1.0)]
    weights = np.repeat(lesson.thetas, 2, axis=0).T
    lines = [Line(edges, values, label) for label, values in zip(lesson.features, weights, strict=True)]
    wish = ", ".join(f"{label} {weight:+.2g}" for label, weight in zip(lesson.features, lesson.wish, strict=True))
    before = "" if lesson.first_regret is None else f"began at {number(lesson.first_regret)} and "
    caption = f"Each step is a correction. The weights to teach were in these proportions: {wish}. "
    return Chart(name, "seconds", "weight", lines, f"{caption}Regret {before}ended at {number(lesson.regret)}.")


def _every_lesson(lessons: dict[str, Lesson]) -> Table:
    rows = [
        [
            *(name, one.participant, one.human, task, one.rule, len(one.corrections), one.correction_time),
            *(one.first_regret, one.regret, one.noise, one.bias and ",".join(f"{value:.2f}" for value in one.bias)),
        ]
        for (name, one), task in zip(lessons.items(), _tasks(list(lessons.values())), strict=True)
    ]
    header = ["lesson", "participant", "human", "task", "rule", "corrections", "seconds"]
    header += ["regret before", "regret", "noise", "bias"]
    caption = (
        "Noise is how much the pushes scattered, and bias how far they leaned one way on each axis. Both are shares "
        "of the largest correction, as --noise and --bias take them."
    )
    return Table("Lessons", header, rows, caption, folded=len(rows) > 12)
