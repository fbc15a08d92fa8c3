"""Episodes as moving pictures, each frame with the prediction that the controller then held."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from tutee.contracts import Array
from tutee.figures import BLUE, GREEN, GREY, RED, Area, Line, Points, Replay
from tutee.foresight.compiled import Situation
from tutee.foresight.controller import Controller
from tutee.foresight.episodes import Episodes, episode_seeds, simulator
from tutee.foresight.plane import ellipses, plane
from tutee.foresight.task import ForesightTask, Shape

View = tuple[float, float, float, float]
TUBE = "#c3d7f5ff"
"""Opaque, so that overlapping ellipses merge into one tube."""


def replay(task: ForesightTask, controller: Controller, episodes: int, seed: int, width: int) -> Replay:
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
        return paint(shapes, window, (width, height), caption, RED if is_infeasible else GREY, len(task.states) > 1)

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


def paint(shapes: Iterable[Shape], view: View, size: tuple[int, int], caption: str, ink: str, equal: bool) -> Array:
    """RGB pixels, drawn at twice the size and reduced, since Pillow does not smooth edges."""
    image = Image.new("RGB", (2 * size[0], 2 * size[1]), "#fbfcfd")
    pen, ends, unit = ImageDraw.Draw(image, "RGBA"), np.reshape(view, (2, 2)), size[0] / 280
    scale = np.array(image.size) / np.ptp(ends, axis=1)
    scale = (np.full(2, scale.min()) if equal else scale) * [1, -1]
    for shape in shapes:
        placed = (np.column_stack([shape.x, shape.y]) - ends.mean(1)) * scale + size
        pixels: Any = np.clip(placed, -1e4, 1e4).ravel().tolist()
        colour = ImageColor.getrgb(shape.colour or GREY)
        if isinstance(shape, Area):
            pen.polygon(pixels, (*colour, 48)[:4])
        elif isinstance(shape, Points):
            for centre in np.reshape(pixels, (-1, 2)).tolist():
                pen.circle(centre, 0.6 * shape.size * unit, colour)
        elif len(placed) > 1:
            pen.line(
                pixels, (*colour, 170 if shape.faint else 255)[:4], max(round((1.2 if shape.faint else 3) * unit), 1)
            )
    pen.text((8 * unit, 6 * unit), caption, ink, ImageFont.load_default(max(12 * unit, 6)))
    return np.asarray(image.reduce(2))
