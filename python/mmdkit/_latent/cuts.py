"""Where in a set of rows a new mixture component might go."""

import numpy as np
from scipy.spatial.distance import cdist

from .._typing import Floats


def _directions(centred: Floats, noise: Floats) -> Floats:
    """Where a cluster may divide: its columns, and its axes of variance, skew and flatness."""
    n, m = centred.shape
    if m == 1:
        return np.ones((1, 1))
    spread = np.sqrt((centred**2).mean(axis=0) + noise)
    variances, axes = np.linalg.eigh((centred / spread).T @ (centred / spread) / n)
    whitening = axes / np.sqrt(np.maximum(variances, 1e-8)) / spread[:, None]
    white = centred @ whitening
    weighted = white.T * (white**2).sum(axis=1)
    flattest = np.linalg.eigh(weighted @ white)[1][:, 0]
    special = [whitening[:, -1], whitening @ flattest, whitening @ weighted.sum(axis=1)]
    return np.vstack([np.eye(m), special])


def best_cut(values: Floats, noise: Floats) -> tuple[float, list[Floats]]:
    """The two-means cut along one direction that explains most variance, and its promise."""
    n = len(values)
    if n < 2 or not np.ptp(values, axis=0).any():
        return -np.inf, []
    # The far tails of the noise must not be what is cut off.
    ordered = np.sort(values, axis=0)
    clipped = np.clip(values, ordered[n // 40], ordered[-1 - n // 40])
    values = clipped if np.ptp(clipped, axis=0).any() else values
    centred = values - values.mean(axis=0)
    projections = _directions(centred, noise) @ centred.T
    ordered = np.sort(projections, axis=1)
    sizes = np.arange(1, n)
    explained = np.cumsum(ordered, axis=1)[:, :-1] ** 2 * n / (sizes * (n - sizes))
    explained /= (ordered**2).sum(axis=1, keepdims=True) + 1e-300
    explained[ordered[:, 1:] == ordered[:, :-1]] = -1
    direction, cut = np.unravel_index(explained.argmax(), explained.shape)
    upper = projections[direction] > ordered[direction, cut]
    # A Gaussian's best cut explains 2/π of its variance, and a heavy-tailed cluster's less.
    excess = explained[direction, cut] - 2 / np.pi
    return float(n * (abs(excess) + 0.02) ** 2), [values[upper], values[~upper]]


def densest_part(values: Floats) -> Floats:
    """The rows about the tightest quarter."""
    distances = cdist(values[:: 1 + len(values) // 100], values)
    count = max(len(values) // 4, min(len(values) - 1, 2 * values.shape[1] + 2))
    radii = np.partition(distances, count, axis=1)[:, count]
    return np.asarray(values[distances[radii.argmin()] <= 2 * radii.min()])
