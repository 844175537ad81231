"""The weighted likelihood that a regression ends with."""

import numpy as np
import pytest
from scipy import optimize

import mmdkit as mk
from mmdkit._models.glm.families import FAMILIES
from mmdkit.plot._judged import judge
from tests.robust.cases import (
    COEF,
    SCALES,
    every_family,
    line,
    regression,
    regression_data,
    response_law,
)


def log_density(family, y, eta, scale):
    law = response_law(family, eta, scale)
    return law.logpmf(y) if hasattr(law.dist, "pmf") else law.logpdf(y)


@pytest.mark.parametrize("name", FAMILIES)
def test_scores_are_the_slopes_of_scipys_log_densities(name, rng):
    family, scale, eta = FAMILIES[name], SCALES[name], rng.normal(size=20_000)
    y, dispersion = response_law(name, eta, scale).rvs(random_state=rng), scale
    dispersion **= 2 if name == "gaussian" else 1
    rise = log_density(name, y, eta + 1e-5, scale) - log_density(name, y, eta - 1e-5, scale)
    scores, slopes = family.scores(y, eta, dispersion)
    np.testing.assert_allclose(scores, rise / 2e-5, atol=1e-6)
    above, below = (family.log_density(y, eta + step, dispersion) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(above - below, rise, atol=1e-11)
    assert np.mean(scores**2 / slopes) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("family", FAMILIES)
def test_clean_rows_get_maximum_likelihood(family, rng):
    X, y = regression_data(family, 400, rng)
    fit, free = regression(family).fit(X, y), SCALES[family] != 1

    def loss(t):
        return -log_density(family, y, t[0] + X @ t[1:3], np.exp(t[3]) if free else 1).mean()

    best = optimize.minimize(loss, [*COEF, np.log(SCALES[family])]).x
    np.testing.assert_allclose((line(fit)[0] - best[:3]) / line(fit)[1], 0, atol=0.15)
    assert abs(fit.scale_ - np.exp(best[3])) <= 0.3 * fit.scale_stderr_
    assert fit.refined_


@pytest.mark.parametrize(
    "option", [{"refine": False}, {"contamination": 0}, {"kernel": mk.kernels.Gaussian(2.0)}]
)
def test_options_that_stop_at_the_mmd_are_still_robust(option, rng):
    X, y = regression_data("gaussian", 300, rng)
    y[:30] = 100
    fit = mk.MMDRegressor(**option).fit(X, y)
    assert not fit.refined_
    np.testing.assert_allclose(line(fit)[0], COEF, atol=0.35)


def test_a_callback_watches_and_stops_the_refinement(rng):
    (X, y), seen = regression_data("gamma", 6000, rng), []
    fit = mk.MMDRegressor("gamma", callback=seen.append).fit(X, y)
    assert len(seen) == fit.n_iter_ > 1
    np.testing.assert_allclose(seen[-1].params["coef"], fit.coef_, atol=1e-3)
    stopped = mk.MMDRegressor("gamma", callback=lambda progress: True).fit(X, y)
    assert (stopped.n_iter_, stopped.converged_) == (1, False)


@every_family
def test_plots_flag_the_rows_that_the_fit_flags(family, rng):
    X, y = regression_data(family, 300, rng)
    X[:20, 1], X[20:30, 0] = -99, X[20:30, 0] - 30
    fit = regression(family).fit(X, y)
    assert fit.outliers_[:30].all()
    np.testing.assert_array_equal(judge(fit, X, y, {}).flagged, fit.outliers_)
