"""The user's function: its checked calls, and its derivatives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._input import check_number, read_array
from ..._typing import Floats
from ...models._simulator import _read_bounds

# A difference moves the curve by this share of y's spread, or of its size if that is more.
_OF_SPREAD, _OF_SIZE = 1e-6, 1e-11
NO_EFFECT = 1e-140  # a slope whose inverse can still be squared
_LONGEST_STEP = 1e-4  # of a parameter's size, for one that has next to no effect


class Undefined(ValueError):
    """The curve gave a NaN. A search steps back from such parameters."""


@dataclass(frozen=True)
class CurveFunction:
    function: Callable[[dict[str, float], Floats], Any]
    names: tuple[str, ...]
    start: Floats  # (P,)
    low: Floats
    high: Floats

    @classmethod
    def read(cls, curve: Any, start: Any, bounds: Any) -> Self:
        if not callable(curve):
            raise TypeError(f"curve must be a function of (params, X), not {curve!r}")
        for role, given in (("start", start), ("bounds", {} if bounds is None else bounds)):
            if not isinstance(given, Mapping):
                raise TypeError(f"{role} must be a dict by parameter name, not {given!r}")
        if not start or any(not isinstance(k, str) or k[:1] == "_" for k in start):
            raise ValueError(
                "start must name the parameters, by strings with no leading underscore"
            )
        if taken := [name for name in start if name in ("scatter", "scatter_coef")]:
            raise ValueError(f"start names {taken[0]!r}, which the fit reports itself; rename it")
        if unknown := [name for name in bounds or {} if name not in start]:
            raise ValueError(f"bounds names {unknown}, but start has only {list(start)}")
        values = [check_number(f"start[{name!r}]", value) for name, value in start.items()]
        ends = [_read_bounds(name, (bounds or {}).get(name, (None, None))) for name in start]
        for name, value, (low, high) in zip(start, values, ends, strict=True):
            if not low <= value <= high or low == high:
                raise ValueError(
                    f"bounds[{name!r}] is ({low:g}, {high:g}); it must be a range that holds "
                    f"start[{name!r}], which is {value:g}"
                )
        return cls(curve, tuple(start), np.array(values), *np.array(ends).T)

    @property
    def label(self) -> str:
        return f"curve ({getattr(self.function, '__name__', repr(self.function))})"

    def raw(self, params: Floats, X: Floats) -> Floats:
        """(n,), with any NaN. The function gets a copy, which it may change."""
        with np.errstate(all="ignore"):
            result = self.function(dict(zip(self.names, params, strict=True)), X.copy("F"))
        if type(result) is not np.ndarray or result.dtype != np.float64:
            result = read_array(f"the result of {self.label}", result, check_finite=False)
        if result.shape not in ((len(X),), (len(X), 1)):
            raise ValueError(
                f"the result of {self.label} has shape {result.shape}, but X had shape {X.shape}; "
                f"it must have one value for each row, as ({len(X)},)"
            )
        return np.asarray(result.reshape(-1))

    def undefined(self, params: Floats, x: Floats, row: int | None = None) -> Undefined:
        named = dict(zip(self.names, params.tolist(), strict=True))
        return Undefined(
            f"the result of {self.label} has a NaN at {'' if row is None else f'row {row}, '}"
            f"X = {x.tolist()}, with params {named}; choose a start and bounds that keep the data "
            "in its domain"
        )

    def __call__(self, params: Floats, X: Floats) -> Floats:
        """At rows of the user's, which must be in the domain."""
        values = self.raw(params, X).copy()
        for row in np.flatnonzero(np.isnan(values))[:1]:
            raise self.undefined(params, X[row], int(row))
        return values

    def near_start(self, share: float) -> Floats:
        """The start, moved by this share of each size towards the wider side of its bounds."""
        sides = np.where(self.high - self.start < self.start - self.low, -1, 1)
        return np.clip(self.start + sides * share * self.sizes(self.start), self.low, self.high)

    def sizes(self, params: Floats) -> Floats:
        """A positive yardstick for each parameter, for when the data give none."""
        sizes = np.maximum(np.abs(params), np.abs(self.start))
        return np.where(sizes > 0, sizes, 1)

    def steps(self, params: Floats, effects: Floats, y: tuple[float, float]) -> Floats:
        """For differences, from each parameter's effect on the curve, and y's size and spread."""
        wanted = max(_OF_SIZE * abs(y[0]), _OF_SPREAD * y[1]) / np.maximum(effects, 1e-300)
        longest = np.where(
            (params == 0) & (effects > 0), np.inf, _LONGEST_STEP * self.sizes(params)
        )
        return np.asarray(np.minimum(wanted, np.minimum(longest, (self.high - self.low) / 2)))

    def slopes(
        self,
        values: Callable[[Floats], Floats],
        params: Floats,
        at: Floats,
        steps: Floats,
        out: Floats | None = None,
    ) -> Floats:
        """(P, n): forward differences of `values(params)`, which is `at`, within the bounds."""
        found = np.empty((len(params), len(at))) if out is None else out
        for j, (value, step) in enumerate(zip(params.tolist(), steps.tolist(), strict=True)):
            moved, step = params.copy(), max(step, 1e-14 * abs(value))
            moved[j] += step if value + step <= self.high[j] else -step
            np.subtract(values(moved), at, out=found[j])
            found[j] *= 1 / (moved[j] - value)
        return found
