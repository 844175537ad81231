import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import config_context
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import mmdkit as mk
from mmdkit.exceptions import IdentificationWarning
from tests.reference import robust as reference
from tests.robust.cases import M, assert_near, every_law, every_model


def fit(model, X, err=None, counts=None, **options):
    estimator = mk.MMDEstimator(model, random_state=0, **options)
    return estimator.fit(X, err=err, counts=counts)


@every_model
def test_recovers_the_truth_among_outliers_and_pickles(truth):
    X = truth.sample(2000, 1)
    X[:100], X[100:200] = -1e300, 1e7 + 0.5
    found = fit(type(truth)(), X)
    assert_near(found, truth._fixed)
    assert found.converged_
    assert found.inlier_fraction_ == pytest.approx(0.9, abs=0.02)
    assert found.outliers_[:200].all()
    assert found.outliers_[200:].mean() < 0.01

    stored = pickle.dumps(found)
    assert b"mmdkit._" not in stored and b"models._" not in stored
    copy = pickle.loads(stored)
    assert copy.summary() == found.summary()
    np.testing.assert_array_equal(copy.sample(5), found.sample(5))


@every_model
def test_recovers_the_truth_through_noise_with_both_solvers(truth, rng):
    X = truth.sample(600, 1)
    err = (stats.iqr(X[:, 0]) or 1) * rng.uniform(0.1, 0.5, 600)
    X = X + err[:, None] * rng.normal(size=X.shape)
    exact, sgd = (
        fit(type(truth)(), X, err, solver=solver, refine=False) for solver in ("exact", "sgd")
    )
    assert_near(exact, truth._fixed)
    assert_near(exact, sgd.params_, 0.5)
    assert sgd.solver_ == "sgd"
    refined = fit(type(truth)(), X, err)
    assert_near(refined, truth._fixed)
    assert (refined.refined_, exact.refined_, sgd.refined_) == (True, False, False)


@every_model
def test_the_solvers_agree(truth):
    X = truth.sample(300, 2)
    exact, sgd = (fit(type(truth)(), X, solver=solver, refine=False) for solver in ("exact", "sgd"))
    assert_near(exact, sgd.params_, 0.5)


@every_law
def test_any_parameter_can_be_fixed(truth):
    X = truth.sample(1000, 3)
    for name, value in truth._fixed.items():
        found = fit(type(truth)(**{name: value}), X)
        assert (found.params_[name], found.stderr_[name]) == (value, 0)
        assert_near(found, truth._fixed)


def test_a_fixed_mean_or_covariance(rng):
    X, cov = rng.normal(size=(500, 2)) * [1, 3], np.diag([1.0, 9.0])
    for held, free in (({"mean": [0, 0]}, {"cov": cov}), ({"cov": cov}, {"mean": [0, 0]})):
        found = fit(M.MultivariateGaussian(**held), X)
        assert_near(found, free)
        for name, value in held.items():
            np.testing.assert_allclose(found.params_[name], value, atol=1e-12)
            assert not found.stderr_[name].any()


def test_a_users_kernel_gives_the_textbook_estimator(rng):
    x = rng.negative_binomial(3, 0.4, 200).astype(float)

    def loss(p):
        own, cross = reference.terms(stats.nbinom(*p), x, 1.5)
        return np.mean(own - 2 * cross)

    best = optimize.minimize(loss, [3, 0.4], method="Nelder-Mead", options={"fatol": 1e-12}).x
    found = fit(M.NegativeBinomial(), x[:, None], kernel=mk.kernels.Gaussian(1.5), contamination=0)
    np.testing.assert_allclose(list(found.params_.values()), best, rtol=1e-3)
    assert found.kernel_space_ == "raw"


@pytest.mark.parametrize(
    "truth",
    [
        M.Gamma(0.05, 1e-9),
        M.Gamma(1e4, 3),
        M.Beta(0.1, 0.1),
        M.Poisson(0.02),
        M.Poisson(1e7),
        M.Geometric(1e-3),
        M.NegativeBinomial(0.3, 0.01),
        M.LogNormal(0, 5),
        M.Pareto(0.3, 1e-5),
        M.StudentT(0.7, 1e9, 1),
        M.Uniform(1e9, 1e9 + 1),
    ],
    ids=repr,
)
def test_extreme_parameters(truth):
    found = fit(type(truth)(), truth.sample(2000, 0))
    assert_near(found, truth._fixed)
    assert found.outliers_.mean() < 0.005


@given(st.floats(-1e6, 1e6), st.floats(-20, 20))
def test_a_fit_follows_the_units(shift, power):
    X, unit = M.Laplace(0, 1).sample(100, 0), 10**power
    plain, moved = fit(M.Laplace(), X), fit(M.Laplace(), (X + shift) * unit)
    assert moved.params_["loc"] / unit - shift == pytest.approx(plain.params_["loc"], abs=1e-4)
    assert moved.stderr_["scale"] / unit == pytest.approx(plain.stderr_["scale"], rel=1e-3)


def test_values_rounded_onto_the_edge_are_no_outliers(rng):
    found = fit(M.Exponential(), np.round(rng.exponential(size=(5000, 1)), 1))
    assert_near(found, {"rate": 1})
    assert not found.outliers_.any()


@pytest.mark.parametrize(
    ("options", "draw"),
    [
        ({"noise": "laplace", "noise_pairing": "pooled"}, stats.laplace(0, 0.5**0.5)),
        ({"noise": "uniform"}, stats.uniform(-(3**0.5), 12**0.5)),
        ({"noise": stats.expon(2)}, stats.expon(2)),
    ],
)
def test_other_noise(options, draw, rng):
    err = rng.uniform(0.3, 1, 2000)
    X = (rng.gamma(2, 1, 2000) + err * draw.rvs(2000, random_state=rng))[:, None]
    assert_near(fit(M.Gamma(), X, err, **options), {"shape": 2, "rate": 1})


