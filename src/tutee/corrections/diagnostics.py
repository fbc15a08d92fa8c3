"""Charts that show how a rule learns: traces of θ, and basins of attraction."""

from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.contracts import Evaluation
from tutee.corrections.humans import Episodes
from tutee.corrections.learner import Learner
from tutee.corrections.prior import direction
from tutee.corrections.problem import places, stream
from tutee.corrections.rules import GradientRule
from tutee.corrections.strol import lyapunov
from tutee.figures import BLUE, GREEN, Chart, Figure, Grid, Line, Points
from tutee.statistics import estimate

SIDE = 41
"""Pushes along each side of a basin's picture."""


def figures(learner: Learner, evaluation: Evaluation) -> list[Figure]:
    estimates, wishes = evaluation.details["estimates"], evaluation.details["wishes"]
    charts: list[Figure] = [progress({learner.rule.name: (estimates, wishes)})]
    if len(learner.problem.names) > 1:
        charts.append(_traces(learner, estimates[:12], wishes[:12]))
    rules = [learner] if isinstance(learner.rule, GradientRule) else [Learner(learner.task, GradientRule()), learner]
    return [*charts, *map(basin, rules)]


def progress(rules: dict[str, tuple[Array, Array]], title: str = "Error after each correction") -> Chart:
    """Each rule's estimates against the wishes of the moment."""
    lines = []
    for name, (estimates, wishes) in rules.items():
        errors = np.linalg.norm(direction(estimates) - direction(wishes), axis=-1)
        mean, low, high = np.array([estimate(column) for column in errors.T]).T
        lines.append(Line(np.arange(len(mean)) + 1, mean, name, low, high))
    return Chart(title, "corrections", "error", lines, "The distance between the unit vectors of θ and of the wish.")


def _traces(learner: Learner, estimates: Array, wishes: Array) -> Chart:
    layers: list[Any] = [
        Line(trace[:, 0], trace[:, 1], "θ, correction by correction", faint=True) for trace in estimates
    ]
    layers.append(Points(estimates[:, -1, 0], estimates[:, -1, 1], "last θ", colour=BLUE))
    layers.append(Points(wishes[:, -1, 0], wishes[:, -1, 1], "wish", colour=GREEN))
    caption = f"The first {len(estimates)} episodes. Only the direction from the origin decides a plan."
    return Chart("Estimates", learner.problem.names[0], learner.problem.names[1], layers, caption, equal=True)


def basin_map(learner: Learner, wish: Array, state: Array) -> Array:
    """The change of ‖θ* − θ‖ from θ = 0, for a grid of first pushes along the first two axes."""
    limit = learner.problem.limit
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, SIDE, dtype=np.float32)] * 2), axis=-1).reshape(-1, 2)
    actions = np.pad(grid, ((0, 0), (0, len(limit))))[:, None, : len(limit)] * limit
    actions[..., 2:] = 0.0
    rows = len(actions)
    states, nothing = np.tile(np.float32(state), (rows, 2, 1)), np.zeros((rows, len(wish)), np.float32)
    changes = learner.estimates(Episodes(states, actions, nothing, nothing))[:, 0]
    length = np.linalg.norm(wish)
    return np.asarray(np.sqrt(np.maximum(length**2 + lyapunov(wish, changes), 0)) - length).reshape(SIDE, SIDE)


def basin(learner: Learner, mode: int = 0) -> Chart:
    """Which first pushes bring θ nearer to one of the prior's modes."""
    wish = learner.problem.prior.modes[mode]
    state = places(learner.problem, stream(0, "basin"), 1)[0][0]
    nearer = -basin_map(learner, wish, state) / np.linalg.norm(wish)
    shown = ", ".join(f"{weight:g}" for weight in wish)
    caption = (
        f"One push from the start, for the wish ({shown}). Blue pushes bring θ nearer: {(nearer > 0).mean():.0%} "
        f"of this slice, by {nearer[nearer > 0].sum() / max((nearer > 0).sum(), 1):.0%} of the way on average."
    )
    most = max(float(np.abs(nearer).max()), 1e-3)
    layer = Grid(np.round(nearer, 4), (-1, 1, -1, 1), "share of the error removed", "RdBu", (-most, most))
    labels = "push on the first axis, in limits", "push on the second axis"
    return Chart(f"Basin of attraction: {learner.rule.name}", *labels, [layer], caption, equal=True)
