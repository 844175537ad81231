import numpy as np
import pytest

import mmdkit as mk
from mmdkit.kernels import Gaussian, Sum


def normal_mmd(variance):
    """Between N(0, variance) and N(1, variance), at bandwidth 1."""
    width = 1 + 2 * variance
    return np.sqrt(2 * (1 - np.exp(-0.5 / width)) / np.sqrt(width))


def test_half_width_and_scale(rng):
    x, y = rng.normal(size=4000), rng.normal(1, size=1000)
    interval = mk.mmd_interval(x, y, Sum([Gaussian(1.0)], [4]), level=0.9)
    margin = 2 * np.sqrt(1 / 4000 + 1 / 1000) * (1 + np.sqrt(np.log(10)))
    assert interval.estimate == pytest.approx(
        2 * mk.mmd2(x, y, Gaussian(1.0), unbiased=False) ** 0.5
    )
    assert (interval.low, interval.high) == pytest.approx(
        interval.estimate + np.array([-margin, margin])
    )
    assert interval.low < 2 * normal_mmd(1) < interval.high


def test_covers_the_convolved_distance(rng):
    observed, latent = rng.normal(0, 5**0.5, 50_000), rng.normal(1, 1, 50_000)
    interval = mk.conv_mmd_interval(observed, latent, Gaussian(1.0), err=2, random_state=0)
    assert (
        interval.low
        < normal_mmd(5)
        < interval.high
        < mk.mmd_interval(observed, latent, Gaussian(1.0)).low
    )


def test_stays_in_the_possible_range():
    interval = mk.mmd_interval([0], [1])
    assert (interval.low, interval.high) == (0, np.sqrt(2))
    with pytest.raises(ValueError, match="level must lie"):
        mk.mmd_interval([0], [1], level=95)
