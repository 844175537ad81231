"""A start that a cluster of outliers among ordinary covariates has not captured.

Such a cluster can hold a trimmed fit, by being tighter than the rows that it displaces. A half of
the rows that is without it then contradicts that fit. Rows are equally weighted.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._data.rows import sample_positions
from ..._resistant.background import MOST_OUTLIERS
from ..._resistant.design import Design
from ..._resistant.scale import median
from ..._typing import Floats
from .columns import Columns
from .families import Family, Logistic
from .regression import Sample
from .scoring import Step, Sums, row_scores
from .start import Scatter, Start, grown, misfit, trimmed_start

_CONTRADICTION = 0.001  # the level of the likelihood ratio test between two starts
_ROWS_A_COEFFICIENT = 10  # with fewer, a half can fit closely by chance
_NEIGHBOURS, _AMONG = 3, 64  # so a cluster shows if it holds a twentieth of the rows


def _crowding(full: Floats) -> Floats:
    """Minus each row's squared distance from its neighbours among some of the rows."""
    some = full[sample_positions(len(full), min(len(full), _AMONG))]
    squares = np.sum(some**2, axis=1) - 2 * full @ some.T
    nearest = np.partition(squares, _NEIGHBOURS - 1, axis=1)[:, _NEIGHBOURS - 1]
    return np.asarray(-nearest - np.sum(full**2, axis=1))


def central_start(
    family: Family,
    columns: Columns,
    design: Design,
    rows: Sample,
    scatter: Scatter,
    distances: Floats,
) -> Start:
    """The halves that may overrule all rows are the least distant and the least crowded."""
    start, (n, p) = trimmed_start(family, columns, design, rows, scatter), rows.full.shape
    if isinstance(family, Logistic) or n < _ROWS_A_COEFFICIENT * p:
        return start
    limit = special.chdtri(p, _CONTRADICTION)
    for rank in (distances, _crowding(rows.full)):
        half, law = rank <= median(rank), replace(start.law, free_dispersion=False)
        some, trusted = rows.take(half), np.zeros(n)
        sums = Sums.of(row_scores(law, some, 0, start.trust[half]), some)
        # A half's own estimate has twice the variance of its difference from the whole's.
        if Step.of(law, sums).length ** 2 < limit / 2:
            continue
        own = trimmed_start(family, columns, design, some, scatter)
        trusted[half] = own.trust
        own = grown(own.law, rows, trusted)
        theirs, ours = (own.trust @ misfit(own.law, rows, fit.eta(rows)) for fit in (law, own.law))
        if 2 * (theirs - ours) > limit and own.trust.mean() > 1 - MOST_OUTLIERS:
            start = own
    return start
