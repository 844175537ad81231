"""What users would otherwise run: Gaussian maximum likelihood and extreme deconvolution."""

import logging
from types import ModuleType
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ._noisy import MIX_MEANS, MIX_SDS, MIX_WEIGHTS, Line


def extreme_deconvolution(pygmmis: ModuleType, X: Any, err: Any) -> tuple[Any, Any, Any]:
    """pygmmis's EM from the true mixture, run to convergence: weights, means and variances."""
    logging.getLogger("pygmmis").setLevel(logging.ERROR)
    mixture = pygmmis.GMM(K=3, D=1)
    mixture.amp[:], mixture.mean[:, 0], mixture.covar[:, 0, 0] = MIX_WEIGHTS, MIX_MEANS, MIX_SDS**2
    # A looser tolerance stops EM while it is still near the truth, which flatters it.
    pygmmis.fit(mixture, X, covar=err[:, None, None] ** 2, init_method="none", tol=1e-10)
    return mixture.amp, mixture.mean, mixture.covar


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
