"""The standardised coordinates that a fit works in."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._typing import Floats
from ..noise._measurement import Noise
from .rows import Rows

# Standardised values are clipped here: beyond the reach of any kernel, and safe to multiply.
FAR = 1e50
GAP = 10.0  # an error bar of this many times a column's spread says that nothing was measured


def clip_far(values: Floats) -> Floats:
    return np.asarray(np.clip(values, -FAR, FAR))


@dataclass(frozen=True)
class Coordinates:
    """z = map (value − origin − shift u), with u = (exact covariates − centre) basis."""

    origin: Floats  # (d,)
    map: Floats  # (d, d), lower triangular, so that a response stays the last column
    shift: Floats  # (d, q)
    centre: Floats  # (covariates,)
    basis: Floats  # (covariates, q)
    # (d,), in the data's units: the finest structure that a column can show, such as its rounding
    resolution: Floats

    @classmethod
    def without_covariates(cls, origin: Floats, map: Floats, resolution: Floats) -> "Coordinates":
        return cls(origin, map, np.zeros((len(map), 0)), np.zeros(0), np.zeros((0, 0)), resolution)

    @cached_property
    def inverse(self) -> Floats:
        scale = np.diag(self.map)
        return np.asarray(np.linalg.inv(self.map / scale) / scale[:, None])

    @cached_property
    def floor(self) -> Floats:
        """The resolution as variances in z."""
        return np.asarray((np.diag(self.map) * self.resolution) ** 2)

    def apply(self, rows: Rows) -> Rows:
        """Rows in these coordinates. Their error bars stay in the data's units."""
        values, covariates = rows.values - self.origin, rows.covariates
        if covariates.size:
            covariates = clip_far(self.whitened(covariates))
            values -= covariates @ self.shift.T
        values = values * self.map[0] if len(self.map) == 1 else values @ self.map.T
        return replace(rows, values=np.clip(values, -FAR, FAR, out=values), covariates=covariates)

    def whitened(self, covariates: Floats) -> Floats:
        """u, from the exact covariates."""
        return (covariates - self.centre) @ self.basis

    def restore(self, z: Floats, u: Floats) -> Floats:
        return self.origin + (u @ self.shift.T + z @ self.inverse.T)

    def noise_covariances(self, noise: Noise, others: Floats) -> Floats:
        """(rows, d): the covariances of the errors in z with those in `others` @ value."""
        bars, sizes = noise.bars, noise.sizes
        if bars.correlated:
            products = (self.map[:, :, None] * others[:, None, :]).reshape(len(self.map), -1)
            return np.asarray(bars.values.reshape(-1, self.map.size) @ products.T * sizes[0] ** 2)
        loadings = (self.map * others * sizes**2).T
        return bars.values**2 * loadings[0] if len(sizes) == 1 else bars.values**2 @ loadings

    def noise_variances(self, noise: Noise) -> Floats:
        """(rows, d): the variances of errors in z."""
        return self.noise_covariances(noise, self.map)

    def typical_noise(self, rows: Rows) -> Floats:
        """(d,): the median error variance in z, plus the floor. Gaps' bars are left out."""
        if rows.noise is None:
            return self.floor
        picks = slice(0, None, 1 + len(rows) // 500)
        ordered = np.sort(self.noise_variances(rows.noise.take(picks)), axis=0)
        counts = (ordered <= GAP**2 * (1 + ordered[len(ordered) // 20])).sum(axis=0)
        return np.asarray(ordered[counts // 2, np.arange(len(counts))] + self.floor)

    def then(self, matrix: Floats) -> "Coordinates":
        return replace(self, map=matrix @ self.map)
