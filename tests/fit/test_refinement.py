"""The step under the Fisher kernel, the size of a mixture, trends, and what a fit reports."""

import io

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning

import mmdkit as mk
from bench.accuracy._baselines import extreme_deconvolution
from bench.accuracy._noisy import line, mix
from bench.accuracy.sweep import KINDS, trial
from bench.accuracy.trends import following
from bench.speed.fit_grid import fit_mixture, mixture
from tests.reference import latent, sandwich

M, Mixture, Line = mk.models, mk.DeconvolutionMixture, mk.ErrorsInVariablesRegressor


@pytest.mark.parametrize("contamination", [0, "auto"])
def test_a_refined_mixture_of_clean_rows_is_maximum_likelihood(contamination):
    X, err = mix(0)
    fit, (weights, means, variances) = (
        Mixture(3, contamination=contamination).fit(X, err=err),
        extreme_deconvolution(X, err),
    )
    assert fit.refined_
    assert (abs(fit.weights_ - weights) < 0.05 * fit.weights_stderr_).all()
    assert (abs(fit.means_.ravel() - means) < 0.05 * fit.means_stderr_.ravel()).all()
    assert (
        abs(fit.covariances_.ravel() - variances) < 0.05 * fit.covariances_stderr_.ravel()
    ).all()


@pytest.mark.parametrize(
    ("truth", "law"),
    [
        (M.Gamma(2, 0.5), lambda a, r: stats.gamma(a, 0, 1 / r)),
        (M.Beta(2, 5), stats.beta),
        (M.Cauchy(3, 2), stats.cauchy),
    ],
    ids=repr,
)
def test_a_refined_law_is_maximum_likelihood(truth, law):
    X, start = truth.sample(1000, 0), list(vars(truth).values())
    best = optimize.minimize(lambda p: -law(*p).logpdf(X).sum(), start, method="Nelder-Mead").x
    fit = mk.MMDEstimator(type(truth)()).fit(X)
    expected = np.sqrt(np.diag(sandwich.covariance(lambda p: -law(*p).logpdf(X[:, 0]), best)))
    assert (abs(list(fit.params_.values()) - best) < 0.1 * expected).all()
    assert list(fit.stderr_.values()) == pytest.approx(expected, rel=0.1)


def test_the_sandwich_of_plain_convmmd_matches_its_formula():
    X, err = mix(0, n=150)
    fit = Mixture(1, kernel=mk.kernels.Gaussian(3.0), contamination=0).fit(X, err=err)

    def losses(p):
        terms = latent.row_terms(
            X, err[:, None, None] ** 2, [1], p[:1, None], p[1:, None, None], np.array([3.0])
        )
        return terms @ [1, -2]

    expected = sandwich.covariance(losses, np.append(fit.means_, fit.covariances_))
    assert np.append(fit.means_stderr_, fit.covariances_stderr_) == pytest.approx(
        np.sqrt(np.diag(expected)), rel=0.01
    )


def test_a_refined_line_has_the_sandwich_where_the_model_is_too_hopeful(rng):
    x = rng.normal(size=3000)
    y = x + rng.normal(size=3000) * (0.5 + abs(x))
    fit = Line(contamination=0).fit(x[:, None], y)
    expected = sandwich.covariance(
        lambda p: (y - p[0] - p[1] * x) ** 2, np.append(fit.intercept_, fit.coef_)
    )
    assert fit.coef_stderr_[0] == pytest.approx(np.sqrt(expected[1, 1]), rel=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"refine": False},
        {"kernel": mk.kernels.Gaussian(1.0)},
        {"solver": "sgd"},
        {"noise": mk.noise.Empirical([-1, 0, 1])},
    ],
)
def test_what_stops_at_convmmd(options):
    X, err = mix(0, n=300)
    assert not Mixture(3, random_state=0, **options).fit(X, err=err).refined_


def test_near_outliers_cost_a_refined_line_no_more_than_a_plain_one():
    refined, plain = (
        [line(seed, "near").fit(refine=refine).intercept_ - 1 for seed in range(5)]
        for refine in (True, False)
    )
    assert np.linalg.norm(refined) < np.linalg.norm(plain)


@pytest.mark.parametrize("n", [20, 60, 1000, 200_000])
def test_one_gaussian_gets_one_component(n, rng):
    assert Mixture().fit(rng.normal(0, 1.1, (n, 1)), err=0.3).n_components_ == 1


@pytest.mark.parametrize(("d", "correlated"), [(2, False), (6, True)])
def test_the_size_may_go_past_thirty(d, correlated):
    count = 40 if d == 2 else 8
    fit = fit_mixture(*mixture(8000, d, count, False, correlated), "auto", correlated)()
    assert (fit.n_components_, fit.converged_) == (count, True)
    assert fit.means_stderr_.max() < 0.3


