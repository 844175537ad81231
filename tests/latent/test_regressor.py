from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmdkit as mk
from bench.accuracy._noisy import LINES, line
from mmdkit.exceptions import IdentificationWarning

Regressor = mk.ErrorsInVariablesRegressor


def estimates(fit):
    return np.r_[fit.intercept_, fit.coef_, fit.scatter_]


def errors(fit):
    return np.r_[fit.intercept_stderr_, fit.coef_stderr_, fit.scatter_stderr_]


def assert_recovers(fit, truth, largest_error=0.15):
    assert fit.converged_
    assert (abs(estimates(fit) - np.hstack(truth)) < 3.5 * errors(fit)).all()
    assert errors(fit).max() < largest_error


def assert_solvers_agree(data, **options):
    exact, sgd = (
        data.fit(solver=solver, refine=False, random_state=0, **options)
        for solver in ("exact", "sgd")
    )
    assert_recovers(exact, list(data.truth.values()))
    assert_recovers(sgd, list(data.truth.values()))
    assert_recovers(data.fit(**options), list(data.truth.values()))
    assert (abs(estimates(sgd) - estimates(exact)) < 0.7 * errors(exact))[:-1].all()
    assert abs(sgd.scatter_ - exact.scatter_) < errors(exact)[-1]
    return exact


@pytest.mark.parametrize("variant", LINES)
def test_both_solvers_recover_the_line_and_agree(variant):
    fit = assert_solvers_agree(line(0, variant))
    assert fit.noise_pairing_ == ("trend" if "trend" in variant else "paired")


@pytest.mark.parametrize("law", ["gaussian", "laplace", "t"])
@pytest.mark.parametrize("pairing", ["paired", "pooled"])
def test_every_closed_form_law_and_pairing(law, pairing):
    assert_solvers_agree(line(1, law=law), noise_pairing=pairing)


@pytest.mark.parametrize("law", ["uniform", "skewed"])
def test_laws_without_a_closed_form(law):
    assert_recovers(line(0, law=law).fit(random_state=0), [1, 2, 0.5])


@pytest.mark.parametrize("variant", ["trend", "trend-measured"])
def test_a_trend_leaves_no_bias_where_pairing_does(variant):
    data = line(0, variant, n=30_000)
    assert estimates(data.fit()) == pytest.approx([1, 2, 0.5], abs=0.025)
    paired = data.fit(noise_pairing="paired")
    assert abs(paired.intercept_ - 1) > 3 * paired.intercept_stderr_


def test_relative_errors(rng):
    true = rng.lognormal(size=1000)
    x, y = true * rng.normal(1, 0.15, 1000), 2 * true * rng.normal(1, 0.1, 1000)
    assert_recovers(Regressor().fit(x[:, None], y, x_err=0.15 * x, y_err=0.1 * y), [0, 2, 0], 0.04)


def test_counts_with_their_own_square_roots_as_error_bars(rng):
    rate = rng.uniform(10, 100, 4000)
    counts = rng.poisson(rate)
    fit = Regressor().fit(rate[:, None], counts, y_err=np.sqrt(counts))
    assert fit.predict([[55.0]]) == pytest.approx(55, abs=0.35)  # weighting by them gives 54


def test_very_unequal_error_bars_are_used_in_full(rng):
    x, err = rng.normal(size=500), 10 ** rng.uniform(-2, 1, 500)
    fit = Regressor().fit(x[:, None], x + err * rng.normal(size=500), y_err=err)
    assert fit.noise_pairing_ == "paired"
    assert_recovers(fit, [0, 1, 0], largest_error=0.015)


def test_leverage_outliers_are_flagged():
    fit = line(0, "leverage").fit()
    assert fit.inlier_fraction_ == pytest.approx(0.9, abs=0.03)
    assert fit.outliers_[:100].all()
    assert fit.outliers_[100:].mean() < 0.01


@pytest.mark.parametrize("x_err", [0.3, None])
def test_absurd_values_are_outliers(x_err, rng):
    x = rng.normal(size=500)
    y = 1 + 2 * x + rng.normal(0, 0.5, 500)
    x += (x_err or 0) * rng.normal(size=500)
    x[0], y[1] = 1e300, -1e300
    assert_recovers(Regressor().fit(x[:, None], y, x_err=x_err), [1, 2, 0.5])


