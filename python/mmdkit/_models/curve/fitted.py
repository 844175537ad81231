"""A fitted curve as an estimator stores it, and what it says about rows."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ..._data.coordinates import Coordinates, clip_far
from ..._data.rows import Rows
from ..._input.marks import MEASURED
from ..._resistant.background import heavy_tailed
from ..._typing import Floats
from ..mixture.search import search_rows
from .domain import Domain
from .far import FarCovariates
from .function import CurveFunction
from .law import Axes, CurveLaw
from .likelihood import CurveLikelihood, Description
from .model import CurveModel

_LEVEL = 2  # of the rule behind a prediction
_SCORE_BACKGROUND = 0.01  # the share of a broad density, which bounds what one outlier can cost
_PROJECTIONS = 20


def _plain(thing: Any) -> dict[str, Any]:
    return {field.name: getattr(thing, field.name) for field in fields(thing)}


@dataclass(frozen=True)
class FittedCurve:
    law: CurveLaw
    extent: Floats  # (2, m + 1): the centre and the scale of the data, whatever the model
    size: float

    def to_plain(self) -> dict[str, Any]:
        law = self.law
        axes = _plain(law.axes) | {
            name: _plain(getattr(law.axes, name)) for name in ("domain", "coordinates")
        }
        own = _plain(law) | {"curve": _plain(law.curve), "axes": axes}
        del own["trends"]  # which belong to the rows that were fitted
        return _plain(self) | {"law": own}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        law = plain["law"]
        parts = {"domain": Domain, "coordinates": Coordinates}
        axes = Axes(
            **law["axes"] | {name: kind(**law["axes"][name]) for name, kind in parts.items()}
        )
        law = CurveLaw(**law | {"curve": CurveFunction(**law["curve"]), "axes": axes})
        return cls(law, plain["extent"], plain["size"])

    def describe(self, rows: Rows) -> Description:
        return CurveLikelihood.of(self.law, rows).refined(self.law, self.size)[1]

    def expected(self, rows: Rows) -> Floats:
        """The mean of the curve given each row's measured covariates."""
        found = CurveLikelihood.of(self.law, rows, _LEVEL).describe(self.law)
        return found.expected * self.law.axes.y_scale

    def slopes(self, X: Floats) -> Floats:
        """(n, P): of the curve in its parameters."""
        law = self.law
        values = law.curve(law.params, X)
        return law.curve.slopes(lambda at: law.curve.raw(at, X), law.params, values, law.steps).T

    def scatter(self, X: Floats) -> Floats:
        """The sd of the true y at true X."""
        law, axes = self.law, self.law.axes
        u = axes.coordinates.whitened(X[:, ~axes.noisy])
        z = (
            X[:, axes.noisy] - axes.coordinates.origin - u @ axes.coordinates.shift.T
        ) @ axes.coordinates.map.T
        levels = np.minimum(np.hstack([z, u]) @ law.theta[law.tilt], 60)
        return np.asarray(axes.y_scale * np.sqrt(law.theta[law.n_params] * np.exp(levels)))

    def score(self, rows: Rows) -> float:
        """The mean log density of noisy rows, with a small share for a broad Student t law."""
        axes, (centre, scale) = self.law.axes, self.extent
        kinds = np.zeros(rows.values.shape) if rows.marks is None else rows.marks.kinds
        measured, z = kinds == MEASURED, clip_far((rows.values - centre) / scale)
        units = np.append(np.diag(axes.coordinates.inverse), axes.y_scale)
        # The core's density is in z, whatever was measured of x.
        spreads = np.append(np.hypot.reduce(axes.coordinates.inverse, axis=1, initial=0), 1)
        own = self.describe(rows).log_density - np.log(np.abs(units)).sum()
        own += ~measured @ np.log(np.append(spreads[:-1], axes.y_scale))
        broad = sum(
            measured[:, j]
            * (heavy_tailed(z[:, j : j + 1], np.full((1, 1), 9.0)) - np.log(scale[j]))
            for j in range(len(scale))
        )
        mixed = np.logaddexp(own + np.log1p(-_SCORE_BACKGROUND), broad + np.log(_SCORE_BACKGROUND))
        return float(np.average(mixed, weights=rows.weights))

    def outlier_scores(self, rows: Rows) -> Floats:
        """With the far groups and the background found afresh, so that any rows will do."""
        some = search_rows(rows)
        model = CurveModel(self.law, FarCovariates.among(some), self.size, held=True, rivals=())
        return model.with_background(some).outlier_scores(rows)

    def reduced_chi2(self, rows: Rows) -> float:
        """Of the complete rows' distances from the nearest point of the curve, as in orthogonal
        distance regression. The noise is taken as Gaussian, and the scatter adds to y's."""
        if rows.marks is not None:
            rows = replace(rows.take(np.flatnonzero(~rows.marks.kinds.any(axis=1))), marks=None)
        law, axes = self.law, self.law.axes
        if not len(rows) or rows.size <= law.n_params:
            return np.nan
        likelihood = CurveLikelihood.of(law, rows.with_gaussian_noise(), int(law.shape.m == 1))
        readings, z = likelihood.readings, likelihood.describe(law).means[:, :-1]
        chi2 = np.inf
        for _ in range(_PROJECTIONS):  # Gauss–Newton, at half its pace lest it overshoot
            X = axes.table(axes.coordinates.restore(z, likelihood.shifters), rows.covariates)
            slopes = law.z_slopes(X, values := law.values(X)).T
            residuals = readings.y[:, 0] - values - np.sum(slopes * (readings.x - z), axis=1)
            slopes -= readings.gains
            reach = np.einsum("ijk,ik->ij", readings.noise, slopes)
            variances = readings.y_variances[:, 0] + (self.scatter(X) / axes.y_scale) ** 2
            variances += np.sum(reach * slopes, axis=1)
            before, chi2 = chi2, np.average(residuals**2 / variances, weights=rows.weights)
            if abs(chi2 - before) <= 1e-4 * chi2:
                break
            z = (z + readings.x + reach * (residuals / variances)[:, None]) / 2
        return float(chi2 * rows.size / (rows.size - law.n_params))
