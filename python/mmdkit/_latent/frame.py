"""The standardised coordinates that a fit works in."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._fit.rows import Rows
from .._typing import Floats
from ..noise._measurement import Noise

_FAR = 1e60  # beyond the reach of any kernel, and safe to square


@dataclass(frozen=True)
class Frame:
    """z = map (value − origin − shift u), with u = (exact covariates − centre) basis."""

    origin: Floats  # (d,)
    map: Floats  # (d, d), lower triangular, so that a response stays the last column
    shift: Floats  # (d, q)
    centre: Floats  # (covariates,)
    basis: Floats  # (covariates, q)
    # (d,), in the data's units: the finest structure that a column can show, such as its rounding
    resolution: Floats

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
            covariates = np.clip((covariates - self.centre) @ self.basis, -_FAR, _FAR)
            values -= covariates @ self.shift.T
        values = values * self.map[0] if len(self.map) == 1 else values @ self.map.T
        return replace(rows, values=np.clip(values, -_FAR, _FAR, out=values), covariates=covariates)

    def restore(self, z: Floats, u: Floats) -> Floats:
        return self.origin + (u @ self.shift.T + z @ self.inverse.T)

    def noise_variances(self, noise: Noise) -> Floats:
        """(rows, d): the variances of errors in z."""
        bars, sizes = noise.bars, noise.sizes
        if bars.correlated:
            return np.asarray(
                np.einsum("ij,njk,ik->ni", self.map, bars.values, self.map) * sizes[0] ** 2
            )
        return bars.values**2 @ (self.map * sizes).T ** 2

    def then(self, matrix: Floats) -> "Frame":
        return replace(self, map=matrix @ self.map)
