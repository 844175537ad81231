"""Models of any number of columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._input.table import read_array
from .._storage import public
from .._typing import Data
from ._base import Model, Params


def _point(name: str, value: Data) -> Any:
    """A number or a tuple of them."""
    array = read_array(name, value)
    if array.ndim > 1 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; it must hold one number a column")
    return tuple(array.tolist()) if array.ndim else float(array)


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class MultivariateGaussian(Model):
    """The normal law with a `mean`, (d,), and a covariance matrix `cov`, (d, d).

    Examples
    --------
    >>> mk.models.MultivariateGaussian(cov=np.eye(2))
    MultivariateGaussian(cov=((1.0, 0.0), (0.0, 1.0)))
    """

    mean: Any = None
    cov: Any = None

    def __post_init__(self) -> None:
        if self.mean is not None:
            object.__setattr__(self, "mean", _point("mean", self.mean))
        if self.cov is None:
            return
        cov = read_array("cov", self.cov)
        d = len(self.mean) if isinstance(self.mean, tuple) else max(cov.shape, default=1)
        if cov.shape != (d, d) or d == 0:
            raise ValueError(f"cov has shape {cov.shape}; it must be {(d, d)}")
        sds = np.sqrt(np.maximum(np.abs(np.diag(cov)), 1e-300))
        correlations = cov / sds / sds[:, None]
        asymmetry = np.abs(correlations - correlations.T).max()
        if asymmetry > 1e-6 or np.linalg.eigvalsh(correlations)[0] < -1e-6:
            raise ValueError("cov must be symmetric and positive semi-definite")
        object.__setattr__(self, "cov", tuple(map(tuple, cov.tolist())))

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        mean = np.broadcast_to(params["mean"], len(params["cov"]))
        return rng.multivariate_normal(mean, params["cov"], n, "ignore")


@public("mmdkit.models")
@dataclass(frozen=True, repr=False)
class Dirac(Model):
    """All mass at `loc`: a number for one column, and an array for several.

    Through measurement noise, this is the one true value behind repeated measurements.

    Examples
    --------
    >>> mk.MMDEstimator(mk.models.Dirac()).fit([[3.0]] * 9 + [[50.0]]).params_
    {'loc': 3.0}
    """

    loc: Any = None

    def __post_init__(self) -> None:
        if self.loc is not None:
            object.__setattr__(self, "loc", _point("loc", self.loc))

    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        return np.tile(params["loc"], (n, 1))
