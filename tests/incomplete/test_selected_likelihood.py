"""The likelihood of selected rows, against SciPy's densities and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from mmdkit._data.coordinates import Coordinates
from mmdkit._data.rows import Rows
from mmdkit._input import ErrorBars, Marks
from mmdkit._input.marks import GAP, UPPER
from mmdkit._measurement.selection import Selection
from mmdkit._models.mixture.contrasts import contrasted
from mmdkit._models.mixture.likelihood import ACCURATE, NoisyMixture
from mmdkit._models.mixture.parameters import Mixture
from mmdkit._models.mixture.scatter_trend import ScatterTrend
from mmdkit._models.mixture.unseen import deciding_columns
from mmdkit._resistant.design import whiten
from mmdkit.noise._laws import Gaussian
from mmdkit.noise._measurement import Noise

SOFT = Selection(lambda X: special.expit(2 * X[:, 2]), lambda rows: (rows.values,))


@pytest.fixture
def law(rng):
    """A line on two noisy covariates and an exact one."""
    coordinates = Coordinates(
        rng.normal(0, 0.2, 3),
        np.eye(3) + np.tril(rng.normal(0, 0.2, (3, 3))),
        rng.normal(0, 0.2, (3, 1)),
        np.zeros(1),
        np.eye(1),
        np.full(3, 1e-6),
    )
    covariances = np.array([[[1, 0.3], [0.3, 0.8]], [[0.5, 0], [0, 1.2]]])
    means, line = rng.normal(0, 0.7, (2, 2)), np.array([0.1, 0.8, -0.5, 0.6])
    mixture = Mixture(np.array([0.4, 0.6]), means, covariances, line, rng.normal(0, 0.3, (3, 1)))
    return NoisyMixture(coordinates, mixture, np.ones(3), np.array([-3.0]))


def seen_rows(law, rng, n=300):
    u, sds = rng.normal(size=(n, 1)), rng.uniform(0.2, 0.6, (n, 3))
    values = rng.normal(law.draw_without_trend(u, rng), sds)
    rows = Rows(values, u, Noise((Gaussian(),) * 3, ErrorBars(sds)), np.ones(n), np.ones(n))
    return rows.take(np.flatnonzero(rng.random(n) < SOFT(rows)))


def with_open_cells(rows, rng):
    kinds = np.zeros(rows.values.shape, np.int8)
    kinds[rows.values[:, 2] < 0.3, 2] = UPPER
    kinds[rng.random(kinds.shape) < 0.15] = GAP
    return replace(rows, values=np.where(kinds == UPPER, 0.3, rows.values), marks=Marks(kinds))


def test_only_the_columns_that_decide_are_contrasted(law, rng):
    rows = seen_rows(law, rng)
    for function, expected in [
        (lambda X: X[:, 1] > 0, [1]),
        (lambda X: (X[:, 0] - X[:, 2] > 0) * 0.5, [0, 2]),
        (lambda X: np.full(len(X), 0.5), [2]),
    ]:
        assert deciding_columns(law, rows, replace(SOFT, function=function)).tolist() == expected


@pytest.mark.parametrize("columns", [[2], [0, 2]])
def test_a_marginal_is_the_likelihood_with_gaps_in_the_other_columns(law, rng, columns):
    rows, at = seen_rows(law, rng), law.estimate
    kinds = np.full(rows.values.shape, GAP, np.int8)
    kinds[:, columns] = 0
    gaps = law.native(replace(rows, marks=Marks(kinds)), law.nodes(rows, ACCURATE), robust=False)
    marginal = law.native_marginal(rows.select(np.array(columns)), np.array(columns))
    assert np.ptp(marginal.posterior(at, False)[0] - gaps.posterior(at, False)[0]) < 1e-8
    assert marginal.evaluate(at)[1] == pytest.approx(gaps.evaluate(at)[1], abs=1e-7)
    assert marginal.row_scores(at) == pytest.approx(gaps.row_scores(at), abs=1e-7)
    assert marginal.curvature(at)[0] == pytest.approx(gaps.curvature(at)[0], abs=1e-4)


@pytest.mark.parametrize("tilted", [False, True])
@pytest.mark.parametrize("incomplete", [False, True])
def test_derivatives_match_differences(law, rng, incomplete, tilted):
    rows, design, shape = seen_rows(law, rng), None, law.parametrisation
    rows = with_open_cells(rows, rng) if incomplete else rows
    if tilted:
        law = replace(law, scatter_trend=ScatterTrend.flat(law.coordinates, law.mixture))
        design = whiten(law.scatter_trend.covariates(rows))

    def at(point):
        return shape.estimate(point[: shape.size], law.log_odds, point[shape.size :])

    def evaluate(likelihood, point):
        return likelihood.evaluate(at(point))[:2]

    point = np.append(law.theta, np.zeros(4 * tilted))
    point, moves = point + rng.normal(0, 0.05, len(point)), 1e-5 * np.eye(len(point))
    with_prior = contrasted(law, SOFT, rows, 1, True, design).likelihood
    slopes = [
        evaluate(with_prior, point + h)[0] - evaluate(with_prior, point - h)[0] for h in moves
    ]
    free = (np.arange(len(point)) != shape.line_end - 1) | (not tilted)  # a tilt holds the scatter
    assert evaluate(with_prior, point)[1] * free == pytest.approx(np.divide(slopes, 2e-5), abs=2e-3)

    plain, stretch = contrasted(law, SOFT, rows, np.inf, True, design).likelihood, 1 + 0 * point
    stretch[shape.sds], gradient = 2 * point[shape.sds], evaluate(plain, point)[1]
    information, scores, _ = plain.information(at(point))
    assert scores.sum(axis=0) * stretch == pytest.approx(gradient, abs=1e-6)
    bends = np.array([evaluate(plain, point - h)[1] - evaluate(plain, point + h)[1] for h in moves])
    expected = (bends / 2e-5 / np.outer(stretch, stretch))[: shape.size, : shape.size]
    # A variance's own curvature has a floor, and that of the odds holds at the summit alone.
    off = ~np.diag(np.isin(np.arange(shape.size), [0, *shape.sds]))
    off &= np.outer(free, free)[: shape.size, : shape.size]
    assert information[off] == pytest.approx(expected[off], abs=0.1 if incomplete else 0.01)


@pytest.mark.parametrize("incomplete", [False, True])
def test_the_scores_have_mean_zero_at_the_truth(law, rng, incomplete):
    rows = seen_rows(law, rng, 8000)
    rows = with_open_cells(rows, rng) if incomplete else rows
    likelihood, stands_for = contrasted(law, SOFT, rows, rows.size, False)
    scores = likelihood.information(law.estimate)[1]
    assert np.abs(stats.ttest_1samp(scores, 0).statistic).max() < 3.5
    assert stands_for.sum() == pytest.approx(8000, rel=0.05)
