"""RCAN's U-Net, from any view of a scene to its canonical image and depth, and the policy that looks through it."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.contracts import Task
from tutee.figures import Figure, Picture
from tutee.policy import Layer, Network
from tutee.policy.camera import ORDER, CameraPolicy
from tutee.policy.convolution import folded, in_chunks, neighbours, planes, pointwise, unfolded
from tutee.policy.dense import he_layer
from tutee.spaces import Observation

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
    places: tuple[Tensor, ...]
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

    def __call__(self, images: Tensor, xp: Namespace = np) -> Tensor:
        """(4, batch, side, side): the canonical colours, about 0 to 1, and each pixel's :func:`nearness`."""
        maps, kept, wide = planes(images), [], iter(self.wide)

        def widened(maps: Tensor, level: int) -> Tensor:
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

    @classmethod
    def stored(cls, weights: Tree) -> "UNet":
        """From a policy's weights, which lack the fields that are empty."""
        return weights if isinstance(weights, cls) else cls(*(weights.get(name, ()) for name in cls._fields))


def nearness(depth: Tensor) -> Tensor:
    """1 / (1 + metres), which stays between 0 and 1 and is finest close by."""
    return 1 / (1 + depth)


def as_images(outputs: Tensor, xp: Namespace = np) -> Tensor:
    """A U-Net's colours as a policy takes them: (batch, side, side, 3), from 0 to 255."""
    return xp.minimum(xp.maximum(outputs.transpose(1, 2, 3, 0)[..., 0:3], 0.0), 1.0) * 255.0


class Translation(NamedTuple):
    """Canonical RGB in uint8, and each pixel's distance from the camera in metres."""

    image: Array
    depth: Array


@dataclasses.dataclass(frozen=True)
class Translated(Network):
    """The network ``then``, which is shown what a U-Net makes of each image."""

    then: Network

    sees_images = True

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        raise NotImplementedError("RCAN draws the U-Net's weights, and keeps those of the policy.")

    def apply(self, weights: Tree, state: Tensor, inputs: Observation, xp: Namespace) -> tuple[Tensor, Tensor]:
        unet, shape = UNet.stored(weights["unet"]), inputs.images[0].shape[1:]
        images = in_chunks(lambda some: as_images(unet(some, xp), xp), inputs.images[0].reshape(-1, *shape[1:]), xp)
        return self.then.apply(weights["then"], state, inputs._replace(images=(images.reshape(-1, *shape),)), xp)


class TranslatedPolicy(CameraPolicy):
    """A camera policy that saw only canonical images, behind the U-Net that makes them."""

    kind: ClassVar[str] = "rcan"

    @classmethod
    def of(cls, policy: CameraPolicy, unet: UNet) -> "TranslatedPolicy":
        layers, network = {"unet": unet, "then": policy.layers}, Translated(policy.network)
        return cls(policy.spaces, policy.normaliser, layers, policy.actor, {}, network, 1, policy.resolution, "unseen")

    @property
    def unet(self) -> UNet:
        return UNet.stored(self.layers["unet"])

    @property
    def untranslated(self) -> CameraPolicy:
        """The same policy without the U-Net."""
        assert isinstance(self.network, Translated)
        own = self.spaces, self.normaliser, self.layers["then"], self.actor
        return CameraPolicy(*own, network=self.network.then, resolution=self.resolution)

    def translate(self, images: Array) -> Translation:
        """The canonical form of one uint8 RGB frame, or of a batch."""
        frames = self.spaces.observations.images[0].checked(np.asarray(images))
        outputs = in_chunks(lambda some: self.unet(some).swapaxes(0, 1), frames.reshape(-1, *frames.shape[-3:]), np)
        depth = 1 / np.clip(outputs[:, 3], nearness(FARTHEST), 1) - 1
        image = as_images(outputs.swapaxes(0, 1)).round().astype(np.uint8)
        return Translation(image.reshape(frames.shape), depth.reshape(frames.shape[:-1]))

    def figures(self, task: Task) -> Sequence[Figure]:
        from tutee.render.sheets import shades, sheet

        cameras, moments = self.moments(task)
        (seen,), truth = cameras.images(moments), cameras.frames(moments, cameras.lens.scenery, canonical=True)
        output = self.translate(seen)
        rows = [seen, output.image, truth.image, shades(output.depth), shades(truth.depth)]
        legend = "From the top: the input, the U-Net's image, the true one, the U-Net's depth, and the true depth."
        return [Picture.of("Input, output and truth", sheet(rows), f"{cameras.note} {ORDER} {legend}")]
