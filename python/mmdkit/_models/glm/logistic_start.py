"""The start of a logistic regression. Rows are equally weighted."""

import numpy as np
from scipy import special

from ..._resistant.design import Design
from ..._resistant.remoteness import Remoteness
from ..._typing import Bools, Floats
from .families import Logistic
from .start import CENTRAL_LEVEL, DECISIVE_GAIN, Start, gain, scoring


def overlap(eta: Floats) -> float:
    """Σ p(1 − p): a quarter of the number of rows whose class is in doubt."""
    return float(np.sum(special.expit(eta) * special.expit(-eta)))


def _class_bulks(X: Floats, y: Floats) -> Bools:
    bulks = np.ones(len(y), dtype=bool)
    for members in (y == 0, y == 1):
        if members.sum() > 3 * X.shape[1]:
            bulks[members] = Remoteness.around(X[members])(X[members]) < 0.5
    return bulks


def logistic_start(X: Floats, y: Floats, design: Design, central: Bools) -> Start:
    """The fit to all rows, unless the `central` ones contradict it or are outweighed.

    Where the classes lie well apart, the central rows cannot settle the fit. The bulk of each class
    then helps them.
    """
    full, family = design.with_intercept(X), Logistic()
    p, signed = full.shape[1], (full * (2 * y - 1)[:, None])[central]

    def fit(rows: Bools) -> Floats:
        return scoring(family, full, y, np.zeros(p), rows.astype(float))

    everyone = fit(np.ones_like(central))
    if central.all() or central.sum() < 3 * p:
        return Start(family, everyone, 1.0)
    own = fit(central)

    def agrees(coef: Floats) -> bool:
        lost = special.log_expit(signed @ own) - special.log_expit(signed @ coef)
        return bool(2 * lost.sum() < special.chdtri(p, CENTRAL_LEVEL))

    # Junk covariates force a flat fit, which a few labels are too weak to contradict.
    settled = overlap(signed @ own) >= p
    outweighed = (
        settled and gain(full, family.information(full @ everyone, 1), central) > DECISIVE_GAIN
    )
    if agrees(everyone) and not outweighed:
        return Start(family, everyone, 1.0)
    if not settled:
        bulks = fit(central | _class_bulks(X, y))
        one_class = not p <= y[central].sum() <= central.sum() - p
        own = bulks if one_class or agrees(bulks) else own
    return Start(family, own, 1.0, trusts_remote_rows=False)
