import numpy as np
import pytest
from scipy import stats

from tutee.statistics import estimate, interquartile_mean


@pytest.mark.parametrize("successes", [0, 1, 17, 40])
def test_shares_get_wilsons_interval(successes):
    expected = stats.binomtest(successes, 40).proportion_ci(method="wilson")
    assert estimate(np.arange(40) < successes) == pytest.approx((successes / 40, *expected))


def test_numbers_get_students_interval_and_skip_nan():
    values = np.random.default_rng(0).normal(size=9)
    assert estimate([*values, np.nan]) == pytest.approx(
        (values.mean(), *stats.ttest_1samp(values, 0).confidence_interval())
    )
    assert np.isnan(estimate([3.0]).low) and np.isnan(estimate([]).mean)


SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(sigma=0.75, size=size),
    "one seed in ten fails": lambda rng, size: rng.normal(size=size) - 20 * (rng.random(size) < 0.1),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seeds", [3, 4, 5, 8, 10, 20])
def test_the_interquartile_means_interval_covers(shape, seeds):
    rng = np.random.default_rng(0)
    truth = stats.trim_mean(SHAPES[shape](rng, 400_000), 0.25)
    samples = SHAPES[shape](rng, (1500, seeds))
    mean, low, high = np.array([interquartile_mean(sample) for sample in samples]).T
    np.testing.assert_allclose(mean, stats.trim_mean(samples, 0.25, axis=1))
    assert np.mean((low <= truth) & (truth <= high)) >= 0.935


def test_an_interval_of_counts_stays_at_or_above_zero():
    assert estimate([0, 0, 0, 5]).low == 0 > estimate([0.0, 0.0, 0.0, 5.0]).low
    assert str(estimate([80, 80])) == "80"
