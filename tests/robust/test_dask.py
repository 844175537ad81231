import numpy as np
import pytest

import mmdkit as mk
from tests.dask_cluster import client  # noqa: F401
from tests.robust.cases import M, assert_near, line, regression, regression_data

da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.usefixtures("client")
N = 24_000
CHUNKS = (15_000, 1, 8_999)


def chunked(array):
    return da.from_array(array, (CHUNKS, *array.shape[1:]))


@pytest.mark.parametrize(
    "truth", [M.Gamma(2, 1), M.MultivariateGaussian([0, 1], np.eye(2))], ids=["gamma", "joint"]
)
def test_a_model_equals_its_fit_in_memory(truth):
    X, estimator = truth.sample(N, 0), mk.MMDEstimator(type(truth)())
    expected = estimator.fit(X).params_
    assert_near(estimator.fit(chunked(X)), expected, 0.05)
    assert estimator.outliers_ is None


@pytest.mark.parametrize("family", ["poisson", "logistic"])
def test_a_regression_equals_its_fit_in_memory(family, rng):
    X, y = regression_data(family, N, rng)
    values, errors = line(regression(family).fit(X, y))
    found = line(regression(family).fit(chunked(X), chunked(y)))[0]
    assert np.all(np.abs(found - values) < 0.05 * errors)