def test_a_slope_that_only_distant_clusters_show(rng):
    true = 50.0 * (rng.random(1000) < 0.3) + rng.normal(0, 0.2, 1000)
    fit = Regressor().fit(
        (true + rng.normal(size=1000))[:, None], rng.normal(2 * true, 0.2), x_err=1
    )
    assert fit.coef_ == pytest.approx([2], abs=0.01)


def test_several_covariates_and_a_rare_dummy(rng):
    true = np.c_[rng.normal(size=(2000, 3)) @ (np.eye(3) + 0.3), np.arange(2000) < 5]
    x_err = np.array([[0.5, 0.3, 0, 0]])
    y = true @ [1, -2, 0.5, 20] + rng.normal(size=2000)
    fit = Regressor().fit(true + x_err * rng.normal(size=true.shape), y, x_err=x_err)
    assert_recovers(fit, [0, 1, -2, 0.5, 20, 1], largest_error=1.5)


def test_tully_fisher():
    table = mk.datasets.load_tully_fisher()
    fit = Regressor().fit(table.X, table.y, x_err=table.x_err, y_err=table.y_err)
    assert fit.coef_ == pytest.approx([-9.4], abs=0.15)


@settings(max_examples=10)
@given(
    scales=st.lists(st.sampled_from([1e-9, 1e-3, 1.0, 7.0, 1e14]), min_size=3, max_size=3),
    shifts=st.lists(st.sampled_from([0.0, -30.0, 1e6]), min_size=3, max_size=3),
    variant=st.sampled_from(["dummy", "trend", "leverage"]),
)
def test_units_and_origins_only_transform_the_answer(scales, shifts, variant):
    data = line(0, variant, n=300)
    p = data.X.shape[1]
    x_scale, x_shift = np.array(scales[:p]), np.array(shifts[:p])
    bars = {
        "x_err": data.bars["x_err"].reshape(-1, p) * x_scale,
        "y_err": data.bars["y_err"] * scales[2],
    }
    moved = replace(
        data, X=(data.X + x_shift) * x_scale, y=(data.y + shifts[2]) * scales[2], bars=bars
    )
    before, after = data.fit(), moved.fit()
    assert after.coef_ * x_scale / scales[2] == pytest.approx(before.coef_, rel=1e-5)
    assert after.coef_stderr_ * x_scale / scales[2] == pytest.approx(before.coef_stderr_, rel=1e-3)
    assert after.scatter_ / scales[2] == pytest.approx(before.scatter_, rel=1e-4)
    assert after.predict(moved.X) / scales[2] - shifts[2] == pytest.approx(
        before.predict(data.X), abs=1e-4
    )
    assert np.array_equal(after.outliers_, before.outliers_)


@pytest.mark.parametrize("x", [np.arange(10), np.linspace(-3, 5, 200) ** 3])
@pytest.mark.parametrize("slope", [3, 0])
@pytest.mark.parametrize(("err", "tolerance"), [(None, 1e-8), (0, 1e-8), (0.1, 0.01)])
def test_an_exact_line_and_a_constant(x, slope, err, tolerance):
    fit = Regressor().fit(x[:, None], 1 + slope * x, x_err=err, y_err=err)
    assert estimates(fit)[:2] == pytest.approx([1, slope], abs=tolerance)
    assert fit.scatter_ < 0.01
    assert np.isfinite(errors(fit)).all()


def test_coarsely_rounded_y_is_not_taken_for_a_constant(rng):
    x = rng.normal(size=3000)
    fit = Regressor().fit(x[:, None], np.round(0.2 * x + rng.normal(0, 0.4, 3000)))
    assert fit.coef_ == pytest.approx([0.2], abs=0.03)


def test_unidentified_slopes_are_reported(rng):
    x, z, y = rng.normal(size=(3, 300))
    with pytest.warns(IdentificationWarning, match="swamps"):
        assert Regressor().fit(x[:, None], y, x_err=1.0).coef_stderr_ == np.inf
    with pytest.warns(IdentificationWarning, match="collinear"):
        fit = Regressor().fit(np.c_[x, 2 * x, z], y)
    assert list(np.isinf(fit.coef_stderr_)) == [True, True, False]


