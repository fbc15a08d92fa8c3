"""StROL's tables and figures, with the recurrent rule and the Bayes filter beside its five methods."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tutee
from tutee import catalog
from tutee.arrays import Array
from tutee.corrections import Bayes, Calibration, CorrectionTask, Learner, calibrate, diagnostics, planner
from tutee.figures import Chart, Figure, Line, Page, Points, Table, Text
from tutee.runs.lesson import Lesson
from tutee.statistics import Estimate, estimate
from tutee.studies import Study
from tutee.studies import strol_source as source
from tutee.teaching.lessons import teach
from tutee.views import lessons_page

RULES = (*source.RULES, "recurrent", "bayes")
TRAINED = ("e2e", "strol", "recurrent")
PANDA_RULES = ("gradient", "one", "mof", "strol", "recurrent")
WEIGHTS = (0, 0.5, 1, 2, 5, 10)
BIASED: dict[str, Any] = {"noise": 0.5, "bias": 0.5}
CONDITIONS: dict[str, dict[str, Any]] = {
    "training": {},
    "no noise": {"noise": 0},
    "50% noise and bias": BIASED,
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
FALLIBLE: dict[str, dict[str, Any]] = {
    "on the prior": {"human": "fallible"},
    "uniform prior": {"human": "fallible", "prior": "uniform"},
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
            method = catalog.find("method", label)(**task.tuned_for(label))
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
        ours = [lessons_page.mean_and_deviation(bench.scores(rule, condition)[metric].ravel()) for rule in RULES[:6]]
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
    fits = [_fit_to_episodes(task, seed) for seed in range(1 if settings.quick else 3)]
    return {
        "Table-top": [
            _beside_published("Table-top, published regret", source.TABLETOP, bench, "published_regret", source.REGRET),
            bench.table("Table-top, regret", "regret", RULES, every),
            Text("Where the source differs", source.TABLETOP_NOTES),
            bench.seeds("Table-top, every seed", "regret", every),
        ],
        "Fallible humans": [_fallible(bench), Text("Who they are", source.FALLIBLE)],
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
        "A known person": [_known_person(settings, "tabletop", bench, fits)],
        "Basins of attraction": [
            diagnostics.basin(bench.learners[rule][0], mode) for mode in (0, 1) for rule in ("gradient", "strol")
        ],
    }


def _fallible(bench: Bench) -> Table:
    """Three rules beside the Bayes filter that knows these people. Under a uniform prior, it knows that too."""
    rules, rows = ("gradient", "strol", "recurrent"), []
    for name, condition in FALLIBLE.items():
        told = Bayes(off_prior=1.0) if "prior" in condition else Bayes()
        informed = bench.task.score(Learner(bench.task, told.informed(bench.task.problem)), bench.episodes(condition))
        rows.append([name, *(bench.mean(rule, condition, "regret") for rule in rules), informed.metrics["regret"]])
    return Table("Fallible humans, regret", ["condition", *rules, "informed bayes"], rows)


def _known_person(settings: Study, name: str, bench: Bench, fits: Sequence[tuple[int, Calibration]]) -> Table:
    """The recurrent rule, trained for the noise and bias that were fitted to so many of one person's corrections."""
    rounded = {
        f"fit {number + 1}": {"noise": round(fit.noise, 2), "bias": [round(value, 2) for value in fit.bias]}
        for number, (_, fit) in enumerate(fits)
    }
    matched = {"method": "recurrent", "population": "matched"} | ({} if settings.quick else {"steps": 1000})
    fitted = Bench(
        settings, f"{name}-fitted", bench.task, {label: matched | fit for label, fit in rounded.items()}, seeds=1
    )
    rows: list[list[Any]] = [["not fitted", 0, None, "", bench.mean("recurrent", BIASED, "regret")]]
    for (count, _), (label, fit) in zip(fits, rounded.items(), strict=True):
        rows.append([label, count, fit["noise"], str(fit["bias"]), fitted.mean(label, BIASED, "regret")])
    header = ["recurrent rule", "corrections", "noise", "bias", "regret"]
    return Table(f"Regret for a fitted person, {name}", header, rows, source.KNOWN_PERSON)


def _fit_to_episodes(task: CorrectionTask, seed: int) -> tuple[int, Calibration]:
    seen = task.episodes(5, seed, **BIASED)
    states, actions, wishes = (np.concatenate(part) for part in (seen.states[:, :-1], seen.actions, seen.wishes))
    return len(actions), calibrate(task, states, actions, wishes)


