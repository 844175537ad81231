import numpy as np
import pytest
from scipy import stats

import mmdkit as mk
from bench.accuracy._noisy import LAWS, MIX_MEANS, MIX_SDS, MIX_WEIGHTS, mix
from mmdkit.exceptions import IdentificationWarning
from tests.reference import latent as reference

Mixture = mk.DeconvolutionMixture


def assert_recovers_mix(fit):
    assert fit.converged_
    assert fit.n_components_ == 3
    assert (abs(fit.weights_ - MIX_WEIGHTS) < 4 * fit.weights_stderr_).all()
    assert (abs(fit.means_.ravel() - MIX_MEANS) < 4 * fit.means_stderr_.ravel()).all()
    assert (abs(fit.covariances_.ravel() - MIX_SDS**2) < 4 * fit.covariances_stderr_.ravel()).all()
    assert fit.means_stderr_.max() < 0.2


@pytest.mark.parametrize("pairing", ["paired", "pooled"])
@pytest.mark.parametrize("law", ["gaussian", "laplace", "t"])
def test_both_solvers_recover_the_mixture_and_agree(law, pairing):
    X, err = mix(0, law)
    exact, sgd = (
        Mixture(
            noise=LAWS[law][0], noise_pairing=pairing, solver=solver, refine=False, random_state=0
        ).fit(X, err=err)
        for solver in ("exact", "sgd")
    )
    assert_recovers_mix(exact)
    assert_recovers_mix(sgd)
    assert_recovers_mix(Mixture(noise=LAWS[law][0], noise_pairing=pairing).fit(X, err=err))
    assert (abs(sgd.means_ - exact.means_) < 0.5 * exact.means_stderr_).all()
    assert (abs(sgd.covariances_ - exact.covariances_) < 0.5 * exact.covariances_stderr_).all()


@pytest.mark.parametrize("law", ["uniform", "skewed"])
def test_sgd_takes_over_where_there_is_no_closed_form(law):
    X, err = mix(0, law)
    assert_recovers_mix(Mixture(noise=LAWS[law][0]).fit(X, err=err))
    fit = Mixture(noise=LAWS[law][0], refine=False, random_state=0).fit(X, err=err)
    assert fit.solver_ == "sgd"
    assert_recovers_mix(fit)
    with pytest.raises(ValueError, match="no closed form"):
        Mixture(noise=LAWS[law][0], solver="exact", refine=False).fit(X, err=err)


@pytest.mark.parametrize(
    "law",
    [
        stats.cauchy(scale=0.3),
        stats.expon(scale=1),
        stats.norm(100, 0.5),
        lambda rng, shape: rng.logistic(0, 0.4, shape),
    ],
)
def test_laws_that_are_used_as_they_are(law, rng):
    errors = law(rng, 2000) if not hasattr(law, "rvs") else law.rvs(2000, rng)
    X = rng.choice([-2, 2], 2000) + rng.normal(0, 0.5, 2000) + errors
    fit = Mixture(noise=law, random_state=0).fit(X[:, None])
    assert fit.means_.ravel() == pytest.approx([-2, 2], abs=0.12)
    assert fit.covariances_.ravel() == pytest.approx([0.25, 0.25], abs=0.15)


def test_a_kernel_without_a_closed_form(rng):
    X = rng.choice([-2, 2], (500, 1)) + rng.normal(0, 0.7, (500, 1))
    kernel = mk.kernels.Laplace(1.0)
    fit = Mixture(2, kernel=kernel, random_state=0).fit(X, err=0.5)
    assert (fit.kernel_, fit.solver_) == (kernel, "sgd")
    assert fit.means_.ravel() == pytest.approx([-2, 2], abs=0.15)


def test_junk_is_ignored_and_flagged():
    X, err = mix(0, junk=0.03)
    fit = Mixture().fit(X, err=err)
    assert_recovers_mix(fit)
    assert fit.inlier_fraction_ == pytest.approx(0.975, abs=0.015)
    assert fit.outliers_[abs(X[:, 0]) > 12].all()
    assert fit.outliers_[60:].mean() < 0.005


