"""Simulated noisy data with a known truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

import mmdkit as mk

MIX_WEIGHTS, MIX_MEANS, MIX_SDS = np.array([[0.3, 0.4, 0.3], [-4, 0, 3], [0.7, 0.5, 1]])
_SKEWED = stats.gamma(2, loc=-(2**0.5), scale=0.5**0.5)
# name: (what `noise=` takes, a unit-variance SciPy law)
LAWS: dict[str, tuple[Any, Any]] = {
    "gaussian": ("gaussian", stats.norm()),
    "laplace": ("laplace", stats.laplace(scale=0.5**0.5)),
    "t": (mk.noise.StudentT(3), stats.t(3, scale=3**-0.5)),
    "uniform": ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
    "skewed": (_SKEWED, _SKEWED),
}
LINES = [
    "plain",
    "t",
    "leverage",
    "tight",
    "trend",
    "trend-measured",
    "correlated",
    "skew",
    "dummy",
]


def mix(seed: int, law: str = "gaussian", n: int = 2000, junk: float = 0.0) -> tuple[Any, Any]:
    """X and err: three components, with error bars U(0.2, 1.5)."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=MIX_WEIGHTS)
    err = rng.uniform(0.2, 1.5, n)
    x = rng.normal(MIX_MEANS[labels], MIX_SDS[labels]) + err * LAWS[law][1].rvs(n, rng)
    x[: round(junk * n)] = rng.uniform(-30, 30, round(junk * n))
    return x[:, None], err


def mix_error(weights: Any, means: Any, variances: Any) -> float:
    """The integrated squared error of a fitted latent density."""
    signed = np.append(weights, -MIX_WEIGHTS)
    means, variances = np.append(means, MIX_MEANS), np.append(variances, MIX_SDS**2)
    overlaps = stats.norm.pdf(means[:, None], means, np.sqrt(variances[:, None] + variances))
    return float(signed @ overlaps @ signed)


@dataclass(frozen=True)
class Line:
    X: Any
    y: Any
    bars: dict[str, Any]
    noise: Any
    truth: dict[str, Any]

    def fit(self, **options: Any) -> Any:
        regressor = mk.ErrorsInVariablesRegressor(noise=self.noise, **options)
        return regressor.fit(self.X, self.y, **self.bars)


def line(seed: int, variant: str = "plain", n: int = 1000, law: str = "gaussian") -> Line:
    """y = 1 + 2x + N(0, 0.5²), with x = ±1 + N(0, 0.6²) and errors on both, or a variant."""
    rng = np.random.default_rng(seed)
    noise, errors = LAWS["t" if variant == "t" else law]
    if variant == "correlated":
        x, covariance = rng.normal(size=n), np.array([[0.25, 0.2], [0.2, 0.25]])
        measured = np.outer(x, [1, 2]) + rng.multivariate_normal([0, 0], covariance, n)
        truth = {"intercept": 0.0, "coef": [2.0], "scatter": 0.0}
        return Line(measured[:, :1], measured[:, 1], {"err_cov": covariance}, noise, truth)

    unit = 0.02 if variant == "tight" else 1.0
    truth = {"intercept": 1.0, "coef": [2.0], "scatter": 0.5 * unit}
    x = rng.choice([-1.0, 1.0], n) + rng.normal(0, 0.6, n)
    x_err, y_err = unit * rng.uniform(0.2, 1, n), unit * rng.uniform(0.2, 0.8, n)
    dummy, wobble = np.zeros(n), rng.normal(0, 0.3, n)
    if variant.startswith("trend"):
        x = rng.normal(size=n)
        x_err = 0.3 * np.exp(-0.3 * x + wobble)
    elif variant == "skew":
        x = rng.lognormal(0, 0.7, n)
    elif variant == "dummy":
        dummy = rng.integers(2, size=n).astype(float)
        x += dummy
    y = 1 + 2 * x - 1.5 * dummy + rng.normal(0, 0.5 * unit, n) + y_err * errors.rvs(n, rng)
    x = x + x_err * errors.rvs(n, rng)

    bad = n // 10
    if variant == "trend-measured":
        x_err = 0.3 * np.exp(-0.3 * x + wobble)
    elif variant == "leverage":
        x[:bad], y[:bad] = rng.normal(5, 0.5, bad), rng.normal(-8, 1, bad)
    elif variant == "near":
        y[: round(0.08 * n)] += 4
    elif variant == "tight":
        y[:bad] += 0.24
    elif variant == "dummy":
        bars = {"x_err": np.column_stack([x_err, 0 * x_err]), "y_err": y_err}
        return Line(np.column_stack([x, dummy]), y, bars, noise, truth | {"coef": [2.0, -1.5]})
    return Line(x[:, None], y, {"x_err": x_err, "y_err": y_err}, noise, truth)
