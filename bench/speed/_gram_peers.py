"""The unbiased MMD² under a Gaussian kernel, as other tools compute it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from mmdkit._typing import Floats

_BLOCK = 1024


def samples(n: int, d: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)), rng.normal(0.2, size=(n, d))


def _from_sums(total: Callable[[Floats, Floats], float], x: Floats, y: Floats) -> float:
    n, m = len(x), len(y)
    within = (total(x, x) - n) / (n * (n - 1)) + (total(y, y) - m) / (m * (m - 1))
    return float(within - 2 * total(x, y) / (n * m))


def sklearn_mmd2(x: Floats, y: Floats, bandwidth: float) -> float:
    return _from_sums(lambda a, b: rbf_kernel(a, b, gamma=0.5 / bandwidth**2).sum(), x, y)


def keops_mmd2(keops: Any, x: Floats, y: Floats, bandwidth: float) -> float:
    def total(a: Floats, b: Floats) -> float:
        squares = keops.LazyTensor(a[:, None]).sqdist(keops.LazyTensor(b[None]))
        return float((-squares).exp().sum(1, backend="CPU").sum())

    return _from_sums(total, x / (2**0.5 * bandwidth), y / (2**0.5 * bandwidth))


def gram_matrix(a: Floats, b: Floats) -> Floats:
    """At bandwidth 1, with one matrix product and no temporaries."""
    values = a @ b.T
    values -= np.einsum("ij,ij->i", a, a)[:, None] / 2
    values -= np.einsum("ij,ij->i", b, b) / 2
    return np.exp(values, out=values)


def numpy_mmd2(x: Floats, y: Floats, bandwidth: float) -> float:
    """In blocks, and within a sample only on and above the diagonal."""

    def total(a: Floats, b: Floats) -> float:
        return sum(
            (2 if a is b and i != j else 1)
            * gram_matrix(a[i : i + _BLOCK], b[j : j + _BLOCK]).sum()
            for i in range(0, len(a), _BLOCK)
            for j in range(i if a is b else 0, len(b), _BLOCK)
        )

    return _from_sums(total, x / bandwidth, y / bandwidth)
