import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from threadpoolctl import threadpool_limits

import mmdkit as mk
from mmdkit._stream.fourier import draw_frequencies
from mmdkit.kernels import Gaussian, Laplace, Matern, Sum
from mmdkit.kernels._radial import Radial

X, Y = np.random.default_rng(3).normal(size=(2, 300, 2))
Y += 0.4
cuts = st.lists(st.integers(0, 300), min_size=6, max_size=6).map(sorted)


def run(x, y, kernel=None):
    return mk.SequentialMMDTest(kernel, random_state=0).update(x, y)


@pytest.mark.parametrize(
    "kernel",
    [
        *(family([1.0, 2.0]) for family in Radial.__subclasses__()),
        Matern(1.5, nu=2.5),
        Sum([Gaussian(0.5, columns=1), Laplace(3.0)], [0.25, 0.75]),
    ],
    ids=repr,
)
def test_frequencies_reproduce_every_kernel(rng, kernel):
    frequencies = draw_frequencies(kernel, 2, 100_000, rng)
    features = np.cos(2 * np.pi * X[:8] @ frequencies).mean(axis=1)
    np.testing.assert_allclose(features, kernel(X[:8], [[0, 0]])[:, 0], atol=0.008)


@given(cuts, cuts)
def test_chunks_and_pickles_change_nothing(x_cuts, y_cuts):
    test, pvalues = mk.SequentialMMDTest(random_state=0), []
    for x, y in zip(np.split(X, x_cuts), np.split(Y, y_cuts), strict=True):
        test = pickle.loads(pickle.dumps(test.update(x, y)))
        pvalues.append(test.pvalue)
    whole = run(X, Y)
    assert pvalues == sorted(pvalues, reverse=True)
    assert (test.pvalue, test.n_rows, test.rejected) == (whole.pvalue, 300, True)
    assert test._state["games"]["votes"] == whole._state["games"]["votes"]


def test_same_bits_on_one_thread():
    with threadpool_limits(1):
        single = run(X, Y).pvalue
    assert run(X, Y).pvalue == single


def test_the_level_holds_over_every_row(rng):
    tests = (mk.SequentialMMDTest(Gaussian(), alpha=0.2, random_state=rng) for _ in range(200))
    assert sum(test.update(*rng.standard_t(2, (2, 400))).rejected for test in tests) <= 45


def test_a_late_change_is_found_soon_in_constant_memory(rng):
    test = run(*rng.normal(size=(2, 1000)), Gaussian())
    size = len(pickle.dumps(test))
    assert not test.update(*rng.normal(size=(2, 100_000))).rejected
    assert test.update(rng.normal(size=500), rng.normal(1, size=500)).rejected
    assert len(pickle.dumps(test)) < size + 100


def test_a_shared_trend_is_no_difference_and_no_obstacle(rng):
    trend = rng.normal(size=2000).cumsum() / 10
    test = run(*(trend + rng.normal(size=(2, 2000))))
    assert (test.rejected, test.reason) == (False, None)


def test_serial_dependence_gives_a_reason_in_place_of_a_rejection(rng):
    noise = rng.normal(size=(2, 1000))
    for x, y in (signal.lfilter([1], [1, -0.8], noise), np.sort(noise)):
        test = run(x, y)
        assert "depends on the rows before" in test.reason
        assert np.isnan(test.pvalue)
        assert not test.rejected


def test_degenerate_and_extreme_rows(simd):
    assert mk.SequentialMMDTest().pvalue == 1
    assert run(X, X).pvalue == pytest.approx(1)
    assert run(np.zeros(5000), np.ones(5000)).pvalue < 1e-290
    x, y = np.round(X * 64) / 64, np.round(Y * 64) / 64
    assert run(x + 1e9, y + 1e9).pvalue == pytest.approx(run(x, y).pvalue)
    x[0], y[50] = 1.7e308, -1.7e308
    assert run(x, y, Gaussian(1.0)).rejected


def test_a_refused_chunk_leaves_the_state_as_it_was():
    test = run(X[:50], Y[:40])
    before = pickle.dumps(test)
    with pytest.raises(ValueError, match="y has a NaN at row 41"):
        test.update(X, [[0, 0], [np.nan, 0]])
    assert pickle.dumps(test) == before
    assert b"mmdkit._" not in before


def test_bad_options():
    with pytest.raises(ValueError, match="alpha must lie"):
        mk.SequentialMMDTest(alpha=1)
    with pytest.raises(TypeError, match="kernel must be a kernel"):
        mk.SequentialMMDTest("gaussian")
    with pytest.raises(ValueError, match="3 bandwidths"):
        run(X[:1], Y[:1], Gaussian([1, 2, 3]))
    with pytest.raises(ValueError, match="exceeds the limit"):
        mk.SequentialMMDTest(Gaussian(1.0), n_features=2**16).update(*np.zeros((2, 20, 3000)))


@pytest.mark.parametrize("order", ["cycled", "reshuffled", "resampled"])
def test_a_replayed_reference_gives_a_reason_in_place_of_a_rejection(rng, order):
    rows = {
        "cycled": np.arange(2000) % 200,
        "reshuffled": rng.permuted(np.tile(np.arange(200), (10, 1)), axis=1).ravel(),
        "resampled": rng.integers(200, size=2000),
    }[order]
    reference, fresh = rng.normal(size=(200, 3)), rng.normal(size=(2000, 3))
    test = mk.SequentialMMDTest(Gaussian(), random_state=0)
    for at in np.split(np.arange(2000), 40):
        assert not test.update(reference[rows[at]], fresh[at]).rejected
    assert test.reason.startswith("x brings its earlier rows again") and np.isnan(test.pvalue)
    assert run(fresh, reference[rows], Gaussian()).reason.startswith("y brings")


def test_a_replay_of_binary_rows_is_told_from_their_ties(rng):
    x, y = rng.random((2, 5000)) < 0.3
    assert run(x, y, Gaussian()).reason is None
    assert "earlier rows" in run(np.tile(x[:500], 10), y, Gaussian()).reason


def test_a_stream_that_is_rounded_or_stuck_is_a_difference_and_no_replay(rng):
    x, y = rng.normal(20, 5, size=(2, 3000))
    assert run(x, np.round(y + 2), Gaussian()).rejected
    assert run(x, np.full(3000, np.pi), Gaussian()).rejected
