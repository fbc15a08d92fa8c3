"""Episodes as moving pictures, each frame with the prediction that the controller then held."""

import functools
from collections.abc import Iterable

import jax
import numpy as np

from tutee.arrays import Array
from tutee.figures import BLUE, GREEN, GREY, RED, Line, Points, Replay
from tutee.foresight.controller import Controller
from tutee.foresight.definition import Definition, Shape
from tutee.foresight.engine import Situation
from tutee.foresight.episodes import Episodes, episode_seeds, simulator
from tutee.foresight.plane import ellipses, plane
from tutee.render.canvas import Canvas

View = tuple[float, float, float, float]
TUBE = "#c3d7f5ff"
"""Opaque, so that overlapping ellipses merge into one tube."""


def replay(task: Definition, controller: Controller, episodes: int, seed: int, width: int) -> Replay:
    period, horizon, view = controller.problem.period, controller.problem.horizon, plane(task.position)
    seeds = episode_seeds(seed, "evaluation", episodes)
    times = period / task.substeps * np.arange(task.length * task.substeps + 1)

    # An episode is run only when its first frame is asked for, since a page shows just the start.
    @functools.lru_cache(1)
    def run(index: int) -> tuple[Episodes, Array]:
        with jax.enable_x64(True):
            one = simulator(task, controller).run(controller, seeds[index : index + 1], task.length)
        return one, view.points(one.states[0], times)

    limits = task.view or _around(run(0)[1], task.scenery())
    height = round(
        width * (np.clip((limits[3] - limits[2]) / (limits[1] - limits[0]), 0.3, 1) if len(task.states) > 1 else 0.5)
    )

    def draw(frame: int) -> Array:
        index, tick = divmod(frame, task.length)
        (one, path), step, now = run(index), tick * task.substeps, tick * period
        with jax.enable_x64(True):
            at = Situation(controller.model, one.vectors[0, tick], one.measured[0, tick], now)
            forecast = controller.code.predict(at).states
        # The tube stops where the episode does.
        ahead = slice(task.length - tick + 1)
        centres, spreads = (
            x[ahead] for x in view.tube(forecast.mean, forecast.covariance, now + period * np.arange(horizon + 1))
        )
        shapes = [
            *ellipses(centres, spreads, colour=TUBE),
            *task.scenery(),
            Line(centres[:, 0], centres[:, 1], colour=BLUE, faint=True),
        ]
        shapes.append(Line(path[: step + 1, 0], path[: step + 1, 1], colour=GREEN, faint=True))
        shapes += task.sketch(one.states[0, step], now) or [Points(path[step, :1], path[step, 1:], colour=GREY, size=8)]
        is_infeasible = one.margins[0, step : step + task.substeps].min() < 0
        caption = f"episode {index}   t = {now:.2f}" + "   QP infeasible" * bool(is_infeasible)
        window = _following(_following(limits, centres[-1]), path[step])
        canvas = Canvas(width, height, "#fbfcfd", window, equal=len(task.states) > 1)
        canvas.shapes(shapes)
        canvas.title(caption, RED if is_infeasible else GREY)
        return canvas.pixels()

    return Replay(episodes * task.length, min(max(period, 0.02), 0.2), draw)


def _around(path: Array, scenery: Iterable[Shape]) -> View:
    points = np.concatenate([path, *(np.column_stack([shape.x, shape.y]) for shape in scenery)])
    room = 0.1 * np.ptp(points, axis=0) + 1e-3
    (left, bottom), (right, top) = points.min(0) - room, points.max(0) + room
    return left, right, bottom, top


def _following(limits: View, point: Array) -> View:
    """The view, moved just far enough to keep a point well inside."""
    ends = np.reshape(limits, (2, 2))
    inner = ends + np.ptp(ends, axis=1)[:, None] * [0.08, -0.08]
    left, right, bottom, top = (ends + (point - np.clip(point, *inner.T))[:, None]).ravel()
    return left, right, bottom, top
