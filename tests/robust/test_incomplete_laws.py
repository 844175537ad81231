"""Laws and simulators through limits, gaps, asymmetric error bars and selection."""

import pickle

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

import mmdkit as mk
from mmdkit import _core
from mmdkit.exceptions import IdentificationWarning
from tests.robust.cases import LAWS, M, assert_near, every_law


def fit(model, x, selection=None, refine=True, **cells):
    estimator = mk.MMDEstimator(model, selection=selection, refine=refine, random_state=0)
    return estimator.fit(np.reshape(x, (len(x), -1)), **cells)


def split_normal(rng, down, up):
    """The true value less the measured one."""
    return np.abs(rng.normal(size=len(up))) * np.where(
        rng.random(len(up)) * (down + up) < up, up, -down
    )


def above_one(X):
    return 1.0 * (X[:, 0] > 1)


def softly_above_one(X):
    return special.expit(3 * (X[:, 0] - 1))


def normal(params, n, rng):
    return params["loc"] + params["scale"] * rng.normal(size=n)


NORMAL = M.Simulator(normal, {"loc": 0, "scale": 2}, {"scale": (0, None)})


@pytest.mark.parametrize("side", [-1, 0, 1])
def test_the_cores_probabilities_match_their_formula(side, rng):
    base, slopes = rng.uniform(0.5, 1.5, (4, 11)), rng.normal(size=(4, 11))
    base[2] = slopes[2] = 0  # atoms, for which the split normal is exact
    readings = np.column_stack([rng.normal(1, 1, 9), rng.random((9, 2)), np.full(9, side)])

    def formula(t):
        weights, means, _, factors = base + t * slopes
        x, sd, skew = readings.T[:3, :, None]
        gap, sd = means - x, sd * factors
        own = sd * (1 + np.sign(gap) * skew)
        beyond = own / sd * stats.norm.sf(np.abs(gap) / own)
        tail = np.where(side * gap < 0, beyond, 1 - beyond)
        return (tail if side else stats.norm.pdf(gap / own) / sd) @ weights

    nodes = np.stack([base, slopes * np.vstack([np.ones(11), *[base[0]] * 3])], axis=1)
    found = _core.models.line_probabilities(nodes, readings, np.array([[1.0, 0, 1]]))
    np.testing.assert_allclose(found[:, 0], formula(0), rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(found[:, 1], (formula(1e-6) - formula(-1e-6)) / 2e-6, 1e-5, 1e-8)


@pytest.mark.parametrize("selection", [above_one, softly_above_one])
def test_all_four_together_give_maximum_likelihood(selection, rng):
    down, up = rng.uniform(0.2, 0.5, 300), rng.uniform(0.5, 1, 300)
    x = rng.gamma(4, 0.6, 300) - split_normal(rng, down, up)
    seen = rng.random(300) < selection(x[:, None])
    x, down, up = np.clip(x[seen], 1.5, 4), down[seen], up[seen]
    upper, lower = x == 1.5, x == 4

    # Direct sums over a grid of true values and one of errors. Gaps say nothing.
    grid, step = np.arange(-4.99, 15, 0.02), 0.02
    gaps = np.arange(-250, 251) * step
    kernels = stats.norm.pdf(gaps / np.where(gaps > 0, up[:, None], down[:, None]))
    kernels /= kernels.sum(axis=1, keepdims=True)
    chance = selection(grid[:, None])

    def loss(p):
        density = stats.gamma(p[0], 0, 1 / p[1]).pdf
        measured = np.sum(kernels * density(x[:, None] + gaps), axis=1)
        shifted = density(grid + gaps[:, None])
        below, beyond, seen = (
            kernels @ (shifted @ (chance * part)) for part in (grid < 1.5, grid > 4, 1)
        )
        return -np.log(np.select([upper, lower], [below, beyond], measured) / seen).sum()

    cells = {"err": down, "err_plus": up, "upper": upper, "lower": lower}
    cells = {name: np.append(part, part[:9]) for name, part in cells.items()}
    found = mk.MMDEstimator(M.Gamma(), selection=selection, contamination=0, noise_pairing="paired")
    found.fit(np.append(x, [np.nan] * 9)[:, None], **cells)
    best, errors = (np.array(list(part.values())) for part in (found.params_, found.stderr_))
    # A Newton step on the reference, with the fit's covariance, goes nowhere.
    gradient = optimize.approx_fprime(best, loss, 1e-6)
    assert (np.abs(found.cov_params() @ gradient) < 0.1 * errors).all()
    assert "9 gap(s)" in str(found.summary())


@every_law
@pytest.mark.parametrize("noise", [0, 0.3])
def test_every_law_through_limits_and_selection_among_outliers(truth, noise, rng):
    law = LAWS[truth]
    (low, middle, high), spread = law.ppf([0.3, 0.5, 0.8]), np.ptp(law.ppf([0.25, 0.75]))

    def selection(X):
        return np.where(X[:, 0] > high, 0.4, 1)

    x = truth.sample(700, rng)[:, 0] + noise * spread * rng.normal(size=700)
    x = x[rng.random(700) < selection(x[:, None])]
    upper = x < (limits := rng.choice([low, middle], len(x)))
    x = np.where(upper, limits, x)
    x[:30], upper[:30] = 1e7 + 0.5, False
    found = fit(type(truth)(), x, selection, upper=upper, err=noise * spread or None)
    assert_near(found, truth._fixed)
    assert found.converged_ and found.outliers_[:30].all() and found.outliers_[30:].sum() < 5
    assert found.inlier_fraction_ == pytest.approx(1 - found.outliers_.mean(), abs=0.02)
    assert all(error < max(abs(truth._fixed[k]), 1) for k, error in found.stderr_.items())


@pytest.mark.parametrize("model", [M.Gaussian(), NORMAL], ids=["law", "simulator"])
def test_pseudo_rows_agree_with_the_likelihood(model, rng):
    down, up = rng.uniform(0.1, 0.3, 500), rng.uniform(0.3, 0.9, 500)
    x = rng.normal(2.2, 1, 500) - split_normal(rng, down, up)
    cells = {"err": down[x > 1], "err_plus": up[x > 1], "upper": x[x > 1] < 1.7}
    x = np.maximum(x[x > 1], 1.7)
    refined, found = (
        fit(M.Gaussian(), x, above_one, **cells),
        fit(model, x, above_one, False, **cells),
    )
    assert_near(refined, found.params_, 1.5)
    for name, error in refined.stderr_.items():
        assert 0.8 * error < found.stderr_[name] < 1.6 * error
    assert pickle.loads(pickle.dumps(found)).summary() == found.summary()


def test_a_simulator_of_two_columns_with_limits_and_gaps(rng):
    def line(params, n, rng):
        x, residuals = rng.normal(size=(2, n))
        return np.column_stack([x, params["slope"] * x + 0.5 * residuals])

    X = line({"slope": 1}, 300, rng)
    upper = (X < 0) & [False, True]
    X[upper], X[X[:, 1] > 1, 0] = 0, np.nan
    found = fit(M.Simulator(line, {"slope": 0.3}), X, upper=upper)
    assert_near(found, {"slope": 1}, 3)
    assert found.stderr_["slope"] < 0.1 and found.outliers_.mean() < 0.02


def test_a_conditional_simulator_with_limits_and_selection(rng):
    def line(params, X, rng):
        return params["slope"] * X[:, 0] + rng.normal(size=len(X))

    X = rng.uniform(0, 2, (500, 1))
    y = line({"slope": 1}, X, rng)
    X, y = X[y > 0], y[y > 0]
    model = M.Simulator(line, {"slope": 0}, conditional=True)
    found = mk.MMDEstimator(model, selection=lambda X, y: y > 0, random_state=0)
    found.fit(X, np.minimum(y, 2), lower=y > 2)
    assert_near(found, {"slope": 1}, 3)
    assert found.stderr_["slope"] < 0.1


def test_a_limit_that_the_law_rules_out_is_an_outlier(rng):
    x, upper = rng.normal(size=300), np.arange(300) < 20
    x[:10], x[10:20], x[20:30] = -50, 50, np.nan
    for refine in (True, False):
        found = fit(M.Gaussian(), x, refine=refine, upper=upper)
        np.testing.assert_array_equal(np.flatnonzero(found.outliers_), np.arange(10))
        assert found.params_ == pytest.approx(
            fit(M.Gaussian(), x[30:], refine=refine).params_, abs=0.03
        )


def test_error_bars_that_follow_the_value_beside_limits(rng):
    true = rng.laplace(size=2000)
    err = np.exp(0.3 * np.clip(true, -5, 5) + 0.25 * rng.normal(size=2000))
    x = true + err * rng.normal(size=2000)
    found = fit(M.Laplace(), np.maximum(x, -0.7), err=err, upper=x < -0.7)
    assert found.noise_pairing_ == "trend"
    assert_near(found, {"loc": 0, "scale": 1}, 3)
    assert max(found.stderr_.values()) < 0.06


def test_what_a_selection_hides_is_reported(rng):
    x = M.Pareto(2, 0.5).sample(2000, rng)
    with pytest.warns(IdentificationWarning) as caught:
        found = fit(M.Pareto(), x[x > 1], above_one)
    assert any("unseen part" in str(warning.message) for warning in caught)
    assert found.stderr_["scale"] == np.inf
    assert found.params_["shape"] == pytest.approx(2, abs=0.3)


def test_cross_validation_and_the_bootstrap_take_limits(rng):
    x = rng.exponential(size=(600, 1))
    X, lower = np.minimum(x, 1.2), x > 1.2
    grid = {"model": [M.Gaussian(), M.Exponential()]}
    with config_context(enable_metadata_routing=True):
        found = GridSearchCV(mk.MMDEstimator(M.Gaussian()), grid, cv=2).fit(X, lower=lower)
    best = found.best_estimator_
    assert best.model == M.Exponential()
    assert best.params_["rate"] == pytest.approx(np.sum(~lower) / X.sum(), rel=0.003)
    resampled = best.bootstrap(X, lower=lower, n_resamples=20, n_jobs=1, random_state=0)
    assert resampled.stderr["rate"] == pytest.approx(best.stderr_["rate"], rel=0.4)


def test_dask_blocks_give_the_same_fit(rng):
    da = pytest.importorskip("dask.array")
    x = rng.normal(2, 1, (30_000, 1))
    X, upper = np.maximum(x[x > 1], 1.5)[:, None], x[x > 1] < 1.5
    X[:4000] = np.nan
    estimator = mk.MMDEstimator(M.Gaussian(), selection=above_one)
    estimator.fit(da.from_array(X, (3000, 1)), upper=da.from_array(upper, 5000))
    assert_near(estimator, fit(M.Gaussian(), X, above_one, upper=upper).params_, 0.3)
    assert_near(estimator, {"loc": 2, "scale": 1})


@pytest.mark.parametrize("refine", [True, False])
def test_a_multivariate_gaussian_takes_limits_and_selection(refine, rng):
    truth = M.MultivariateGaussian([1.8, 0], [[1, 0.5], [0.5, 1]])
    X = truth.sample(500, rng)
    X = X[X[:, 0] > 1]
    upper = (X < -0.3) & [False, True]
    found = fit(M.MultivariateGaussian(), np.where(upper, -0.3, X), above_one, refine, upper=upper)
    assert_near(found, truth._fixed, 3)
    assert found.stderr_["mean"].max() < 0.25
