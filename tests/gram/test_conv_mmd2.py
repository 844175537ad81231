import numpy as np
import pytest
from scipy import stats

import mmdkit as mk
from mmdkit.kernels import Cauchy, Gaussian, Mapped, Sum
from tests.reference import gram as reference

COVARIANCE = np.array([[1.0, 0.6], [0.6, 0.5]])


@pytest.mark.parametrize(
    "sizes", [np.ones(7), np.linspace(0, 2, 7), np.geomspace(1e-4, 1e4, 7), 1 + 1e-9 * np.arange(7)]
)
def test_closed_form(rng, sizes):
    x, y = rng.normal(size=(7, 2)), rng.normal(size=(5, 2))
    matrix = np.array([[1.0, 0.5], [-1.0, 2.0]])
    kernel = Sum([Gaussian([0.5, 2.0]), Mapped(Gaussian(1.0), matrix)], [1, 3])
    full, diagonal = (sizes[:, None, None] * c for c in (COVARIANCE, np.diag([1, 0.25])))
    for bars, covariances in [
        ({"err_cov": full}, full),
        ({"err": np.outer(np.sqrt(sizes), [1, 0.5])}, diagonal),
    ]:
        expected = reference.gaussian_conv_mmd2(np.diag([4, 0.25]), x, y, covariances)
        expected += 3 * reference.gaussian_conv_mmd2(matrix.T @ matrix, x, y, covariances)
        assert mk.conv_mmd2(x, y, kernel, **bars) == pytest.approx(expected, abs=1e-12)


def test_closed_form_in_many_columns(rng):
    x, y, err = rng.normal(size=(6, 60)), rng.normal(size=(5, 60)), rng.uniform(0, 9, 6)
    expected = reference.gaussian_conv_mmd2(
        np.eye(60) / 64, x, y, err[:, None, None] ** 2 * np.eye(60)
    )
    assert mk.conv_mmd2(x, y, Gaussian(8.0), err=err) == pytest.approx(expected, abs=1e-12)


def test_simulation_is_unbiased_for_the_closed_form(rng):
    x, y = rng.normal(size=(3, 2)), rng.normal(size=(4, 2))
    err = np.array([[0.0, 0.1], [3.0, 1.0], [0.3, 2.0]])
    expected = reference.gaussian_conv_mmd2(np.eye(2), x, y, err[:, :, None] ** 2 * np.eye(2))
    values = [mk.conv_mmd2(x, y, Gaussian(1.0), err=err, random_state=seed) for seed in range(40)]
    assert abs(np.mean(values) - expected) < 3.5 * stats.sem(values) < 0.025


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("gaussian", stats.norm()),
        ("laplace", stats.laplace(scale=0.5**0.5)),
        ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
        (mk.noise.StudentT(3), stats.t(3, scale=3**-0.5)),
        (mk.noise.Empirical([0, 2]), stats.rv_discrete(values=([0, 2], [0.5, 0.5]))),
        (stats.expon(), stats.expon()),
        (lambda rng, shape: rng.exponential(size=shape), stats.expon()),
    ],
)
def test_vanishes_for_the_true_latent_law(rng, noise, law):
    err, latent = rng.uniform(0.5, 2, 1000), rng.normal(0, 0.3, 300)
    observed = rng.normal(0, 0.3, 1000) + err * law.rvs(size=1000, random_state=rng)

    def distance(sample):
        return mk.conv_mmd2(observed, sample, Cauchy(1.0), err=err, noise=noise, random_state=0)

    assert abs(distance(latent)) < 0.003
    assert distance(latent + 1) > 0.03
    assert distance(latent) == distance(latent)


def test_without_noise_it_is_mmd2(rng):
    x, y = rng.normal(size=(2, 30))
    assert mk.conv_mmd2(x, y) == mk.conv_mmd2(x, y, err=0) == mk.mmd2(x, y)
    with pytest.raises(ValueError, match="needs error bars"):
        mk.conv_mmd2(x, y, noise="laplace")
    with pytest.raises(ValueError, match="err has 29 values"):
        mk.conv_mmd2(x, y, err=np.ones(29))
