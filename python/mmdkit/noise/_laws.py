"""Noise laws: standard draws, which each row's error bar multiplies."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .. import _core
from .._input import check_number, read_vector
from .._input.table import read_array
from .._storage import Stored, public, read_only
from .._typing import Data, Floats

# A SciPy distribution is drawn from, in the core, through this many quantiles.
_QUANTILES = 2**14


_samples: weakref.WeakKeyDictionary["Law", Floats] = weakref.WeakKeyDictionary()


class Law(ABC):
    # Whether the law has mean 0 and variance 1, so that it means nothing without error bars.
    _standardised: ClassVar[bool] = True
    _has_density: ClassVar[bool] = True
    # The standard error of the logarithm of the error bars, if they were estimated.
    _bar_error: float = 0.0

    @abstractmethod
    def _native(self) -> _core.noise.Law:
        """The core's sampler."""

    def _sorted_draws(self) -> Floats:
        """A fixed sample that stands for the law."""
        if self not in _samples:
            sampler = _core.noise.Sampler([self._native()], np.ones((1, 1)))
            _samples[self] = np.sort(sampler.draw(np.zeros(2**18, dtype=np.intp), 0)[:, 0])
        return _samples[self]

    @property
    def _bulk(self) -> tuple[float, float]:
        """The mean and sd, or those of a normal law that has the same bulk."""
        if self._standardised:
            return 0.0, 1.0
        draws = self._sorted_draws()
        tenth, n = len(draws) // 10, len(draws)
        middle = (draws[n // 2] + draws[(n - 1) // 2]) / 2
        return float(middle), float(draws[-1 - tenth] - draws[tenth]) / 2.563

    def _variance_quantiles(self, below: Floats, above: Floats) -> Floats | None:
        """For a law √s·z with z normal, the s with these lower and upper tail probabilities."""
        return None


@dataclass(frozen=True)
class Gaussian(Law):
    def _native(self) -> _core.noise.Law:
        return _core.noise.Law("gaussian", np.empty(0))

    def _variance_quantiles(self, below: Floats, above: Floats) -> Floats:
        return np.ones_like(below)


@dataclass(frozen=True)
class Laplace(Law):
    def _native(self) -> _core.noise.Law:
        return _core.noise.Law("laplace", np.empty(0))

    def _variance_quantiles(self, below: Floats, above: Floats) -> Floats:
        return np.log1p(below / above)


@dataclass(frozen=True)
class Uniform(Law):
    def _native(self) -> _core.noise.Law:
        return _core.noise.Law("uniform", np.empty(0))


@public("mmdkit.noise")
@dataclass(frozen=True)
class StudentT(Stored, Law):
    """Student t noise scaled to unit variance, so that error bars are standard deviations.

    Parameters
    ----------
    df : float
        Degrees of freedom, above 2. For heavier tails pass ``scipy.stats.t(df)``.

    Examples
    --------
    >>> mk.noise.StudentT(3)
    StudentT(df=3.0)
    """

    df: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "df", check_number("df", self.df, low=2))

    def _native(self) -> _core.noise.Law:
        return _core.noise.Law("student_t", np.array([self.df]))

    def _variance_quantiles(self, below: Floats, above: Floats) -> Floats:
        return np.asarray((self.df / 2 - 1) / special.gammaincinv(self.df / 2, above))


@public("mmdkit.noise")
class EstimatedGaussian(Stored, str):
    """The name "gaussian", which also holds how well `from_replicates` knew the error bars.

    Examples
    --------
    >>> mk.noise.from_replicates([[1, 3], [4, 6], [7, 9]]).noise
    'gaussian'
    """

    _bar_error: float


def estimated(law: "StudentT | None", bar_error: float) -> Any:
    """A Student t law, or for None the Gaussian one, whose error bars were estimated."""
    found = EstimatedGaussian("gaussian") if law is None else StudentT(law.df)
    vars(found)["_bar_error"] = bar_error
    return found


@public("mmdkit.noise")
class Empirical(Stored, Law):
    """Noise resampled from observed errors, used as they are: neither centred nor rescaled.

    Parameters
    ----------
    draws : (m,) array-like
        Errors of one column. For several columns, list one law for each.

    Examples
    --------
    >>> mk.noise.Empirical([-0.3, 0.1, 0.2])
    Empirical(<3 draws>)
    """

    _standardised = _has_density = False

    def __init__(self, draws: Data) -> None:
        self.draws: Floats = read_only(
            np.sort(read_vector("draws", draws, min_rows=2).values[:, 0])
        )

    def __repr__(self) -> str:
        return f"Empirical(<{len(self.draws)} draws>)"

    def _native(self) -> _core.noise.Law:
        return _core.noise.Law("empirical", self.draws)

    def _sorted_draws(self) -> Floats:
        return self.draws


class Tabulated(Empirical):
    """A continuous SciPy distribution, by its quantiles."""

    _has_density = True


@dataclass(frozen=True, eq=False)
class Callback(Law):
    """A user's function (rng, shape) -> independent draws."""

    function: Callable[[np.random.Generator, tuple[int, ...]], Any]
    _standardised = _has_density = False

    def _native(self) -> _core.noise.Law:
        return _core.noise.Law(self._draw)

    def _draw(self, seed: int, n: int) -> Floats:
        name = "the result of the noise callback"
        draws = read_array(name, self.function(np.random.default_rng(seed), (n,)))
        if draws.shape != (n,):
            raise ValueError(f"{name} has shape {draws.shape}, but {(n,)} was asked for")
        return draws


_NAMED: dict[str, Law] = {"gaussian": Gaussian(), "laplace": Laplace(), "uniform": Uniform()}


def read_law(noise: Any) -> Law:
    """One law, from anything that ``noise=`` takes."""
    if isinstance(noise, Law):
        return noise
    if isinstance(noise, EstimatedGaussian):
        vars(law := Gaussian())["_bar_error"] = noise._bar_error
        return law
    if isinstance(noise, str) and noise in _NAMED:
        return _NAMED[noise]
    if quantile := getattr(noise, "ppf", None) or getattr(noise, "icdf", None):
        levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        draws = read_array("noise (its quantiles)", quantile(levels))
        return Tabulated(draws) if np.diff(draws).all() else Empirical(draws)
    if callable(noise) and not isinstance(noise, type):
        return Callback(noise)
    raise ValueError(
        f"noise must be one of {list(_NAMED)}, a law from mmdkit.noise, a frozen scipy.stats "
        f"distribution or a function (rng, shape) -> draws, not {noise!r}"
    )
