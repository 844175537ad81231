"""A high-breakdown mean and covariance of equally weighted rows."""

import numpy as np
from scipy import special

from .._data.coordinates import clip_far
from .._typing import Floats
from .scale import centre_and_scale, median

_RIDGE = 1e-12  # in squared robust sds; it keeps the covariance of an exact fit invertible


def squared_distances(values: Floats, centre: Floats, covariance: Floats) -> Floats:
    whitened = (values - centre) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    whitened = clip_far(whitened)
    return np.asarray(np.einsum("ij,ij->i", whitened, whitened))


def robust_scatter(values: Floats, floor: Floats) -> tuple[Floats, Floats]:
    """Concentration steps from the rows nearest the median (Rousseeuw & Van Driessen 1999), and
    then a refit to the inliers. `floor`, (d,), is added to the variances."""
    n, d = values.shape
    origin, scale = centre_and_scale(values)
    gaps = np.abs(values - origin)
    # Where most rows tie, any other value is far, however much further the rest are.
    nearest = np.min(gaps, axis=0, where=gaps > 0, initial=np.inf)
    scale = np.minimum(scale, np.where(median(gaps) == 0, nearest, np.inf))
    z = clip_far((values - origin) / scale)
    ridge = np.diag((np.sqrt(floor) / scale) ** 2 + _RIDGE)

    def moments(kept: Floats, factor: float) -> tuple[Floats, Floats]:
        centre = kept.mean(axis=0)
        covariance = factor * (kept - centre).T @ (kept - centre) / len(kept)
        return centre, covariance + ridge + _RIDGE * np.diag(np.diag(covariance))

    distances = np.einsum("ij,ij->i", z, z)
    # Few rows a column make a half look much tighter than the rest, so more are kept.
    size = min(n, max((n + d + 1) // 2, 5 * d))
    for _ in range(4):
        kept = distances <= np.partition(distances, size - 1)[size - 1]
        distances = squared_distances(z, *moments(z[kept], 1))
    # The half's shape is rough, so a wide first cut could take in the edge of a cluster.
    for tail in (0.05, 0.02, 0.005):
        cut = special.chdtri(d, tail)
        factor = (1 - tail) / special.chdtr(d + 2, cut)  # undoes the cut's effect on a normal law
        typical = max(float(median(distances)) / special.chdtri(d, 0.5), 1)
        centre, covariance = moments(z[kept | (distances <= cut * typical)], factor)
        distances = squared_distances(z, centre, covariance)
    return origin + centre * scale, covariance * np.outer(scale, scale)
