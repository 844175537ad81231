"""The solvers' algorithms in NumPy, for a one-dimensional mixture and one Gaussian kernel.

θ is the log odds of components 1 … K − 1, then each component's mean and sd. Work is on whole
arrays with rows along the last axis, and symmetric pairs are computed once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax


def _unpack(theta: Any) -> tuple[Any, Any, Any]:
    count = (len(theta) + 1) // 3
    return softmax(np.append(0, theta[: count - 1])), theta[count - 1 :: 2], theta[count::2]


def _pack(weights: Any, in_log_weights: Any, in_means: Any, in_sds: Any) -> Any:
    in_odds = in_log_weights - weights * in_log_weights.sum()
    return np.append(in_odds[1:], np.column_stack([in_means, in_sds]))


def _bump_means(gaps: Any, variances: Any, bandwidth: float) -> tuple[Any, Any, Any]:
    """Over rows: a bump's mean value, and its mean gradients in the mean and the variance."""
    precision = 1 / (variances + bandwidth**2)
    solved = gaps * precision
    value = np.exp(-0.5 * gaps * solved) * (bandwidth * np.sqrt(precision))
    slope = value * solved
    return value.mean(-1), slope.mean(-1), (slope * solved - value * precision).mean(-1) / 2


def bump_terms(theta: Any, x: Any, shifts: Any, noise: Any, bandwidth: float) -> Any:
    """(2, 1 + p): S and C with their gradients. `noise` holds error variances, and `shifts` the
    rows of the self term."""
    weights, means, sds = _unpack(theta)
    a, b = np.tril_indices(len(weights))
    pair_variances = (sds[a] ** 2 + sds[b] ** 2)[:, None] + 2 * noise
    pairs = np.array(
        _bump_means(shifts - (means[a] - means[b])[:, None], pair_variances, bandwidth)
    )
    pairs *= weights[a] * weights[b] * np.where(a == b, 1, 2)
    own = [
        np.bincount(a, part) + sign * np.bincount(b, part)
        for part, sign in zip(pairs, (1, -1, 1), strict=True)
    ]
    cross = weights * np.array(
        _bump_means(x - means[:, None], sds[:, None] ** 2 + noise, bandwidth)
    )
    return np.array(
        [
            np.append(total, _pack(weights, parts[0], parts[1], 2 * sds * parts[2]))
            for total, parts in ((pairs[0].sum(), own), (cross[0].sum(), cross))
        ]
    )


def integrated_step(theta: Any, x: Any, err: Any, bandwidth: float, rng: Any) -> Any:
    """The gradient of S − 2C with the noise drawn and the latent value integrated out."""
    first, second = err * rng.standard_normal((2, len(x)))
    self_term, cross_term = bump_terms(theta, x - first, second - first, 0.0, bandwidth)
    return (self_term - 2 * cross_term)[1:]


def drawn_step(theta: Any, x: Any, err: Any, bandwidth: float, rng: Any) -> Any:
    """The same gradient from two sets of draws μ ± σz + e, for every component."""
    weights, means, sds = _unpack(theta)
    n, signs = len(x), np.tile([1.0, -1.0], len(weights))
    z, e = rng.standard_normal((2, 2, 1, n))
    draws = np.repeat(means, 2)[:, None] + (signs * np.repeat(sds, 2))[:, None] * z + err * e
    shares = np.repeat(weights, 2) / 2

    def kernel_and_slope(gaps: Any) -> tuple[Any, Any]:
        k = np.exp(gaps * gaps * (-0.5 / bandwidth**2))
        return k, k * gaps

    k, slope = kernel_and_slope(draws[0][:, None] - draws[1])
    values = np.array([shares @ k, np.tensordot(shares, k, 1)])
    pulls = np.array([-(shares @ slope), np.tensordot(shares, slope, 1)])
    k, slope = kernel_and_slope(draws - x)
    values, pulls = values - k, (pulls + slope) / bandwidth**2
    parts = values.sum((0, 2)), pulls.sum((0, 2)), signs * np.einsum("scn,sn->c", pulls, z[:, 0])
    return _pack(weights, *((shares * part / n).reshape(-1, 2).sum(1) for part in parts))


def sgd(
    step: Callable[[Any], Any], theta: Any, preconditioner: Any, stderr: Any, steps: int
) -> Any:
    """Newton steps that shrink with their noise, and the mean of the last three quarters."""
    iterates, previous, noise = [], None, 3.0
    for index in range(steps):
        newton = preconditioner @ step(theta)
        theta = theta - newton / max(2, 3 * noise)
        if previous is not None:
            noise += (np.mean(((newton - previous) / stderr) ** 2) / 2 - noise) / min(index, 20)
        iterates.append(theta)
        previous = newton
    return np.mean(iterates[steps // 4 :], axis=0)
