"""FORESEE's results: propagation, expectation against confidence, the follower and the cart-pole."""

from typing import Any

import msgspec
import numpy as np

import tutee
from tutee.figures import Chart, Figure, Page, Table, Text
from tutee.statistics import estimate
from tutee.studies import Study, propagation

OBSTACLE = """The source recorded a worst-step safety of 0.503 in expectation and 0.949 with its "95%" interval. That \
interval is z = 1.96, which is 97.5% on one side, and its compression drops every correlation. Ours keeps the full \
covariance, and 95% means z = 1.645."""

FOLLOWER = """The source reports that, with input bounds, the QP with default rates soon has no solution, and that \
adaptation keeps one. With its bounds (3 m/s, 4 rad/s) that failure needs its model's overestimate of the leader's \
speed by 25%, so our default has an unbiased model and 2.5 rad/s. The source stops at the first infeasible step; we \
flag it, take the nearest action and go on, so every cost covers 5 s."""

CART_POLE = """The source shows one run of each, and publishes no rate of success. Its cost is 0.1 v² − 100 cos(tilt); \
ours also rewards the pole's energy, and fresh random parameters challenge the tuned ones. Here a violation is any \
step beyond the track, whether or not the tuner was told of it, and reach is the cart's farthest from the middle. \
Our cost already draws the cart inwards, so we add a track that is short enough to bind."""


def study(settings: Study) -> Page:
    sections = {"Propagation": propagation.figures(settings.quick)}
    sections |= {"Expectation against confidence": _obstacle(settings), "Following a leader": _follower(settings)}
    sections["Cart-pole"] = _cart_pole(settings)
    lead = "Prediction by expansion and compression, and constrained tuning on it. Intervals are 95%, over episodes."
    return Page("Foresight: FORESEE reproduced", lead, sections)


def _obstacle(settings: Study) -> list[Figure]:
    variants: dict[str, dict[str, Any]] = {"95%": {}}
    if not settings.quick:
        variants = {"in expectation": {"probability": None}, **variants}
        variants |= {"97.5% (the source's z)": {"probability": 0.975}, "95%, Cantelli": {"cantelli": True}}
    sweep = settings.sweep(
        "obstacle", "obstacle", seeds=1, variants=variants, episodes=500 if settings.quick else 50_000
    )
    table = _table("Passing the obstacle", sweep, ["safe_step", "safe_path", "cost"])
    return [table, Text("Against the source", OBSTACLE), *_charts(sweep, "Prediction tube", list(variants)[:2])]


def _follower(settings: Study) -> list[Figure]:
    methods = {"fixed": "fixed"} | ({} if settings.quick else {"adapted": "foresee"})
    cases: dict[str, dict[str, Any]] = {"our bounds": {}}
    if not settings.quick:
        source = {"limits": (3.0, 4.0), "overestimate": 1.25}
        cases = {"no bounds": {"bounds": False}, **cases, "source's model, no bounds": source | {"bounds": False}}
        cases["source's model and bounds"] = source
    variants = {
        f"{case}, {name}": changes | {"method": methods[name]} for case, changes in cases.items() for name in methods
    }
    sweep = settings.sweep("follow", "follow", seeds=1, variants=variants, episodes=1 if settings.quick else 30)
    charts = _charts(sweep, "Feasibility of the QP", [f"our bounds, {name}" for name in methods])
    return [
        _table("The follower's cases", sweep, ["infeasible", "cost"]),
        Text("Against the source", FOLLOWER),
        *charts,
    ]


def _cart_pole(settings: Study) -> list[Figure]:
    variants: dict[str, dict[str, Any]] = {"within ±1.5 m": {}}
    if not settings.quick:
        variants |= {"unconstrained": {"bounds": False}, "within ±0.6 m": {"track": 0.6}}
    sweep = settings.sweep("cartpole", "cartpole", seeds=1, variants=variants, episodes=1 if settings.quick else 20)
    table = _table("Swinging up from random parameters", sweep, ["upright", "violation", "reach", "cost"])
    return [table, Text("Against the source", CART_POLE), *_charts(sweep, "Executed paths", list(variants))]


def _table(title: str, sweep: "tutee.Sweep", metrics: list[str]) -> Table:
    """Seeds differ only in their episodes, so those are pooled."""
    rows = []
    for name in sweep.groups:
        done = [run.evaluation for run in sweep.runs(name) if run.evaluation]
        pooled = [estimate(np.concatenate([one.samples[key] for one in done])) if done else "failed" for key in metrics]
        rows.append([name, sum(one.episodes for one in done), *pooled])
    errors = [
        f"{name}: {cell.record.error}"
        for name, cells in sweep.groups.items()
        for cell in cells
        if cell.record and cell.record.error
    ]
    return Table(title, ["case", "episodes", *metrics], rows, " ".join(errors))


def _charts(sweep: "tutee.Sweep", title: str, groups: list[str]) -> list[Chart]:
    """One of the task's own charts, from the first run of each group."""
    charts = []
    for name in groups:
        for run in sweep.runs(name)[:1]:
            assert run.evaluation is not None
            drawn = run.task().figures(None, run.evaluation)
            chart = next(one for one in drawn if isinstance(one, Chart) and one.title == title)
            charts.append(msgspec.structs.replace(chart, title=f"{title}: {name}"))
    return charts
