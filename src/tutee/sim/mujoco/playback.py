"""Recording a policy's episodes as poses, to be drawn afterwards or shown live."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from tutee.arrays import Array
from tutee.contracts import Live
from tutee.figures import Replay
from tutee.render.scene import Scene
from tutee.render.view import View
from tutee.sim.agents import Agent
from tutee.sim.environment import Environment, evaluation_seeds
from tutee.sim.rollout import poses

PAUSE = 0.4
"""Seconds for which an episode's last pose is held."""
SHORTEST_FRAME = 0.03
"""Seconds; faster control is shown by skipping poses."""


@dataclass(frozen=True)
class Film:
    """Episodes of poses, ``period`` seconds apart."""

    episodes: list[list[Array]]
    period: float

    @classmethod
    def record(cls, environment: Environment, agent: Agent, episodes: int, seed: int) -> "Film":
        """The evaluation's first episodes, in an environment of one row."""
        recorded = [poses(environment, agent, one) for one in evaluation_seeds(seed, episodes)]
        return cls(recorded, environment.spaces.period or SHORTEST_FRAME)

    def replay(self, scene: Scene, width: int) -> Replay:
        camera, data = scene.camera(width), mujoco.MjData(scene.model)
        stride = int(np.ceil(SHORTEST_FRAME / self.period))
        held = round(PAUSE / (stride * self.period))
        moments = [
            (episode, index)
            for episode, own in enumerate(self.episodes)
            for index in [*range(0, len(own) - 1, stride), *[len(own) - 1] * (1 + held)]
        ]

        def traced(pose: Array) -> Array:
            scene.place(data, pose)
            return np.array(data.body(scene.trace).xpos)

        paths = [np.array([traced(pose) for pose in own]) for own in self.episodes] if scene.trace else []

        @functools.lru_cache(maxsize=1)
        def picture(episode: int, index: int) -> Array:
            scene.place(data, self.episodes[episode][index])
            pixels = camera.picture(data)
            return _dotted(pixels, camera.project(paths[episode][:index])) if paths else pixels

        return Replay(len(moments), stride * self.period, lambda frame: picture(*moments[frame]))


def _dotted(pixels: Array, points: Array) -> Array:
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image, "RGBA")
    for x, y in points:
        pen.circle((x, y), image.width / 400, fill=(232, 110, 30, 150))
    return np.asarray(image)


def live(environment: Environment, agent: Agent, seed: int, scene: Scene) -> Live:
    """Endless episodes, for the browser."""
    model, data = scene.model, mujoco.MjData(scene.model)
    view = scene.view if isinstance(scene.view, View) else View.default(model)
    view.make_default(model)

    def motion() -> Iterator[float]:
        for count in itertools.count():
            film = Film.record(environment, agent, 1, seed + count)
            for pose in film.episodes[0]:
                scene.place(data, pose)
                yield film.period
            yield PAUSE

    return Live(model, data, motion(), view.follow)
