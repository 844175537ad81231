"""The pairs of rows behind θ̂, in time and memory linear in their number.

Each row keeps itself and its nearest rows, and a reweighted random sample stands for the rest.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..._data.coordinates import FAR, clip_far
from ..._typing import Floats, Ints
from ...kernels import Kernel

_NEAREST = 6
_LEAST_SHIFTS = 3

_SEARCHED = 4096  # rows in one search for neighbours, which bounds its cost in many columns
_BLOCK = 2**16


def _neighbours(points: Floats) -> tuple[Ints, Ints]:
    """Near pairs, from searches within runs of a k-d tree's order."""
    order = KDTree(points, leafsize=_SEARCHED // 4).indices
    firsts, seconds = [], []
    for run in np.array_split(order, -(-len(points) // _SEARCHED)):
        found = KDTree(points[run]).query(points[run], min(_NEAREST + 1, len(run)), eps=1)[1]
        firsts.append(np.repeat(run, np.size(found) // len(run)))
        seconds.append(run[np.ravel(found)])
    return np.concatenate(firsts), np.concatenate(seconds)


def _chosen(points: Floats, budget: int) -> sparse.csr_array:
    """The symmetric matrix of each pair's inverse chance of being chosen."""
    n = len(points)
    shifts = max(budget // (2 * n), _LEAST_SHIFTS)
    if 2 * shifts + _NEAREST >= n:
        return sparse.csr_array(np.ones((n, n)))

    def both_ways(first: Ints, second: Ints) -> sparse.csr_array:
        one = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(n, n))
        return sparse.csr_array((one + one.T).sign())

    first, second = _neighbours(points)
    near = both_ways(np.append(first, np.arange(n)), np.append(second, np.arange(n)))
    order = np.random.default_rng(0).permutation(n)
    shifted = np.concatenate([np.roll(order, shift + 1) for shift in range(shifts)])
    sampled = both_ways(np.tile(order, shifts), shifted)
    return sparse.csr_array(near + (sampled - sampled * near) * ((n - 1) / (2 * shifts)))


def partners(X: Floats, weights: Floats, kernel: Kernel, budget: int) -> tuple[Ints, Ints, Floats]:
    """The fields of the core's `Partners`. A small sample may use `budget` pairs."""
    n, d = X.shape
    X = np.clip(X - X[0], -(FAR**2), FAR**2)
    matrix, term = max(kernel._parts(d), key=lambda part: part.term.inverse_bandwidth.sum())
    points = (X if matrix is None else X @ matrix.T) * term.inverse_bandwidth
    pairs = _chosen(clip_far(points), budget)
    own, other = np.repeat(np.arange(n), np.diff(pairs.indptr)), pairs.indices
    for first in range(0, pairs.nnz, _BLOCK):
        at = slice(first, first + _BLOCK)
        similarity = kernel(np.zeros((1, d)), X[own[at]] - X[other[at]])[0]
        pairs.data[at] *= similarity * weights[other[at]] * (weights[own[at]] > 0)
    pairs.data[pairs.data < 1e-12 * pairs.data.max()] = 0
    pairs.eliminate_zeros()
    scale = weights.sum() / (weights @ pairs.sum(axis=1))
    return pairs.indptr.astype(np.intp), pairs.indices.astype(np.intp), scale * pairs.data
