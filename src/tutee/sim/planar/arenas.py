"""The built-in arenas: walls as strokes in a square of 600 units."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from tutee.sim.planar.layout import DEFAULT_SCANNER, Goal, Layout, Pose, Radar, radians

SIDE = 600
Point = tuple[float, float]


class Sketch(NamedTuple):
    """A start, a goal, and polylines that are drawn ``width`` to each side."""

    start: Point
    goal: Point
    strokes: list[list[Point]]
    width: float = 5.85


def _posts(*centres: Point) -> list[list[Point]]:
    return [[(x, y), (x, y + 1)] for x, y in centres]


ARENAS = {
    "funnel": Sketch((300, 35), (300, 450), [[(142.5, 166), (240, 296), (362.5, 296.5), (450, 165)]]),
    "cup": Sketch((300, 60), (300, 500), [[(190, 170), (190, 360), (410, 360), (410, 170)]]),
    "zigzag": Sketch((80, 60), (520, 540), [[(0, 200), (420, 200)], [(180, 400), (600, 400)]]),
    "pillars": Sketch(
        (50, 50),
        (540, 530),
        _posts((150, 160), (310, 120), (290, 290), (130, 340), (460, 250), (430, 420), (260, 460)),
        width=38,
    ),
    "rooms": Sketch(
        (100, 100),
        (490, 480),
        [[(300, 0), (300, 110)], [(300, 210), (300, 600)], [(300, 300), (420, 300)], [(520, 300), (600, 300)]],
    ),
    "harbour": Sketch((300, 50), (300, 330), [[(200, 420), (200, 230), (400, 230), (400, 420)]]),
    "chevrons": Sketch(
        (60, 300), (550, 300), [[(130, 190), (230, 300), (130, 410)], [(340, 140), (450, 300), (340, 460)]]
    ),
    "hook": Sketch((300, 300), (80, 520), [[(400, 190), (190, 190), (190, 410), (470, 410), (470, 290)]]),
}


@functools.cache
def arena(name: str) -> Layout:
    return draw(ARENAS[name])


def draw(sketch: Sketch) -> Layout:
    walls = np.ones((SIDE, SIDE), bool)
    walls[4:595, 3:595] = False
    y, x = np.ogrid[:SIDE, :SIDE]
    for stroke in sketch.strokes:
        for (x0, y0), (x1, y1) in itertools.pairwise(stroke):
            across, down = x1 - x0, y1 - y0
            along = np.clip(((x - x0) * across + (y - y0) * down) / (across**2 + down**2), 0, 1)
            walls |= (x - x0 - along * across) ** 2 + (y - y0 - along * down) ** 2 <= sketch.width**2
    walls.flags.writeable = False
    start, goals = Pose(*sketch.start, radians(1.5)), (Goal(*sketch.goal),)
    return Layout(walls, float(SIDE), start, goals=goals, scanners=(DEFAULT_SCANNER,), radars=(Radar(8),))
