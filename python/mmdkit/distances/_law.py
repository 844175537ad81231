"""What the distances need to know about a law on the line."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._typing import Bools, Floats

# Gauss–Legendre nodes and weights for a mean over [0, 1].
_RULE = np.polynomial.legendre.leggauss(5)
NODES, WEIGHTS = (_RULE[0] + 1) / 2, _RULE[1] / 2


def cell_nodes(knots: Floats) -> Floats:
    """Quadrature nodes in each cell between knots, as (cells, nodes)."""
    return np.asarray(knots[:-1, None] + np.diff(knots)[:, None] * NODES)


@dataclass(frozen=True)
class Tail:
    """The mass beyond a law's last knot on one side, which is taken to fall as a power.

    It decides whether an integral diverges, and supplies what is left of one that converges slowly.
    """

    rungs: Floats  # the last three of some points that double their distance, or halve it to an end
    mass: float
    index: float  # each further rung divides the mass by 2**index


@dataclass(frozen=True)
class Law(ABC):
    """The law of Z + offset. A narrow law keeps its shape in Z, however far from zero it lies."""

    name: str
    offset: float
    own_knots: Floats  # like the next three, in terms of Z
    own_median: float
    own_support: tuple[float, float]
    tails: tuple[Tail | None, Tail | None]

    @property
    def knots(self) -> Floats:
        """Sorted points, between which the distribution function is all but linear."""
        return self.own_knots + self.offset

    @property
    def median(self) -> float:
        return self.own_median + self.offset

    @property
    def support(self) -> tuple[float, float]:
        return self.own_support[0] + self.offset, self.own_support[1] + self.offset

    def shifted(self, by: float) -> Self:
        return replace(self, offset=self.offset + by)

    def split_cdf(self, x: Floats) -> tuple[Bools, Floats]:
        """P(X ≤ x) as the sum of a zero or one and a remainder, which keeps both tails precise."""
        upper, mass = self._tail_mass(x)
        z = x - self.offset
        for side, tail, end in zip((-1, 1), self.tails, self.own_support, strict=True):
            if tail is not None and np.isinf(end):
                distance = (z - self.own_median) / (tail.rungs[-1] - self.own_median)
                beyond = side * z > side * tail.rungs[-1]
                mass[beyond] = tail.mass * distance[beyond] ** -tail.index
        return upper, np.where(upper, -mass, mass)

    @np.errstate(all="ignore")
    def quantiles(self, levels: Floats) -> Floats:
        knots = self.knots
        return self._invert(levels, np.maximum.accumulate(np.add(*self.split_cdf(knots))), knots)

    @abstractmethod
    def _invert(self, levels: Floats, cdf: Floats, knots: Floats) -> Floats:
        """Where the distribution function, given at the knots, reaches these levels."""

    @abstractmethod
    def _tail_mass(self, x: Floats) -> tuple[Bools, Floats]:
        """Whether x is in the upper half; and P(X > x) there, P(X ≤ x) elsewhere."""

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """For a discrete law, the log of the mass at x."""

    @abstractmethod
    def may_underflow(self, x: Floats) -> Bools:
        """Where a density of zero can mean one too small for SciPy's formula."""

    @abstractmethod
    def quadrature(self, breaks: Floats) -> tuple[Floats, Floats]:
        """Points and weights for the mean of a function that is smooth between `breaks`.

        They leave out the mass of `tails`.
        """
