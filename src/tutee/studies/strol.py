"""StROL's tables and figures, with the recurrent rule and the Bayes filter beside its five methods."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tutee
from tutee import catalog
from tutee.api.teaching import teach
from tutee.contracts import Array
from tutee.corrections import CorrectionTask, Learner, calibrate, diagnostics
from tutee.figures import Chart, Figure, Line, Page, Points, Table, Text
from tutee.runs.recording import Recording
from tutee.statistics import Estimate, estimate
from tutee.studies import Study
from tutee.studies import strol_source as source
from tutee.views import recordings_page

RULES = (*source.RULES, "recurrent", "bayes")
TRAINED = ("e2e", "strol", "recurrent")
PANDA_RULES = ("gradient", "one", "mof", "strol", "recurrent")
WEIGHTS = (0, 0.5, 1, 2, 5, 10)
CONDITIONS: dict[str, dict[str, Any]] = {
    "training": {},
    "no noise": {"noise": 0},
    "50% noise and bias": {"noise": 0.5, "bias": 0.5},
    "uniform prior": {"prior": "uniform"},
}
FURTHER: dict[str, dict[str, Any]] = {
    "50% noise, bias reversed": {"noise": 0.5, "bias": -0.5},
    "uniform prior, 50% noise and bias": {"prior": "uniform", "noise": 0.5, "bias": 0.5},
    "change of mind": {"change_after": 2},
    "teaching human": {"human": "teaching"},
    "softmax human": {"human": "softmax"},
    "weak pushes": {"strength": 0.3, "noise": 0.075},
}
UNKNOWN_PRIOR = {"prior": "uniform", "bias": 0.25}
EPISODES_SEED = 1000


class Bench:
    """Rules of one task, each from several seeds, and all scored on the same episodes."""

    def __init__(
        self,
        settings: Study,
        name: str,
        task: CorrectionTask,
        variants: Mapping[str, Mapping[str, Any]],
        seeds: int = 3,
    ):
        self.task, self.count = task, 50 if settings.quick else 2000
        self.runs: dict[str, list[tutee.Run]] = {}
        self._scores: dict[tuple[str, str], dict[str, Array]] = {}
        self._episodes: dict[str, Any] = {}
        self.learners: dict[str, list[Learner]] = {}
        trained = {label: changes for label, changes in variants.items() if changes["method"] in TRAINED}
        for label in variants.keys() - trained.keys():
            method = catalog.find("method", label)(**task.tuned(label))
            self.learners[label] = [Learner(task, method.rule(task.problem))]
        if trained:
            small = {"steps": 20, "hidden": (16,), "batch": 16} if settings.quick else {}
            sweep = settings.sweep(name, task, seeds=seeds, variants=trained, episodes=50, **small)
            if sweep.unfinished:
                raise tutee.RunError(f"Some runs in {sweep.path} failed; see its report. Repeat the command to retry.")
            self.runs = {label: sweep.runs(label) for label in trained}
            self.learners |= {label: [run.learned(task) for run in runs] for label, runs in self.runs.items()}

    def move_to(self, task: CorrectionTask) -> None:
        """Score the same rules on another task from now on."""
        self.task, self._scores, self._episodes = task, {}, {}
        self.learners = {label: [Learner(task, one.rule) for one in each] for label, each in self.learners.items()}

    def episodes(self, condition: Mapping[str, Any]) -> Any:
        if str(condition) not in self._episodes:
            self._episodes[str(condition)] = self.task.episodes(self.count, EPISODES_SEED, **condition)
        return self._episodes[str(condition)]

    def scores(self, label: str, condition: Mapping[str, Any]) -> dict[str, Array]:
        """Each metric, (seeds, episodes)."""
        key = label, str(condition)
        if key not in self._scores:
            each = [self.task.score(one, self.episodes(condition)).samples for one in self.learners[label]]
            self._scores[key] = {name: np.array([one[name] for one in each]) for name in each[0]}
        return self._scores[key]

    def mean(self, label: str, condition: Mapping[str, Any], metric: str) -> Estimate:
        return estimate(self.scores(label, condition)[metric].mean(axis=0))

    def table(self, title: str, metric: str, rules: Sequence[str], conditions: Mapping[str, Any]) -> Table:
        rows = [[name, *(self.mean(rule, one, metric) for rule in rules)] for name, one in conditions.items()]
        caption = f"Means over seeds, with 95% intervals over the {self.count:,} episodes that every rule shares."
        return Table(title, ["condition", *rules], rows, caption)

    def seeds(self, title: str, metric: str, conditions: Mapping[str, Any]) -> Table:
        rows = [
            [label, run.record.seed, sum(run.record.seconds.values())]
            + [float(self.scores(label, one)[metric][index].mean()) for one in conditions.values()]
            for label in TRAINED
            for index, run in enumerate(self.runs[label])
        ]
        return Table(title, ["rule", "seed", "seconds of training", *conditions], rows, folded=True)


def _methods(rules: Sequence[str]) -> dict[str, dict[str, Any]]:
    return {rule: {"method": rule} for rule in rules}


def _beside_published(title: str, published: Sequence[Sequence[str]], bench: Bench, metric: str, note: str) -> Table:
    rows = []
    for (name, condition), theirs in zip(CONDITIONS.items(), published, strict=True):
        ours = [recordings_page.mean_and_deviation(bench.scores(rule, condition)[metric].ravel()) for rule in RULES[:6]]
        rows += [[name, "published", *theirs, ""], [name, "ours", *ours]]
    return Table(title, ["condition", "from", *RULES[:6]], rows, f"Mean ± standard deviation over episodes. {note}")


def _tabletop(settings: Study) -> dict[str, list[Figure]]:
    weights = (1, 10) if settings.quick else WEIGHTS
    swept = {f"λ={weight}": {"method": "strol", "weight": weight} for weight in weights if weight != 1}
    blind = {f"{rule}, no prior": {"method": rule, **UNKNOWN_PRIOR, "noise": 0} for rule in TRAINED[settings.quick : 2]}
    task = catalog.find("task", "tabletop")()
    bench = Bench(settings, "tabletop", task, _methods(RULES) | swept | blind)

    def sweep(name: str, condition: Mapping[str, Any]) -> Line:
        labels = ["strol" if weight == 1 else f"λ={weight}" for weight in weights]
        mean, low, high = np.array([bench.mean(label, condition, "regret") for label in labels]).T
        return Line(weights, mean, name, low, high)

    def dots(title: str, labels: Sequence[str], condition: Mapping[str, Any], caption: str) -> Chart:
        mean, low, high = np.array([bench.mean(label, condition, "regret") for label in labels]).T
        layer = Points(np.arange(len(labels)), mean, low=low, high=high, size=7)
        return Chart(title, "", "regret", [layer], caption, categories=labels)

    cases = [sweep("best case: as in training", {}), sweep("worst case: a uniform prior", {"prior": "uniform"})]
    change = FURTHER["change of mind"]
    changing = bench.episodes(change)
    traces = {rule: (bench.learners[rule][0].estimates(changing), changing.wishes) for rule in RULES}
    unknown = [*RULES[:3], *blind, "recurrent"]
    every = CONDITIONS | FURTHER
    return {
        "Table-top": [
            _beside_published("Table-top, published regret", source.TABLETOP, bench, "published_regret", source.REGRET),
            bench.table("Table-top, regret", "regret", RULES, every),
            Text("Where the source differs", source.TABLETOP_NOTES),
            bench.seeds("Table-top, every seed", "regret", every),
        ],
        "The weight of the learned term": [
            Chart(
                "StROL from λ = 0 to 10", "λ", "regret", cases, "Each λ is trained anew. At 0 it is the gradient rule."
            )
        ],
        "A change of preference": [
            dots(
                "Regret after a change of mind",
                RULES,
                change,
                "Two corrections for one wish, then three for the other.",
            ),
            diagnostics.progress(traces, "Error through a change of mind"),
        ],
        "An unknown prior": [
            dots("Regret with no prior", unknown, UNKNOWN_PRIOR, source.UNKNOWN_PRIOR),
            bench.table("Unknown prior, regret", "regret", unknown, {"uniform, 25% noise and bias": UNKNOWN_PRIOR}),
        ],
        "A known person": [_known_person(settings, bench)],
        "Basins of attraction": [
            diagnostics.basin(bench.learners[rule][0], mode) for mode in (0, 1) for rule in ("gradient", "strol")
        ],
    }


def _known_person(settings: Study, bench: Bench) -> Table:
    """The recurrent rule, trained for the noise and bias that were fitted to a few of one person's corrections."""
    biased, task = CONDITIONS["50% noise and bias"], bench.task
    rows: list[list[Any]] = [["not fitted", None, "", bench.mean("recurrent", biased, "regret")]]
    fits: dict[str, dict[str, Any]] = {}
    for person in range(1 if settings.quick else 3):
        seen = task.episodes(5, person, **biased)
        made = (part.reshape(-1, part.shape[-1]) for part in (seen.states[:, :-1], seen.actions, seen.wishes))
        fit = calibrate(task, *made)
        fits[f"fit {person + 1}"] = {"noise": round(fit.noise, 2), "bias": [round(value, 2) for value in fit.bias]}
    matched = {"method": "recurrent", "population": "matched"} | ({} if settings.quick else {"steps": 1500})
    fitted = Bench(settings, "known-person", task, {name: matched | fit for name, fit in fits.items()}, seeds=1)
    for name, found in fits.items():
        rows.append([name, found["noise"], str(found["bias"]), fitted.mean(name, biased, "regret")])
    caption = "The person has 50% noise and bias. Each fit is to 25 of their corrections, with the wishes known."
    return Table("Regret for a fitted person", ["recurrent rule", "noise", "bias", "regret"], rows, caption)


