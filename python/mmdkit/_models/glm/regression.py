"""The law of y given x at one value of the parameters, and the weight that it gives each row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._data.rows import Rows
from ..._engine.estimates import Scale
from ..._typing import Bools, Floats, Ints
from ...models._univariate import IMPOSSIBLE
from .columns import Columns
from .families import Family, Gaussian, Logistic, NegativeBinomial
from .scale_trend import ScaleTrend

# The normal scores between which a row's weight falls to zero. One clean row in 2,000 is beyond the
# first, and one in 150,000 beyond the second.
TAPER = (3.5, 4.5)
HALF_TRUST = sum(TAPER) / 2
_ORDINARY = 2.0  # a residual that is smaller, both in y and in its link, is far short of the taper
_RESOLVED = 8.0  # the largest normal score that a probability in double precision can show


class Sample(NamedTuple):
    """Rows as a regression's likelihood reads them."""

    X: Floats
    full: Floats  # their `Columns`
    y: Floats
    offsets: Floats
    weights: Floats  # in observations

    @classmethod
    def of(cls, rows: Rows, columns: Columns, row_weight: float) -> "Sample":
        """`row_weight` is the weight that counts as one observation."""
        offsets = np.zeros(len(rows)) if rows.offsets is None else rows.offsets
        X = rows.covariates
        return cls(X, columns(X), rows.values[:, 0], offsets, rows.weights / row_weight)

    def take(self, rows: Bools | Ints) -> "Sample":
        return Sample(*(part[rows] for part in self))


@dataclass(frozen=True)
class Regression:
    family: Family
    columns: Columns
    coef: Floats  # of the columns
    dispersion: float = 1.0
    free_dispersion: bool = False
    least_dispersion: float = 0.0
    trend: ScaleTrend | None = None  # of a Gaussian sd
    resolution: float = 0.0  # the step within which Gaussian responses cannot be told apart
    # Divides normal scores before the taper, for a dispersion that rests on few rows.
    leniency: float = 1.0
    typical_eta: float = 0.0

    def unclipped_eta(self, rows: Rows | Sample) -> Floats:
        if isinstance(rows, Sample):
            eta = rows.full @ self.coef
        else:
            slopes = self.columns.basis @ self.coef
            eta = self.height + (rows.covariates - self.columns.centre) @ slopes
        return np.asarray(eta if rows.offsets is None else eta + rows.offsets)

    def eta(self, rows: Rows | Sample) -> Floats:
        """Within the family's limits."""
        return np.asarray(np.clip(self.unclipped_eta(rows), *self.family.limits))

    @property
    def height(self) -> float:
        """η at the centre of the columns, without an offset."""
        return float(self.columns.constant @ self.coef)

    def dispersions(self, X: Floats) -> Any:
        """A number, or (n,) if there is a trend."""
        return self.dispersion if self.trend is None else self.dispersion * self.trend(X) ** 2

    def normal_scores(self, y: Floats, eta: Floats, dispersions: Any) -> Floats:
        return normal_scores(self.family, y, eta, dispersions, self.resolution)

    def tail_scores(self, y: Floats, eta: Floats, dispersions: Any) -> Floats:
        """The sizes that the taper judges. They are zero for rows that plainly count."""
        family = self.family
        if isinstance(family, Gaussian):
            return np.abs(self.normal_scores(y, eta, dispersions)) / self.leniency
        scores = np.zeros(len(y))
        if isinstance(family, Logistic):  # no label is a gross outlier
            return scores
        mean = family.mean(eta)
        with np.errstate(all="ignore"):
            gaps = np.maximum(np.abs(y - mean) / family.slope(mean), np.abs(family.link(y) - eta))
            plain = gaps * np.sqrt(family.information(eta, dispersions)) < _ORDINARY
        plain |= family.excused(eta, y, self.typical_eta)
        tail = np.flatnonzero(~(plain & family.model._possible(y)))
        sizes = np.abs(self.normal_scores(y[tail], eta[tail], dispersions))
        scores[tail] = np.where(sizes > _RESOLVED, IMPOSSIBLE, sizes / self.leniency)
        return scores

    def named(self, change: Floats, dispersion: Floats, mean: float) -> dict[str, Floats]:
        """What is reported, less the origins in `scales`, after a change in the coefficients.
        `mean` is that of the responses."""
        height, coef = change @ self.columns.constant, change @ self.columns.basis.T
        values = {"intercept": height - coef @ self.columns.centre, "coef": coef}
        if not self.columns.intercept:
            del values["intercept"]
        if self.family.dispersion_direction is not None:
            values["scale"] = self.family.scale(dispersion, mean)
        return values | {"_height": np.asarray(height)}

    def scales(self, mean: float) -> dict[str, Scale]:
        slopes, counts = self.columns.basis @ self.coef, type(self.family) is NegativeBinomial
        return {
            "intercept": Scale(origin=self.height - slopes @ self.columns.centre),
            "coef": Scale(origin=slopes),
            "scale": Scale(log_offset=counts / mean, root=isinstance(self.family, Gaussian)),
            "_height": Scale(origin=self.height),
        }


def normal_scores(
    family: Family, y: Floats, eta: Floats, dispersions: Any, resolution: float
) -> Floats:
    """Of each response's tail probability, for η within the family's limits."""
    if isinstance(family, Gaussian):
        sds = np.maximum(np.sqrt(dispersions), resolution / 2)  # the next step is never an outlier
        return np.asarray(np.clip((y - eta) / sds, -1e100, 1e100))
    return family.model._data_scores(family.params(eta, dispersions), y, nearest=True)


def taper(scores: Floats) -> Floats:
    return np.asarray(np.clip((TAPER[1] - scores) / (TAPER[1] - TAPER[0]), 0, 1))
