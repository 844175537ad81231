"""The density of measured values and the probability of limits, under a law seen through noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from ... import _core
from ..._data.rows import Rows
from ..._input.marks import LOWER, UPPER
from ..._typing import Bools, Floats, Ints
from ...models._base import Params
from .nodes import NodeLaw
from .trend import Trend

# The columns of an array of readings; see `Reading` in cpp/simd/model_ops.hpp.
VALUE, SD, SKEW, SIDE = range(4)
# From θ to (n, 1 + p): each reading's density or probability, and its gradient.
Probabilities = Callable[[Floats], Floats]

BLUR = 1e-6  # in the law's spread: what an error bar of zero is taken as
_STEP = 1e-4  # in θ, for differences of a distribution function
# Limits without error bars that are nearer than this, in normal scores, are interpolated between.
_KNOT_SPACING = 0.05
_GRID_STEP = 0.2  # in the narrowest noise's sd, for readings that differ in their value alone
_MANY = 400  # readings, below which interpolation does not pay


def readings_of(rows: Rows) -> Floats:
    """(n, 4). A gap is a lower limit that every value meets."""
    readings = np.zeros((len(rows), 4))
    readings[:, VALUE] = rows.values[:, 0]
    if rows.noise is not None:
        readings[:, SD] = rows.noise.bars.sds[:, 0]
    if rows.marks is not None:
        kinds = rows.marks.kinds[:, 0]
        readings[:, SIDE] = np.select([kinds == UPPER, kinds == LOWER], [-1, 1])
        readings[rows.marks.gaps[:, 0]] = -np.inf, 0, 0, 1
        if rows.marks.skews is not None:
            readings[:, SKEW] = rows.marks.skews[:, 0]
    return readings


def needs_nodes(readings: Floats) -> Bools:
    """All but the limits without an error bar, which the law's distribution function gives."""
    return np.asarray((readings[:, SD] > 0) | (readings[:, SIDE] == 0))


def _on_grid(readings: Floats, step: float) -> tuple[Floats, Any]:
    """Fewer readings, and the matrix of cubic interpolation from them; or these and None."""
    places = np.clip(readings[:, VALUE] / step, -1e14, 1e14)
    cells, t = np.floor(places), places % 1
    distinct, owners = np.unique(3 * cells + readings[:, SIDE] + 1, return_inverse=True)
    keys, columns = np.unique(distinct[:, None] + 3 * np.arange(-1, 3), return_inverse=True)
    if 2 * len(keys) > len(readings):
        return readings, None
    grid = np.tile(readings[0], (len(keys), 1))
    grid[:, VALUE], grid[:, SIDE] = step * (keys // 3), keys % 3 - 1
    outer, inner = t * (t - 1) / 6, (t + 1) * (t - 2) / 2
    weights = np.column_stack([(2 - t) * outer, (t - 1) * inner, -t * inner, (t + 1) * outer])
    entries = weights.ravel(), columns.reshape(-1, 4)[owners].ravel(), 4 * np.arange(len(t) + 1)
    return grid, sparse.csr_array(entries, (len(t), len(keys)))


@dataclass(frozen=True)
class NoisyLaw:
    law: NodeLaw
    noise: Floats  # (parts, 3): the weights of Gaussians, and their means and sds in error bars
    trend: Trend | None
    spread: float

    def params_around(self, theta: Floats, step: float) -> Params:
        """Each is (1 + 2p, 1): at θ, a step above it in each entry, and a step below."""
        moves = step * np.eye(len(theta))
        phi = np.vstack([theta, theta + moves, theta - moves])
        phi[:, self.law.sds] **= 2
        found = self.law.quantities.describe(phi)
        return {name: value[:, None] for name, value in found.items()} | self.law.model._fixed

    @cached_property
    def _blur(self) -> float:
        return (BLUR * self.spread) ** 2

    def _nodes(self, theta: Floats) -> Floats:
        """See `NodeTable` in the core."""
        table = self.law.table(theta)
        table[2, 0] += self._blur
        factors = np.zeros_like(table[:1])
        factors[0, 0] = 1
        if self.trend is not None:
            factors[0] = self.trend.factors(table, self.law.origin)
        return np.concatenate([table, factors])

    @cached_property
    def typical_factor(self) -> float:
        """By which the pilot's nodes multiply an error bar."""
        nodes = self._nodes(self.law.start)
        return float(np.sqrt(nodes[0, 0] @ nodes[3, 0] ** 2))

    def _exact_limits(self, values: Floats, side: float) -> Probabilities:
        model, pilot = self.law.model, self.law.pilot
        knots, places = np.unique(values, return_inverse=True)
        lines = None
        if len(knots) > _MANY:
            # A probability at θ is nearly linear in the pilot's, which spares a slow function.
            levels = model._tail(pilot, knots, side)
            cells = np.floor(special.ndtri(np.clip(levels, 1e-16, 1 - 1e-16)) / _KNOT_SPACING)
            kept = np.r_[True, np.diff(cells) != 0] | (levels == 0) | (levels == 1)
            kept[-1] = True
            at = np.flatnonzero(kept)
            left = np.minimum(np.cumsum(kept) - 1, len(at) - 2)
            low, high = levels[at[left]], levels[at[left + 1]]
            part = np.divide(levels - low, high - low, out=np.zeros_like(low), where=high != low)
            part[-1] = 1
            entries = np.tile(np.arange(len(knots)), 2), np.r_[left, left + 1]
            knots, lines = knots[at], sparse.csr_array((np.r_[1 - part, part], entries))[places]

        def probabilities(theta: Floats) -> Floats:
            tails, p = model._tail(self.params_around(theta, _STEP), knots, side), len(theta)
            tails = np.broadcast_to(tails, (1 + 2 * p, len(knots)))
            found = np.vstack([tails[0], (tails[1 : 1 + p] - tails[1 + p :]) / (2 * _STEP)]).T
            return np.asarray(found[places] if lines is None else lines @ found)

        return probabilities

    def _through_nodes(self, readings: Floats) -> Probabilities:
        placed, lines = readings.copy(), None
        placed[:, VALUE] = self.law.place(placed[:, VALUE])
        if len(placed) > _MANY and self.law.resolution and not np.ptp(placed[:, SD:SIDE], 0).any():
            placed, lines = _on_grid(placed, _GRID_STEP * (self.law.resolution.width or 0))

        def probabilities(theta: Floats) -> Floats:
            found = _core.models.line_probabilities(self._nodes(theta), placed, self.noise)
            return found if lines is None else np.asarray(lines @ found)

        return probabilities

    def __call__(self, readings: Floats) -> Probabilities:
        by_nodes = needs_nodes(readings)
        if by_nodes.all():
            return self._through_nodes(readings)
        parts: list[tuple[Ints, Probabilities]] = []
        if by_nodes.any():
            parts.append((np.flatnonzero(by_nodes), self._through_nodes(readings[by_nodes])))
        for side in (-1, 1):
            if (at := np.flatnonzero(~by_nodes & (readings[:, SIDE] == side))).size:
                parts.append((at, self._exact_limits(readings[at, VALUE], side)))

        def probabilities(theta: Floats) -> Floats:
            found = np.empty((len(readings), 1 + len(theta)))
            for at, part in parts:
                found[at] = part(theta)
            return found

        return probabilities
