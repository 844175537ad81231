"""The noisy mixture's objective and posterior, row by row from the formulas."""

import numpy as np
from scipy import stats


def expected_kernel(gap, covariance, bandwidths):
    """E k(Y, x) for Y − x ~ N(gap, covariance) and a Gaussian kernel."""
    total = np.diag(bandwidths**2) + covariance
    return (
        np.prod(bandwidths)
        / np.sqrt(np.linalg.det(total))
        * np.exp(-gap @ np.linalg.solve(total, gap) / 2)
    )


def row_terms(x, noise, weights, means, covariances, bandwidths):
    """(n, 2): E k(Y, Y′) and E k(Y, x) for rows with Gaussian errors of covariance `noise`."""
    components = list(zip(weights, means, covariances, strict=True))
    return np.array(
        [
            [
                sum(
                    w * v * expected_kernel(m - n, s + t + 2 * error, bandwidths)
                    for w, m, s in components
                    for v, n, t in components
                ),
                sum(w * expected_kernel(row - m, s + error, bandwidths) for w, m, s in components),
            ]
            for row, error in zip(x, noise, strict=True)
        ]
    )


def posterior(x, err, law, weights, means, variances):
    """Posterior means and sds in one dimension, by a sum over a fine grid."""
    grid = np.linspace(-15, 15, 30_001)
    prior = stats.norm.pdf(grid[:, None], means, np.sqrt(variances)) @ weights
    mass = prior * law.pdf((x[:, None] - grid) / err[:, None])
    mass /= mass.sum(axis=1, keepdims=True)
    mean = mass @ grid
    return mean, np.sqrt(mass @ grid**2 - mean**2)
