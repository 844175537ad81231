"""Finds a trend in a line's scatter, by Fisher scoring in the rows' log variances."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._data.rows import Rows
from ..._engine.control import Control
from ..._resistant.background import most_outliers
from ..._resistant.design import regularised, whiten
from ..._typing import Floats
from .likelihood import ROUGH
from .model import MixtureModel
from .outliers import line_residuals
from .scatter_trend import LEAST_SCATTER, TREND_LEVEL, ScatterTrend

_TRIED = 0.05  # the level of the test for a trend to be tried, which only saves time
_STEPS = 12
_EDGE = 3.0  # in sds
_MOST_ROWS = 50_000


class _Evidence(NamedTuple):
    model: MixtureModel  # with the line at its best
    log_likelihood: float
    # For each row: the gradient in its log variance, that gradient's variance, and its weight.
    scores: Floats
    information: Floats
    inliers: Floats
    doubts: Floats  # the gradients that outliers would have, were they at the edge of the law


def _evidence(model: MixtureModel, rows: Rows, most: float) -> _Evidence:
    law, shape, unit = model.law, model.law.parametrisation, rows.row_weight
    rows, factors = model.weighed(rows, most)
    robust = most > 0 and not model.measurement.strong
    likelihood = law.native(
        replace(rows, weights=rows.weights * factors), law.nodes(rows, ROUGH), robust=robust
    )
    found = likelihood.climb(law.estimate, most * robust, unit, 30, 0.05, model.fixed(shape), None)
    law = law.at(found.at)
    variances = law.mixture.line[-1] * (1 if law.scatter_trend is None else law.scatter_trend(rows))
    spreads = np.array(np.broadcast_to(law.row_spreads(rows), rows.values.shape))
    spreads[:, -1] = variances + law.coordinates.floor[-1]
    totals = line_residuals(law.coordinates, rows, np.zeros_like(spreads), spreads)[1][:, 0]
    inliers = factors * (1 - likelihood.posterior(found.at, False)[1])
    scores = factors * likelihood.row_scores(found.at)[:, shape.line_end - 1]
    doubts = (1 - inliers) * (_EDGE**2 - 1) / 2 * variances / totals
    if rows.marks is not None:  # a limit tells about half as much
        inliers = inliers * ~rows.marks.gaps[:, -1] / (1 + rows.marks.limits[:, -1])
    jacobian = (
        np.log(np.abs(np.diag(law.coordinates.map))).sum() * np.sum(rows.weights * factors) / unit
    )
    return _Evidence(
        model.at(law),
        found.log_likelihood + jacobian,
        scores * variances,
        inliers * (variances / totals) ** 2 / 2,
        inliers,
        doubts,
    )


def _hopeful(evidence: _Evidence) -> _Evidence:
    """As if outliers were rows of wide scatter. A constant scatter takes those for outliers."""
    information = evidence.information + evidence.doubts / (_EDGE**2 - 1)
    return evidence._replace(scores=evidence.scores + evidence.doubts, information=information)


def _trend_statistic(full: Floats, evidence: _Evidence) -> float:
    level = evidence.scores.sum() / (evidence.information.sum() + 1e-300)
    gradient = (evidence.scores - evidence.information * level) @ full
    return float(gradient @ _inverse_information(full, evidence) @ gradient / _inflation(evidence))


def _inverse_information(full: Floats, evidence: _Evidence) -> Floats:
    """With a weak prior, for the rows whose scatter is lost in their noise."""
    return np.asarray(np.linalg.inv(regularised(full.T * evidence.information @ full, 0.1)))


def _inflation(evidence: _Evidence) -> float:
    """The variance of the scores over what Gaussian scatter would give them."""
    return max(float(evidence.scores @ evidence.scores / (evidence.information.sum() + 1e-300)), 1)


def with_scatter_trend(
    model: MixtureModel, sample: Rows, forced: bool, control: Control
) -> tuple[MixtureModel, float]:
    """The model as it is, unless the rows show a trend. Also gives the variance of log scatter²."""
    rows, most, law = model.subset, most_outliers(control.inlier_fraction), model.law
    trend = ScatterTrend.flat(law.coordinates, law.mixture)
    x = trend.covariates(rows)
    design = whiten(x)
    full, constant = design.with_intercept(x), _evidence(model, rows, most)
    evidence, slopes = constant, full.shape[1] - 1
    if constant.model.law.mixture.line[-1] < LEAST_SCATTER:
        lifted = constant.model.law.with_scatter(LEAST_SCATTER)
        evidence = _evidence(replace(constant.model, law=lifted, known_scatter=True), rows, most)

    statistic = max(_trend_statistic(full, each) for each in (evidence, _hopeful(evidence)))
    if not slopes or not (forced or special.chdtrc(slopes, statistic) < _TRIED):
        return model, 0.0

    if len(sample) > len(rows):
        rows = sample.evenly_weighted(_MOST_ROWS)
        full = design.with_intercept(x := trend.covariates(rows))
        constant, evidence = (_evidence(each.model, rows, most) for each in (constant, evidence))
    for count in range(_STEPS):
        evidence = _hopeful(evidence) if count == 0 else evidence
        step = _inverse_information(full, evidence) @ (evidence.scores @ full)
        kept, law = (evidence.inliers > 0.25) | (count == 0), evidence.model.law
        if not kept.any():
            return model, 0.0
        moves = full[kept] @ step
        gain = step @ (evidence.scores @ full) / 2
        trend, factor = trend.stepped(
            step / max(np.quantile(np.abs(moves), 0.95) / 1.5, 1), design, x[kept]
        )
        law = replace(law.with_scatter(law.mixture.line[-1] * factor), scatter_trend=trend)
        evidence = _evidence(replace(evidence.model.at(law), known_scatter=True), rows, most)
        if gain < 0.05:
            break
    spare = max(len(rows) - 2 * slopes - 2, 1) / len(rows)
    gain = (
        2 * max(evidence.log_likelihood - constant.log_likelihood, 0) * spare / _inflation(evidence)
    )
    if not (forced or special.chdtrc(slopes, gain) < TREND_LEVEL):
        return model, 0.0
    shares = trend(rows) * evidence.inliers
    reach = shares @ full / shares.sum()
    return evidence.model, float(reach @ _inverse_information(full, evidence) @ reach) * _inflation(
        evidence
    )
