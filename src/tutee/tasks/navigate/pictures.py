"""Pictures of the arena: paths, the strategy chosen at each place, and replays."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tutee.contracts import Array
from tutee.figures import Figure, Picture, Replay
from tutee.gating.results import History
from tutee.sim.planar.world import PlanarWorld
from tutee.tasks.navigate import rules
from tutee.tasks.navigate.environment import TICK

FLOOR, INK, GOAL = (250, 251, 253), (52, 60, 74), (38, 162, 105)
COLOURS = {
    "orange": (232, 112, 30),
    "blue": (47, 111, 207),
    "purple": (163, 71, 186),
    "teal": (27, 154, 170),
    "red": (192, 28, 40),
    "brown": (152, 106, 68),
}
"""Of the strategies, in their order."""
SMOOTHING = 2
"""Pillow's strokes are jagged, so they are drawn this much larger and then reduced."""
TICKS_PER_FRAME, HELD_FRAMES, MOST_FRAMES = 8, 6, 400
CELLS = 30
WIDTH = 520


class Canvas:
    """The world's walls, start and goal, ``width`` pixels along the longer side."""

    def __init__(self, world: PlanarWorld, width: int):
        rows, columns = world.walls.shape
        shape = [SMOOTHING * 2 * max(round(width * side / max(rows, columns) / 2), 1) for side in (columns, rows)]
        self._zoom = shape[0] / world.size
        self._walls = Image.fromarray(world.walls.astype(np.uint8) * 255).resize(shape, Image.Resampling.BILINEAR)
        self._world, self._thickness = world, max(round(max(shape) / 300), 1)
        self.background = self.finished(Image.new("RGB", (shape[0], shape[1]), FLOOR))

    def finished(self, floor: Image.Image) -> Image.Image:
        """Walls and marks, drawn over a floor."""
        floor.paste(INK, mask=self._walls)
        pen, world = ImageDraw.Draw(floor, "RGBA"), self._world
        assert world.start is not None
        pen.circle(self._at(world.goals[0]), rules.ARRIVED * self._zoom, (*GOAL, 70), GOAL, self._thickness)
        pen.circle(self._at(world.goals[0]), 5 * self._zoom, GOAL)
        pen.circle(self._at(world.start), rules.RADIUS * self._zoom, None, INK, self._thickness)
        return floor

    def _at(self, point: Sequence[float] | Array) -> tuple[float, float]:
        # A coordinate names a pixel's centre.
        half = 0.5 / self._world.scale
        return (point[0] + half) * self._zoom, (point[1] + half) * self._zoom

    def trail(self, image: Image.Image, path: Array, opacity: int = 255) -> None:
        pen = ImageDraw.Draw(image, "RGBA")
        points = np.column_stack(self._at(path.T))
        turns = [0, *np.flatnonzero(np.diff(path[:, 3])) + 1, len(path)]
        for first, last in itertools.pairwise(turns):
            stretch = points[max(first - 1, 0) : last].ravel().tolist()
            pen.line(stretch, (*_colour(path[first, 3]), opacity), self._thickness)

    def with_robot(self, image: Image.Image, pose: Array, colour: tuple[int, int, int] = INK) -> Array:
        image, radius = image.copy(), rules.RADIUS * self._zoom
        pen, (x, y) = ImageDraw.Draw(image), self._at(pose)
        pen.circle((x, y), radius, colour)
        pen.line((x, y, x + radius * math.cos(pose[2]), y + radius * math.sin(pose[2])), "white", self._thickness)
        return reduced(image)

    def portrait(self, pose: Array) -> Array:
        return self.with_robot(self.background, pose)

    def paths(self, paths: Sequence[Array]) -> Array:
        image = self.background.copy()
        for path in paths:
            self.trail(image, path, 170)
        return reduced(image)

    def strategy_map(self, paths: Sequence[Array], strategies: int) -> Array:
        """Each visited square takes the colour of the strategy that ran longest there."""
        x, y, _, strategy = np.concatenate(paths).T
        across, down = self.background.size
        side = max(across, down) / CELLS
        edges = [np.arange(0, length + side, side) for length in (down, across)]
        ticks = np.histogramdd([y * self._zoom, x * self._zoom, strategy], [*edges, np.arange(strategies + 1)])[0]
        floor = Image.new("RGB", (across, down), FLOOR)
        pen = ImageDraw.Draw(floor)
        for row, column in np.argwhere(ticks.any(axis=2)):
            corners = np.array([column, row, column + 1, row + 1]) * side + np.array([1, 1, -2, -2])
            pen.rectangle(corners.tolist(), _mixed(ticks[row, column]))
        return reduced(self.finished(floor))


