"""The likelihood of some rows under a curve, by the quadrature of cpp/curve/quadrature.hpp."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ... import _core
from ..._data.rows import Rows
from ..._input.marks import GAP, MEASURED, UPPER
from ..._resistant.background import background_cells, heavy_tailed
from ..._typing import Floats, Ints
from .law import CurveLaw
from .readings import Readings, read_rows
from .rules import rules, turns

_BATCH_POINTS = 2**15  # in one call of the curve, so that its temporaries stay in the cache
# A row's rule is fine enough if the next moves its log density and its normal score by less than
# this over √n. Even if all rows erred one way, an estimate would move by a part of its error.
_TOLERANCE, _LOOSEST = 0.3, 0.03
_PROBES = 200
_BEYOND = 7.0  # sds from every node, at which a row needs no finer rule
_HOLE = 4.0  # sds from every node, at which a row is as far as that, even between two modes
_BROAD_SHARE = 0.05  # of outliers whose x comes from a broad law, and not from the inliers'


class Description(NamedTuple):
    """Of each row, in standardised coordinates."""

    log_density: Floats  # of x and y
    log_x_density: Floats
    below: Floats  # given x: the probability of a lower y
    above: Floats
    expected: Floats  # given x: the mean of the true y
    residual: Floats  # from the likeliest node, in its sds
    sd: Floats
    means: Floats  # (n, m + 1): of the true values, given x and y
    variances: Floats

    @property
    def is_far(self) -> Floats:
        tail, distance = np.minimum(self.below, self.above), np.abs(self.residual)
        return np.asarray((tail < 1e-200) | ((distance > _HOLE) & (special.ndtr(-distance) < tail)))

    @property
    def normal_scores(self) -> Floats:
        """Φ⁻¹ of y's cdf given x: standard normal, however skewed the curve makes that law."""
        near = np.where(
            self.below < self.above, special.ndtri(self.below), -special.ndtri(self.above)
        )
        return np.where(self.is_far, self.residual, near)


class _Batch(NamedTuple):
    native: _core.curve.Quadrature
    rows: slice
    sizes: Ints  # each row's number of points


