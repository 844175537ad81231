"""The start of a logistic regression. Rows are equally weighted."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from .._fit.robust import Design
from .._typing import Bools, Floats
from .families import Logistic
from .regression_start import Remoteness, scoring, with_intercept


def overlap(eta: Floats) -> float:
    """Σ p(1 − p): a quarter of the number of rows whose class is in doubt."""
    return float(np.sum(special.expit(eta) * special.expit(-eta)))


def _larger_sets(X: Floats, y: Floats, central: Bools) -> Iterator[Bools]:
    yield np.ones_like(central)
    bulks = central.copy()
    for members in (y == 0, y == 1):
        if members.sum() > 3 * X.shape[1]:
            bulks[members] |= Remoteness.around(X[members])(X[members]) < 0.5
        else:
            bulks[members] = True
    yield bulks


def logistic_start(X: Floats, y: Floats, design: Design, central: Bools) -> Floats:
    """Coefficients on `with_intercept(design, X)`, from the `central` rows if they settle the fit.

    They do not where the classes lie well apart, and a whole class may even be remote. The fit then
    takes all rows, or else the bulk of each class, unless the central rows contradict them.
    """
    full = with_intercept(design, X)
    p, signed = full.shape[1], (full * (2 * y - 1)[:, None])[central]

    def fit(rows: Bools) -> Floats:
        return scoring(Logistic(), full, y, np.zeros(p), rows.astype(float))

    def deviance(coef: Floats) -> float:
        return float(-2 * special.log_expit(signed @ coef).sum())

    if central.sum() < 3 * p:
        return fit(np.ones_like(central))
    own = fit(central)
    if overlap(signed @ own) >= 3 * p:
        return own
    for rows in _larger_sets(X, y, central):
        larger = fit(rows)
        if deviance(larger) - deviance(own) < special.chdtri(p, 0.001):
            return larger
    return own if p <= y[central].sum() <= central.sum() - p else larger
