"""Random curves for the sweep. The first covariate enters the curve, and others linearly."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

import mmdkit as mk

from . import _problems as shared

# Each is `size` times a function of x and of other parameters, with a draw of those.
_SHAPES = {
    "parabola": (lambda p, x: p["slope"] * x + p["size"] * x**2 / 2, {"slope": (-2, 2)}),
    "exponential": (lambda p, x: p["size"] * np.exp(p["rate"] * x), {"rate": (-0.8, -0.3)}),
    "broken line": (
        lambda p, x: p["slope"] * x + 2 * p["size"] * np.maximum(x - p["place"], 0),
        {"slope": (-2, 2), "place": None},
    ),
    "power law": (lambda p, x: p["size"] * x ** p["index"], {"index": (1.3, 2.5)}),
    "step": (
        lambda p, x: 3 * p["size"] * special.expit((x - p["place"]) / p["width"]),
        {"place": None, "width": (0.2, 0.6)},
    ),
    "peak": (
        lambda p, x: 3 * p["size"] * np.exp(-(((x - p["place"]) / p["width"]) ** 2) / 2),
        {"place": None, "width": (0.4, 0.8)},
    ),
}


def _curve(shape: str, params: Any, X: Any) -> Any:
    others = [params[f"coef{j}"] for j in range(1, X.shape[1])]
    return params["level"] + _SHAPES[shape][0](params, X[:, 0]) + X[:, 1:] @ np.array(others)


def noisy_curve(rng: Any, largest: int) -> Any:
    """The truth leaves out the additive level, as a line's leaves out its intercept."""
    (n, d), (bars, size) = shared._size(rng, largest, 3), shared._bars(rng)
    shape, (true, dummies) = str(rng.choice(list(_SHAPES))), shared._covariates(rng, n, d)
    while dummies[0]:
        true, dummies = shared._covariates(rng, n, d)
    if shape == "power law":
        true[:, 0] = np.abs(true[:, 0] + 1)
    signal = shared._log_uniform(rng, 0.3, 3)
    truth = {"size": signal * rng.choice([-1, 1])}
    for name, ends in _SHAPES[shape][1].items():
        place = np.quantile(true[:, 0], rng.uniform(0.3, 0.7)) + rng.normal(0, 0.1)
        truth[name] = place if ends is None else rng.uniform(*ends)
    truth |= {f"coef{j}": rng.normal(0, signal) for j in range(1, d)}
    curve, sd = partial(_curve, shape), rng.choice([0, 0.3, 1, 3])
    scatter, residuals = shared._scatter(rng, true, sd)
    X, x_err = true.copy(), np.zeros((n, d))
    for j in np.flatnonzero(~dummies & (rng.random(d) < [0.85, 0.3, 0.3][:d])):
        X[:, j], x_err[:, j] = shared._measure(rng, true[:, j], bars, size)
    mean = partial(curve, truth | {"level": 1.0})
    y, y_err = shared._measure(rng, mean(true) + residuals, bars, size)

    kind, count = shared._outliers(rng, n, shared._IN_REGRESSIONS)
    shared._spoil_covariates(rng, X, dummies, kind, count)
    if shape == "power law":  # a row that no true value explains is refused
        X[:count, 0] = np.where(X[:count, 0] == -99, 999, np.abs(X[:count, 0]))
        X[:, 0] = np.maximum(X[:, 0], -5 * x_err[:, 0])
    with np.errstate(all="ignore"):
        nearby = np.nan_to_num([mean(X + x_err * rng.normal(size=X.shape)) for _ in range(20)])
    nearby = np.clip(nearby, -1e6, 1e6)
    spread = np.sqrt(sd**2 + y_err**2 + nearby.var(axis=0))
    shared._spoil_response(rng, y, nearby.mean(axis=0), spread, kind, count)

    start = {name: value * rng.lognormal(0, 0.5) for name, value in truth.items()} | {"level": 0}
    bounds = {"width": (0.01, None)} if "width" in start else None

    def read(fit: Any) -> tuple[Any, Any, Any]:
        parts = fit.params_, fit.stderr_, fit.conf_int()
        return tuple(np.array([part[name] for name in truth]) for part in parts)

    factors = {"n": n, "d": d, "curve": shape, "bars": bars, "size": size, "scatter": scatter}
    factors |= {"sd": sd, "signal": signal, "outliers": kind, "share": count / n}
    return shared.Problem(
        mk.CurveRegressor(curve, start, bounds),
        {"X": X, "y": y, "x_err": x_err, "y_err": y_err},
        np.array(list(truth.values())),
        read,
        factors,
        shared.without_background,
    )
