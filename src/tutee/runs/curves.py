"""Learning curves from a run's metrics."""

from collections.abc import Sequence

import numpy as np

from tutee.arrays import Array
from tutee.runs.folder import Row

POINTS = 80


def curve(rows: Sequence[Row], name: str) -> tuple[Array, Array]:
    """Steps and values of one metric, averaged in consecutive groups down to a number worth drawing."""
    pairs = np.array([(row["step"], row[name]) for row in rows if name in row], float).reshape(-1, 2)
    if len(pairs) > POINTS:
        starts = np.arange(POINTS) * len(pairs) // POINTS
        pairs = np.add.reduceat(pairs, starts) / np.diff(starts, append=len(pairs))[:, None]
    return pairs[:, 0], pairs[:, 1]
