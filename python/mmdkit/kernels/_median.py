"""The median heuristic. Samples may be Dask arrays, of which a bounded number of rows is read."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from .._typing import Floats, Ints

_MOST_NUMBERS = 2**22
_MOST_ROWS = (2**11, 2**18)  # its range, whatever the number of columns
_GOLDEN = (5**0.5 - 1) / 2


def _spread_positions(n: int, share: float) -> Ints:
    """One position in each of share · n equal runs, at offsets that match no period."""
    count = min(int(np.ceil(share * n)), n)
    edges = np.arange(count + 1) * n // max(count, 1)
    return np.asarray(edges[:-1] + np.arange(count) * _GOLDEN % 1 * np.diff(edges), np.intp)


def _thinned_distances(samples: Sequence[Floats], budget: int) -> Floats:
    n = sum(map(len, samples))
    rows = np.concatenate([np.asarray(s[_spread_positions(len(s), budget / n)]) for s in samples])
    tied = np.sort(rows[_spread_positions(len(rows), 255 / len(rows))], axis=0)[127]
    if (rows == tied).all(axis=1).mean() < 7 / 8:
        return _core.gram.typical_distances([rows])
    # Nearly all rows tie, and thinning may have missed the few that give the non-zero distances.
    others = [np.flatnonzero(np.asarray((sample != tied).any(axis=1))) for sample in samples]
    count = sum(map(len, others))
    if not count:
        return np.empty(0)
    picks = [own[_spread_positions(len(own), budget / count)] for own in others]
    rows = np.concatenate([np.asarray(s[own]) for s, own in zip(samples, picks, strict=True)])
    return _core.gram.distances_with_ties(rows, tied, (n - count) * len(rows) / count)


def typical_distances(samples: Sequence[Floats]) -> Floats:
    """The non-zero distances in the pooled samples, or a single 1 if there are none.

    All of them up to 1,024 rows, and otherwise those of 32,768 evenly spread pairs. The order of
    the rows matters only when there are so many that they are first thinned by position.
    """
    budget = int(np.clip(_MOST_NUMBERS // samples[0].shape[1], *_MOST_ROWS))
    if sum(map(len, samples)) <= budget:
        distances = _core.gram.typical_distances([np.asarray(sample) for sample in samples])
    else:
        distances = _thinned_distances(samples, budget)
    return distances.clip(1e-300, 1e300, out=distances) if distances.size else np.ones(1)


def median_distance(samples: Sequence[Floats]) -> float:
    """The median of the non-zero distances in the pooled samples, or 1 if there are none."""
    distances = typical_distances(samples)
    # np.median also searches for NaN, which takes it off NumPy's vectorised selection.
    middle = len(distances) // 2
    distances.partition(middle)
    below = distances[middle] if len(distances) % 2 else distances[:middle].max()
    return float((below + distances[middle]) / 2)
