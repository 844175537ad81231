"""Default bandwidths. They depend on the pooled rows alone, so a permutation test stays exact."""

from collections.abc import Callable

import numpy as np

from .._typing import Floats
from ..kernels import Gaussian, Kernel
from ..kernels._median import typical_distances

_MOST_RUNGS = 10
_MOST_LANDMARK_RUNGS = 15  # more dilute the fused score, and fewer leave gaps at fine scales
_UNEQUAL_SPREADS = 3  # the ratio beyond which the widest columns drown the others


def distance_range(x: Floats, y: Floats) -> tuple[float, float, Floats]:
    """Half the distance to a near neighbour, nearly the largest distance, and all, sorted."""
    distances = np.sort(typical_distances([x, y]))
    shares = np.minimum([2 / (len(x) + len(y)), 1], 0.99)
    near, far = distances[(shares * len(distances)).astype(int)]
    return near / 2, far, distances


def bandwidth_ladder(x: Floats, y: Floats) -> Floats:
    """Bandwidths a factor of two apart or less, thinned to ten, over the data's scales."""
    low, high, distances = distance_range(x, y)
    rungs = np.geomspace(low, high, int(np.ceil(np.log2(high) - np.log2(low) - 1e-9)) + 1)
    return _thinned(_occupied(rungs, distances), _MOST_RUNGS)


def landmark_ladder(x: Floats, y: Floats) -> Floats:
    """The same from the widest down, in steps of √2.

    Each Gaussian is then the square of the one before, so the core sums them at little cost.
    A long ladder first loses every other rung from the wide end. Wide kernels see nearly the same,
    and their heavy null tails would drown the narrow ones, which landmarks already weaken.
    """
    low, high, distances = distance_range(x, y)
    steps = np.arange(round(2 * (np.log2(high) - np.log2(low))) + 1)
    rungs = _occupied(np.ldexp(high, -(steps // 2)) / np.sqrt(1 + steps % 2), distances)
    spare = np.arange(1, len(rungs) - 1, 2)[: max(len(rungs) - _MOST_LANDMARK_RUNGS, 0)]
    return _thinned(np.delete(rungs, spare), _MOST_LANDMARK_RUNGS)


def _occupied(rungs: Floats, distances: Floats) -> Floats:
    """Between far clusters lie scales with no pairs, where all bandwidths see the same."""
    return rungs[np.searchsorted(distances, 3 * rungs) > np.searchsorted(distances, rungs / 3)]


def _thinned(rungs: Floats, most: int) -> Floats:
    kept = np.linspace(0, len(rungs) - 1, min(len(rungs), most))
    return np.asarray(rungs[kept.round().astype(int)])


def _spread(values: Floats) -> float:
    """The interquartile range, or for a column of mostly one value the others' median deviation."""
    values = np.sort(values) / 2  # so that differences cannot overflow
    low, middle, high = values[np.arange(1, 4) * len(values) // 4]
    if high > low or values[0] == values[-1]:
        return float(high - low)
    deviations = np.sort(np.abs(values[values != middle] - middle))
    return float(deviations[len(deviations) // 2])


def column_spreads(*samples: Floats) -> Floats:
    """Each pooled column's spread, as half an interquartile range; zero if it is constant."""
    columns = zip(*(sample.T for sample in samples), strict=True)
    return np.array([_spread(np.concatenate(parts)) for parts in columns])


def are_unequal(spreads: Floats) -> bool:
    return bool(spreads.any() and spreads.max() > _UNEQUAL_SPREADS * spreads[spreads > 0].min())


def default_kernels(
    x: Floats,
    y: Floats,
    ladder: Callable[[Floats, Floats], Floats] = bandwidth_ladder,
    spreads: Floats | None = None,
) -> list[Kernel]:
    """A ladder of Gaussians, and a second in standardised columns if their spreads differ."""
    kernels: list[Kernel] = [Gaussian(h) for h in ladder(x, y)]
    spreads = column_spreads(x, y) if spreads is None else spreads
    if are_unequal(spreads):
        spreads = np.where(spreads > 0, spreads, spreads.max())
        kernels += [Gaussian(h * spreads) for h in ladder(x / spreads, y / spreads)]
    return kernels


def widened(kernels: list[Kernel], least: Floats | None) -> list[Kernel]:
    """The distinct default kernels, once no column's bandwidth is under `least`."""

    def widen(kernel: Kernel, least: Floats) -> Kernel:
        assert isinstance(kernel, Gaussian)
        bandwidths = np.maximum(kernel.bandwidth, least)
        return Gaussian(bandwidths if np.ptp(bandwidths) else bandwidths[0])

    return kernels if least is None else list(dict.fromkeys(widen(k, least) for k in kernels))
