import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import mmdkit as mk
from mmdkit._stream import backlog
from mmdkit.kernels import Gaussian, Laplace
from tests.reference.stream import block_h

KERNEL = Gaussian(1.0)
X, Y = np.random.default_rng(1).normal(size=(2, 700, 2))
cuts = st.lists(st.integers(0, 700), min_size=6, max_size=6).map(sorted)


def result_of(x, y, kernel=KERNEL, **options):
    return mk.StreamingMMD(kernel, **options).update(x, y).result()


def autoregressive(rng, rho, shape):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=shape), axis=0)


@pytest.mark.parametrize("x_cut", range(5))
@pytest.mark.parametrize("y_cut", range(5))
def test_known_value_wherever_it_is_cut(x_cut, y_cut):
    x, y = [0, 1, 0, 2], [2, 3, 1, 1]
    stream = mk.StreamingMMD(KERNEL).update(x[:x_cut], y[:y_cut]).update(x[x_cut:], y[y_cut:])
    assert stream.result().statistic == pytest.approx(0.25884781349286856, rel=1e-14)


def test_result_follows_from_the_mean_and_variance_of_h():
    h = block_h(KERNEL, X, Y + 0.3)
    result = mk.StreamingMMD(KERNEL).update(X, Y + 0.3).result(alpha=0.01)
    assert result.statistic == pytest.approx(h.mean())
    assert result.variance == pytest.approx(h.var(ddof=1))
    assert result.stderr == pytest.approx(stats.sem(h))
    assert result.pvalue == pytest.approx(stats.ttest_1samp(h, 0, alternative="greater").pvalue)
    assert result.threshold == pytest.approx(stats.sem(h) * stats.t.isf(0.01, len(h) - 1))
    assert (result.n_rows, result.reason, result.kernel) == (700, None, KERNEL)


def test_many_kernels_give_arrays():
    kernels = [KERNEL, Laplace(2.0), Gaussian(0.5, columns=1)]
    h = np.array([block_h(kernel, X, Y) for kernel in kernels])
    result = result_of(X, Y, kernels)
    np.testing.assert_allclose(result.statistic, h.mean(axis=1))
    np.testing.assert_allclose(result.variance, np.cov(h))
    assert result.pvalue[1] == pytest.approx(result_of(X, Y, kernels[1]).pvalue)


@given(cuts, cuts, st.sampled_from([2, 5]))
def test_chunks_looks_and_pickles_change_nothing(x_cuts, y_cuts, block_size):
    stream = mk.StreamingMMD(Gaussian(), block_size=block_size)
    for x, y in zip(np.split(X, x_cuts), np.split(Y, y_cuts), strict=True):
        stream = pickle.loads(pickle.dumps(stream.update(x, y)))
    found, whole = stream.result(), result_of(X, Y, Gaussian(), block_size=block_size)
    assert found.kernel == whole.kernel == stream.result().kernel
    assert (found.statistic, found.pvalue) == pytest.approx((whole.statistic, whole.pvalue))


@given(cuts)
def test_merged_shards_equal_one_stream(shard_cuts):
    even = [cut - cut % 2 for cut in shard_cuts]
    total = mk.StreamingMMD(KERNEL)
    for x, y in zip(np.split(X, even), np.split(Y, even), strict=True):
        total.merge(mk.StreamingMMD(KERNEL).update(x, y))
    found, whole = total.result(), result_of(X, Y)
    assert (found.statistic, found.pvalue) == pytest.approx((whole.statistic, whole.pvalue))


def test_merging_pairs_up_the_leftovers_and_leaves_the_other_alone():
    first = mk.StreamingMMD(KERNEL).update(X[:201], Y[:200])
    second = mk.StreamingMMD(KERNEL).update(X[201:302], Y[200:302])
    before = pickle.dumps(second)
    x, y = X[np.r_[:200, 201:301, 200, 301]], Y[:302]
    assert first.merge(second).result().statistic == pytest.approx(block_h(KERNEL, x, y).mean())
    assert pickle.dumps(second) == before


