"""The start of a logistic regression. Rows are equally weighted."""

import numpy as np
from scipy import special

from ..._resistant.design import Design, regularised
from ..._resistant.remoteness import Remoteness
from ..._typing import Bools, Floats
from .families import Logistic
from .start import RIDGE, Start, scoring


def overlap(eta: Floats) -> float:
    """Σ p(1 − p): a quarter of the number of rows whose class is in doubt."""
    return float(np.sum(special.expit(eta) * special.expit(-eta)))


def _class_bulks(X: Floats, y: Floats) -> Bools:
    bulks = np.ones(len(y), dtype=bool)
    for members in (y == 0, y == 1):
        if members.sum() > 3 * X.shape[1]:
            bulks[members] = Remoteness.around(X[members])(X[members]) < 0.5
    return bulks


def _gain(full: Floats, coef: Floats, central: Bools) -> float:
    """The largest factor, over directions, by which all rows know more than the central ones."""
    weighted = full.T * Logistic().information(full @ coef, 1)
    whole, part = (regularised((weighted * rows) @ full, RIDGE) for rows in (1, central))
    return float(np.linalg.eigvals(np.linalg.solve(part, whole)).real.max())


def logistic_start(X: Floats, y: Floats, design: Design, central: Bools) -> Start:
    """The `central` rows usually settle the fit. They do not where the classes lie well apart, or
    where a remote group is all that shows a slope. The fit then takes all rows, or else the bulk of
    each class, unless the central rows contradict them.
    """
    full = design.with_intercept(X)
    p, signed = full.shape[1], (full * (2 * y - 1)[:, None])[central]

    def fit(rows: Bools) -> Floats:
        return scoring(Logistic(), full, y, np.zeros(p), rows.astype(float))

    everyone = fit(np.ones_like(central))
    if central.sum() < 3 * p:
        return Start(everyone, 1.0, True)
    own = fit(central)

    def agrees(coef: Floats, level: float) -> bool:
        lost = special.log_expit(signed @ own) - special.log_expit(signed @ coef)
        return bool(2 * lost.sum() < special.chdtri(p, level))

    if overlap(signed @ own) >= 3 * p:
        needed = agrees(everyone, 0.01) and _gain(full, everyone, central) > 4
        return Start(everyone if needed else own, 1.0, needed)
    if agrees(everyone, 0.001):
        return Start(everyone, 1.0, True)
    bulks = fit(central | _class_bulks(X, y))
    one_class = not p <= y[central].sum() <= central.sum() - p
    return Start(bulks if one_class or agrees(bulks, 0.001) else own, 1.0, False)
