import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mmdkit as mk
from mmdkit._two_sample import landmarks
from mmdkit.kernels import Gaussian, Laplace

SEEDED = {"n_permutations": 99, "random_state": 0}


@pytest.fixture(autouse=True)
def few_landmarks(monkeypatch):
    monkeypatch.setattr(landmarks, "_FEWEST_LANDMARKS", 32)


@pytest.mark.parametrize(("n", "m"), [(2, 2), (5, 40), (256, 2), (700, 63)])
def test_a_small_batch_gets_the_exact_statistic(rng, n, m):
    reference, batch = rng.normal(size=(n, 2)), rng.normal(0.5, size=(m, 2))
    found = mk.ReferenceTest(reference, Laplace(1.0), **SEEDED).test(batch)
    assert found.method == "exact"
    assert found.statistic == pytest.approx(mk.mmd2(reference, batch, Laplace(1.0)))


@pytest.mark.parametrize("n", [1001, 6000, 20_000])
def test_batches_of_every_size_estimate_the_mmd(rng, n):
    reference, kernel = np.sort(rng.normal(size=n)), Gaussian(1.0)
    monitor = mk.ReferenceTest(reference, kernel, **SEEDED)
    for m in (128, 511, 512, 3000, 50_000):
        batch = rng.normal(1, size=m)
        found = monitor.test(batch)
        assert found.method == ("exact" if m < 512 else "landmarks") and found.pvalue == 0.01
        assert found.statistic == pytest.approx(mk.mmd2(reference, batch, kernel), rel=0.12)


@pytest.mark.parametrize("m", [2, 130, 600])
def test_null_batches_give_uniform_pvalues_and_centred_scores(rng, m):
    monitor = mk.ReferenceTest(np.sort(rng.standard_t(2, 12_000)), Gaussian(), **SEEDED)
    results = [monitor.test(np.sort(rng.standard_t(2, m))) for _ in range(60)]
    assert stats.kstest([r.pvalue for r in results], "uniform").pvalue > 0.01
    assert abs(np.mean([r.scores for r in results])) < 0.4


def test_it_pickles_and_keeps_nothing_of_the_caller(rng):
    reference, batch = rng.normal(size=(5000, 2)), rng.normal(size=(600, 2))
    monitor = mk.ReferenceTest(reference, Gaussian(), **SEEDED)
    before = [monitor.test(rows).statistic for rows in (batch, batch[:20])]
    reference[:] = 0
    stored = pickle.dumps(monitor)
    assert b"mmdkit._" not in stored
    assert [pickle.loads(stored).test(rows).statistic for rows in (batch, batch[:20])] == before
    larger = mk.ReferenceTest(rng.normal(size=(100_000, 2)), Gaussian(), **SEEDED)
    assert len(pickle.dumps(larger)) < 1.1 * len(stored) and larger.n_rows == 100_000


def test_a_dask_reference_equals_the_array(rng):
    da = pytest.importorskip("dask.array")
    reference, batch = rng.normal(size=(70_000, 1)), rng.normal(size=600)
    found, expected = (
        mk.ReferenceTest(rows, Gaussian(), **SEEDED).test(batch).statistic
        for rows in (da.from_array(reference, 50_000), reference)
    )
    assert found == pytest.approx(expected)


def test_equal_values_are_no_difference():
    monitor = mk.ReferenceTest(np.full(5000, 0.3), **SEEDED)
    assert [monitor.test(np.full(m, 0.3)).pvalue for m in (2, 100, 600)] == [1, 1, 1]


def test_bad_batches(rng):
    monitor = mk.ReferenceTest(pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"]))
    for batch, message in [
        (np.zeros((1, 2)), "batch has too few rows"),
        (np.zeros((5, 3)), "batch has 3 columns but the reference has 2"),
        (pd.DataFrame({"a": [0, 1], "c": [0, 1]}), "batch has columns"),
        (pd.DataFrame({"a": [0, 1], "b": ["u", "v"]}), "holds text or categories"),
        ([[0, 1], [np.nan, 1]], "batch has a NaN at row 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            monitor.test(batch)


def test_standardising_many_columns_makes_no_difference_of_its_own(rng):
    reference, *batches = rng.normal(size=(9, 40, 1000)) * np.geomspace(1, 100, 1000)
    monitor = mk.ReferenceTest(reference, **SEEDED)
    assert any(np.ndim(kernel.bandwidth) for kernel in monitor.kernels)
    assert np.median([monitor.test(batch).pvalue for batch in batches]) > 0.1


@pytest.mark.parametrize(("n", "m"), [(200, 40), (4200, 512)])
def test_a_constant_column_that_moves_is_found(rng, n, m):
    reference, batch = (rng.normal([0, 0.1, 0], [1e4, 0, 0], (rows, 3)) for rows in (n, m))
    monitor = mk.ReferenceTest(reference, n_permutations=99, random_state=0)
    assert monitor.test(batch).pvalue > 0.05
    for change in ([0, 0.01, 0], [0, 0, 1e-9]):
        assert monitor.test(batch + np.outer(np.arange(m) < m / 4, change)).pvalue == 0.01


def test_a_reference_of_two_rows():
    result = mk.ReferenceTest([0.0, 1.0], random_state=0).test(np.linspace(9, 10, 8))
    assert result.exhaustive and result.pvalue == 1 / 45