def _fit_to_lessons(learner: Learner, seed: int) -> tuple[int, Calibration]:
    lessons = [_lesson(learner, 100 + 10 * seed + number, **BIASED) for number in range(10)]
    made = [one for lesson in lessons for one in lesson.corrections]
    fit = calibrate(learner.task, [one.state for one in made], [one.correction for one in made], lessons[0].wish)
    return len(made), fit


def _highway(settings: Study) -> list[Figure]:
    bench = Bench(settings, "highway", catalog.find("task", "highway")(), _methods(RULES[:6]))
    return [
        _beside_published("Highway, published error", source.HIGHWAY, bench, "published_error", source.ERROR),
        bench.table("Highway, error", "error", RULES[:6], CONDITIONS),
        Text("Where the source differs", source.HIGHWAY_NOTES),
        bench.seeds("Highway, every seed", "error", CONDITIONS),
    ]


def _panda(settings: Study) -> list[Figure]:
    rows, lessons, figures = [], [], list[Figure]()
    for goal in (2, 3) if settings.quick else (1, 2, 3):
        task = catalog.find("task", "panda")(goal=goal)
        # The third task is the second's rules, taught a wish that they do not expect.
        if goal < 3:
            bench = Bench(settings, f"panda-{goal}", task, _methods(PANDA_RULES))
        else:
            bench.move_to(task)
        for rule in PANDA_RULES:
            each = ", ".join(f"{regret:.3g}" for regret in bench.scores(rule, {})["regret"].mean(axis=1))
            rows.append([goal, rule, *(bench.mean(rule, {}, name) for name in ("regret", "correction_time")), each])
            for seed in range(1 if settings.quick else 5):
                lessons.append(_lesson(bench.learners[rule][0], seed))
                lessons[-1].save(Path(settings.out, "lessons", f"{goal}-{rule}-{seed}"))
        if goal == 1:
            figures.append(_along_the_plan(bench))
        if goal == 2 and not settings.quick:
            fits = [_fit_to_lessons(bench.learners["recurrent"][0], seed) for seed in range(3)]
            figures.append(_known_person(settings, "panda", bench, fits))
    header = ["task", "rule", "regret", "correction time (s)", "regret by seed"]
    return [
        Table("Panda, simulated humans", header, rows, source.PANDA_NOTES),
        *figures,
        *lessons_page.results(lessons),
        Table("Panda, published results with people", ["rule", "regret", "correction time (s)"], source.PANDA),
    ]


def _along_the_plan(bench: Bench) -> Table:
    """Each push is two steps of the person's own ideal plan, with the usual noise."""
    task, problem, greedy = bench.task, bench.task.problem, bench.episodes({})
    states, actions, rng = [greedy.states[:, 0]], [], np.random.default_rng(EPISODES_SEED)
    for wishes in greedy.wishes.swapaxes(0, 1):
        intended = planner.plans(problem, states[-1], wishes)[:, 2] - states[-1]
        actions.append(rng.normal(intended, task.noise * problem.limit))
        states.append(np.asarray(task.confine(states[-1] + actions[-1])))
    episodes = greedy._replace(states=np.stack(states, axis=1), actions=np.stack(actions, axis=1))
    rows = []
    for rule in PANDA_RULES:
        regrets = [task.score(learner, episodes).samples["regret"] for learner in bench.learners[rule]]
        rows.append([rule, bench.mean(rule, {}, "regret"), estimate(np.mean(regrets, axis=0))])
    return Table("Panda task 1, regret", ["rule", "greedy human", "along the ideal plan"], rows, source.FIRST_TASK)


def _lesson(learner: Learner, seed: int, **condition: Any) -> Lesson:
    """A lesson on the simulated arm. It is held in a passing folder, so that the study can be repeated."""
    with tempfile.TemporaryDirectory() as folder:
        lesson = teach(run=learner, scripted=True, seed=seed, pace=0.3, out=folder, progress=False, **condition)
    assert lesson is not None
    return lesson


def study(settings: Study) -> Page:
    sections = _tabletop(settings) | {"Highway": _highway(settings), "Panda": _panda(settings)}
    lead = "Every human here is simulated. Rules with no seed need no training; recurrent and bayes are our additions."
    return Page("StROL: learning from corrections", lead, sections)
