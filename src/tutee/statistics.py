"""Means with 95% intervals."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_NORMAL_QUANTILE = 1.959963984540054


class Estimate(NamedTuple):
    """A value with its 95% interval. The ends are NaN where the samples are too few to give one."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isnan(self.low) or self.low == self.high:
            return number(self.mean)
        return f"{number(self.mean)} [{number(self.low)}, {number(self.high)}]"

    def within(self, low: float, high: float) -> "Estimate":
        """The interval cut to the values that are possible, which costs it no coverage. It still holds the mean."""
        ends = np.clip([self.low, self.high], min(low, self.mean), max(high, self.mean))
        return Estimate(self.mean, *ends.tolist())


def number(value: float) -> str:
    """Three significant digits, and no exponent for large values."""
    if math.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def percent(share: float) -> str:
    """To a tenth of a percent, or finer where that would round a rare event away."""
    if math.isnan(share):
        return "n/a"
    rarest = min(abs(share), abs(1 - share))
    digits = 1 if rarest >= 5e-4 or rarest < 1e-9 else math.ceil(-math.log10(100 * rarest))
    return f"{100 * share:.{digits}f}".rstrip("0").removesuffix(".") + "%"


def apparent_limits(groups: Sequence[ArrayLike]) -> tuple[float, float]:
    """The limits that a metric shows, from the episodes of each of several runs.

    A metric that keeps one sign is taken to do so always. Where it varies within a run, an extreme that
    several episodes reach exactly is a limit too, such as the return of those that last until a time limit.
    """
    runs = [values for values in map(_defined, groups) if values.size]
    if sum(map(len, runs)) < 8:
        return -math.inf, math.inf
    values, varies = np.concatenate(runs), any(np.ptp(one) > 0 for one in runs)
    least, most = float(values.min()), float(values.max())
    low = least if varies and (values == least).sum() > 1 else 0.0 if least >= 0 else -math.inf
    high = most if varies and (values == most).sum() > 1 else 0.0 if most <= 0 else math.inf
    return low, high


def estimate(samples: ArrayLike) -> Estimate:
    """The mean, with Wilson's interval for Booleans and Student's for numbers. NaN samples are skipped."""
    values = np.asarray(samples)
    if values.dtype == bool and values.size:
        return _wilson(int(values.sum()), values.size)
    are_counts = values.dtype.kind in "iu" and (values >= 0).all()
    values = _defined(values)
    if values.size < 2:
        return Estimate(float(values[0]) if values.size else math.nan, math.nan, math.nan)
    student = _student(values.mean(), values.std(ddof=1) / math.sqrt(values.size), values.size - 1)
    return student._replace(low=max(student.low, 0.0)) if are_counts else student


def interquartile_mean(samples: ArrayLike) -> Estimate:
    """The mean of the middle half, with an interval from the winsorised variance.

    This is Tukey and McLaughlin's interval, widened by √(h / (h − 1)) for h middle values. In simulation the
    plain one covers 92% with few seeds, and a percentile bootstrap less still.
    """
    values = np.sort(_defined(samples))
    cut = values.size // 4
    if cut == 0:
        return estimate(values)
    middle = values[cut:-cut]
    if middle[0] == middle[-1]:
        # The middle values then show no spread, although the others may. The whole sample's is used instead.
        whole = estimate(values)
        return Estimate(float(middle[0]), min(whole.low, float(middle[0])), max(whole.high, float(middle[0])))
    squares = np.clip(values, middle[0], middle[-1]).var() * values.size
    return _student(middle.mean(), math.sqrt(squares) / (middle.size - 1), middle.size - 1)


def _defined(samples: ArrayLike) -> NDArray[Any]:
    values = np.asarray(samples, float).ravel()
    return np.compress(~np.isnan(values), values)


def _student(centre: float, error: float, freedom: int) -> Estimate:
    from scipy.special import stdtrit

    half = float(stdtrit(freedom, 0.975) * error)
    return Estimate(float(centre), float(centre - half), float(centre + half))


def _wilson(successes: int, trials: int) -> Estimate:
    square = _NORMAL_QUANTILE**2
    centre = (successes + square / 2) / (trials + square)
    half = math.sqrt(square * (successes * (trials - successes) / trials + square / 4)) / (trials + square)
    mean = successes / trials
    return Estimate(mean, min(max(centre - half, 0.0), mean), max(min(centre + half, 1.0), mean))
