"""What users would otherwise run: Gaussian maximum likelihood and extreme deconvolution."""

from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import minimize

from ._noisy import MIX_MEANS, MIX_SDS, MIX_WEIGHTS, Line


def extreme_deconvolution(X: Any, err: Any) -> tuple[Any, Any, Any]:
    """Maximum likelihood under Gaussian noise, from the truth: weights, means and variances."""

    def deviance(theta: Any) -> tuple[float, Any]:
        odds, means, sds = theta.reshape(3, 3)
        totals, weights = sds**2 + err[:, None] ** 2, special.softmax(odds)
        pulls = (X - means) / totals
        logs = np.log(weights) - (pulls**2 * totals + np.log(totals)) / 2
        total = np.logaddexp.reduce(logs, axis=1)
        shares = np.exp(logs - total[:, None])
        scores = [shares - weights, shares * pulls, shares * sds * (pulls**2 - 1 / totals)]
        return -total.mean(), -np.mean(scores, axis=1).ravel()

    start = np.concatenate([np.log(MIX_WEIGHTS), MIX_MEANS, MIX_SDS])
    odds, means, sds = minimize(deviance, start, jac=True, method="BFGS", tol=1e-7).x.reshape(3, 3)
    return special.softmax(odds), means, sds**2


def least_squares_slope(data: Line) -> float:
    design = np.column_stack([data.X, np.ones(len(data.y))])
    return float(np.linalg.lstsq(design, data.y)[0][0])


def likelihood_slope(data: Line) -> float:
    """The slope of a Gaussian-noise likelihood with two Gaussians for the true x."""
    x, y = data.X[:, 0], data.y
    if "err_cov" in data.bars:
        (xx, xy), (_, yy) = data.bars["err_cov"]
    else:
        xx, xy, yy = data.bars["x_err"] ** 2, 0.0, data.bars["y_err"] ** 2
    guess = least_squares_slope(data)
    unit = np.std(y - guess * x)

    def deviance(theta: Any) -> float:
        intercept, slope, scatter = theta[:3] * unit + [0, guess, 0]
        weights = np.array([[1], [np.exp(theta[3])]]) / (1 + np.exp(theta[3]))
        means, variances = theta[4:6, None], theta[6:, None] ** 2
        # x, and then the residual given x
        gain = (xy - slope * xx) / (variances + xx)
        spread = scatter**2 + yy - 2 * slope * xy + slope**2 * xx - gain * (xy - slope * xx)
        gaps = y - intercept - slope * x - gain * (x - means)
        squares = (x - means) ** 2 / (variances + xx) + gaps**2 / spread
        logs = np.log(weights) - (squares + np.log((variances + xx) * spread)) / 2
        return float(-np.logaddexp(*logs).mean())

    start = [np.mean(y - guess * x) / unit, 0, 0.5, 0, *np.quantile(x, [0.25, 0.75]), 0.6, 0.6]
    with np.errstate(all="ignore"):
        return float(guess + unit * minimize(deviance, start, method="L-BFGS-B").x[1])
