"""Error bars that follow the value.

Pairing a row with its own error bar assumes that the bar says nothing about the value. If it does,
rows on the precise side count for too much, and a location is off by about −dσ²/dx.
"""

from dataclasses import dataclass

import numpy as np

from .._data.coordinates import GAP
from .._typing import Bools, Floats

NEGLIGIBLE = 0.2  # a bias, in standard errors, that is not worth correcting
_LARGEST_LOG = 40.0  # of a ratio of bars, lest a curve from a degenerate fit overflow


def gaps(values: Floats, sds: Floats) -> Bools:
    """The cells of one column whose error bar is so large that their value is a placeholder."""
    ordered = np.sort(sds)
    least = ordered[len(sds) // 20]
    if ordered[-1] <= GAP * least:
        return np.zeros(len(sds), dtype=bool)
    precise = np.sort(values[sds <= 3 * least])
    low, middle, high = precise[[len(precise) // 6, len(precise) // 2, -1 - len(precise) // 6]]
    return np.asarray((sds > GAP * max(least, high - low)) & (np.abs(values - middle) < sds))


@dataclass(frozen=True)
class Curve:
    """An error bar h(x), up to a factor: log h or h² is quadratic in x, near the data."""

    column: int
    measured: (
        bool  # whether the bars were worked out from the measured value, or follow the true one
    )
    ends: tuple[float, float]
    coef: Floats  # of x, mapped from its ends to (0, 1)
    least: float | None  # of h², or None if the quadratic is log h
    strength: float = 0.0  # the bias that a shift of each value would leave, in standard errors

    @property
    def strong(self) -> bool:
        """Whether it takes a new Gaussian for each row, which only measured bars can give."""
        return self.measured and self.strength > NEGLIGIBLE

    @property
    def far_reaching(self) -> bool:
        """Whether even those Gaussians leave a bias of half a standard error."""
        return self.measured and self.strength > 1

    def log_bar(self, x: Floats) -> Floats:
        t = np.clip((x - self.ends[0]) / (self.ends[1] - self.ends[0]), -0.5, 1.5)
        quadratic: Floats = self.coef[0] + t * (self.coef[1] + t * self.coef[2])
        logs = quadratic if self.least is None else np.log(np.maximum(quadratic, self.least)) / 2
        return np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG)

    def slope(self, x: Floats, sds: Floats) -> Floats:
        """d log h / dx, over about an error bar."""
        step: Floats = np.maximum(sds, 1e-9 * (self.ends[1] - self.ends[0]))
        return (self.log_bar(x + step) - self.log_bar(x - step)) / (2 * step)


@dataclass(frozen=True)
class Indicator:
    """A power of an error bar, or for power 0 its logarithm, that is linear in the true values."""

    column: int
    power: int
    limits: tuple[float, float]  # of the bars that take part
    typical: float

    def __call__(self, sds: Floats) -> Floats:
        bars = sds[:, self.column]
        ratios = (
            np.where(bars > self.limits[1], self.typical, np.maximum(bars, self.limits[0]))
            / self.typical
        )
        return np.asarray(ratios**self.power if self.power else np.log(ratios))
