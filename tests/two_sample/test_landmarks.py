import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

import mmdkit as mk
from mmdkit import _core
from mmdkit._two_sample import chunks, landmarks
from mmdkit._two_sample.bins import permute_bins, plan_bins, split_bins
from mmdkit._two_sample.ladder import landmark_ladder
from mmdkit.kernels import Cauchy, Gaussian, Laplace, Mapped, Sum
from tests.reference import gram as reference

QUICK = {"method": "landmarks", "n_permutations": 99, "random_state": 0}


@pytest.fixture
def few_landmarks(monkeypatch):
    monkeypatch.setattr(landmarks, "_FEWEST_LANDMARKS", 32)


@pytest.mark.parametrize(("n", "d", "count"), [(1, 1, 1), (257, 2, 200), (2000, 6, 3)])
def test_bin_sums_match_the_formula(simd, rng, n, d, count):
    rows, points = rng.normal(size=(n, d)), rng.normal(size=(101, d))
    bins = rng.integers(-1, count + 1, n)
    kernels = [Gaussian(9 * 0.5 ** (j / 2)) for j in (0, 1, 2, 5, 15, 16, 17)]
    kernels += [Laplace(1.0), Sum([Gaussian(2.0), Mapped(Cauchy(1.0), np.ones((1, d)))], [2, 3])]
    sums = landmarks.add_bin_sums(np.ones((9, count, 101)), kernels, rows, bins, points)
    member = bins == np.arange(count)[:, None]
    expected = [1 + member @ reference.gram(kernel, rows, points) for kernel in kernels]
    np.testing.assert_allclose(sums, expected, rtol=1e-10)


@pytest.mark.parametrize("sizes", [[3] * 7, [1, 4, 2, 2, 5, 3, 1]])
def test_every_split_of_bins_matches_the_formula(rng, sizes):
    bins, kernel = np.repeat(np.arange(7), sizes), Laplace(2.0)
    rows, points = rng.normal(size=(len(bins), 2)), rng.normal(size=(5, 2))
    sums = landmarks.add_bin_sums(np.zeros((1, 7, 5)), [kernel], rows, bins, points)
    permuted, sds = landmarks.permute_sums(
        sums, np.array(sizes, float), [kernel], points, split_bins(3, 4, 99, rng)
    )
    matrix = reference.nystrom_gram(kernel, rows, points)
    matrix -= matrix.mean(axis=0) + matrix.mean(axis=1, keepdims=True) - matrix.mean()
    expected = [
        reference.binned_mmd2(matrix, bins, np.isin(bins, marked))
        for marked in itertools.combinations(range(7), 3)
    ]
    np.testing.assert_allclose(permuted.statistics[0], expected, atol=1e-8)
    assert sds[0] == pytest.approx(np.std(expected), rel=1e-6)


def test_the_rest_stays_with_the_larger_sample(rng):
    rows, kernel = rng.normal(size=(12, 2)), Gaussian(1.0)
    member = np.minimum(np.arange(12), 5) == np.arange(6)[:, None]
    gram = member @ (reference.gram(kernel, rows, rows) - np.eye(12)) @ member.T
    splits, sizes = split_bins(2, 3, 99, rng), member.sum(axis=1).astype(float)
    permuted, _ = permute_bins(gram[None], sizes, splits, np.zeros(1), rest=True)
    expected = [
        mk.mmd2(rows[list(pair)], np.delete(rows, pair, axis=0), kernel)
        for pair in itertools.combinations(range(5), 2)
    ]
    np.testing.assert_allclose(permuted.statistics[0], expected, atol=1e-13)


@pytest.mark.parametrize(("n", "m"), [(2, 2), (2, 10**6), (383, 400), (10**9, 10**8), (5000, 200)])
def test_bins_are_equal_and_hold_nearly_all_of_the_smaller_sample(rng, n, m):
    x, y = plan_bins(n, m, rng)
    assert x.size == y.size and x.count + y.count <= 1024
    assert min(x.count, y.count) * x.size > 0.96 * min(n, m)
    assert x.count * x.size <= n and y.count * y.size <= m


def test_with_every_row_a_landmark_it_is_the_exact_test(rng):
    x, y = rng.normal(size=(6, 2)), rng.normal(1, size=(5, 2))
    exact, linear = (mk.mmd_test(x, y, Laplace(), method=m) for m in ("auto", "landmarks"))
    assert (exact.method, linear.method) == ("exact", "landmarks")
    assert linear.statistic == pytest.approx(exact.statistic) and linear.pvalue == exact.pvalue


def test_large_samples_take_landmarks_unless_one_kernel_is_given(rng, few_landmarks):
    x, y = rng.normal(size=(2, 10_001))
    found = mk.mmd_test(x, y * 1.1, random_state=0)
    assert (found.method, found.pvalue) == ("landmarks", 0.001)
    single = mk.mmd_test(x, y, Laplace(1.0), n_permutations=19)
    assert single.method == "exact"
    assert single.statistic == pytest.approx(mk.mmd2(x, y, Laplace(1.0)))


