"""Finds serial dependence, which biases the mean of h or its variance.

The bias is the lag-one autocovariance of a sample's kernel features. Two bounded features of each
column stand in for those: its clipped standard score ψ, for the level, and |ψ|, for the spread.
Dependence at longer lags shows as autocorrelation of h itself.
"""

from collections.abc import Hashable, Sequence
from typing import TypedDict

import numpy as np
from scipy import special

from .._typing import Bools, Floats
from ..kernels import Kernel
from .candidates import PILOT_ROWS
from .moments import Moments, covariance_of

# How often each of the three checks may raise a false alarm.
_FALSE_ALARM = 2e-4
# Weaker evidence than that still counts against a difference which it could explain.
_SUSPECT = 2.33
_ADVICE = (
    "so the test is not valid. The stream may be sorted, drifting or serially dependent; "
    "shuffle or thin it, or pass whole arrays to linear_mmd_test, which pairs rows at random"
)


class Tracker(TypedDict):
    scaling: Floats  # (sample, centre | inverse scale, d)
    overlap: Floats  # (feature,) what correlated columns add to the variance of a summed score
    rows: int
    sums: Floats  # (sample, 5, d): Σψ, Σ|ψ|, Σψψ′, Σ|ψψ′|, Σψ²
    merged: Floats  # the evidence of merged streams, whose scalings differ


def columns_in_use(kernels: Sequence[Kernel], d: int) -> Bools:
    terms = [term for kernel in kernels for term in kernel._terms(d)]
    return np.asarray(np.any([term.inverse_bandwidth > 0 for term in terms], axis=0))


def start_tracker(x: Floats, y: Floats, kernels: Sequence[Kernel]) -> Tracker:
    """A tracker that is scaled to these first rows, and has counted none."""
    head = np.stack([x[:PILOT_ROWS], y[:PILOT_ROWS]])
    n, d = head.shape[1:]
    centre = np.sort(head, axis=1)[:, n // 2]
    with np.errstate(over="ignore"):
        deviation = head - centre[:, None]
        reach = np.sort(np.abs(deviation), axis=1)[:, n * 9 // 10]
        reach = np.maximum(reach, 1e-17 * np.abs(centre)).clip(1e-300, 1e300)
        inverse = columns_in_use(kernels, d) * np.ldexp(1.0, -np.rint(np.log2(reach)).astype(int))
        psi = np.clip(np.clip(deviation, -1e300, 1e300) * inverse[:, None], -1, 1)
    psi = np.concatenate(psi, axis=1)
    overlap = np.array([_overlap(psi), _overlap(np.abs(psi))])
    scaling = np.stack([centre, inverse], axis=1)
    sums, merged = np.zeros((2, 5, d)), np.zeros((2, 2, 2, d))
    return Tracker(scaling=scaling, overlap=overlap, rows=0, sums=sums, merged=merged)


def _overlap(features: Floats) -> float:
    """The sum of squared correlations between different columns, less its sampling bias."""
    scores = features - features.mean(axis=0)
    norms = np.linalg.norm(scores, axis=0)
    scores = scores[:, norms > 1e-6] / norms[norms > 1e-6]
    n, count = scores.shape
    squares = float(np.square(scores @ scores.T).sum())
    return max(squares - count - count * (count - 1) / max(n - 1, 1), 0)


def track(tracker: Tracker, rows: int, sums: Floats) -> Tracker:
    return {**tracker, "rows": tracker["rows"] + rows, "sums": tracker["sums"] + sums}


def merge_trackers(first: Tracker, second: Tracker) -> Tracker:
    return {**first, "merged": first["merged"] + _evidence(second)}


def _evidence(tracker: Tracker) -> Floats:
    """The centred sum of lag products and its null variance, each (sample, feature, d)."""
    n, sums = tracker["rows"], tracker["sums"]
    centring = sums[:, :2] ** 2 / n
    variance = (sums[:, 4:] - centring) / n
    varies = variance > 1e-12
    excess = sums[:, 2:4] - centring + variance  # independent rows leave −variance on average
    return tracker["merged"] + varies * np.stack([excess, n * variance**2])


def _score(excess: Floats, variance: Floats, step: Floats | float) -> Floats:
    """A normal score for a sum of terms of size `step`, by Bennett's bound.

    excess / √variance would take one coincidence of rare values for strong dependence.
    """
    known = variance > 0
    expected = np.where(known, variance, 1) / np.where(known, step, 1) ** 2
    count = np.abs(excess) / np.where(known, step, 1)
    exponent = (expected + count) * np.log1p(count / expected) - count
    return np.asarray(known * np.sign(excess) * np.sqrt(2 * np.maximum(exponent, 0)))


def _h_scores(moments: Moments) -> Floats:
    n = moments["blocks"]
    variance = np.diag(covariance_of(moments))
    excess = moments["lagged"] - moments["total"] ** 2 / n
    step = moments["fourth"] / np.maximum(np.diag(moments["products"]), 1e-300)
    return _score(excess, n * variance**2 * (step > 0), step)


def find_dependence(
    tracker: Tracker, moments: Moments, pvalues: Floats, columns: Sequence[Hashable] | None
) -> str | None:
    """The reason why these p-values cannot be trusted, if there is one."""
    excess, variance = _evidence(tracker)
    scores = _score(excess, variance, 0.5)
    counts = (variance > 0).sum(axis=(0, 2))
    if np.abs(scores).max() > -special.ndtri(_FALSE_ALARM / max(2 * counts.sum(), 1)):
        sample, feature, j = np.unravel_index(np.abs(scores).argmax(), scores.shape)
        label = repr(columns[int(j)]) if columns else j
        return (
            f"each row of {'xy'[sample]} depends on the one before in the "
            f"{('level', 'spread')[feature]} of column {label} "
            f"(z = {scores[sample, feature, j]:.1f}), {_ADVICE}"
        )

    pooled = (scores.sum(axis=(0, 2)) / np.sqrt(np.maximum(counts + tracker["overlap"], 1))).max()
    strongest = -special.ndtri(pvalues.min())
    explained = pooled > _SUSPECT and 1.5 < strongest < 2 + pooled
    if explained or pooled > -special.ndtri(_FALSE_ALARM / 2):
        return f"each row depends on the one before (z = {pooled:.1f} over all columns), {_ADVICE}"

    lagged = _h_scores(moments)
    if lagged.max() > -special.ndtri(_FALSE_ALARM / lagged.size):
        return f"each block of rows depends on the one before (z = {lagged.max():.1f}), {_ADVICE}"
    return None