def test_a_fixed_size_is_not_spent_on_a_clump_of_outliers(rng):
    X, err = mix(1)
    X[:60] = rng.normal(15, 0.3, (60, 1))
    assert_recovers_mix(Mixture(3).fit(X, err=err))


def test_error_bars_that_follow_the_value(rng):
    true = rng.choice([-2, 2], 8000) + rng.normal(0, 0.5, 8000)
    err = 0.5 * np.exp(0.3 * true)
    fit = Mixture().fit((true + err * rng.normal(size=8000))[:, None], err=err)
    assert fit.noise_pairing_ == "trend"
    assert fit.means_.ravel() == pytest.approx([-2, 2], abs=0.05)
    assert fit.covariances_.ravel() == pytest.approx([0.25, 0.25], abs=0.1)


def test_five_dimensions_with_correlated_errors(rng):
    means, covariances = 4 * np.eye(5)[[2, 0]], stats.wishart(10, np.eye(5) / 20).rvs(2, rng)
    err_cov, labels = stats.wishart(6, np.eye(5) / 15).rvs(3000, rng), rng.integers(2, size=3000)
    roots = np.linalg.cholesky(covariances[labels] + err_cov)
    fit = Mixture().fit(
        means[labels] + (roots @ rng.normal(size=(3000, 5, 1)))[..., 0], err_cov=err_cov
    )
    assert fit.means_ == pytest.approx(means, abs=0.1)
    assert fit.covariances_ == pytest.approx(covariances, abs=0.15)


@pytest.mark.parametrize(
    ("weights", "means", "sds", "err"),
    [
        ([0.7, 0.3], [0, 1e9], [1, 1], 0.5),
        ([0.5, 0.5], [0, 1e9], [1, 1], 0.5),
        ([0.7, 0.3], [0, 1], [3, 0.02], 0.01),
        ([0.96, 0.04], [0, 10], [1, 1], 0.5),
        ([0.7, 0.3], [0, 0.5], [1, 5], 0.3),
    ],
)
def test_structure_at_very_different_scales(weights, means, sds, err, rng):
    labels = rng.choice(2, 3000, p=weights)
    X = rng.normal(np.array(means)[labels], np.hypot(sds, err)[labels])[:, None]
    fit = Mixture().fit(X, err=err)
    assert fit.weights_ == pytest.approx(weights, abs=0.04)
    assert np.sqrt(fit.covariances_.ravel()) == pytest.approx(sds, rel=0.2)


@pytest.mark.parametrize("n_components", [3, "auto"])
def test_point_masses(n_components):
    fit = Mixture(n_components).fit(np.repeat([7, 14, 30], 20)[:, None])
    assert fit.means_.ravel() == pytest.approx([7, 14, 30], abs=1e-6)
    assert fit.covariances_.max() < 1e-6
    assert np.isfinite(fit.score_samples([[7.0], [10.0]])).all()


def test_rounding_is_not_taken_for_structure(rng):
    fit = Mixture().fit(np.round(rng.normal(0, 2, (2000, 1))))
    assert fit.covariances_.ravel() == pytest.approx([4 + 1 / 12], rel=0.1)


def test_noise_that_swamps_the_signal_is_reported(rng):
    with pytest.warns(IdentificationWarning, match="swamps"):
        fit = Mixture().fit(rng.normal(size=(500, 1)), err=1.0)
    assert "swamps" in fit.summary()


