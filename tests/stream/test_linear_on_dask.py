import numpy as np
import pytest

import mmdkit as mk
from mmdkit._stream import on_dask
from tests.dask_cluster import client  # noqa: F401

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.usefixtures("client")

X, Y = (np.random.default_rng(n).normal(size=(n, 2)) for n in (20_000, 19_001))
X, Y = X[X[:, 0].argsort()], Y[Y[:, 0].argsort()]


def assert_same(found, expected):
    assert found.kernels == expected.kernels
    assert (found.statistic, found.pvalue) == pytest.approx((expected.statistic, expected.pvalue))


@pytest.mark.parametrize("block_size", [2, 7])
def test_sorted_uneven_chunks_equal_the_arrays(monkeypatch, block_size):
    monkeypatch.setattr(on_dask, "_ROUND_ROWS", 9000)
    x = da.from_array(X, chunks=((1, 7000, 0, 4999, 8000), 1))
    y = da.from_array(Y, chunks=(3333, 2))
    found = mk.linear_mmd_test(x, y, block_size=block_size, random_state=0)
    assert_same(found, mk.linear_mmd_test(X, Y, block_size=block_size, random_state=0))
    assert found.pvalue > 0.01


def test_one_column_of_unknown_length_against_an_array():
    x, y = X[:, 0].astype(np.float32), abs(Y[:, 0])
    lazy = da.from_array(x, chunks=4000)
    found = mk.linear_mmd_test(lazy[lazy > 0], y, random_state=0)
    assert_same(found, mk.linear_mmd_test(x[x > 0], y, random_state=0))


def test_errors_name_the_row_in_the_whole_array():
    y = Y.copy()
    y[12_345, 1] = np.nan
    with pytest.raises(ValueError, match="y has a NaN at row 12345, column 1"):
        mk.linear_mmd_test(X, da.from_array(y, chunks=(5000, 2)))
    with pytest.raises(ValueError, match="y has 1 columns but x has 2"):
        mk.linear_mmd_test(X, da.from_array(Y[:, 0]))


@pytest.mark.parametrize(("n", "chunk"), [(514, 20), (1000, 200), (9000, 250)])
def test_small_chunks_equal_the_arrays(n, chunk):
    x, y = (da.from_array(rows[:n], chunks=(chunk, 2)) for rows in (X, Y))
    found = mk.linear_mmd_test(x, y, random_state=0)
    assert_same(found, mk.linear_mmd_test(X[:n], Y[:n], random_state=0))
