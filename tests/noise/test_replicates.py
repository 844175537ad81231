import numpy as np
import pytest

import mmdkit as mk


def test_gaussian_readings_give_one_error_bar(rng):
    readings = rng.normal(120, 15, (3000, 1)) + rng.normal(0, 8, (3000, 3))
    found = mk.noise.from_replicates(readings)
    assert found.noise == "gaussian"
    assert found.mean == pytest.approx(readings.mean(axis=1))
    assert found.err == pytest.approx(8 / 3**0.5, rel=0.03)


def test_heavy_tails_and_relative_errors_are_found(rng):
    true = rng.lognormal(5, 0.4, 4000)
    found = mk.noise.from_replicates(
        true[:, None] * (1 + 0.05 * rng.standard_t(4, (4000, 2)) / 2**0.5)
    )
    assert 3 < found.noise.df < 8
    assert np.median(abs(found.err / (0.05 * true / 2**0.5) - 1)) < 0.06


def test_the_result_deconvolves(rng):
    found = mk.noise.from_replicates(rng.normal(size=(4000, 1)) + rng.laplace(0, 1, (4000, 2)))
    fit = mk.DeconvolutionMixture(noise=found.noise).fit(found.mean[:, None], err=found.err)
    assert fit.covariances_.ravel() == pytest.approx([1], abs=0.15)


def test_one_reading_is_refused():
    with pytest.raises(ValueError, match="two or more readings"):
        mk.noise.from_replicates(np.arange(5.0))
