"""The core's mixture likelihood, against the formulas and finite differences."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

from mmdkit import _core
from mmdkit._models.mixture.parameters import Parametrisation
from tests.reference import latent as reference
from tests.reference import sandwich

# (components, mixture columns, noisy columns, exact covariates, exact responses)
SHAPES = [
    (1, 1, 1, 0, 0),
    (3, 1, 1, 0, 1),
    (2, 1, 2, 2, 0),
    (1, 0, 1, 2, 0),
    (2, 2, 3, 1, 2),
    (2, 5, 5, 0, 0),
    (2, 7, 7, 0, 1),
]
LOG_ODDS = np.array([-3.0, -1.0])


@dataclass
class Case:
    shape: Parametrisation
    native: _core.fit.MixtureLikelihood
    theta: np.ndarray
    values: np.ndarray
    covariates: np.ndarray
    weights: np.ndarray
    nodes: list
    background: np.ndarray

    def at(self, theta):
        return self.shape.estimate(theta, LOG_ODDS)

    def law(self, theta):
        shape = self.shape
        return reference.joint_law(theta, shape.n_components, shape.m, shape.d + shape.r, shape.q)

    def terms(self, theta):
        return list(reference.terms(self.law(theta), self.values, self.covariates, self.nodes))

    def log_density(self, theta):
        return self.native.posterior(self.at(theta), False)[0]


def make(shape, n, errors, n_nodes=2):
    rng, shape = np.random.default_rng(n), Parametrisation(*shape)
    d, dim, theta = shape.d, shape.d + shape.r, rng.uniform(0.3, 0.8, shape.size)
    rows = 1 if errors == "shared" else n
    stored = rng.uniform(0.1, 1, (rows, d))
    noise, roots = stored[:, :, None] * np.eye(d), np.sqrt(stored)
    if errors == "full":
        noise = stored = stats.wishart(d + 2, np.eye(d) / (2 * d)).rvs(n, rng).reshape(n, d, d)
        roots = np.linalg.cholesky(noise)
    to_z = np.eye(d) + np.tril(rng.uniform(-0.3, 0.3, (d, d)))
    shares, sds, biases = (
        np.full(n_nodes, 1 / n_nodes),
        rng.uniform(0.5, 1.5, (n_nodes, d)),
        rng.normal(0, 0.3, (n_nodes, d)),
    )
    scales, nodes = sds[:, :, None] * sds[:, None, :], []
    for share, scale, bias in zip(shares, scales, biases, strict=True):
        mean, covariance = np.zeros((n, dim)), np.zeros((n, dim, dim))
        mean[:, :d] = (roots @ bias if errors == "full" else roots * bias) @ to_z.T
        covariance[:, :d, :d] = to_z @ (noise * scale) @ to_z.T
        nodes.append((share, mean, covariance + 0.01 * np.eye(dim)))

    values, covariates, weights = (
        rng.normal(1, 1.5, (n, dim)),
        rng.normal(size=(n, shape.q)),
        rng.uniform(1, 2, n),
    )
    cells, log_background = rng.integers(2, size=n), rng.normal(-2 * dim, 1, n)
    native = _core.fit.MixtureLikelihood(
        values,
        covariates,
        weights,
        stored,
        roots,
        _core.fit.NoiseNodes(shares, scales, biases),
        to_z,
        np.full(dim, 0.01),
        cells,
        log_background,
    )
    return Case(
        shape,
        native,
        theta,
        values,
        covariates,
        weights,
        nodes,
        np.exp(log_background + LOG_ODDS[cells]),
    )


every_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


@every_shape
@pytest.mark.parametrize(
    ("n", "errors"), [(1, "shared"), (21, "shared"), (65, "diagonal"), (131, "full")]
)
def test_the_density_the_memberships_and_the_gradient(shape, n, errors, simd):
    case = make(shape, n, errors)
    members = np.zeros((n, shape[0]))
    for k, density, _, _ in case.terms(case.theta):
        members[:, k] += density
    total = members.sum(axis=1) + case.background
    log_density, outlier, memberships = case.native.posterior(case.at(case.theta), True)
    assert log_density == pytest.approx(np.log(total), abs=1e-10)
    assert outlier == pytest.approx(case.background / total, abs=1e-10)
    assert memberships == pytest.approx(members / total[:, None], abs=1e-9)

    value, gradient, outliers = case.native.evaluate(case.at(case.theta))
    assert (value, outliers) == pytest.approx((case.weights @ log_density, case.weights @ outlier))
    expected = case.weights @ sandwich.row_gradients(case.log_density, case.theta)
    assert gradient == pytest.approx(expected, rel=1e-6, abs=1e-6)


@every_shape
def test_posterior_moments_are_those_of_gaussian_conditioning(shape, simd, rng):
    case = make(shape, 70, "full")
    (_, means, covariances, _), dim = case.law(case.theta), case.values.shape[1]
    matrix, total, first, second = rng.normal(size=(2, dim)), 0, 0, 0
    for k, density, precisions, gaps in case.terms(case.theta):
        prior = covariances[k] + 0.01 * np.eye(dim)
        mean = (means[k] + (prior @ precisions @ gaps[..., None])[..., 0]) @ matrix.T
        variance = np.einsum("ai,nij,aj->na", matrix, prior - prior @ precisions @ prior, matrix)
        total, first = total + density[:, None], first + density[:, None] * mean
        second = second + density[:, None] * (variance + mean**2)
    found = case.native.moments(case.shape.estimate(case.theta, np.array([-1e300])), matrix)
    assert found[0] == pytest.approx(first / total, abs=1e-6)
    assert found[1] == pytest.approx(second / total - (first / total) ** 2, abs=1e-6)


def in_variances(case):
    """Each row's log density as a function of θ with its sds squared, and that φ."""
    sds, phi = case.shape.sds, case.theta.copy()
    phi[sds] **= 2

    def log_density(at):
        at = at.copy()
        at[sds] = np.sqrt(at[sds])
        return case.log_density(at)

    return log_density, phi


