"""Whether remote covariates are junk, such as a missing-value code. Rows are equally weighted.

A row with junk covariates has the response of an ordinary row, which a flat line fits well. So it
is no outlier, and yet it would decide a slope.
"""

import numpy as np

from ..._resistant.design import regularised
from ..._resistant.scale import median
from ..._typing import Bools, Floats
from .families import Family, Logistic
from .regression import Regression, Sample
from .start import Start, misfit

_STRONG = 3.0  # a log likelihood ratio of 20 to 1
# Rows that tell this many times as much as the others about some slope need evidence in their
# favour. Those that tell less have the benefit of the doubt, as they can do less harm.
_DECISIVE = 10.0


def _gain(rows: Sample, trust: Floats, inside: Bools) -> float:
    """The largest factor, over directions, by which all rows know more than those inside."""
    weighted = rows.full.T * trust
    whole, part = (regularised(weighted * kept @ rows.full, 1e-6) for kept in (1, inside))
    root = np.linalg.inv(np.linalg.cholesky(part))
    return float(np.linalg.eigvalsh(root @ whole @ root.T)[-1])


def _own_levels(family: Family, y: Floats, eta: Floats) -> Floats:
    """The shifts of η that match the rows' median and their mean."""
    fitted = family.mean(eta).mean()
    seen, expected = family.saturated(np.array([(y.sum() + fitted) / (len(y) + 1), fitted]))
    return np.array([median(np.clip(family.saturated(y), *family.limits) - eta), seen - expected])


def _tamed(X: Floats, others: Floats) -> tuple[Floats, Floats]:
    """X with the cells that make it remote moved to the `others`' median, and to their edge."""
    clipped = np.clip(X, others.min(axis=0), others.max(axis=0))
    wild = clipped != X
    wild &= (counts := wild.sum(axis=0)) >= counts.max() / 2  # in other columns that is chance
    jointly = ~wild.any(axis=1, keepdims=True)  # remote only in all columns together
    return np.where(wild | jointly, median(others), X), np.where(wild, clipped, X)


def is_junk(
    inner: Regression, outer: Start, rows: Sample, inside: Bools, gapped: bool, presumed: bool
) -> bool:
    """Whether the rows that are not `inside` are better taken to have ordinary covariates.

    The `inner` fit is without them, and the `outer` one with them. If they are `presumed` to be
    junk, they need strong evidence that they are not.
    """
    family, remote = inner.family, rows.take(~inside)
    ordinary, levelled = (
        inner.eta(remote._replace(full=inner.columns(X))) for X in _tamed(remote.X, rows.X[inside])
    )

    def cost(eta: Floats) -> float:
        return float(misfit(inner, remote, np.clip(eta, *family.limits)).sum())

    gain, junk = _gain(rows, outer.trust, inside), cost(ordinary)
    if gapped and (gain > 2 * _DECISIVE or isinstance(family, Logistic)):
        # The others cannot check such a group, so a level of its own must explain it less well.
        levels = _own_levels(family, remote.y, ordinary)
        junk = min(junk, *(cost(ordinary + level) + 1 for level in levels))
    elif not presumed and cost(levelled) < junk - _STRONG:  # a real relation may level off
        return False
    alone = misfit(inner, rows, inner.eta(rows))[inside].sum()
    line = misfit(inner, rows, outer.law.eta(rows)).sum() - alone
    prior = _STRONG + 2 * np.log(gain) if presumed else 2 * np.log(gain / _DECISIVE)
    return bool(line - junk + prior > 0)
