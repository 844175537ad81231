"""A user's model, as Python callbacks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from .._input import check_number
from .._input.table import read_array
from .._storage import public
from .._typing import Floats
from ._base import Model, Params


def _read_bounds(name: str, pair: Any) -> tuple[float, float]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"bounds[{name!r}] must be (low, high), with None for no bound")
    low, high = (
        none if end is None or end == none else check_number(f"bounds[{name!r}]", end)
        for end, none in zip(pair, (-math.inf, math.inf), strict=True)
    )
    return low, high


def _label(role: str, function: Any) -> str:
    return f"the result of {role} ({getattr(function, '__name__', repr(function))})"


@public("mmdkit.models")
@dataclass(frozen=True, repr=False, eq=False)
class Simulator(Model):
    """A model that is known only by its draws.

    Parameters
    ----------
    simulate : callable
        ``simulate(params, n, rng)`` returns n independent draws, as (n,) or (n, d). `params` is a
        dict of floats. Take all randomness from `rng`, a ``numpy.random.Generator``.
    start : dict
        A rough value for each parameter.
    bounds : dict, optional
        (low, high) by name, with None for no bound. Parameters stay strictly inside.
    fixed : dict, optional
        Values to hold fixed. They are passed in `params` too.
    derivative : callable, optional
        ``derivative(params, n, rng)`` returns a dict with, for each free parameter, the derivative
        of the draws that `simulate` makes from a generator in the same state.
    score : callable, optional
        ``score(params, draws)`` returns a dict with, for each free parameter, the derivative of
        each draw's log density, as (n,). It suits counts, whose draws have no derivative.
    conditional : bool
        The model describes y given X. Callbacks then get an array of rows of X in place of n, and
        make one draw for each. The score is called as ``score(params, draws, X)``.

    Examples
    --------
    >>> def simulate(params, n, rng):
    ...     return params["a"] + params["b"] * rng.logistic(size=n)
    >>> model = mk.models.Simulator(simulate, start={"a": 0.0, "b": 1.0}, bounds={"b": (0, None)})
    >>> X = np.random.default_rng(0).logistic(5, 2, (2000, 1))
    >>> fit = mk.MMDEstimator(model, random_state=0).fit(X)
    >>> round(fit.params_["a"]), round(fit.params_["b"])
    (5, 2)
    """

    simulate: Callable[..., Any]
    start: Mapping[str, float]
    bounds: Any = None
    _: KW_ONLY
    fixed: Any = None
    derivative: Callable[..., Any] | None = None
    score: Callable[..., Any] | None = None
    conditional: bool = False

    def __post_init__(self) -> None:
        for role in ("simulate", "derivative", "score"):
            function = getattr(self, role)
            if not callable(function) and (function is not None or role == "simulate"):
                raise TypeError(f"{role} must be a function, not {function!r}")
        if self.derivative is not None and self.score is not None:
            raise ValueError("derivative and score were both given; one of them is enough")
        for role in ("start", "bounds", "fixed"):
            given = getattr(self, role)
            if not isinstance(given, Mapping) and (given is not None or role == "start"):
                raise TypeError(f"{role} must be a dict by parameter name, not {given!r}")
        bounds = {name: _read_bounds(name, pair) for name, pair in (self.bounds or {}).items()}
        fixed = {k: check_number(f"fixed[{k!r}]", v) for k, v in (self.fixed or {}).items()}
        start = {
            name: check_number(f"start[{name!r}]", value, *bounds.get(name, ()))
            for name, value in self.start.items()
        }
        if not start | fixed or any(not isinstance(k, str) or k[:1] == "_" for k in start | fixed):
            raise ValueError(
                "start must name the parameters, by strings with no leading underscore"
            )
        if unknown := [name for name in bounds if name not in start | fixed]:
            raise ValueError(f"bounds names {unknown}, but start has only {list(start)}")
        for role, value in (("start", start), ("bounds", bounds), ("fixed", fixed)):
            object.__setattr__(self, role, value)

    def __repr__(self) -> str:
        return f"Simulator({getattr(self.simulate, '__name__', self.simulate)}, start={self.start})"

    @property
    def _names(self) -> list[str]:
        return list({**self.start, **self.fixed})

    @property
    def _fixed(self) -> Params:
        return dict(self.fixed)

    def _at(self, params: Params) -> Self:
        return replace(self, fixed=self.fixed | params)

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        if self.conditional:
            raise ValueError("a conditional model needs covariates to draw; pass X to sample()")
        return self._simulate(params, n, rng)

    def _simulate(
        self, params: Params, given: int | Floats, rng: np.random.Generator, d: int | None = None
    ) -> Floats:
        """Checked draws, in the shape that the callback gave them. `given` is n, or rows of X."""
        result = self.simulate(dict(params), given if isinstance(given, int) else given.copy(), rng)
        n = given if isinstance(given, int) else len(given)
        return _check(_label("simulate", self.simulate), result, params, n, d)

    def _slopes(self, params: Params, given: int | Floats, seed: int, draws: Floats) -> Floats:
        """(free parameters, n, columns): from the derivative, or with one column from the score."""
        n, rows = len(draws), () if isinstance(given, int) else (given.copy(),)
        if self.derivative is not None:
            label, d = _label("derivative", self.derivative), draws.size // n
            result = self.derivative(dict(params), *(rows or (n,)), np.random.default_rng(seed))
        else:
            assert self.score is not None
            label, d = _label("score", self.score), 1
            result = self.score(dict(params), draws.copy(), *rows)
        free = [name for name in self.start if name not in self.fixed]
        if not isinstance(result, Mapping) or not set(free) <= set(result):
            raise ValueError(f"{label} must be a dict with an array for each of {free}")
        parts = [_check(f"{label} for {name!r}", result[name], params, n, d) for name in free]
        return np.array([part.reshape(n, d) for part in parts])


def _check(label: str, result: Any, params: Params, n: int, d: int | None) -> Floats:
    values = read_array(label, result, check_finite=False)
    columns = values.shape[1] if values.ndim == 2 else 1
    if values.ndim not in (1, 2) or len(values) != n or columns != (d or columns):
        wanted = f"({n},)" if d == 1 else f"({n}, {d or 'd'})"
        raise ValueError(f"{label} has shape {values.shape}, but {wanted} was asked for")
    if not np.isfinite(values).all():
        what = "a NaN" if np.isnan(values).any() else "an infinite value"
        raise ValueError(f"{label} has {what} at {params}; use bounds to keep parameters valid")
    return values
