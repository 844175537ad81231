"""Three curves through a noisy covariate, and the usual ways of fitting them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

import mmdkit as mk


def parabola(params: Any, X: Any) -> Any:
    return params["a"] + (params["b"] + params["c"] * X[:, 0]) * X[:, 0]


def exponential(params: Any, X: Any) -> Any:
    return params["level"] + params["size"] * np.exp(params["rate"] * X[:, 0])


def broken_line(params: Any, X: Any) -> Any:
    past = X[:, 0] - params["knee"]
    return params["height"] + past * np.where(past < 0, params["left"], params["right"])


# The function, the truth, and a rough start.
CURVES = {
    "parabola": (parabola, {"a": 1.0, "b": 1.0, "c": 0.5}, {"a": 0.0, "b": 0.0, "c": 0.0}),
    "exponential": (
        exponential,
        {"level": 1.0, "size": 2.0, "rate": 0.5},
        {"level": 0.0, "size": 1.0, "rate": 1.0},
    ),
    "broken line": (
        broken_line,
        {"height": 1.0, "knee": 0.5, "left": -1.0, "right": 2.0},
        {"height": 0.0, "knee": 0.0, "left": 1.0, "right": 1.0},
    ),
}
# Each has mean 0 and sd 1.
COVARIATES = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: (rng.lognormal(0, 0.5, n) - 1.1331) / 0.6039,
    "bimodal": lambda rng, n: rng.choice([-0.9, 0.9], n) + rng.normal(0, 0.19**0.5, n),
}


@dataclass
class Sample:
    name: str
    X: Any
    y: Any
    x_err: float
    y_err: float

    @property
    def truth(self) -> Any:
        return np.array(list(CURVES[self.name][1].values()))

    def fit(self, start: Any = None, **options: Any) -> Any:
        curve, _, rough = CURVES[self.name]
        estimator = mk.CurveRegressor(curve, start or rough, **options)
        return estimator.fit(self.X, self.y, x_err=self.x_err, y_err=self.y_err)

    def curve(self, x: Any, params: Any) -> Any:
        function, truth, _ = CURVES[self.name]
        return function(dict(zip(truth, params, strict=True)), x.reshape(-1, 1))


def sample(
    seed: int,
    name: str = "parabola",
    covariate: str = "Gaussian",
    x_err: float = 0.5,
    *,
    n: int = 1000,
    y_err: float = 0.2,
    scatter: float = 0.2,
    outliers: float = 0.0,
) -> Sample:
    """Outliers have y moved up or down by 3 to 10 times its own sd."""
    rng, (curve, truth, _) = np.random.default_rng(seed), CURVES[name]
    true = COVARIATES[covariate](rng, n)[:, None]
    X, y = rng.normal(true, x_err), rng.normal(curve(truth, true), np.hypot(y_err, scatter))
    count = round(outliers * n)
    y[:count] += y.std() * rng.uniform(3, 10, count) * rng.choice([-1, 1], count, p=[0.25, 0.75])
    return Sample(name, X, y, x_err, y_err)


# The baselines all start from the truth.
def naive(data: Sample, x: Any = None) -> Any:
    x = data.X[:, 0] if x is None else x
    with np.errstate(all="ignore"):
        return least_squares(lambda at: data.curve(x, at) - data.y, data.truth, method="lm").x


def calibrated(data: Sample) -> Any:
    """Regression calibration: least squares on the best linear prediction of the true x."""
    x = data.X[:, 0]
    return naive(data, x.mean() + (x - x.mean()) * (1 - data.x_err**2 / x.var()))


def simex(data: Sample, seed: int, draws: int = 5) -> Any:
    """Adds noise of 0.5 to 2 times the variance, and extrapolates a quadratic back to −1."""
    rng, x, added = np.random.default_rng(seed), data.X[:, 0], np.linspace(0, 2, 5)
    means = [naive(data)] + [
        np.mean([naive(data, rng.normal(x, data.x_err * more**0.5)) for _ in range(draws)], axis=0)
        for more in added[1:]
    ]
    return np.array([1, -1, 1]) @ np.polyfit(added, means, 2)


def orthogonal(odrpack: Any, data: Sample, scatter: float = 0.2, **options: Any) -> Any:
    """It has no scatter of its own, so it is told the true one, as a part of y's error."""
    weights = {"weight_x": data.x_err**-2, "weight_y": 1 / (data.y_err**2 + scatter**2)}
    return odrpack.odr_fit(data.curve, data.X[:, 0], data.y, data.truth, **weights, **options).beta
