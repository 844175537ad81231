import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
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
    with pytest.raises(ValueError, match="no reading at row 1"):
        mk.noise.from_replicates([[1, 2], [], [3, 4], [5, 6]])


def test_unequal_counts_give_error_bars_that_match_the_errors(rng):
    true, counts = rng.lognormal(5, 0.4, 6000), rng.integers(1, 6, 6000)
    readings = true[:, None] * (1 + 0.05 * rng.normal(size=(6000, 5)))
    readings[rng.permuted(np.arange(5) >= counts[:, None], axis=1)] = np.nan
    found = mk.noise.from_replicates(readings)
    assert found.noise == "gaussian"
    pulls = (found.mean - true) / found.err
    assert [pulls[counts == r].std() for r in range(1, 6)] == pytest.approx([1] * 5, abs=0.06)


def test_every_form_of_ragged_rows_gives_the_pooled_variance():
    rows = [[1.0, 3.0, 8.0], [4.0], [7.0, 9.0], [2.0, 6.0]]
    long = pd.Series(rows).explode().astype(float)
    wide = pd.DataFrame(map(dict, map(enumerate, rows)))
    forms = [
        rows,
        [row * u.m for row in rows],
        [group for _, group in long.groupby(level=0)],
        pd.Series(rows),
        pl.Series(rows),
        wide,
        np.ma.masked_invalid(wide),
    ]
    for form in forms:
        found = mk.noise.from_replicates(form)
        assert found.mean == pytest.approx([4, 4, 8, 4])
        assert found.err**2 == pytest.approx((26 + 2 + 8) / 4 / np.array([3, 1, 2, 2]))
    with pytest.raises(ValueError, match=r"measurements \(row 3\) is in units of 'km'"):
        mk.noise.from_replicates([*forms[1][:3], rows[3] * u.km])
