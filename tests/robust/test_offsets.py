"""Offsets, fits without an intercept, and the weights and clusters of a regression."""

import numpy as np
import pytest
import sklearn
from scipy import optimize, special
from sklearn.model_selection import cross_val_score

import mmdkit as mk
from tests.robust.cases import (
    COEF,
    SCALES,
    every_family,
    line,
    regression,
    regression_data,
    response_law,
)


def exposed(family, n, rng, coef=COEF):
    X = rng.normal(size=(n, 2))
    offset = rng.uniform(-2, 1, n) + 0.5 * X[:, 0]
    law = response_law(family, coef[0] + X @ coef[1:] + offset, SCALES[family])
    return X, law.rvs(random_state=rng).astype(float), offset


@every_family
@pytest.mark.parametrize("share", ["auto", 0.1], ids=["refined", "mmd"])
def test_an_offset_in_the_span_of_x_only_moves_the_coefficients(family, share, rng):
    X, y = regression_data(family, 300, rng)
    estimator = regression(family, contamination=share)
    (plain, errors), means = line(estimator.fit(X, y)), estimator.confidence_band(X)
    offset = 3 - X[:, 0]
    moved = line(estimator.fit(X, y, offset=offset))[0]
    np.testing.assert_allclose((moved + np.array([3, -1, 0]) - plain) / errors, 0, atol=0.3)
    np.testing.assert_allclose(estimator.confidence_band(X, offset=offset), means, 0.1, 0.1)


@every_family
def test_an_offset_is_allowed_for_among_outliers(family, rng):
    X, y, offset = exposed(family, 1500, rng)
    X[:100, 1] = -99
    fit = regression(family).fit(X, y, offset=offset)
    values, errors = line(fit)
    assert np.all(np.abs(values - COEF) < 4 * errors)
    assert errors.max() < 0.1
    np.testing.assert_array_equal(fit.outliers_[:100], True)
    assert fit.outliers_[100:].mean() < 0.01


def test_exposures_give_the_poisson_likelihood_and_its_predictions(rng):
    X, y, offset = exposed("poisson", 2000, rng)
    full = np.column_stack([np.ones(2000), X])
    best = optimize.root(lambda b: (y - np.exp(full @ b + offset)) @ full, COEF).x
    errors = np.sqrt(np.diag(np.linalg.inv(full.T * np.exp(full @ best + offset) @ full)))
    fit = mk.MMDRegressor("poisson").fit(X, y, offset=offset)
    np.testing.assert_allclose((line(fit)[0] - best) / errors, 0, atol=0.2)
    np.testing.assert_allclose(line(fit)[1], errors, rtol=0.1)

    means = fit.predict(X, offset=offset)
    np.testing.assert_allclose(means, fit.predict(X, offset=0) * np.exp(offset))
    assert fit.sample(X, 0, offset=offset).mean() == pytest.approx(y.mean(), rel=0.05)
    low, high = fit.predict_interval(X, offset=offset).T
    assert 0.95 < np.mean((low <= y) & (y <= high)) < 0.995
    assert fit.score(X, y, offset=offset) == pytest.approx(1 - np.var(y - means) / y.var(), 1e-3)
    spread = fit.bootstrap(X, y, offset=offset, n_resamples=8, n_jobs=1, random_state=0)
    np.testing.assert_allclose(spread.samples["coef"].mean(axis=0), fit.coef_, atol=0.03)
    for call in (lambda: fit.predict(X), lambda: fit.score(X, y), lambda: fit.bootstrap(X, y)):
        with pytest.raises(ValueError, match="had an offset"):
            call()


@pytest.mark.parametrize("family", ["poisson", "logistic"])
def test_offsets_are_routed_in_cross_validation(family, rng):
    X, y, offset = exposed(family, 300, rng)
    halves = [(np.arange(150), np.arange(150, 300))]
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(regression(family), X, y, params={"offset": offset}, cv=halves)
    fit = regression(family).fit(X[:150], y[:150], offset=offset[:150])
    assert found[0] == pytest.approx(fit.score(X[150:], y[150:], offset=offset[150:]))


