"""The navigation practical's questions 2, 4, 5 and 6, and what a better arbiter adds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.errors import RunError
from tutee.figures import Chart, Figure, Line, Page, Picture, Points, Table, Text
from tutee.gating import Gate
from tutee.gating.results import ENDS, quartiles
from tutee.studies import Study
from tutee.tasks.navigate import Navigate, pictures

ARBITERS = ("random-persist", "qlearning", "replay")
REFERENCE_TRIALS = 20
TALLEST = 2500
ORIGINAL = {"random-persist": "798 [595, 1,199]", "first": "694 [606, 908]", "last": "664 [555, 788]"}
"""Measured on the original simulator: 3 experiments of 20 trials, and 8 of 40."""
ASKED_STATES = {
    "00002": "no wall, beacon ahead and far",
    "00072": "its mirror image",
    "00000": "no wall, beacon ahead and near",
    "00070": "its mirror image",
    "11101": "walls all round, beacon ahead",
    "11171": "its mirror image",
}
EXPECTED = """Near the goal, both values should be high and the beacon's the higher. Far from it, the discount leaves \
both small and close together. At the bottom of the funnel both should be negative, and the beacon's the lower, since \
it drives into the wall. Values above 1 arise because the goal does not end the task: the robot is put back and earns \
again. One experiment may order any pair the other way, so read the medians."""
DEPARTURES = """Durations are simulated ticks of 0.01 s, where the practical reads the wall clock, and a trial ends \
unfinished at a horizon. The funnel is our own drawing. The replay arbiter is not the practical's: it fits values to \
all that it has seen, with mirror images as one state, and races whole plans against its best one. Until the last \
quarter of an experiment, most of its trials test other plans, and so are slower than its best."""


def study(settings: Study) -> Page:
    trials = 20 if settings.quick else 40
    variants: dict[str, Any] = {name: {"method": name, "steps": trials} for name in ARBITERS}
    variants["random-persist"]["steps"] = REFERENCE_TRIALS
    sweep = settings.sweep("runs", "navigate", seeds=16, variants=variants, episodes=1)
    if sweep.unfinished:
        raise RunError(f"{len(sweep.unfinished)} experiments did not finish. Repeat the command to finish them.")
    task = Navigate()
    gates = {name: [run.learned(task) for run in sweep.runs(name)] for name in ARBITERS}
    ticks = {name: np.array([gate.history["length"] for gate in group]) for name, group in gates.items()}
    blind, learned, ours = ticks["random-persist"], ticks["qlearning"], ticks["replay"]
    first, last = learned[:, :ENDS], learned[:, -ENDS:]
    groups = {
        "random-persist, all": (blind, ORIGINAL["random-persist"]),
        "qlearning, first ten": (first, ORIGINAL["first"]),
        "qlearning, last ten": (last, ORIGINAL["last"]),
        "replay, first ten": (ours[:, :ENDS], "not in the source"),
        "replay, last ten": (ours[:, -ENDS:], "not in the source"),
    }
    comparisons = {
        "Are Q-learning's last ten trials shorter than its first ten?": (last, first),
        "Are they shorter than random-persist's?": (last, blind),
        "Are replay's last ten shorter than Q-learning's?": (ours[:, -ENDS:], last),
    }
    canvas, key = pictures.Map(task.arena, pictures.WIDTH), pictures.key(list(task.strategies()))
    paths: list[Figure] = [
        Picture.of(f"{name}: one experiment's last ten paths", canvas.paths(group[0].history.last_paths), key)
        for name, group in gates.items()
    ]
    sections: dict[str, Sequence[Figure]] = {
        "Question 2: the blind reference": [
            paths[0],
            _cumulative(ticks),
            _quartiles("The reference", dict([next(iter(groups.items()))]), task.horizon),
        ],
        "Question 4: experiments with Q-learning": [paths[1], _penalties(gates)],
        "Question 5: the Q-values": [_values(gates["qlearning"]), Text("What to expect", EXPECTED)],
        "Question 6: does it improve?": [
            _curves("qlearning", learned, blind),
            _spread({name: durations for name, (durations, _) in groups.items()}),
            _quartiles("Trial durations in ticks", groups, task.horizon),
            _answers(comparisons),
        ],
        "A better arbiter": [paths[2], _curves("replay", ours, blind), Text("Against the source", DEPARTURES)],
    }
    headline = [(name, f"{np.median(groups[name][0]):,.0f}", "median ticks") for name in list(groups)[::2]]
    lead = f"{len(learned)} experiments with each arbiter, in the funnel. A tick is 0.01 s."
    return Page("Navigation: which strategy, when", lead, sections, headline)