def reduced(image: Image.Image) -> Array:
    return np.asarray(image.reduce(SMOOTHING))


def key(names: Sequence[str]) -> str:
    return f"Strategies: {', '.join(f'{colour} is {name}' for colour, name in zip(itertools.cycle(COLOURS), names))}."


def _colour(strategy: float) -> tuple[int, int, int]:
    return list(COLOURS.values())[int(strategy) % len(COLOURS)]


def _mixed(ticks: Array) -> tuple[int, ...]:
    """The colour of the strategy that ran longest, which fades to grey as the next comes near it."""
    second, first = np.sort([0, *ticks])[-2:]
    return tuple(round(205 + (tone - 205) * (first - second) / ticks.sum()) for tone in _colour(int(ticks.argmax())))


def state_map(history: History, strategies: int) -> Array:
    """A row for each pattern of walls and a column for each sector, from the robot's far left to its far right."""
    ticks = np.zeros((8, 8, strategies))
    for state, counts in history.usage.items():
        ticks[int(str(state)[:3], 2), int(str(state)[3])] += counts
    side, left, top = 98, 240, 150
    image = Image.new("RGB", (left + 8 * side + 16, top + 8 * side + 16), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(28)
    pen.text((left + 4 * side, 20), "the beacon's sector", INK, font, "mt")
    for place, words in ((0.5, "behind"), (2, "left"), (4, "ahead"), (6, "right"), (7.5, "behind")):
        pen.text((left + place * side, 68), words, (120, 128, 142), font, "mt")
    for row, walls in enumerate((0, 4, 1, 5, 2, 6, 3, 7)):
        names = [name for bit, name in ((4, "left"), (2, "front"), (1, "right")) if walls & bit]
        words = "all round" if walls == 7 else ", ".join(names) or "no wall"
        pen.text((left - 14, top + (row + 0.5) * side), f"{words}  {walls:03b}", INK, font, "rm")
        for column, sector in enumerate((4, 5, 6, 7, 0, 1, 2, 3)):
            x, y, total = left + column * side, top + row * side, ticks[walls, sector].sum()
            pen.text((x + side / 2, top - 12), str(sector), INK, font, "ms")
            colour = _mixed(ticks[walls, sector]) if total else (244, 246, 249)
            pen.rounded_rectangle((x + 3, y + 3, x + side - 3, y + side - 3), 8, colour)
    return reduced(image)


def figures(world: PlanarWorld, history: History, names: Sequence[str], has_usual_states: bool) -> list[Figure]:
    canvas, count, colours = Canvas(world, WIDTH), len(history.last_paths), key(names)
    shares = f"Over the last {count} trials. {colours} Grey is an even mix."
    drawn: list[Figure] = []
    if len(history.outcomes) > count:
        drawn.append(Picture.of(f"Paths of the first {count} trials", canvas.paths(history.first_paths), colours))
    drawn.append(Picture.of(f"Paths of the last {count} trials", canvas.paths(history.last_paths), colours))
    drawn.append(Picture.of("The strategy at each place", canvas.strategy_map(history.last_paths, len(names)), shares))
    if has_usual_states:
        states = state_map(history, len(names))
        drawn.append(Picture.of("The strategy chosen in each state", states, f"{shares} Blank states were not met."))
    return drawn


def replay(world: PlanarWorld, paths: Sequence[Array], width: int) -> Replay:
    """At twice the simulated speed, and faster through a trial that would take long to watch."""
    canvas = Canvas(world, width)
    moments = [
        (path, tick)
        for path in paths
        for tick in [*range(1, len(path), max(TICKS_PER_FRAME, len(path) // MOST_FRAMES)), *[len(path)] * HELD_FRAMES]
    ]
    image, drawn, current = canvas.background, 0, None

    def draw(frame: int) -> Array:
        nonlocal image, drawn, current
        path, tick = moments[frame]
        if path is not current or tick < drawn:
            image, drawn, current = canvas.background.copy(), 0, path
        canvas.trail(image, path[max(drawn - 1, 0) : tick])
        drawn = tick
        return canvas.with_robot(image, path[tick - 1], _colour(path[tick - 1, 3]))

    return Replay(len(moments), TICKS_PER_FRAME * TICK / 2, draw)
