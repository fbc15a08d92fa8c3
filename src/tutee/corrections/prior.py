"""What people are expected to want: a distribution over the features' weights θ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError


@dataclass(frozen=True)
class Prior:
    """A mixture of Gaussians. For a set of samples, give them as ``modes`` with no ``deviation``.

    Attributes:
        modes: one row of weights for each expected wish, in the order of the features.
        deviation: of each weight around its mode.
        shares: how likely each mode is; equal by default.
        low, high: bounds on each weight.
        span: a wish off the prior is uniform in ±span on every axis. By default it is the largest weight.
    """

    modes: Any
    deviation: float = 0.1
    shares: Any = None
    low: Any = -np.inf
    high: Any = np.inf
    span: float = 0.0

    def __post_init__(self) -> None:
        try:
            modes = np.atleast_2d(np.array(self.modes, np.float32))
            shares = np.broadcast_to(np.array(1 if self.shares is None else self.shares, np.float32), len(modes))
            low, high = (np.broadcast_to(np.array(x, np.float32), modes.shape[1:]) for x in (self.low, self.high))
        except (ValueError, TypeError):
            raise InputError(
                "A prior needs modes of equal length, one share for each mode, and one bound for each weight."
            ) from None
        if modes.ndim != 2 or not np.isfinite(modes).all() or not modes.any():
            raise InputError("A prior's modes must be rows of finite weights, not all zero.")
        if not (self.deviation >= 0 and self.span >= 0 and (shares >= 0).all() and shares.sum() > 0):
            raise InputError("A prior's deviation, span and shares cannot be negative, and some share must be above 0.")
        settled = {"modes": modes, "shares": shares / shares.sum(), "low": low, "high": high}
        for name, value in (settled | {"span": self.span or float(np.abs(modes).max())}).items():
            object.__setattr__(self, name, value)

    @property
    def length(self) -> float:
        """The typical ‖θ‖."""
        return float(np.sqrt(self.shares @ np.square(self.modes).sum(axis=1)))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return self._around(rng, np.zeros(count), np.zeros(count))

    def uniform(self, rng: np.random.Generator, count: int) -> Array:
        return rng.uniform(-self.span, self.span, (count, self.modes.shape[1]))

    def other(self, rng: np.random.Generator, wishes: Array) -> Array:
        """A change of mind: a wish from any mode but the nearest, or the opposite wish if there is one mode."""
        if np.count_nonzero(self.shares) == 1:
            return -wishes
        nearest = np.argmin(np.square(self.modes).sum(axis=1) - 2 * wishes @ self.modes.T, axis=1)
        return self._around(rng, (np.cumsum(self.shares) - self.shares)[nearest], self.shares[nearest])

    def _around(self, rng: np.random.Generator, gap: Array, width: Array) -> Array:
        """With the modes' shares laid end to end, a wish from outside each ``gap`` of the given ``width``."""
        # With a stream for each, the first wishes do not depend on how many are drawn.
        choosing, scattering = rng.spawn(2)
        spot = choosing.random(len(gap)) * (1 - width)
        chosen = np.searchsorted(np.cumsum(self.shares)[:-1], spot + width * (spot >= gap), side="right")
        return np.asarray(np.clip(scattering.normal(self.modes[chosen], self.deviation), self.low, self.high))


def direction(theta: Any, xp: Any = np) -> Any:
    """θ scaled to unit length; zero stays zero. Behaviour depends on the direction alone."""
    return theta / xp.maximum(xp.linalg.norm(theta, axis=-1, keepdims=True), 1e-12)
