"""The median heuristic."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist

from .._typing import Floats


def median_distance(samples: Sequence[Floats]) -> float:
    """The median of the non-zero distances in the pooled samples, or 1 if there are none."""
    pooled = np.concatenate(samples)
    distances = pdist(pooled[:: -(-len(pooled) // 2000)])
    distances = distances[distances > 0]
    return float(np.median(distances)) if distances.size else 1.0
