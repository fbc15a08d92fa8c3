"""The page of one or more recordings: the user study's table, and correction time against regret."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutee.figures import Chart, Figure, Line, Page, Points, Table
from tutee.runs.recording import Recording
from tutee.statistics import estimate, number

MOST_TRACES = 6


def page(paths: Sequence[Path]) -> Page:
    recordings = {str(path): Recording.open(path) for path in {path.resolve(): path for path in paths}.values()}
    traces = [_trace(name, one) for name, one in list(recordings.items())[:MOST_TRACES]]
    sections: dict[str, Sequence[Figure]] = {
        "Results": results(list(recordings.values())),
        "Estimates": traces,
        "Trials": [_trials(recordings)],
    }
    people = {one.participant for one in recordings.values()} - {""}
    lead = f"Trials: {len(recordings):,}. Labelled participants: {len(people):,}."
    return Page("Teaching by hand", lead, sections)


def results(recordings: Sequence[Recording]) -> list[Figure]:
    """People, simulated humans and replays are never pooled."""
    by_rule, by_task = defaultdict(list), defaultdict(list)
    for one in recordings:
        rule = one.rule if one.human == "person" else f"{one.rule} ({one.human})"
        by_rule[rule].append(one)
        by_task[rule, _task(one)].append(one)
    groups = {(rule, "all"): trials for rule, trials in by_rule.items()}
    if len({task for _, task in by_task}) > 1:
        groups |= dict(sorted(by_task.items(), key=lambda group: group[0][::-1]))
    rows = []
    for names, trials in groups.items():
        regrets, times = [one.regret for one in trials], [one.correction_time for one in trials]
        rows.append([*names, len(trials), mean_and_deviation(regrets), mean_and_deviation(times), estimate(regrets)])
    header = ["rule", "task", "trials", "regret", "correction time (s)", "mean regret"]
    caption = "Mean ± standard deviation over trials, then the mean regret with its 95% interval."
    points = [
        Points([one.correction_time for one in trials], [one.regret for one in trials], rule, size=6)
        for rule, trials in by_rule.items()
    ]
    return [
        Table("Regret and correction time", header, rows, caption),
        Chart("Correction time against regret", "correction time (s)", "regret", points, "One dot for each trial."),
    ]


def mean_and_deviation(values: Any) -> str:
    deviation = f" ± {number(round(float(np.std(values, ddof=1)), 9))}" if len(values) > 1 else ""
    return number(float(np.mean(values))) + deviation


def _task(recording: Recording) -> str:
    goal = recording.task.settings.get("goal")
    return recording.task.name + (f" {goal}" if goal else "")


def _trace(name: str, recording: Recording) -> Chart:
    times = [0.0, *(one.time for one in recording.corrections)]
    lines = [Line(times, values, label) for label, values in zip(recording.features, recording.thetas.T, strict=True)]
    wish = ", ".join(f"{weight:.2g}" for weight in recording.wish)
    return Chart(name, "seconds", "θ", lines, f"The person was asked for the direction of ({wish}).")


def _trials(recordings: dict[str, Recording]) -> Table:
    rows = [
        [
            *(name, one.participant, one.human, _task(one), one.rule, len(one.corrections), one.correction_time),
            *(one.regret, one.noise, one.bias and ",".join(f"{value:.2f}" for value in one.bias)),
        ]
        for name, one in recordings.items()
    ]
    header = ["recording", "participant", "human", "task", "rule", "corrections", "seconds", "regret", "noise", "bias"]
    caption = "Noise and bias are fitted in action limits, as --noise and --bias take them."
    return Table("Every trial", header, rows, caption, folded=len(rows) > 12)
