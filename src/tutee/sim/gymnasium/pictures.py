"""Pictures of foreign environments: tutee draws MuJoCo's, and the others draw their own."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import gymnasium
import mujoco
import numpy as np
from PIL import Image

from tutee.arrays import Array
from tutee.contracts import Live
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.randomness import global_streams
from tutee.render.scene import Scene
from tutee.sim.agents import Agent
from tutee.sim.environment import evaluation_seeds
from tutee.sim.gymnasium.copies import Copies
from tutee.sim.mujoco.playback import Film, live
from tutee.sim.rollout import first_episodes


def _scene(inner: Any) -> Scene | None:
    if not isinstance(getattr(inner, "model", None), mujoco.MjModel):
        return None
    return Scene(copy.copy(inner.model))


class _Drawing(Copies):
    """An environment whose pose is its own picture, ``width`` pixels wide."""

    posed = True

    def __init__(self, environment: Copies, width: int):
        super().__init__(environment.copies, borrowed=True)
        self._width = width

    def pose(self, row: int) -> Array:
        inner: Any = self.copies[row].unwrapped
        mode, inner.render_mode = inner.render_mode, "rgb_array"
        try:
            image = Image.fromarray(inner.render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"Gymnasium cannot draw this environment: {error}") from error
        finally:
            inner.render_mode = mode
        return np.asarray(image.resize((self._width, 2 * round(self._width * image.height / image.width / 2))))


def replay(environment: Copies, agent: Agent, episodes: int, seed: int, width: int) -> Replay:
    inner = environment.copies[0].unwrapped
    if scene := _scene(inner):
        with contextlib.closing(environment):
            return Film.record(environment, agent, episodes, seed).replay(scene, width)
    if "rgb_array" not in inner.metadata.get("render_modes", ()):
        raise InputError(f"{type(inner).__name__} has no 'rgb_array' render mode, so there is nothing to play.")

    # Drawing costs far more than stepping, so the actions are kept, and applied again as frames are asked for.
    kept = {}
    for one in evaluation_seeds(seed, episodes):
        with global_streams(one):
            kept[one] = [moment.action for moment, _ in first_episodes(environment, agent, [one])]

    def frames() -> Iterator[Array]:
        drawing = _Drawing(environment, width)
        with contextlib.closing(environment):
            for one, actions in kept.items():
                with global_streams(one):
                    yield drawing.reset([one]).pose[0]
                    yield from (drawing.step(action).final.pose[0] for action in actions)

    coming, count = frames(), sum(len(actions) + 1 for actions in kept.values())
    return Replay(count, 1 / inner.metadata.get("render_fps", 30), lambda _: next(coming))


def live_view(environment: Copies, agent: Agent, seed: int) -> Live | None:
    scene = _scene(environment.copies[0].unwrapped)
    return live(environment, agent, seed, scene) if scene else None
