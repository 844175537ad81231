import pickle

import numpy as np
import pandas as pd
import pytest

import mmdkit as mk
from mmdkit.kernels import Gaussian, Mapped, Matern
from tests.reference import gram as reference


@pytest.mark.parametrize("d", [1, 7])
def test_matches_the_formula(simd, rng, d):
    x, y, points = (rng.normal(size=(n, d)) for n in (100, 33, 101))
    for kernel in (Matern(2.0), Mapped(Gaussian(3.0), rng.normal(size=(2, d)))):
        near_x, near_y = (reference.gram(kernel, points, rows).mean(axis=1) for rows in (x, y))
        np.testing.assert_allclose(mk.witness(x, y, kernel)(points), near_x - near_y, atol=1e-14)


def test_unit_norm_earns_the_biased_mmd(rng):
    x, y = rng.normal(size=(80, 2)), rng.normal(0.5, size=(50, 2))
    w = mk.witness(x, y, normalize=True)
    assert w(x).mean() - w(y).mean() == pytest.approx(np.sqrt(mk.mmd2(x, y, unbiased=False)))
    assert not mk.witness(x, x[::-1], normalize=True)(y).any()


def test_top_rows_find_planted_clusters(rng):
    x, y = rng.normal(size=(2, 300, 2))
    x[:30], y[-30:] = rng.normal(5, 0.1, (30, 2)), rng.normal(-5, 0.1, (30, 2))
    x_rows, y_rows = mk.witness(x, y, Gaussian(0.5)).top_rows(20)
    assert x_rows.max() < 30 and y_rows.min() >= 270


def test_keeps_copies_and_names(rng):
    x, y = (pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"]) for _ in range(2))
    w = pickle.loads(pickle.dumps(mk.witness(x, y[["b", "a"]])))
    expected = w(y.to_numpy())
    x.iloc[:] = 0.0
    np.testing.assert_array_equal(w(y[["b", "a"]]), expected)
    for point in (y.iloc[0], y.iloc[0][["b", "a"]], list(y.iloc[0])):
        np.testing.assert_allclose(w(point), expected[:1])
    assert w(np.empty((0, 2))).shape == (0,)
    with pytest.raises(ValueError, match="points has 1 columns"):
        w([1, 2, 3])
