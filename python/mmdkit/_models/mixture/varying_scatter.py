"""Finds a trend in a line's scatter.

The residuals are tested as a regression's are. A trend is then fitted by Fisher scoring in the
rows' log variances, which allows for their noise and for limits.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.score_test import score_test
from ..._resistant.background import most_outliers
from ..._resistant.design import Design, regularised, whiten
from ..._resistant.scale import mad
from ..._typing import Floats
from ..glm.scale_trend import KEPT, fit_scale_trend
from .completion import completed
from .likelihood import ROUGH
from .model import MixtureModel
from .outliers import line_residuals
from .scatter_trend import CUT_TREND_LEVEL, LEAST_SCATTER, ScatterTrend

_STEPS = 12
_LONGEST_STEP = 1.5  # in a log variance
_MOST_ROWS = 50_000


class _Evidence(NamedTuple):
    model: MixtureModel  # with the line at its best
    # For each row: the gradient in its log variance, that gradient's variance, and its weight.
    scores: Floats
    information: Floats
    inliers: Floats

    def inverse_information(self, full: Floats) -> Floats:
        """With a weak prior, for the rows whose scatter is lost in their noise."""
        return np.asarray(np.linalg.inv(regularised(full.T * self.information @ full, 0.1)))


def _evidence(model: MixtureModel, rows: Rows, most: float) -> _Evidence:
    law, shape, unit = model.law, model.law.parametrisation, rows.row_weight
    assert law.scatter_trend is not None
    rows, factors = model.weighed(rows, most)
    robust, weighted = (
        most > 0 and not model.measurement.strong,
        replace(rows, weights=rows.weights * factors),
    )
    likelihood = law.native(weighted, law.nodes(rows, ROUGH), robust=robust)
    found = likelihood.climb(law.estimate, most * robust, unit, 30, 0.05, model.fixed(shape), None)
    variances = law.mixture.line[-1] * law.scatter_trend(rows)
    spreads = law.row_spreads(rows)
    spreads[:, -1] = variances + law.coordinates.floor[-1]
    totals = line_residuals(law.coordinates, rows, np.zeros_like(spreads), spreads)[1][:, 0]
    inliers = factors * (1 - likelihood.posterior(found.at, False)[1])
    scores = factors * likelihood.row_scores(found.at)[:, shape.line_end - 1]
    if rows.marks is not None:  # a limit tells about half as much
        inliers = inliers * ~rows.marks.gaps[:, -1] / (1 + rows.marks.limits[:, -1])
    information = inliers * (variances / totals) ** 2 / 2
    return _Evidence(model.at(law.at(found.at)), scores * variances, information, inliers)


def _started(
    model: MixtureModel, flat: ScatterTrend, forced: bool
) -> tuple[MixtureModel, Design] | None:
    """With a rough trend and the line that goes with it, if the residuals show one."""
    law, rows = (
        model.law.paired.recentred(model.subset),
        model.measurement.corrected(model.subset)[1],
    )
    rows = completed(law, rows, 1, np.random.default_rng(0))
    x, z = flat.covariates(rows), law.coordinates.apply(rows.recentred()).values
    residuals, variances, _ = line_residuals(law.coordinates, rows, z, law.row_spreads(rows))
    design, sds = whiten(x), np.sqrt(variances)
    columns, z = design.with_intercept(x) / sds, (residuals / sds)[:, 0]
    scale, weight = float(mad(z)), min(rows.size / len(rows), 1)
    if (
        not scale > 0
        or (found := fit_scale_trend(design, x, columns, z, scale, weight, forced)) is None
    ):
        return None
    change, scale, rough = found
    kept = np.flatnonzero(np.abs(z - columns @ change) < KEPT * scale * rough(x))
    trend = flat.stepped(
        np.append(0, 2 * np.linalg.lstsq(design.basis, rough.slopes)[0]), design, x[kept]
    )[0]
    scatter = max(
        law.mixture.line[-1] + (scale**2 - 1) * float(np.median(variances)), LEAST_SCATTER
    )
    stretch = (model.law.coordinates.map[-1, -1] / law.coordinates.map[-1, -1]) ** 2
    law = replace(model.law.with_scatter(scatter * stretch), scatter_trend=trend)
    return _evidence(
        replace(model, law=law, known_scatter=True), model.subset.take(kept), 0
    ).model, design


def _shows_beside_limits(model: MixtureModel, flat: ScatterTrend) -> bool:
    """By the score test. Residuals that a constant scatter has filled in would hide a trend."""
    law, rows = model.law.paired, model.measurement.corrected(model.subset)[0]
    if rows.marks is None or not rows.marks.limits[:, -1].any():
        return False
    likelihood = law.native(rows, law.nodes(rows, ROUGH), robust=law.has_background)
    scores, x = likelihood.row_scores(law.estimate), flat.covariates(rows)
    tilts = scores[:, law.parametrisation.line_end - 1, None] * whiten(x)(x)
    return score_test(tilts, scores, rows.weights / rows.row_weight) < CUT_TREND_LEVEL


def with_scatter_trend(
    model: MixtureModel, sample: Rows, forced: bool, control: Control
) -> tuple[MixtureModel, float]:
    """The model as it is, unless the rows show a trend. Also gives the variance of log scatter²."""
    trend, most = (
        ScatterTrend.flat(model.law.coordinates, model.law.mixture),
        most_outliers(control.inlier_fraction),
    )
    forced = forced or _shows_beside_limits(model, trend)
    if (started := _started(model, trend, forced)) is None:
        return model, 0.0
    rows, design = sample.evenly_weighted(_MOST_ROWS), started[1]
    x, evidence = trend.covariates(rows), _evidence(started[0], rows, most)
    full = design.with_intercept(x)
    for _ in range(_STEPS):
        step = evidence.inverse_information(full) @ (gradient := evidence.scores @ full)
        kept, law = evidence.inliers > 0.25, evidence.model.law
        if law.scatter_trend is None or not kept.any() or not np.isfinite(step).all():
            return model, 0.0
        length = np.quantile(np.abs(full[kept] @ step), 0.95) / _LONGEST_STEP
        trend, factor = law.scatter_trend.stepped(step / max(length, 1), design, x[kept])
        law = replace(law.with_scatter(law.mixture.line[-1] * factor), scatter_trend=trend)
        evidence = _evidence(evidence.model.at(law), rows, most)
        if step @ gradient < 0.1:
            break
    reach = np.average(full, axis=0, weights=trend(rows) * evidence.inliers + 1e-300)
    inflation = max(evidence.scores @ evidence.scores / (evidence.information.sum() + 1e-300), 1)
    return evidence.model, float(reach @ evidence.inverse_information(full) @ reach * inflation)
