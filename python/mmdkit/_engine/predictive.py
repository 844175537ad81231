"""Quantiles of a predictive law that is a finite mixture, with one mixture for each row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from .._typing import Floats, Ints


def quantiles(
    cdf: Callable[[Floats, Ints], Floats], low: Floats, high: Floats, level: float, tolerance: float
) -> Floats:
    """The y at which `cdf(y, rows)` passes `level`, which for each row is between low and high.

    Where rounding has put it just outside them, the nearer end is taken.
    """

    def excess(y: Floats, /, *rows: Any, **_: Any) -> Floats:
        return cdf(y, rows[0].astype(np.intp)) - level

    found = elementwise.find_root(
        excess,
        (low, high),
        args=(np.arange(len(low)),),
        tolerances={"xatol": tolerance, "xrtol": 1e-12, "fatol": 0},
    )
    return np.where(np.isnan(found.x), np.where(found.f_bracket[0] > 0, low, high), found.x)


def normal_mixture_interval(weights: Floats, means: Floats, sds: Floats, level: float) -> Floats:
    """(n, 2): the central interval of Σⱼ weights[i, j] N(means[i, j], sds[i, j]²)."""
    centre, scale = np.sum(weights * means, axis=1), np.sum(weights * sds, axis=1)
    means, sds = (means - centre[:, None]) / scale[:, None], sds / scale[:, None]

    def cdf(y: Floats, rows: Ints) -> Floats:
        below = special.ndtr((y[:, None] - means[rows]) / sds[rows])
        return np.asarray(np.einsum("ij,ij->i", weights[rows], below))

    ends = []
    for tail in ((1 - level) / 2, (1 + level) / 2):
        own = means + special.ndtri(tail) * sds  # the mixture's quantile is among its components'
        ends.append(quantiles(cdf, own.min(axis=1), own.max(axis=1), tail, 1e-9))
    return np.asarray(centre[:, None] + scale[:, None] * np.column_stack(ends))
