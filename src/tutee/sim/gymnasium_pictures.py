"""Pictures of foreign environments: MuJoCo's are ray-cast, and the others draw their own."""

import copy
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from tutee.contracts import Array, Live
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.sim.control import controller, evaluation_seeds
from tutee.sim.playback import Film, Scene, live, watched_episodes


def _scene(inner: Any) -> Scene | None:
    import mujoco

    if not isinstance(getattr(inner, "model", None), mujoco.MjModel):
        return None
    return Scene(copy.copy(inner.model), follow=True)


def replay(environment: Any, learned: Any, episodes: int, seed: int, width: int) -> Replay:
    inner = environment.single.unwrapped
    if scene := _scene(inner):
        return Film.record(environment, learned, episodes, seed).replay(scene, width)
    if "rgb_array" not in inner.metadata.get("render_modes", ()):
        raise InputError(f"{type(inner).__name__} has no 'rgb_array' render mode, so there is nothing to play.")

    def shot() -> Array:
        mode, inner.render_mode = inner.render_mode, "rgb_array"
        try:
            image = Image.fromarray(inner.render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"Gymnasium cannot draw this environment: {error}") from error
        finally:
            inner.render_mode = mode
        return np.asarray(image.resize((width, 2 * round(width * image.height / image.width / 2))))

    # Drawing costs far more than stepping, so the episodes are counted first and run again as frames are asked for.
    lengths = [len(moments) for moments in watched_episodes(environment, learned, episodes, seed, lambda: None)]

    def frames() -> Iterator[Array]:
        act, latest = controller(learned, environment), []
        environment.watch = lambda: latest.append(shot())
        for episode_seed, length in zip(evaluation_seeds(seed, episodes), lengths, strict=True):
            observation = environment.reset([episode_seed])
            yield shot()
            for _ in range(length - 1):
                observation = environment.step(act(observation)).observation
                yield latest.pop()

    coming = frames()
    return Replay(sum(lengths), 1 / inner.metadata.get("render_fps", 30), lambda _: next(coming))


def live_view(environment: Any, learned: Any, seed: int) -> Live | None:
    scene = _scene(environment.single.unwrapped)
    return live(environment, learned, seed, scene) if scene else None
