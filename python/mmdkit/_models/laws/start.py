"""Values for a law's start, which are spread about as the true values of the inliers are."""

import numpy as np
from scipy import special

from ..._data.coordinates import FAR, clip_far
from ..._data.rows import Rows
from ..._engine.pseudo_rows import limits_reach, spread_levels
from ..._input.marks import LOWER, UPPER
from ..._resistant.far_groups import column_limits
from ..._resistant.scale import centre_and_scale, median
from ..._typing import Bools, Floats
from ...models._univariate import Univariate
from .support import check_support

_ROUNDS = 4  # of filling limits in from the start so far


def centred(rows: Rows) -> Floats:
    """(n,): the values less the middle of their noise."""
    x = rows.values[:, 0]
    if rows.noise is None:
        return x
    x = x - rows.noise.middles[0] * rows.noise.bars.sds[:, 0]
    if rows.marks is not None and rows.marks.skews is not None:
        x = x + np.sqrt(8 / np.pi) * (rows.marks.skews * rows.noise.bars.sds)[:, 0]
    return np.asarray(x)


def _shrinkage(x: Floats, sds: Floats, near: Bools) -> tuple[float, Floats]:
    """A centre, and the factors about it that give each value the spread of the true ones."""
    centre, spread = (float(part[0]) for part in centre_and_scale(x[near, None]))
    noise = np.broadcast_to(np.minimum(sds / spread, FAR) ** 2, x.shape)
    # The median row is 0.674 of its own sds from the centre.
    excess = float(median(clip_far((x[near] - centre) / spread) ** 2 / 0.455 - noise[near]))
    variance = max(excess, 0.1 * min(float(median(noise[near])), 1), 1e-12)
    return centre, np.sqrt(variance / (variance + noise))


def start_values(law: Univariate, rows: Rows) -> Floats:
    """Sorted, and in the support. The rows have equal weights."""
    x = np.clip(centred(rows), -(FAR**2), FAR**2)
    given, limits = x.copy(), []
    if rows.marks is not None:
        kinds = rows.marks.kinds[:, 0]
        for kind, side in ((UPPER, -1), (LOWER, 1)):
            if (at := np.flatnonzero(kinds == kind)).size and not kinds.all():
                levels, room = spread_levels(at.size), side * (law._support[side > 0] - x[at])
                reach = limits_reach(x[at], x[kinds == 0], law._discrete)
                x[at] += side * levels * np.clip(room, 0, reach)
                limits.append((at, levels, side))
    low, high = column_limits(x[:, None])
    near = (x >= low) & (x <= high)
    if rows.noise is not None:
        centre, shrink = _shrinkage(x, rows.noise.bars.sds[:, 0] * rows.noise.sizes, near)
        x, given = (centre + (part - centre) * shrink for part in (x, given))
    if law._discrete:
        filled = np.full(len(x), rows.noise is not None)
        for at, _, _ in limits:
            filled[at] = True
        x = np.where(filled, np.round(x), x)
    check_support(law, x, "X", repr(law))

    def usable() -> Floats:
        possible = law._possible(x)
        return np.sort(x[near & possible if np.sum(near & possible) >= 3 else possible])

    for _ in range(_ROUNDS if limits and not law._edges else 0):  # an edge could only move inwards
        params = law._start(usable())
        for at, levels, side in limits:
            tails = law._tail(params, given[at], side)
            z = -side * special.ndtri(np.maximum(levels * tails, 1e-8))
            x[at] = np.where(tails > 1e-6, law._inverse_cdf(params, z), x[at])
    return usable()
