"""A latent mixture seen through noise, beside the background of outliers."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ... import _core
from ..._data.coordinates import Coordinates
from ..._data.rows import Rows
from ..._measurement.measurement import PAIRED, Measurement, with_bars_times
from ..._measurement.nodes import Nodes
from ..._measurement.sites import gaussian_part, native_sites
from ..._resistant.background import (
    HOLLOW,
    MOST_OUTLIERS,
    near_cells,
    without_chance_shares,
    without_near_rings,
)
from ..._typing import Floats, Ints
from .bar_lines import LEAST_VARIANCE, BarLines, NativeNoise
from .outliers import placed
from .parameters import Mixture, Parametrisation
from .scatter_trend import ScatterTrend

# Gaussians that stand for a noise law, a column and in all: in a search, a fit, and a posterior.
ROUGH, ACCURATE, FINE = (4, 16), (8, 64), (64, 576)
NO_BACKGROUND = np.array([-1e300])
# In z. Where columns are mixed, a larger error bar would round the others away.
_LARGEST_MIXED_BAR, _LARGEST_BAR = 1e6, 1e20


@dataclass(frozen=True)
class NoisyMixture:
    coordinates: Coordinates
    mixture: Mixture
    # (d,): the variances in z, before noise, that the background's rings are scaled to. A
    # regression has rings in its residual alone, since a far x on the line is no outlier.
    spreads: Floats
    log_odds: Floats = field(default_factory=NO_BACKGROUND.copy)  # of the background's cells
    bars: BarLines | None = None
    scatter_trend: ScatterTrend | None = None  # with one, θ's scatter must be held fixed
    judge: "NoisyMixture | None" = None  # the same law with its background, in coordinates for that

    @cached_property
    def parametrisation(self) -> Parametrisation:
        r = 0 if self.bars is None else self.bars.design.basis.shape[1]
        return replace(self.mixture.parametrisation, r=r)

    @cached_property
    def theta(self) -> Floats:
        theta = self.parametrisation.pack(self.mixture)
        if self.bars is not None:
            theta[self.parametrisation.trend] = self.bars.theta
        return theta

    @property
    def has_background(self) -> bool:
        return bool(self.log_odds[0] > NO_BACKGROUND[0])

    @property
    def estimate(self) -> _core.fit.MixtureEstimate:
        return self.parametrisation.estimate(self.theta, self.log_odds)

    def at(self, estimate: _core.fit.MixtureEstimate) -> "NoisyMixture":
        parametrisation = replace(self.parametrisation, n_components=estimate.n_components)
        theta = estimate.theta
        bars = self.bars and self.bars._replace(theta=theta[parametrisation.trend])
        return replace(
            self,
            mixture=parametrisation.unpack(theta).without_strays(),
            log_odds=estimate.log_odds,
            bars=bars,
        )

    def transformed(self, matrix: Floats) -> "NoisyMixture":
        """In the coordinates `matrix` @ z, for a lower triangular matrix."""
        coordinates, mixture = self.coordinates.then(matrix), self.mixture.transformed(matrix)
        spreads = self.spreads * np.diag(matrix) ** 2
        return NoisyMixture(coordinates, mixture, spreads, self.log_odds, None, self.scatter_trend)

    def recentred(self, rows: Rows) -> "NoisyMixture":
        """With the coordinates, and so the background, centred on a line or a single Gaussian."""
        mixture, (m, d) = self.mixture, (self.parametrisation.m, self.parametrisation.d)
        if m == d and len(mixture.weights) > 1:
            return self
        old, matrix, offset = self.coordinates, np.eye(d), np.zeros(d)
        if m < d:
            matrix[m, :m], offset[m] = -mixture.line[1:-1], mixture.line[0]
            matrix[m] /= np.sqrt(mixture.line[-1] + old.then(matrix).typical_noise(rows)[m])
        else:
            offset, seen = (
                mixture.means[0],
                mixture.covariances[0] + np.diag(old.typical_noise(rows)),
            )
            matrix = np.tril(
                np.linalg.inv(np.linalg.cholesky(seen + 1e-13 * np.diag(np.diag(seen))))
            )
        moved = replace(
            old,
            origin=old.origin + old.inverse @ offset,
            shift=old.shift + old.inverse @ mixture.shift,
        )
        mixture = replace(mixture.translated(-offset), shift=0 * mixture.shift).transformed(matrix)
        spreads = (
            np.append(self.spreads[:m], mixture.line[-1])
            if m < d
            else np.diag(mixture.covariances[0])
        )
        return NoisyMixture(
            moved.then(matrix), mixture, spreads, self.log_odds, None, self.scatter_trend
        )

    def through_origin(self) -> "NoisyMixture":
        """With a line of no intercept, in coordinates where θ's own intercept is that one."""
        old, mixture = self.coordinates, self.mixture
        u = old.centre @ old.basis
        mixture = mixture.translated(old.map @ (old.origin - old.shift @ u) - mixture.shift @ u)
        line = np.concatenate([[0], mixture.line[1:-1], [mixture.line[-1] + mixture.line[0] ** 2]])
        coordinates = replace(old, origin=0 * old.origin, centre=0 * old.centre)
        return replace(self, coordinates=coordinates, mixture=replace(mixture, line=line))

    def with_scatter(self, variance: float) -> "NoisyMixture":
        """Given in z."""
        mixture = replace(self.mixture, line=np.append(self.mixture.line[:-1], variance))
        return replace(self, mixture=mixture)

    def excess_scatter(self, rows: Rows) -> Floats | None:
        """(n,): what each row's scatter adds to θ's, as a variance in z."""
        if self.scatter_trend is None:
            return None
        return np.asarray(self.mixture.line[-1] * (self.scatter_trend(rows) - 1))

    def draw_without_trend(self, covariates: Floats, rng: np.random.Generator) -> Floats:
        """A true value for each row of exact covariates, with no scatter if that varies."""
        mixture = self.mixture if self.scatter_trend is None else self.with_scatter(0).mixture
        u = self.coordinates.whitened(covariates)
        return self.coordinates.restore(mixture.draw(len(u), rng) + u @ mixture.shift.T, u)

    def with_trend_scatter(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Adds the scatter that `draw_without_trend` left out."""
        if self.scatter_trend is None:
            return rows
        values, sds = rows.values.copy(), np.sqrt(self.mixture.line[-1] * self.scatter_trend(rows))
        values[:, -1] += rng.normal(0, sds) * self.coordinates.inverse[-1, -1]
        return replace(rows, values=values)

    def row_spreads(self, rows: Rows) -> Floats:
        """(n or 1, d): `spreads`, with the floor and each row's own scatter."""
        spreads = (self.spreads + self.coordinates.floor)[None]
        if self.scatter_trend is not None:
            spreads = np.tile(spreads, (len(rows), 1))
            spreads[:, -1] = self.coordinates.floor[-1] + self.spreads[-1] * self.scatter_trend(
                rows
            )
        return spreads

    def nodes(
        self, rows: Rows, fineness: tuple[int, int], measurement: Measurement = PAIRED
    ) -> Nodes:
        resolution = self.spreads
        if measurement.pool is not None:
            within = np.einsum("k,kjj->j", self.mixture.weights, self.mixture.joint()[1])
            resolution = within + 0.1 * self.coordinates.typical_noise(rows)
            resolution = 1 / (1 / resolution @ self.coordinates.map**2)
        return measurement.nodes(rows.noise, len(self.spreads), *fineness, resolution)

    def background(self, rows: Rows, z: Floats | None = None) -> tuple[Ints, Floats]:
        """Each row's cell, and its log density there. `z` saves standardising the rows again."""
        z = self.coordinates.apply(gaussian_part(rows).recentred()).values if z is None else z
        cells, log_density = placed(
            self.coordinates, rows, z, self.row_spreads(rows), bool(self.mixture.line.size)
        )
        if self.scatter_trend is not None:  # whose form is rough, so that the near rows are its own
            log_density += np.log(HOLLOW) * (cells > 0) * (cells <= near_cells(1))
        return cells, log_density

    def native(
        self,
        rows: Rows,
        nodes: Nodes,
        *,
        robust: bool,
        pooled: bool = False,
        floor: Floats | None = None,
        sites: tuple[Floats, Floats, Floats] | None = None,
        projection: Floats | None = None,
    ) -> _core.fit.MixtureLikelihood:
        """Without `robust` there is no background. `pooled` nodes hold the error bars."""
        coordinates, (n, d) = self.coordinates, rows.values.shape
        to_z, noise, roots = coordinates.map, np.zeros((1, d)), None
        if rows.noise is not None and not pooled:
            limit = _LARGEST_MIXED_BAR if np.count_nonzero(to_z) > d else _LARGEST_BAR
            largest, sds = limit / np.abs(to_z).max(axis=0), rows.noise.bars.sds
            if sds.max() > largest.min():
                rows = with_bars_times(rows, largest / np.maximum(sds, largest))
        plain = gaussian_part(rows)
        if rows.noise is not None:
            bars = (plain.noise or rows.noise).bars
            noise = (
                np.ones((1, d, d)) if pooled else bars.values if bars.correlated else bars.values**2
            )
            if nodes.biases.any():
                roots, nodes = bars.roots, replace(nodes, biases=nodes.biases - rows.noise.middles)
        inside = coordinates.apply(plain.recentred())
        values, floor = inside.values, coordinates.floor if floor is None else floor
        cells, log_background = (
            self.background(rows, values)
            if robust
            else (np.zeros(n, np.intp), np.full(n, NO_BACKGROUND[0]))
        )
        sites = sites or (native_sites(rows, coordinates) if rows.marks else None)
        errors = NativeNoise(noise, roots, nodes, to_z, sites)
        if self.bars is not None:
            if self.bars.bulk_only:
                errors = errors.extended(
                    self.bars.doubts(values[:, : self.parametrisation.m], rows)
                )
            values = np.hstack([values, self.bars.features(rows)])
            floor = np.append(floor, np.full(values.shape[1] - d, LEAST_VARIANCE))
        return _core.fit.MixtureLikelihood(
            values,
            inside.covariates,
            rows.weights,
            errors.variances,
            errors.roots,
            errors.nodes.native(),
            errors.to_z,
            floor,
            cells,
            log_background,
            self.excess_scatter(rows),
            errors.sites,
            projection,
        )

    def native_marginal(self, rows: Rows, columns: Ints) -> _core.fit.MixtureLikelihood:
        """For rows that hold only these columns. It takes the whole mixture's estimates."""
        whole = self.coordinates
        loadings = whole.inverse[columns]
        scales = np.linalg.norm(loadings, axis=1)
        coordinates = replace(
            whole,
            origin=whole.origin[columns],
            map=np.diag(1 / scales),
            shift=whole.shift[columns],
            resolution=np.sqrt(loadings**2 @ whole.floor),
        )
        part = NoisyMixture(coordinates, self.mixture, np.ones(len(columns)))
        return part.native(
            rows, part.nodes(rows, ACCURATE), robust=False, projection=loadings / scales[:, None]
        )

    @cached_property
    def paired(self) -> "NoisyMixture":
        """Without what the error bars say about the true values."""
        return self if self.bars is None else replace(self, bars=None)

    def outlier_scores(self, rows: Rows, nodes: Nodes | None = None) -> Floats:
        """Each row's posterior probability of the background."""
        law, nodes = self.judge or self.paired, nodes or self.nodes(rows, ACCURATE)
        return law.native(rows, nodes, robust=True).posterior(law.estimate, False)[1]

    def settled_odds(self, rows: Rows, log_odds: Floats, scores: Floats) -> Floats:
        """The background's odds, less those that are chance, given these rows' outlier scores."""
        suspects = np.flatnonzero(scores > 0.01)
        taken = rows.take(suspects)
        cells, weights = self.background(taken)[0], taken.weights / rows.row_weight
        return without_chance_shares(log_odds, cells, scores[suspects], weights, rows.size)

    def with_background(self, rows: Rows, trend: bool = False) -> "NoisyMixture":
        """With the background's shares fitted to equally weighted rows.

        A `trend` skews the paired rows' own tails, so the rings that are in those then stay empty.
        """
        law = replace(self.paired.recentred(rows), log_odds=np.array([-np.log(100)]))
        likelihood, everything = (
            law.native(rows, law.nodes(rows, ACCURATE), robust=True),
            np.arange(len(law.theta)),
        )
        found = likelihood.climb(
            law.estimate, MOST_OUTLIERS, rows.row_weight, 50, 0.01, everything, None
        )
        scores = likelihood.posterior(found.at, False)[1]
        law = replace(law, log_odds=law.settled_odds(rows, found.at.log_odds, scores))
        return law.with_far_rings_only(len(rows)) if trend else law

    def with_far_rings_only(self, n: int) -> "NoisyMixture":
        rings = 1 if self.mixture.line.size else len(self.spreads)
        return replace(self, log_odds=without_near_rings(self.log_odds, rings, n))

    def prior(self, rows: Rows) -> tuple[Floats, Floats]:
        """The mean true values that the exact covariates predict, and the variances about them."""
        coordinates, (mean, covariance) = self.coordinates, self.mixture.moments()
        u, inverse = coordinates.whitened(rows.covariates), coordinates.inverse
        variances = np.einsum(
            "ij,jk,ik->i", inverse, covariance + np.diag(coordinates.floor), inverse
        )
        return coordinates.restore(mean + u @ self.mixture.shift.T, u), variances

    def moments(
        self, rows: Rows, fineness: tuple[int, int] = ROUGH, floor: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The posterior means and variances of the true values, for rows that are inliers."""
        law, coordinates = self.paired, self.coordinates
        likelihood = law.native(rows, law.nodes(rows, fineness), robust=False, floor=floor)
        means, variances = likelihood.moments(law.estimate, coordinates.inverse)
        return means + self.true_offsets(rows), variances

    def true_offsets(self, rows: Rows) -> Floats:
        """(n or 1, d): the true values at which z, less the exact covariates' shift, is zero."""
        coordinates = self.coordinates
        if not rows.covariates.size:
            return coordinates.origin[None]
        effects = coordinates.shift + coordinates.inverse @ self.mixture.shift
        return np.asarray(coordinates.origin + coordinates.whitened(rows.covariates) @ effects.T)

    def impute(self, rows: Rows, rng: np.random.Generator, blind: bool = False) -> Floats:
        """A draw of each true value given its error bars and, unless `blind`, its measurement.

        A draw t of the row's component is moved by Σ (Σ + N)⁻¹ times what it misses the row by.
        """
        assert rows.noise is not None
        coordinates, parametrisation, (n, d) = (
            self.coordinates,
            self.parametrisation,
            rows.values.shape,
        )
        inside, (means, factors) = coordinates.apply(rows.recentred()), self.estimate.components()
        values, first = inside.values, d if blind else 0
        if self.bars is not None:
            values = np.hstack([values, self.bars.features(rows)])
        size = values.shape[1]
        shifts = (
            inside.covariates
            @ self.theta[parametrisation.size - size * parametrisation.q :].reshape(size, -1).T
        )
        to_z = coordinates.map * rows.noise.sizes
        noise = np.tile(
            np.diag(np.append(coordinates.floor, [LEAST_VARIANCE] * (size - d))), (n, 1, 1)
        )
        noise[:, :d, :d] += (1 + 1e-12) * to_z @ rows.noise.bars.covariances @ to_z.T
        if self.bars is not None:
            np.einsum("njj->nj", noise)[:, d:] += self.bars.doubts(
                values[:, : parametrisation.m], rows
            )
        noise, seen = noise[:, first:, first:], (values - shifts)[:, first:]
        covariances = factors @ factors.transpose(0, 2, 1)

        odds = np.log(self.mixture.weights) + rng.gumbel(size=(n, len(means)))
        for k, (mean, covariance) in enumerate(
            zip(means[:, first:], covariances[:, first:, first:], strict=True)
        ):
            total, gap = covariance + noise, (seen - mean)[:, :, None]
            odds[:, k] -= (
                np.linalg.slogdet(total)[1] + (gap * np.linalg.solve(total, gap)).sum(axis=(1, 2))
            ) / 2
        labels = odds.argmax(axis=1)
        draws = means[labels] + (factors[labels] @ rng.normal(size=(n, size, 1)))[..., 0]
        variances, axes = np.linalg.eigh(noise)
        errors = axes @ (np.sqrt(np.abs(variances)) * rng.normal(size=variances.shape))[..., None]
        gains = covariances[labels][:, :, first:]
        misses = (seen - draws[:, first:])[..., None] - errors
        draws += (gains @ np.linalg.solve(gains[:, first:] + noise, misses))[..., 0] + shifts
        return coordinates.restore(draws[:, :d], inside.covariates)
