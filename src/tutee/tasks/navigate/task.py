"""The ``navigate`` task."""

import functools
import hashlib
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tutee import Evaluation, InputError, setting
from tutee.arrays import Array
from tutee.figures import Figure, Metric, Replay
from tutee.gating import Course, Gate, GatingTask, Stint, Strategy, learning_figures
from tutee.sim import SingleEnv
from tutee.sim.planar import ARENAS, DEFAULT_SCANNER, Goal, PlanarWorld, Pose
from tutee.tasks.navigate import pictures, rules
from tutee.tasks.navigate.course import NavigationCourse
from tutee.tasks.navigate.environment import TICK, Arena, Driver, ScriptedCourse, state_of

PENALTY = 10
"""The ticks that the replay arbiter would give to avoid one penalised tick."""


class Navigate(GatingTask):
    """A disc robot reaches a beacon by switching between following walls and approaching it."""

    world: str = setting("funnel", f"a fastsim XML file, a picture of the walls, or: {', '.join(ARENAS)}", path=True)
    start: tuple[float, float] | None = setting(None, "x,y from the top left (default: the world's)", low=0, high=10**6)
    goal: tuple[float, float] | None = setting(None, "x,y of the beacon (default: the world's)", low=0, high=10**6)
    size: float | None = setting(None, "the world's width (default: its own; a picture's pixels)", above=0, high=10**6)
    horizon: int = setting(20_000, "ticks after which a trial ends unfinished", low=1, high=10**6)
    actions: Literal["strategy", "wheels"] = setting("strategy", "what an action is, in Gymnasium and from a gate")

    default_episodes = 20
    period = TICK
    patience = 200
    seeks_goal = True
    meanings = {
        "length": Metric(f"the time to reach the beacon, in ticks of {TICK} s", "ticks", "lower", limits=(1, None)),
        "success": Metric("trials that reach the beacon in time", "", "higher", 0.9, share=True),
        "penalised": Metric("the time spent bumping into walls", "ticks", "lower", limits=(0, None)),
    }

    def check(self) -> None:
        # A folder named as an arena is, such as a run's, must not be taken for a world.
        if Path(self.world).name in ARENAS and Path(self.world).is_dir():
            object.__setattr__(self, "world", Path(self.world).name)

    @functools.cached_property
    def arena(self) -> PlanarWorld:
        """The world with one start and one goal, in units in which the robot's radius is 10."""
        world = PlanarWorld.load(self.world)
        start = Pose(*self.start, world.start.heading if world.start else 0.0) if self.start else world.start
        goals = (Goal(*self.goal),) if self.goal else world.goals[world.radars[0].goal if world.radars else 0 :]
        if start is None or not goals:
            missing = " and ".join(["--start X,Y"] * (start is None) + ["--goal X,Y"] * (not goals))
            raise InputError(f"{self.world} does not say where to go. Give {missing}, counted from the top left.")
        if self.size or (start, goals[:1]) != (world.start, world.goals):
            world = replace(world, size=self.size or world.size, start=start, goals=goals[:1])
        world.robot()
        unit, (x, y) = world.radius / rules.RADIUS, goals[0]
        if math.dist(start[:2], (x, y)) < rules.ARRIVED * unit:
            raise InputError(f"The start is already at the goal ({x:g}, {y:g}). Move one of them.")
        if not world.connects(start, goals[0], rules.ARRIVED * unit):
            raise InputError(
                f"The goal ({x:g}, {y:g}) cannot be reached from the start ({start.x:g}, {start.y:g}): it is off the "
                f"map, deep in a wall, or behind gaps narrower than the robot ({2 * world.radius:g}). Move it, or "
                "open a way."
            )
        return world if unit == 1 else world.resized(1 / unit)

    def fingerprints(self) -> Mapping[str, str]:
        world = self.arena
        layout = repr((world.walls.shape, world.size, world.start, world.goals)).encode()
        return {"world": hashlib.sha256(layout + np.packbits(world.walls).tobytes()).hexdigest()}

    def assets(self) -> Sequence[Path]:
        return self.arena.files

    def strategies(self) -> Mapping[str, Strategy]:
        if self.actions == "wheels":
            return {"wall": Driver(rules.WALL), "beacon": Driver(rules.BEACON)}
        return {"wall": lambda _: rules.WALL, "beacon": lambda _: rules.BEACON}

    def state(self, observation: Any) -> Hashable:
        """Walls to the left, front and right; the beacon's sector; and its distance, from 0 for near to 2."""
        return state_of(observation)

    def features(self, state: Any) -> Sequence[Hashable]:
        """From coarse to fine: whether the way ahead is blocked, against where the beacon lies."""
        if not self._own("state"):
            return super().features(state)
        walls, front, sector = state[:3], state[1], state[3]
        return (front, sector in "2345"), (front, sector), ("1" in walls, front, sector), (walls, sector)

    def symmetries(self, state: Any) -> Sequence[Hashable]:
        return (f"{state[2::-1]}{7 - int(state[3])}{state[4]}",) if self.continuing else ()

    def worth(self, stint: Stint) -> float:
        return -stint.ticks + PENALTY * min(stint.reward, 0)

    def _own(self, name: str) -> bool:
        return getattr(type(self), name) is getattr(Navigate, name)

    @functools.cached_property
    def continuing(self) -> bool:
        """The practical's loop is compiled. A subclass with states or strategies of its own runs by ticks."""
        return self._own("state") and self._own("strategies")

    def course(self, strategies: Sequence[Strategy]) -> Course:
        if self.continuing:
            return NavigationCourse(self.arena, self.horizon)
        return ScriptedCourse(self.make_environment(), strategies, self.state, self.horizon)

    def make_environment(self) -> SingleEnv:
        return SingleEnv(self, "rgb_array")

    def environment(self, size: int, threads: int = 0) -> Arena:
        return Arena(self.arena, size, self.horizon, self.actions == "wheels", threads)

    def painter(self, width: int) -> Callable[[Array], Array]:
        return pictures.Map(self.arena, width).portrait

    def evaluate(self, learned: Gate, episodes: int, seed: int) -> Evaluation:
        evaluation, world = super().evaluate(learned, episodes, seed), self.arena
        note = f"{evaluation.note} A tick is {TICK} s."
        if not evaluation.samples["success"].all():
            note += f" Unfinished trials count at the horizon of {self.horizon:,} ticks."
        if any(one[:3] != DEFAULT_SCANNER[:3] for one in world.scanners) or any(
            one.slices != 8 for one in world.radars
        ):
            note += " The strategies need 200 beams and 8 sectors, which stand in for the world's own sensors."
        return replace(evaluation, note=note)

    def figures(self, learned: Gate, evaluation: Evaluation) -> Sequence[Figure]:
        drawn = pictures.figures(self.arena, learned.history, learned.names, self._own("state"))
        return [*drawn, *learning_figures(learned, "length")]

    def replay(self, learned: Gate, episodes: int, seed: int, width: int) -> Replay:
        paths: Any = [course.path() for course in self.fresh_trials(learned, episodes, seed)]
        return pictures.replay(self.arena, paths, width)
