"""Random problems for every estimator. One seed draws a whole problem, with its truth."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.base import clone

import mmdkit as mk

from . import _incomplete_laws
from ._glm import likeliest_slopes

M = mk.models


@dataclass
class Problem:
    estimator: Any
    arguments: dict[str, Any]
    truth: Any
    # From the fit to its estimates of the truth, their standard errors and their 95% limits.
    read: Callable[[Any], tuple[Any, Any, Any]]
    factors: dict[str, Any] = field(default_factory=dict)
    # Maximum likelihood's estimates of the truth, which problems without outliers are held against.
    likeliest: Callable[["Problem"], Any] | None = None
    true_values: Any = None  # of the columns that have error bars
    labels: Any = None  # each row's component, in a mixture

    def fit(self) -> Any:
        return self.estimator.fit(**self.arguments)


def without_background(problem: Problem) -> Any:
    """Maximum likelihood, for an estimator that is refined."""
    estimator = clone(problem.estimator).set_params(contamination=0)
    return problem.read(estimator.fit(**problem.arguments))[0]


def _plain_glm(problem: Problem) -> Any:
    return likeliest_slopes(problem.factors.get("family", "logistic"), **problem.arguments)


def _log_uniform(rng: Any, low: float, high: float, size: Any = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _size(rng: Any, largest: int, most_columns: int = 8) -> tuple[int, int]:
    n = round(_log_uniform(rng, 15, largest))
    return n, int(rng.integers(1, min(most_columns, n // 10) + 1))


def _covariates(rng: Any, n: int, d: int) -> tuple[Any, Any]:
    """Columns of about unit variance, and which of them are dummies."""
    shapes = {
        "gaussian": lambda: rng.normal(size=n),
        "uniform": lambda: rng.uniform(-(3**0.5), 3**0.5, n),
        "log-normal": lambda: rng.lognormal(0, 0.7, n),
        "bimodal": lambda: rng.choice([-0.9, 0.9], n) + rng.normal(0, 0.45, n),
        "discrete": lambda: rng.integers(4, size=n) - 1.5,
        "t": lambda: rng.standard_t(3, n) / 3**0.5,
        "dummy": lambda: 1.0 * (rng.permutation(n) < max(3, n * _log_uniform(rng, 0.02, 0.5))),
    }
    names = rng.choice(list(shapes), d)
    X, dummies = np.column_stack([shapes[name]() for name in names]), names == "dummy"
    if rng.random() < 0.5:
        X[:, ~dummies] += 0.6 * X[:, ~dummies][:, :1] * (np.arange(np.sum(~dummies)) > 0)
    return X, dummies


def _measure(rng: Any, true: Any, kind: str, size: float) -> tuple[Any, Any]:
    """Measurements of one column, and their error bars."""
    n, centre, signal = len(true), np.median(true), stats.iqr(true) / 1.35 or true.std() or 1.0
    bars = size * signal * (10 ** rng.uniform(-2, 1, n) if kind == "spread" else np.ones(n))
    slope = rng.choice([-1, 1]) * rng.uniform(0.1, 0.3) * (kind in ("true", "measured"))
    bars *= np.exp(rng.normal(0, rng.choice([0, 0.25]) * bool(slope), n))

    def follow(values: Any) -> Any:
        return bars * np.exp(slope * np.clip((values - centre) / signal, -5, 5))

    measured = true + follow(true) * rng.normal(size=n)
    return measured, follow(measured if kind == "measured" else true)


def _bars(rng: Any) -> tuple[str, float]:
    return str(rng.choice(["equal", "spread", "true", "measured"])), _log_uniform(rng, 0.05, 2)


def _outliers(rng: Any, n: int, kinds: list[str]) -> tuple[str, int]:
    if rng.random() > 0.6:
        return "none", 0
    return str(rng.choice(kinds)), max(1, int(n * _log_uniform(rng, 0.01, 0.3)))


def _spoil_covariates(rng: Any, X: Any, dummies: Any, kind: str, count: int) -> None:
    columns = np.flatnonzero(~dummies)
    if not columns.size:
        return
    j, spread = rng.choice(columns), X[:, columns].std(axis=0)
    if kind in ("near clump", "far clump"):
        distance = rng.uniform(3, 5) if kind == "near clump" else rng.uniform(10, 50)
        place = np.median(X[:, j]) + rng.choice([-1, 1]) * distance * X[:, j].std()
        X[:count, columns] *= 0.3
        X[:count, j] += place
    elif kind == "diffuse":
        X[:count, columns] = spread * rng.uniform(-30, 30, (count, len(columns)))
    elif kind == "code in x":
        X[:count, j] = -99


def _slopes(fit: Any) -> tuple[Any, Any, Any]:
    return fit.coef_, fit.coef_stderr_, fit.conf_int()["coef"]


_IN_REGRESSIONS = ["vertical", "near clump", "far clump", "diffuse", "code in x", "code in y"]


def _scatter(rng: Any, X: Any, sd: float) -> tuple[str, Any]:
    kind, n = str(rng.choice(["gaussian", "gaussian", "skewed", "growing"])), len(X)
    draws = (rng.gamma(4, size=n) - 4) / 2 if kind == "skewed" else rng.normal(size=n)
    return kind, sd * draws * np.exp(0.4 * np.clip(X[:, 0], -3, 3) * (kind == "growing"))


def _spoil_response(rng: Any, y: Any, line: Any, sd: Any, kind: str, count: int) -> None:
    if kind in ("vertical", "near clump", "far clump"):
        away = rng.choice([-1, 1]) * (rng.uniform(7, 20) + rng.normal(size=len(y)))
        y[:count] = (line + sd * away)[:count]
    elif kind == "diffuse":
        y[:count] = y.std() * rng.uniform(-30, 30, count)
    elif kind == "code in y":
        y[:count] = -999


def noisy_line(rng: Any, largest: int) -> Problem:
    (n, d), (bars, size) = _size(rng, largest), _bars(rng)
    true, dummies = _covariates(rng, n, d)
    coef, sd = rng.normal(0, _log_uniform(rng, 0.2, 3), d), rng.choice([0, 0.3, 1, 3])
    scatter, residuals = _scatter(rng, true, sd)
    X, x_err = true.copy(), np.zeros((n, d))
    for j in np.flatnonzero(~dummies & (rng.random(d) < 0.7)):
        X[:, j], x_err[:, j] = _measure(rng, true[:, j], bars, size)
    true = np.column_stack([true, true @ coef + residuals])
    y, y_err = _measure(rng, true[:, -1], bars, size)
    kind, count = _outliers(rng, n, _IN_REGRESSIONS)
    _spoil_covariates(rng, X, dummies, kind, count)
    _spoil_response(rng, y, X @ coef, np.sqrt(sd**2 + y_err**2 + x_err**2 @ coef**2), kind, count)
    factors = {
        "n": n,
        "d": d,
        "bars": bars,
        "size": size,
        "scatter": scatter,
        "outliers": kind,
        "share": count / n,
    }
    arguments = {"X": X, "y": y, "x_err": x_err, "y_err": y_err}
    return Problem(
        mk.ErrorsInVariablesRegressor(), arguments, coef, _slopes, factors, without_background, true
    )


def regression(rng: Any, largest: int) -> Problem:
    (n, d), family = (
        _size(rng, largest),
        str(rng.choice(["gaussian"] * 3 + ["exponential", "gamma", "beta", "poisson"])),
    )
    X, dummies = _covariates(rng, n, d)
    coef = rng.normal(0, _log_uniform(rng, 0.2, 3) if family == "gaussian" else 0.5 / d**0.5, d)
    (kind, count), level, scatter = _outliers(rng, n, _IN_REGRESSIONS), rng.uniform(-1, 2), "none"
    if family == "gaussian":
        scatter, residuals = _scatter(rng, X, 1.0)
        y = X @ coef + residuals
        if rng.random() < 0.2:
            scatter, y = "rounded", np.round(y)
        _spoil_covariates(rng, X, dummies, kind, count)
        _spoil_response(rng, y, X @ coef, 1.0, kind, count)
    else:
        shape = 1.0 if family == "exponential" else _log_uniform(rng, 1.5, 20)
        scatter = "overdispersed" if family == "poisson" and rng.random() < 0.4 else "none"

        def law(eta: Any) -> Any:
            mean = (
                special.expit(np.clip(eta, -6, 6))
                if family == "beta"
                else np.exp(np.clip(eta, -15, 15))
            )
            if family == "beta":
                return stats.beta(5 * shape * mean, 5 * shape * (1 - mean))
            if family != "poisson":
                return stats.gamma(shape, scale=mean / shape)
            return (
                stats.poisson(mean)
                if scatter == "none"
                else stats.nbinom(shape, shape / (shape + mean))
            )

        y = law(level + X @ coef).rvs(random_state=rng).astype(float)
        _spoil_covariates(rng, X, dummies, kind, count)
        if kind in ("vertical", "near clump", "far clump"):
            y[:count] = law(level + X[:count] @ coef).isf(10 ** rng.uniform(-12, -8, count))
        y[: count * (kind == "code in y")] = -999
    factors = {
        "n": n,
        "d": d,
        "family": family,
        "scatter": scatter,
        "outliers": kind,
        "share": count / n,
    }
    return Problem(mk.MMDRegressor(family), {"X": X, "y": y}, coef, _slopes, factors, _plain_glm)


def classification(rng: Any, largest: int) -> Problem:
    while True:
        n, d = _size(rng, largest)
        X, dummies = _covariates(rng, n, d)
        coef = rng.normal(0, _log_uniform(rng, 0.2, 2) / d**0.5, d)
        y = rng.choice([0, 0, -2, -4]) + X @ coef + rng.logistic(size=n) > 0
        kind, count = _outliers(rng, n, ["far clump", "diffuse", "code in x"])
        if min(y[count:].sum(), np.sum(~y[count:])) >= 2 * d + 2:
            break
    _spoil_covariates(rng, X, dummies, kind, count)
    if kind == "far clump" and not dummies.all():
        y[:count] = X[:count] @ coef < 0
    factors = {"n": n, "d": d, "outliers": kind, "share": count / n}
    return Problem(mk.MMDClassifier(), {"X": X, "y": y}, coef, _slopes, factors, _plain_glm)


def _spoil_values(rng: Any, X: Any, bars: Any, kinds: list[str]) -> tuple[str, int]:
    (kind, count), (low, high) = _outliers(rng, len(X), kinds), np.quantile(X, [0.01, 0.99], axis=0)
    reach = high - low + 3 * np.broadcast_to(bars, X.shape)[:count]
    if kind == "far clump":
        X[:count] = high + rng.uniform(2, 10) * reach * (
            1 + 0.02 * rng.normal(size=X[:count].shape)
        )
    elif kind == "diffuse":
        X[:count] = high + reach * rng.uniform(-20, 20, X[:count].shape)
    elif kind == "code":
        X[:count] = -9999
    return kind, count


def _any_law(rng: Any) -> Any:
    scale, shape = _log_uniform(rng, 0.3, 10), _log_uniform(rng, 1, 10)
    laws = [
        M.Gaussian(shape, scale),
        M.Cauchy(shape, scale),
        M.Laplace(shape, scale),
        M.StudentT(1 + shape, 0, scale),
        M.LogNormal(np.log(scale), shape / 8),
        M.Exponential(scale),
        M.Gamma(shape, scale),
        M.Pareto(1 + shape, scale),
        M.Uniform(shape, shape + scale),
        M.Beta(shape, 1 + scale),
        M.Poisson(scale * shape),
        M.Geometric(1 / (1 + shape)),
        M.NegativeBinomial(shape, 1 / (2 + scale)),
    ]
    return laws[rng.integers(len(laws))]


def _parameters(fit: Any) -> tuple[Any, Any, Any]:
    parts = fit.params_, fit.stderr_, fit.conf_int()
    return tuple(np.array([part[name] for name in vars(fit.model)]) for part in parts)


def _law_problem(truth: Any, arguments: Any, factors: Any, selection: Any = None) -> Problem:
    estimator = mk.MMDEstimator(type(truth)(), selection=selection, random_state=0)
    values, factors = np.array(list(vars(truth).values())), factors | {"law": type(truth).__name__}
    return Problem(estimator, arguments, values, _parameters, factors, without_background)


def law(rng: Any, largest: int) -> Problem:
    n, truth = _size(rng, largest)[0], _any_law(rng)
    bars, size = _bars(rng) if rng.random() < 0.5 else ("none", 0.0)
    x, err = truth.sample(n, rng)[:, 0], None
    if bars != "none":
        x, err = _measure(rng, x, bars, size)
    X = x[:, None]
    kind, count = _spoil_values(
        rng, X, 0.0 if err is None else err[:, None], ["far clump", "diffuse", "code"]
    )
    factors = {"n": n, "bars": bars, "size": size, "outliers": kind, "share": count / n}
    return _law_problem(truth, {"X": X, "err": err}, factors)


def incomplete_law(rng: Any, largest: int) -> Problem:
    n, truth = _size(rng, largest)[0], _any_law(rng)
    made = _incomplete_laws.measure(rng, lambda k: truth.sample(k, rng)[:, 0], _spoil_values, n)
    return _law_problem(truth, *made)


def mixture(rng: Any, largest: int) -> Problem:
    """The truth is the mean of the whole latent law, whatever number of components is chosen."""
    (n, d), (bars, size) = _size(rng, largest), _bars(rng)
    count = int(rng.integers(1, min(5, 1 + n // (30 * d)) + 1))
    weights, means = rng.dirichlet(np.full(count, 4)), rng.normal(0, rng.uniform(1, 3), (count, d))
    roots, labels = np.eye(d) + rng.normal(0, 0.25, (count, d, d)), rng.choice(count, n, p=weights)
    true = means[labels] + (roots[labels] @ rng.normal(size=(n, d, 1)))[..., 0]
    X, err = np.stack([_measure(rng, column, bars, size) for column in true.T], axis=2)
    kind, bad = _spoil_values(rng, X, err, ["diffuse"])

    def read(fit: Any) -> tuple[Any, Any, Any]:
        # Outliers may earn components of their own, which are no part of the law.
        real = np.einsum("kjj->k", fit.covariances_) + np.sum(
            fit.means_**2, axis=1
        ) < 50 * np.trace(true.T @ true / n)
        real |= not real.any()
        shares = fit.weights_ * real / (fit.weights_ @ real)
        mean = shares @ fit.means_
        in_weights = (fit.means_ - mean).T * real / (fit.weights_ @ real)
        gradient, end = np.hstack([in_weights, np.kron(shares, np.eye(d))]), len(shares) * (1 + d)
        estimates = fit._estimates
        errors = np.sqrt(np.abs(np.diag(gradient @ estimates.covariance[:end, :end] @ gradient.T)))
        return mean, errors, mean[:, None] + np.outer(errors, [-1, 1]) * estimates.multiplier(0.95)

    factors = {"n": n, "d": d, "bars": bars, "size": size, "outliers": kind, "share": bad / n}
    return Problem(
        mk.DeconvolutionMixture(),
        {"X": X, "err": err},
        weights @ means,
        read,
        factors,
        without_background,
        true,
        labels,
    )


def curve(rng: Any, largest: int) -> Problem:
    from ._curve_problems import noisy_curve  # which builds on this module

    return noisy_curve(rng, largest)


def _built_on_these(module: str, name: str) -> Callable[[Any, int], Problem]:
    def make(rng: Any, largest: int) -> Problem:
        found: Problem = getattr(importlib.import_module(f"{__package__}.{module}"), name)(
            rng, largest
        )
        return found

    return make


KINDS = {
    "DeconvolutionMixture": mixture,
    "DeconvolutionMixture, incomplete": _built_on_these("_incomplete", "mixture"),
    "ErrorsInVariablesRegressor": noisy_line,
    "ErrorsInVariablesRegressor, incomplete": _built_on_these("_incomplete", "line"),
    "ErrorsInVariablesRegressor, restricted": _built_on_these(
        "_noisy_responses", "restricted_line"
    ),
    "CurveRegressor": curve,
    "MMDEstimator": law,
    "MMDEstimator, incomplete": incomplete_law,
    "MMDRegressor": regression,
    "MMDRegressor, noisy": _built_on_these("_noisy_responses", "regression"),
    "MMDClassifier": classification,
    "MMDClassifier, noisy": _built_on_these("_noisy_responses", "classification"),
}


def draw(estimator: str, seed: int, largest: int = 20_000) -> Problem:
    return KINDS[estimator](np.random.default_rng([seed, len(estimator)]), largest)
