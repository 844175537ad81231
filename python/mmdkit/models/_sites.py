"""Quadrature rules for laws on the line; cpp/models/law.hpp says what becomes of their sites."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._typing import Floats

_REACH = 5.6  # in normal scores; 2e-8 of a law lies beyond
_SCORES = np.linspace(-_REACH, _REACH, 113)
_LEGENDRE = np.polynomial.legendre.leggauss(4)
_MOST_CELLS = 1024


class Sites(NamedTuple):
    """Fields broadcast to (sites,) or (rules, sites)."""

    a: Any
    b: Any = 0.0
    log_weight: Any = 0.0
    value: Any = 0.0  # of the law at each site, in the data's units, if the sites stay put
    spread: Any = 0.0


class Resolution(NamedTuple):
    """How fine a rule must be."""

    step: float  # in normal scores
    # The kernel's narrowest width, or None if it is at least about as wide as a step.
    width: float | None = None


def _spread(spacing: Floats, width: float) -> Floats:
    """A variance that blurs sites too far apart for the kernel, so that their sum stays smooth."""
    return np.maximum((0.7 * np.minimum(spacing, 1e100)) ** 2 - width**2, 0)


def normal_rule(place: Callable[[Floats], Floats], resolution: Resolution) -> Sites:
    """Normal scores, in `a`, for a law whose value at score z the kernel sees at `place(z)`."""
    if resolution.width is None:
        count = round(2 * _REACH / resolution.step)
        z = (np.arange(count) - (count - 1) / 2) * resolution.step
        return Sites(z, log_weight=-(z**2) / 2)
    # Gauss–Legendre panels of at most 1.4 scores and two widths, but fewer far in the tails.
    step = _SCORES[1] - _SCORES[0]
    most = 40 * step * np.exp(-((_SCORES[1:] - step / 2) ** 2) / 8)
    panels = step / 1.4 + np.minimum(np.diff(place(_SCORES)) / (2 * resolution.width), most)
    marks = np.append(0, np.cumsum(panels))
    edges = np.interp(np.linspace(0, marks[-1], int(marks[-1]) + 2), marks, _SCORES)
    halves = np.diff(edges)[:, None] / 2
    z = (edges[:-1, None] + halves * (1 + _LEGENDRE[0])).ravel()
    log_weight = np.log(halves * _LEGENDRE[1]).ravel() - z**2 / 2
    spacing = np.repeat(np.diff(place(edges)) / 4, 4)
    return Sites(z, log_weight=log_weight, spread=_spread(spacing, resolution.width))


def count_rule(quantile: Callable[[Floats], Floats], resolution: Resolution) -> Sites:
    """Stands for a sum over whole numbers, by two sites in each run of them.

    They share the run's first three moments, and are the numbers themselves in a run of one or two.
    """
    reach = _REACH + 1
    edges = np.floor(quantile(np.linspace(-reach, reach, round(2 * reach / resolution.step))))
    edges[..., -1] += 1
    if resolution.width is not None:
        stride = max(np.floor(resolution.width), np.ceil(np.ptp(edges) / _MOST_CELLS))
        edges = np.union1d(edges, np.arange(edges[0], edges[-1], stride))
    runs = np.diff(edges)
    centres, offsets = edges[..., :-1] + (runs - 1) / 2, np.sqrt(np.abs(runs**2 - 1) / 12)
    values = np.concatenate([centres - offsets, centres + offsets], axis=-1)
    weights = np.concatenate([np.where(runs == 1, 1, runs / 2), (runs > 1) * runs / 2], axis=-1)
    values = np.where(weights > 0, values, edges[..., :1])
    spread: Any = 0.0
    if resolution.width is not None:
        spread = _spread(np.tile((runs > 2) * runs / 2, 2), resolution.width)
    log_weight = np.log(weights, out=np.full_like(weights, -np.inf), where=weights > 0)
    return Sites(values, log_weight=log_weight, value=values, spread=spread)
