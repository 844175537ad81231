"""What a fit needs to know of a law on the line."""

import math
import numbers
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._input import check_number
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


class Univariate(Model):
    """Methods take parameters by name, as numbers or as arrays that broadcast with the values."""

    _law: ClassVar[str]  # in the core's registry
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

    @abstractmethod
    def _match(self, x: Floats) -> Params:
        """Rough estimates from sorted values without outliers, given the fixed parameters."""

    def _start(self, x: Floats) -> Params:
        """From sorted values in the support. It grows from the middle, short of outliers."""
        low, high = x[len(x) // 5] - self._discrete, x[-1 - len(x) // 5] + self._discrete
        kept = slice(np.searchsorted(x, low), np.searchsorted(x, high, "right"))
        for _ in range(8):
            p = self._match(x[kept]) | self._fixed
            ends = self._quantile(p, _KEPT)
            first = np.searchsorted(x, min(ends[0], low))
            before, kept = kept, slice(first, np.searchsorted(x, max(ends[1], high), "right"))
            if abs(kept.start - before.start) + abs(kept.stop - before.stop) <= len(x) // 300:
                break
        return p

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