@pytest.mark.parametrize("law", LAWS)
def test_denoise_matches_a_sum_over_a_grid(law):
    X, err = mix(0, law, n=1000)
    fit = Mixture(3, noise=LAWS[law][0], random_state=0).fit(X, err=err)
    parameters = fit.weights_, fit.means_.ravel(), fit.covariances_.ravel()
    expected = reference.posterior(X[:60, 0], err[:60], LAWS[law][1], *parameters)
    # An outlier's true value is its measurement.
    (mean, sd), outlier, x = expected, fit.outlier_score_[:60], X[:60, 0]
    variance = (1 - outlier) * (sd**2 + outlier * (x - mean) ** 2) + outlier * err[:60] ** 2
    expected = mean + outlier * (x - mean), np.sqrt(variance)
    found = np.squeeze(fit.denoise(X[:60], err=err[:60]))
    assert found == pytest.approx(np.array(expected), abs=1e-6 if law == "gaussian" else 0.01)


@pytest.fixture(scope="module")
def fitted():
    X, err = mix(0)
    return Mixture(3, random_state=0).fit(X, err=err), X, err


def test_denoise_leaves_exact_rows_and_outliers_alone(fitted):
    means, sds = fitted[0].denoise([[0.3], [1e4], [12.0]], err=[0.0, 1.0, 0.6])
    assert means.ravel() == pytest.approx([0.3, 1e4, 12.0])
    assert sds.ravel() == pytest.approx([0, 1, 0.6], abs=1e-4)


def test_density_samples_and_band_describe_the_same_law(fitted):
    fit, grid = fitted[0], np.linspace(-7, 7, 141)[:, None]
    components = stats.norm(fit.means_.ravel(), np.sqrt(fit.covariances_.ravel()))
    density = np.exp(fit.score_samples(grid))
    assert density == pytest.approx(components.pdf(grid) @ fit.weights_, rel=1e-9)
    cdf = lambda x: components.cdf(x[:, None]) @ fit.weights_  # noqa: E731
    assert stats.kstest(fit.sample(20_000)[:, 0], cdf).pvalue > 1e-3
    low, high = fit.confidence_band(grid).T
    truth = stats.norm.pdf(grid, MIX_MEANS, MIX_SDS) @ MIX_WEIGHTS
    assert np.mean((low <= truth) & (truth <= high)) > 0.9
    assert 0.02 < (high - low).max() < 0.2


def test_score_prefers_the_right_size_and_needs_error_bars(fitted):
    fit, X, err = fitted
    held_out, held_err = mix(1, junk=0.03)
    assert fit.score(held_out, err=held_err) > Mixture(2).fit(X, err=err).score(
        held_out, err=held_err
    )
    with pytest.raises(ValueError, match="had error bars"):
        fit.score(X)


def test_goodness_of_fit_is_calibrated():
    pvalues = []
    for seed in range(12):
        X, err = mix(seed, n=300)
        test = Mixture(3).fit(X, err=err).goodness_of_fit
        pvalues.append(test(X, err=err, n_resamples=4, n_jobs=1, random_state=seed).pvalue)
    assert np.mean(pvalues) == pytest.approx(0.6, abs=0.2)  # uniform on 0.2, 0.4, … 1


def test_goodness_of_fit_rejects_too_few_components(fitted):
    _, X, err = fitted
    options = {"err": err, "n_resamples": 19, "n_jobs": 1, "random_state": 0}
    assert Mixture(2).fit(X, err=err).goodness_of_fit(X, **options).pvalue == 0.05


def test_bootstrap_agrees_with_the_sandwich(fitted):
    fit, X, err = fitted
    resampled = fit.bootstrap(X, err=err, n_resamples=40, n_jobs=1, random_state=0)
    assert resampled.stderr["means"] == pytest.approx(fit.means_stderr_, rel=0.4)


@pytest.mark.parametrize("shape", [(50,), (50, 1), (50, 1, 1)])
def test_error_bars_in_the_place_of_y_are_refused(shape, rng):
    with pytest.raises(ValueError, match="looks like error bars"):
        Mixture().fit(rng.normal(size=(50, 1)), rng.uniform(0.1, 1, shape))


def test_a_named_law_without_error_bars_is_refused(rng):
    with pytest.raises(ValueError, match="needs error bars"):
        Mixture(noise="laplace").fit(rng.normal(size=(50, 1)))