@pytest.mark.parametrize("spans", [[0.5, 1], [0.25, 1, 2], np.linspace(1, 24, 500)])
def test_rates_with_their_exposures_as_weights_are_refused(spans, rng):
    X, exposure = rng.normal(size=(500, 1)), rng.choice(spans, 500)
    y = rng.poisson(exposure * np.exp(0.4 * X[:, 0] - 0.5))
    with pytest.raises(ValueError, match=r"offset=np\.log"):
        mk.MMDRegressor("poisson").fit(X, y / exposure, sample_weight=exposure)
    assert mk.MMDRegressor("poisson").fit(X, y, sample_weight=exposure).coef_[0] > 0


@every_family
def test_a_fit_without_an_intercept(family, rng):
    X, y, offset = exposed(family, 800, rng, COEF * [0, 1, 1])
    X, offset = X + 1, offset - COEF[1:].sum()
    fit = regression(family, fit_intercept=False).fit(X, y, offset=offset)
    free = regression(family).fit(X, y, offset=offset)
    assert (fit.intercept_, fit.intercept_stderr_, fit.cov_params()[0, 0] > 0) == (0, 0, True)
    assert list(fit.summary().to_frame().index).count("intercept") == 0
    assert np.all(np.abs(fit.coef_ - COEF[1:]) < 4 * fit.coef_stderr_)
    assert fit.coef_stderr_.sum() < free.coef_stderr_.sum()
    assert np.ptp(fit.confidence_band([[0, 0]], offset=0)) == 0

    ones = np.column_stack([np.ones(800), X])
    own = regression(family, fit_intercept=False).fit(ones, y, offset=offset)
    np.testing.assert_allclose((own.coef_ - line(free)[0]) / own.coef_stderr_, 0, atol=0.1)


def clustered(full, residuals, slopes, groups):
    influence = np.linalg.solve(full.T * slopes @ full, full.T) * residuals
    sums = influence @ np.eye(groups.max() + 1)[groups]
    return np.linalg.norm(sums, axis=1)


@pytest.mark.parametrize(
    ("family", "options"), [("gaussian", {}), ("gaussian", {"refine": False}), ("logistic", {})]
)
def test_clusters_widen_errors_between_them_and_may_narrow_those_within(family, options, rng):
    groups = np.arange(2400) // 12
    X = np.column_stack([rng.normal(size=200)[groups], np.arange(2400) % 2])
    y = 0.3 * X[:, 0] + 3 * rng.normal(size=200)[groups] + rng.normal(size=2400)
    y = y > 0 if family == "logistic" else y
    fit, full = regression(family, **options).fit(X, y, groups=groups), np.c_[np.ones(2400), X]
    mean, slopes = full @ line(fit)[0], 1
    if family == "logistic":
        mean, slopes = special.expit(mean), special.expit(mean) * special.expit(-mean)
    np.testing.assert_allclose(line(fit)[1], clustered(full, y - mean, slopes, groups), rtol=0.35)


def test_a_level_in_one_cluster_keeps_the_models_own_noise(rng):
    groups = np.arange(800) // 4
    X = np.column_stack([rng.normal(size=800), groups == 0])
    fit = mk.MMDRegressor().fit(X, rng.normal(size=800), groups=groups)
    assert fit.coef_stderr_[1] == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "logistic"])
def test_counts_repeat_rows_and_weights_are_relative(family, rng):
    X, y = regression_data(family, 200, rng)
    counts, weights = rng.integers(1, 4, 200), rng.integers(2000, 9000, 200)
    repeated = line(regression(family).fit(X.repeat(counts, axis=0), y.repeat(counts)))
    np.testing.assert_allclose(line(regression(family).fit(X, y, counts=counts)), repeated, 1e-6)
    ratios = line(regression(family).fit(X, y, sample_weight=weights))[1]
    ratios /= line(regression(family).fit(X, y))[1]
    np.testing.assert_allclose(ratios, np.sqrt(np.mean(weights**2)) / weights.mean(), rtol=0.25)
