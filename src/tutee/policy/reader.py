"""From an environment's observations to a network's inputs: its own parts, small images, and their history."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tutee.arrays import Array, Namespace, Tensor
from tutee.sim.rollout import carried
from tutee.spaces import Observation, Observations, Selection


class ImageShape(NamedTuple):
    """The shape of one image part, as a network is given it."""

    frames: int
    height: int
    width: int
    channels: int


class Reader:
    """Reads the parts ``seen`` from observations that have the ``given`` ones; with ``exact``, without their noise.

    Images are averaged down by a whole factor, to at most ``resolution`` pixels a side.

    With a ``history`` of N, the inputs are the newest vectors, then the N − 1 changes from each step to the next, and
    the last N frames of each image. A change is as informative as the older value, but once it is standardised a slow
    motion shows as clearly as a fast one. The first observation of an episode stands in for the steps before it.
    """

    def __init__(
        self, given: Observations, seen: Observations, history: int = 1, resolution: int = 0, exact: bool = False
    ):
        self.seen, self.history, self.resolution = seen, history, resolution
        self._select = Selection(given, seen, exact)
        self._images = [_Image(part.shape, resolution) for part in seen.images]
        self.width = history * seen.width
        self.images = tuple(one.small._replace(frames=history * one.small.frames) for one in self._images)
        self._size = seen.width + sum(math.prod(one.small) for one in self._images)
        self.state_size = (history - 1) * self._size + (history > 1)
        """The older observations, newest first; and then 1, once an episode has begun."""

    def __call__(self, state: Tensor, observation: Observation, xp: Namespace = np) -> tuple[Tensor, Observation]:
        """The next state and the inputs."""
        return self._remembered(state, self._current(observation, xp), xp)

    def _current(self, observation: Observation, xp: Namespace = np) -> Observation:
        own = self._select(observation, xp)
        if not self._images:
            return own
        return Observation(own.vectors, tuple(one(x, xp) for one, x in zip(self._images, own.images, strict=True)))

    def _remembered(self, state: Tensor, now: Observation, xp: Namespace = np) -> tuple[Tensor, Observation]:
        if self.history == 1:
            return state, now
        size, width, has_begun = self._size, self.seen.width, state[:, -1:]
        pixels = [x.reshape(-1, math.prod(x.shape[1:])).astype(np.float32) for x in now.images]
        newest = xp.concatenate([now.vectors, *pixels], axis=1)
        stand_in = newest * (1 - has_begun)
        steps = [newest, *(state[:, age * size : (age + 1) * size] + stand_in for age in range(self.history - 1))]
        changes = [later[:, :width] - earlier[:, :width] for later, earlier in itertools.pairwise(steps)]
        images, start = [], width
        for x, shape in zip(now.images, self.images, strict=True):
            span = slice(start, start := start + math.prod(x.shape[1:]))
            images.append(xp.concatenate([one[:, span] for one in steps], axis=1).reshape(-1, *shape).astype(x.dtype))
        inputs = Observation(xp.concatenate([now.vectors, *changes], axis=1), tuple(images))
        return xp.concatenate([*steps[:-1], has_begun * 0 + 1], axis=1), inputs

    def along(
        self, state: Array, observation: Observation, final: Observation, continues: Array
    ) -> tuple[Array, Observation, Observation]:
        """The state after some steps, (steps, rows, ...), with the inputs before and after each."""
        before, after = (self._all_current(one, continues.shape) for one in (observation, final))
        if self.history == 1:
            return state, before, after
        pairs = []
        for time, goes_on in enumerate(continues):
            state, inputs = self._remembered(state, before.at(time))
            pairs.append((inputs, self._remembered(state, after.at(time))[1]))
            state = carried(state, goes_on)
        return state, *(Observation.combine(np.stack, each) for each in zip(*pairs, strict=True))  # type: ignore[return-value]

    def episode(self, observation: Observation) -> Observation:
        """The inputs at each step of one episode."""
        current, state, inputs = self._current(observation), np.zeros((1, self.state_size), np.float32), []
        for time in range(len(current.vectors) if self.history > 1 else 0):
            state, own = self._remembered(state, current.at(slice(time, time + 1)))
            inputs.append(own)
        return Observation.combine(np.concatenate, inputs) if inputs else current

    def _all_current(self, observation: Observation, batch: tuple[int, ...]) -> Observation:
        own = self._current(observation)
        return own._replace(images=tuple(x.reshape(*batch, *x.shape[1:]) for x in own.images))


class _Image:
    """Brings an image of any usual layout, such as (height, width, RGB) or a stack of grey frames, to that of
    ImageShape.
    """

    def __init__(self, shape: tuple[int, ...], resolution: int):
        axis = max(range(len(shape) - 1), key=lambda index: shape[index] * shape[index + 1])
        frames, (height, width), channels = (
            math.prod(shape[:axis]),
            shape[axis : axis + 2],
            math.prod(shape[axis + 2 :]),
        )
        self._has_colour_first = channels == 1 and shape[:axis][-1:] == (3,)
        self._full = (
            ImageShape(frames // 3, height, width, 3)
            if self._has_colour_first
            else ImageShape(frames, height, width, channels)
        )
        self._factor = factor = min(-(-max(height, width) // resolution), height, width) if resolution else 1
        self.small = self._full._replace(height=height // factor, width=width // factor)

    def __call__(self, image: Tensor, xp: Namespace) -> Tensor:
        (frames, height, width, _), factor = self._full, self._factor
        if self._has_colour_first:
            image = image.reshape(-1, frames, 3, height, width).transpose(0, 1, 3, 4, 2)
        else:
            image = image.reshape(-1, *self._full)
        if factor == 1:
            return image
        if xp is np and image.dtype == np.uint8 and factor <= 256:
            # The same sums in a fifth of the time, which counts for a real camera's frames.
            bands = image[:, :, : self.small.height * factor].reshape(len(image), frames, -1, factor, *image.shape[3:])
            rows = bands.sum(axis=3, dtype=np.uint16).astype(np.float32)
        else:
            rows = sum(image[:, :, i : self.small.height * factor : factor].astype(np.float32) for i in range(factor))
        total = sum(rows[:, :, :, i : self.small.width * factor : factor] for i in range(factor))
        return xp.floor((total + 0.5) / factor**2).astype(image.dtype)
