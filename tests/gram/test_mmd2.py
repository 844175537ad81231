import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import mmdkit as mk
from mmdkit.kernels import Cauchy, Gaussian, Laplace, Mapped, Matern, Sum
from tests.reference import gram as reference

UNIT = Gaussian(1.0)


@pytest.mark.parametrize(
    ("x", "y", "unbiased", "expected"),
    [
        ([0, 1], [2, 3], True, 0.7689062080632163),
        ([0, 1], [2, 3], False, 1.1623755483505829),
        ([1e9, 1e9 + 1], [1e9 + 2, 1e9 + 3], True, 0.7689062080632163),
        ([0, 1], [0, 1], True, -0.3934693402873666),
        ([0, 1, 2], [1, 3], True, -0.4038779355136789),
    ],
)
def test_known_values(simd, x, y, unbiased, expected):
    assert mk.mmd2(x, y, UNIT, unbiased=unbiased) == pytest.approx(expected, abs=1e-15)


def test_pair_counts_past_32_bits():
    value = mk.mmd2(np.zeros(50_000), np.ones(50_000), UNIT)
    assert value == pytest.approx(0.7869386805747332, abs=1e-14)


def test_equal_values_give_zero():
    assert mk.mmd2(np.full((200, 7), 3.3), np.full((30, 7), 3.3)) == 0


@pytest.mark.parametrize(("n", "m", "d"), [(2, 3, 1), (95, 97, 3), (193, 24, 10), (50, 100, 130)])
@pytest.mark.parametrize("unbiased", [True, False])
def test_matches_the_formula(simd, rng, n, m, d, unbiased):
    x, y, h = rng.normal(size=(n, d)), rng.normal(0.3, size=(m, d)), np.sqrt(d)
    mixed = Sum([Matern(h), Cauchy(2 * h), Mapped(UNIT, np.ones((1, d)))], [1, 2, 3])
    for kernel in (Gaussian(h), Gaussian(h / 30), Laplace(h), mixed):
        expected = reference.mmd2(kernel, x, y, unbiased)
        assert mk.mmd2(x, y, kernel, unbiased=unbiased) == pytest.approx(expected, abs=1e-13)


@given(st.integers(2, 700), st.integers(2, 700), st.integers(1, 9))
def test_symmetry_and_invariance(n, m, d):
    rng = np.random.default_rng([n, m, d])
    x, y = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    expected = pytest.approx(mk.mmd2(x, y), abs=1e-12)
    assert mk.mmd2(rng.permutation(y), rng.permutation(x)) == expected
    assert mk.mmd2(7 * x + 3, 7 * y + 3) == expected


@pytest.mark.parametrize("d", [1, 6])
def test_same_bits_on_any_thread_count(rng, d):
    x, y = rng.normal(size=(2, 1500, d))
    values = set()
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            values.add(mk.mmd2(x, y))
    assert len(values) == 1


def test_bad_input():
    with pytest.raises(ValueError, match="y has a NaN at row 1"):
        mk.mmd2([0, 1], [0, np.nan])
    with pytest.raises(ValueError, match="x has too few rows"):
        mk.mmd2([0], [0, 1])
    with pytest.raises(TypeError, match="kernel must be"):
        mk.mmd2([0, 1], [0, 1], "rbf")
    with pytest.raises(ValueError, match="linear_mmd_test"):
        mk.mmd2(np.zeros(20_000_000), [0, 1])


@pytest.mark.parametrize("bandwidth", [1e-6, 3e-3, 0.03, 1.0, 1e4])
@pytest.mark.parametrize("shape", ["smooth", "ties", "far", "overflow"])
def test_sorted_sums_match_the_tiles(rng, bandwidth, shape):
    x, y = rng.standard_t(3, 900), rng.normal(0.3, size=700)
    if shape == "ties":
        x, y = x.round(1), y.round(1)
    elif shape == "far":
        x[::2] += 1e9
        y[::3] += 1e9
    elif shape == "overflow":
        x[:2], y[:2] = (1e308, -1e308), (1e308, -1e308)
    for kernel in (Gaussian(bandwidth), Sum([Laplace(bandwidth), Gaussian(2.0)], [2, 1])):
        xx, xy, yy = kernel(x), kernel(x, y), kernel(y)
        expected = reference.off_diagonal_mean(xx) - 2 * xy.mean() + reference.off_diagonal_mean(yy)
        assert mk.mmd2(x, y, kernel) == pytest.approx(expected, abs=5e-15)
