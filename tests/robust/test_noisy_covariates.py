"""Regressions of every family, on covariates that are measured with error."""

import pickle

import numpy as np
import pytest
import sklearn
from scipy import special
from sklearn.model_selection import cross_val_score

import mmdkit as mk
from bench.accuracy.noisy_covariates import FAMILIES, estimator, responses
from mmdkit.exceptions import IdentificationWarning
from tests.incomplete.cases import assert_recovered, split_errors

X_ERR = [[0.7, 0]]


def table(rng, n=3000):
    """A skewed covariate with noise, and an exact one that goes with it; and η."""
    z = rng.normal(size=n)
    x = rng.gamma(4, 0.5, n) - 2 + 0.5 * z
    return np.column_stack([x + rng.normal(0, 0.7, n), z]), 0.2 + 0.6 * x - 0.3 * z


@pytest.mark.parametrize("family", FAMILIES)
def test_slopes_and_predictions(family, rng):
    X, eta = table(rng)
    y = responses(family, eta, rng)
    fit = pickle.loads(pickle.dumps(estimator(family).fit(X, y, x_err=X_ERR)))
    assert_recovered(fit, 0.07, coef=[0.6, -0.3], intercept=0.2)
    assert fit.outliers_.mean() < 0.005
    mean = (
        fit.predict_proba(X, x_err=X_ERR)[:, 1]
        if family == "logistic"
        else fit.predict(X, x_err=X_ERR)
    )
    residuals = (y - mean) * (X[:, 0] > 1)  # where the true X would overshoot
    assert abs(residuals.mean()) < 3.5 * residuals.std() / np.sqrt(len(y))


@pytest.mark.parametrize(
    ("family", "scale"), [("gamma", 0.25), ("negative_binomial", 0.25), ("gaussian", 1)]
)
def test_the_scale_leaves_the_noise_out(family, scale, rng):
    X, eta = table(rng)
    assert_recovered(
        estimator(family).fit(X, responses(family, eta, rng), x_err=X_ERR), 0.05, scale=scale
    )


def test_outliers_codes_and_exposure(rng):
    (X, eta), offset = table(rng), rng.normal(0, 0.5, 3000)
    y = responses("poisson", eta + offset, rng)
    y[:150], y[150:200], X[200:300, 0] = 500, -999, -99
    fit = mk.MMDRegressor("poisson").fit(X, y, x_err=X_ERR, offset=offset)
    assert_recovered(fit, 0.03, coef=[0.6, -0.3], intercept=0.2)
    assert fit.outliers_[:300].all()
    assert fit.scale_ == 1
    low, high = fit.predict_interval(X[300:], x_err=X_ERR, offset=offset[300:], level=0.9).T
    assert 0.9 < np.mean((low <= y[300:]) & (y[300:] <= high)) < 0.99


def test_incomplete_covariates_and_heavy_tailed_noise(rng):
    x = rng.normal(size=3000)
    y, w = rng.poisson(np.exp(0.5 * x)), x + split_errors(rng, 3000, 0.3, 0.8)
    X = np.where(rng.random(3000) < 0.2, np.nan, np.maximum(w, -1))[:, None]
    fit = mk.MMDRegressor("poisson").fit(X, y, x_err=0.3, x_err_plus=0.8, x_upper=X == -1)
    assert_recovered(fit, 0.04, coef=0.5, intercept=0)
    X = (x + rng.laplace(0, 0.5**0.5, 3000) * 0.8)[:, None]
    through_origin = mk.MMDRegressor("poisson", noise="laplace", fit_intercept=False)
    assert_recovered(through_origin.fit(X, y, x_err=0.8), 0.04, coef=0.5)
    assert through_origin.intercept_ == 0


def test_zero_error_bars_give_the_exact_fit(rng):
    X, eta = table(rng, 300)
    y = rng.random(300) < special.expit(eta)
    exact = mk.MMDClassifier().fit(X, y)
    assert mk.MMDClassifier().fit(X, y, x_err=0).coef_ == pytest.approx(exact.coef_, rel=1e-9)
    with pytest.raises(ValueError, match="that column was exact"):
        exact.predict(X, x_err=0.5)
    with pytest.raises(ValueError, match="kernel cannot be set with x_err"):
        mk.MMDClassifier(kernel=mk.kernels.Gaussian(1.0)).fit(X, y, x_err=0.5)


def test_cross_validation_slices_the_error_bars(rng):
    X, eta = table(rng, 400)
    y, x_err = responses("gamma", eta, rng), np.tile(X_ERR, (400, 1))
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(mk.MMDRegressor("gamma"), X, y, params={"x_err": x_err}, cv=2)
    first = mk.MMDRegressor("gamma").fit(X[200:], y[200:], x_err=X_ERR)
    assert scores[0] == pytest.approx(first.score(X[:200], y[:200], x_err=X_ERR))


@pytest.mark.parametrize("make", [mk.ErrorsInVariablesRegressor, mk.MMDClassifier])
def test_estimated_error_bars_add_their_own_uncertainty(make, rng):
    x = rng.normal(size=4000)
    readings = rng.normal(x[:, None], 0.7, (4000, 2))
    readings[30:, 1] = np.nan
    found, y = mk.noise.from_replicates(readings), x + rng.logistic(size=4000)
    X, y = found.mean[:, None], y > 0 if make is mk.MMDClassifier else y
    fit = pickle.loads(pickle.dumps(make(noise=found.noise))).fit(X, y, x_err=found.err)
    known, wider = (make().fit(X, y, x_err=found.err * factor) for factor in (1, 1.01))
    added = (wider.coef_ - known.coef_) / 0.01 / np.sqrt(2 * 30)
    assert fit.coef_stderr_ == pytest.approx(np.hypot(known.coef_stderr_, added), rel=0.25)
    assert fit.coef_stderr_ > 1.5 * known.coef_stderr_


def test_classes_that_the_true_values_separate_have_no_finite_slope(rng):
    x = rng.choice([-2, 2], 500) + rng.normal(0, 0.3, 500)
    with pytest.warns(IdentificationWarning, match="separate"):
        fit = mk.MMDClassifier().fit(rng.normal(x, 0.3)[:, None], x > 0, x_err=0.3)
    assert np.isinf(fit.coef_stderr_[0]) and fit.score(x[:, None], x > 0) == 1
