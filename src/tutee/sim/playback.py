"""Recording a policy's episodes as poses, to be drawn afterwards or shown live."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from tutee.contracts import Array, Live
from tutee.figures import Replay
from tutee.sim.camera import Camera, View
from tutee.sim.control import controller, evaluation_seeds, first_episodes
from tutee.sim.environment import Environment

PAUSE = 0.4
"""Seconds for which an episode's last pose is held."""
SHORTEST_FRAME = 0.03
"""Seconds; faster control is shown by skipping poses."""


@dataclass(frozen=True)
class Scene:
    """A model to draw, the view of it, a body whose path to mark, and whether the view follows the robot."""

    model: mujoco.MjModel
    view: View | None = None
    trace: str | None = None
    follow: bool = False

    def place(self, data: mujoco.MjData, pose: Array) -> None:
        """Put ``data`` in a pose that :meth:`Environment.pose` gave."""
        model = self.model
        data.qpos[:], positions, rotations = np.split(pose, [model.nq, model.nq + 3 * model.nmocap])
        data.mocap_pos[:], data.mocap_quat[:] = positions.reshape(-1, 3), rotations.reshape(-1, 4)
        mujoco.mj_kinematics(model, data)

    def camera(self, width: int) -> Camera:
        return Camera(self.model, self.view, width, 2 * round(width * 5 / 16), follow=self.follow)

    def painter(self, width: int) -> Callable[[Array], Array]:
        """The function from a pose to RGB pixels."""
        camera, data = self.camera(width), mujoco.MjData(self.model)

        def paint(pose: Array) -> Array:
            self.place(data, pose)
            return camera.picture(data)

        return paint


@dataclass(frozen=True)
class Film:
    """Episodes of poses, ``period`` seconds apart."""

    episodes: list[list[Array]]
    period: float

    @classmethod
    def record(cls, environment: Environment, learned: Any, episodes: int, seed: int) -> "Film":
        """The evaluation's first episodes, in an environment of one row."""
        act, film = controller(learned, environment), cls([], environment.spaces.period or SHORTEST_FRAME)
        environment.watch = lambda: film.episodes[-1].append(environment.pose())

        def look_first(observation: Array) -> Array:
            if not film.episodes[-1]:
                film.episodes[-1].append(environment.pose())
            return act(observation)

        for episode_seed in evaluation_seeds(seed, episodes):
            film.episodes.append([])
            first_episodes(environment, look_first, [episode_seed])
        return film

    def replay(self, scene: Scene, width: int) -> Replay:
        camera, data = scene.camera(width), mujoco.MjData(scene.model)
        stride = int(np.ceil(SHORTEST_FRAME / self.period))
        held = round(PAUSE / (stride * self.period))
        moments = [
            (episode, index)
            for episode, poses in enumerate(self.episodes)
            for index in [*range(0, len(poses) - 1, stride), *[len(poses) - 1] * (1 + held)]
        ]

        def traced(pose: Array) -> Array:
            scene.place(data, pose)
            return np.array(data.body(scene.trace).xpos)

        paths = [np.array([traced(pose) for pose in poses]) for poses in self.episodes] if scene.trace else []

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


def live(environment: Environment, learned: Any, seed: int, scene: Scene) -> Live:
    """Endless episodes, for the browser."""
    model, data = scene.model, mujoco.MjData(scene.model)
    if scene.view:
        scene.view.make_default(model)

    def motion() -> Iterator[float]:
        for count in itertools.count():
            film = Film.record(environment, learned, 1, seed + count)
            for pose in film.episodes[0]:
                scene.place(data, pose)
                yield film.period
            yield PAUSE

    return Live(model, data, motion())
