"""Laws with a location and a scale, which the default kernel sees in the data's units."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._resistant.scale import centre_and_scale
from .._storage import public
from .._typing import Floats
from ._base import Params
from ._sites import Resolution, Sites, normal_rule
from ._univariate import Univariate


class _Symmetric(Univariate):
    """A scale mixture of Gaussians."""

    _law = "scale_mixture"
    _links: ClassVar = {"loc": "loc", "scale": "sd"}
    _space = "raw"
    _scale_in_sds: ClassVar[float]  # the scale over 1.48 median absolute deviations
    _ladder: ClassVar[dict[float, float]]  # bandwidths in scales, and their weights

    def _match(self, x: Floats) -> Params:
        centre, spread = centre_and_scale(x[:, None])
        loc = self._fixed.get("loc", centre[0])
        return {"loc": loc, "scale": self._scale_in_sds * math.hypot(spread[0], centre[0] - loc)}

    def _atoms(self, p: Params, resolution: Resolution) -> Sites:
        standard = p | {"loc": 0.0, "scale": 1.0}
        rule = normal_rule(lambda z: p["scale"] * self._quantile(standard, z), resolution)
        return Sites(
            rule.spread / p["scale"] ** 2, self._quantile(standard, rule.a), rule.log_weight
        )

    def _units(self, p: Params) -> Params:
        return {"loc": p["scale"], "scale": p["scale"]}

    def _widths(self, p: Params, size: float, space: str) -> dict[float, float]:
        return {width * p["scale"]: weight for width, weight in self._ladder.items()}


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Gaussian(_Symmetric):
    """The normal law, with mean `loc` and standard deviation `scale`.

    Examples
    --------
    >>> mk.models.Gaussian(scale=1.0)
    Gaussian(scale=1.0)
    """

    loc: float | None = None
    scale: float | None = None
    _scale_in_sds = 1.0
    _ladder: ClassVar = {1.0: 1.0}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.normal(params["loc"], params["scale"], n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        return -(((x - p["loc"]) / p["scale"]) ** 2) / 2 - np.log(p["scale"])

    def _cdf(self, p: Params, x: Floats) -> Any:
        return special.ndtr((x - p["loc"]) / p["scale"])

    def _quantile(self, p: Params, z: Floats) -> Any:
        return p["loc"] + p["scale"] * z

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        return Sites(np.ones(1))

    def _start(self, x: Floats) -> Params:
        return match_inliers(x, super()._start(x), self._fixed.get("loc")) | self._fixed


def match_inliers(x: Floats, rough: Params, loc: float | None) -> Params:
    """The mean and sd of the values near a rough normal fit. `loc` is the mean if it is known."""
    gaps = x - rough["loc"]
    gaps = gaps[np.abs(gaps) <= 3 * rough["scale"]]
    shift = gaps.mean() if loc is None else 0.0
    sd = math.sqrt(np.mean((gaps - shift) ** 2))
    return {"loc": rough["loc"] + shift, "scale": max(sd, rough["scale"] / 2)}


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Laplace(_Symmetric):
    """The density exp(−|x − loc| / scale) / (2 scale).

    Examples
    --------
    >>> mk.models.Laplace(loc=0.0)
    Laplace(loc=0.0)
    """

    loc: float | None = None
    scale: float | None = None
    _scale_in_sds = 0.973
    _ladder: ClassVar = {0.5: 0.15, 1.8: 0.85}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.laplace(params["loc"], params["scale"], n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        return -np.abs(x - p["loc"]) / p["scale"] - np.log(p["scale"])

    def _cdf(self, p: Params, x: Floats) -> Any:
        t = (x - p["loc"]) / p["scale"]
        return 0.5 - 0.5 * np.sign(t) * np.expm1(-np.abs(t))

    def _quantile(self, p: Params, z: Floats) -> Any:
        return p["loc"] - p["scale"] * np.sign(z) * np.log(2 * special.ndtr(-np.abs(z)))

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        # The variance is 2 scale² times an exponential value, here exp(t − exp(−t)).
        t = np.linspace(-2.4, 3.0, 16)
        logs = t - np.exp(-t)
        return Sites(2 * np.exp(logs), log_weight=logs - np.exp(logs) + np.log1p(np.exp(-t)))


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Cauchy(_Symmetric):
    """The Cauchy law, with median `loc` and half-width `scale`.

    Examples
    --------
    >>> mk.models.Cauchy()
    Cauchy()
    """

    loc: float | None = None
    scale: float | None = None
    _scale_in_sds = 0.674
    _ladder: ClassVar = {1.0: 0.3, 5.0: 0.7}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return params["loc"] + params["scale"] * rng.standard_cauchy(n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        return -np.log1p(((x - p["loc"]) / p["scale"]) ** 2) - np.log(p["scale"])

    def _cdf(self, p: Params, x: Floats) -> Any:
        return np.arctan2(p["scale"], p["loc"] - x) / np.pi

    def _quantile(self, p: Params, z: Floats) -> Any:
        return p["loc"] + p["scale"] * np.tan(np.pi * (special.ndtr(z) - 0.5))

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        logs = np.linspace(-24.3, 3.6, 32)  # of a χ²(1) precision
        return Sites(np.exp(-logs), log_weight=(logs - np.exp(logs)) / 2)


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class StudentT(_Symmetric):
    """loc + scale · t, with t on `df` degrees of freedom, as ``scipy.stats.t``.

    Examples
    --------
    >>> mk.models.StudentT(df=4)
    StudentT(df=4.0)
    """

    df: float | None = None
    loc: float | None = None
    scale: float | None = None
    _law = "student_t"
    _atom_law = "student_t_atoms"
    _links: ClassVar = {"df": "log", "loc": "loc", "scale": "sd"}
    _scale_in_sds = 0.9
    _ladder: ClassVar = {1.0: 0.1, 3.0: 0.9}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return params["loc"] + params["scale"] * rng.standard_t(params["df"], n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        df, t = p["df"], (x - p["loc"]) / p["scale"]
        constant = special.betaln(df / 2, 0.5) + np.log(np.sqrt(df) * p["scale"])
        return -(df + 1) / 2 * np.log1p(t**2 / df) - constant

    def _cdf(self, p: Params, x: Floats) -> Any:
        return special.stdtr(p["df"], (x - p["loc"]) / p["scale"])

    def _quantile(self, p: Params, z: Floats) -> Any:
        return p["loc"] + p["scale"] * special.stdtrit(p["df"], special.ndtr(z))

    def _match(self, x: Floats) -> Params:
        return {"df": 4.0, **super()._match(x)}

    def _units(self, p: Params) -> Params:
        return {"df": min(2 + p["df"] / 2, 10), **super()._units(p)}

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        # The log precision has a long left tail when df is small, and changes fast on its right.
        root = math.sqrt(min(p["df"], 4))
        return Sites(np.arange(-6 - 14 / root, 6, 0.4 * root))

    def _atoms(self, p: Params, resolution: Resolution) -> Sites:
        rule, df = super()._atoms(p, resolution), p["df"]
        values = np.clip(rule.b, -1e100, 1e100)
        log_weight = rule.log_weight + (df + 1) / 2 * np.log1p(values**2 / df)
        return rule._replace(b=values, log_weight=log_weight)


def grow_range(x: Floats, least_gap: float) -> Params:
    """The ends of the middle of sorted values, out to the first gap too wide for a uniform law."""
    n, quarter = len(x), len(x) // 4
    spacing = (x[-1 - quarter] - x[quarter]) / max(n - 1 - 2 * quarter, 1)
    gaps = np.diff(x)
    step = np.median(gaps[gaps > 0]) if gaps.any() and (gaps == 0).mean() > 0.5 else 0.0
    wide = np.flatnonzero(gaps > max(least_gap, 1.5 * step) + spacing * (math.log(n) + 3))
    first = wide[wide < quarter].max(initial=-1) + 1
    return {"low": x[first], "high": x[wide[wide >= n - 1 - quarter].min(initial=n - 1)]}


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Uniform(Univariate):
    """The uniform law between `low` and `high`.

    Examples
    --------
    >>> mk.models.Uniform(low=0.0)
    Uniform(low=0.0)
    """

    low: float | None = None
    high: float | None = None
    _law = "uniform"
    _links: ClassVar = {"low": "loc", "high": "loc"}
    _edges: ClassVar = {"low": -1, "high": 1}
    _space = "raw"
    _smooth_nodes = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"low must not be above high, but {self.low} > {self.high}")

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.uniform(params["low"], params["high"], n)

    def _cdf(self, p: Params, x: Floats) -> Any:
        return np.clip((x - p["low"]) / np.maximum(p["high"] - p["low"], 1e-300), 0, 1)

    def _quantile(self, p: Params, z: Floats) -> Any:
        return p["low"] + (p["high"] - p["low"]) * special.ndtr(z)

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        rule = normal_rule(lambda z: self._quantile(p, z), resolution)
        return rule._replace(a=special.ndtr(rule.a))

    def _match(self, x: Floats) -> Params:
        return grow_range(x, 0)

    def _start(self, x: Floats) -> Params:
        p = self._match(x) | self._fixed
        if p["low"] >= p["high"]:
            raise ValueError(f"X has too few distinct values in the range of {self!r}")
        return p

    def _units(self, p: Params) -> Params:
        return dict.fromkeys(("low", "high"), (p["high"] - p["low"]) / 5)

    def _widths(self, p: Params, size: float, space: str) -> dict[float, float]:
        # A narrow kernel finds an edge best, but intervals need some rows within its reach.
        return {(p["high"] - p["low"]) * min(max(40 / size, 0.02), 0.3): 1.0}

    def _tidy(self, p: Params) -> Params:
        return {"low": np.minimum(p["low"], p["high"]), "high": np.maximum(p["low"], p["high"])}
