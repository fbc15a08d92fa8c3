"""Plain, randomised and RCAN policies, on physics and scenes that they never trained on."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tutee.contracts import Task
from tutee.figures import Figure, Page, Table, Text
from tutee.statistics import Estimate, estimate, interquartile_mean
from tutee.studies import Study
from tutee.tasks.reach import Reach
from tutee.tasks.toss import Toss

SCOPE = """Everything here is simulated. The table shows which policies survive a change that they were not trained \
for; it says nothing about any real robot or camera. Neither source publishes figures to set beside ours."""
SCENES = """The plain policy saw only canonical scenes, and RCAN is that very policy behind a U-Net. The randomised \
one was distilled on random scenes directly. Unseen scenes have new layouts, and four kinds of texture that no \
training uses. In all scenes the target and its mat keep their colours. The source's U-Net has 76 million weights and \
256 × 256 images; ours has a hundred thousand and 64 × 64, and two more terms in its loss."""


class WiderToss(Toss):
    physics = {
        name: dataclasses.replace(one, low=one.wider(2)[0], high=one.wider(2)[1]) for name, one in Toss.physics.items()
    }


def study(settings: Study) -> Page:
    episodes = 10 if settings.quick else 300
    sections: dict[str, list[Figure]] = {
        "Unseen physics": _physics(settings, episodes),
        "Unseen scenes": _scenes(settings, episodes),
        "Scope": [Text("No claim about hardware", SCOPE)],
    }
    return Page(
        "Transfer within simulation", f"Success over {episodes} episodes for each seed and condition.", sections
    )


def _physics(settings: Study, episodes: int) -> list[Figure]:
    variants: dict[str, dict[str, Any]] = {"plain": {}, "randomised": {"randomize": True}}
    budget = {"steps": 4096} if settings.quick else {}
    sweep = settings.sweep("physics", "toss", seeds=3, variants=variants, episodes=episodes, **budget)
    conditions = {
        "nominal physics": Toss(),
        "drawn from the ranges": Toss(randomize=True),
        "ranges half as wide again": WiderToss(randomize=True),
    }
    policies = {name: [(run.learned(), run.record.seed) for run in sweep.runs(name)] for name in variants}
    ranges = [
        [name, f"{one.low:g} to {one.high:g}", f"{wider.low:g} to {wider.high:g}", one.unit]
        for (name, one), wider in zip(Toss.physics.items(), WiderToss.physics.values(), strict=True)
    ]
    return [
        _table("Tossing from the state, on unseen physics", policies, conditions, episodes),
        Table("The ranges", ["parameter", "trained", "wider", "unit"], ranges, folded=True),
        sweep.seeds("Every toss run"),
    ]


def _scenes(settings: Study, episodes: int) -> list[Figure]:
    variants: dict[str, dict[str, Any]] = {
        "randomised": {"method": "distill", "scenery": "random"},
        "RCAN": {"method": "rcan"},
    }
    if settings.quick:
        small = {"seeds": 1, "episodes": episodes, "steps": 512}
        teacher = settings.sweep("teacher", "reach", **small, demo_episodes=2).runs()[0].path
        plain = (
            settings.sweep("plain", "reach", **small, method="distill", teacher=teacher, resolution=16).runs()[0].path
        )
        variants["randomised"] |= {"teacher": teacher, "resolution": 16, "steps": 512}
        variants["RCAN"] |= {"policy": plain, "channels": (4, 4), "steps": 256}
    sweep = settings.sweep("scenes", "reach", seeds=3, variants=variants, episodes=episodes)
    conditions = {
        "canonical scenes": Reach(scenery="canonical"),
        "random scenes": Reach(scenery="random"),
        "unseen scenes": Reach(scenery="unseen"),
        "unseen scenes and physics": Reach(scenery="unseen", randomize=True),
    }
    trained = {name: [(run.learned(), run.record.seed) for run in sweep.runs(name)] for name in variants}
    policies = {"plain": [(policy.untranslated, seed) for policy, seed in trained["RCAN"]]} | trained
    return [
        _table("Reaching from a camera, on unseen scenes", policies, conditions, episodes),
        Text("What is compared", SCENES),
        *(picture for policy, _ in trained["RCAN"][:1] for picture in policy.figures(Reach())),
        sweep.seeds("Every reach run"),
    ]


def _table(
    title: str, policies: Mapping[str, Sequence[tuple[Any, int]]], conditions: Mapping[str, Task], episodes: int
) -> Table:
    def score(task: Task, seeds: Sequence[tuple[Any, int]]) -> Estimate:
        outcomes = [task.evaluate(policy, episodes, seed).samples["success"] for policy, seed in seeds]
        if len(outcomes) == 1:
            return estimate(outcomes[0])
        return Estimate(*np.clip(interquartile_mean([one.mean() for one in outcomes]), 0, 1).tolist())

    rows = [
        [name, len(seeds), *(score(task, seeds) for task in conditions.values())] for name, seeds in policies.items()
    ]
    caption = "The interquartile mean over seeds with its 95% interval; for a single seed, the interval over episodes."
    return Table(title, ["policy", "seeds", *conditions], rows, caption)
