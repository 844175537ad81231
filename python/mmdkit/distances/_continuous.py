"""Laws with a density, and knots that follow them at any scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._typing import Bools, Floats
from ._law import WEIGHTS, Law, Tail, cell_nodes

Function = Callable[[Floats], Floats]

_LINEAR = 2e-7  # how far the distribution function may be from a line within a cell
_CELL_MASS = 1 / 256
_MOST_KNOTS = 200_000
_LEAST_TAIL = 1e-100


@dataclass(frozen=True)
class Continuous(Law):
    cdf: Function
    sf: Function
    logpdf: Function
    spread: float  # the interquartile range

    @property
    def knots(self) -> Floats:
        # The offset may round all knots into one; its neighbours then still frame the step.
        knots = super().knots
        outer = knots[[0, -1]] + np.array([-1, 1]) * np.spacing(np.abs(knots[[0, -1]]) + 1e-280)
        return np.unique(np.append(knots, outer))

    def _tail_mass(self, x: Floats) -> tuple[Bools, Floats]:
        z = x - self.offset
        upper, mass = z > self.own_median, np.zeros(z.shape)
        inside = (z >= self.own_knots[0]) & (z <= self.own_knots[-1])
        for where, function in ((inside & upper, self.sf), (inside & ~upper, self.cdf)):
            if where.any():
                mass[where] = function(z[where])
        return upper, mass

    def _invert(self, levels: Floats, cdf: Floats, knots: Floats) -> Floats:
        return np.interp(levels, cdf, knots)

    def log_density(self, x: Floats) -> Floats:
        return self.logpdf(x - self.offset)

    def may_underflow(self, x: Floats) -> Bools:
        # An exact zero at a finite end is an empty stretch, as in a histogram.
        upper, rest = self.split_cdf(x)
        sides = zip(self.tails, self.own_support, strict=True)
        fades = [tail is not None or np.isinf(end) for tail, end in sides]
        return np.asarray((np.abs(rest) < 1e-11) & np.where(upper, fades[1], fades[0]))

    @property
    def _reach(self) -> list[float]:
        ends = zip(self.tails, self.own_knots[[0, -1]], strict=True)
        return [float(knot if tail is None else tail.rungs[-1]) for tail, knot in ends]

    def quadrature(self, breaks: Floats) -> tuple[Floats, Floats]:
        low, high = np.add(self._reach, self.offset)
        knots = np.unique(np.clip(np.append(self.knots, breaks), low, high))
        upper, rest = self.split_cdf(knots)
        masses = np.maximum(np.diff(upper.astype(float)) + np.diff(rest), 0)
        points = cell_nodes(knots)
        log_density = self.log_density(points)
        weights = masses[:, None] * softmax(log_density + np.log(WEIGHTS), axis=1)
        used = np.isfinite(log_density) & (weights > 0)
        return points[used], weights[used]


def _rungs(median: float, spread: float, end: float) -> Floats:
    """Points that double their distance from the median, and then halve that to a finite end."""
    side, room = np.sign(end - median), abs(end - median)
    outward = spread * 2.0 ** np.arange(1000)
    outward = outward[outward < min(room / 3, max(1e150, 1e20 * spread))]
    inward = room * 0.5 ** np.arange(1, 1000)
    inward = inward[np.isfinite(inward) & (inward > max(1e-12 * abs(end), 1e-280))]
    return np.append(median + side * outward, end - side * inward)


def _follow_tail(tail_mass: Function, rungs: Floats) -> tuple[Floats, Tail | None]:
    """The rungs out to where the tail is spent or its formula fails, and what lies beyond."""
    masses = np.empty(0)
    while len(masses) < len(rungs):  # in batches, since a formula may be slow far out
        masses = np.append(masses, tail_mass(rungs[len(masses) : 2 * len(masses) + 4]))
        before = np.append(1, masses[:-1])
        failed = ~(masses <= before * (1 + 1e-6)) | ((masses >= before) & (masses < 1e-12))
        if (stop := failed | (masses < _LEAST_TAIL)).any():
            masses = masses[: stop.argmax() + (not failed[stop.argmax()])]
            break
    if masses[masses > 0].min(initial=1) > 1e-17 and (masses < 1e-11).any():
        # It may be 1 − cdf, whose last values are rounding error.
        masses = masses[: np.argmax(masses < 1e-11) + 1]
        masses[masses < 1e-15] = 0
    rungs = rungs[: len(masses)]
    if len(masses) < 3 or not 0 < masses[-1] < masses[-2]:
        return rungs, None
    return rungs, Tail(rungs[-3:], float(masses[-1]), float(np.log2(masses[-2] / masses[-1])))


def _refine(cdf: Function, knots: Floats) -> Floats:
    """Halve cells until each is light, and the distribution function is linear across it."""
    values = cdf(knots)
    cells = np.array([knots[:-1], knots[1:], values[:-1], values[1:]])
    found = [knots]
    while cells.size and sum(map(len, found)) < _MOST_KNOTS:
        low, high, at_low, at_high = cells
        middle = low + (high - low) / 2
        at_middle = cdf(middle)
        bent = np.abs(at_middle - (at_low + at_high) / 2) > _LINEAR
        split = (bent | (at_high - at_low > _CELL_MASS)) & (low < middle) & (middle < high)
        found.append(middle[split])
        halves = [low, middle, at_low, at_middle], [middle, high, at_middle, at_high]
        cells = np.hstack([np.array(half)[:, split] for half in halves])
    return np.unique(np.concatenate(found))


def continuous_law(
    name: str,
    offset: float,
    support: tuple[float, float],
    *,
    cdf: Function,
    sf: Function,
    ppf: Function,
    logpdf: Function,
) -> Continuous:
    quartiles = ppf(np.array([0.25, 0.5, 0.75]))
    median, spread = float(quartiles[1]), float(quartiles[2] - quartiles[0])
    if not 100 * np.spacing(abs(median)) < spread < 1e280:
        raise ValueError(
            f"{name} has quartiles {quartiles.tolist()}, which floating point cannot resolve; "
            "shift or rescale both laws, or write a point mass as a number"
        )
    (below, lower), (above, upper) = (
        _follow_tail(function, _rungs(median, spread, end))
        for function, end in zip((cdf, sf), support, strict=True)
    )
    ends = [end for end in support if np.isfinite(end)]
    knots = _refine(cdf, np.unique(np.concatenate([below, quartiles, above, ends])))
    return Continuous(name, offset, knots, median, support, (lower, upper), cdf, sf, logpdf, spread)
