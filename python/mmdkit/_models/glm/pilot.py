"""Chooses the rows that a regression rests on, and starts from them. Rows are equally weighted.

Far groups are set aside. Remote rows that no gap cuts off keep their say, unless the central rows
contradict a fit that they all but decide.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..._resistant.background import MOST_OUTLIERS
from ..._resistant.design import Design, least_squares
from ..._resistant.far_groups import FarGroups
from ..._resistant.remoteness import Remoteness
from ..._resistant.scale import median
from ..._typing import Bools, Floats
from .families import Family, Logistic
from .logistic_start import logistic_start
from .scale_trend import KEPT
from .start import CENTRAL_LEVEL, DECISIVE_GAIN, Scatter, Start, gain, regression_start

# The level at which the inner rows contradict a fit. They may fence off many rows, so they need
# more evidence than the central ones.
_INNER_LEVEL = 0.001
# Outliers make up more than this share of the rows that lose their say, or the model is what fails.
_CLUSTER_SHARE = 1 / 3


@dataclass(frozen=True)
class SetAside:
    far: FarGroups | None = None
    remote: Remoteness | None = None

    def cut_off(self, X: Floats) -> Bools:
        return np.zeros(len(X), dtype=bool) if self.far is None else self.far(X)

    def weights(self, X: Floats) -> Floats:
        return np.asarray(~self.cut_off(X) * (1.0 if self.remote is None else 1 - self.remote(X)))


def _contradict(
    rows: Bools, start: Start, X: Floats, full: Floats, y: Floats, level: float
) -> bool:
    """Whether these rows want other coefficients than all that the start keeps (Hausman's test)."""
    family, eta = start.family, np.clip(full @ start.coef, *start.family.limits)
    kept = np.abs(start.normal_scores(X, eta, y)) < KEPT
    mean, weights = family.mean(eta), kept * family.information(eta, start.dispersions(X))
    weights /= (unit := weights.mean() + 1e-300)
    working = np.where(kept, y - mean, 0) / family.slope(mean)
    change = least_squares(full, working, weights * rows) - least_squares(full, working, weights)
    distance = unit * (weights * rows) @ (full @ change) ** 2
    return bool(distance > special.chdtri(len(change), level))


def find_start(
    family: Family, X: Floats, y: Floats, design: Design, scatter: Scatter
) -> tuple[Start, SetAside]:
    p, binary = 1 + design.basis.shape[1], isinstance(family, Logistic)
    far, possible = FarGroups.among(X), family.model._possible(y)
    aside, remoteness, near = SetAside(far), far.remoteness, possible & ~far(X)
    if near.sum() <= p or (family.model._discrete and np.sum(y[near] != median(y[near])) < p):
        aside, near = SetAside(), possible  # the others have too few events to estimate anything
    elif not near[possible].all():
        remoteness = Remoteness.around(X[near])
    X, y = X[near], y[near]
    full = design.with_intercept(X)

    def start_on(rows: Bools | slice, central: Bools) -> Start:
        if binary:
            return logistic_start(X[rows], y[rows], design, central[rows])
        return regression_start(family, X[rows], y[rows], design, central[rows], scatter)

    def misfits(start: Start) -> Bools:
        scores = start.normal_scores(X, np.clip(full @ start.coef, *family.limits), y)
        return np.asarray(np.abs(scores) > (1.5 if binary else KEPT))

    central, inner = remoteness(X) < 0.5, remoteness.inner(X)
    start = start_on(slice(None), central)
    if inner.sum() >= 5 * p and _contradict(inner, start, X, full, y, _INNER_LEVEL):
        # A cluster that is not remote can have tilted it. The inner rows show where that is.
        suspects = ~inner & misfits(start_on(inner, inner))
        if 3 <= suspects.sum() < MOST_OUTLIERS * len(y):
            fenced = remoteness.fenced(X, suspects)
            beyond = central & (fenced(X) >= 0.5)
            if np.sum(suspects & beyond) > _CLUSTER_SHARE * beyond.sum():
                remoteness, central = fenced, fenced(X) < 0.5
                start = start_on(slice(None), central)
    if (
        not binary
        and 3 * p <= central.sum() < len(y)
        and (
            not start.trusts_remote_rows
            or (
                _contradict(central, start, X, full, y, CENTRAL_LEVEL)
                and gain(
                    full, start.family.information(full @ start.coef, start.dispersions(X)), central
                )
                > DECISIVE_GAIN
            )
        )
    ):
        local = start_on(central, central)
        if not start.trusts_remote_rows or misfits(local)[~central].mean() > _CLUSTER_SHARE:
            start = replace(local, trusts_remote_rows=False)
    return start, aside if start.trusts_remote_rows else replace(aside, remote=remoteness)
