"""The centre of several seeds' learning curves, with its band."""

from collections.abc import Sequence

import numpy as np

from tutee.arrays import Array
from tutee.figures import Line
from tutee.statistics import interquartile_mean


def centre(curves: Sequence[tuple[Array, Array]], label: str, colour: str, banded: bool) -> Line | None:
    """The interquartile mean, over only the steps that every curve covers, so that it never rests on fewer seeds."""
    first, last = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    if first > last:
        return None
    densest = max((x for x, _ in curves), key=len)
    steps = np.unique([first, *densest[(first < densest) & (densest < last)], last])
    values = np.array([np.interp(steps, x, y) for x, y in curves])
    mean, low, high = np.array([interquartile_mean(column) for column in values.T]).T
    band = np.clip([low, high], values.min(), values.max()) if banded else (None, None)
    return Line(steps, mean, label, band[0], band[1], colour)