def test_streams_that_differ_do_not_merge():
    stream = mk.StreamingMMD(Gaussian()).update(X, Y)
    for other, message in [
        (stream, "twice"),
        (mk.StreamingMMD(KERNEL), "must match"),
        (mk.StreamingMMD(Gaussian()).update(2 * X, Y), "numeric bandwidths"),
        (mk.StreamingMMD(Gaussian()).update([1], [2]), "columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            stream.merge(other)


@pytest.mark.parametrize("seen", [0, 3, 300])
@pytest.mark.parametrize("row", [0, 200, 399])
def test_a_refused_chunk_leaves_the_state_as_it_was(seen, row):
    stream = mk.StreamingMMD(Gaussian()).update(X[:seen], Y[:seen])
    before, bad = pickle.dumps(stream), Y[:400].copy()
    bad[row, 1] = np.nan
    with pytest.raises(ValueError, match=f"y has a NaN at row {seen + row}, column 1"):
        stream.update(X[:390], bad)
    with pytest.raises(ValueError, match="y has 1 columns"):
        stream.update(X, Y[:, 0])
    assert pickle.dumps(stream) == before


def test_a_kernel_that_does_not_fit_fails_on_the_first_chunk():
    with pytest.raises(ValueError, match="column 5"):
        mk.StreamingMMD(Gaussian(1.0, columns=5)).update(X[:1], Y[:1])


def test_the_lead_is_limited(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_LEAD", 1000)
    stream = mk.StreamingMMD(KERNEL).update(X[:500], [])
    with pytest.raises(ValueError, match="x would be 501 rows ahead of y"):
        stream.update(X[:1], [])
    assert stream.update([], Y).result().n_rows == 500


def test_the_caller_may_reuse_its_buffers_and_the_state_stays_small():
    stream, buffer = mk.StreamingMMD(KERNEL), np.empty((2, 7, 2))
    for first in range(0, 700, 7):
        buffer[:] = X[first : first + 7], Y[first : first + 7]
        stream.update(*buffer)
    assert stream.result().statistic == pytest.approx(result_of(X, Y).statistic)
    stored = pickle.dumps(stream)
    assert len(stored) < 8000
    assert b"mmdkit._" not in stored


def test_columns_are_matched_by_name():
    x, y = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(Y, columns=["a", "b"])
    stream = mk.StreamingMMD(Gaussian(1.0, columns="b")).update(x[:99], y[:50][["b", "a"]])
    found = stream.update(x[99:][["b", "a"]], y[50:]).result()
    assert found.statistic == pytest.approx(result_of(X[:, 1], Y[:, 1]).statistic)


def test_threads_can_share_a_stream_and_copies_are_separate():
    stream = mk.StreamingMMD(KERNEL)
    untouched = copy.copy(stream)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stream.update, np.split(X, 35), np.split(Y, 35)))
    assert stream.result().statistic == pytest.approx(result_of(X, Y).statistic)
    with pytest.raises(ValueError, match="too few rows"):
        untouched.result()


def test_degenerate_streams():
    assert result_of(np.ones(500), np.ones(500), Gaussian()).pvalue == 1
    apart = result_of(np.zeros(50_000), np.ones(50_000))
    assert (apart.statistic, apart.stderr, apart.pvalue) == pytest.approx((0.78693868057473, 0, 0))
    assert result_of(np.zeros(6), np.ones(6)).pvalue == 1 / 8
    single = result_of([0, 1], [2, 3])
    assert np.isnan(single.pvalue)
    assert "4 rows" in single.reason


def test_offsets_and_far_outliers_cost_no_accuracy():
    x, y = np.round(X * 64) / 64, np.round(Y * 64) / 64
    assert result_of(x + 1e9, y + 1e9).pvalue == pytest.approx(result_of(x, y).pvalue, rel=1e-12)
    x[3], y[5] = 1.7e308, -1.7e308
    near = result_of(x.clip(-1e6, 1e6), y.clip(-1e6, 1e6))
    assert result_of(x, y).pvalue == pytest.approx(near.pvalue)


DEPENDENT = {
    "sorted": lambda rng: np.sort(rng.normal(size=4000)),
    "sorted counts": lambda rng: np.sort(rng.poisson(1, 4000)),
    "sorted by class": lambda rng: (
        rng.normal(size=(4000, 5)) + np.arange(4000)[:, None] // 1000 / 3
    ),
    "autoregressive": lambda rng: autoregressive(rng, 0.1, 4000),
    "weak in every column": lambda rng: autoregressive(rng, 0.02, (4000, 30)),
    "alternating": lambda rng: autoregressive(rng, -0.3, 4000),
    "repeated rows": lambda rng: rng.standard_cauchy(2000).repeat(2),
    "clustered spread": lambda rng: rng.normal(size=4000) * np.exp(autoregressive(rng, 0.9, 4000)),
    "two interleaved series": lambda rng: autoregressive(rng, 0.9, (2000, 2)).ravel(),
}


@pytest.mark.parametrize("name", DEPENDENT)
def test_dependence_gives_a_reason_in_place_of_a_pvalue(rng, name):
    result = result_of(DEPENDENT[name](rng), DEPENDENT[name](rng))
    assert "depends on the one before" in result.reason
    assert np.isnan([result.pvalue, result.threshold]).all()


def test_dependence_is_named_survives_merging_and_counts_only_in_used_columns():
    y = pd.DataFrame({"mass": Y[:, 0], "time": np.sort(Y[:, 1])})
    merged = mk.StreamingMMD(KERNEL).update(X, Y).merge(mk.StreamingMMD(KERNEL).update(X, y))
    assert "y depends on the one before in the level of column 'time'" in merged.result().reason
    assert result_of(X, y, Gaussian(1.0, columns="mass")).reason is None


@pytest.mark.parametrize("shift", [0, 1, 100])
def test_independent_rows_are_not_taken_for_dependent(rng, shift):
    for draw in (
        lambda: rng.standard_cauchy((1000, 3)),
        lambda: rng.random((1000, 40)) < 0.004,
        lambda: rng.normal(size=(1000, 1)).repeat(40, axis=1),
    ):
        reasons = [result_of(draw(), draw() + shift).reason for _ in range(25)]
        assert reasons.count(None) >= 24
