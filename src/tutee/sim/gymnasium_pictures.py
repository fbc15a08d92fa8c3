"""Pictures of foreign environments: MuJoCo's are ray-cast, and the others draw their own."""

import contextlib
import copy
import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium
import mujoco
import numpy as np
from PIL import Image

from tutee.contracts import Array, Live
from tutee.errors import InputError
from tutee.figures import Replay
from tutee.randomness import global_streams
from tutee.sim.control import controller, evaluation_seeds, first_episodes
from tutee.sim.gymnasium_copies import Copies
from tutee.sim.playback import Film, Scene, live


def _scene(inner: Any) -> Scene | None:
    if not isinstance(getattr(inner, "model", None), mujoco.MjModel):
        return None
    return Scene(copy.copy(inner.model), follow=True)


def replay(environment: Copies, learned: Any, episodes: int, seed: int, width: int) -> Replay:
    inner: Any = environment.copies[0].unwrapped
    if scene := _scene(inner):
        with contextlib.closing(environment):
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

    # Drawing costs far more than stepping, so the actions are kept, and applied again as frames are asked for.
    act, actions = controller(learned, environment), []

    def act_and_keep(observation: Array) -> Array:
        actions.append(act(observation))
        return actions[-1]

    seeds = evaluation_seeds(seed, episodes)
    lengths = [int(first_episodes(environment, act_and_keep, [one])["length"][0]) for one in seeds]

    def frames() -> Iterator[Array]:
        kept, latest = iter(actions), []
        environment.watch = lambda: latest.append(shot())
        with contextlib.closing(environment):
            for episode_seed, length in zip(seeds, lengths, strict=True):
                with global_streams(episode_seed):
                    environment.reset([episode_seed])
                    yield shot()
                    for action in itertools.islice(kept, length):
                        environment.step(action)
                        yield latest.pop()

    coming = frames()
    return Replay(sum(lengths) + episodes, 1 / inner.metadata.get("render_fps", 30), lambda _: next(coming))


def live_view(environment: Copies, learned: Any, seed: int) -> Live | None:
    scene = _scene(environment.copies[0].unwrapped)
    return live(environment, learned, seed, scene) if scene else None
