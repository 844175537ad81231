"""The quadrature against dense sums, and its derivatives against differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from mmdkit._data.coordinates import Coordinates
from mmdkit._estimators.base import read_covariates
from mmdkit._estimators.regression_rows import condition_on_exact, regression_rows
from mmdkit._models.curve import readings
from mmdkit._models.curve.domain import Domain
from mmdkit._models.curve.function import CurveFunction
from mmdkit._models.curve.law import Axes, CurveLaw
from mmdkit._models.curve.likelihood import CurveLikelihood
from mmdkit._models.mixture.parameters import Mixture
from tests.reference.curve import log_densities

N = 12
PARAMS = {"b": 0.7, "c": 0.5}
NOWHERE = np.full(N, -1e300)


def bowl(params, X):
    return params["b"] * X.sum(axis=1) + params["c"] * X[:, 0] ** 2


def make_law(m, q=0, scatter=0.3, tilt=0.0):
    """In the data's own units."""
    covariances = np.array([0.3 * np.eye(m) + 0.1, 0.5 * np.eye(m) - 0.1])
    means, shift = np.outer([-0.8, 0.6], np.ones(m)), np.full((m, q), 0.3)
    mixture = Mixture(np.array([0.4, 0.6]), means, covariances, np.empty(0), shift)
    coordinates = Coordinates(
        np.zeros(m), np.eye(m), 0 * shift, np.zeros(q), np.eye(q), np.zeros(m)
    )
    axes = Axes(
        Domain(np.arange(m + q) < m, np.zeros(m + q), None), coordinates, (0.0, 1.0), 1.0, 1e-9
    )
    theta = np.r_[*PARAMS.values(), scatter**2, np.full(m + q, tilt)]
    curve = CurveFunction.read(bowl, PARAMS, None)
    return CurveLaw(curve, axes, 1, theta, np.full(2, 1e-6)).with_mixture(mixture)


def draw(rng, p, y_sd):
    true = rng.normal(0, 0.8, (N, p))
    return rng.normal(true, 0.5), rng.normal(bowl(PARAMS, true), y_sd)


def likelihood_of(law, X, y, noise="gaussian", **cells):
    rows = regression_rows(noise, read_covariates(X, gaps=True), y, **cells)
    rows = condition_on_exact(rows, np.append(law.axes.noisy, True))
    return CurveLikelihood.of(law, rows).refined(law, 1e5)


def reference(law, seen_x, seen_y, **options):
    mixture, (variance, tilt) = law.mixture, law.theta[2:4]
    return log_densities(
        lambda t: bowl(PARAMS, t),
        (mixture.weights, mixture.means, mixture.covariances),
        lambda t: np.sqrt(variance * np.exp(tilt * t.sum(axis=1))),
        seen_x,
        seen_y,
        law.shape.m,
        **options,
    )


def gaussian_x(X):
    return lambda t: stats.norm.pdf(X[:, None], t, 0.5).prod(axis=2)


def gaussian_y(y, err):
    return lambda t, mean, sd: stats.norm.pdf(y[:, None], mean, np.hypot(sd, err))


@pytest.mark.parametrize(
    ("m", "scatter", "y_err", "tilt"),
    [(1, 0.3, 0.2, 0.8), (1, 0.0, 0.003, 0.0), (2, 0.3, 0.2, 0.4)],
)
def test_the_density_is_the_integral_however_small_the_error_in_y(
    m, scatter, y_err, tilt, rng, simd
):
    law, (X, y) = make_law(m, scatter=scatter, tilt=tilt), draw(rng, m, np.hypot(scatter, y_err))
    found = likelihood_of(law, X, y, x_err=0.5, y_err=y_err)[1]
    expected = reference(law, gaussian_x(X), gaussian_y(y, y_err), count=None if m == 1 else 101)
    np.testing.assert_allclose(found.log_density, expected, atol=0.005 * m)


def test_correlated_errors(rng):
    law, (X, y) = make_law(1), draw(rng, 1, 0.5)
    found = likelihood_of(law, X, y, err_cov=[[0.25, 0.15], [0.15, 0.16]])[1]

    def seen_y(t, mean, sd):
        return stats.norm.pdf(y[:, None], mean + 0.6 * (X - t.T), np.sqrt(sd**2 + 0.16 - 0.09))

    np.testing.assert_allclose(found.log_density, reference(law, gaussian_x(X), seen_y), atol=0.005)


def test_laplace_noise_on_x(rng):
    law, (X, y) = make_law(1), draw(rng, 1, 0.4)
    found = likelihood_of(law, X, y, ["laplace", "gaussian"], x_err=0.5, y_err=0.2)[1]
    expected = reference(law, lambda t: stats.laplace.pdf(X, t.T, 0.5 / 2**0.5), gaussian_y(y, 0.2))
    np.testing.assert_allclose(found.log_density, expected, atol=0.03)


