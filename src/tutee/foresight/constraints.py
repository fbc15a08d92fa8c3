"""Constraints h ≥ 0 on an uncertain future: in expectation, or with a stated probability at each step."""

import math
import statistics
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp

from tutee.errors import InputError, unknown


@dataclass(frozen=True)
class Expected:
    """E[h] ≥ 0 at each step. Where it binds, h is negative about half the time.

    Attributes:
        function: h(x, t), a number or a vector whose entries are held one by one.
        on: what x is: each predicted ``state``, each ``action``, or the state at the horizon's ``end``.
        name: for reports; by default the function's.
    """

    function: Callable[[Any, Any], Any]
    _: KW_ONLY
    on: Literal["state", "action", "end"] = "state"
    name: str = ""

    def __post_init__(self) -> None:
        if self.on not in ("state", "action", "end"):
            raise unknown("place for a constraint", self.on, ("state", "action", "end"))

    @property
    def label(self) -> str:
        return self.name or getattr(self.function, "__name__", "constraint").strip("<>_").replace("_", " ")

    def margins(self, values: jax.Array, weights: jax.Array) -> jax.Array:
        """From h at each step's points (T, N, rows) and their weights (T, N) to what must be at least 0, (T, rows)."""
        return (weights[..., None] * values).sum(1)


@dataclass(frozen=True)
class Chance(Expected):
    """P(h ≥ 0) ≥ p at each step, as E[h] − z √Var h ≥ 0. It does not bound the risk of a whole path.

    Attributes:
        bound: ``gaussian`` takes z = Φ⁻¹(p); ``cantelli`` takes √(p/(1 − p)), which holds for any distribution
            that has the predicted moments.
    """

    p: float = 0.95
    _: KW_ONLY
    bound: Literal["gaussian", "cantelli"] = "gaussian"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.5 <= self.p < 1:
            raise InputError(
                f"A constraint's probability must be at least 0.5 and below 1, such as 0.95, not {self.p}."
            )
        if self.bound not in ("gaussian", "cantelli"):
            raise unknown("bound", self.bound, ("gaussian", "cantelli"))

    @property
    def z(self) -> float:
        """How many standard deviations are kept clear."""
        return math.sqrt(self.p / (1 - self.p)) if self.bound == "cantelli" else statistics.NormalDist().inv_cdf(self.p)

    def margins(self, values: jax.Array, weights: jax.Array) -> jax.Array:
        mean = super().margins(values, weights)
        variance = super().margins((values - mean[:, None]) ** 2, weights)
        return mean - self.z * jnp.sqrt(jnp.maximum(variance, 0) + 1e-12)


def constraint(function: Callable[[Any, Any], Any], p: float | None, **options: Any) -> Expected:
    """A :class:`Chance` constraint, or with no probability an :class:`Expected` one."""
    return Expected(function, **options) if p is None else Chance(function, p, **options)