def test_predict_and_denoise_match_gaussian_conditioning(rng):
    true = rng.normal(size=20_000)
    x, y = rng.normal(true, 1), rng.normal(2 * true, 2**0.5)
    fit = Regressor().fit(x[:, None], y, x_err=1, y_err=1)
    assert fit.predict([[1.0]]) == pytest.approx(2, abs=0.1)
    assert fit.predict([[1.0]], x_err=1) == pytest.approx(1, abs=0.05)
    latent = np.array([[1, 2], [2, 5]])
    gain = latent @ np.linalg.inv(latent + np.eye(2))
    means, sds = fit.denoise([[1.0]], [-1.0], x_err=1, y_err=1)
    assert means[0] == pytest.approx(gain @ [1, -1], abs=0.04)
    assert sds[0] == pytest.approx(np.sqrt(np.diag(gain)), abs=0.03)
    assert np.cov(np.c_[fit.sample(50_000, 0)].T) == pytest.approx(latent, rel=0.06)


def test_the_band_at_zero_is_the_intercepts_interval():
    fit = line(0).fit()
    assert fit.confidence_band([[0.0]])[0] == pytest.approx(fit.conf_int()["intercept"])


def test_noise_on_a_covariate_that_was_exact_is_refused():
    data = line(0, "dummy", n=200)
    with pytest.raises(ValueError, match="column 1, but that column was exact"):
        data.fit().predict(data.X, x_err=0.1)


def test_goodness_of_fit_sees_a_curve():
    data = line(0, "dummy", n=500)
    options = {"n_resamples": 19, "n_jobs": 1, "random_state": 0, **data.bars}
    assert data.fit().goodness_of_fit(data.X, data.y, **options).pvalue > 0.05
    bent = replace(data, y=data.y + 0.6 * data.X[:, 0] ** 2)
    with pytest.warns(UserWarning, match="curved"):
        fit = bent.fit()
    assert fit.goodness_of_fit(bent.X, bent.y, **options).pvalue == 0.05


def test_summary_names_the_features():
    data = line(0, "dummy", n=200)
    summary = replace(data, X=pd.DataFrame(data.X, columns=["mass", "barred"])).fit().summary()
    assert [row.split()[0] for row in summary.splitlines()[-4:]] == [
        "intercept",
        "mass",
        "barred",
        "scatter",
    ]


@pytest.mark.parametrize("share", [0.05, 0.2, 0.3])
@pytest.mark.parametrize("seed", range(4))
def test_a_far_group_gives_the_slope_that_noise_hides_within_groups(share, seed):
    rng = np.random.default_rng(seed)
    x = 0.01 * rng.normal(size=1000) + 3 * (np.arange(1000) < 1000 * share)
    X, y = (x + 0.1 * rng.normal(size=1000))[:, None], 1 + 5 * x + rng.normal(size=1000)
    fit = mk.ErrorsInVariablesRegressor().fit(X, y, x_err=0.1, y_err=0.5)
    assert fit.coef_[0] == pytest.approx(5, abs=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_show_a_slope_themselves_are_not_overruled_by_a_far_group(seed):
    rng = np.random.default_rng(seed)
    x, far = 0.07 * rng.normal(size=1000), np.arange(1000) < 100
    X, y = (x + 3 * far + rng.normal(0, 0.1, 1000))[:, None], rng.normal(5 * x + 40 * far)
    fit = mk.ErrorsInVariablesRegressor().fit(X, y, x_err=0.1, y_err=0.5)
    assert abs(fit.coef_[0] - 5) < 3 * fit.coef_stderr_[0] < 5


@pytest.mark.parametrize(("far", "drop", "spread"), [(4, 12, 0.1), (10, 10, 1)])
@pytest.mark.parametrize("seed", range(4))
def test_a_line_is_not_tilted_to_take_in_a_cluster(far, drop, spread, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 3))
    X[:200] = spread * X[:200] + [far, 0, 0]
    y = 1 + X.sum(axis=1) + rng.normal(0, 0.65, 1000) - drop * (np.arange(1000) < 200)
    fit = mk.ErrorsInVariablesRegressor().fit(rng.normal(X, 0.4), y, x_err=0.4, y_err=0.4)
    np.testing.assert_allclose(fit.coef_, 1, atol=0.15)
