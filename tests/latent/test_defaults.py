"""Default fits of lines and densities, on the kinds of data that mislead simpler rules."""

import numpy as np
import pytest

import mmdkit as mk
from bench.accuracy import density_band
from bench.accuracy._noisy import mix
from bench.accuracy.trends import following
from mmdkit.exceptions import IdentificationWarning
from tests.incomplete.cases import assert_recovered

Line, Mixture = mk.ErrorsInVariablesRegressor, mk.DeconvolutionMixture
PEARSON = {
    "X": np.array([[0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4]]).T,
    "y": [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5],
    "x_err": np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5,
    "y_err": np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5,
}


@pytest.mark.parametrize("place", [-99, 23])
def test_a_far_group_decides_no_slope(place, rng):
    x = rng.normal(size=600)
    X, y = (x + rng.normal(0, 0.7, 600))[:, None], 0.3 * x + rng.normal(0, 0.6, 600)
    X[:60], y[:60] = place, y[:60] + max(place, 0)
    fit = Line().fit(X, y, x_err=0.7)
    assert_recovered(fit, 0.06, coef=0.3)
    assert fit.outliers_[:60].all()
    assert fit.inlier_fraction_ == pytest.approx(1 - fit.outlier_score_.mean())


def test_a_near_clump_cannot_buy_rows_with_scatter(rng):
    X = rng.normal(size=(1000, 3))
    y = X[:, 0] + rng.normal(size=1000)
    X[:200], y[:200] = 0.3 * X[:200] + [4, 0, 0], rng.normal(-3, 0.5, 200)
    assert_recovered(Line().fit(rng.normal(X, 0.3), y, x_err=0.3), 0.06, coef=[1, 0, 0])


def test_scatter_that_grows_with_a_noisy_covariate(rng):
    x = rng.normal(size=3000)
    y = 2 * x + rng.normal(0, np.exp(0.5 * x))
    fit = Line().fit(rng.normal(x, 0.2)[:, None], y, x_err=0.2)
    assert_recovered(fit, 0.05, coef=2, scatter=np.exp(0.25))
    assert fit.scatter_coef_ == pytest.approx([0.5], abs=0.06)
    narrow, wide = np.diff(fit.predict_interval([[-1], [1]]))[:, 0]
    assert wide / narrow == pytest.approx(np.e, rel=0.15)
    assert not Line(scatter="constant").fit(x[:, None], y).scatter_coef_.any()


@pytest.mark.filterwarnings("ignore::mmdkit.exceptions.InlierFractionWarning")
def test_intervals_cover_under_proportional_scatter():
    covered = []
    for rng in map(np.random.default_rng, range(20)):
        x = 10 ** rng.uniform(0, 2, 60)
        low, high = Line().fit(x[:, None], x * rng.normal(1, 0.07, 60)).conf_int()["coef"][0]
        covered.append(low < 1 < high < low + 0.2)
    assert sum(covered) >= 16


def test_yorks_line():
    fit = Line(scatter=0).fit(**PEARSON)
    assert abs(fit.coef_[0] + 0.4805) < 0.5 * fit.coef_stderr_[0] < 0.04
    assert abs(fit.intercept_ - 5.4799) < 0.5 * fit.intercept_stderr_
    assert (fit.scatter_, fit.scatter_stderr_) == (0, 0)
    assert fit.reduced_chi2_ == pytest.approx(1.483, abs=0.02)


def test_no_scatter_needs_error_bars_and_a_line_needs_three_rows():
    with pytest.raises(ValueError, match="scatter=0"):
        Line(scatter=0).fit(PEARSON["X"], PEARSON["y"])
    fit = Line().fit([[0], [1], [2]], [0.1, 0.9, 2.1], y_err=0.2)
    assert fit.coef_ == pytest.approx([1], abs=1e-3)


@pytest.mark.parametrize("refine", [True, False])
def test_a_line_through_the_origin(refine, rng):
    X = rng.normal([3, 1], 1, (800, 2))
    y = X @ [2, -1] + rng.normal(0, 0.5, 800) + 30 * (np.arange(800) < 40)
    X[:, 0] += rng.normal(0, 0.5, 800)
    fit = Line(fit_intercept=False, refine=refine).fit(X, y, x_err=[[0.5, 0]])
    assert_recovered(fit, 0.06, coef=[2, -1])
    assert fit.intercept_ == fit.intercept_stderr_ == fit.predict([[0, 0]])[0] == 0


