"""A response as a site on the linear predictor; see SmoothLaw in cpp/simd/site_ops.hpp."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..._data.coordinates import Coordinates
from ..._data.rows import Rows
from ..._measurement.sites import SMOOTH, native_sites
from ..._typing import Floats
from ..glm.families import Beta, Family, Logistic, NegativeBinomial, Poisson

_LOGISTIC, _POISSON, _NEGATIVE_BINOMIAL, _GAMMA, _BETA = range(5)


@dataclass(frozen=True)
class Response:
    family: Family
    dispersion: float

    @property
    def _law(self) -> tuple[int, float]:
        """The core's kind, and its shape or precision."""
        family, shape = self.family, 1 / self.dispersion
        if isinstance(family, Poisson):
            return _NEGATIVE_BINOMIAL if isinstance(family, NegativeBinomial) else _POISSON, shape
        if isinstance(family, Beta):
            return _BETA, max(shape - 1, 1e-3)
        return _LOGISTIC if isinstance(family, Logistic) else _GAMMA, shape

    def possible(self, y: Floats) -> Floats:
        """With an ordinary value in place of any that the family cannot produce."""
        return np.where(self.family.model._possible(y), y, 0.5 + self.family.model._discrete / 2)

    def peaks(self, y: Floats) -> tuple[Floats, Floats]:
        """About the η at which each response is likeliest, and the curvature there."""
        if isinstance(self.family, Logistic):
            return np.zeros_like(y), np.zeros_like(y)
        eta = self.family.link(y)
        return eta, np.broadcast_to(self.family.information(eta, self.dispersion), y.shape)

    def linked(self, rows: Rows) -> Rows:
        """With that η, less its offset, in y's place."""
        values = rows.values.copy()
        values[:, -1] = self.peaks(self.possible(values[:, -1]))[0]
        values[:, -1] -= 0 if rows.offsets is None else rows.offsets
        return replace(rows, values=values)

    def sites(self, rows: Rows, coordinates: Coordinates) -> tuple[Floats, Floats, Floats]:
        (cells, laws, to_columns), (kind, shape) = native_sites(rows, coordinates), self._law
        y = self.possible(rows.values[:, -1])
        cells[:, -1] = np.column_stack([np.full(len(y), SMOOTH), y, *self.peaks(y)])
        laws[-1, :3], to_columns[-1] = (kind, shape, np.log(shape)), coordinates.inverse[-1]
        return cells, laws, to_columns

    def log_factors(self, y: Floats) -> Floats:
        """What the core leaves out of each log density, as far as it depends on the dispersion."""
        (kind, shape), y = self._law, self.possible(y)
        if kind == _NEGATIVE_BINOMIAL:
            return np.asarray(
                special.gammaln(y + shape) - special.gammaln(shape) - y * np.log(shape)
            )
        if kind == _BETA:
            return np.asarray(special.gammaln(shape) + shape * np.log1p(-y))
        return np.full(
            len(y), (kind == _GAMMA) * (shape * np.log(shape) - shape - special.gammaln(shape))
        )
