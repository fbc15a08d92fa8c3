"""A point above a table is pushed towards a plate and away from a cup, or the other way round."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tutee import Tuned
from tutee.arrays import Array
from tutee.corrections import CorrectionTask, Prior, shortfall
from tutee.figures import Metric

PLATE, CUP = (0.35, 0.1), (0.7, -0.45, 0.1)


def distance(state: jax.Array, point: Sequence[float]) -> jax.Array:
    """To a point, over as many axes as it has."""
    return jnp.sqrt(sum((state[axis] - value) ** 2 for axis, value in enumerate(point)))


class Tabletop(CorrectionTask):
    """The state is a position in metres, and a correction displaces it."""

    limit = (0.1, 0.1, 0.1)
    expected = Prior([(0.8, -0.8), (-0.8, 0.8)], span=1.0)
    meanings = {"published_regret": Metric("regret as StROL's code computes it, which may be negative", better="lower")}

    def features(self, state: jax.Array) -> Mapping[str, Any]:
        return {"near the plate": -distance(state, PLATE), "near the cup": -distance(state, CUP)}

    def start(self, key: jax.Array) -> jax.Array:
        return jnp.array([0.2, 0.2, 0.6])

    def anywhere(self, key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, (3,), minval=np.array([0.2, -0.4, 0.3]), maxval=np.array([0.7, 0.5, 0.6]))

    def regrets(self, ideal: Array, planned: Array, wishes: Array) -> dict[str, Array]:
        # The source clips the height of both plans after planning, and lets the result be negative.
        low, high = np.array([[-np.inf, -np.inf, 0.0], [np.inf, np.inf, 0.8]], np.float32)
        legacy = shortfall(self.problem, ideal.clip(low, high), planned.clip(low, high), wishes)
        return super().regrets(ideal, planned, wishes) | {"published_regret": legacy}

    @property
    def tuned(self) -> Tuned:
        return {"strol": {"standardise": False}, "e2e": {"standardise": False}}

    def landmarks(self) -> Mapping[str, Sequence[float]]:
        return {"plate": PLATE, "cup": CUP}
