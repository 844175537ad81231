"""The functions that tell two laws apart best: E_P h − E_Q h = −∫ h′ (F − G)."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize_scalar

from .. import _core
from .._input.table import read_array
from .._storage import Stored, public, read_only
from .._typing import Bools, Data, Floats
from ._gap import cell_means, is_smooth, wasserstein1, widths_of
from ._law import Law
from ._read import centred

# A bound of this many times the slope spends all but 1e-9 of the budget on the bound.
_WIDEST = 1e9


@public("mmdkit.distances")
@dataclass(frozen=True, eq=False)
class Judge(Stored):
    """A piecewise linear function h, with the gap that it earns. Call it on points.

    Attributes
    ----------
    family : {"dudley", "ramp", "lipschitz"}
    gap : float
        E_P h − E_Q h.
    budget : float
        The bound a on the size of h. Infinite in the Lipschitz family.
    slope : float
        The bound L on its steepness: 1 − a, or 1 in the Lipschitz family.
    centre : float or None
        Where a ramp crosses zero.
    knots, heights : ndarray
        h joins these points, and is constant beyond them.

    Examples
    --------
    >>> judge = mk.distances.best_judge(0, 2)
    >>> judge([0, 1, 2]).round(3) + 0, round(judge.gap, 3)
    (array([ 0.5,  0. , -0.5]), 1.0)
    """

    family: str
    gap: float
    budget: float
    slope: float
    centre: float | None
    knots: Floats = field(repr=False)
    heights: Floats = field(repr=False)

    def __call__(self, points: Data) -> Floats:
        """h at some points, in their shape."""
        return np.interp(read_array("points", points), self.knots, self.heights)


@dataclass(frozen=True)
class _Found:
    """A function of slope at most one, before it is scaled to its budget."""

    gap: float  # after scaling
    rises: Floats  # across each cell
    half_height: float


# From the cells' widths and mean gaps, and the half height that coarser cells gave.
_Solver = Callable[[Floats, Floats, float | None], _Found]


def _dudley(widths: Floats, means: Floats, near: float | None) -> _Found:
    """The gap is concave in the budget, so a search over the half height finds its maximum."""

    def solve(log_height: float) -> _Found:
        height = float(np.exp(log_height))
        rises = _core.distances.best_rises(widths, means, height)
        return _Found(float(-(rises @ means) / (1 + height)), rises, height)

    bounds = -np.log(10), np.log(10)
    if near is None:
        # One cell alone earns this much, and no judge earns more than twice its half height.
        low = np.max(np.abs(means) * widths / (1 + widths / 2)) / 2
        high = max(min(widths.sum() / 2, _WIDEST), low)
        scan = np.linspace(np.log(low), np.log(high), int(np.log10(high / low)) + 2)
        near = max(map(solve, scan), key=lambda found: found.gap).half_height
    start = np.log(near)
    best = minimize_scalar(
        lambda step: -solve(start + step).gap,
        bounds=bounds,
        method="bounded",
        options={"xatol": 1e-6},
    )
    return max(solve(start + best.x), solve(start), key=lambda found: found.gap)


def _ramp(widths: Floats, means: Floats, near: float | None) -> _Found:
    """The stretch with the most area over 1 + length / 2, by Dinkelbach's iteration."""
    best = _Found(0.0, np.zeros(len(widths)), 0.0)
    for sign in (-1, 1):
        areas = -sign * means * widths
        while True:
            gains = areas - best.gap * widths / 2
            # No best stretch crosses a cell that loses more than all the others gain.
            totals = np.append(0, np.cumsum(np.maximum(gains, -2 * gains[gains > 0].sum())))
            stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
            cells = slice(stop - int(np.argmin(totals[stop::-1])), stop)
            half = float(widths[cells].sum() / 2)
            gap = float(areas[cells].sum() / (1 + half))
            if gap <= best.gap * (1 + 1e-12):
                break
            best = _Found(gap, np.zeros(len(widths)), half)
            best.rises[cells] = sign * widths[cells]
    return best