def _quartiles(title: str, groups: Mapping[str, tuple[Array, str]], horizon: int) -> Table:
    rows = [
        [name, ticks.size, *quartiles(ticks), int((ticks >= horizon).sum()), original]
        for name, (ticks, original) in groups.items()
    ]
    header = ["trials", "count", "median", "first quartile", "third quartile", "unfinished", "original simulator"]
    return Table(title, header, rows, "The trials of all experiments together.")


def _answers(comparisons: Mapping[str, tuple[Array, Array]]) -> Table:
    """Trials of one experiment are not independent, so each experiment counts once, by its median."""
    from scipy.stats import wilcoxon

    rows = []
    for question, (these, those) in comparisons.items():
        gaps = np.median(these, axis=1) - np.median(those, axis=1)
        chance = float(wilcoxon(gaps).pvalue) if np.count_nonzero(gaps) > 1 else 1.0
        answer = "not shown" if chance >= 0.05 else "yes" if np.median(gaps) < 0 else "no, longer"
        change = f"{np.median(these) / np.median(those) - 1:+.0%}"
        rows.append([question, answer, change, f"{(gaps < 0).sum()} of {len(gaps)}", chance])
    header = ["question", "answer", "change of the median", "experiments with a shorter median", "p"]
    return Table("Answers", header, rows, "Wilcoxon's two-sided signed-rank test on each seed's medians, at 5%.")


def _values(gates: Sequence[Gate]) -> Table:
    rows = []
    for state, meaning in ASKED_STATES.items():
        values = np.array([gate.table.get(state, (0.0, 0.0)) for gate in gates])
        higher = f"{(values[:, 1] > values[:, 0]).sum()} of {len(values)}"
        rows.append([f"[{state}]", meaning, *values[0].tolist(), *np.median(values, axis=0).tolist(), higher])
    header = ["state", "meaning", "wall, first", "beacon, first", "wall, median", "beacon, median", "beacon higher in"]
    return Table("Final Q-values", header, rows, "Of the first experiment, and the median over all of them.")


def _curves(name: str, ticks: Array, blind: Array) -> Chart:
    trials = np.arange(1, ticks.shape[1] + 1)
    layers = [Line(trials, experiment, name, faint=True) for experiment in np.minimum(ticks, TALLEST)]
    layers.append(Line(trials, np.median(ticks, axis=0), name))
    layers.append(Line(trials[[0, -1]], [np.median(blind)] * 2, "random-persist's median", dashed=True))
    caption = f"A thin line for each experiment, cut off at {TALLEST:,} ticks, and their median."
    return Chart(f"Trial durations with {name}", "trial", "ticks", layers, caption)


def _spread(groups: Mapping[str, Array]) -> Chart:
    median, low, high = np.array([quartiles(ticks) for ticks in groups.values()]).T
    layer = Points(np.arange(len(groups)), median, low=low, high=high, size=7)
    return Chart("Medians and quartiles", "", "ticks", [layer], categories=list(groups))


def _cumulative(ticks: Mapping[str, Array]) -> Chart:
    shares, longest = np.linspace(0, 1, 201), np.percentile(ticks["random-persist"], 95)
    quantiles = {name: np.quantile(durations, shares) for name, durations in ticks.items()}
    layers = [Line(x[x <= longest], shares[x <= longest], name) for name, x in quantiles.items()]
    return Chart("Trials finished within a time", "ticks", "share of all trials", layers)


def _penalties(gates: Mapping[str, Sequence[Gate]]) -> Chart:
    means = {name: np.mean([gate.history["penalised"] for gate in group], axis=0) for name, group in gates.items()}
    layers = [Line(np.arange(1, len(mean) + 1), mean, name) for name, mean in means.items()]
    return Chart("Ticks against a wall", "trial", "penalised ticks", layers, "The mean over experiments.")
