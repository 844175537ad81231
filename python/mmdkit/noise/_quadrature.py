"""Noise laws as finite mixtures of Gaussians, which have closed forms under a Gaussian kernel.

For the Gaussian, Laplace and Student t laws this is a Gauss rule over the mixing variance, and
serves the exact solver. For other laws it is an approximation that serves starts and posteriors.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import eigh_tridiagonal
from scipy.stats import qmc

from .._typing import Floats
from ._laws import Gaussian, Law
from ._measurement import Noise

_MOST_VARIANCES = 24
_MOST_BINS = 256
_BINS_PER_NODE = 4  # bins follow a law far less closely than as many nodes of a Gauss rule


class Mixture(NamedTuple):
    """Standard noise: Σ weights[q] N(means[q], variances[q]), by column after the first axis."""

    weights: Floats
    means: Floats
    variances: Floats


def is_scale_mixture(law: Law) -> bool:
    return law._variance_quantiles(np.array([0.5]), np.array([0.5])) is not None


def _gauss_rule(variances: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Compress a law of s by Golub–Welsch in u = (1 + s / c)^(−½), in which a bump is smooth."""
    c = 3 * math.exp(weights @ np.log(variances))
    u = 1 / np.sqrt(1 + variances / c)
    basis = np.zeros((count, len(u)))
    diagonal, below = np.zeros(count), np.zeros(count)
    vector = np.sqrt(weights)
    for k in range(count):  # Lanczos, with full reorthogonalisation
        below[k] = np.linalg.norm(vector)
        basis[k] = vector / below[k]
        vector = u * basis[k]
        diagonal[k] = vector @ basis[k]
        for _ in range(2):
            vector -= (basis @ vector) @ basis
    nodes, vectors = eigh_tridiagonal(diagonal, below[1:])
    return np.asarray(c * (nodes**-2 - 1)), vectors[0] ** 2


@functools.lru_cache(maxsize=64)
def _scale_mixture(law: Law, count: int, difference: bool) -> Mixture:
    scores = np.linspace(-7, 7, 141)
    weights = special.softmax(-(scores**2) / 2)
    variances = law._variance_quantiles(special.ndtr(scores), special.ndtr(-scores))
    assert variances is not None
    if difference:
        variances, weights = (
            np.add.outer(variances, variances).ravel(),
            np.outer(weights, weights).ravel(),
        )
    variances, weights = _gauss_rule(variances, weights, count)
    return Mixture(weights, np.zeros(count), variances)


def _binned(draws: Floats, count: int) -> Mixture:
    """One Gaussian for each of `count` quantile bins, which are finer in the tails."""
    levels = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
    edges = np.unique(np.round(levels * len(draws)).astype(np.intp))
    sizes = np.diff(edges)
    means = np.add.reduceat(draws, edges[:-1]) / sizes
    variances = np.add.reduceat((draws - np.repeat(means, sizes)) ** 2, edges[:-1]) / sizes
    # Neighbours must overlap. Widen them, and pull the means in to keep the variance, judging
    # both by the bulk so that heavy tails have no say.
    weights, limits = sizes / len(draws), draws[[len(draws) // 50, -1 - len(draws) // 50]]
    mean = weights @ np.clip(means, *limits)
    spread = np.clip(draws, *limits).var()
    added = min(np.median(variances) + spread / len(sizes) ** 2, spread / 4)
    shrink = math.sqrt(1 - added / spread) if spread > 0 else 1.0
    return Mixture(weights, mean + shrink * (means - mean), variances + added)


def law_mixture(law: Law, count: int, *, difference: bool = False) -> Mixture:
    """At most `count` Gaussians for one draw, or if `difference` for the difference of two."""
    if isinstance(law, Gaussian):
        return Mixture(np.ones(1), np.zeros(1), np.full(1, 2.0 if difference else 1.0))
    if is_scale_mixture(law):
        return _scale_mixture(law, min(count, _MOST_VARIANCES), difference)
    draws = law._sorted_draws()
    if difference:
        pairs = np.random.default_rng(0).choice(draws, (2, 2**14))
        draws = np.sort(np.append(pairs[0] - pairs[1], pairs[1] - pairs[0]))
    return _binned(draws, min(count, _MOST_BINS))


def _combine(columns: list[Mixture], budget: int) -> Mixture:
    """Independent columns: every combination of their Gaussians, or a quasi-random few."""
    sizes = [len(column.weights) for column in columns]
    if math.prod(sizes) <= budget:
        picks = np.array(list(np.ndindex(*sizes))).T
        weights = np.prod([c.weights[pick] for c, pick in zip(columns, picks, strict=True)], axis=0)
    else:
        levels = qmc.Sobol(len(columns), seed=0).random_base2(int(math.log2(budget))).T
        picks = np.array(
            [
                np.searchsorted(np.cumsum(c.weights)[:-1], u)
                for c, u in zip(columns, levels, strict=True)
            ]
        )
        weights = np.full(picks.shape[1], 1 / picks.shape[1])
    chosen = list(zip(columns, picks, strict=True))
    return Mixture(
        weights,
        np.column_stack([column.means[pick] for column, pick in chosen]),
        np.column_stack([column.variances[pick] for column, pick in chosen]),
    )


def mixed_columns(noise: Noise) -> list[int]:
    """The columns whose errors are neither Gaussian nor zero."""
    if noise.gaussian:
        return []
    noisy = [column.any() for column in noise.bars.sds.T]
    return [j for j, law in enumerate(noise.laws) if noisy[j] and not isinstance(law, Gaussian)]


def noise_mixture(noise: Noise, most: int, budget: int, *, difference: bool = False) -> Mixture:
    """A row's standard noise, with at most `most` Gaussians a column and `budget` in all.

    A law that is cut into bins gets four times as many. With correlated errors,
    all columns of a Gaussian have one variance.
    """
    d, mixed = len(noise.laws), mixed_columns(noise)
    if not mixed or (noise.bars.correlated and is_scale_mixture(noise.laws[0])):
        shared = law_mixture(
            noise.laws[0] if mixed else Gaussian(), min(most, budget), difference=difference
        )
        return Mixture(
            shared.weights, *(np.repeat(part[:, None], d, axis=1) for part in shared[1:])
        )
    if not all(is_scale_mixture(noise.laws[j]) for j in mixed):
        most, budget = _BINS_PER_NODE * most, _BINS_PER_NODE * budget
    count = int(np.clip(budget ** (1 / len(mixed)) + 1e-9, 3, most))
    laws = [law if j in mixed else Gaussian() for j, law in enumerate(noise.laws)]
    rules = {law: law_mixture(law, count, difference=difference) for law in set(laws)}
    joint = _combine([rules[law] for law in laws], budget)
    if noise.bars.correlated:
        joint.variances[:] = joint.variances.mean(axis=1, keepdims=True)
    return joint
