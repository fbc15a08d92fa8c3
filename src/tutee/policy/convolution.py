"""Convolutions as matrix products, written once over an array namespace ``xp``.

Feature maps are (channels, batch, height, width). With the pixels innermost, every operation runs over long rows,
which on a CPU is twice as fast as the usual layout and far faster than XLA's own convolutions.
"""

import colorsys
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tutee.arrays import Array, Namespace, Tensor, Tree
from tutee.policy.dense import Layer, he_layer
from tutee.policy.network import Network
from tutee.policy.reader import ImageShape
from tutee.spaces import Observation

SHARPNESS = 8.0
"""Multiplies heat maps, so that steps of the usual size can sharpen them."""
LARGEST_HEAT = 60.0
"""Heat within this bound needs no shift before its exponential."""
KEYPOINT_SCALE = 3.0
"""Gives a keypoint that roams the image a deviation near 1, like the standardised vectors."""
TOGETHER = 16
"""Images that NumPy processes at once, so that their feature maps stay in the processor's cache."""

Levels = Sequence[Mapping[str, Tree]]
"""Each has a 2 × 2 ``convolution`` of stride 2, and the weights (channels, keypoints) of its ``heat`` maps."""


def in_chunks(function: Callable[[Tensor], Tensor], images: Tensor, xp: Namespace) -> Tensor:
    """A function of a batch of images, applied a few at a time if that is faster."""
    if xp is not np or len(images) <= TOGETHER:
        return function(images)
    return np.concatenate([function(images[i : i + TOGETHER]) for i in range(0, len(images), TOGETHER)])


def planes(images: Tensor) -> Tensor:
    """From images, (batch, height, width, channels) in 0 to 255, to feature maps in about ±2."""
    return images.transpose(3, 0, 1, 2).astype(np.float32) * np.float32(1 / 64) - np.float32(2)


def pointwise(layer: Layer, maps: Tensor, xp: Namespace) -> Tensor:
    """A 1 × 1 convolution."""
    channels, _, height, width = maps.shape
    mixed = xp.matmul(layer.weight.T, maps.reshape(channels, -1)) + layer.bias[:, None]
    return mixed.reshape(len(layer.bias), -1, height, width)


def neighbours(maps: Tensor, xp: Namespace) -> Tensor:
    """Each pixel's 3 × 3 surroundings as nine times the channels, with zeros beyond the border."""
    _, _, height, width = maps.shape
    padded = xp.pad(maps, ((0, 0), (0, 0), (1, 1), (1, 1)))
    return xp.concatenate([padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3)], axis=0)


