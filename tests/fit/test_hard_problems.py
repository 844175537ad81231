"""Random problems that each need one rule to come out right."""

import numpy as np
import pytest
from scipy import stats

import mmdkit as mk
from bench.accuracy._curves import sample
from bench.accuracy._problems import draw
from bench.accuracy.noisy_covariates import trial as slope_error
from bench.accuracy.sweep import trial
from mmdkit._engine.score_test import score_test

LINE, INCOMPLETE = "ErrorsInVariablesRegressor", "ErrorsInVariablesRegressor, incomplete"
RESTRICTED = "ErrorsInVariablesRegressor, restricted"
PROBLEMS = {
    "a code in a noisy x stays aside": (LINE, 5_000_009, 20_000),
    "a tilt of the scatter stays near its contrasts": (INCOMPLETE, 5_000_523, 2000),
    "a scatter that grows beside limits": (INCOMPLETE, 4_000_303, 2000),
    "a selected beta law that runs off": ("MMDEstimator, incomplete", 4_000_575, 20_000),
    "a Student t law that is all noise": ("MMDEstimator", 4_000_407, 20_000),
    "collapsed components do not shrink a slope's error": (INCOMPLETE, 602, 2000),
    "a clump of limits does not capture the start": (INCOMPLETE, 456, 2000),
    "a far group does not join a line that limits flatten": (INCOMPLETE, 63, 2000),
    "slopes do not hide in a collapsed covariate": (LINE, 456, 3000),
    "a collapsed component's loadings do not shrink errors": (RESTRICTED, 5_000_400, 5000),
    "noise swamps a line through the origin, and what goes with it": (RESTRICTED, 5_000_039, 5000),
    "a bar in y is no measurement beside a scatter that grows": (LINE, 5_000_870, 20_000),
    "a bar in x has no slope on y": (RESTRICTED, 5_000_067, 5000),
    "a component is not left to the background": ("DeconvolutionMixture", 5_000_443, 20_000),
    "nor is it under a selection": ("DeconvolutionMixture, incomplete", 5_000_623, 2000),
    "a chance core of a small sample": ("DeconvolutionMixture, incomplete", 5_000_144, 2000),
    "a peak does not go to a remote clump": ("CurveRegressor", 6_000_030, 2000),
    "an exponential does not creep up to one": ("CurveRegressor", 6_000_109, 2000),
    "but a remote mode of x has a say in the curve": ("CurveRegressor", 6_000_173, 2000),
    "bars from the measured x do not collapse its law": ("CurveRegressor", 7_000_482, 2000),
    "a curve does not hide between the nodes": ("CurveRegressor", 6_000_198, 2000),
    "the response tells what the error bars follow": ("MMDRegressor, noisy", 332, 5000),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_no_estimate_is_four_errors_off(name):
    assert not trial(*PROBLEMS[name])["miss"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_corrections_for_a_steep_trend_do_not_run_off():
    fit = draw("DeconvolutionMixture", 5_000_755).fit()
    assert fit.noise_pairing_ == "trend" and fit.outliers_.mean() < 0.3


@pytest.mark.filterwarnings("ignore::UserWarning")  # the noise swamps two directions of X
def test_a_code_in_y_does_not_become_a_component_with_an_enormous_slope(rng):
    true = rng.normal(size=(2000, 1)) + rng.normal(0, 0.2, (2000, 3))
    X, y = rng.normal(true, 1.5), rng.normal(true.sum(axis=1), 1)
    y[:150] = -999
    fit = mk.ErrorsInVariablesRegressor().fit(X, y, x_err=1.5, y_err=0.5)
    assert fit.outliers_[:150].all() and fit.outliers_[150:].mean() < 0.02


def test_a_shape_that_the_noise_hides_does_not_bias_a_poisson_slope():
    errors = [slope_error("poisson", "bimodal", 1.0, seed)[0] for seed in range(16)]
    assert abs(np.mean(errors)) < 0.03


def test_outliers_on_a_steep_curve_cost_no_more_than_their_rows():
    def rate(seed, first):
        data = sample(seed, "exponential", outliers=0.1)
        data.X, data.y = data.X[first:], data.y[first:]
        return data.fit().params_["rate"]

    assert abs(np.mean([rate(seed, 0) - rate(seed, 100) for seed in range(6)])) < 0.008


def test_the_score_test_is_calibrated_beside_fitted_parameters(rng):
    def pvalue(slope):
        x = rng.normal(size=(300, 3)) @ np.triu(np.ones((3, 3)))
        y = x[:, 0] + slope * x[:, 2] + rng.normal(size=300)
        scores = x * (y - x[:, 0] * (x[:, 0] @ y) / (x[:, 0] @ x[:, 0]))[:, None]
        return score_test(scores[:, 1:], scores[:, :1], np.ones(300))

    assert stats.kstest([pvalue(0) for _ in range(200)], "uniform").pvalue > 0.01
    assert pvalue(0.3) < 1e-4