def test_limits_and_gaps(rng):
    law, (X, y), kinds = make_law(1), draw(rng, 1, 0.4), np.arange(N)
    x_kind, y_kind = kinds[:, None] % 4, kinds[:, None] // 3  # measured, upper, lower, gap
    cells = {"x_upper": x_kind == 1, "x_lower": x_kind == 2}
    cells |= {"y_upper": y_kind[:, 0] == 1, "y_lower": y_kind[:, 0] == 2}
    holed = np.where(x_kind == 3, np.nan, X), np.where(y_kind[:, 0] == 3, np.nan, y)
    found = likelihood_of(law, *holed, x_err=0.5, y_err=0.2, **cells)[1]

    def seen(kind, value, mean, sd):
        z = (value - mean) / sd
        return np.choose(kind, [stats.norm.pdf(z) / sd, special.ndtr(z), special.ndtr(-z), 1])

    expected = reference(
        law,
        lambda t: seen(x_kind, X, t.T, 0.5),
        lambda t, mean, sd: seen(y_kind, y[:, None], mean, np.hypot(sd, 0.2)),
    )
    np.testing.assert_allclose(found.log_density, expected, atol=0.01)


def test_asymmetric_bars(rng):
    law, (X, y) = make_law(1, scatter=0.0), draw(rng, 1, 0.2)
    found = likelihood_of(law, X, y, x_err=0.4, x_err_plus=0.7, y_err=0.5, y_err_plus=0.3)[1]

    def split(gap, down, up):
        return 2 / (down + up) * stats.norm.pdf(gap / np.where(gap < 0, down, up))

    expected = reference(
        law,
        lambda t: split(t.T - X, 0.4, 0.7),
        lambda t, mean, sd: split(mean - y[:, None], 0.5, 0.3),
    )
    np.testing.assert_allclose(found.log_density, expected, atol=0.04)


@pytest.mark.parametrize(("m", "q"), [(0, 1), (1, 1), (3, 1)])
def test_scores_and_curvature_match_differences(m, q, rng):
    law, (X, y) = make_law(m, q, tilt=0.2), draw(rng, m + q, 0.4)
    law = law if m else replace(law, n_components=1, theta=law.theta[: law.law_begin])
    noisy = np.append(law.axes.noisy, True)
    cells = {"err_cov": (0.15 * np.eye(len(noisy)) + 0.05) * np.outer(noisy, noisy)}
    cells |= {"y_upper": np.arange(N) == 0, "y_lower": np.arange(N) == 1}
    likelihood, background = likelihood_of(law, X, y, **cells)[0], np.full(N, -2.0 - m)
    likelihood = replace(likelihood, levels=np.minimum(likelihood.levels, 1))
    scores = likelihood.scores(law, background)[2]
    moves = 1e-5 * rng.normal(size=(3, len(law.theta)))
    for move in moves:
        above, below = (
            likelihood.scores(law.at(law.theta + s * move), background) for s in (1, -1)
        )
        np.testing.assert_allclose(scores @ move, (above[0] - below[0]) / 2, rtol=1e-4, atol=1e-9)

    moves[:, law.law_begin :] = 0  # the curve is linear in the others, so nothing is dropped
    changes = likelihood.gradient_changes(law, background, moves)
    for move, change in zip(moves, changes, strict=True):
        expected = (likelihood.scores(law.at(law.theta + move), background)[2] - scores).sum(axis=0)
        np.testing.assert_allclose(change[: law.law_begin], expected[: law.law_begin], atol=1e-7)


def test_what_is_said_of_a_row_matches_dense_sums(rng):
    law, (X, y) = make_law(1), draw(rng, 1, 0.4)
    found, seen_y = likelihood_of(law, X, y, x_err=0.5, y_err=0.2)[1], gaussian_y(y, 0.2)

    def mean_of(function, log_density):
        return np.exp(reference(law, gaussian_x(X), function) - log_density)

    below = mean_of(
        lambda t, mean, sd: stats.norm.cdf(y[:, None], mean, np.hypot(sd, 0.2)), found.log_x_density
    )
    np.testing.assert_allclose(found.normal_scores, special.ndtri(below), atol=0.01)
    expected = mean_of(lambda t, mean, sd: mean + 9, found.log_x_density) - 9
    np.testing.assert_allclose(found.expected, expected, atol=0.003)
    squares = mean_of(lambda t, *rest: seen_y(t, *rest) * t.T**2, found.log_density)
    np.testing.assert_allclose(found.means[:, 0] ** 2 + found.variances[:, 0], squares, atol=0.01)


@pytest.mark.parametrize("skew", [-0.3, 0, 0.05, 0.15, 0.4])
def test_readings_follow_the_likelihood_of_a_bar_from_the_measured_value(skew):
    u = np.linspace(-1.3, 3, 30) * np.copysign(1, skew)
    weights, means, variances = readings._looked_up(readings._trend_table(), np.array([skew]))
    found = stats.norm.pdf(u[:, None], means, np.sqrt(variances)) @ weights[0]
    assert found == pytest.approx(stats.norm.pdf(u, scale=np.exp(skew * u)), rel=0.15)