@pytest.mark.parametrize(
    ("kind", "size", "slope"),
    [("true", 0.3, -0.3), ("true", 1.2, 0.5), ("measured", 0.3, -0.3), ("measured", 0.8, 0.3)],
)
def test_error_bars_that_follow_the_value_leave_no_bias(kind, size, slope):
    X, err, y = following(0, kind, size, slope, n=8000)
    fit, density = Line().fit(X, y, x_err=err, y_err=0.5), Mixture().fit(X, err=err)
    assert (fit.noise_pairing_, fit.solver_, density.noise_pairing_) == ("trend", "exact", "trend")
    assert [fit.intercept_, fit.coef_[0]] == pytest.approx([1, 2], abs=0.07 * size**0.5)
    assert np.append(density.means_, density.covariances_) == pytest.approx([0, 1], abs=0.07)
    assert max(fit.intercept_stderr_, fit.coef_stderr_[0]) < 0.04


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_relative_error_bars_over_three_decades(measured, seed):
    rng = np.random.default_rng(seed)
    true = np.outer(10 ** rng.uniform(0, 3, 40), [1, 1.05])
    values = true * rng.normal(1, 0.05, true.shape)
    bars = 0.05 * (values if measured else true)
    fit = Line().fit(values[:, :1], values[:, 1], x_err=bars[:, 0], y_err=bars[:, 1])
    assert fit.coef_[0] == pytest.approx(1.05, abs=0.045)
    assert 0.011 < fit.coef_stderr_[0] < 0.025  # the ratios' mean has an error of 0.012


@pytest.mark.parametrize("huge", [100, 1e6])
def test_a_huge_error_bar_marks_a_gap_and_no_trend(huge, rng):
    X, err = (
        rng.multivariate_normal([5, 3], [[1.1, 0.6], [0.6, 1.1]], 1000),
        np.full((1000, 2), 0.3),
    )
    X[:650, 1], err[:650, 1] = 0, huge
    fit = Mixture().fit(X, err=err)
    assert fit.noise_pairing_ == "paired"
    assert fit.means_[0] == pytest.approx([5, 3], abs=0.15)


def test_a_small_meta_analysis_keeps_its_far_studies():
    """Normand's (1999) nine trials, for which restricted maximum likelihood gives −15.1 ± 8.9."""
    X = np.array([[-20, -2, -55, -71, -4, 1, 11, -10, 7]]).T
    err = np.sqrt([40.5, 2.08, 15.7, 150.2, 17.3, 1.17, 94.6, 6.31, 19.8])
    law, density = mk.MMDEstimator(M.Gaussian()).fit(X, err=err), Mixture(1).fit(X, err=err)
    assert [law.params_["loc"], law.stderr_["loc"]] == pytest.approx([-15.1, 8.9], rel=0.1)
    assert density.means_[0, 0] == pytest.approx(law.params_["loc"], rel=0.01)


def test_an_error_is_never_below_what_the_error_bars_imply():
    err = np.linspace(0.5, 1.5, 8)
    fit = mk.MMDEstimator(M.Gaussian()).fit(1e-3 * err[:, None], err=err)
    assert fit.stderr_["loc"] >= np.sum(err**-2.0) ** -0.5


def test_a_fit_that_runs_out_of_passes_has_not_converged(monkeypatch):
    monkeypatch.setattr("mmdkit._engine.driver.NEAR", -1.0)
    with pytest.warns(ConvergenceWarning):
        assert not line(0, n=100).fit().converged_


def test_a_search_that_meets_its_limit_has_not_converged(monkeypatch):
    monkeypatch.setattr("mmdkit._models.mixture.search.MOST_COMPONENTS", 2)
    with pytest.warns(ConvergenceWarning):
        assert not Mixture().fit(*mix(0)[:1], err=mix(0)[1]).converged_


@pytest.mark.parametrize(
    ("patience", "terminal", "verbose", "shown"),
    [
        (0, True, None, True),
        (1e9, True, None, False),
        (0, False, None, False),
        (0, True, False, False),
    ],
)
def test_a_long_fit_shows_progress_in_a_terminal(patience, terminal, verbose, shown, monkeypatch):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr("mmdkit._engine.control._PATIENCE", patience)
    line(0, n=100).fit(verbose=verbose)
    assert ("ErrorsInVariablesRegressor" in screen.getvalue()) == shown


@pytest.mark.parametrize("estimator", KINDS)
def test_a_slice_of_the_sweep(estimator):
    slow = "," in estimator and estimator != "DeconvolutionMixture, incomplete"
    count = 3 if estimator == "CurveRegressor" else 6 if slow else 20
    found = [trial(estimator, seed, largest=400) for seed in range(count)]
    clean = [one for one in found if one["outliers"] == "none"]
    assert sum(one["miss"] for one in clean) <= 1
    assert np.mean([one["covered"] for one in found]) > 0.75
