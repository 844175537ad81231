"""Undoes a line's tilt towards a cluster of outliers.

A line that takes in a far cluster, at the price of more scatter, can have both the best likelihood
and the lowest MMD. What gives it away is that the other rows, fitted alone, contradict it.
"""

import numpy as np

from .._fit.rows import Rows
from .frame import Frame
from .search import Candidate, Search
from .state import Latent

_KEPT = 2.5  # robust sds from a start's line
_DISPUTED = 0.04  # the share of rows beyond that, in a fit, which calls for a second look
_CONTRADICTION = 50  # in χ²; so high because a slope that noise hides has a skewed likelihood


def untilted(
    rows: Rows, other: tuple[Frame, Latent], search: Search, best: Candidate, size: int | None
) -> tuple[Search, Candidate]:
    """`best`, or in its place a fit to the rows near the `other` start, of `size` components."""
    frame, start = other
    if not start.line.size or not start.means.size:
        return search, best
    kept = np.abs(frame.apply(rows.recentred()).values[:, -1]) < _KEPT
    described = best.blend.outlier_scores < 0.5
    # If `best` leaves out many of those rows, it is another line and not a tilted one.
    if np.mean(described & ~kept) < _DISPUTED or described[kept].mean() < 0.8:
        return search, best

    inner = Search(rows.take(np.flatnonzero(kept)), frame, robust=True)
    first = inner.refine(start)
    own = (inner.choose(first) if size is None else inner.of_size(first, size)[0]).latent
    slopes = own.line[1:-1]
    change = best.latent.transformed(frame.map @ search.frame.inverse).line[1:-1] - slopes
    # The information in the slopes is that of a regression on the true x's best guess.
    signal = own.moments()[1][:-1, :-1]
    seen = signal @ np.linalg.solve(signal + np.diag(inner.noise[:-1]), signal)
    residual = own.line[-1] + inner.noise[-1] + inner.noise[:-1] @ slopes**2
    if inner.size * change @ seen @ change < _CONTRADICTION * residual:
        return search, best
    whole = Search(rows, frame, robust=True)
    return whole, whole.refine(own, steps=0)
