"""The sandwich covariance of any M-estimator, from differences of its rows' losses."""

import numpy as np


def row_gradients(row_losses, theta, step=1e-5):
    moves = step * np.eye(len(theta))
    return np.transpose([row_losses(theta + m) - row_losses(theta - m) for m in moves]) / (2 * step)


def hessian(row_losses, theta, step=1e-4):
    """Of the sum over rows."""
    return row_gradients(lambda at: row_gradients(row_losses, at, step).sum(axis=0), theta, step)


def covariance(row_losses, theta):
    """A⁻¹ B A⁻¹, times n / (n − p)."""
    scores = row_gradients(row_losses, theta)
    inverse, (n, p) = np.linalg.inv(hessian(row_losses, theta)), scores.shape
    return inverse @ (n * np.cov(scores.T, bias=True)) @ inverse * n / (n - p)