@dataclass(frozen=True)
class CurveLikelihood:
    """It holds for any θ of the law that it was made with, and is most accurate near that one."""

    rows: Rows
    readings: Readings
    shifters: Floats
    n_components: int
    levels: Ints  # (n,): each row's rule
    turns: Floats  # (n, m, m)

    @classmethod
    def of(cls, law: CurveLaw, rows: Rows, level: int = 0) -> Self:
        axes, (n, d) = law.axes, rows.values.shape
        readings = read_rows(rows, axes.coordinates, axes.y_scale, axes.y_floor, law.trends)
        levels = np.full(n, min(level, len(rules(d - 1)) - 1))
        found = cls(
            rows,
            readings,
            law.shifters(rows),
            law.n_components,
            levels,
            turns(np.zeros((n, d - 1))),
        )
        return found.turned(law)

    def turned(self, law: CurveLaw) -> Self:
        """With lines along the gradient of the curve at each row's likely true values."""
        if law.shape.m < 2:
            return self
        coarse = replace(self, levels=0 * self.levels, n_components=law.n_components)
        blind = replace(coarse, readings=self.readings._replace(kinds=0 * self.levels + GAP))
        X = self._table(law, blind.describe(law).means[:, :-1].T, slice(None), 1)
        gradients = law.z_slopes(X, law.values(X)).T - self.readings.gains[self.readings.first[:-1]]
        return replace(self, turns=turns(gradients))

    def probes(self, law: CurveLaw, inliers: Floats, found: Description | None = None) -> Floats:
        """X at some inliers' likely true values: as `found`, or as far as one Gaussian tells."""
        rows = np.flatnonzero(inliers >= min(0.5, inliers.max()))
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _PROBES)).astype(np.intp)]
        if found is not None:
            return self._table(law, found.means[rows, :-1].T, rows, 1)
        first, (mean, covariance) = self.readings.first[rows], law.mixture.moments()
        means, variances = mean + self.shifters[rows] @ law.mixture.shift.T, np.diag(covariance)
        trust = variances / (variances + np.einsum("ijj->ij", self.readings.noise[first]))
        z = means + np.sqrt(trust) * (self.readings.x[first] - means)
        return self._table(law, z.T, rows, 1)

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            rows=self.rows.take(rows),
            readings=self.readings.take(rows),
            shifters=self.shifters[rows],
            levels=self.levels[rows],
            turns=self.turns[rows],
        )

    def refined(
        self, law: CurveLaw, size: float = 1, least: Ints | int = 0
    ) -> tuple[Self, Description]:
        """With the coarsest rule that is accurate for each row, in a fit to `size` observations.

        So nodes are dense where they have to be: where the curve bends by more than y's error.
        No row gets less than its `least` level.
        """
        base = replace(self, levels=0 * self.levels + least, n_components=law.n_components).turned(
            law
        )
        found, levels = base.describe(law), base.levels.copy()
        tolerance, rows = (
            min(_TOLERANCE / np.sqrt(size), _LOOSEST) * law.shape.m,
            np.arange(len(levels)),
        )
        while (rows := rows[levels[rows] + 1 < len(rules(law.shape.m))]).size:
            finer = replace(base.take(rows), levels=levels[rows] + 1).describe(law)
            coarser = Description(*(part[rows] for part in found))
            errors = np.abs(finer.log_density - coarser.log_density)
            errors += np.abs(finer.below - coarser.below) * (base.readings.kinds[rows] != GAP)
            beyond = np.minimum(np.abs(finer.residual), np.abs(coarser.residual)) > _BEYOND
            beyond &= base.readings.kinds[rows] == MEASURED
            rough = (errors > tolerance) & ~beyond
            rows = rows[rough]
            levels[rows] += 1
            for part, new in zip(found, finer, strict=True):
                part[rows] = new[rough]
        return replace(base, levels=levels), found

    @cached_property
    def _batches(self) -> list[_Batch]:
        known = rules(self.turns.shape[1])
        sizes = np.array([rule.size for rule in known])[self.levels]
        sizes *= np.diff(self.readings.first) * self.n_components
        ends = np.flatnonzero(np.diff(np.cumsum(sizes) // _BATCH_POINTS, append=-1)) + 1
        batches = []
        for first, end in zip([0, *ends[:-1]], ends, strict=True):
            readings = self.readings.take(np.arange(first, end)) if len(ends) > 1 else self.readings
            at = slice(first, end)
            native = _core.curve.Quadrature(
                *readings, self.n_components, known, self.levels[at], self.turns[at]
            )
            batches.append(_Batch(native, at, sizes[at]))
        return batches

    def _table(self, law: CurveLaw, z: Floats, rows: slice | Ints, sizes: Ints | int) -> Floats:
        """X at the points z, (m, points), of which these rows have `sizes` each."""
        coordinates, covariates = law.axes.coordinates, self.rows.covariates[rows]
        moves = z * coordinates.inverse if len(z) == 1 else coordinates.inverse @ z
        if not covariates.size:
            return np.asarray((moves + coordinates.origin[:, None]).T)
        u = self.shifters[rows, : coordinates.shift.shape[1]]
        bases = law.axes.table(coordinates.origin + u @ coordinates.shift.T, covariates)
        X = np.repeat(bases.T, sizes, axis=1)
        X[law.axes.noisy] += moves
        return X.T

    def describe(self, law: CurveLaw) -> Description:
        parts = []
        for native, rows, sizes in self._batches:
            at = law.native(self.shifters[rows])
            parts.append(
                native.describe(at, law.values(self._table(law, native.place(at), rows, sizes)))
            )
        found = np.vstack(parts)
        return Description(*found.T[:7], *np.split(found[:, 7:], 2, axis=1))

    def _evaluated(self, law: CurveLaw) -> Iterator[tuple[_Batch, Floats, Floats, Floats]]:
        """Each batch with its points, and the curve's values and slopes there."""
        for batch in self._batches:
            points = batch.native.place(law.native(self.shifters[batch.rows]))
            X = self._table(law, points, batch.rows, batch.sizes)
            values = law.values(X)
            yield (
                batch,
                points,
                values,
                law.slopes(X, values),
            )

    def _scores(
        self, law: CurveLaw, batch: _Batch, values: Floats, slopes: Floats, background: Floats
    ) -> tuple[Floats, Floats, Floats]:
        shifters = self.shifters[batch.rows]
        found = batch.native.scores(law.native(shifters), values, slopes)
        total = np.logaddexp(found[:, 0], background[batch.rows])
        inliers = np.exp(found[:, 0] - total)
        found[inliers == 0] = 0
        return total, inliers, law.in_theta(found[:, 1:] * inliers[:, None], shifters)

    def scores(self, law: CurveLaw, background: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's log(p + exp(background)), its inlier probability, and its gradient in θ."""
        parts = [
            self._scores(law, batch, values, slopes, background)
            for batch, _, values, slopes in self._evaluated(law)
        ]
        total, inliers, scores = map(np.concatenate, zip(*parts, strict=True))
        return total, inliers, scores

    def gradient_changes(self, law: CurveLaw, background: Floats, moves: Floats) -> Floats:
        """How the weighted sum of the scores changes with each of some small `moves` in θ.

        The curve is taken as linear at each point, as in Gauss–Newton. The terms that this drops
        have mean zero, and at a kink they are nothing but noise.
        """
        changes, laws = np.zeros_like(moves), [law.at(law.theta + move) for move in moves]
        P = law.n_params
        for batch, points, values, slopes in self._evaluated(law):
            weights, shifters = self.rows.weights[batch.rows], self.shifters[batch.rows]
            before = weights @ self._scores(law, batch, values, slopes, background)[2]
            for change, move, moved in zip(changes, moves, laws, strict=True):
                rise = move[:P] @ slopes[:P]
                if move[law.law_begin :].any():
                    drift = batch.native.place(moved.native(shifters)) - points
                    rise += np.einsum("ij,ij->j", drift, slopes[P:])
                after = self._scores(moved, batch, values + rise, slopes, background)[2]
                change += weights @ after - before
        return changes

    def background(self, found: Description, additive: bool = False) -> tuple[Ints, Floats]:
        """Each row's cell of the background, and its log density there.

        The rings are in y's normal score given x. For `additive` outliers, whose size does not
        follow the curve's steepness, they are in the residual. A limit can be an outlier on one
        side only.
        """
        kinds, z, first = self.readings.kinds, found.normal_scores, self.readings.first[:-1]
        z = np.where(
            kinds == MEASURED, z, np.where(kinds == UPPER, np.minimum(z, 0), np.maximum(z, 0))
        )
        z[kinds == GAP] = 0
        stretch = found.log_density - found.log_x_density + (z**2 + np.log(2 * np.pi)) / 2
        stretch = np.where(found.is_far, -np.log(found.sd), stretch)  # log dz/dy
        if additive:
            scales = np.sqrt(1 + self.readings.y_variances[first, 0])
            residuals = (self.readings.y[first, 0] - found.expected) / scales
            z, stretch = np.where(kinds == MEASURED, residuals, z), -np.log(scales)
        cells, log_density = background_cells(z[:, None], np.ones((1, 1)))
        log_density += np.where(kinds == MEASURED, stretch, np.log(np.maximum(np.abs(z), 1)))
        of_x = found.log_x_density
        if self.turns.size:
            variances = 1 + np.einsum("ijj->ij", self.readings.noise[first])
            broad = heavy_tailed(self.readings.x[first], variances) + np.log(_BROAD_SHARE)
            of_x = np.logaddexp(of_x, broad)
        return cells, log_density + of_x
