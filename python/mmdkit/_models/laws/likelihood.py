"""The likelihood of a law on the line, for exact rows and through noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ... import _core
from ..._data.coordinates import FAR, clip_far
from ..._data.dataset import Dataset, RowMean
from ..._data.rows import Rows
from ..._engine.losses import LikelihoodLoss
from ..._measurement.nodes import Nodes
from ..._resistant.background import background_cells, fit_log_odds, score_cells
from ..._typing import Floats, Ints
from ...kernels import Gaussian
from ...models._base import Params
from ...models._univariate import IMPOSSIBLE
from .nodes import NodeLaw

_BLUR = 1e-6  # in the law's spread: what an error bar of zero is taken as
_NOISE_NODES = 8
# From θ to each row's log density over the background's in its cell, and its score, (n, p).
Terms = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class LawLikelihood:
    at: NodeLaw  # its kernel plays no part
    size: float  # the number of observations

    @cached_property
    def _spread(self) -> float:
        return max(
            self.at.model._spread(self.at.pilot), 1e-3 * float(self.at.subset.typical_errors[0])
        )

    @cached_property
    def _noise(self) -> Nodes:
        resolution = np.array([0.1 * self._spread**2])
        return self.at.measurement.nodes(
            self.at.subset.noise, 1, _NOISE_NODES, _NOISE_NODES, resolution
        )

    @cached_property
    def law(self) -> NodeLaw:
        """With nodes that are fine enough for the smallest error bar."""
        rows, width = self.at.subset, _BLUR * self._spread
        if rows.noise is None:
            return self.at
        if not rows.noise.gaussian:
            width += 0.3 * rows.noise.bars.sds.min() * rows.noise.sizes[0]
        return replace(self.at, kernel=Gaussian(width))

    def _params(self, theta: Floats) -> Params:
        phi = theta.copy()
        phi[self.law.sds] **= 2
        return self.law.quantities.describe(phi) | self.law.model._fixed

    def _exact_terms(self, rows: Rows) -> tuple[Ints, Terms]:
        """The background is in the pilot's normal scores."""
        model, pilot, x = self.law.model, self.law.pilot, rows.values[:, 0]
        z = model._data_scores(pilot, x, nearest=True)
        for name, side in model._edges.items():
            z[side * (x - pilot[name]) > 0] = IMPOSSIBLE
        cells, log_background = score_cells(z)
        # No probability can be told from zero beyond a score of 8.
        beyond = np.abs(z) > 8
        x = np.where(beyond, model._quantile(pilot, np.zeros(1)), x)
        offsets = np.where(beyond, FAR, log_background + model._log_density(pilot, x))
        # Differences over a part of a standard error also smooth a kink in the density.
        step = min(0.3 / np.sqrt(self.size), 0.03)

        def terms(theta: Floats) -> tuple[Floats, Floats]:
            def at(point: Floats) -> Floats:
                return np.asarray(model._log_density(self._params(point), x))

            moves = step * np.eye(len(theta))
            scores = [(at(theta + move) - at(theta - move)) / (2 * step) for move in moves]
            return at(theta) - offsets, np.reshape(scores, (len(theta), len(x))).T

        return cells, terms

    def _noisy_terms(self, rows: Rows) -> tuple[Ints, Terms]:
        """A row's density is E k(Y, x) under a kernel of no width, over its noise's nodes."""
        assert rows.noise is not None
        law, nodes, n = self.law, self._noise, len(rows)
        sds = np.broadcast_to(rows.noise.bars.sds, (n, 1))
        bars = np.ones((n, 1)) if law.measurement.pool is not None else sds
        values = law.place(rows.values - bars * nodes.biases[:, 0]).ravel()
        errors, ones = (bars * np.sqrt(nodes.scales[:, 0, 0])).ravel(), np.ones(n * len(nodes))
        blur = np.array([[(2 * np.pi) ** -0.5, (_BLUR * self._spread) ** 2, 1]])
        objective = _core.models.LawObjective(
            law.native, values, ones, blur, blur[:0], errors, ones[:1], ones
        )

        low, high = law.model._quantile(law.pilot, np.array([-2.0, 2.0]))
        unit = max(float(high - low) / 4, self._spread)
        z = clip_far((rows.recentred().values - (low + high) / 2) / unit)
        cells, log_background = background_cells(
            z, 1 + clip_far(sds * rows.noise.sizes / unit) ** 2
        )

        def terms(theta: Floats) -> tuple[Floats, Floats]:
            sums = nodes.weights @ objective.row_terms(theta)[:, 1].reshape(n, len(nodes), -1)
            density = np.maximum(sums[:, 0], 1e-200 / unit)
            return np.log(density * unit) - log_background, sums[:, 1:] / density[:, None]

        return cells, terms

    def terms(self, rows: Rows) -> tuple[Ints, Terms]:
        """Each row's cell of the background, and its terms."""
        if rows.noise is None:
            return self._exact_terms(rows)
        return self._noisy_terms(self.law.measurement.paired(rows))

    def loss(self, data: Dataset, most_outliers: float) -> LikelihoodLoss:
        """The background's shares are fitted at the pilot, which outliers have not widened."""
        sample, start, sds = data.sample, self.law.start, self.law.sds
        cells, on_sample = self.terms(sample)
        log_odds = fit_log_odds(cells, -on_sample(start)[0], sample, max(most_outliers, 1e-100))

        def weighted(terms: Terms, cells: Ints, theta: Floats) -> Floats:
            """(n, p + 2): each row's log likelihood, score and probability of being an outlier."""
            with np.errstate(all="ignore"):  # a line search may stray
                log_ratios, scores = terms(theta)
                log_ratios -= log_odds[cells]
                inlier = special.expit(log_ratios)
                return np.column_stack(
                    [np.logaddexp(log_ratios, 0), inlier[:, None] * scores, 1 - inlier]
                )

        def row_mean(rows: Rows, cells: Ints, terms: Terms) -> tuple[RowMean, float]:
            total = float(rows.weights.sum())
            return lambda theta: rows.weights @ weighted(terms, cells, theta) / total, total

        def information(theta: Floats) -> tuple[Floats, Floats]:
            shares, phi = sample.weights / sample.weights.sum(), theta.copy()
            phi[sds] **= 2

            def scores(at: Floats) -> Floats:
                at = at.copy()
                at[sds] = np.sqrt(at[sds])
                found = weighted(on_sample, cells, at)[:, 1:-1]
                found[:, sds] /= 2 * at[sds]
                return found

            # A long step, so that the curvature of a kink rests on enough rows.
            steps = min(sample.size ** (-1 / 3), 0.1) * np.eye(len(phi))
            lower = phi - steps
            lower[:, sds] = np.maximum(lower[:, sds], phi[sds] / 2)
            pairs = zip(phi + steps, lower, strict=True)
            hessian = np.array([shares @ (scores(b) - scores(a)) / (a - b).sum() for a, b in pairs])
            return (hessian + hessian.T) / 2, sample.score_covariance(scores(phi))

        return LikelihoodLoss(
            sample=sample,
            start=start,
            units=np.ones_like(start),
            sds=sds,
            on_sample=row_mean(sample, cells, on_sample)[0],
            on_all=lambda: data.mean(lambda rows: row_mean(rows, *self.terms(rows))),
            information=information,
        )
