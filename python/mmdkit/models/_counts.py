"""Laws on whole numbers."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._storage import public
from .._typing import Floats
from ._base import Params
from ._location import grow_range
from ._sites import Resolution, Sites, count_rule
from ._univariate import Univariate

_TINY = 1e-300


class _Counts(Univariate):
    _discrete = True
    _support: ClassVar[tuple[float, float]] = (0, math.inf)

    @abstractmethod
    def _log_base(self, p: Params, k: Floats) -> Any:
        """The part of the log probability that the core's law leaves out."""

    def _sites(self, p: Params, resolution: Resolution, space: str) -> Sites:
        rule = count_rule(lambda z: self._quantile(p, z), resolution)
        return rule._replace(log_weight=rule.log_weight + self._log_base(p, rule.value))


def _mean(x: Floats) -> float:
    """Of counts, kept above zero."""
    return max(float(x.mean()), 0.5 / len(x))


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Poisson(_Counts):
    """The Poisson law, with mean `rate`.

    Examples
    --------
    >>> mk.models.Poisson()
    Poisson()
    """

    rate: float | None = None
    _law = "tilted"
    _links: ClassVar = {"rate": "log"}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.poisson(params["rate"], n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        return x * np.log(p["rate"]) - p["rate"]

    def _cdf(self, p: Params, x: Floats) -> Any:
        return special.gammaincc(x + 1, p["rate"])

    def _quantile(self, p: Params, z: Floats) -> Any:
        return np.maximum(np.sqrt(p["rate"]) + z / 2, 0) ** 2  # the root has an sd of about ½

    def _log_base(self, p: Params, k: Floats) -> Any:
        return -special.gammaln(k + 1)

    def _match(self, x: Floats) -> Params:
        return {"rate": _mean(x)}


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Binomial(_Counts):
    """Successes in `n` trials of probability `p`. Either may be unknown.

    Examples
    --------
    >>> mk.models.Binomial(n=10)
    Binomial(n=10)
    """

    n: int | None = None
    p: float | None = None
    _law = "tilted"
    _links: ClassVar = {"p": "logit"}
    _integers: ClassVar = {"n": 1}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.binomial(params["n"], params["p"], n)

    def _log_density(self, p: Params, x: Floats) -> Any:
        return x * special.logit(p["p"]) + p["n"] * np.log1p(-p["p"])

    def _cdf(self, p: Params, x: Floats) -> Any:
        below = special.betainc(np.maximum(p["n"] - x, _TINY), np.maximum(x + 1, _TINY), 1 - p["p"])
        return np.where(x < 0, 0.0, np.where(x >= p["n"], 1.0, below))

    def _quantile(self, p: Params, z: Floats) -> Any:
        angle = np.arcsin(np.sqrt(p["p"])) + z / (2 * np.sqrt(p["n"]))
        return np.round(p["n"] * np.sin(np.clip(angle, 0, np.pi / 2)) ** 2)

    def _log_base(self, p: Params, k: Floats) -> Any:
        return -special.gammaln(k + 1) - special.gammaln(p["n"] - k + 1)

    def _match(self, x: Floats) -> Params:
        mean = _mean(x)
        n = self.n or max(round(mean / (self.p or max(1 - x.var() / mean, 0.02))), int(x[-1]), 1)
        return {"n": n, "p": min(mean / n, 1 - 0.5 / (n * len(x)))}

    def _is_poisson(self, p: Params) -> bool:
        return not self._fixed and p["p"] < 1e-3 and p["n"] > 1000

    def _integer_errors(self, p: Params, size: float) -> Params:
        if self.n is not None:
            return {}
        n, odds = p["n"], (1 - p["p"]) / p["p"]
        sd = math.sqrt(n * odds / size) if self.p else odds * math.sqrt(2 * n * (n - 1) / size)
        sd = (
            math.sqrt(2 * special.ndtr(-0.5 / max(sd, _TINY))) if sd < 0.5 else sd
        )  # after rounding
        return {"n": sd, "p": 0.0 if self.p else sd * p["p"] / n}


class _Failures(_Counts):
    """Failures before the nth success, counted from the support's first value."""

    def _log_density(self, p: Params, x: Floats) -> Any:
        n, failures = p.get("n", 1), x - self._support[0]
        ways = -special.betaln(n, failures + 1) - np.log(n + failures) if "n" in p else 0.0
        return ways + n * np.log(p["p"]) + failures * np.log1p(-p["p"])

    def _cdf(self, p: Params, x: Floats) -> Any:
        runs = x + 1 - self._support[0]
        return np.where(
            runs > 0, special.betainc(p.get("n", 1), np.maximum(runs, _TINY), p["p"]), 0
        )

    def _quantile(self, p: Params, z: Floats) -> Any:
        # A Poisson count whose rate is gamma, with the two spreads joined in square roots.
        n, odds = p.get("n", 1), (1 - p["p"]) / p["p"]
        middle = np.sqrt(odds * special.gammaincinv(n, 0.5))
        moves = np.sqrt(odds * special.gammaincinv(n, special.ndtr(z))) - middle
        return self._support[0] + np.maximum(middle + np.sign(z) * np.hypot(moves, z / 2), 0) ** 2


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Geometric(_Failures):
    """Trials up to and including the first success: 1, 2, …, as ``scipy.stats.geom``.

    For failures before it, which start at zero, use ``NegativeBinomial(n=1)``.

    Examples
    --------
    >>> mk.models.Geometric()
    Geometric()
    """

    p: float | None = None
    _law = "geometric"
    _links: ClassVar = {"p": "logit"}
    _support = (1, math.inf)

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.geometric(params["p"], n)

    def _log_base(self, p: Params, k: Floats) -> Any:
        return 0.0

    def _match(self, x: Floats) -> Params:
        return {"p": 1 / (1 + _mean(x - 1))}


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class NegativeBinomial(_Failures):
    """Failures before the `n`-th success, as ``scipy.stats.nbinom``. `n` need not be whole.

    Examples
    --------
    >>> mk.models.NegativeBinomial(n=2.5)
    NegativeBinomial(n=2.5)
    """

    n: float | None = None
    p: float | None = None
    _law = "negative_binomial"
    _links: ClassVar = {"n": "log", "p": "logit"}

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.negative_binomial(params["n"], params["p"], n)

    def _log_base(self, p: Params, k: Floats) -> Any:
        return -special.gammaln(k + 1)

    def _match(self, x: Floats) -> Params:
        mean = _mean(x)
        p = self.p or mean / max(x.var(), 1.1 * mean)
        n = self.n or mean * p / (1 - p)
        return {"n": n, "p": n / (n + mean)}

    def _is_poisson(self, p: Params) -> bool:
        return not self._fixed and p["p"] > 1 - 1e-3 and p["n"] > 1000


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class DiscreteUniform(_Counts):
    """The whole numbers from `low` to `high`, both included, with equal chances.

    Examples
    --------
    >>> mk.models.DiscreteUniform(low=1)
    DiscreteUniform(low=1)
    """

    low: int | None = None
    high: int | None = None
    _law = "tilted"
    _links: ClassVar = {"tilt": "real"}
    _integers: ClassVar = {"low": -math.inf, "high": -math.inf}
    _edges: ClassVar = {"low": -1, "high": 1}
    _support = (-math.inf, math.inf)
    _space = "raw"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"low must not be above high, but {self.low} > {self.high}")

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return rng.integers(params["low"], params["high"], n, endpoint=True)

    def _cdf(self, p: Params, x: Floats) -> Any:
        return np.clip((x + 1 - p["low"]) / (p["high"] + 1 - p["low"]), 0, 1)

    def _quantile(self, p: Params, z: Floats) -> Any:
        return np.round(p["low"] + (p["high"] - p["low"]) * special.ndtr(z))

    def _log_base(self, p: Params, k: Floats) -> Any:
        return 0.0

    def _match(self, x: Floats) -> Params:
        return {name: int(end) for name, end in grow_range(x, 1).items()}

    def _start(self, x: Floats) -> Params:
        p = self._match(x) | self._fixed
        if p["low"] > p["high"]:
            raise ValueError(f"X has too few values in the range of {self!r}")
        return p

    def _widths(self, p: Params, size: float, space: str) -> dict[float, float]:
        return {max((p["high"] - p["low"]) * min(max(40 / size, 0.02), 0.3), 0.5): 1.0}

    def _integer_errors(self, p: Params, size: float) -> Params:
        unseen = math.exp(-size / (p["high"] + 1 - p["low"]))  # the chance of missing an end
        return {name: math.sqrt(unseen) / (1 - unseen) for name in p if name not in self._fixed}
