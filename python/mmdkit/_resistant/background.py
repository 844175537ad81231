"""The density that outliers are taken to come from, and each row's posterior probability of it.

It is a histogram in the distance from the fit: a central ball and then rings, each with a share of
the rows that is fitted. So far outliers, however many, cast no doubt on the model's own tails. In
one dimension the two sides have rings of their own.
"""

import functools

import numpy as np
from scipy import special

from .._data.rows import PILOT_ROWS, Rows
from .._typing import Floats, Ints

# The rings' edges, in sds. Each is wider than the last, up to where values are clipped.
_EDGES = np.array([1.8, 2.4, 3.2, 4.3, 6, 9, 15, 30, 100, 1e3, 1e6, 1e15, 1e52])
# A cell's density is multiplied by this, so that it gets a share only if it holds clearly more rows
# than the model gives it. Clean data then keep the whole efficiency of the likelihood.
_DISCOUNT = 0.75
# The ball is only for rows that the model all but rules out.
HOLLOW = 1e-3
_PRIOR_ROWS = 0.05  # in every cell, as in cpp/likelihood/ascent.cpp
_CHARGE = 2.0  # what a cell's share must add to the log likelihood, or it is taken for chance
MOST_OUTLIERS = 0.35
# A small sample can be fitted closely by chance, once a few rows are set aside. With this few
# outliers a fit to all rows is tried too, against a charge for each cell in use.
FEW_OUTLIERS, CELL_CHARGE = 12, 3.0


def most_outliers(inlier_fraction: float | None) -> float:
    """The share of rows that a refinement's background may hold."""
    return MOST_OUTLIERS if inlier_fraction is None else 1 - inlier_fraction


def cell_charges(log_odds: Floats) -> float:
    return CELL_CHARGE * int(np.sum(log_odds > log_odds.min()))


def token_odds(n: float) -> Floats:
    """For a fit that keeps all its n rows. A row that it rules out still has somewhere to go."""
    return np.array([-np.log(1e3 * n)])


@functools.cache
def _rings(d: int) -> tuple[Floats, Floats]:
    """Squared edges, and each cell's log height. Within a ring, density falls as radius⁻ᵈ."""
    edges = _EDGES + np.sqrt(d - 1)
    log_area = np.log(2) + d / 2 * np.log(np.pi) - special.gammaln(d / 2) if d > 1 else 0.0
    ball = log_area + np.log(1 + (d == 1)) + d * np.log(edges[0]) - np.log(d)
    heights = -np.append(ball, log_area + np.log(np.diff(np.log(edges))))
    return edges[:-1] ** 2, heights + np.log(_DISCOUNT)


def background_cells(z: Floats, variances: Floats) -> tuple[Ints, Floats]:
    """Each row's cell, and its log density there. z is (n, d), with `variances` (n or 1, d)."""
    n, d = z.shape
    edges, heights = _rings(d)
    squares = np.einsum("ij,ij->i", z, z / variances)
    far = np.flatnonzero(squares > edges[0])
    rings = np.searchsorted(edges, squares[far])
    cells, log_density = np.zeros(n, dtype=np.intp), np.full(n, heights[0] + np.log(HOLLOW))
    cells[far] = rings if d > 1 else 2 * rings - (z[far, 0] < 0)
    log_density[far] = heights[rings] - d / 2 * np.log(squares[far])
    return cells, log_density - np.einsum("ij->i", np.log(variances)) / 2


def heavy_tailed(z: Floats, variances: Floats) -> Floats:
    """The log density of a Student t law on 4 degrees of freedom, for an outlier's covariates."""
    d = z.shape[1]
    constant = special.gammaln(2 + d / 2) - d / 2 * np.log(4 * np.pi)
    tail = (2 + d / 2) * np.log1p(np.einsum("ij,ij->i", z, z / variances) / 4)
    return np.asarray(constant - tail - np.einsum("ij->i", np.log(variances)) / 2)


def without_chance_shares(
    log_odds: Floats, cells: Ints, scores: Floats, weights: Floats, n: float
) -> Floats:
    """With only the prior's share in each cell whose own does not pay.

    `scores` are the rows' posterior probabilities ω of the background, and `weights` count
    observations. At its best, a share adds Σ (−log(1 − ω) − ω) to the log likelihood.
    """
    gains = -np.log1p(-np.minimum(scores, 1 - 1e-15)) - scores
    pays = np.bincount(cells, weights * gains, len(log_odds)) > _CHARGE
    return np.where(pays, log_odds, np.log(_PRIOR_ROWS / n))


def fit_log_odds(cells: Ints, log_ratios: Floats, rows: Rows, most: float) -> Floats:
    """Each cell's log odds against the model, by EM.

    `log_ratios` compares the cells' densities with the model's. The shares sum to `most` at most.
    """
    n = rows.weights.sum() / rows.row_weight
    weights, count = rows.weights / rows.row_weight, 2 * len(_EDGES)
    counted = np.flatnonzero(log_ratios > -3)  # no other row can support a share
    cells, weights = cells[counted], weights[counted]
    ratios = np.exp(-np.minimum(log_ratios[counted], 600))
    odds = np.bincount(cells, weights, count) / n + _PRIOR_ROWS / n
    for _ in range(30):
        own = odds[cells]
        seen = np.bincount(cells, weights * own / (own + ratios), count) + _PRIOR_ROWS
        share = min(seen.sum() / n, most)
        before, odds = odds, seen * (share / (1 - share) / seen.sum())
        if n * np.abs(odds - before).max() < 0.01:
            break
    return without_chance_shares(
        np.log(odds), cells, odds[cells] / (odds[cells] + ratios), weights, n
    )


def near_cells(d: int) -> int:
    """The last cell of the two rings that hold a model's own tails."""
    return 4 if d == 1 else 2


def without_near_rings(log_odds: Floats, d: int, n: int) -> Floats:
    """With no share, beyond the prior's, in those rings."""
    near = np.arange(len(log_odds)) <= near_cells(d)
    return np.where(near, np.log(_PRIOR_ROWS / n), log_odds)


def score_cells(z: Floats) -> tuple[Ints, Floats]:
    """For normal scores under a model: each row's cell, and its log density over the model's."""
    cells, log_density = background_cells(z[:, None], np.ones((1, 1)))
    return cells, log_density + (z**2 + np.log(2 * np.pi)) / 2


def outlier_posterior(cells: Ints, log_ratios: Floats, rows: Rows) -> Floats:
    """For all of a fit's rows, with the shares fitted to some of them."""
    picks = rows.spread(5 * PILOT_ROWS)
    subset = rows.evenly_weighted(5 * PILOT_ROWS)
    log_odds = fit_log_odds(cells[picks], log_ratios[picks], subset, 0.5)
    return np.asarray(special.expit(log_ratios + log_odds[cells]))
