"""Samples, point masses and laws on the integers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._typing import Bools, Floats
from ._law import Law, Tail

_MOST_STEPS = 2**21  # integers listed on each side of a law's centre
_OCTAVES, _BLOCKS = 80, 256  # beyond those: doublings of the distance, and blocks in each


@dataclass(frozen=True)
class Atoms(Law):
    """A mass at each knot."""

    masses: Floats

    def _tail_mass(self, x: Floats) -> tuple[Bools, Floats]:
        lower, upper = (0.0 if tail is None else tail.mass for tail in self.tails)
        below = np.cumsum(np.append(lower, self.masses))
        above = np.cumsum(np.append(upper, self.masses[::-1]))[::-1]
        passed = np.searchsorted(self.knots, x, side="right")
        return x >= self.median, np.where(x >= self.median, above[passed], below[passed])

    def _invert(self, levels: Floats, cdf: Floats, knots: Floats) -> Floats:
        return knots[np.minimum(np.searchsorted(cdf, levels), len(knots) - 1)]

    def log_density(self, x: Floats) -> Floats:
        knots, slack = self.knots, 2 * np.spacing(np.abs(x))  # 1 + 0.1 must meet 1.1
        at = np.minimum(np.searchsorted(knots, x - slack), len(knots) - 1)
        return np.where(np.abs(knots[at] - x) <= slack, np.log(self.masses[at]), -np.inf)

    def may_underflow(self, x: Floats) -> Bools:
        return np.zeros(x.shape, dtype=bool)

    def quadrature(self, breaks: Floats) -> tuple[Floats, Floats]:
        return self.knots, self.masses


@dataclass(frozen=True)
class Sample(Atoms):
    """The empirical law of a sample with several distinct values."""

    seems_continuous: bool


@dataclass(frozen=True)
class Lattice(Atoms):
    """A law on the integers, plus its offset. Far out, one atom stands for a block of them."""

    logpmf: Callable[[Floats], Floats]

    def _steps(self, x: Floats) -> tuple[Floats, Bools]:
        """The nearest values of Z, and whether x is one."""
        z = x - self.offset
        steps = np.round(z)
        return steps, np.abs(z - steps) <= 4 * np.spacing(np.abs(x) + abs(self.offset))

    def log_density(self, x: Floats) -> Floats:
        steps, exact = self._steps(x)
        return np.where(exact, self.logpmf(steps), -np.inf)

    def may_underflow(self, x: Floats) -> Bools:
        steps, exact = self._steps(x)
        return np.asarray(exact & ((steps < self.own_knots[0]) | (steps > self.own_knots[-1])))


def _median(points: Floats, masses: Floats) -> float:
    return float(points[np.searchsorted(np.cumsum(masses), 0.5)])


def atoms(name: str, points: Floats, masses: Floats, offset: float = 0.0) -> Atoms:
    """`points` are sorted and distinct."""
    points, masses = points[masses > 0], masses[masses > 0]
    support = float(points[0]), float(points[-1])
    return Atoms(name, offset, points, _median(points, masses), support, (None, None), masses)


def sample_law(name: str, values: Floats) -> Atoms:
    points, counts = np.unique(values, return_counts=True)
    law = atoms(name, points, counts / len(values))
    if len(points) == 1:
        return law
    repeated = np.sum(counts == 1) <= len(values) / 10
    counted = (points == np.round(points)).all() and np.median(np.diff(points)) <= 2
    return Sample(**vars(law), seems_continuous=not (repeated or counted))


def _walk(
    pmf: Callable[[Floats], Floats], centre: float, side: int, end: float
) -> tuple[Floats, Floats, Tail | None, float]:
    """The atoms on one side of the centre, outward; the tail; and the mass that is in blocks."""
    room = abs(end - centre)
    distances, masses = [np.empty(0)], [np.empty(0)]
    reach = 0
    while reach < min(room, _MOST_STEPS):
        distances.append(np.arange(reach, min(max(2 * reach, 256), room)) + 1.0)
        masses.append(pmf(centre + side * distances[-1]))
        reach += len(distances[-1])
        if masses[-1].sum() < 1e-30 and sum(map(np.sum, masses)) > 0 and room > _MOST_STEPS:
            room = reach
    listed, tail = len(masses), None
    if reach < room:
        edges = np.round(reach * 2 ** (np.arange(_OCTAVES * _BLOCKS + 1) / _BLOCKS))
        edges = np.minimum(edges, room)
        distances.append(np.ceil((edges[1:] + edges[:-1]) / 2))
        masses.append(np.nan_to_num(pmf(centre + side * distances[-1])) * np.diff(edges))
        before, last = masses[-1].reshape(_OCTAVES, _BLOCKS).sum(axis=1)[-2:]
        if 0 < last < before:
            rungs = centre + side * edges[-1] / np.array([4, 2, 1])
            tail = Tail(rungs, last**2 / (before - last), np.log2(before / last))
    in_blocks = float(sum(map(np.sum, masses[listed:])))
    return centre + side * np.concatenate(distances), np.concatenate(masses), tail, in_blocks


def lattice_law(
    name: str,
    offset: float,
    support: tuple[float, float],
    *,
    ppf: Callable[[Floats], Floats],
    logpmf: Callable[[Floats], Floats],
) -> Atoms:
    def pmf(steps: Floats) -> Floats:
        return np.exp(logpmf(steps))

    # SciPy finds a heavy tail's median by summing up to it, which may never end.
    heavy_start = np.isfinite(support[0]) and pmf(np.array(support[:1]))[0] > 1e-4
    centre = np.array(support[:1]) if heavy_start else ppf(np.array([0.5]))
    left, right = (
        _walk(pmf, centre[0], side, end) for side, end in zip((-1, 1), support, strict=True)
    )
    points = np.concatenate([left[0][::-1], centre, right[0]])
    masses = np.concatenate([left[1][::-1], pmf(centre), right[1]])
    tails = left[2], right[2]
    beyond = sum(tail.mass for tail in tails if tail is not None)
    if not left[3] + right[3] + beyond < 2e-3 or not abs(masses.sum() + beyond - 1) < 1e-2:
        raise ValueError(
            f"{name} spreads its mass over more than {_MOST_STEPS:,} integers on one side; use a "
            "continuous law in its place"
        )
    masses *= (1 - beyond) / masses.sum()
    if np.count_nonzero(masses) == 1:
        return atoms(name, points, masses, offset)
    points, masses = points[masses > 1e-200], masses[masses > 1e-200]
    return Lattice(name, offset, points, _median(points, masses), support, tails, masses, logpmf)
