"""Quadrature rules for laws on the line; cpp/models/law.hpp says what becomes of their sites."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._typing import Floats

_REACH = 5.6  # in normal scores; 2e-8 of a law lies beyond
_SCORES = np.linspace(-_REACH, _REACH, 113)
_FINE = np.linspace(-_REACH, _REACH, 1121)
_FEWEST = 2.5  # sites to a normal score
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
    finest: float = 0.01  # the spacing in normal scores below which sites are blurred instead


def _spread(spacing: Floats, width: float) -> Floats:
    """A variance that blurs sites too far apart for the kernel, so that their sum stays smooth."""
    return np.maximum((0.9 * np.minimum(spacing, 1e100)) ** 2 - width**2, 0)


def normal_rule(place: Callable[[Floats], Floats], resolution: Resolution) -> Sites:
    """Normal scores, in `a`, for a law whose value at score z the kernel sees at `place(z)`."""
    if resolution.width is None:
        count = round(2 * _REACH / resolution.step)
        z = (np.arange(count) - (count - 1) / 2) * resolution.step
        return Sites(z, log_weight=-(z**2) / 2)
    # The trapezoid rule, in a coordinate in which sites are a width apart. They are never much
    # closer than `finest` in normal scores, and that grows in the tails.
    middles = (_SCORES[1:] + _SCORES[:-1]) / 2
    slopes = np.maximum(np.diff(place(_SCORES)) / np.diff(_SCORES), 1e-300)
    least = resolution.finest * np.exp(middles**2 / 8)
    log_gaps = np.log(np.hypot(np.minimum(resolution.width, 1e3 * slopes) / slopes, least))
    density = np.hypot(_FEWEST, np.exp(-np.interp(_FINE, middles, log_gaps)))
    marks = np.append(0, np.cumsum(density[1:] + density[:-1])) * (_FINE[1] - _FINE[0]) / 2
    count = int(marks[-1]) + 1
    z = np.interp((np.arange(count) + 0.5) * marks[-1] / count, marks, _FINE)
    steps = 1 / np.interp(z, _FINE, density)
    spacing = steps * np.exp(np.interp(z, middles, np.log(slopes)))
    return Sites(z, log_weight=np.log(steps) - z**2 / 2, spread=_spread(spacing, resolution.width))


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
        spread = _spread(np.tile((runs > 2) * runs * 0.4, 2), resolution.width)
    log_weight = np.log(weights, out=np.full_like(weights, -np.inf), where=weights > 0)
    return Sites(values, log_weight=log_weight, value=values, spread=spread)
