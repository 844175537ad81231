"""The likelihood of a law on the line, for exact rows and through noise, limits and selection."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..._data.coordinates import FAR, clip_far
from ..._data.dataset import Dataset, RowMean
from ..._data.rows import PILOT_ROWS, Rows
from ..._engine.losses import LikelihoodLoss
from ..._engine.pseudo_rows import is_incomplete
from ..._measurement.selection import Selection
from ..._resistant.background import background_cells, fit_log_odds, score_cells, without_near_rings
from ..._typing import Floats, Ints
from ...models._sites import Resolution
from ...models._univariate import IMPOSSIBLE
from .nodes import NodeLaw
from .readings import BLUR, SD, SIDE, SKEW, VALUE, NoisyLaw, needs_nodes, readings_of
from .selection import Staircase
from .start import centred
from .trend import Trend, bars_matter, fit_trend

_NOISE_NODES = 8
_TREND_ROWS = 10 * PILOT_ROWS
# Nodes that are this times n^(−¼) apart blur a law by under a tenth of its scale's standard error.
_FINEST = 0.3
_TINY = 1e-200
_LEAST_SEEN = 1e-7  # the nodes leave out about this share of a law
# From θ to each row's log density over the background's in its cell, and its score, (n, p).
Terms = Callable[[Floats], tuple[Floats, Floats]]


def _logarithm(probabilities: Floats, least: float = _TINY) -> tuple[Floats, Floats]:
    """With its gradient, from (n, 1 + p)."""
    values = np.maximum(probabilities[:, :1], least)
    return np.log(values[:, 0]), clip_far(probabilities[:, 1:] * ((values > least) / values))


@dataclass(frozen=True)
class LawLikelihood:
    at: NodeLaw  # its kernel plays no part
    size: float  # the number of observations
    selection: Selection | None = None
    trend: Trend | None = None

    @cached_property
    def _spread(self) -> float:
        return max(
            self.at.model._spread(self.at.pilot), 1e-3 * float(self.at.subset.typical_errors[0])
        )

    @cached_property
    def law(self) -> NodeLaw:
        """With nodes that are fine enough for the smallest error bar."""
        rows, width = self.at.subset, BLUR * self._spread
        if rows.noise is None and not self.at.model._discrete:
            return self.at
        readings = readings_of(rows)
        readings = readings[needs_nodes(readings)]
        if rows.noise is not None:
            narrow = readings[:, SD] * np.maximum(1 - np.abs(readings[:, SKEW]), 0.25)
            width += narrow.min(initial=FAR) * (rows.noise.gaussian or 0.3 * rows.noise.sizes[0])
        resolution = Resolution(0.5, width, _FINEST * self.size**-0.25)
        atoms = self.trend is not None or bool(readings[:, SKEW].any())
        return replace(self.at, space="raw", resolution=resolution, atoms=atoms)

    @cached_property
    def _noisy(self) -> NoisyLaw:
        resolution = np.array([0.1 * self._spread**2])
        nodes = self.at.measurement.nodes(
            self.at.subset.noise, 1, _NOISE_NODES, _NOISE_NODES, resolution
        )
        if self.trend is not None:
            weights, scales = self.trend.scales()
            nodes = nodes.times(weights, scales.reshape(-1, 1, 1))
        noise = np.column_stack([nodes.weights, nodes.biases, np.sqrt(nodes.scales[:, 0])])
        return NoisyLaw(self.law, noise, self.trend, self._spread)

    @cached_property
    def _staircase(self) -> Staircase:
        assert self.selection is not None
        return Staircase.tabulate(self.selection, self.at.model, self.at.pilot, self.at.subset)

    def _exact_terms(self, x: Floats) -> tuple[Ints, Terms]:
        """The background is in the pilot's normal scores."""
        model, pilot = self.law.model, self.law.pilot
        z = model._data_scores(pilot, x, nearest=True)
        for name, side in model._edges.items():
            z[side * (x - pilot[name]) > 0] = IMPOSSIBLE
        cells, log_background = score_cells(z)
        # No probability can be told from zero beyond a score of 8.
        beyond = np.abs(z) > 8
        x = np.where(beyond, model._inverse_cdf(pilot, np.zeros(1)), x)
        offsets = np.where(beyond, FAR, log_background + model._log_density(pilot, x))
        # Differences over a part of a standard error also smooth a kink in the density.
        step = min(0.3 / np.sqrt(self.size), 0.03)

        def terms(theta: Floats) -> tuple[Floats, Floats]:
            logs, p = model._log_density(self._noisy.params_around(theta, step), x), len(theta)
            logs = np.broadcast_to(logs, (1 + 2 * p, len(x)))
            return logs[0] - offsets, (logs[1 : 1 + p] - logs[1 + p :]).T / (2 * step)

        return cells, terms

    def _noisy_terms(self, rows: Rows, readings: Floats, sds: Floats) -> tuple[Ints, Terms]:
        """The background is in each row's distance from the pilot, with these sds of noise."""
        low, high = self.law.model._quantile(self.law.pilot, np.array([-2.0, 2.0]))
        unit, densities = max(float(high - low) / 4, self._spread), self._noisy(readings)
        z = clip_far((centred(rows)[:, None] - (low + high) / 2) / unit)
        cells, log_background = background_cells(z, 1 + clip_far(sds[:, None] / unit) ** 2)

        def terms(theta: Floats) -> tuple[Floats, Floats]:
            logs, scores = _logarithm(densities(theta) * unit)
            return logs - log_background, scores

        return cells, terms

    def _readings(self, rows: Rows) -> Floats:
        readings = readings_of(rows)
        if self.trend is not None:
            readings[:, SD] = self.trend.bars(
                readings[:, VALUE], readings[:, SD], readings[:, SIDE] != 0
            )
        elif self.law.measurement.pool is not None:  # the noise's nodes hold the bars
            readings[:, SD] = needs_nodes(readings)
        return readings

    def _measured_terms(self, rows: Rows, readings: Floats) -> tuple[Ints, Terms]:
        if rows.noise is None:
            return self._exact_terms(readings[:, VALUE])
        sds = rows.noise.bars.sds[:, 0]
        if self.trend is not None:
            sds = readings[:, SD] * self._noisy.typical_factor
        return self._noisy_terms(rows, readings, np.broadcast_to(sds * rows.noise.sizes, len(rows)))

    def terms(self, rows: Rows) -> tuple[Ints, Terms]:
        """Each row's cell of the background, and its terms."""
        readings = self._readings(rows)
        limits, measured = np.flatnonzero(readings[:, SIDE]), np.flatnonzero(readings[:, SIDE] == 0)
        if not limits.size and self.selection is None:
            return self._measured_terms(rows, readings)

        cells, offsets = np.zeros(len(rows), dtype=np.intp), np.zeros(len(rows))
        if measured.size:
            whole = rows.take(measured)
            cells[measured], densities = self._measured_terms(whole, readings[measured])
        tails, selected = self._noisy(readings[limits]), None
        if self.selection is not None:
            selected = self._staircase(self._noisy, readings)
            if measured.size:
                offsets[measured] = np.log(self.selection(whole) + _TINY)

        def probabilities(theta: Floats) -> tuple[Floats, Floats | None]:
            own = tails(theta) if limits.size else np.empty((0, 1 + len(theta)))
            return (own, None) if selected is None else selected(theta, own)

        # A limit is judged as the most ordinary value that it allows would be.
        at_pilot = np.clip(probabilities(self.law.start)[0][:, 0], _TINY, 1)
        z = -readings[limits, SIDE] * special.ndtri(np.minimum(at_pilot, 0.5))
        cells[limits], log_background = score_cells(z)
        offsets[limits] = -log_background - np.log(at_pilot)

        def terms(theta: Floats) -> tuple[Floats, Floats]:
            logs, scores = np.empty(len(rows)), np.empty((len(rows), len(theta)))
            if measured.size:
                logs[measured], scores[measured] = densities(theta)
            own, seen = probabilities(theta)
            logs[limits], scores[limits] = _logarithm(own)
            if seen is not None:
                log_seen, slopes = _logarithm(seen, _LEAST_SEEN)
                logs, scores = logs - log_seen, scores - slopes
            return logs + offsets, scores

        return cells, terms

    def chances(self, rows: Rows) -> Callable[[Floats], Floats]:
        """From θ to each row's plain density or probability, given that it was seen."""
        readings = self._readings(rows)
        probabilities, limits = self._noisy(readings), readings[:, SIDE] != 0
        # An exact count has the density of an atom that is blurred.
        factors = np.where(
            limits | (readings[:, SD] > 0), 1, np.sqrt(2 * np.pi) * BLUR * self._spread
        )
        if self.selection is None:
            return lambda theta: factors * probabilities(theta)[:, 0]
        selected = self._staircase(self._noisy, readings)
        factors[~limits] *= self.selection(rows.take(np.flatnonzero(~limits)))

        def chances(theta: Floats) -> Floats:
            own = probabilities(theta)
            own[limits], seen = selected(theta, own[limits])
            return np.asarray(
                factors * np.maximum(own[:, 0], 0) / np.maximum(seen[:, 0], _LEAST_SEEN)
            )

        return chances

    def with_trend(self, sample: Rows, most_outliers: float) -> "LawLikelihood":
        """With the trend of the error bars fitted at the pilot, if they have one."""
        rows, at = sample.evenly_weighted(_TREND_ROWS), self.at
        assert rows.noise is not None
        readings = readings_of(rows)
        if not needs_nodes(readings).all():  # a limit hides a bar as well as a value
            return self
        cells, terms = self.terms(rows)
        log_ratios, scores = terms(self.law.start)
        log_odds = fit_log_odds(cells, -log_ratios, rows, max(most_outliers, 1e-100))
        inlier = special.expit(log_ratios - log_odds[cells])
        sds = readings[:, SD] * rows.noise.sizes[0]
        if self.trend is None:
            noisy = sds > 0
            scores = (inlier[:, None] * scores)[noisy]
            incomplete = is_incomplete(rows, self.selection)
            if not bars_matter(scores, sds[noisy], self._spread, self.size, incomplete):
                return self
        seen = centred(rows), sds, readings[:, SIDE], inlier > 0.5
        trend = fit_trend(at.model, at.pilot, self._spread, *seen)
        return replace(self, trend=trend)

    def loss(self, data: Dataset, most_outliers: float, near: bool = True) -> LikelihoodLoss:
        """The background's shares are fitted at the pilot, which outliers have not widened.

        Without `near`, the rings that hold the law's own tails get none.
        """
        sample, start, sds = data.sample, self.law.start, self.law.sds
        cells, on_sample = self.terms(sample)
        log_odds = fit_log_odds(cells, -on_sample(start)[0], sample, max(most_outliers, 1e-100))
        if not near:
            log_odds = np.minimum(log_odds, without_near_rings(log_odds, 1, round(sample.size)))

        def weighted(terms: Terms, cells: Ints, theta: Floats) -> Floats:
            """(n, p + 2): each row's log likelihood, score and probability of being an outlier."""
            with np.errstate(all="ignore"):  # a line search may stray
                log_ratios, scores = terms(theta)
                log_ratios -= log_odds[cells]
                inlier = special.expit(log_ratios)
                scores[~np.isfinite(scores)] = 0  # where the law has left its nodes, and all rows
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
