"""A curve's likelihood by brute force, on a dense grid of the true covariates."""

import numpy as np
from scipy import stats


def log_densities(curve, mixture, scatter, seen_x, seen_y, m, reach=7.0, count=None):
    """`mixture` is (weights, means, covariances), and `scatter(t)` an sd. For a grid t of shape
    (points, m), `seen_x(t)` is each row's likelihood of x, (n, points), and `seen_y(t, mean, sd)`
    that of y given x, for a true y with this mean and sd."""
    axis, step = np.linspace(-reach, reach, count or (20_001 if m == 1 else 301), retstep=True)
    t = np.stack(np.meshgrid(*[axis] * m), axis=-1).reshape(-1, m)
    prior = sum(
        w * stats.multivariate_normal(mu, cov).pdf(t) for w, mu, cov in zip(*mixture, strict=True)
    )
    return np.log((seen_x(t) * seen_y(t, curve(t), scatter(t))) @ prior * step**m)
