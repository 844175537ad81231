import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from threadpoolctl import threadpool_limits

import mmdkit as mk
from mmdkit import _core
from mmdkit.kernels import Cauchy, Gaussian, Laplace, Mapped, Sum
from tests.reference import gram as reference

KERNELS = [None, Gaussian(), Gaussian(1.0), Laplace(1.0)]


@pytest.mark.parametrize("kernel", KERNELS)
def test_known_values(simd, kernel):
    far = mk.mmd_test(np.arange(20), np.arange(100, 120), kernel, n_permutations=99, random_state=0)
    assert far.pvalue == 0.01 and len(far.null_distribution) == 99 and not far.exhaustive
    x = np.array([0, 0.1, 0.2, 0.3])
    assert mk.mmd_test(x, x + 5, kernel).pvalue == 2 / 70
    for n in (3, 200):
        equal = mk.mmd_test(np.full(n, 0.3), np.full(n + 1, 0.3), kernel, random_state=0)
        assert (equal.statistic, equal.pvalue) == (0, 1)


@pytest.mark.parametrize(("n", "m", "d"), [(2, 2, 1), (5, 3, 1), (6, 7, 2), (2, 40, 1), (40, 2, 6)])
def test_every_split_matches_the_formula(simd, rng, n, m, d):
    x, y = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    for kernel in (Laplace(1.5), Sum([Cauchy(1.0), Mapped(Gaussian(2.0), np.ones((1, d)))])):
        result = mk.mmd_test(x, y, kernel, n_permutations=2000)
        expected = reference.all_splits_mmd2(kernel, x, y)
        assert result.statistic == pytest.approx(expected[0], abs=1e-13)
        np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(expected), atol=1e-13)
        assert result.pvalue == np.mean(expected >= expected[0] - 1e-12)


def test_groups_across_tile_edges(simd, rng):
    x_sizes, y_sizes = [1, 97, 5, 30], [100, 7, 2]
    x, y = rng.normal(size=(133, 5)), rng.normal(size=(109, 5))
    expected = reference.all_splits_mmd2(Gaussian(2.0), x, y, x_sizes, y_sizes)
    shuffled = rng.permutation(133)
    result = mk.mmd_test(
        x[shuffled],
        y,
        Gaussian(2.0),
        x_groups=np.repeat(list("abcd"), x_sizes)[shuffled].tolist(),
        y_groups=pd.Series(np.repeat([7, 8, 9], y_sizes)),
    )
    assert result.statistic == pytest.approx(expected[0], abs=1e-13)
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(expected), atol=1e-13)


def test_blocks_are_runs_of_rows(rng):
    x, y = rng.normal(size=32), rng.normal(size=40)
    result = mk.mmd_test(x, y, Laplace(1.0), block_size=10)
    expected = reference.all_splits_mmd2(Laplace(1.0), x, y, [10, 11, 11], [10] * 4)
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(expected), atol=1e-13)


def test_groups_keep_the_level_of_clustered_rows(rng):
    groups, plain, grouped = np.repeat(np.arange(8), 6), [], []
    for _ in range(60):
        x, y = rng.normal(size=(2, 8))[:, groups] + rng.normal(0, 0.3, (2, 48))
        options = {"n_permutations": 99, "random_state": rng}
        plain.append(mk.mmd_test(x, y, **options).pvalue)
        grouped.append(mk.mmd_test(x, y, x_groups=groups, y_groups=groups, **options).pvalue)
    assert np.median(plain) < 0.05
    assert stats.kstest(grouped, "uniform").pvalue > 0.01


@pytest.mark.parametrize(("n", "m"), [(97, 200), (300, 25)])
@pytest.mark.parametrize("bandwidth", [1e-3, 1.0, 50.0])
def test_sorting_and_tiles_agree(simd, rng, n, m, bandwidth):
    x, y = (np.sort(rng.normal(size=size)).round(2) for size in (n, m))
    on_line, tiled = (
        mk.mmd_test(x, y, kernel, n_permutations=1100, random_state=3)
        for kernel in (Laplace(bandwidth), Sum([Laplace(bandwidth)] * 2, [0.5, 0.5]))
    )
    np.testing.assert_allclose(on_line.null_distribution, tiled.null_distribution, atol=1e-13)
    assert on_line.pvalue == tiled.pvalue


def test_random_splits_are_uniform(rng):
    x, y = rng.normal(size=4), rng.normal(size=3)
    expected = reference.all_splits_mmd2(Cauchy(1.0), x, y)
    drawn = np.concatenate(
        [
            mk.mmd_test(x, y, Cauchy(1.0), n_permutations=33, random_state=s).null_distribution
            for s in range(100)
        ]
    )
    counts = np.bincount(np.abs(drawn[:, None] - expected).argmin(axis=1), minlength=35)
    assert stats.chisquare(counts).pvalue > 0.01


def test_kernels_are_fused_in_null_standard_deviations(rng):
    x, y = rng.normal(size=(5, 2)), rng.normal(1, size=(4, 2))
    result = mk.mmd_test(x, y)
    each = np.array([reference.all_splits_mmd2(kernel, x, y) for kernel in result.kernels])
    scores = each / each.std(axis=1, keepdims=True)
    fused = special.logsumexp(scores, axis=0) - np.log(len(scores))
    np.testing.assert_allclose(result.scores, scores[:, 0], rtol=1e-9)
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(fused), atol=1e-9)
    assert result.mmd2 == pytest.approx(mk.mmd2(x, y, result.kernel))


