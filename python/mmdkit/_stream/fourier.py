"""Random Fourier frequencies: ω such that E cos ωᵀ(x − y) is the kernel, up to its total weight."""

from collections.abc import Callable

import numpy as np

from .._typing import Floats
from ..kernels import Kernel

# Every profile is a scale mixture of Gaussians, E exp(−s r²/2). These draw s.
PRECISIONS: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "Gaussian": lambda rng, n: np.ones(n),
    "Laplace": lambda rng, n: 1 / rng.chisquare(1, n),
    "Matern32": lambda rng, n: 3 / rng.chisquare(3, n),
    "Matern52": lambda rng, n: 5 / rng.chisquare(5, n),
    "Cauchy": lambda rng, n: rng.chisquare(2, n),
    "InverseMultiquadric": lambda rng, n: rng.chisquare(1, n),
}


def draw_frequencies(kernel: Kernel, d: int, count: int, rng: np.random.Generator) -> Floats:
    """(d, count), in cycles for each unit of the data."""
    terms = kernel._terms(d)
    weights = np.array([term.weight for term in terms])
    parts = []
    for term, n in zip(terms, rng.multinomial(count, weights / weights.sum()), strict=True):
        scale = np.sqrt(PRECISIONS[term.profile](rng, n)) / (2 * np.pi)
        parts.append(term.inverse_bandwidth[:, None] * rng.normal(size=(d, n)) * scale)
    return np.concatenate(parts, axis=1)
