"""Memberships, marginals and conditionals against their formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import mmdkit as mk
from bench.accuracy._noisy import mix


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    true = rng.normal(size=(900, 3)) @ [[1, 0.6, 0], [0, 1, -0.5], [0, 0, 0.7]]
    true[:300] += [2.5, -2, 2]
    roots = rng.normal(0, 0.25, (900, 3, 3))
    values = true + np.einsum("nij,nj->ni", roots, rng.normal(size=(900, 3))) + [0, 100, 0]
    X, errors = pd.DataFrame(values, columns=["a", "b", "c"]), roots @ roots.transpose(0, 2, 1)
    return mk.DeconvolutionMixture(2).fit(X, err_cov=errors), X, errors


def terms(fit, X, errors):
    parts = list(zip(fit.weights_, fit.means_, fit.covariances_, strict=True))
    return np.array(
        [
            [w * stats.multivariate_normal.pdf(x, mean, cov + error) for w, mean, cov in parts]
            for x, error in zip(np.asarray(X), errors, strict=True)
        ]
    )


@pytest.mark.parametrize("kind", ["err_cov", "err", "exact"])
def test_memberships_and_densities(kind, case):
    fit, X, errors = case[0], case[1][280:320], case[2][280:320]
    bars = {"err_cov": {kind: errors}, "err": {kind: 0.7}, "exact": {}}[kind]
    errors = errors if kind == "err_cov" else [0.49 * np.eye(3) * len(bars)] * 40
    expected = terms(fit, X, errors)
    assert fit.score_samples(X, **bars) == approx(np.log(expected.sum(axis=1)), abs=1e-8)
    assert fit.predict_proba(X, **bars) == approx(expected / expected.sum(1)[:, None], abs=1e-8)
    assert np.array_equal(fit.predict(X, **bars), expected.argmax(axis=1))


def test_memberships_follow_the_noise_law():
    X, err = mix(0, n=600)
    fit, grid = (
        mk.DeconvolutionMixture(3, noise="laplace").fit(X, err=err),
        np.arange(-12, 12, 1e-3),
    )
    latent = stats.norm.pdf(grid[:, None], fit.means_[:, 0], fit.covariances_[:, 0, 0] ** 0.5)
    noise = stats.laplace.pdf(X[:20] - grid, scale=err[:20].reshape(-1, 1) / 2**0.5)
    expected = 1e-3 * noise @ latent * fit.weights_
    assert np.exp(fit.score_samples(X[:20], err=err[:20])) == approx(expected.sum(1), rel=1e-3)
    found = fit.predict_proba(X[:20], err=err[:20])
    assert found == approx(expected / expected.sum(1)[:, None], abs=1e-3)


def test_a_far_row_still_has_memberships(case):
    assert case[0].predict_proba([[1e9, 0, 0]], err=0.1).sum() == approx(1)


def test_a_marginal_is_a_fitted_mixture(case):
    fit, X, errors = case
    part = pickle.loads(pickle.dumps(fit.marginal(["c", 1])))
    assert list(part.feature_names_in_) == ["c", "b"] and fit.n_features_in_ == 3
    assert part.means_ == approx(fit.means_[:, :0:-1])
    assert part.covariances_ == approx(fit.covariances_[:, :0:-1, :0:-1])
    for name, index in {"weights": ..., "means": np.s_[:, :0:-1]}.items():
        assert part.conf_int()[name] == approx(fit.conf_int()[name][index])
    rows, errors = X[["c", "b"]][:9], errors[:9, :0:-1, :0:-1]
    expected = np.log(terms(part, rows, errors).sum(axis=1))
    assert part.score_samples(rows, err_cov=errors) == approx(expected)
    assert part.sample(20_000, 0).mean(axis=0) == approx(part.weights_ @ part.means_, abs=0.05)
    assert part.denoise(rows, err_cov=errors)[0].shape == (9, 2)


def test_a_single_gaussian_keeps_its_centre(case):
    fit = mk.DeconvolutionMixture(1).fit(case[1], err=0.3)
    part, mean = fit.marginal("b"), fit.means_[0]
    assert part.score_samples([[99]]) == approx(
        stats.norm.logpdf(99, mean[1], fit.covariances_[0, 1, 1] ** 0.5)
    )
    assert fit.condition({"b": mean[1]}).means_[0] == approx(mean[::2])


def conditional(flat):
    """Given b = 99, from the parameters in the order of summary()."""
    upper, found = np.triu_indices(3), []
    for k in range(2):
        mean, cov = flat[2 + 3 * k :][:3], np.zeros((3, 3))
        cov[upper] = cov.T[upper] = flat[8 + 6 * k :][:6]
        gain = cov[::2, 1] / cov[1, 1]
        weight = flat[k] * stats.norm.pdf(99, mean[1], cov[1, 1] ** 0.5)
        rest = cov[::2, ::2] - np.outer(gain, cov[1, ::2])
        found.append((weight, mean[::2] + gain * (99 - mean[1]), rest[np.triu_indices(2)]))
    weights, means, covariances = map(np.array, zip(*found, strict=True))
    return np.r_[weights / weights.sum(), means.ravel(), covariances.ravel()]


def test_a_conditional_and_its_covariance(case):
    fit, given = case[0], case[0].condition({"b": 99})
    flat = fit.summary().to_frame()["estimate"].to_numpy()
    assert given.summary().to_frame()["estimate"].to_numpy() == approx(conditional(flat))
    steps = 1e-6 * np.eye(len(flat))
    jacobian = np.array([conditional(flat + h) - conditional(flat - h) for h in steps]).T / 2e-6
    assert given.cov_params() == approx(jacobian @ fit.cov_params() @ jacobian.T, abs=1e-8)
    ratio = fit.score_samples([[1, 99, 0]]) - fit.marginal("b").score_samples([[99]])
    assert given.score_samples([[1, 0]]) == approx(ratio)


def test_a_far_condition_gives_a_usable_mixture(case):
    given = case[0].condition({0: 1e4, "c": 0})
    assert given.weights_.max() == 1 and np.isfinite(given.score_samples(given.means_)).all()
    assert np.isfinite(given.confidence_band(given.means_)).all() and "a = 10000" in given.summary()


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("marginal", [], "at least one"),
        ("marginal", ["a", 0], "none twice"),
        ("marginal", "d", "column is 'd'"),
        ("condition", {0: 0, 1: 0, 2: 0}, "every column"),
        ("condition", {"a": np.nan}, r"values\['a'\]"),
        ("condition", [1], "must be a dict"),
    ],
)
def test_bad_columns(method, argument, message, case):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(case[0], method)(argument)
