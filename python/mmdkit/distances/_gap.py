"""The gap F − G between two distribution functions, and its area: Wasserstein's distance."""

import numpy as np

from .._typing import Floats
from ._continuous import Continuous
from ._law import WEIGHTS, Law, cell_nodes
from ._read import centred

_ROUNDING = 1e-12  # of one tail's mass, relative to the other's


def cdf_gap(p: Law, q: Law, x: Floats, x_for_atoms: Floats | None = None) -> Floats:
    """F − G at x. Discrete laws are read at `x_for_atoms`, to choose one side of a step."""
    (p_upper, p_rest), (q_upper, q_rest) = (
        law.split_cdf(x if x_for_atoms is None or isinstance(law, Continuous) else x_for_atoms)
        for law in (p, q)
    )
    rest = p_rest - q_rest
    # Over a heavy tail, rounding error would add up to any area.
    rest[np.abs(rest) <= _ROUNDING * np.abs(p_rest)] = 0
    return np.asarray(p_upper.astype(float) - q_upper + rest)


def widths_of(knots: Floats) -> Floats:
    return np.maximum(np.diff(knots), np.finfo(float).tiny)


def is_smooth(p: Law, q: Law) -> bool:
    """Whether the gap varies between knots."""
    return isinstance(p, Continuous) or isinstance(q, Continuous)


def cell_means(p: Law, q: Law, knots: Floats) -> tuple[Floats, Floats]:
    """The mean of F − G in each cell, and the mean of its absolute value."""
    if not is_smooth(p, q):
        gap = cdf_gap(p, q, knots[:-1])
        return gap, np.abs(gap)
    gap = cdf_gap(p, q, cell_nodes(knots), knots[:-1, None])
    return gap @ WEIGHTS, np.abs(gap) @ WEIGHTS


def _area_beyond(p: Law, q: Law, side: int, edge: float) -> float:
    """∫ |F − G| beyond the last knot, where both tails are powers."""
    masses, areas = np.zeros(2), np.zeros(2)
    noise = 1e3 * _ROUNDING
    for at, law in enumerate((p, q)):
        tail = law.tails[side]
        if tail is not None and np.isinf(law.support[side]):
            distance = abs(edge - law.median)
            masses[at] = (
                tail.mass * (distance / abs(tail.rungs[-1] - law.own_median)) ** -tail.index
            )
            if masses[at] > 0:
                areas[at] = (
                    masses[at] * distance / (tail.index - 1) if tail.index > 1.0001 else np.inf
                )
            noise = max(noise, 1e-3 if 1e-15 < tail.mass < 1e-11 else 0)  # it came from 1 − cdf
    if np.ptp(masses) <= noise * masses.max():  # one heavy tail, shifted
        return 0.0
    return np.inf if np.isinf(areas).any() else float(np.ptp(areas))


@np.errstate(all="ignore")
def wasserstein1(p: Law, q: Law) -> float:
    p, q, _ = centred(p, q)
    knots = np.union1d(p.knots, q.knots)
    beyond = _area_beyond(p, q, 0, knots[0]) + _area_beyond(p, q, 1, knots[-1])
    return float(cell_means(p, q, knots)[1] @ np.diff(knots) + beyond)
