"""Flat pictures of episodes: the pushes so far, the plan that follows from them, and θ."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.corrections import planner
from tutee.corrections.humans import Episodes
from tutee.corrections.learner import Learner
from tutee.corrections.prior import direction
from tutee.figures import BLUE, GREEN, INK, ORANGE, Replay
from tutee.render.canvas import Canvas

PALE = "#c9cfd9"
ROBOT, PERSON, WISH = BLUE, ORANGE, GREEN
FRAMES_IN_A_PUSH = 4


def draw_arrow(canvas: Canvas, tail: Array, tip: Array, colour: str) -> None:
    along = 24 * direction(tip - tail)
    across = 0.55 * along[::-1] * [1, -1]
    canvas.line([tail, tip], colour, 8)
    canvas.polygon([tip + along, tip + across, tip - across], colour)


def draw_weights(
    canvas: Canvas, names: Sequence[str], theta: Array, wish: Array, left: float = 760, top: float = 40
) -> None:
    """A bar for each weight of the estimate, and a mark for the wish, both at unit length."""
    rows = list(zip(names, direction(theta), direction(wish), strict=True))[:8]
    for row, (name, weight, wanted) in enumerate(rows):
        y, middle = top + 58 * row, left + 105
        canvas.text((middle, y), name, anchor="mm")
        canvas.line([(left, y + 24), (left + 210, y + 24)], PALE, 2)
        canvas.line([(middle, y + 24), (middle + 105 * weight, y + 24)], ROBOT, 14)
        canvas.line([(middle + 105 * wanted, y + 12), (middle + 105 * wanted, y + 36)], WISH, 4)
    canvas.text((left, top + 58 * len(rows)), "estimate", ROBOT)
    canvas.text((left + 210, top + 58 * len(rows)), "wish", WISH, "rm")


def from_above(learner: Learner, episodes: Episodes, width: int) -> Replay:
    """The state's first two coordinates. After each push, the plan is drawn beside the one that the person wants."""
    problem, (count, length) = learner.problem, episodes.actions.shape[:2]
    thetas = np.concatenate([episodes.guesses[:, None], learner.estimates(episodes)], axis=1)
    wishes = np.concatenate([episodes.wishes[:, :1], episodes.wishes], axis=1)

    def plane(points: Any) -> Any:
        """The first two coordinates; a state of one number lies along a line."""
        return np.concatenate([points, np.zeros_like(points)], axis=-1)[..., :2] * [1, np.shape(points)[-1] > 1]

    def plans(weights: Array) -> Array:
        starts = episodes.states.reshape(-1, problem.size)
        found = planner.plans(problem, starts, weights.reshape(len(starts), -1)) if problem.plans else starts[:, None]
        return np.asarray(plane(found)).reshape(count, length + 1, -1, 2)

    visited, planned, ideal = plane(episodes.states), plans(thetas), plans(wishes)
    marks = {name: plane(np.array(point, float)) for name, point in learner.task.landmarks().items()}
    everything = np.vstack([planned.reshape(-1, 2), ideal.reshape(-1, 2), *marks.values()])
    centre = (everything.min(axis=0) + everything.max(axis=0)) / 2
    scale = (np.array([620, 500]) / np.maximum(np.ptp(everything, axis=0), 1e-9)).min()

    def placed(points: Array) -> Array:
        return np.asarray((points - centre) * [scale, -scale] + [370, 310])

    frames = (length + 2) * FRAMES_IN_A_PUSH

    def draw(frame: int) -> Array:
        episode, moment = divmod(frame, frames)
        done, share = divmod(min(moment / FRAMES_IN_A_PUSH, length), 1)
        now, canvas, trail = (episode, int(done)), Canvas(width), placed(visited[episode])
        for name, point in marks.items():
            canvas.dots(placed(point), PALE, 26)
            canvas.text(placed(point) + np.array([0, 42]), name, anchor="mm")
        canvas.line(placed(ideal[now]), WISH + "70", 12)
        canvas.line(placed(planned[now]), ROBOT)
        canvas.dots(placed(planned[now]), ROBOT, 5)
        here = trail[now[1]] + share * (trail[min(now[1] + 1, length)] - trail[now[1]])
        canvas.line([*trail[: now[1] + 1], here], PERSON, 4)
        canvas.dots(trail[: now[1] + 1], PERSON, 5)
        canvas.dots(here, INK, 11)
        draw_weights(canvas, problem.names, thetas[now], wishes[now])
        canvas.text((20, 600), f"{now[1]} of {length} pushes by a simulated human", PERSON)
        return canvas.pixels()

    return Replay(count * frames, 0.12, draw)