@pytest.mark.parametrize("kernel", KERNELS)
def test_ties_count_as_hits(kernel):
    # With two values, the statistic is a function of how many ones x gets.
    x, y = np.repeat([0.1, 0.7], [70, 30]), np.repeat([0.1, 0.7], [70, 30])
    assert mk.mmd_test(x, y, kernel, random_state=0).pvalue == 1


@pytest.mark.parametrize("far", [0, 1e9])
def test_default_finds_a_fine_difference_and_its_scale(rng, far):
    x, y = rng.uniform(0, 30, 300), rng.integers(0, 30, 300) + rng.normal(0.5, 0.1, 300)
    x[::10] += far
    y[::10] += far
    result = mk.mmd_test(x, y, random_state=0)
    assert result.pvalue == 0.001 and 0.03 < result.kernel.bandwidth < 0.5


def test_default_sees_a_column_in_small_units(rng):
    x, y = rng.normal(size=(2, 100, 3)) * [1e6, 1e-3, 0]
    y[:, 1] += 1e-3
    assert mk.mmd_test(x, y, random_state=0).pvalue == 0.001


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(rng, scale):
    x, y = rng.normal(size=(2, 40, 2)) * [1, 10]
    plain, scaled = (mk.mmd_test(c * x, c * y, random_state=0) for c in (1, scale))
    assert scaled.statistic == pytest.approx(plain.statistic) and scaled.pvalue == plain.pvalue


@pytest.mark.parametrize(("kernel", "d"), [(None, 6), (Laplace(), 1)])
def test_same_bits_on_any_thread_count(rng, kernel, d):
    x, y = rng.normal(size=(2, 250, d))
    nulls = set()
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            nulls.add(mk.mmd_test(x, y, kernel, random_state=0).null_distribution.tobytes())
    assert len(nulls) == 1


def test_result_pickles(rng):
    result = mk.mmd_test(*rng.normal(size=(2, 10)), random_state=0)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_permutations": 0}, "n_permutations must be at least 1"),
        ({"n_permutations": 10**8}, "n_permutations must be at most"),
        ({"method": "linear"}, "method must be one of"),
        ({"kernel": []}, "kernel lists 0"),
        ({"kernel": [1.0]}, "each entry of kernel"),
        ({"x_groups": [0, 0, 0, 0]}, "x_groups leaves x in one piece"),
        ({"x_groups": [0, 1]}, "x_groups has 2 rows"),
        ({"y_groups": ["a", "b", None, "a"]}, "y_groups has a missing label.* at row 2"),
        ({"y_groups": np.array([0, np.nan, 1, 1])}, "missing label.* at row 1"),
        ({"y_groups": [0, "a", 1, 1]}, "mixes labels"),
        ({"x_groups": [0, 0, 1, 1], "block_size": 2}, "choose one"),
        ({"block_size": 3}, "block_size leaves x in one piece"),
        ({"y_err": [1, 1, -1, 1]}, "y_err has a negative value at row 2"),
        ({"noise": "laplace"}, "needs error bars"),
        ({"equalize": "swap"}, "equalize must be one of"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mk.mmd_test([0, 1, 2, 3], [1, 2, 3, 4], **options)


def test_only_the_sorted_path_is_exact_over_a_million_rows(rng):
    x, y = rng.normal(size=(2, 500_001))
    for options in ({"method": "exact"}, {"kernel": Gaussian(1.0)}):
        with pytest.raises(ValueError, match='pass method="landmarks"'):
            mk.mmd_test(x, y, **options)
    assert mk.mmd_test(x, y + 0.02, Laplace(1.0), n_permutations=19, random_state=0).pvalue == 0.05


@pytest.mark.parametrize(
    "test",
    [
        mk.mmd_test,
        mk.column_tests,
        lambda x, y, **o: mk.ReferenceTest(x, **o),
    ],
)
def test_too_few_permutations_give_a_warning(test):
    with pytest.warns(UserWarning, match="cannot reject at 0.05; use at least 19") as caught:
        test(np.arange(9), np.arange(9), n_permutations=18)
    assert caught[0].filename == __file__


def test_too_many_statistics_are_refused():
    with pytest.raises(ValueError, match="fewer kernels or permutations"):
        mk.mmd_test(np.arange(50), np.arange(50), [Gaussian(1.0)] * 100, n_permutations=10**7)


def test_the_core_checks_its_arguments():
    core, ones, rows = _core.gram, np.ones(3, dtype=np.intp), np.zeros((3, 1))
    splits, kernel = core.Splits(ones, ones, 5, 0), Gaussian(1.0)._native(1)
    for call in (
        lambda: core.Splits(ones, -ones, 5, 0),
        lambda: core.Splits(ones, ones[:1], 5, 0),
        lambda: core.Splits(ones, ones, 21, None),
        lambda: core.permute([kernel], rows, rows[:2], splits),
        lambda: core.permute([], rows, rows, splits),
        lambda: core.permute_on_line(np.ones(5), np.arange(1, 7), splits),
        lambda: core.matrix(kernel, rows, np.zeros((3, 2))),
        lambda: core.line_sum(Cauchy(1.0)._native(1), rows, rows),
        lambda: core.typical_distances([rows, np.zeros(3)]),
    ):
        with pytest.raises(ValueError):
            call()
