"""The far-group rule: a minority of rows that a gap cuts off from the rest decides no coefficient.

Rows are sorted by their distance from the bulk: on each side of each column, and in all columns
together. Those beyond the first gap are set aside, unless the others cannot estimate a coefficient
without them. A long tail has no gap, and keeps its say. Rows are equally weighted.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from .._data.coordinates import clip_far
from .._typing import Bools, Floats
from .background import MOST_OUTLIERS
from .remoteness import Remoteness, mostly_tied
from .scale import MAD_TO_SD, centre_and_scale

JUMP = 1.4  # the least ratio of the distances on the two sides of a gap
_TAIL = 0.001  # a gap ends where a normal law has less than this share of its rows
# In a tail of index ξ, k log(jump) is exponential with mean ξ if k rows lie beyond the jump. A gap
# has this many times that mean, with ξ from the jumps just before it (Hill's estimator).
_SURPRISE, _HILL_ROWS = 5.0, 20


def gap(distances: Floats, jump: float, d: int = 1) -> float:
    """The middle of the first gap in robust distances in d dimensions, or infinity."""
    ordered, n = np.maximum(np.sort(distances), 1), len(distances)
    first = max(int(np.ceil(n * (1 - MOST_OUTLIERS))), 1)
    edge = np.sqrt(special.chdtri(d, _TAIL))
    jumps = ordered[first:] > np.maximum(jump * ordered[first - 1 : -1], edge)
    for i in (first + np.flatnonzero(jumps)).tolist():
        at = np.arange(max(i - _HILL_ROWS, 1), i + 1)
        spacings = (n - at) * np.log(ordered[at] / ordered[at - 1])
        if spacings[-1] * (len(at) - 1) > _SURPRISE * spacings[:-1].sum():
            return float(np.sqrt(ordered[i - 1] * ordered[i]))
    return np.inf


def column_scales(X: Floats) -> tuple[Floats, Floats]:
    """Each column's median and scale. Among ties a code counts once, however many rows hold it."""
    centre, scale = centre_and_scale(X)
    for j in np.flatnonzero(mostly_tied(X)):
        steps = np.unique(np.abs(X[X[:, j] != centre[j], j] - centre[j]))
        scale[j] = MAD_TO_SD * steps[(len(steps) - 1) // 2] if steps.size else scale[j]
    return centre, scale


def column_limits(X: Floats, jump: float = JUMP) -> tuple[Floats, Floats]:
    """For each column, the values below and above which rows are cut off."""
    centre, scale = column_scales(X)
    z = clip_far((X - centre) / scale).T
    below, above = (np.array([gap(sign * column, jump) for column in z]) for sign in (-1, 1))
    return centre - scale * below, centre + scale * above


@dataclass(frozen=True)
class Span:
    """The directions in which some rows vary."""

    centre: Floats  # (p,)
    unseen: Floats  # (p, k): the other directions

    @classmethod
    def of(cls, X: Floats) -> Self:
        centre, scale = X.mean(axis=0), centre_and_scale(X)[1]
        z = (X - centre) / scale
        _, singular, axes = np.linalg.svd(z, full_matrices=len(z) < len(centre))
        singular = np.pad(singular, (0, len(centre) - len(singular)))
        return cls(centre, (axes[singular < 1e-7] / scale).T)

    def holds(self, X: Floats) -> Bools:
        """False for rows that alone show a direction, as those of a factor's level may."""
        moved = X - self.centre
        rounding = 1e-6 * (1 + np.abs(moved) @ np.abs(self.unseen))
        return np.asarray((np.abs(moved @ self.unseen) <= rounding).all(axis=1))


@dataclass(frozen=True)
class FarGroups:
    """`FarGroups.among(X)(rows)` is true for the rows to set aside, which need not be in X."""

    low: Floats  # (p,)
    high: Floats
    remoteness: Remoteness
    radius: float  # in its distance
    span: Span  # of the other rows. Those that leave it have to join.

    @classmethod
    def among(cls, X: Floats) -> Self:
        remoteness, (n, p), jump = Remoteness.around(X), X.shape, JUMP
        distances, d = remoteness.distance(X), max(len(remoteness.centre), 1)
        while True:  # until the groups together are a minority
            radius = gap(distances, jump, d) if remoteness.reliable(n) else np.inf
            groups = cls(
                *column_limits(X, jump), remoteness, radius, Span(np.zeros(p), np.empty((p, 0)))
            )
            others = X[~groups(X)]
            if len(others) == n:
                return groups
            if len(others) >= (1 - MOST_OUTLIERS) * n:
                break
            jump *= jump
        return replace(groups, span=Span.of(others))

    def __call__(self, X: Floats) -> Bools:
        far = np.zeros(len(X), dtype=bool)
        for j in np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high)):
            far |= (X[:, j] < self.low[j]) | (X[:, j] > self.high[j])
        if self.radius < np.inf:
            far |= self.remoteness.distance(X) > self.radius
        far[far] = self.span.holds(X[far])
        return far