def _highway(settings: Study) -> list[Figure]:
    bench = Bench(settings, "highway", catalog.find("task", "highway")(), _methods(RULES[:6]))
    return [
        _beside_published("Highway, published error", source.HIGHWAY, bench, "published_error", source.ERROR),
        bench.table("Highway, error", "error", RULES[:6], CONDITIONS),
        Text("Where the source differs", source.HIGHWAY_NOTES),
        bench.seeds("Highway, every seed", "error", CONDITIONS),
    ]


def _panda(settings: Study) -> list[Figure]:
    rows, recordings = [], []
    for goal in (2, 3) if settings.quick else (1, 2, 3):
        task = catalog.find("task", "panda")(goal=goal)
        # The third task is the second's rules, taught a wish that they do not expect.
        if goal < 3:
            rules = Bench(settings, f"panda-{goal}", task, _methods(PANDA_RULES))
        else:
            rules.move_to(task)
        for rule in PANDA_RULES:
            each = ", ".join(f"{regret:.3g}" for regret in rules.scores(rule, {})["regret"].mean(axis=1))
            rows.append([goal, rule, *(rules.mean(rule, {}, name) for name in ("regret", "correction_time")), each])
            for seed in range(1 if settings.quick else 5):
                folder = Path(settings.out, "trials", f"{goal}-{rule}-{seed}")
                recordings.append(_trial(rules.learners[rule][0], seed, folder))
    header = ["task", "rule", "regret", "correction time (s)", "regret by seed"]
    return [
        Table("Panda, simulated humans", header, rows, source.PANDA_NOTES),
        *recordings_page.results(recordings),
        Table("Panda, published results with people", ["rule", "regret", "correction time (s)"], source.PANDA),
    ]


def _trial(learner: Learner, seed: int, folder: Path) -> Recording:
    """A trial on the simulated arm. It is held elsewhere and then kept, so that the study can be repeated."""
    with tempfile.TemporaryDirectory() as scratch:
        recording = teach(learner.task, run=learner, scripted=True, seed=seed, pace=0.3, out=scratch, progress=False)
    assert recording is not None
    recording.save(folder)
    return recording


def study(settings: Study) -> Page:
    sections = _tabletop(settings) | {"Highway": _highway(settings), "Panda": _panda(settings)}
    lead = "Every human here is simulated. Rules with no seed need no training; recurrent and bayes are our additions."
    return Page("StROL: learning from corrections", lead, sections)
