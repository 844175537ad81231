"""Mixtures and lines recover the truth from limits, gaps, asymmetric bars and selected rows."""

import numpy as np
import pytest
from scipy import optimize, stats

import mmdkit as mk
from mmdkit.exceptions import IdentificationWarning
from tests.incomplete import cases
from tests.incomplete.cases import BARS, COVARIANCE, above_zero, assert_recovered

Line, Mixture = mk.ErrorsInVariablesRegressor, mk.DeconvolutionMixture
LINE = {"coef": 2, "intercept": 1, "scatter": 0.5}
both = pytest.mark.parametrize("refine", [True, False])


def test_limits_on_exact_data_give_tobins_estimate():
    _, X, y = cases.line(n=300)
    upper, y = y < 0, np.maximum(y, 0)

    def deviance(theta):
        law = stats.norm(theta[0] + theta[1] * X[:, 0], theta[2])
        return -np.where(upper, law.logcdf(y), law.logpdf(y)).sum()

    best = optimize.minimize(deviance, [1, 2, 1], method="Nelder-Mead", tol=1e-7).x
    fit = Line(scatter="constant", contamination=0).fit(X, y, y_upper=upper)
    assert [fit.intercept_, *fit.coef_, fit.scatter_] == pytest.approx(best, abs=2e-3)


@both
def test_upper_limits_on_y(refine):
    assert_recovered(Line(refine=refine).fit(**cases.censored_line()), 0.1, **LINE)


def test_limits_on_both_axes_with_outliers():
    data = cases.censored_line()
    data["y"][:120], data["y_upper"][:120] = data["y"][:120] + 12, False
    fit = Line().fit(**data | {"X": np.minimum(data["X"], 1), "x_lower": data["X"] > 1})
    assert_recovered(fit, 0.1, **LINE)
    assert fit.outliers_[:120].mean() > 0.8 > 0.01 > fit.outliers_[120:].mean()


def test_a_limit_without_an_error_bar_bounds_the_true_value():
    data = cases.censored_line(n=200)
    nan, zero = (np.where(data["y_upper"], bar, 0.5) for bar in (np.nan, 0))
    assert Line().fit(**data | {"y_err": nan}).coef_ == Line().fit(**data | {"y_err": zero}).coef_


@both
def test_gaps_may_depend_on_the_other_column(refine):
    _, X = cases.cloud()
    X[X[:, 0] > -0.2, 1] = np.nan
    fit = Mixture(refine=refine).fit(X, err=0.4)
    assert_recovered(fit, 0.2, means=[[0, 0]], covariances=[COVARIANCE])
    assert f"{np.isnan(X).sum():,} gap(s)" in str(fit.summary())


def test_every_way_to_mark_a_gap_gives_one_fit():
    rng, X = cases.cloud(n=300)
    gaps, err = rng.random(X.shape) < 0.3, rng.uniform(0.3, 0.5, X.shape)
    filled, nan = np.where(gaps, -99, X), np.where(gaps, np.nan, X)
    expected = Mixture(1).fit(nan, err=np.where(gaps, -1, err))
    for values, given in [
        (np.ma.array(filled, mask=gaps), {"err": np.where(gaps, np.nan, err)}),
        (filled, {"err": np.where(gaps, np.inf, err)}),
        (filled, {"err": np.where(gaps, 1e12, err)}),
        (nan, {"err_cov": np.where(gaps[:, None], np.nan, err[:, None] ** 2 * np.eye(2))}),
    ]:
        fit = Mixture(1).fit(values, **given)
        assert fit.covariances_ == pytest.approx(expected.covariances_, abs=1e-3)
        assert fit.score(values, **given) == pytest.approx(expected.score(nan, err=err), abs=1e-3)


def test_relative_bars_over_many_decades_are_no_gaps(rng):
    X = 10 ** rng.uniform(-4, 6, (200, 1))
    assert "gap" not in str(Mixture(1, contamination=0).fit(X, err=0.05 * X).summary())


def test_gaps_in_a_covariate_and_in_y():
    rng, X, y = cases.line()
    X[y > 1.5] = np.nan
    y[(rng.random(len(y)) < 0.2) & np.isnan(X[:, 0])] = np.nan
    assert_recovered(Line().fit(X, y, **BARS), 0.12, coef=2, scatter=0.5)


@both
def test_a_longer_upward_bar_puts_the_true_value_above(refine, rng):
    x = rng.normal(size=2000)
    X = (x + cases.split_errors(rng, 2000, 0.2, 0.6))[:, None]
    y = 1 + 2 * x + rng.normal(0, 0.5, 2000) + cases.split_errors(rng, 2000, 0.9, 0.3)
    bars = {"x_err": 0.2, "x_err_plus": 0.6, "y_err": 0.9, "y_err_plus": 0.3}
    assert_recovered(Line(refine=refine).fit(X, y, **bars), 0.1, **LINE)
    assert_recovered(
        Mixture(refine=refine).fit(X, err=0.2, err_plus=0.6), 0.06, means=0, covariances=1
    )


@both
def test_a_selection_that_hides_half_of_a_cloud(refine):
    _, X = cases.cloud(n=2000)
    fit = Mixture(selection=above_zero, refine=refine).fit(X[above_zero(X)], err=0.4)
    assert_recovered(fit, 0.35, means=[[0, 0]], covariances=[COVARIANCE])
    assert "of the population" in str(fit.summary())


def test_a_flux_limit_with_gaps_and_outliers():
    rng, X, y = cases.line(n=1000)
    y[:40] += 15
    X[rng.random(1000) < 0.2] = np.nan
    fit = Line(selection=above_zero).fit(X[y > 0], y[y > 0], **BARS)
    assert_recovered(fit, 0.2, coef=2, intercept=1)


