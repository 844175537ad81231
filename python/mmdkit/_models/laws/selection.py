"""A selection function on the line as a staircase, so that its mean is a sum of tail probabilities.

With s(x) = s₀ + Σ Δₖ [x > xₖ], a row is seen with probability s₀ + Σ Δₖ P(X > xₖ). That is smooth
in the law's parameters even for a sharp cut, and depends on a row through its error bars alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._data.rows import Rows
from ..._engine.pseudo_rows import exact_rows
from ..._measurement.blurs import interpolation_levels
from ..._measurement.selection import Selection
from ..._typing import Floats
from ...models._base import Params
from ...models._univariate import Univariate
from .readings import SD, SIDE, SKEW, VALUE, NoisyLaw

_REACH = 5.6  # in normal scores
# The function is tabulated on fine cells, and each run of them gives one step up and one down.
_CELLS, _RUN = 2048, 16
_JUMP = 0.02  # a change over one cell, as a share of the largest value, that may be a sharp cut
_MOST_JUMPS, _PARTS, _ZOOMS = 64, 32, 6


@dataclass(frozen=True)
class Staircase:
    first: float  # s₀
    positions: Floats  # sorted
    steps: Floats

    @classmethod
    def tabulate(cls, selection: Selection, law: Univariate, pilot: Params, rows: Rows) -> Self:
        """Over the range of the pilot's measured values."""

        def chances(x: Floats) -> Floats:
            return selection(exact_rows(x.reshape(-1, 1))).reshape(x.shape)

        z = np.linspace(-_REACH, _REACH, _CELLS + 1)
        grid = np.interp(z, z[::_RUN], law._quantile(pilot, z[::_RUN]))
        if whole := law._discrete and rows.noise is None:
            grid = np.round(grid + z)
            grid = np.maximum(grid, law._support[0])
        else:
            largest = 0.0 if rows.noise is None else rows.noise.bars.sds.max()
            # The law may grow beyond the pilot's edges, and the largest bars reach furthest.
            far = max(law._spread(pilot), min(largest, 1e3 * rows.typical_errors[0]))
            grid += z * (rows.typical_errors[0] + far * (z / _REACH) ** 2)
            if rows.noise is None:
                grid = np.clip(grid, *np.nextafter(law._support, 0.5))
        values = chances(grid)
        changes, middles = np.diff(values), (grid[1:] + grid[:-1]) / 2
        sharp = np.argsort(-np.abs(changes))[:_MOST_JUMPS]
        sharp = sharp[np.abs(changes[sharp]) > _JUMP * values.max()]
        if sharp.size and not whole:
            low, width = grid[sharp], np.diff(grid)[sharp]
            halfway = (values[sharp] + changes[sharp] / 2)[:, None]
            for _ in range(_ZOOMS):
                width = width / _PARTS
                inside = chances(low[:, None] + width[:, None] * np.arange(1, _PARTS))
                low = low + width * ((inside - halfway) * changes[sharp, None] < 0).sum(axis=1)
            middles[sharp] = low + width / 2
        runs = 2 * (np.arange(_CELLS) // _RUN) + (changes > 0)
        runs[sharp] = 2 * _CELLS // _RUN + np.arange(sharp.size)
        steps = np.bincount(runs, changes)
        kept = np.abs(steps) > 1e-9 * values.max()
        positions = np.bincount(runs, changes * middles)[kept] / steps[kept]
        order = np.argsort(positions)
        return cls(float(values[0]), positions[order], steps[kept][order])

    def __call__(
        self, law: NoisyLaw, readings: Floats
    ) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
        """From θ and the probabilities of the limits among the readings, to the probabilities that
        a row is such a limit and is seen, and that any row is seen. All have their gradients."""
        bars, shares = _bar_levels(readings, law.spread)
        count = len(self.steps)
        table = np.zeros((count, len(bars), 4))
        table[..., VALUE], table[..., SD : SKEW + 1] = self.positions[:, None], bars
        table[..., SIDE] = 1
        tails = law(table.reshape(-1, 4)) if count else None
        limits = np.flatnonzero(readings[:, SIDE])
        places = np.searchsorted(self.positions, readings[limits, VALUE])
        heights = (self.first + np.r_[0, np.cumsum(self.steps)])[places, None]
        lower, limit_shares = (readings[limits, SIDE] > 0).astype(np.intp), shares[limits]

        def selected(theta: Floats, own: Floats) -> tuple[Floats, Floats]:
            one = np.eye(1 + len(theta))[0]
            above = np.zeros((count, len(bars), len(one)))
            if tails is not None:
                above = tails(theta).reshape(above.shape)
            # Σ over the steps below a limit of −Δ P(X < x), and over those above it of Δ P(X > x)
            sums = np.zeros((2, count + 1, *above.shape[1:]))
            sums[0, 1:] = np.cumsum(self.steps[:, None, None] * (above - one), axis=0)
            sums[1, :-1] = np.cumsum((self.steps[:, None, None] * above)[::-1], axis=0)[::-1]
            others = np.einsum("il,ilj->ij", limit_shares, sums[lower, places])
            return heights * own + others, shares @ sums[1, 0] + self.first * one

        return selected


def _bar_levels(readings: Floats, spread: float) -> tuple[Floats, Floats]:
    """A few pairs of an sd and a skew, and each reading's weights on them, (n, pairs).

    A split normal is a mixture of two half normals, each of which has one parameter.
    """
    sds, skews = readings[:, SD], readings[:, SKEW]
    noisy, bars, shares = sds > 0, [], []
    if not noisy.all():
        bars.append(np.zeros((1, 2)))
        shares.append(~noisy[:, None] * 1.0)
    if noisy.any():
        halves = [(sds, 0, noisy * 1.0)]
        if np.ptp(skews[noisy]):
            halves = [(sds * (1 + k * skews) / 2, k, noisy * (1 + k * skews) / 2) for k in (-1, 1)]
        for widths, side, weights in halves:
            resolution = max(widths[noisy].min(), 0.01 * spread) ** 2
            levels, own = interpolation_levels(widths[noisy], resolution)
            bars.append(np.column_stack([levels, np.full(len(levels), side or skews[noisy][0])]))
            shares.append(np.zeros((len(sds), len(levels))))
            shares[-1][noisy] = own * weights[noisy, None]
    return np.vstack(bars), np.hstack(shares)