def folded(maps: Tensor) -> Tensor:
    """Each 2 × 2 patch as one pixel with four times the channels."""
    channels, _, height, width = maps.shape
    patches = maps.reshape(channels, -1, height // 2, 2, width // 2, 2).transpose(3, 5, 0, 1, 2, 4)
    return patches.reshape(4 * channels, -1, height // 2, width // 2)


def unfolded(maps: Tensor) -> Tensor:
    """The inverse of :func:`folded`."""
    channels, _, height, width = maps.shape
    patches = maps.reshape(2, 2, channels // 4, -1, height, width).transpose(2, 3, 4, 0, 5, 1)
    return patches.reshape(channels // 4, -1, 2 * height, 2 * width)


def new_levels(rng: np.random.Generator, channels: Sequence[int], keypoints: int, colours: int = 3) -> Levels:
    """Random weights, except that each keypoint of the first level starts out seeking one hue of the colour wheel.

    In an image that is not RGB, the first two seek the light and the dark.
    """
    levels = [
        (he_layer(rng, 4 * inputs, outputs, 0.5), he_layer(rng, outputs, keypoints, 0.1).weight)
        for inputs, outputs in zip([colours, *channels], channels, strict=False)
    ]
    (weight, _), heat = levels[0]
    count = min(keypoints, channels[0])
    if colours == 3:
        sought = np.array([colorsys.hsv_to_rgb(index / count, 1, 1) for index in range(count)])
        sought -= sought.mean(axis=1, keepdims=True)
    else:
        sought = np.outer([1, -1], np.ones(colours))[:count]
    weight[:, : len(sought)] = np.tile((sought / np.linalg.norm(sought, axis=1, keepdims=True)).T, (4, 1)) / 4
    heat *= 0.2
    heat[range(count), range(count)] = 1.0
    return tuple({"convolution": convolution, "heat": heat} for convolution, heat in levels)


def find_keypoints(levels: Levels, images: Tensor, xp: Namespace = np) -> Tensor:
    """A spatial softmax of each heat map: all the x, then all the y, in ±1; then how hot each map is.

    The mean position is finer than a pixel, which no pooling would be.
    """
    maps, found = planes(images), []
    for level in levels:
        if maps.shape[2] % 2 or maps.shape[3] % 2:
            maps = xp.pad(maps, ((0, 0), (0, 0), (0, maps.shape[2] % 2), (0, maps.shape[3] % 2)))
        maps = xp.maximum(pointwise(level["convolution"], folded(maps), xp), 0.0)
        (channels, _, height, width), heat = maps.shape, level["heat"]
        logits = xp.matmul(SHARPNESS * heat.T, maps.reshape(channels, -1))
        mass = xp.exp(xp.minimum(xp.maximum(logits, -LARGEST_HEAT), LARGEST_HEAT))
        moments = (mass.reshape(-1, height * width) @ _basis(height, width)).reshape(heat.shape[1], -1, 3)
        # Squaring the total mass, as a quotient's derivative does, would overflow.
        warmth = xp.log(moments[..., 2:3])
        found.append(xp.concatenate([moments[..., 0:2] * xp.exp(warmth * -1.0), warmth * 0.05], axis=2))
    joined = xp.concatenate(found, axis=0)
    return joined.transpose(1, 2, 0).reshape(-1, 3 * joined.shape[0])


@functools.lru_cache(32)
def _basis(height: int, width: int) -> Array:
    """The weights of each pixel in the means of x, y and 1."""
    x, y = np.meshgrid(*((np.arange(side) + 0.5) * 2 / side - 1 for side in (width, height)))
    return np.stack([x, y, np.ones_like(x)], axis=-1, dtype=np.float32).reshape(-1, 3) / (height * width)


@dataclass(frozen=True)
class Keypoints(Network):
    """Finds keypoints in each frame of each image, and gives them, followed by the vectors, to the network ``then``."""

    images: tuple[ImageShape, ...] = field()
    channels: tuple[int, ...]
    keypoints: int
    then: Network

    sees_images = True

    @property
    def state_size(self) -> int:
        return self.then.state_size

    @property
    def found(self) -> int:
        """How many numbers it takes from the images."""
        return 3 * self.keypoints * len(self.channels) * sum(shape.frames for shape in self.images)

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> Tree:
        then = self.then.init(rng, self.found + inputs, outputs)
        return {"eyes": self.new_eyes(rng), "then": then}

    def new_eyes(self, rng: np.random.Generator) -> tuple[Levels, ...]:
        """The weights for each image."""
        return tuple(new_levels(rng, self.channels, self.keypoints, shape.channels) for shape in self.images)

    def constrained(self, weights: Tree, xp: Namespace) -> Tree:
        return weights | {"then": self.then.constrained(weights["then"], xp)}

    def features(self, eyes: Sequence[Levels], inputs: Observation, xp: Namespace) -> Tensor:
        """The keypoints and the vectors, (rows, found + inputs)."""
        found = []
        for levels, images, (frames, *shape) in zip(eyes, inputs.images, self.images, strict=True):
            points = in_chunks(functools.partial(find_keypoints, levels, xp=xp), images.reshape(-1, *shape), xp)
            found.append(points.reshape(-1, frames * points.shape[1]) * KEYPOINT_SCALE)
        return xp.concatenate([*found, inputs.vectors], axis=1)

    def apply(self, weights: Tree, state: Tensor, inputs: Observation, xp: Namespace) -> tuple[Tensor, Tensor]:
        return self.then.apply(weights["then"], state, self.features(weights["eyes"], inputs, xp), xp)