def test_a_column_of_ones_takes_the_intercept_over():
    X, x_err = np.hstack([PEARSON["X"], np.ones((10, 1))]), np.outer(PEARSON["x_err"], [1, 0])
    fit, expected = (
        Line(fit_intercept=False).fit(**PEARSON | {"X": X, "x_err": x_err}),
        Line().fit(**PEARSON),
    )
    assert fit.coef_ == pytest.approx([*expected.coef_, expected.intercept_], rel=1e-4)
    assert fit.predict(X) == pytest.approx(expected.predict(X[:, :1]), rel=1e-4)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (Line(), "intercept"),
        (Line(refine=False), "intercept"),
        (Mixture(1), "means"),
        (mk.MMDEstimator(mk.models.Laplace()), "loc"),
    ],
)
def test_copies_within_clusters_add_no_precision(estimator, name, rng):
    X, copies = rng.laplace(size=(150, 1)), np.repeat(np.arange(150), 6)
    y = X[:, 0] + rng.normal(size=150) if isinstance(estimator, Line) else None
    width = np.ptp(estimator.set_params(contamination=0).fit(X, y).conf_int()[name])
    X, y = X[copies], None if y is None else y[copies]
    assert np.ptp(estimator.fit(X, y, groups=copies).conf_int()[name]) == pytest.approx(
        width, rel=0.3
    )
    spread = estimator.bootstrap(
        X, y, groups=copies, n_resamples=20, n_jobs=1, random_state=0
    ).stderr[name]
    assert np.ravel(spread) == pytest.approx([width / 4], rel=0.5)


def test_bars_from_the_measured_value_that_are_as_large_as_the_signal():
    X, err, _ = following(0, "measured", 1.2, 0.3, n=6000)
    assert_recovered(Mixture(1).fit(X, err=err), 0.07, means=0, covariances=1)


@pytest.mark.parametrize("law", ["uniform", "Student t(3)", "log-normal"])
def test_the_band_allows_for_the_choice_of_size(law):
    covered, widths = np.mean(
        [density_band.trial(law, 2000, 0.5, seed) for seed in range(10)], axis=0
    )
    assert covered > 0.8
    assert widths < 0.7


def test_rare_large_values_are_not_pulled_in(rng):
    true = rng.normal(0, np.where(rng.random(2000) < 0.08, 4, 0.5))
    X = rng.normal(true, 0.4)[:, None]
    means = Mixture().fit(X, err=0.4).denoise(X, err=0.4)[0][:, 0]
    assert np.mean((means - true) ** 2) < 0.12
    assert means.max() > 0.9 * true.max()


def test_what_cannot_be_mended_is_said(rng):
    x = rng.normal(size=400)
    with pytest.warns(IdentificationWarning, match="larger than the data allow"):
        Line().fit(x[:, None], x + rng.normal(0, 0.1, 400), y_err=0.3)
    with pytest.warns(UserWarning, match="curved"):
        Line().fit(x[:, None], x + 0.4 * x**2 + rng.normal(0, 0.7, 400), y_err=0.3)
    with pytest.warns(IdentificationWarning, match="column 0 in component 0 scatter by only"):
        fit = Mixture(2).fit(np.append(x + 9, rng.normal(0, 0.3, 400))[:, None], err=0.45)
    assert "0 collapsed" in str(fit.summary())


def test_goodness_of_fit_is_calibrated_and_has_power():
    def pvalue(seed, draw):
        rng = np.random.default_rng(seed)
        X = draw(rng) + rng.normal(0, 0.3, (300, 1))
        fit = Mixture(1, contamination=0).fit(X, err=0.3)
        return fit.goodness_of_fit(X, err=0.3, n_resamples=9, n_jobs=1, random_state=seed).pvalue

    null = [pvalue(seed, lambda rng: rng.normal(size=(300, 1))) for seed in range(16)]
    assert 0.35 < np.mean(null) < 0.75
    assert {pvalue(seed, lambda rng: rng.exponential(size=(300, 1))) for seed in range(3)} == {0.1}


def test_diffuse_junk_is_no_trend_in_the_scatter(rng):
    """So many rows leave no gap between the junk and the rest."""
    true = rng.normal(size=(12_000, 2))
    X, y = rng.normal(true, 0.2), rng.normal(true @ [-0.5, 0.1], 0.3)
    X[:1800], y[:1800] = rng.uniform(-30, 30, (1800, 2)), rng.uniform(-18, 18, 1800)
    fit = mk.ErrorsInVariablesRegressor().fit(X, y, x_err=0.2)
    assert fit.coef_ == pytest.approx([-0.5, 0.1], abs=0.012)
    assert fit.scatter_ == pytest.approx(0.3, abs=0.02)
    assert fit.outliers_[:1800].mean() > 0.97


@pytest.mark.parametrize("follows", ["true", "measured"])
def test_junk_that_earns_a_component_does_not_hide_a_trend_in_the_bars(follows, rng):
    true = rng.normal(size=(4000, 2))
    X = rng.normal(true, np.exp(0.25 * true))
    err = np.exp(0.25 * np.clip(true if follows == "true" else X, -6, 6))
    X[:800] = rng.uniform(-100, 100, (800, 2))
    fit = Mixture().fit(X, err=err)
    assert fit.noise_pairing_ == "trend" and fit.n_components_ > 1
    assert fit.means_[fit.weights_.argmax()] == pytest.approx([0, 0], abs=0.08)
    assert fit.weights_.max() == pytest.approx(0.8, abs=0.02)


def test_a_little_diffuse_junk_stays_in_the_background():
    X, err = mix(0, n=10_000, junk=0.03)
    assert Mixture().fit(X, err=err).n_components_ == 3
