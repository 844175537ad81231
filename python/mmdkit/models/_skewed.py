"""Continuous laws with a bounded support."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._resistant.background import MOST_OUTLIERS
from .._resistant.scale import centre_and_scale
from .._storage import public
from .._typing import Floats
from ._base import Params
from ._location import match_inliers
from ._sites import Resolution, Sites, normal_rule
from ._univariate import Univariate

_LARGEST_SHAPE = 1e10
_WIDEST_BLUR = 0.3  # of a positive node, over its value, which keeps it positive


class _GammaLaw(Univariate):
    _law = "gamma"
    _links: ClassVar = {"shape": "log", "rate": "log"}
    _support = (0, math.inf)

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.gamma(params.get("shape", 1.0), 1 / params["rate"], n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        shape, scaled = p.get("shape", 1.0), p["rate"] * x
        return shape * (np.log(x) + np.log(p["rate"])) - scaled - special.gammaln(shape)

    def _cdf(self, p: Params, x: Floats) -> Any:
        if "shape" not in p:
            return -np.expm1(-p["rate"] * x)
        return special.gammainc(p["shape"], p["rate"] * x)

    def _quantile(self, p: Params, z: Floats) -> Any:
        standard = special.gammaincinv(p.get("shape", 1.0), special.ndtr(z))
        return np.maximum(standard, 1e-250) / p["rate"]

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        rule = normal_rule(lambda z: self._quantile(p, z), resolution)
        y = self._quantile(p, rule.a)
        logs = np.log(y * p["rate"])
        exponent = p.get("shape", 1.0) * logs - p["rate"] * y
        return Sites(logs, y, rule.log_weight - exponent, y, rule.spread)


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Gamma(_GammaLaw):
    """The gamma law, with mean shape / rate.

    Examples
    --------
    >>> mk.models.Gamma(shape=2.0)
    Gamma(shape=2.0)
    """

    shape: float | None = None
    rate: float | None = None

    def _match(self, x: Floats) -> Params:
        mean = x.mean()
        gap = max(-np.log(x / mean).mean(), 0.5 / _LARGEST_SHAPE)
        shape = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # near the likeliest
        shape = self.shape or (shape if self.rate is None else self.rate * mean)
        return {"shape": shape, "rate": shape / mean}


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Exponential(_GammaLaw):
    """The exponential law, with mean 1 / rate.

    Examples
    --------
    >>> mk.models.Exponential()
    Exponential()
    """

    rate: float | None = None

    def _match(self, x: Floats) -> Params:
        return {"rate": 1 / x.mean()}


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Beta(Univariate):
    """The beta law, with mean a / (a + b).

    Examples
    --------
    >>> mk.models.Beta(a=2.0)
    Beta(a=2.0)
    """

    a: float | None = None
    b: float | None = None
    _law = "beta"
    _links: ClassVar = {"a": "log", "b": "log"}
    _support = (0, 1)

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.beta(params["a"], params["b"], n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        return p["a"] * np.log(x) + p["b"] * np.log1p(-x) - special.betaln(p["a"], p["b"])

    def _cdf(self, p: Params, x: Floats) -> Any:
        return special.betainc(p["a"], p["b"], x)

    def _quantile(self, p: Params, z: Floats) -> Any:
        return special.betaincinv(p["a"], p["b"], special.ndtr(z))

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        rule = normal_rule(lambda z: self._quantile(p, z), resolution)
        y = self._quantile(p, rule.a)
        rest = 1 - y
        if (close := rest < 1e-6).any():  # y has lost the digits of 1 − y
            mirrored = self._quantile({"a": p["b"], "b": p["a"]}, -rule.a)
            rest = np.where(close, mirrored, rest)
        logs = np.log(np.maximum([y, rest], 1e-300))
        exponent = p["a"] * logs[0] + p["b"] * logs[1]
        return Sites(logs[0], logs[1], rule.log_weight - exponent, y, rule.spread)

    def _match(self, x: Floats) -> Params:
        mean = x.mean()
        total = min(mean * (1 - mean) / (x.var() + 1e-300) - 1, _LARGEST_SHAPE)
        total = self.a / mean if self.a else self.b / (1 - mean) if self.b else max(total, 0.05)
        return {"a": mean * total, "b": (1 - mean) * total}


class _LogLaw(Univariate):
    """A law whose logarithm has a location and a scale."""

    _support = (0, math.inf)
    _space = "log"
    _smooth_nodes = False

    def _rule(self, p: Params, resolution: Resolution, space: str) -> Sites:
        def place(z: Floats) -> Any:
            return np.log(self._quantile(p, z)) if space == "log" else self._quantile(p, z)

        rule = normal_rule(place, resolution)
        if space == "log":
            return rule
        # A far node moves by orders of magnitude, so its blur must move with it.
        relative = np.minimum(np.sqrt(rule.spread) / place(rule.a), _WIDEST_BLUR)
        return rule._replace(b=relative**2, spread=0.0)


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class LogNormal(_LogLaw):
    """The law whose logarithm is normal, with mean `mu` and standard deviation `sigma`.

    Examples
    --------
    >>> mk.models.LogNormal(sigma=0.5)
    LogNormal(sigma=0.5)
    """

    mu: float | None = None
    sigma: float | None = None
    _law = "log_normal"
    _links: ClassVar = {"mu": "real", "sigma": "sd"}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.lognormal(params["mu"], params["sigma"], n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        return -(((np.log(x) - p["mu"]) / p["sigma"]) ** 2) / 2 - np.log(p["sigma"])

    def _cdf(self, p: Params, x: Floats) -> Any:
        return special.ndtr((np.log(x) - p["mu"]) / p["sigma"])

    def _quantile(self, p: Params, z: Floats) -> Any:
        return np.exp(np.clip(p["mu"] + p["sigma"] * z, -600, 200))

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        return self._rule(p, resolution, space)

    def _match(self, x: Floats) -> Params:
        logs = np.log(x)
        centre, spread = centre_and_scale(logs[:, None])
        mu = centre[0] if self.mu is None else self.mu
        rough = {"loc": mu, "scale": math.hypot(spread[0], centre[0] - mu)}
        return dict(zip(self._links, match_inliers(logs, rough, self.mu).values(), strict=True))

    def _units(self, p: Params) -> Params:
        return {"mu": p["sigma"], "sigma": p["sigma"]}

    def _widths(self, p: Params, size: float, space: str) -> dict[float, float]:
        return {p["sigma"] if space == "log" else self._spread(p): 1.0}


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Pareto(_LogLaw):
    """The power law P(Y > x) = (scale / x)^shape, for x ≥ scale.

    Examples
    --------
    >>> mk.models.Pareto(scale=1.0)
    Pareto(scale=1.0)
    """

    shape: float | None = None
    scale: float | None = None
    _law = "pareto"
    _links: ClassVar = {"shape": "log", "scale": "log"}
    _edges: ClassVar = {"scale": -1}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return params["scale"] * (1 + rng.pareto(params["shape"], n))

    def _log_density(self, p: Params, x: Floats) -> Any:
        return np.log(p["shape"]) - p["shape"] * np.log(x / p["scale"])

    def _cdf(self, p: Params, x: Floats) -> Any:
        return -np.expm1(-p["shape"] * np.maximum(np.log(x / p["scale"]), 0))

    def _quantile(self, p: Params, z: Floats) -> Any:
        return p["scale"] * np.exp(np.minimum(-special.log_ndtr(-z) / p["shape"], 200))

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        rule = self._rule(p, resolution, space)
        return rule._replace(a=-special.log_ndtr(-rule.a))

    def _match(self, x: Floats) -> Params:
        # The density is highest at the edge, so the shortest half of the logarithms starts there.
        logs, half = np.log(x), len(x) // 2
        spans = logs[half:] - logs[: len(x) - half]
        first = int(np.argmin(spans))
        shape = self.shape or math.log(2) / max(spans[first], 1 / _LARGEST_SHAPE)
        wide = np.flatnonzero(np.diff(logs[: first + 1]) > 12 / (shape * len(x)))
        scale = self.scale or x[wide.max(initial=-1) + 1]
        excess = logs - math.log(scale)
        excess = excess[(excess >= 0) & (excess < 7 / shape)]
        return {"shape": 1 / excess.mean() if excess.any() else shape, "scale": scale}

    def _start(self, x: Floats) -> Params:
        parts = x[: 1 + int((1 - MOST_OUTLIERS) * len(x))], x
        return self._best_stage([(self._match(part) | self._fixed, part) for part in parts], len(x))

    def _units(self, p: Params) -> Params:
        return {"shape": 1.0, "scale": 0.5 / p["shape"]}

    def _widths(self, p: Params, size: float, space: str) -> dict[float, float]:
        mean = 1 / p["shape"] if space == "log" else self._spread(p)
        # A narrow term finds the edge.
        return {1.8 * mean: 1.0} | ({} if self.scale else {max(0.15, 10 / size) * mean: 0.15})