@pytest.mark.filterwarnings("ignore:Not identified. the unseen")  # the hidden mode's weight
def test_a_selection_that_hides_one_mode_of_x_does_not_bias_the_slope():
    slopes = []
    for rng in map(np.random.default_rng, range(16)):
        x = rng.choice([-1.0, 1.0], 2000) + rng.normal(0, 0.6, 2000)
        X, y = rng.normal(x, 0.6)[:, None], rng.normal(2 * x, 0.5 * 2**0.5)
        fit = Line(selection=above_zero).fit(X[y > 0], y[y > 0], x_err=0.6, y_err=0.5)
        slopes.append(fit.coef_[0])
    assert abs(np.mean(slopes) - 2) < 3 * stats.sem(slopes)


def test_a_tail_does_not_identify_the_population(rng):
    with pytest.warns(IdentificationWarning, match="unseen"):
        Mixture(1, selection=above_zero).fit(rng.exponential(size=(300, 1)) + 1e-9)


def test_denoising_fills_gaps_and_limits_with_their_conditional_moments():
    fit = Mixture(1, contamination=0).fit(cases.cloud()[1], err=0.4)
    (mean,), (cov,) = fit.means_, fit.covariances_
    X, upper = np.array([[1.0, np.nan], [np.nan, -0.5]]), np.array([[0, 0], [0, 1]])
    means, sds = fit.denoise(X, err=[[0.4, 0]], upper=upper)
    gain = cov[0, 1] / (cov[0, 0] + 0.16)
    assert means[0, 1] == pytest.approx(mean[1] + gain * (1 - mean[0]))
    assert sds[0, 1] ** 2 == pytest.approx(cov[1, 1] - gain * cov[0, 1])
    tail = stats.truncnorm(-np.inf, (-0.5 - mean[1]) / cov[1, 1] ** 0.5, mean[1], cov[1, 1] ** 0.5)
    assert (means[1, 1], sds[1, 1]) == pytest.approx((tail.mean(), tail.std()))
    expected = [
        stats.norm(mean[0], (cov[0, 0] + 0.16) ** 0.5).logpdf(1),
        stats.norm(mean[1], cov[1, 1] ** 0.5).logcdf(-0.5),
    ]
    assert fit.score_samples(X, err=[[0.4, 0]], upper=upper) == pytest.approx(expected)


def test_only_measured_responses_give_degrees_of_freedom():
    _, X, y = cases.line(n=200)
    y[4:] = np.nan
    fit = Line().fit(X, y, **BARS)
    low, high = fit.conf_int()["coef"][0]
    assert (high - low) / 2 == pytest.approx(stats.t(2).ppf(0.975) * fit.coef_stderr_[0])


@pytest.mark.parametrize("cut", ["limits", "selection"])
def test_error_bars_from_the_measured_value_beside_a_cut(cut, rng):
    true, factors = rng.normal(size=(6000, 1)), 0.5 * rng.lognormal(0, 0.25, (6000, 1))
    X = rng.normal(true, factors * np.exp(0.25 * true))
    seen, X = X[:, 0] > -0.5, np.maximum(X, -0.5)
    err = factors * np.exp(0.25 * X)
    if cut == "limits":
        fit = Mixture().fit(X, err=err, upper=~seen[:, None])
    else:
        fit = Mixture(selection=lambda X: X[:, 0] > -0.5).fit(X[seen], err=err[seen])
    assert fit.noise_pairing_ == "trend"
    assert_recovered(fit, 0.1, means=0, covariances=1)


@pytest.mark.parametrize("cut", ["limits", "selection"])
def test_a_cut_does_not_pass_for_a_trend_in_the_bars(cut, rng):
    err = 0.7 * rng.lognormal(0, 0.4, (6000, 1))
    X = rng.normal(rng.normal(size=(6000, 1)), err)
    if cut == "limits":
        fit = Mixture().fit(np.maximum(X, 0), err=err, upper=X < 0)
    else:
        fit = Mixture(selection=above_zero).fit(X[X > 0][:, None], err=err[X > 0])
    assert fit.noise_pairing_ == "paired"


@pytest.mark.parametrize("side", ["upper", "lower"])
@pytest.mark.parametrize(("follows", "wobble"), [("true", 0), ("true", 0.25), ("measured", 0.25)])
def test_large_bars_that_follow_the_value_beyond_a_limit(follows, wobble, side, rng):
    true, sizes = rng.normal(size=(8000, 1)), 0.8 * rng.lognormal(0, wobble, (8000, 1))
    X, y = rng.normal(true, sizes * np.exp(0.22 * true)), rng.normal(2 * true[:, 0], 0.7)
    limits = X < 0 if side == "upper" else X > 0
    X[limits] = 0
    err = sizes * np.exp(0.22 * (true if follows == "true" else X))
    law = Mixture(1).fit(X, err=err, **{side: limits})
    assert law.means_[0, 0] == pytest.approx(0, abs=0.06)
    assert law.covariances_[0, 0, 0] == pytest.approx(1, abs=0.15)
    line = Line(1).fit(X, y, x_err=err, y_err=0.5, **{f"x_{side}": limits})
    assert line.coef_[0] == pytest.approx(2, abs=0.12)


def test_an_assumed_bar_on_the_limits_is_no_measurement(rng):
    true = rng.normal(size=(3000, 1))
    X, err = rng.normal(true, 0.5), np.full((3000, 1), 0.5) * rng.lognormal(0, 0.05, (3000, 1))
    upper = X < 0
    X[upper], err[upper] = 0, 0.4
    assert Mixture(1).fit(X, err=err, upper=upper).noise_pairing_ == "paired"
