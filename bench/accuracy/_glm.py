"""Maximum likelihood for generalised linear models, in plain NumPy and SciPy."""

from typing import Any

import numpy as np
from scipy import optimize, special, stats


def likeliest_slopes(family: str, X: Any, y: Any) -> Any:
    full = np.column_stack([np.ones(len(y)), X])
    if family == "gaussian":
        return np.linalg.lstsq(full, y)[0][1:]

    def loss(theta: Any) -> float:
        eta = full @ theta[:-1]
        if family == "beta":
            a, b = np.exp(theta[-1]) * special.expit([eta, -eta])
            return float(-stats.beta.logpdf(np.clip(y, 1e-300, 1 - 1e-16), a, b).mean())
        if family == "logistic":
            return float(np.mean(np.logaddexp(0, eta) - y * eta))
        if family == "poisson":
            return float(np.mean(np.exp(eta) - y * eta))
        return float(np.mean(y * np.exp(-eta) + eta))  # a gamma law's shape does not move η

    with np.errstate(all="ignore"):
        return optimize.minimize(loss, np.zeros(full.shape[1] + 1), tol=1e-6).x[1:-1]
