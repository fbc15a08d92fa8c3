"""Pictures of foreign environments: MuJoCo's are ray-cast, and the others draw their own."""

import copy
import io
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from tutee.contracts import Array, Live
from tutee.errors import InputError
from tutee.figures import Replay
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

    def shot() -> bytes:
        image, encoded = Image.fromarray(inner.render()), io.BytesIO()
        image.resize((width, 2 * round(width * image.height / image.width / 2))).save(encoded, "png", compress_level=1)
        return encoded.getvalue()

    def draw(index: int) -> Array:
        return np.asarray(Image.open(io.BytesIO(frames[index])))

    mode, inner.render_mode = inner.render_mode, "rgb_array"
    try:
        frames = [
            frame for episode in watched_episodes(environment, learned, episodes, seed, shot) for frame in episode
        ]
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"Gymnasium cannot draw this environment: {error}") from error
    finally:
        inner.render_mode = mode
    return Replay(len(frames), 1 / inner.metadata.get("render_fps", 30), draw)


def live_view(environment: Any, learned: Any, seed: int) -> Live | None:
    scene = _scene(environment.single.unwrapped)
    return live(environment, learned, seed, scene) if scene else None