def test_a_long_ladder_stays_dense_at_fine_scales(rng):
    rows = 15.0 * rng.integers(5, size=(4000, 2)) + rng.normal(size=(4000, 2))
    rungs = landmark_ladder(rows[:1], rows[1:])
    steps = rungs[:-1] / rungs[1:]
    assert len(rungs) == 15 and steps[0] == pytest.approx(2)
    np.testing.assert_allclose(steps[rungs[:-1] < 2], np.sqrt(2))


def test_ties_count_as_hits():
    equal = mk.mmd_test(np.full(700, 0.3), np.full(900, 0.3), **QUICK)
    assert (equal.statistic, equal.pvalue) == (0, 1)
    x = np.repeat([0.1, 0.7], [70, 30])
    assert mk.mmd_test(x, x, **QUICK).pvalue == 1


def test_sorted_unbalanced_nulls_give_uniform_pvalues(rng, few_landmarks):
    options = {**QUICK, "random_state": rng, "kernel": [Gaussian(), Gaussian(0.1)]}
    samples = ([np.sort(rng.standard_cauchy(n)) for n in (300, 500)] for _ in range(80))
    pvalues = [mk.mmd_test(x, y, **options).pvalue for x, y in samples]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_groups_are_binned_whole(rng, few_landmarks):
    groups, plain, grouped = (
        rng.permutation(np.repeat(np.arange(40), rng.integers(5, 40, 40))),
        [],
        [],
    )
    for _ in range(200):
        x, y = rng.normal(size=(2, 40))[:, groups] + rng.normal(0, 0.1, (2, len(groups)))
        if len(plain) < 20:
            plain.append(mk.mmd_test(x, y, Gaussian(0.3), **QUICK).pvalue)
        grouped.append(
            mk.mmd_test(x, y, Gaussian(0.3), x_groups=groups, y_groups=groups, **QUICK).pvalue
        )
    assert np.median(plain) == 0.01 and stats.kstest(grouped, "uniform").pvalue > 0.01


def test_error_bars_and_small_units(rng, few_landmarks):
    x, y = rng.normal(size=(2, 2000, 2)) * [1e6, 1e-3]
    err = np.array([[0, 1e-3]])
    y += err * rng.normal(size=y.shape)
    assert mk.mmd_test(x, y, **QUICK).pvalue == 0.01
    assert mk.mmd_test(x, y, y_err=err, **QUICK).pvalue > 0.05


def test_chunks_dask_and_threads_change_nothing(monkeypatch, rng, few_landmarks):
    da = pytest.importorskip("dask.array")
    x, y = rng.normal(size=(2, 1500, 2)).astype(np.float32)
    expected = mk.mmd_test(x, y, **QUICK)
    with threadpool_limits(1):
        assert mk.mmd_test(x, y, **QUICK).statistic == expected.statistic
    monkeypatch.setattr(chunks, "_PIECE_VALUES", 700)
    frames = [
        pd.DataFrame(x[:9], columns=["a", "b"]),
        pd.DataFrame(x[9:, ::-1], columns=["b", "a"]),
    ]
    for given in (x, frames, iter(np.split(x, [0, 7, 800])), da.from_array(x, ((1, 0, 1499), 1))):
        found = mk.mmd_test(given, da.from_array(y, 700), **QUICK)
        assert found.pvalue == expected.pvalue
        np.testing.assert_allclose(found.null_distribution, expected.null_distribution, atol=1e-6)
    x[1234, 1] = np.nan
    for given in (x, np.split(x, [1000]), da.from_array(x, 400)):
        with pytest.raises(ValueError, match="x has a NaN at row 1234, column 1"):
            mk.mmd_test(given, y, **QUICK)


def test_memory_does_not_grow_with_the_rows(few_landmarks):
    rows = np.broadcast_to(np.float32(1), (3_000_000, 2))  # 48 MB as float64
    tracemalloc.start()
    try:
        assert mk.mmd_test(rows, rows[:1_100_000], [Gaussian(1.0)] * 2, **QUICK).pvalue == 1
        assert tracemalloc.get_traced_memory()[1] < 16e6
    finally:
        tracemalloc.stop()


def test_the_core_checks_its_arguments():
    core, ones, rows = _core.gram, np.ones(2, dtype=np.intp), np.zeros((2, 1))
    splits, kernel = core.Splits(ones, ones, 5, 0), Gaussian(1.0)._native(1)
    cells = np.full((1, 2), 3, dtype=np.uint8)
    for call in (
        lambda: core.add_bin_sums([kernel], rows, ones[:1], rows, np.zeros((1, 2, 2))),
        lambda: core.add_bin_sums([kernel], rows, ones, rows, np.zeros((1, 2, 3))),
        lambda: core.marked_bin_sums(np.zeros((4, 4, 3)), np.zeros((4, 3)), splits),
        lambda: splits.list_marked(4, 2),
        lambda: core.column_scores(cells, [np.zeros((1, 3))], [0], ones, splits),
        lambda: core.column_scores(cells, [np.zeros((1, 4))], [0], 4 * ones, splits),
    ):
        with pytest.raises(ValueError):
            call()
