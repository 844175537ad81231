import os

import numpy as np
import pandas as pd
import pytest

import mmdkit as mk
from mmdkit.kernels import Cauchy, Gaussian, Laplace, Mapped, Sum
from tests.dask_cluster import client  # noqa: F401

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.usefixtures("client")


def same(value):
    return pytest.approx(value, rel=0, abs=1e-14)


@pytest.mark.parametrize(
    "kernel", [None, Sum([Laplace(columns=2), Mapped(Cauchy(), np.ones((1, 6)))])]
)
@pytest.mark.parametrize("unbiased", [True, False])
def test_uneven_chunks_equal_memory(rng, kernel, unbiased):
    x, y = rng.normal(size=(900, 6)), rng.normal(0.1, size=(400, 6)).astype(np.float32)
    a, b = da.from_array(x, ((1, 0, 600, 299), (2, 4))), da.from_array(y, 150)
    assert mk.mmd2(a, b, kernel, unbiased=unbiased) == same(
        mk.mmd2(x, y, kernel, unbiased=unbiased)
    )


@pytest.mark.parametrize("share", [1, 1e-4])
def test_thinned_median_equals_memory(rng, share):
    x, y = rng.normal(size=(2, 150_000)) * (rng.random((2, 150_000)) < share)
    assert mk.mmd2(da.from_array(x, 70_000), da.from_array(y, 99_999)) == same(mk.mmd2(x, y))


def test_unknown_sizes_and_one_sample_in_memory(rng):
    x, y = rng.normal(size=(200, 2)), pd.DataFrame(rng.normal(size=(50, 2)), columns=["a", "b"])
    chunked, kernel = da.from_array(x, (60, 2)), Gaussian(columns="b")
    kept = chunked[chunked[:, 0] > 0]
    assert mk.mmd2(kept, y, kernel) == same(mk.mmd2(x[x[:, 0] > 0], y, kernel))
    assert np.isnan(kept.shape[0])


def test_errors_name_the_row_of_the_whole_array():
    x = np.zeros(100)
    x[73] = np.nan
    with pytest.raises(ValueError, match="x has a NaN at row 73"):
        mk.mmd2(da.from_array(x, 30), [0, 1])
    with pytest.raises(ValueError, match="y has 2 columns but x has 1"):
        mk.mmd2(da.zeros(5), da.zeros((5, 2)))
    with pytest.raises(ValueError, match="y has too few rows"):
        mk.mmd2(da.zeros(5), da.zeros(1))


def test_survives_the_loss_of_a_worker(rng, tmp_path):
    marker, parent = tmp_path / "died", os.getpid()

    def die_once(chunk, block_id=None):
        if block_id[0] == 2 and os.getpid() != parent and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    x, y = rng.normal(size=(2, 500, 2))
    fragile = da.from_array(x, (100, 2)).map_blocks(die_once, meta=x[:0])
    assert mk.mmd2(fragile, da.from_array(y, (170, 2)), Gaussian(1.0)) == same(
        mk.mmd2(x, y, Gaussian(1.0))
    )
    assert marker.exists()
