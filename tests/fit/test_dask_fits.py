import os

import numpy as np
import pytest

import mmdkit as mk
from bench.accuracy._noisy import line, mix
from tests.dask_cluster import client  # noqa: F401

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.usefixtures("client")
CHUNKS = (1, 9_000, 0, 17_999, 3_000)
N = sum(CHUNKS)


def spread(array, chunks=CHUNKS):
    return da.from_array(array, (chunks, *array.shape[1:]))


@pytest.mark.parametrize("variant", ["dummy", "trend"])
def test_a_regression_equals_the_one_in_memory(variant):
    data = line(0, variant, N)
    bars = {"x_err": spread(data.bars["x_err"], 7_000), "y_err": data.bars["y_err"]}
    found = mk.ErrorsInVariablesRegressor().fit(spread(data.X), spread(data.y, 11_000), **bars)
    expected = data.fit()
    assert (abs(found.coef_ - expected.coef_) < 0.02 * expected.coef_stderr_).all()
    assert found.coef_stderr_ == pytest.approx(expected.coef_stderr_, rel=1e-3)


def test_a_mixture_survives_the_loss_of_a_worker(tmp_path):
    (X, err), parent = mix(0, n=N), os.getpid()

    def die_on_third_read(chunk, block_id=None):
        if block_id[0] == 1 and os.getpid() != parent:
            reads = len(list(tmp_path.iterdir()))
            (tmp_path / str(reads)).touch()
            if reads == 2:
                os._exit(1)
        return chunk

    fragile = spread(X).map_blocks(die_on_third_read, meta=X[:0])
    found = mk.DeconvolutionMixture().fit(fragile, err=spread(err))
    expected = mk.DeconvolutionMixture().fit(X, err=err)
    assert (abs(found.means_ - expected.means_) < 0.02 * expected.means_stderr_).all()
    assert (tmp_path / "3").exists()


def test_small_arrays_give_the_same_bits():
    X, err = mix(0)
    found = mk.DeconvolutionMixture().fit(spread(X, 300), err=spread(err, 700))
    assert np.array_equal(found.means_, mk.DeconvolutionMixture().fit(X, err=err).means_)


def test_errors_name_the_row_and_the_solver():
    X, err = mix(0, n=N)
    with pytest.raises(ValueError, match="needs the exact solver"):
        mk.DeconvolutionMixture(noise="uniform", refine=False).fit(spread(X), err=spread(err))
    err[9_005] = -1
    with pytest.raises(ValueError, match="err has a negative value at row 9005;"):
        mk.DeconvolutionMixture().fit(spread(X), err=spread(err))
