"""Running moments, and the frozen standardisation that a policy carries."""

from typing import NamedTuple

import numpy as np

from tutee.arrays import Array, Namespace, Tensor
from tutee.spaces import Observation

SETTLED = 1e12
"""A count of samples that no more can shift."""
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
    """Count, mean, variance and extremes of a stream. All are float64, so the count cannot overflow."""

    samples: Array
    mean: Array
    variance: Array
    lowest: Array = np.array(np.inf)
    highest: Array = np.array(-np.inf)

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "Moments":
        return cls(np.zeros(()), np.zeros(shape), np.ones(shape), np.full(shape, np.inf), np.full(shape, -np.inf))

    @classmethod
    def settled(cls, normaliser: Normaliser) -> "Moments":
        """Moments that give this normaliser whatever is added, so that inherited weights keep their meaning."""
        with np.errstate(divide="ignore"):
            variance = np.minimum(normaliser.scale.astype(float) ** -2, 1e60)
        return cls(np.array(SETTLED), normaliser.mean.astype(float), variance)

    def giving(self, normaliser: Normaliser, floor: float | None) -> "Moments":
        """These, if they give an inherited normaliser under a new method's floor; or else settled ones that do."""
        is_same = np.allclose(self.normaliser(floor).scale, normaliser.scale, atol=0)
        return self if is_same else self.settled(normaliser)

    def add(self, rows: Array) -> "Moments":
        """Merge in more rows, by Chan's formula."""
        if not len(rows):
            return self
        rows = np.asarray(rows, np.float64)
        samples = self.samples + len(rows)
        share = len(rows) / samples
        shift = rows.mean(axis=0) - self.mean
        variance = (1 - share) * self.variance + share * rows.var(axis=0) + share * (1 - share) * shift**2
        extremes = np.minimum(self.lowest, rows.min(axis=0)), np.maximum(self.highest, rows.max(axis=0))
        return Moments(samples, self.mean + share * shift, variance, *extremes)

    def normaliser(self, floor: float | None = None, share: float = 0.1) -> Normaliser:
        """Freeze the moments. A floor on the deviation keeps a feature that is nearly constant from being magnified.

        With None, the floor is a ``share`` of each feature's own range, so that no unit matters. A feature that is
        rarely far from its usual value, such as a contact force, then stays quiet, and a constant one is ignored.
        """
        deviation = np.sqrt(self.variance)
        floor = 0.0 if self.samples >= SETTLED else floor
        if floor is not None:
            return Normaliser(self.mean.astype(np.float32), (1 / np.maximum(deviation, floor)).astype(np.float32))
        deviation = np.maximum(deviation, share * (self.highest - self.lowest))
        # A change in the last digits of a float32 is rounding.
        varies = (deviation > 1e-7 * np.abs(self.mean) + 1e-30) & (self.samples > 0)
        return Normaliser(self.mean.astype(np.float32), (varies / np.where(varies, deviation, 1)).astype(np.float32))
