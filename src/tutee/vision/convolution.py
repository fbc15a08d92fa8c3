"""Convolutions as matrix products, written once over an array namespace ``xp``.

Feature maps are (channels, batch, height, width). With the pixels innermost, every operation runs over long rows,
which on a CPU is twice as fast as the usual layout and far faster than XLA's own convolutions.
"""

import colorsys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tutee.policy.network import Layer

SHARPNESS = 8.0
"""Multiplies heat maps, so that steps of the usual size can sharpen them."""
LARGEST_HEAT = 60.0
"""Heat within this bound needs no shift before its exponential."""


class Level(NamedTuple):
    """A 2 × 2 convolution of stride 2, and the weights (channels, keypoints) of the heat maps drawn from it."""

    convolution: Layer
    heat: Any


def he_layer(rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> Layer:
    """Normal weights that keep the variance through a ReLU, and zero biases."""
    weight = gain * np.sqrt(2 / inputs) * rng.standard_normal((inputs, outputs))
    return Layer(weight.astype(np.float32), np.zeros(outputs, np.float32))


def planes(images: Any) -> Any:
    """From RGB images, (batch, height, width, 3) in 0 to 255, to feature maps in about ±2."""
    return images.transpose(3, 0, 1, 2).astype(np.float32) * np.float32(1 / 64) - np.float32(2)


def pointwise(layer: Layer, maps: Any, xp: Any) -> Any:
    """A 1 × 1 convolution."""
    channels, _, height, width = maps.shape
    mixed = xp.matmul(layer.weight.T, maps.reshape(channels, -1)) + layer.bias[:, None]
    return mixed.reshape(len(layer.bias), -1, height, width)


def neighbours(maps: Any, xp: Any) -> Any:
    """Each pixel's 3 × 3 surroundings as nine times the channels, with zeros beyond the border."""
    _, _, height, width = maps.shape
    padded = xp.pad(maps, ((0, 0), (0, 0), (1, 1), (1, 1)))
    return xp.concatenate([padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3)], axis=0)


def folded(maps: Any) -> Any:
    """Each 2 × 2 patch as one pixel with four times the channels."""
    channels, _, height, width = maps.shape
    patches = maps.reshape(channels, -1, height // 2, 2, width // 2, 2).transpose(3, 5, 0, 1, 2, 4)
    return patches.reshape(4 * channels, -1, height // 2, width // 2)


def unfolded(maps: Any) -> Any:
    """The inverse of :func:`folded`."""
    channels, _, height, width = maps.shape
    patches = maps.reshape(2, 2, channels // 4, -1, height, width).transpose(2, 3, 4, 0, 5, 1)
    return patches.reshape(channels // 4, -1, 2 * height, 2 * width)


def new_levels(rng: np.random.Generator, channels: Sequence[int], keypoints: int) -> tuple[Level, ...]:
    """Random weights, except that each keypoint of the first level starts out seeking one hue of the colour wheel."""
    levels = [
        Level(he_layer(rng, 4 * inputs, outputs, 0.5), he_layer(rng, outputs, keypoints, 0.1).weight)
        for inputs, outputs in zip([3, *channels], channels, strict=False)
    ]
    (weight, _), heat = levels[0]
    count = min(keypoints, channels[0])
    hues = np.array([colorsys.hsv_to_rgb(index / count, 1, 1) for index in range(count)])
    hues -= hues.mean(axis=1, keepdims=True)
    weight[:, :count] = np.tile((hues / np.linalg.norm(hues, axis=1, keepdims=True)).T, (4, 1)) / 4
    heat *= 0.2
    heat[range(count), range(count)] = 1.0
    return tuple(levels)


def find_keypoints(levels: Sequence[Level], images: Any, xp: Any = np) -> Any:
    """A spatial softmax of each heat map: all the x, then all the y, in ±1; then how hot each map is.

    The mean position is finer than a pixel, which no pooling would be.
    """
    maps, found = planes(images), []
    for convolution, heat in levels:
        maps = xp.maximum(pointwise(convolution, folded(maps), xp), 0.0)
        channels, _, side, _ = maps.shape
        logits = xp.matmul(SHARPNESS * heat.T, maps.reshape(channels, -1))
        mass = xp.exp(xp.minimum(xp.maximum(logits, -LARGEST_HEAT), LARGEST_HEAT))
        x, y = np.meshgrid(*[(np.arange(side) + 0.5) * 2 / side - 1] * 2)
        basis = np.stack([x, y, np.ones_like(x)], axis=-1, dtype=np.float32).reshape(-1, 3) / side**2
        moments = (mass.reshape(-1, side**2) @ basis).reshape(heat.shape[1], -1, 3)
        # Squaring the total mass, as a quotient's derivative does, would overflow.
        warmth = xp.log(moments[..., 2:3])
        found.append(xp.concatenate([moments[..., 0:2] * xp.exp(warmth * -1.0), warmth * 0.05], axis=2))
    joined = xp.concatenate(found, axis=0)
    return joined.transpose(1, 2, 0).reshape(-1, 3 * joined.shape[0])
