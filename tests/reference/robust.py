"""The minimum-MMD objective of a law on the line, by brute force from SciPy's distributions."""

import numpy as np


def atoms(law, count=1500):
    """Values and weights that stand for a frozen SciPy distribution."""
    if hasattr(law.dist, "pmf"):
        values = np.arange(law.ppf(1e-10), law.isf(1e-10) + 1)
        return values, law.pmf(values)
    return law.ppf((np.arange(count) + 0.5) / count), np.full(count, 1 / count)


def blurred(gaps, bandwidth, variance):
    """E k(gap + e) for a Gaussian kernel and normal e."""
    total = bandwidth**2 + variance
    return bandwidth / np.sqrt(total) * np.exp(-(gaps**2) / (2 * total))


def terms(law, x, bandwidth, err=0.0):
    """Each row's E k(Y, Y′) and E k(Y, x), with its own Gaussian error added to Y."""
    values, weights = atoms(law)
    err = np.broadcast_to(err, x.shape)
    gaps = np.subtract.outer(values, values)
    own = {e: weights @ blurred(gaps, bandwidth, 2 * e**2) @ weights for e in set(err)}
    cross = blurred(np.subtract.outer(x, values), bandwidth, err[:, None] ** 2) @ weights
    return np.array([own[e] for e in err]), cross


def gaussian_regression_loss(params, X, y, bandwidth, gram_x):
    """Σᵢⱼ k_x(i, j) [E k(Yᵢ, Yⱼ′) − 2 E k(Yᵢ, yⱼ)]; `params` is (intercept, coefs…, sd)."""
    means, variance = params[0] + X @ params[1:-1], params[-1] ** 2
    own = blurred(np.subtract.outer(means, means), bandwidth, 2 * variance)
    cross = blurred(np.subtract.outer(means, y), bandwidth, variance)
    return np.sum(gram_x * (own - 2 * cross)) / gram_x.sum()
