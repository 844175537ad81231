"""Every native law on the line, and every family, with its twin in SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import mmdkit as mk

M = mk.models
LAWS = {
    M.Gaussian(3, 2): stats.norm(3, 2),
    M.Cauchy(3, 2): stats.cauchy(3, 2),
    M.StudentT(3, 1, 2): stats.t(3, 1, 2),
    M.Laplace(3, 2): stats.laplace(3, 2),
    M.LogNormal(1, 0.7): stats.lognorm(0.7, 0, np.e),
    M.Pareto(2.5, 3): stats.pareto(2.5, 0, 3),
    M.Exponential(0.5): stats.expon(0, 2),
    M.Gamma(0.7, 0.5): stats.gamma(0.7, 0, 2),
    M.Beta(2, 5): stats.beta(2, 5),
    M.Uniform(1, 4): stats.uniform(1, 3),
    M.DiscreteUniform(-2, 9): stats.randint(-2, 10),
    M.Poisson(40): stats.poisson(40),
    M.Geometric(0.3): stats.geom(0.3),
    M.Binomial(8, 0.8): stats.binom(8, 0.8),
    M.NegativeBinomial(2.5, 0.2): stats.nbinom(2.5, 0.2),
}
JOINT = [M.MultivariateGaussian([1, -2], [[1, 0.5], [0.5, 2]]), M.Dirac([1.5, -2.0])]
SCALES = {
    "gaussian": 1.5,
    "exponential": 1,
    "gamma": 0.4,
    "beta": 0.1,
    "poisson": 1,
    "logistic": 1,
    "negative_binomial": 0.3,
}
COEF = np.array([0.5, 0.8, -0.5])


def _named(models):
    return pytest.mark.parametrize("truth", models, ids=lambda model: type(model).__name__)


every_law, every_model = _named(LAWS), _named([*LAWS, *JOINT])
every_family = pytest.mark.parametrize("family", SCALES)


def response_law(family, eta, scale):
    mean = special.expit(eta) if family in ("beta", "logistic") else np.exp(eta)
    if family == "beta":
        return stats.beta(mean * (1 / scale - 1), (1 - mean) * (1 / scale - 1))
    if family in ("exponential", "gamma"):
        return stats.gamma(1 / scale, 0, mean * scale)
    if family == "negative_binomial":
        return stats.nbinom(1 / scale, 1 / (1 + scale * mean))
    if family == "gaussian":
        return stats.norm(eta, scale)
    return stats.poisson(mean) if family == "poisson" else stats.bernoulli(mean)


def regression_data(family, n, rng):
    X = rng.normal(size=(n, 2))
    law = response_law(family, COEF[0] + X @ COEF[1:], SCALES[family])
    return X, law.rvs(random_state=rng).astype(float)


def regression(family, **options):
    return (
        mk.MMDClassifier(**options) if family == "logistic" else mk.MMDRegressor(family, **options)
    )


def line(fit):
    """The intercept and coefficients, and their standard errors."""
    return np.append(fit.intercept_, fit.coef_), np.append(fit.intercept_stderr_, fit.coef_stderr_)


def assert_near(fit, expected, stderrs=4.0):
    for name, value in expected.items():
        gap = np.abs(fit.params_[name] - np.array(value))
        assert np.all(gap <= stderrs * fit.stderr_[name]), (name, fit.params_, fit.stderr_)
