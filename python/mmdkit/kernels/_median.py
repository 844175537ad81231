"""The median heuristic."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from .._typing import Floats


def typical_distances(samples: Sequence[Floats]) -> Floats:
    """The non-zero distances in the pooled samples, or a single 1 if there are none.

    All of them up to 1,024 rows, and otherwise those of 32,768 evenly spread pairs.
    """
    distances = _core.gram.typical_distances(samples)
    return distances.clip(1e-300, 1e300, out=distances) if distances.size else np.ones(1)


def median_distance(samples: Sequence[Floats]) -> float:
    """The median of the non-zero distances in the pooled samples, or 1 if there are none."""
    distances = typical_distances(samples)
    # np.median also searches for NaN, which takes it off NumPy's vectorised selection.
    middle = len(distances) // 2
    distances.partition(middle)
    below = distances[middle] if len(distances) % 2 else distances[:middle].max()
    return float((below + distances[middle]) / 2)
