"""RCAN's U-Net, from any view of a scene to its canonical image and depth, and the policy that looks through it."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tutee.contracts import Array, Model, Task
from tutee.figures import Figure
from tutee.policy import Layer
from tutee.policy.policy import layer_arrays, stored_layers
from tutee.vision.convolution import folded, he_layer, neighbours, planes, pointwise, unfolded
from tutee.vision.policy import TOGETHER, CameraPolicy, require_frames

FIRST_WIDE = 2
"""The first level with 3 × 3 convolutions. At finer ones they would cost more than all the rest."""
FARTHEST = 50.0
"""Metres; the depth of the sky."""


class UNet(NamedTuple):
    """Each level has half the side of the one before. All the layers are 1 × 1 convolutions of rearranged pixels.

    Attributes:
        down: into each level, from the image or from 2 × 2 patches of the level before.
        places: for each level, a bias for each pixel, (channels, 1, side, side); a camera's own robot never moves.
        wide: residual 3 × 3 convolutions, in the order in which they are applied.
        up: to each level but the last, from the next.
        skip: to each level but the last, from the same level on the way down.
        out: one layer, to red, green, blue and nearness.
    """

    down: tuple[Layer, ...]
    places: tuple[Any, ...]
    wide: tuple[Layer, ...]
    up: tuple[Layer, ...]
    skip: tuple[Layer, ...]
    out: tuple[Layer, ...]

    @classmethod
    def new(cls, rng: np.random.Generator, channels: Sequence[int], resolution: int) -> "UNet":
        inputs, wide = [3, *(4 * count for count in channels[:-1])], channels[FIRST_WIDE:]
        return cls(
            tuple(he_layer(rng, *pair) for pair in zip(inputs, channels, strict=True)),
            tuple(
                np.zeros((count, 1, *[resolution >> i if i else 1] * 2), np.float32) for i, count in enumerate(channels)
            ),
            tuple(he_layer(rng, 9 * count, count, 0.3) for count in [*wide, *wide[-2::-1]]),
            tuple(he_layer(rng, deeper, 4 * count, 0.5) for count, deeper in itertools.pairwise(channels)),
            tuple(he_layer(rng, count, count, 0.7) for count in channels[:-1]),
            (he_layer(rng, channels[0], 4, 0.1),),
        )

    def __call__(self, images: Any, xp: Any = np) -> Any:
        """(4, batch, side, side): the canonical colours, about 0 to 1, and each pixel's :func:`nearness`."""
        maps, kept, wide = planes(images), [], iter(self.wide)

        def widened(maps: Any, level: int) -> Any:
            maps = xp.maximum(maps, 0.0)
            if level < FIRST_WIDE:
                return maps
            return maps + xp.maximum(pointwise(next(wide), neighbours(maps, xp), xp), 0.0)

        for level, (layer, places) in enumerate(zip(self.down, self.places, strict=True)):
            maps = widened(pointwise(layer, folded(maps) if level else maps, xp) + places, level)
            kept.append(maps)
        for level in reversed(range(len(self.up))):
            joined = unfolded(pointwise(self.up[level], maps, xp)) + pointwise(self.skip[level], kept[level], xp)
            maps = widened(joined, level)
        return pointwise(self.out[0], maps, xp) + 0.5

    def arrays(self) -> dict[str, Array]:
        named = {f"unet.places.{index}": np.asarray(places) for index, places in enumerate(self.places)}
        for name in self._fields:
            named |= {} if name == "places" else layer_arrays(f"unet.{name}", getattr(self, name))
        return named

    @classmethod
    def stored(cls, arrays: Any) -> "UNet":
        layers = {name: stored_layers(f"unet.{name}", arrays) for name in cls._fields if name != "places"}
        return cls(places=tuple(arrays[f"unet.places.{index}"] for index in range(len(layers["down"]))), **layers)


def nearness(depth: Any) -> Any:
    """1 / (1 + metres), which stays between 0 and 1 and is finest close by."""
    return 1 / (1 + depth)


def as_images(outputs: Any, xp: Any = np) -> Any:
    """A U-Net's colours as a policy takes them: (batch, side, side, 3), from 0 to 255."""
    return xp.minimum(xp.maximum(outputs.transpose(1, 2, 3, 0)[..., 0:3], 0.0), 1.0) * 255.0


class Translation(NamedTuple):
    """Canonical RGB in uint8, and each pixel's distance from the camera in metres."""

    image: Array
    depth: Array


@dataclass(frozen=True, eq=False)
class TranslatedPolicy(CameraPolicy):
    """A camera policy that saw only canonical images, behind the U-Net that makes them."""

    unet: UNet = field(kw_only=True, repr=False)

    @classmethod
    def of(cls, policy: CameraPolicy, unet: UNet) -> "TranslatedPolicy":
        return cls(policy.spaces, policy.normaliser, policy.weights, "unseen", unet=unet)

    @property
    def untranslated(self) -> CameraPolicy:
        """The same policy without the U-Net."""
        return CameraPolicy(self.spaces, self.normaliser, self.weights)

    def translate(self, images: Any) -> Translation:
        """The canonical form of one uint8 RGB frame, or of a batch."""
        frames = require_frames(images, self.resolution)
        batch = frames.reshape(-1, *frames.shape[-3:])
        outputs = np.hstack([self.unet(batch[i : i + TOGETHER]) for i in range(0, max(len(batch), 1), TOGETHER)])
        depth = 1 / np.clip(outputs[3], nearness(FARTHEST), 1) - 1
        image = as_images(outputs).round().astype(np.uint8)
        return Translation(image.reshape(frames.shape), depth.reshape(frames.shape[:-1]))

    def _act(self, images: Any, joints: Any, xp: Any) -> Any:
        return super()._act(as_images(self.unet(images, xp), xp), joints, xp)

    def figures(self, task: Any) -> Sequence[Figure]:
        from tutee.vision.figures import translations

        return [translations(task, self)]

    def to_model(self) -> Model:
        model = super().to_model()
        return dataclasses.replace(model, kind="rcan", arrays={**model.arrays, **self.unet.arrays()})

    @classmethod
    def from_model(cls, model: Model, task: Task | None = None) -> "TranslatedPolicy":
        return cls.of(CameraPolicy.from_model(model), UNet.stored(model.arrays))
