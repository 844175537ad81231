import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import mmdkit as mk
from mmdkit.kernels import Cauchy, Gaussian, InverseMultiquadric, Laplace, Mapped, Matern, Sum
from mmdkit.kernels._median import median_distance
from tests.reference import gram as reference


def every_profile(h):
    return [Gaussian(h), Laplace(h), Matern(h), Matern(h, 2.5), Cauchy(h), InverseMultiquadric(h)]


@pytest.mark.parametrize(
    ("n", "m", "d"),
    [(1, 1, 1), (7, 25, 3), (97, 193, 2), (101, 95, 5), (30, 49, 129), (25, 26, 300), (3, 30, 70)],
)
def test_gram_matrix_matches_the_formula(simd, rng, n, m, d):
    x, y = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    y[0] = x[0]
    for kernel in every_profile(np.sqrt(d) * rng.uniform(0.5, 2, d)):
        np.testing.assert_allclose(kernel(x, y), reference.gram(kernel, x, y), rtol=1e-12)


def test_sums_columns_and_maps(simd, rng):
    x, y = rng.normal(size=(40, 6)), rng.normal(size=(30, 6))
    tilted = Mapped(Sum([Gaussian(2.0), Mapped(Cauchy(1.0), [[1, 2]])]), rng.normal(size=(2, 6)))
    parts = [Gaussian(1.0), Laplace(3.0), Matern([1, 2], columns=[4, 0]), tilted]
    for kernel in (tilted, Sum(parts[:3]), Sum(parts, [0.5, 2, 0, 3])):
        np.testing.assert_allclose(kernel(x, y), reference.gram(kernel, x, y), rtol=1e-12)
        assert pickle.loads(pickle.dumps(kernel)) == kernel


@pytest.mark.parametrize("d", [1, 4, 5, 40, 200])
@pytest.mark.parametrize("far_rows", [1, 50, 100])
def test_far_clusters_cost_no_accuracy(simd, rng, d, far_rows):
    x = rng.normal(size=(100, d))
    x[rng.permutation(100)[:far_rows]] += 1e9
    for kernel in (Gaussian(0.7 * np.sqrt(d)), Laplace(0.7 * np.sqrt(d))):
        np.testing.assert_allclose(kernel(x), reference.gram(kernel, x, x), rtol=0, atol=1e-13)


@pytest.mark.parametrize("d", [1, 8])
def test_distances_that_overflow_give_zero(simd, rng, d):
    x = rng.normal(size=(30, d))
    x[:2] = [[1e308], [-1e308]]
    for kernel in every_profile(1.0):
        values = kernel(x)
        np.testing.assert_array_equal(values[:2], np.eye(30)[:2])
        np.testing.assert_allclose(values[2:, 2:], reference.gram(kernel, x[2:], x[2:]), rtol=1e-12)


def test_columns_by_name(rng):
    frame = pd.DataFrame(rng.normal(size=(5, 3)), columns=["a", "b", "c"])
    values = Gaussian(1.0, columns="c")(frame, frame[["c", "a", "b"]])
    np.testing.assert_allclose(values, Gaussian(1.0)(frame["c"]))
    with pytest.raises(ValueError, match="one column twice"):
        Gaussian(1.0, columns=["c", 2])(frame)


def test_a_huge_gram_matrix_is_refused():
    with pytest.raises(ValueError, match="over the limit"):
        Gaussian(1.0)(np.zeros(70_000))


@pytest.mark.parametrize("sd", [0.8, [0.3, 1.2]])
def test_noise_widens_the_kernel(rng, sd):
    x, y, kernel = rng.normal(size=(4, 2)), rng.normal(size=(3, 2)), Gaussian(0.9)
    errors = (rng.normal(size=(2, 50_000, 1, 1, 2)) * sd).sum(axis=0)
    simulated = reference.of_differences(kernel, x[:, None] - y[None] + errors).mean(axis=0)
    np.testing.assert_allclose(kernel.smoothed(sd)(x, y), simulated, atol=0.005)
    twice = kernel.smoothed(0.6 * np.array(sd)).smoothed(0.8 * np.array(sd))
    np.testing.assert_allclose(twice(x, y), kernel.smoothed(sd)(x, y), rtol=1e-13)


@pytest.mark.parametrize(
    ("kernel", "sd"), [(Gaussian(), 1), (Gaussian(1), -1), (Gaussian([1, 2]), [1, 2, 3])]
)
def test_smoothed_refuses(kernel, sd):
    with pytest.raises(ValueError, match=r"sd must|needs a bandwidth"):
        kernel.smoothed(sd)


@pytest.mark.parametrize(("n", "tolerance"), [(2, 1e-14), (6, 1e-14), (1024, 1e-14), (2500, 0.01)])
@pytest.mark.parametrize("d", [1, 11])
def test_median_distance(simd, rng, n, d, tolerance):
    x = rng.standard_t(3, size=(n, d))
    median = median_distance([x[: n // 2], x[n // 2 :]])
    assert median == pytest.approx(np.median(pdist(x)), rel=tolerance)
    assert median_distance([rng.permutation(x)]) == median
    for scale in (1e-200, 3, 1e200):
        assert median_distance([scale * x]) == pytest.approx(scale * median, rel=1e-12, abs=0)


def test_median_skips_ties(rng):
    assert mk.witness([0] * 9 + [1], [0] * 8 + [1] * 2).kernel.bandwidth == 1
    x = np.zeros((1_000_000, 1))
    assert median_distance([x]) == median_distance([x[:5]]) == 1
    x[[17, 400_001, 999_998], 0] = [2, 5, 11]
    assert median_distance([x]) == 5
    inflated = rng.exponential(size=(3000, 1)) * (rng.random((3000, 1)) < 0.3)
    distances = pdist(inflated)
    assert median_distance([inflated]) == pytest.approx(np.median(distances[distances > 0]), 0.01)


def test_median_of_many_periodic_rows(rng):
    x = rng.normal(size=(2**20, 1))
    x[::4] *= 100
    assert median_distance([x]) == pytest.approx(median_distance([x[:100_000]]), rel=0.03)
