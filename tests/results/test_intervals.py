"""Prediction intervals, bands, and the line seen from other directions."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import mmdkit as mk
from bench.accuracy._noisy import LAWS, LINES, line
from bench.accuracy.prediction_intervals import coverage
from mmdkit.exceptions import IdentificationWarning


@pytest.mark.parametrize("variant", LINES)
def test_intervals_cover_new_rows(variant):
    assert 0.93 < coverage(variant, 3000, 0, levels=[0.95])[0] < 0.97


@pytest.mark.parametrize("law", ["laplace", "t", "uniform", "skewed"])
def test_intervals_follow_the_noise_law(law):
    noise, errors = LAWS[law]
    fit = line(0, n=200).fit(n_components=1).set_params(noise=noise)
    for level in (0.5, 0.95):  # beside this error bar, the rest is nothing
        found = fit.predict_interval([[0.0]], y_err=1000, level=level)[0]
        assert found / 1000 == approx(errors.interval(level), abs=0.04)


def test_a_gaussian_covariate_gives_the_textbook_interval(rng):
    true = rng.normal(3, 1, 20_000)
    X, y = rng.normal(true, 0.5)[:, None], rng.normal(2 * true, 0.5)
    fit = mk.ErrorsInVariablesRegressor(1).fit(X, y, x_err=0.5, y_err=0.3)
    centre, shrunk = fit.predict([[4.0]]), fit.predict([[4.0]], x_err=1)
    cases = [
        ({}, centre, fit.scatter_**2),
        ({"y_err": 2}, centre, fit.scatter_**2 + 4),
        ({"x_err": 1e30}, fit.predict([[4.0]], x_err=1e3), y.var() - 0.09),
        ({"x_err": 1}, shrunk, fit.scatter_**2 + fit.coef_[0] ** 2 / 2),
    ]
    for bars, mean, variance in cases:
        ends = fit.predict_interval([[4.0]], **bars)[0]
        assert ends.mean() == approx(mean[0], abs=1e-3)
        assert np.ptp(ends) == approx(2 * 1.96 * np.sqrt(variance), rel=0.01)


def test_exact_rows_give_about_the_least_squares_interval(rng):
    X, y = rng.normal(size=(60, 1)), rng.normal(size=60)
    design, x = np.column_stack([np.ones(60), X]), np.array([1, 2.0])
    variance = (
        np.linalg.lstsq(design, y)[1][0] / 58 * (1 + x @ np.linalg.solve(design.T @ design, x))
    )
    fit = mk.ErrorsInVariablesRegressor(contamination=0).fit(X, y)
    width = np.ptp(fit.predict_interval([[2.0]]))
    assert width == approx(2 * stats.t.ppf(0.975, 58) * np.sqrt(variance), rel=0.05)


def test_categories_and_undetermined_slopes(rng):
    X = pd.DataFrame({"x": rng.normal(size=80), "site": rng.choice(["a", "b"], 80), "one": 1.0})
    y = X.x + 5 * (X.site == "b") + rng.normal(size=80)
    with pytest.warns(IdentificationWarning):
        fit = mk.ErrorsInVariablesRegressor().fit(X, y, y_err=0.5)
    assert fit.predict_interval(X).mean(axis=1) == approx(fit.predict(X))
    assert np.isinf(fit.predict_interval(X.assign(one=2.0))).all()
    with pytest.raises(ValueError, match="level"):
        fit.predict_interval(X, level=95)


DRAWS = {
    "gaussian": lambda eta, rng: rng.normal(eta, 2),
    "exponential": lambda eta, rng: rng.exponential(np.exp(eta)),
    "gamma": lambda eta, rng: rng.gamma(3, 1e6 * np.exp(eta)),
    "beta": lambda eta, rng: rng.beta(9 * special.expit(eta), 9 * special.expit(-eta)),
    "poisson": lambda eta, rng: rng.poisson(np.exp(5 + eta)),
    "poisson, overdispersed": lambda eta, rng: rng.poisson(rng.gamma(4, np.exp(4 + eta))),
    "negative_binomial": lambda eta, rng: rng.poisson(rng.gamma(2, np.exp(4 + eta))),
    "gaussian, varying": lambda eta, rng: rng.normal(eta, np.exp(eta)),
}


@pytest.mark.parametrize("family", DRAWS)
def test_each_family_covers_new_rows(family, rng):
    X = rng.normal(size=(6000, 1))
    y = DRAWS[family](X[:, 0] / 2, rng)
    fit = mk.MMDRegressor(family.split(",")[0]).fit(X[:3000], y[:3000])
    low, high = fit.predict_interval(X[3000:], level=0.9).T
    assert [np.mean(y[3000:] < low), np.mean(y[3000:] > high)] == approx([0.05, 0.05], abs=0.018)
    low, high = fit.confidence_band(X).T
    assert ((low < fit.predict(X)) & (fit.predict(X) < high)).all()


def test_intervals_widen_with_a_varying_scale(rng):
    X = rng.normal(size=(3000, 1))
    fit = mk.MMDRegressor().fit(X, rng.normal(0, np.exp(X[:, 0] / 2)))
    widths = np.ptp(fit.predict_interval([[-1], [1]]), axis=1)
    assert widths == approx(2 * 1.96 * np.exp([-0.5, 0.5]), rel=0.06)


def test_poisson_counts_under_the_negative_binomial_family(rng):
    X = rng.normal(size=(5000, 1))
    fit = mk.MMDRegressor("negative_binomial").fit(X, rng.poisson(np.exp(3 + X[:, 0] / 2)))
    assert fit.predict_interval([[0]])[0] == approx(stats.poisson.interval(0.95, np.exp(3)), abs=1)


def test_intervals_of_counts_are_the_poisson_quantiles(rng):
    X = rng.normal(size=(20_000, 1))
    fit, new = (
        mk.MMDRegressor("poisson").fit(X, rng.poisson(np.exp(X[:, 0]))),
        [[-5], [0], [1], [2]],
    )
    expected = np.transpose(stats.poisson.interval(0.9, fit.predict(new)))
    assert np.array_equal(fit.predict_interval(new, level=0.9), expected)
    assert fit.summary().to_frame().loc["x0", "rate ratio"] == approx(np.exp(fit.coef_[0]))


def test_the_classifiers_band_and_odds_ratios(rng):
    X = rng.normal(size=(500, 1))
    fit = mk.MMDClassifier().fit(X, X[:, 0] > rng.logistic(size=500))
    assert fit.confidence_band([[0]])[0] == approx(special.expit(fit.conf_int()["intercept"]))
    found = fit.summary().to_frame().loc["x0", ["odds ratio", "ratio lower", "ratio upper"]]
    assert found.to_numpy() == approx(np.exp(np.r_[fit.coef_, fit.conf_int()["coef"][0]]))


def test_the_inverse_and_the_orthogonal_scatter_match_the_delta_method():
    fit = line(0, "dummy", n=3000).fit()

    def derived(a, b, c, s):
        return np.array([-a / b, 1 / b, -c / b, s / abs(b), s / np.sqrt(1 + b * b + c * c)])

    at, inverse = np.r_[fit.intercept_, fit.coef_, fit.scatter_], fit.inverse(0)
    found = np.r_[inverse.intercept_, inverse.coef_, inverse.scatter_, fit.orthogonal_scatter_]
    assert found == approx(derived(*at))
    jacobian = np.array([derived(*at + h) - derived(*at - h) for h in 1e-6 * np.eye(4)]).T / 2e-6
    covariance = jacobian @ fit.cov_params() @ jacobian.T
    assert inverse.cov_params() == approx(covariance[:4, :4], rel=0.01)
    assert fit.orthogonal_scatter_stderr_ == approx(np.sqrt(covariance[4, 4]), rel=0.01)
    with pytest.raises(ValueError, match="which covariate"):
        fit.inverse()


def test_a_flat_line_has_no_determined_inverse(rng):
    X, y = np.repeat([[-1.0], [1]], 50, axis=0), np.tile(rng.normal(size=50), 2)
    inverse = mk.ErrorsInVariablesRegressor().fit(X, y + 0.01 * X[:, 0]).inverse()
    assert np.isinf(inverse.coef_stderr_).all() and "told from zero" in repr(inverse)