def _lipschitz(widths: Floats, means: Floats, near: float | None) -> _Found:
    return _Found(float(np.abs(means) @ widths), -np.sign(means) * widths, np.inf)


SOLVERS: dict[str, _Solver] = {"dudley": _dudley, "ramp": _ramp, "lipschitz": _lipschitz}


def _split(knots: Floats, cells: Bools, parts: int) -> Floats:
    """`cells` selects the cells to cut into equal parts."""
    inner = knots[:-1][cells, None] + np.diff(knots)[cells, None] * np.arange(1, parts) / parts
    return np.union1d(knots, inner)


def _at_kinks(widths: Floats, rises: Floats) -> Bools:
    """The cells on either side of each change of slope."""
    slopes = np.pad(rises / widths, 1)
    slopes[1:-1][np.abs(rises) < 1e-9 * np.minimum(widths, np.abs(rises).max())] = 0
    kinks = np.abs(np.diff(slopes)) > 1e-6 * np.abs(slopes[1:])
    return np.asarray(kinks[:-1] | kinks[1:])


def _solve(p: Law, q: Law, solver: _Solver) -> tuple[Floats, _Found]:
    """Between atoms the best judge is linear. Under a density, cells shrink around its kinks."""
    knots = np.union1d(p.knots, q.knots)
    if is_smooth(p, q):
        knots = _split(knots, np.ones(len(knots) - 1, dtype=bool), 2)
    last: _Found | None = None
    while True:
        widths, (means, sizes) = widths_of(knots), cell_means(p, q, knots)
        if not means.any():
            return knots, _Found(0.0, np.zeros(len(widths)), 0.0)
        found = solver(widths, means, last.half_height if last else None)
        if not is_smooth(p, q) or (last and found.gap <= last.gap * (1 + 1e-5)):
            return knots, found
        matters = sizes * np.minimum(widths, 2 * found.half_height) > 1e-7 * found.gap
        knots, last = _split(knots, matters & _at_kinks(widths, found.rises), 4), found


@np.errstate(all="ignore")
def best_judge(p: Law, q: Law, family: str) -> Judge:
    p, q, origin = centred(p, q)
    knots, found = _solve(p, q, SOLVERS[family])
    # Summed outward from the middle, since a heavy tail's rises would swamp the rest.
    at = int(np.searchsorted(knots, p.median))
    below = -np.cumsum(found.rises[:at][::-1])[::-1]
    heights = np.concatenate([below, [0], np.cumsum(found.rises[at:])])
    if family == "lipschitz":
        gap, budget, slope = wasserstein1(p, q), np.inf, 1.0
    else:
        gap, slope = found.gap, 1 / (1 + found.half_height)
        budget = found.half_height * slope
        heights = np.clip(slope * (heights - (heights.max() + heights.min()) / 2), -budget, budget)
    centre = None
    if family == "ramp":
        cells = np.flatnonzero(found.rises)
        ends = [cells[0], cells[-1] + 1] if len(cells) else [at, at]
        knots, heights = knots[ends], heights[ends]
        centre = float(knots.mean() + origin)
    return Judge(family, gap, budget, slope, centre, read_only(knots + origin), read_only(heights))


@np.errstate(all="ignore")
def score_ramp(p: Law, q: Law, centre: float, budget: float, direction: str) -> Judge:
    p, q, origin = centred(p, q)
    slope = 1 - budget
    reach = np.array([-budget, budget]) / slope
    ends = centre - origin + reach
    knots = np.unique(np.clip(np.concatenate([p.knots, q.knots, ends]), *ends))
    gap = float(-slope * cell_means(p, q, knots)[0] @ np.diff(knots))
    sign = {"rising": 1, "falling": -1, "best": 1 if gap >= 0 else -1}[direction]
    heights = read_only([-sign * budget, sign * budget])
    return Judge(
        "ramp", sign * gap + 0.0, budget, slope, centre, read_only(centre + reach), heights
    )
