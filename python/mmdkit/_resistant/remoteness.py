"""How far rows are from the bulk of the covariates. Rows are equally weighted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from .._data.coordinates import clip_far
from .._typing import Bools, Floats
from .scale import centre_and_scale, median
from .scatter import robust_scatter

_DIRECTIONS = 64  # one row in ten is then all but sure to supply one
_SCALED_ON = 400  # rows


def mostly_tied(X: Floats) -> Bools:
    """The columns whose MAD says little, since 40% or more of their values equal the median."""
    return np.asarray((median(X) == X).mean(axis=0) >= 0.4)


@dataclass(frozen=True)
class Remoteness:
    """In the columns that vary in most rows, so that a rare dummy makes no row remote."""

    columns: Bools
    centre: Floats
    whitening: Floats
    fence: Floats | None = None  # whitened rows whose product with it exceeds one are remote too

    @classmethod
    def around(cls, X: Floats) -> Self:
        columns = ~mostly_tied(X)
        if not columns.any():
            return cls(columns, np.empty(0), np.empty((0, 0)))
        floor = (0.01 * centre_and_scale(X[:, columns])[1]) ** 2
        centre, covariance = robust_scatter(X[:, columns], floor)
        return cls(columns, centre, np.linalg.inv(np.linalg.cholesky(covariance)).T)

    def _whitened(self, X: Floats) -> Floats:
        return clip_far((X[:, self.columns] - self.centre) @ self.whitening)

    def distance(self, X: Floats) -> Floats:
        """Mahalanobis's, under a high-breakdown mean and covariance."""
        return np.asarray(np.linalg.norm(self._whitened(X), axis=1))

    def __call__(self, X: Floats) -> Floats:
        """Zero for ordinary rows, and rising to one for those that are far."""
        if not self.columns.any():
            return np.zeros(len(X))
        z = self._whitened(X)
        near, far = special.chdtri(len(self.centre), [0.02, 0.0005])
        ramp = (np.einsum("ij,ij->i", z, z) - near) / (far - near)
        if self.fence is not None:
            ramp = np.maximum(ramp, 0.5 + 5 * (z @ self.fence - 1))
        return np.asarray(np.clip(ramp, 0, 1))

    def inner(self, X: Floats) -> Bools:
        """The 40% of rows that stand out least in any of some rows' directions (Stahel–Donoho).

        That leaves out a cluster which is too near to be remote, or which stretched the covariance.
        """
        z = self._whitened(X)
        if not z.size:
            return np.ones(len(X), dtype=bool)
        some = z[np.random.default_rng(0).permutation(len(z))[:_SCALED_ON]]
        directions = (some[:_DIRECTIONS] - median(some)).T
        centre, scale = centre_and_scale(some @ directions)
        outlyingness = np.abs(z @ (directions / scale) - centre / scale).max(axis=1)
        return np.asarray(outlyingness <= np.sort(outlyingness)[2 * len(z) // 5])

    def fenced(self, X: Floats, suspects: Bools) -> Self:
        """With the side of the covariates that holds the suspects counted as remote."""
        z = self._whitened(X)
        others = z[~suspects]
        centre = median(others)
        covariance = np.cov(others[self(X)[~suspects] < 1].T) + 1e-9 * np.eye(len(centre))
        direction = np.linalg.solve(covariance, median(z[suspects]) - centre)
        along = (z - centre) @ direction
        edge = max(np.quantile(along[suspects], 0.02), np.quantile(along[~suspects], 0.93))
        edge = min(edge, np.quantile(along[~suspects], 0.98))
        if not edge > 0:
            return self
        moved = self.centre + np.linalg.solve(self.whitening.T, centre)
        return replace(self, centre=moved, fence=direction / edge)
