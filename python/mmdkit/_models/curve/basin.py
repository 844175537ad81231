"""Chooses among a curve's candidates. Least squares proposes, and a likelihood decides."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._data.coordinates import clip_far
from ..._data.rows import Rows
from ..._input.marks import MEASURED
from ..._resistant.scale import mad, median
from ..._typing import Bools, Floats, Ints
from ..mixture.likelihood import NoisyMixture
from .ascent import Summit, climb
from .function import CurveFunction, Undefined
from .law import Axes, CurveLaw
from .likelihood import CurveLikelihood
from .start import OUTLIER_SHARE, Calibrated, Candidate, neighbour_density

_HOPELESS = 0.1  # in log likelihood a row: so far behind, the start's own candidate is not refined
_GAIN, _STEPS = 0.1, 13  # of a climb
_REJECTION = 0.001  # the level at which a candidate loses to one further from the start
_RIVALS = 5


class Basin(NamedTuple):
    law: CurveLaw
    rivals: list[Floats]  # the parameters of other curves that came close
    missed: Bools  # (n,): the remote rows that are off the curve


def with_response(rows: Rows, needed: int) -> Ints:
    """The rows without gaps or limits in y, if they are enough, and otherwise all."""
    measured = (
        np.ones(len(rows), bool) if rows.marks is None else rows.marks.kinds[:, -1] == MEASURED
    )
    return np.flatnonzero(measured | (measured.sum() < needed))


def _calibrated(
    curve: CurveFunction, axes: Axes, covariates: NoisyMixture, rows: Rows
) -> Calibrated:
    m, spread = covariates.mixture.means.shape[1], axes.y_extent[1]
    x = covariates.moments(rows.select(np.arange(m)))[0] if m else rows.values[:, :0]
    y = clip_far(rows.values[:, -1] / spread)
    noise = 0 * y + (
        0 if rows.noise is None else clip_far(rows.noise.bars.sds[:, -1] / spread) ** 2
    )
    noise = np.where(noise > 0, noise, (axes.y_floor / spread) ** 2)
    return Calibrated(curve, axes, axes.table(x, rows.covariates), y, noise)


class _Run(NamedTuple):
    merit: float
    path: list[Summit]
    missed: Bools


@dataclass(frozen=True)
class _Contest:
    """A curve can bend to any clump of remote rows. So those that a curve misses get a Gaussian in
    y of their own, and a rival that reaches them has to describe them better than that."""

    likelihood: CurveLikelihood
    y: Floats
    variances: Floats  # of the residuals
    log_x_density: Floats
    bulk: Bools
    free: Bools

    @cached_property
    def _of_bulk(self) -> CurveLikelihood:
        return self.likelihood.take(np.flatnonzero(self.bulk))

    @cached_property
    def _background(self) -> Floats:
        """Outliers follow y's own law."""
        of_y = neighbour_density(self.y, 1e-9) + np.log(OUTLIER_SHARE)
        return np.asarray(self.log_x_density + of_y)

    def _as_clump(self, rows: Bools) -> Floats:
        gaps = self.y[rows] - median(self.y[rows])
        variances = np.maximum(mad(gaps) ** 2, self.variances[rows])
        deviances = gaps**2 / variances + np.log(2 * np.pi * variances)
        return np.asarray(self.log_x_density[rows] - deviances / 2)

    def run(self, law: CurveLaw, on_bulk: bool) -> _Run:
        path: list[Summit] = []
        likelihood, background = self.likelihood, self._background
        if on_bulk := on_bulk and not self.bulk.all():
            likelihood, background = self._of_bulk, background[self.bulk]
        end = climb(likelihood, law, background, self.free, _GAIN, _STEPS, path.append)
        logs, inliers = end.log_densities.copy(), end.inliers
        if on_bulk:
            logs, inliers, _ = self.likelihood.scores(end.law, self._background)
        if (missed := ~self.bulk & (inliers < 0.01)).any():
            logs[missed] = np.logaddexp(logs[missed], self._as_clump(missed))
        return _Run(float(logs.sum()), path or [end], missed)


def best_candidate(
    curve: CurveFunction, axes: Axes, covariates: NoisyMixture, rows: Rows, scatter: float | None
) -> Basin:
    """Of those that the data cannot tell apart, the nearest to the start."""
    used, missed = with_response(rows, len(curve.names) + 2), np.zeros(len(rows), dtype=bool)
    rows = rows.take(used).with_gaussian_noise()
    calibrated = _calibrated(curve, axes, covariates, rows)
    candidates, anchored = calibrated.candidates(), calibrated.anchored()
    candidates += anchored
    merits = np.array(list(map(calibrated.merits, candidates)))
    overall = merits.sum(axis=1)
    leaders = np.argsort(-overall)[:_RIVALS].tolist()
    bulk = calibrated.bulk([candidates[i] for i in leaders[:3]] + anchored)
    # Each finalist, and whether it climbs without the remote rows.
    finalists = dict.fromkeys(np.argsort(-merits @ bulk)[:2].tolist(), True)
    finalists |= {0: False} if overall[0] > overall.max() - _HOPELESS * len(rows) else {}
    finalists |= {leaders[0]: False} | ({len(merits) - 1: True} if anchored else {})

    variances = candidates[leaders[0]].variances
    scale = float(np.sqrt(median(variances)))
    axes = replace(axes, y_scale=float(scale * axes.y_extent[1]))

    def law_of(candidate: Candidate) -> CurveLaw:
        excess = (candidate.variances - calibrated.noise)[0] / scale**2
        variance = excess / 2 if scatter is None else (scatter / axes.y_scale) ** 2
        theta = np.r_[candidate.params, variance, np.zeros(sum(axes.coordinates.shift.shape))]
        return CurveLaw(curve, axes, 1, theta, candidate.steps).with_mixture(covariates.mixture)

    first = law_of(candidates[leaders[0]])
    likelihood = CurveLikelihood.of(first, rows, level=int(first.shape.m == 1))
    free = np.arange(len(first.theta)) < len(curve.names) + (scatter is None)
    of_x = likelihood.describe(first).log_x_density
    contest = _Contest(likelihood, calibrated.y / scale, variances / scale**2, of_x, bulk, free)
    runs, failure = [], None
    for i, on_bulk in finalists.items():
        try:
            runs.append(contest.run(law_of(candidates[i]), on_bulk))
        except Undefined as error:
            failure = error
    if failure is not None and not runs:
        raise failure

    margin = special.chdtri(len(curve.names), _REJECTION) / 2
    top, sizes = max(run.merit for run in runs), curve.sizes(curve.start)
    runs = [run for run in runs if run.merit >= top - margin]
    best = min(runs, key=lambda run: np.abs((run.path[-1].law.params - curve.start) / sizes).sum())
    missed[used], paths = best.missed, [run.path for run in runs]
    # Where a climb first came close, it may still have been far along a valley.
    close = [
        next(at for at in path if at.log_likelihood >= path[-1].log_likelihood - margin).law.params
        for path in paths
    ]
    runners = [i for i in leaders if i not in finalists and overall[i] > overall.max() - margin]
    return Basin(best.path[-1].law, close + [candidates[i].params for i in runners], missed)
