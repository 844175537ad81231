"""What a fit needs to know of a law on the line."""

import math
import numbers
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._input import check_number
from .._resistant.background import MOST_OUTLIERS
from .._typing import Bools, Floats
from ._base import Model, Params
from ._sites import Resolution, Sites

# A parameter's link to the core's φ says what values it may take. "loc" is taken from the fit's
# origin, "sd" is a scale that may reach zero, and an integer does not enter φ.
_RANGES = {
    "loc": (-math.inf, math.inf),
    "real": (-math.inf, math.inf),
    "sd": (0, math.inf),
    "log": (0, math.inf),
    "logit": (0, 1),
}
IMPOSSIBLE = 40.0  # the normal score of a value outside the support
_KEPT = np.array([-3.3, 3.3])  # the normal scores within which a start trusts the data
_MISFIT = 4.0  # the share of rows that a start gives up for each unit of distance from their cdf
_FEWEST_TRUSTED = 7  # fewer rows say too little of the spread to grow from
_TABLE = np.linspace(-5.6, 5.6, 449)  # normal scores at which quantiles are tabulated


class Univariate(Model):
    """Methods take parameters by name, as numbers or as arrays that broadcast with the values."""

    _law: ClassVar[str]  # in the core's registry
    _atom_law: ClassVar[str | None] = None  # the one that takes its `_atoms`, if it is another
    # The entries of the law's φ in order, as name → link. A name that is no parameter is zero.
    _links: ClassVar[dict[str, str]]
    _integers: ClassVar[dict[str, float]] = {}  # name → least value
    _support: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    _edges: ClassVar[dict[str, int]] = {}  # parameters that end the support: −1 below, 1 above
    _discrete: ClassVar[bool] = False
    # Where the default kernel sees exact data: "raw", "log", or the pilot fit's normal "scores".
    _space: ClassVar[str] = "scores"
    _smooth_nodes: ClassVar[bool] = True  # false if they are atoms that move

    def __post_init__(self) -> None:
        for name, value in self._fixed.items():
            if name in self._integers:
                whole = isinstance(value, numbers.Real) and float(value).is_integer()
                if not whole or value < self._integers[name]:
                    least = self._integers[name]
                    floor = f" of at least {least}" if math.isfinite(least) else ""
                    raise ValueError(f"{name} must be a whole number{floor}, not {value!r}")
                object.__setattr__(self, name, int(value))
            else:
                checked = check_number(name, value, *_RANGES[self._links[name]])
                object.__setattr__(self, name, checked)

    @abstractmethod
    def _cdf(self, p: Params, x: Floats) -> Any:
        """For x in `_support`."""

    def _log_density(self, p: Params, x: Floats) -> Any:
        """For x in `_support`, less any term in x alone. A law with a free edge needs none."""
        raise NotImplementedError

    @abstractmethod
    def _quantile(self, p: Params, z: Floats) -> Any:
        """At normal scores z. It may be rough for counts, but must not cut their tails short."""

    @abstractmethod
    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        """A rule for the law near `p`, for a kernel in that space."""

    def _atoms(self, p: Params, resolution: Resolution) -> Sites:
        """A rule in the data's units whose nodes are single values."""
        return self._sites(p, resolution, "raw")

    @abstractmethod
    def _match(self, x: Floats) -> Params:
        """Rough estimates from sorted values without outliers, given the fixed parameters."""

    def _start(self, x: Floats) -> Params:
        """From sorted values in the support. It grows from the middle, short of outliers."""
        core = min(int(MOST_OUTLIERS * len(x)), max(len(x) - _FEWEST_TRUSTED, 0) // 2)
        low, high = x[core] - self._discrete, x[-1 - core] + self._discrete
        kept = slice(np.searchsorted(x, low), np.searchsorted(x, high, "right"))
        stages, most = [], int(np.ceil((1 - MOST_OUTLIERS) * len(x)))
        for _ in range(16):
            p = self._match(x[kept]) | self._fixed
            if kept.stop - kept.start >= most:
                stages.append((p, x[kept]))
            ends = self._quantile(p, _KEPT)
            first = np.searchsorted(x, min(ends[0], low))
            before, kept = kept, slice(first, np.searchsorted(x, max(ends[1], high), "right"))
            if abs(kept.start - before.start) + abs(kept.stop - before.stop) > len(x) // 300:
                continue
            if kept.stop - kept.start >= most:
                break
            # A core that is tight by chance cannot grow, so it takes the densest majority.
            first = int(np.argmin(x[most - 1 :] - x[: len(x) - most + 1]))
            low, high = min(low, x[first]), max(high, x[first + most - 1])
            kept = slice(np.searchsorted(x, low), np.searchsorted(x, high, "right"))
        return self._best_stage(stages, len(x)) if stages else p

    def _best_stage(self, stages: list[tuple[Params, Floats]], n: int) -> Params:
        """Of fits to ever more of n values. A clump at the end of a long tail leaves no gap, but
        the stage that takes it in fits badly."""
        best, found = -np.inf, stages[-1][0]
        for p, values in reversed(stages):
            if len(values) / n <= best:
                break
            if (merit := len(values) / n - _MISFIT * self._misfit(p, values)) > best:
                best, found = merit, p
        return found

    def _misfit(self, p: Params, x: Floats) -> float:
        """Kolmogorov's distance from sorted values, less what chance gives."""
        ranks = np.arange(0, len(x), 1 + len(x) // 64)
        (below, upper), levels = self._levels(p, x[ranks]), (ranks + 0.5) / len(x)
        return max(float(np.maximum(below - levels, levels - upper).max() - len(x) ** -0.5), 0)

    def _units(self, p: Params) -> Params | None:
        """About √n standard errors in φ, for a law whose nodes move."""
        return None

    def _spread(self, p: Params) -> float:
        """Half the width of the middle 68%."""
        low, high = self._quantile(p, np.array([-1.0, 1.0]))
        return max(float(high - low) / 2, 0.5 * self._discrete)

    def _widths(self, p: Params, size: float, space: str) -> dict[float, float]:
        """The default kernel's bandwidths in that space, with their weights."""
        return {1.0 if space == "scores" else self._spread(p): 1.0}

    def _integer_errors(self, p: Params, size: float) -> Params:
        """What not knowing the integer parameters adds to standard errors."""
        return {}

    def _is_poisson(self, p: Params) -> bool:
        """Whether two free parameters have run to a Poisson limit, where only the mean counts."""
        return False

    def _tidy(self, p: Params) -> Params:
        """The usual form of parameters that a solver may have left in another."""
        return p

    def _possible(self, x: Floats) -> Bools:
        low, high = self._support
        if self._discrete:
            return np.asarray((x >= low) & (x <= high) & (x == np.round(x)))
        return (x > low) & (x < high)

    def _levels(self, p: Params, x: Floats) -> tuple[Floats, Floats]:
        """P(Y < x) and P(Y ≤ x)."""
        upper = self._cdf(p, x)
        return self._cdf(p, x - 1) if self._discrete else upper, upper

    def _tail(self, p: Params, x: Floats, side: float) -> Floats:
        """P(Y < x) for side −1, and P(Y > x) for side 1, at any x."""
        low, high = self._support
        if self._discrete:
            x, low = np.ceil(x) - 1 if side < 0 else np.floor(x), low - 1
        with np.errstate(divide="ignore", over="ignore"):
            below = self._cdf(p, np.clip(x, max(low, -1e100), min(high, 1e100)))
        return np.asarray(np.clip(below if side < 0 else 1 - below, 0, 1))

    def _inverse_cdf(self, p: Params, z: Floats) -> Floats:
        """Quantiles at any number of normal scores, from a table. Those of counts are whole."""
        if not self._discrete:
            exact = z.size <= _TABLE.size
            return np.asarray(
                self._quantile(p, z) if exact else np.interp(z, _TABLE, self._quantile(p, _TABLE))
            )
        grid = self._quantile(p, 1.2 * _TABLE)
        grid = np.unique(np.r_[np.floor(grid), np.ceil(grid)])
        scores = special.ndtri(np.clip(self._cdf(p, grid), 1e-16, 1 - 1e-16))
        return np.asarray(np.ceil(np.interp(z, scores, grid)))

    def _scores(self, p: Params, x: Floats) -> Floats:
        """Normal scores; for counts, those of the middle of each step in the cdf."""
        below, upper = self._levels(p, x)
        return np.asarray(special.ndtri(np.clip((below + upper) / 2, 1e-16, 1 - 1e-16)))

    def _data_scores(self, p: Params, x: Floats, *, nearest: bool = False) -> Floats:
        """The same for any values. `nearest` takes the point of each step that is nearest to ½."""
        possible = self._possible(x)
        x = np.where(possible, x, np.clip(0.5 + self._discrete / 2, *self._support))
        with np.errstate(over="ignore"):
            if nearest:
                z = special.ndtri(np.clip(np.clip(0.5, *self._levels(p, x)), 1e-16, 1 - 1e-16))
            else:
                z = self._scores(p, x)
        return np.where(possible, z, IMPOSSIBLE)
