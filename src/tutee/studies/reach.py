"""Which parts of SAC from demonstrations matter, on both robots."""

import math
from typing import Any

import numpy as np

import tutee
from tutee.data.performing import demonstrate
from tutee.figures import Figure, Page, Table, Text
from tutee.statistics import Estimate, estimate, interquartile_mean
from tutee.studies import Study
from tutee.sweeps.comparison import ENOUGH_SEEDS
from tutee.tasks.reach import Reach

ROBOTS = ("youbot", "tripod")
WHOLE = "every element"
ELEMENTS = {"sampling": "priority", "q_filter": True, "gate": True, "cloning": 0.4, "guidance": 0.0}
SOURCE_SETTINGS = {
    "lookahead": 1,
    "temperature": 1.0,
    "entropy_backup": True,
    "discount": 0.99,
    "tracking": 0.005,
    "learning_rate": 1e-3,
}
ABLATIONS: dict[str, dict[str, Any]] = {
    WHOLE: ELEMENTS,
    "no demonstrations": ELEMENTS | {"demos": "none"},
    "cloning alone": {"method": "bc"},
    "no priorities": ELEMENTS | {"sampling": "uniform"},
    "no Q-filter": ELEMENTS | {"q_filter": False},
    "no gate": ELEMENTS | {"gate": False},
    "the source's settings": ELEMENTS | SOURCE_SETTINGS,
    "our default": {},
    "our default, no guidance": {"guidance": 0.0},
    "our default, ten demonstrations": {"demo_episodes": 10},
}
GOAL = 0.95

SOURCE = """The source publishes no results, so there are no figures to set beside ours. It trains two layers of 256 \
tanh units for 550,000 steps in another simulator, on observations in the world's frame. The row with its settings \
uses its one-step returns, entropy, discount and rates, but our networks, observations and far \
shorter budget: it shows that those settings are slow here, not that they never learn. Every other row departs \
from it in those settings, and our default also has no priorities, Q-filter or gate: it draws half of each batch \
from the demonstrations, and follows them closely at first."""


def study(settings: Study) -> Page:
    steps, every, episodes = (600, 300, 4) if settings.quick else (6000, 1000, 50)
    sections: dict[str, list[Figure]] = {}
    for robot in ROBOTS:
        # Cloning counts gradient steps, so it has no place on curves over environment steps.
        budgets = {"sac": {"steps": steps, "evaluate_every": every}, "bc": {"steps": 250} if settings.quick else {}}
        variants = {name: budgets[changes.get("method", "sac")] | changes for name, changes in ABLATIONS.items()}
        small: dict[str, Any] = {"hidden": (16,), "demo_episodes": 3} if settings.quick else {}
        sweep = settings.sweep(robot, "reach", seeds=10, variants=variants, robot=robot, episodes=episodes, **small)
        learners = [name for name, changes in ABLATIONS.items() if "method" not in changes]
        sections[f"The {robot}"] = [
            _table(sweep, robot, 4 * episodes),
            _findings(sweep, robot),
            sweep.curves("evaluation success", "Success during training", learners),
            sweep.curves("evaluation length", "Episode length during training", learners),
            sweep.seeds(f"Every seed of the {robot}"),
        ]
    sections["The source"] = [Text("Against the source", SOURCE)]
    lead = f"SAC for {steps:,} steps, changed in one way at a time and scored on {episodes} unseen episodes a seed."
    return Page("Reaching from demonstrations", lead, sections)


def _along_the_way(sweep: "tutee.Sweep", name: str) -> dict[int, float]:
    """Each seed's mean success over the evaluations during training: the area under its learning curve."""
    areas = {}
    for run in sweep.runs(name):
        scores = [row["evaluation success"] for row in run.metrics if "evaluation success" in row]
        areas[run.record.seed] = float(np.mean(scores)) if scores else math.nan
    return areas


def _gain(sweep: "tutee.Sweep", name: str) -> Estimate:
    ours, whole = _along_the_way(sweep, name), _along_the_way(sweep, WHOLE)
    return estimate([area - whole.get(seed, math.nan) for seed, area in ours.items()])


def _table(sweep: "tutee.Sweep", robot: str, episodes: int) -> Table:
    rows: list[list[Any]] = []
    for name in ABLATIONS:
        successes = sweep.scores(name, "success")
        area = Estimate(*np.clip(interquartile_mean(list(_along_the_way(sweep, name).values())), 0, 1))
        reached = f"{sum(success >= GOAL for success in successes)} of {len(successes)}"
        scores = [sweep.estimate(name, metric) for metric in ("success", "length")]
        rows.append([name, reached, *scores, area, float(np.nanmean(sweep.scores(name, "fell")))])
    shown = demonstrate(Reach().replace({"robot": robot}), None, episodes, 0)
    outcomes = zip(*((episode.success, len(episode.actions)) for episode in shown.episodes), strict=True)
    rows.append(["the demonstrator", "", *map(estimate, outcomes), "", ""])
    header = ["variant", f"seeds at {GOAL:.0%}", "success", "length", "success along the way", "fell"]
    caption = f"{sweep.table().caption} Success along the way is the mean over the evaluations during training. "
    caption += f"Falls are a plain mean. The demonstrator's row is over {episodes} episodes."
    return Table(f"Ablations on the {robot}", header, rows, caption)


def _findings(sweep: "tutee.Sweep", robot: str) -> Table:
    """Each variant against the first on the same seeds, in words that follow from the intervals."""
    rows = []
    for name in list(ABLATIONS)[1:]:
        gain, (pairs, longer) = _gain(sweep, name), sweep.difference(name, WHOLE, "length")
        gaps = (gain, ("learns later", "learns sooner")), (longer, ("shorter episodes", "longer episodes"))
        verdict = "; ".join(words[gap.low > 0] for gap, words in gaps if gap.low > 0 or gap.high < 0)
        rows.append(
            [name, gain, longer, (verdict or "no clear difference") if pairs >= ENOUGH_SEEDS else "too few seeds"]
        )
    caption = f"Each variant minus {WHOLE}, on the same seeds and episodes. The 95% intervals hold one at a time."
    return Table(
        f"What the data show on the {robot}", ["variant", "success along the way", "length", "verdict"], rows, caption
    )
