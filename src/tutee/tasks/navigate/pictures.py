"""Pictures of the arena: paths, the strategy chosen at each place, and replays."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tutee import Canvas
from tutee.arrays import Array
from tutee.figures import Figure, Picture, Replay
from tutee.gating import History
from tutee.sim.planar import PlanarWorld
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
DOINGS = {"wall": "follows a wall", "beacon": "approaches the beacon"}
TICKS_PER_FRAME, HELD_FRAMES, MOST_FRAMES = 8, 6, 400
CELLS = 30
WIDTH = 520


class Map:
    """The world's walls, start and goal, ``width`` pixels along the longer side."""

    def __init__(self, world: PlanarWorld, width: int):
        rows, columns = world.walls.shape
        across, down = (2 * max(round(width * side / max(rows, columns) / 2), 1) for side in (columns, rows))
        # A coordinate names a pixel's centre.
        self._sides, half = np.array([columns, rows]) / world.scale, 0.5 / world.scale
        self._floor = Canvas(across, down, FLOOR, (-half, self._sides[0] - half, self._sides[1] - half, -half))
        self._world, self._unit = world, 1000 / world.size
        self.background = self._furnished(self._floor.copy())

    def _furnished(self, canvas: Canvas) -> Canvas:
        world = self._world
        assert world.start is not None
        canvas.stencil(world.walls, INK)
        canvas.dots(world.goals[0], (*GOAL, 70), rules.ARRIVED * self._unit, GOAL)
        canvas.dots(world.goals[0], GOAL, 5 * self._unit)
        canvas.dots(world.start[:2], None, rules.RADIUS * self._unit, INK)
        return canvas

    def with_robot(self, canvas: Canvas, pose: Array, colour: tuple[int, int, int] = INK) -> Array:
        canvas, ahead = canvas.copy(), rules.RADIUS * np.array([math.cos(pose[2]), math.sin(pose[2])])
        canvas.dots(pose[:2], colour, rules.RADIUS * self._unit)
        canvas.line([pose[:2], pose[:2] + ahead], "white")
        return canvas.pixels()

    def portrait(self, pose: Array) -> Array:
        return self.with_robot(self.background, pose)

    def paths(self, paths: Sequence[Array]) -> Array:
        canvas = self.background.copy()
        for path in paths:
            _trail(canvas, path, 170)
        return canvas.pixels()

    def strategy_map(self, paths: Sequence[Array], strategies: int) -> Array:
        """Each visited square takes the colour of the strategy that ran longest there."""
        (x, y, _, strategy), side, canvas = np.concatenate(paths).T, self._sides.max() / CELLS, self._floor.copy()
        edges = [np.arange(0, length + side, side) for length in self._sides]
        ticks = np.histogramdd([x, y, strategy], [*edges, np.arange(strategies + 1)])[0]
        for cell in np.argwhere(ticks.any(axis=2)):
            canvas.box((cell + 0.03) * side, (cell + 0.94) * side, _mixed(ticks[tuple(cell)]))
        return self._furnished(canvas).pixels()


def _trail(canvas: Canvas, path: Array, opacity: int = 255) -> None:
    turns = [0, *np.flatnonzero(np.diff(path[:, 3])) + 1, len(path)]
    for first, last in itertools.pairwise(turns):
        canvas.line(path[max(first - 1, 0) : last, :2], (*_colour(path[first, 3]), opacity))


def key(names: Sequence[str]) -> str:
    """Which colour stands for which strategy."""
    doings = [DOINGS.get(name, f"uses “{name}”") for name in names]
    pairs = zip(itertools.cycle(COLOURS), doings)
    return " ".join(f"{colour.capitalize()} is where the robot {doing}." for colour, doing in pairs)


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
    across, down = left + 8 * side + 16, top + 8 * side + 16
    canvas = Canvas(across // 2, down // 2, "white", (0, across, down, 0))
    text = functools.partial(canvas.text, size=27)
    text((left + 4 * side, 20), "the beacon's sector", INK, "mt")
    for place, words in ((0.5, "behind"), (2, "left"), (4, "ahead"), (6, "right"), (7.5, "behind")):
        text((left + place * side, 68), words, (120, 128, 142), "mt")
    for row, walls in enumerate((0, 4, 1, 5, 2, 6, 3, 7)):
        names = [name for bit, name in ((4, "left"), (2, "front"), (1, "right")) if walls & bit]
        words = "all round" if walls == 7 else ", ".join(names) or "no wall"
        text((left - 14, top + (row + 0.5) * side), f"{words}  {walls:03b}", INK, "rm")
        for column, sector in enumerate((4, 5, 6, 7, 0, 1, 2, 3)):
            x, y, total = left + column * side, top + row * side, ticks[walls, sector].sum()
            text((x + side / 2, top - 12), str(sector), INK, "ms")
            colour = _mixed(ticks[walls, sector]) if total else (244, 246, 249)
            canvas.box((x + 3, y + 3), (x + side - 3, y + side - 3), colour, rounding=8)
    return canvas.pixels()


def figures(world: PlanarWorld, history: History, names: Sequence[str], has_usual_states: bool) -> list[Figure]:
    arena, count, colours = Map(world, WIDTH), len(history.last_paths), key(names)
    shares = f"Over the last {count} trials. {colours} Pale grey is an even mix."
    drawn: list[Figure] = []
    if len(history.outcomes) > count:
        drawn.append(Picture.of(f"Paths of the first {count} trials", arena.paths(history.first_paths), colours))
    drawn.append(Picture.of(f"Paths of the last {count} trials", arena.paths(history.last_paths), colours))
    drawn.append(Picture.of("The strategy at each place", arena.strategy_map(history.last_paths, len(names)), shares))
    if has_usual_states:
        states = state_map(history, len(names))
        drawn.append(Picture.of("The strategy chosen in each state", states, f"{shares} Blank states were not met."))
    return drawn


def replay(world: PlanarWorld, paths: Sequence[Array], width: int) -> Replay:
    """At twice the simulated speed, and faster through a trial that would take long to watch."""
    arena = Map(world, width)
    moments = [
        (path, tick)
        for path in paths
        for tick in [*range(1, len(path), max(TICKS_PER_FRAME, len(path) // MOST_FRAMES)), *[len(path)] * HELD_FRAMES]
    ]
    canvas, drawn, current = arena.background, 0, None

    def draw(frame: int) -> Array:
        nonlocal canvas, drawn, current
        path, tick = moments[frame]
        if path is not current or tick < drawn:
            canvas, drawn, current = arena.background.copy(), 0, path
        _trail(canvas, path[max(drawn - 1, 0) : tick])
        drawn = tick
        return arena.with_robot(canvas, path[tick - 1], _colour(path[tick - 1, 3]))

    return Replay(len(moments), TICKS_PER_FRAME * TICK / 2, draw)
