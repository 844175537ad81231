"""The core's likelihood of cells that are not Gaussian measurements, against direct integration."""

import numpy as np
import pytest
from scipy import special, stats

from mmdkit import _core
from mmdkit._models.mixture.parameters import Parametrisation
from tests.reference import latent as reference

MEASURED, GAP, UPPER, LOWER, SPLIT, SMOOTH = range(6)
SHAPE, N = Parametrisation(2, 1, 2, 1), 37
TO_Z = np.array([[1.0, 0], [-0.6, 0.8]])
DOWN, UP, SHAPE_PARAMETER = 0.3, 0.9, 4.0
# Each smooth law: its number, a response, the recorded predictor, and its density in the predictor.
RESPONSES = {
    "logistic": (0, 1.0, 0.0, lambda eta: stats.bernoulli(special.expit(eta)).pmf(1)),
    "poisson": (1, 3.0, np.log(3), lambda eta: stats.poisson(np.exp(eta)).pmf(3)),
    "negative binomial": (
        2,
        3.0,
        np.log(3),
        lambda eta: stats.nbinom(4, 4 / (4 + np.exp(eta))).pmf(3),
    ),
    "gamma": (3, 2.0, np.log(2), lambda eta: stats.gamma(4, scale=np.exp(eta) / 4).pdf(2)),
    "beta": (
        4,
        0.3,
        special.logit(0.3),
        lambda eta: stats.beta(4 * special.expit(eta), 4 * special.expit(-eta)).pdf(0.3),
    ),
}


class Case:
    def __init__(self, kinds, response="poisson"):
        rng = np.random.default_rng(0)
        self.theta, self.kinds = rng.uniform(0.3, 0.8, SHAPE.size), np.broadcast_to(kinds, (N, 2))
        self.values, self.covariates = rng.normal(0.7, 1, (N, 2)), rng.normal(0, 0.5, (N, 1))
        self.variances = rng.uniform(0.1, 0.5, (N, 2)) * (self.kinds < SPLIT)
        self.weights, self.scatter = rng.uniform(1, 2, N), rng.uniform(0, 0.1, N)
        number, y, self.recorded, self.density = RESPONSES[response]
        numbers = np.where(
            (self.kinds == SMOOTH)[..., None], [y, self.recorded, 1.0], [DOWN, UP, 0]
        )
        laws = np.tile([number, SHAPE_PARAMETER, np.log(SHAPE_PARAMETER), 0, 0, 0], (2, 1))
        sites = np.dstack([self.kinds, numbers]), laws, np.linalg.inv(TO_Z)
        nodes = _core.fit.NoiseNodes(np.ones(1), np.ones((1, 2, 2)), np.zeros((1, 2)))
        self.native = _core.fit.MixtureLikelihood(
            self.values,
            self.covariates,
            self.weights,
            self.variances,
            None,
            nodes,
            TO_Z,
            np.zeros(2),
            np.zeros(N, int),
            np.full(N, -1e300),
            self.scatter,
            sites,
        )

    def at(self, theta):
        return SHAPE.estimate(theta, np.zeros(1))

    def log_density(self, theta):
        return self.native.posterior(self.at(theta), False)[0]

    def site(self, kind, u):
        if kind == SPLIT:
            return 2 * stats.norm.pdf(u / np.where(u < 0, DOWN, UP)) / (DOWN + UP)
        if kind == SMOOTH:
            return self.density(self.recorded + u)
        return {GAP: 1 + 0 * u, UPPER: u < 0, LOWER: u > 0}[kind]

    def integrated(self, row):
        """By the midpoint rule, on a grid that has the sites' kinks between its points."""
        weights, means, covariances, shift = reference.joint_law(self.theta, 2, 1, 2, 1)
        step, inverse = 0.02, np.linalg.inv(TO_Z)
        grid = step * (np.arange(-450, 450) + 0.5)
        axes = [np.zeros(1) if kind == MEASURED else grid for kind in self.kinds[row]]
        factors = [
            np.ones(1) if k == MEASURED else step * self.site(k, grid) for k in self.kinds[row]
        ]
        points, total = np.dstack(np.meshgrid(*axes, indexing="ij")), 0
        for weight, mean, covariance in zip(weights, means, covariances, strict=True):
            covariance = inverse @ (covariance + np.diag([0, self.scatter[row]])) @ inverse.T
            centre = inverse @ (mean + shift @ self.covariates[row] - self.values[row])
            density = stats.multivariate_normal(
                centre, covariance + np.diag(self.variances[row])
            ).pdf(points)
            total += weight * factors[0] @ density.reshape(points.shape[:2]) @ factors[1]
        return np.log(total * np.linalg.det(inverse))


