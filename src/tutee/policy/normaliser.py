"""Running moments, and the frozen standardisation that a policy carries."""

from typing import NamedTuple

import numpy as np

from tutee.arrays import Array, Namespace, Tensor
from tutee.spaces import Observation

LIMIT = 10.0
"""Standardised observations are clipped to this many deviations."""


class Normaliser(NamedTuple):
    """clip((observation − mean) · scale), in float32."""

    mean: Tensor
    scale: Tensor

    @classmethod
    def identity(cls, size: int) -> "Normaliser":
        return cls(np.zeros(size, np.float32), np.ones(size, np.float32))

    def __call__(self, observation: Tensor, xp: Namespace = np, limit: float = LIMIT) -> Tensor:
        return xp.minimum(xp.maximum((observation - self.mean) * self.scale, -limit), limit)

    def inputs(self, observation: Observation, xp: Namespace = np) -> Tensor:
        """What a network is given: the standardised vectors, with any images beside them."""
        vectors = self(observation.vectors, xp)
        return Observation(vectors, observation.images) if observation.images else vectors


class Moments(NamedTuple):
    """Count, mean and variance of a stream. All are float64, so the count cannot overflow."""

    samples: Array
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "Moments":
        return cls(np.zeros(()), np.zeros(shape), np.ones(shape))

    @classmethod
    def settled(cls, normaliser: Normaliser) -> "Moments":
        """Moments that give this normaliser whatever is added, so that inherited weights keep their meaning."""
        return cls(np.array(1e12), normaliser.mean.astype(float), normaliser.scale.astype(float) ** -2)

    def add(self, rows: Array) -> "Moments":
        """Merge in more rows, by Chan's formula."""
        if not len(rows):
            return self
        rows = np.asarray(rows, np.float64)
        samples = self.samples + len(rows)
        share = len(rows) / samples
        shift = rows.mean(axis=0) - self.mean
        variance = (1 - share) * self.variance + share * rows.var(axis=0) + share * (1 - share) * shift**2
        return Moments(samples, self.mean + share * shift, variance)

    def normaliser(self, floor: float) -> Normaliser:
        """Freeze the moments. The floor on the deviation keeps a constant feature from being magnified."""
        scale = 1 / np.maximum(np.sqrt(self.variance), floor)
        return Normaliser(self.mean.astype(np.float32), scale.astype(np.float32))
