"""A fitted curve, and its rows as the fit sees them."""

from typing import NamedTuple

import numpy as np

from .._estimators import CurveRegressor
from .._input import Table
from .._typing import Data, Floats
from ._judged import Judged, judged_rows


def judge_curve(fit: CurveRegressor, X: Data, y: Data, cells: dict[str, Data]) -> Judged:
    rows = fit._rows(X, y, cells)
    return judged_rows(fit, rows, fit._law.outlier_scores(rows) > 0.5)


class Section(NamedTuple):
    """Along one covariate. All are NaN outside the curve's domain."""

    mean: Floats
    band: Floats
    scatter: Floats


def heights(fit: CurveRegressor, X: Floats) -> Floats:
    """The curve, at the edge of its domain for rows that noise has put outside."""
    law = fit._law.law
    return law.values(X) * law.axes.y_scale


def section(fit: CurveRegressor, X: Floats, level: float) -> Section:
    fitted = fit._law
    mean, band = fitted.law.curve.raw(fitted.law.params, X), np.full((len(X), 2), np.nan)
    band[np.isfinite(mean)] = fit.confidence_band(Table("X", X[np.isfinite(mean)]), level)
    return Section(mean, band, fitted.scatter(X))