def differences(function, theta, step=1e-5):
    return np.array(
        [function(theta + move) - function(theta - move) for move in step * np.eye(len(theta))]
    ).T / (2 * step)


@pytest.mark.parametrize(
    ("kinds", "accuracy"),
    [
        ((MEASURED, MEASURED), 1e-10),
        ((GAP, MEASURED), 1e-8),
        ((GAP, GAP), 1e-6),
        ((MEASURED, UPPER), 1e-3),
        ((LOWER, MEASURED), 1e-3),
        ((SPLIT, MEASURED), 1e-5),
        ((UPPER, LOWER), 5e-3),
        ((SPLIT, SPLIT), 5e-3),
        ((SPLIT, UPPER), 5e-3),
    ],
    ids=str,
)
def test_a_row_has_the_integral_of_its_sites(kinds, accuracy, simd):
    case = Case(kinds)
    expected = [case.integrated(row) for row in (0, 36)]
    assert case.log_density(case.theta)[[0, 36]] == pytest.approx(expected, abs=accuracy)


@pytest.mark.parametrize("response", RESPONSES)
def test_a_response_is_integrated_over_its_predictor(response, simd):
    case = Case((MEASURED, SMOOTH), response)
    gaps = case.log_density(case.theta)[:5] - [case.integrated(row) for row in range(5)]
    assert np.ptp(gaps) < 2e-4  # the core leaves out a factor that depends on the response alone


@pytest.mark.parametrize("several", [False, True])
def test_the_derivatives_match_finite_differences(several, simd):
    rng = np.random.default_rng(1)
    first = rng.integers(SPLIT + 1 if several else GAP + 1, size=N)
    case = Case(np.column_stack([first, rng.integers(SMOOTH + 1, size=N)]))
    theta, at, stretch = case.theta, case.at(case.theta), np.ones(SHAPE.size)
    stretch[SHAPE.sds] = 2 * theta[SHAPE.sds]
    rows = differences(case.log_density, theta)
    assert case.native.row_scores(at) * stretch == pytest.approx(rows, abs=5e-3)
    assert case.native.evaluate(at)[1] == pytest.approx(case.weights @ rows, abs=2e-2)

    def gradient_in_squares(moved):
        return case.weights @ case.native.row_scores(case.at(moved))

    expected = -differences(gradient_in_squares, theta, 1e-3) / stretch
    found, scale = case.native.curvature(at)[0], np.sqrt(np.abs(np.diag(expected)) + 1)
    errors = (found - expected) / np.outer(scale, scale)
    errors[SHAPE.sds, SHAPE.sds] = np.minimum(errors[SHAPE.sds, SHAPE.sds], 0)  # these have a floor
    # The log odds' own entry is exact only at a summit, and several sites are taken as independent.
    assert np.abs(errors[1:]).max() < (0.1 if several else 0.02)


def test_a_far_limit_has_the_normal_tail():
    case = Case((GAP, UPPER))
    theta = case.theta.copy()
    theta[SHAPE.line_begin] = 40
    assert np.isfinite(case.native.evaluate(case.at(theta))[1]).all()
    assert (case.log_density(theta) < -200).all()


@pytest.mark.parametrize("bar", [0.5, 1.5])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_limit_under_a_bar_that_follows_the_value(side, bar, simd):
    places, slope = np.linspace(-2, 2, N)[:, None], 0.15
    cells = np.tile([SMOOTH + 1.5 + side / 2, bar, 0.5, 0], (N, 1, 1))
    sites = cells, np.array([[5, 0, 20 * slope, 0, 1 / 20, 0]]), np.eye(1)
    nodes = _core.fit.NoiseNodes(np.ones(1), np.ones((1, 1, 1)), np.zeros((1, 1)))
    rows = places, places[:, :0], np.ones(N), np.zeros((N, 1)), None, nodes, np.eye(1), np.zeros(1)
    native = _core.fit.MixtureLikelihood(*rows, np.zeros(N, int), np.full(N, -1e300), None, sites)
    standard = Parametrisation(1, 1, 1, 0).estimate(np.array([0.0, 1.0]), np.zeros(1))

    true = np.linspace(-8, 8, 1601)
    chances = special.ndtr(side * (true - places) / (bar * np.exp(slope * (true - places))))
    weights = 0.01 * stats.norm.pdf(true) * chances
    assert native.posterior(standard, False)[0] == pytest.approx(np.log(weights.sum(1)), abs=0.01)
    means = weights @ true / weights.sum(1)
    assert native.row_scores(standard)[:, 0] == pytest.approx(means, abs=0.02)
