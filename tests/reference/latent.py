"""The noisy mixture's objective and posterior, row by row from the formulas."""

import numpy as np
from scipy import special, stats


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


def joint_law(theta, count, m, dim, q):
    """Weights, means, covariances and the shift, from θ as in mixture_layout.hpp."""
    rest = iter(theta)

    def take(n):
        return np.array([next(rest) for _ in range(n)])

    weights = special.softmax(np.append(0, take(count - 1)))
    means, roots = np.zeros((count, dim)), np.zeros((count, dim, dim))
    for k in range(count):
        means[k, :m], lower = take(m), np.zeros((m, m))
        lower[np.tril_indices(m)] = take(m * (m + 1) // 2)
        roots[k, :m, :m] = (np.tril(lower, -1) + np.eye(m)) * np.diag(lower)
    for i in range(m, dim):
        intercept, *slopes, sd = take(i + 2)
        means[:, i] = intercept + means[:, :i] @ slopes
        roots[:, i] = np.einsum("j,kjl->kl", slopes, roots[:, :i])
        roots[:, i, i] = sd
    return weights, means, roots @ roots.transpose(0, 2, 1), take(dim * q).reshape(dim, q)


def terms(law, values, covariates, nodes):
    """For each component and node of the noise: its index, and each row's density, precision and
    gap. A node is a weight, the rows' mean errors and their covariances."""
    weights, means, covariances, shift = law
    for k, (weight, mean, covariance) in enumerate(zip(weights, means, covariances, strict=True)):
        for share, bias, noise in nodes:
            gaps, totals = values - covariates @ shift.T - mean - bias, covariance + noise
            densities = [
                stats.multivariate_normal.pdf(gap, cov=total)
                for gap, total in zip(gaps, totals, strict=True)
            ]
            yield k, weight * share * np.array(densities), np.linalg.inv(totals), gaps