def test_error_bars_that_follow_the_value(rng):
    x = rng.lognormal(1, 0.5, 2000)
    found = fit(M.LogNormal(), (x * rng.normal(1, 0.2, 2000))[:, None], 0.2 * x)
    assert found.noise_pairing_ == "trend"
    assert_near(found, {"mu": 1, "sigma": 0.5})


def test_whole_weights_repeat_rows(rng):
    values, counts = np.unique(rng.poisson(4, 9000), return_counts=True)
    weighted = fit(M.Poisson(), values[:, None], counts=counts)
    repeated = fit(M.Poisson(), np.repeat(values, counts)[:, None])
    assert weighted.params_ == pytest.approx(repeated.params_)
    assert weighted.stderr_ == pytest.approx(repeated.stderr_)


def test_a_poisson_limit_is_reported(rng):
    with pytest.warns(IdentificationWarning, match="Poisson"):
        found = fit(M.NegativeBinomial(), rng.binomial(10, 0.5, (500, 1)))
    assert found.stderr_["n"] == np.inf


def test_cross_validation_routes_error_bars_and_finds_the_model(rng):
    err = rng.uniform(0.1, 0.5, 900)
    X = (rng.exponential(size=900) + err * rng.normal(size=900))[:, None]
    grid = {"model": [M.Gaussian(), M.Exponential(), M.Cauchy()]}
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(mk.MMDEstimator(M.Gaussian()), grid, cv=3).fit(X, err=err)
    assert search.best_params_["model"] == M.Exponential()
    with pytest.raises(ValueError, match="error bars"):
        search.best_estimator_.score(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(M.Gamma(), -np.arange(9.0)[:, None]), "too few values that Gamma"),
        (lambda: fit(M.Beta(), np.resize([0, 1], (20, 1))), "strictly between 0 and 1"),
        (lambda: fit(M.Poisson(), np.arange(9)[:, None] + 0.5), "whole numbers"),
        (lambda: fit(M.Gaussian(), np.eye(5)), "X has 5 columns"),
        (lambda: fit(M.Dirac([1, 2]), np.eye(5)), "does not match"),
        (lambda: fit(M.Gaussian(), [[1], [2]]), "too few rows"),
        (lambda: fit(M.MultivariateGaussian(), np.eye(70)), "free covariance allows 69"),
        (lambda: M.Gamma(shape=-1), "shape must lie"),
        (lambda: M.Binomial(n=2.5), "n must be a whole number"),
        (lambda: M.Uniform(2, 1), "low must not be above high"),
        (lambda: M.MultivariateGaussian(cov=[[1, 2], [2, 1]]), "positive semi-definite"),
        (lambda: M.Gamma(shape=2).sample(3), "no value for rate"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [mk.MMDEstimator(M.MultivariateGaussian()), mk.MMDRegressor(), mk.MMDClassifier()],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@pytest.mark.filterwarnings("ignore:The fit describes only")
@pytest.mark.parametrize(
    ("truth", "share", "place", "err"),
    [
        (M.NegativeBinomial(5, 0.4), 0.25, (120, 5), 2),
        (M.Uniform(0, 1), 0.29, (-9999, 0), 0.3),
        (M.LogNormal(0, 1.4), 0.22, (150, 1), 0),
        (M.Gamma(1.3, 1.4), 0.29, (25, 0.5), 0),
        (M.Pareto(4, 9), 0.28, (150, 3), 1),
    ],
    ids=repr,
)
def test_a_large_far_clump_is_set_aside(truth, share, place, err, rng):
    X, count = truth.sample(2000, rng) + err * rng.normal(size=(2000, 1)), round(2000 * share)
    X[:count] = rng.normal(*place, (count, 1))
    found, clean = (fit(type(truth)(), rows, err or None) for rows in (X, X[count:]))
    assert_near(clean, found.params_, 1)
    assert_near(found, truth._fixed)
    assert found.inlier_fraction_ == pytest.approx(1 - found.outliers_.mean(), abs=0.01)
    assert found.inlier_fraction_ == pytest.approx(1 - share, abs=0.01)


@pytest.mark.parametrize("measured", [False, True])
@pytest.mark.parametrize("scatter", [0, 0.25])
@pytest.mark.parametrize("truth", [M.Laplace(0, 1), M.Uniform(-2, 2)], ids=repr)
def test_large_error_bars_that_follow_either_value(truth, scatter, measured, rng):
    true, factors = truth.sample(2000, rng)[:, 0], np.exp(scatter * rng.normal(size=2000))
    x = true + factors * np.exp(0.3 * true) * rng.normal(size=2000)
    err = factors * np.exp(0.3 * (np.clip(x, -9, 9) if measured else true))
    found = fit(type(truth)(), x[:, None], err)
    assert found.noise_pairing_ == "trend"
    assert_near(found, truth._fixed, 3)
    assert max(found.stderr_.values()) < 0.12 and found.inlier_fraction_ > 0.99


def test_a_precise_row_does_not_pin_an_edge(rng):
    found = fit(M.Uniform(), rng.random((100, 1)), 10 ** rng.uniform(-4, -2, 100))
    assert not found.outliers_.any()
    assert 0.008 < min(found.stderr_.values()) <= max(found.stderr_.values()) < 0.03
