"""Pairs of samples that several benchmarks draw."""

import numpy as np


def blobs(rng: np.random.Generator, n: int, ratio: float = 10) -> tuple[np.ndarray, np.ndarray]:
    """A 5 × 5 grid of Gaussians, 15 apart: round in x, and in y stretched along the diagonal."""
    centres = 15.0 * rng.integers(5, size=(2, n, 2))
    stretch = np.array([[ratio**0.5] * 2, [-1, 1]]) / np.sqrt(2)  # eigenvalues `ratio` and 1
    return centres[0] + rng.normal(size=(n, 2)), centres[1] + rng.normal(size=(n, 2)) @ stretch


def features(rng: np.random.Generator, n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal rows; each row of y gets +0.5 in one of its first two columns."""
    x, y = rng.normal(size=(2, n, d))
    y[np.arange(n), rng.integers(2, size=n)] += 0.5
    return x, y


def embeddings(rng: np.random.Generator, n: int, share: float = 1 / 20) -> np.ndarray:
    """Unit vectors in 384 columns about 20 fixed topics, of which the first has this share."""
    spectrum = np.arange(1, 385) ** -0.4
    topics = 0.6 * np.random.default_rng(0).normal(size=(20, 384))
    topic = rng.choice(20, n, p=[share, *[(1 - share) / 19] * 19])
    rows = (topics[topic] + rng.normal(size=(n, 384))) * spectrum
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