@every_shape
@pytest.mark.parametrize("errors", ["shared", "full"])
def test_the_outer_product_of_the_scores(shape, errors, simd):
    case = make(shape, 131, errors)
    scores = sandwich.row_gradients(*in_variances(case))
    expected = (scores.T * case.weights) @ scores
    assert case.native.curvature(case.at(case.theta))[1] == pytest.approx(
        expected, abs=1e-5 * np.abs(expected).max()
    )


@pytest.mark.parametrize("shape", SHAPES[:5], ids=str)
def test_the_information_is_minus_the_hessian(shape):
    case = make(shape, 70, "full")
    log_density, phi = in_variances(case)
    expected = sandwich.hessian(lambda at: -case.weights * log_density(at), phi)
    found, sds = case.native.curvature(case.at(case.theta))[0], case.shape.sds
    # The log odds bend the weights by the components' expected shares, as they do at a summit.
    count = case.shape.n_components - 1
    found[:count, :count] = expected[:count, :count]
    assert (found[sds, sds] > expected[sds, sds] - 1e-3 * np.abs(expected).max()).all()
    found[sds, sds] = expected[sds, sds]
    assert found == pytest.approx(expected, abs=1e-5 * np.abs(expected).max())


def test_a_search_gives_the_same_bits_on_any_number_of_threads():
    case, found = make((1, 2, 2, 0, 0), 3000, "diagonal", n_nodes=1), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            summit = case.native.search(case.at(case.theta), 5, 5, 0.1, 1.5, np.ones(2), print)[0]
            found.append([summit.at.theta, case.native.curvature(summit.at)[0]])
    np.testing.assert_equal(*found)


def test_the_core_refuses_what_does_not_fit_together():
    case, other = make(SHAPES[0], 5, "diagonal"), make(SHAPES[2], 5, "diagonal")
    for call in (
        lambda: case.at(np.zeros(3)),
        lambda: case.native.evaluate(other.at(other.theta)),
        lambda: case.native.moments(case.at(case.theta), np.eye(2)),
        lambda: case.native.climb(case.at(case.theta), 0.1, 1, 5, 0.1, np.array([2]), None),
        lambda: case.native.search(case.at(case.theta), 2, 2, 0.1, 1, np.ones(2), print),
    ):
        with pytest.raises(ValueError, match=r"match|wrong length|no such"):
            call()
