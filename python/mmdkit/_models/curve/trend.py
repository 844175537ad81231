"""Error bars that follow the value, in a curve's fit; see `_measurement/trend.py`."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..._data.rows import Rows
from ..._input.marks import GAP, Marks
from ..._measurement.measurement import Measurement, Pilot
from ..._measurement.trend_search import Evidence, find_trends
from ..._resistant.design import whiten
from ..._typing import Floats
from ..mixture.bar_lines import BarLines
from .law import CurveLaw
from .likelihood import CurveLikelihood
from .model import CurveModel

_LEVEL = 2  # of the rule behind posterior moments


@dataclass(frozen=True)
class _Posterior:
    """The part of a `Pilot` that corrects rows."""

    law: CurveLaw

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        axes, likelihood = self.law.axes, CurveLikelihood.of(self.law, rows, _LEVEL)
        found, coordinates = likelihood.describe(self.law), axes.coordinates
        x = coordinates.restore(found.means[:, :-1], coordinates.whitened(rows.covariates))
        variances = found.variances[:, :-1] @ coordinates.inverse.T**2
        return (
            np.column_stack([x, found.means[:, -1] * axes.y_scale]),
            np.column_stack([variances, found.variances[:, -1] * axes.y_scale**2]),
        )

    def prior(self, rows: Rows) -> tuple[Floats, Floats]:
        """The posterior of rows in which nothing was measured."""
        gaps = Marks(np.full(rows.values.shape, GAP, np.int8))
        means, variances = self.moments(replace(rows, marks=gaps, noise=None))
        return means, variances.mean(axis=0)


def repiloted(model: CurveModel) -> CurveModel:
    """With rows corrected by what its present fit says of them."""
    pilot = cast(Pilot, _Posterior(model.law.without_bars()))
    return replace(model, measurement=replace(model.measurement, pilot=pilot))


def can_read_trends(rows: Rows) -> bool:
    """Readings multiply from column to column, so more than one noisy covariate is too dear."""
    noise, marks = rows.noise, rows.marks
    plain = noise is not None and noise.gaussian and not noise.bars.correlated
    return plain and rows.values.shape[1] <= 2 and (marks is None or not marks.limits.any())


def reading_trends(model: CurveModel) -> CurveModel:
    """With its strong trends in the likelihood, so that no pilot has a say in them."""
    curves = model.measurement.curves
    return replace(
        model,
        law=replace(model.law, trends=tuple(curve for curve in curves if curve.strong)),
        measurement=replace(model.measurement, curves=tuple(c for c in curves if not c.strong)),
    )


def with_trend(model: CurveModel, rows: Rows) -> CurveModel:
    """The model as it is, unless the error bars of these equally weighted rows follow the value."""
    law, pilot = model.law, _Posterior(model.law)
    rows = rows.take(np.flatnonzero(model.outlier_scores(rows) < 0.99))
    if len(rows) < 2 or rows.noise is None:
        return model
    (means, variances), priors = pilot.moments(rows), pilot.prior(rows)[0]
    # What the exact covariates say of y is not linear in them.
    known = law.shifters(rows)
    if known.size:
        known = np.column_stack([known, whiten(priors[:, -1:])(priors[:, -1:])])
    curves, indicators = find_trends(
        rows, Evidence(means, means - priors, variances, known, model.size, response=True)
    )
    if not curves and not indicators:
        return model
    measurement = Measurement(None, tuple(curves), tuple(indicators), cast(Pilot, pilot))
    if indicators:
        sds = rows.noise.bars.sds
        design = whiten(np.column_stack([indicator(sds) for indicator in indicators]))
        added = np.zeros((law.shape.m, design.basis.shape[1]))
        mixture = replace(law.mixture, shift=np.hstack([law.mixture.shift, added]))
        law = replace(law, bars=BarLines(tuple(indicators), design, np.empty(0))).with_mixture(
            mixture
        )
    return replace(model, law=law, measurement=measurement)
