"""Chooses the rows that a regression's start rests on. Rows are equally weighted."""

import numpy as np
from scipy import special

from ..._resistant.design import Design, least_squares
from ..._resistant.remoteness import Remoteness
from ..._typing import Bools, Floats
from .families import Family, Logistic
from .logistic_start import logistic_start
from .start import KEPT, Start, normal_scores, regression_start


def _is_tilted(family: Family, full: Floats, y: Floats, start: Start, inner: Bools) -> bool:
    """Whether the inner rows want other coefficients than all the rows that the start keeps."""
    eta = np.clip(full @ start.coef, *family.limits)
    kept = np.abs(normal_scores(family, eta, start.dispersion, y)) < KEPT
    mean, weights = family.mean(eta), kept * family.information(eta, start.dispersion)
    weights /= (unit := weights.mean() + 1e-300)
    working = np.where(kept, y - mean, 0) / family.slope(mean)
    change = least_squares(full, working, weights * inner) - least_squares(full, working, weights)
    distance = unit * (weights * inner) @ (full @ change) ** 2
    return bool(distance > special.chdtri(len(change), 0.001))


def find_start(
    family: Family, X: Floats, y: Floats, design: Design, known: float | None, grid: float
) -> tuple[Start, Remoteness]:
    """`known` is the dispersion if it is fixed, and `grid` the step that y was rounded to."""
    remoteness, possible = Remoteness.around(X), family.model._possible(y)
    X, y = X[possible], y[possible]
    full, binary = design.with_intercept(X), isinstance(family, Logistic)

    def start_on(rows: Bools | slice, central: Bools) -> Start:
        if binary:
            return logistic_start(X[rows], y[rows], design, central[rows])
        return regression_start(family, X[rows], y[rows], design, central[rows], known, grid)

    start, inner = start_on(slice(None), remoteness(X) < 0.5), remoteness.inner(X)
    if inner.sum() < 5 * full.shape[1] or not _is_tilted(family, full, y, start, inner):
        return start, remoteness

    # A cluster of outliers that is not remote can have tilted it. The inner rows show where it is.
    local = start_on(inner, inner)
    eta = np.clip(full @ local.coef, *family.limits)
    scores = np.abs(normal_scores(family, eta, local.dispersion, y))
    suspects = ~inner & (scores > (1.5 if binary else KEPT))
    if not 3 <= suspects.sum() < 0.35 * len(y):
        return start, remoteness
    remoteness = remoteness.fenced(X, suspects)
    return start_on(slice(None), remoteness(X) < 0.5), remoteness
