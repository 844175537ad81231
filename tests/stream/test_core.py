import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

from mmdkit import _core
from mmdkit._stream.moments import NotFiniteError, Summer
from mmdkit.kernels import Cauchy, Gaussian, InverseMultiquadric, Laplace, Matern, Sum
from tests.reference import stream as reference

core = _core.stream


@pytest.mark.parametrize(
    ("n", "d", "block_size"), [(2, 1, 2), (21, 1, 2), (257, 10, 2), (400, 3, 3), (700, 2, 37)]
)
def test_moments_match_the_formulas(simd, rng, n, d, block_size):
    x, y = rng.normal(size=(2, n, d))
    y += 0.3
    widths = rng.uniform(1, 3, d)
    kernels = [
        *(family(2.0) for family in (Gaussian, Laplace, Matern, Cauchy, InverseMultiquadric)),
        Matern(0.7, nu=2.5),
        Gaussian(widths),
        Gaussian(3 * widths),
        Sum([Gaussian(0.5, columns=d - 1), Laplace(1.5)], [2.0, 0.25]),
    ]
    scaling = rng.uniform(0.2, 1, (2, 2, d))
    moments, serial = Summer(kernels, d, block_size)(x, y, scaling)

    pairs = np.array([reference.pair_h(kernel, x, y, block_size) for kernel in kernels])
    h, page = pairs.mean(axis=1), core.page_rows(block_size)
    pages = np.split(h, range(page // block_size, h.shape[1], page // block_size), axis=1)
    expected = {
        "blocks": n // block_size,
        "total": h.sum(axis=1),
        "fourth": (h**4).sum(axis=1),
        "lagged": sum((p * np.roll(p, 1, axis=1)).sum(axis=1) for p in pages),
        "nonzero": np.count_nonzero(pairs, axis=(1, 2)),
        "products": h @ h.T,
        "pair_products": np.einsum("apb,cpb->ac", pairs, pairs),
    }
    for name, value in expected.items():
        np.testing.assert_allclose(moments[name], value, atol=1e-11, err_msg=name)
    for rows, scales, sums in zip((x, y), scaling, serial, strict=True):
        used = rows[: n // block_size * block_size]
        np.testing.assert_allclose(sums, reference.serial_sums(used, *scales, page), atol=1e-11)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 127, 141])
def test_values_that_are_not_finite_are_found(simd, bad, row):
    x, y = np.zeros((2, 142, 3))
    y[row, 2] = bad
    with pytest.raises(NotFiniteError):
        Summer([Gaussian(1.0, columns=0)], 3, 2)(x, y)


@pytest.mark.parametrize("block_size", [2, 9])
def test_same_bits_on_any_thread_count(rng, block_size):
    x, y = rng.normal(size=(2, 40_000, 3))
    summer, found = Summer([Gaussian(1.0), Laplace(2.0)], 3, block_size), []
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            moments, serial = summer(x, y, np.ones((2, 2, 3)))
        found.append([np.asarray(value).tobytes() for value in (*moments.values(), serial)])
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("n", [1, 2, 7, 1024, 1025, 50_001])
def test_shuffle_is_a_permutation_that_can_be_read_in_stretches(n):
    order = core.shuffled_positions(n, 3, 0, n)
    assert np.array_equal(np.sort(order), np.arange(n))
    values = np.arange(2.0 * n).reshape(n, 2)
    out = np.empty((n // 2, 2))
    core.shuffled_rows(values, 3, n // 3, out)
    assert np.array_equal(out, values[order][n // 3 :][: n // 2])


@pytest.mark.parametrize("n", [2000, 10**6, 10**12])
def test_shuffled_neighbours_are_independent(n):
    pairs = np.concatenate([core.shuffled_positions(n, seed, 0, 1000) for seed in range(100)])
    for cells in (pairs * 10 // n, pairs % 10):
        assert stats.chisquare(np.bincount(10 * cells[::2] + cells[1::2])).pvalue > 1e-3


def test_betting_matches_the_formulas(simd, rng):
    x, y = rng.normal(size=(2, 90, 3))
    y += 0.7
    frequencies = rng.normal(0, 0.1, (2, 3, 16))
    expected = np.mean([reference.wealth(each, x, y) for each in frequencies], axis=0)
    state = None
    for first in range(0, 90, 9):
        rows = slice(first, first + 9)
        state, peak = core.play(frequencies, np.ones(3), state, x[rows], y[rows], first)
        assert peak == pytest.approx(expected[rows].max(), rel=1e-9)
    assert expected[-1] > 20


ROWS, NATIVE = np.zeros((4, 2)), Gaussian(1.0)._native(2)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (core.sum_moments, ([], ROWS, ROWS, 2, None)),
        (core.sum_moments, ([NATIVE], ROWS, ROWS[:3], 2, None)),
        (core.sum_moments, ([NATIVE], ROWS.T, ROWS.T, 2, None)),
        (core.sum_moments, ([NATIVE], ROWS, ROWS, 0, None)),
        (core.sum_moments, ([NATIVE], ROWS, ROWS, 2, np.ones(3))),
        (core.shuffled_positions, (5, 0, 3, 3)),
        (core.shuffled_rows, (ROWS, 0, 1, ROWS.copy())),
        (core.play, (np.ones((1, 2, 5)), np.ones(2), None, ROWS, ROWS, 0)),
        (core.play, (np.ones((1, 2, 8)), np.ones(2), np.ones(3), ROWS, ROWS, 0)),
        (core.count_votes, (ROWS, ROWS, np.ones(1))),
    ],
)
def test_the_core_refuses_bad_arguments(function, arguments):
    with pytest.raises(ValueError, match=r"must|range|differ|match"):
        function(*arguments)
