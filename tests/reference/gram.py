"""Gram matrices and the statistics on them, straight from the formulas."""

import itertools

import numpy as np

from mmdkit import kernels


def profile(kernel, r):
    if isinstance(kernel, kernels.Matern):
        s = np.sqrt(2 * kernel.nu) * r
        return (1 + s + (s**2 / 3 if kernel.nu == 2.5 else 0)) * np.exp(-s)
    return {
        kernels.Gaussian: np.exp(-(r**2) / 2),
        kernels.Laplace: np.exp(-r),
        kernels.Cauchy: 1 / (1 + r**2),
        kernels.InverseMultiquadric: (1 + r**2) ** -0.5,
    }[type(kernel)]


def of_differences(kernel, gaps):
    if isinstance(kernel, kernels.Sum):
        pairs = zip(kernel.kernels, kernel.weights, strict=True)
        return sum(weight * of_differences(part, gaps) for part, weight in pairs)
    if isinstance(kernel, kernels.Mapped):
        return of_differences(kernel.kernel, gaps @ np.transpose(kernel.matrix))
    if kernel.columns is not None:
        gaps = gaps[..., list(kernel.columns)]
    return profile(kernel, np.linalg.norm(gaps / np.asarray(kernel.bandwidth), axis=-1))


def gram(kernel, x, y):
    x, y = np.reshape(x, (len(x), -1)), np.reshape(y, (len(y), -1))
    return of_differences(kernel, x[:, None] - y[None])


def off_diagonal_mean(matrix):
    return matrix[~np.eye(len(matrix), dtype=bool)].mean()


def mmd2(kernel, x, y, unbiased=True):
    mean = off_diagonal_mean if unbiased else np.mean
    return mean(gram(kernel, x, x)) - 2 * gram(kernel, x, y).mean() + mean(gram(kernel, y, y))


def gaussian_conv_mmd2(precision, x, y, covariances):
    """For k = exp(−δᵀ precision δ / 2), averaged over ordered pairs of distinct observed rows."""
    width = np.linalg.inv(precision)

    def smoothed(a, b, noise):
        gaps = a[:, None] - b[None]
        form = np.einsum("ijk,kl,ijl->ij", gaps, np.linalg.inv(width + noise), gaps)
        return np.exp(-form / 2) * np.sqrt(np.linalg.det(width) / np.linalg.det(width + noise))

    return np.mean(
        [
            smoothed(x[[i]], x[[j]], 0).mean()
            - 2 * smoothed(x[[i]], y, covariances[j]).mean()
            + off_diagonal_mean(smoothed(y, y, covariances[i] + covariances[j]))
            for i, j in itertools.permutations(range(len(x)), 2)
        ]
    )


def all_splits_mmd2(kernel, x, y, x_sizes=None, y_sizes=None):
    """The unbiased MMD² of every split of the units, without the pairs inside a unit."""
    x_sizes, y_sizes = x_sizes or [1] * len(x), y_sizes or [1] * len(y)
    units = np.repeat(np.arange(len(x_sizes) + len(y_sizes)), x_sizes + y_sizes)
    pooled = np.concatenate([x, y])
    values = np.where(units[:, None] == units, np.nan, gram(kernel, pooled, pooled))
    statistics = []
    for chosen in itertools.combinations(range(units.max() + 1), len(x_sizes)):
        a = np.isin(units, chosen)
        xx, xy, yy = (np.nanmean(values[i][:, j]) for i, j in [(a, a), (a, ~a), (~a, ~a)])
        statistics.append(xx - 2 * xy + yy)
    return np.array(statistics)


def mmd2_sd(kernel, p, q, n, m):
    """The unbiased estimate's sd for n and m draws from the points p and q (Hoeffding)."""
    pp, pq, qq = gram(kernel, p, p), gram(kernel, p, q), gram(kernel, q, q)
    on_p, on_q = pp.mean(axis=1) - pq.mean(axis=1), qq.mean(axis=1) - pq.mean(axis=0)
    xx, xy, yy = (np.var(k - k.mean(axis=0) - k.mean(axis=1)[:, None]) for k in (pp, pq, qq))
    second_order = 2 * xx / (n * (n - 1)) + 4 * xy / (n * m) + 2 * yy / (m * (m - 1))
    return np.sqrt(4 * on_p.var() / n + 4 * on_q.var() / m + second_order)


def nystrom_gram(kernel, rows, landmarks):
    """k(a, Z) k(Z, Z)⁻¹ k(Z, b) for all pairs of rows."""
    between = gram(kernel, rows, landmarks)
    return between @ np.linalg.solve(gram(kernel, landmarks, landmarks), between.T)


def binned_mmd2(matrix, bins, in_x):
    """The unbiased MMD² from a Gram matrix, without the pairs that share a bin."""
    paired = bins[:, None] != bins
    xx, xy, yy = (
        matrix[np.outer(a, b) & paired].mean()
        for a, b in ((in_x, in_x), (in_x, ~in_x), (~in_x, ~in_x))
    )
    return xx - 2 * xy + yy
