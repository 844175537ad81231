"""Finds a curve's pilot: its basin, the form of its scatter, and the law of its covariates."""

from dataclasses import replace

import numpy as np

from ..._data.coordinates import Coordinates
from ..._data.dataset import Dataset
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.score_test import score_test
from ..._input.marks import MEASURED
from ..._measurement.measurement import Measurement
from ..._resistant.background import CELL_CHARGE, FEW_OUTLIERS, most_outliers
from ..._resistant.design import whiten
from ..._resistant.scale import centre_and_scale, grid_step, median
from ..._typing import Bools, Floats
from ..mixture.likelihood import NoisyMixture
from ..mixture.model import MixtureModel
from ..mixture.parameters import Mixture
from ..mixture.pilot import find_mixture
from ..mixture.quantities import mixture_quantities
from ..mixture.search import search_rows
from ..mixture.starts import covariate_start
from .ascent import Summit, climb
from .basin import best_candidate, with_response
from .domain import Domain
from .far import FarCovariates
from .function import CurveFunction
from .law import Axes, CurveLaw
from .model import NO_BACKGROUND, CurveModel, Weighed
from .trend import can_read_trends, reading_trends, repiloted, with_trend

_NEAR_SUMMIT, _STEPS = 0.02, 40  # of the climbs in a search
_FINEST = 1e-9  # of y's spread
_ROUNDS = 6  # of fitting the background and then the curve
_FALSE_ALARMS = 0.01  # the chance that a constant scatter is taken to vary
_ROWS_A_SLOPE = 10  # distinct ones, with fewer of which that test cannot be trusted
# Each component costs calls of the curve, and x shows more only where its noise hardly matters.
_MOST_COMPONENTS, _ROWS_A_COMPONENT = 6, 30
_DOMAIN_BARS = 6.0  # how far Gaussian noise can put a measurement outside the curve's domain


def check_domain(curve: CurveFunction, axes: Axes, rows: Rows, far: FarCovariates) -> None:
    """The start must be defined for every row, at some true value that its noise allows."""
    m, near = rows.values.shape[1] - 1, far.near(rows)
    near = near[rows.weights[near] > 0]
    rows = rows.take(near)
    reach = np.zeros((len(rows), m))
    if rows.noise is not None:
        reach += rows.noise.bars.sds[:, :m] * rows.noise.sizes[:m]
        reach *= _DOMAIN_BARS if rows.noise.gaussian else np.inf if m else 0
    if rows.marks is not None:
        reach[rows.marks.kinds[:, :m] != MEASURED] = np.inf
    x, reach = rows.values[:, :m], np.nan_to_num(reach)
    X = axes.table(x + np.clip(axes.domain.middle[axes.noisy] - x, -reach, reach), rows.covariates)
    values = curve.raw(curve.start, X)
    for i in np.flatnonzero(np.isnan(values))[:1]:
        raise curve.undefined(curve.start, X[i], int(near[i]))
    if np.isinf(values).mean() > 0.5:
        raise ValueError(f"the result of {curve.label} is infinite at the start; choose another")


def _mixture(rows: Rows, size: int | None, pairing: str, control: Control) -> MixtureModel:
    """Of equally weighted rows, whatever the curve."""
    start, data = covariate_start(rows.recentred(), whiten(rows.covariates)), Dataset.of(rows)
    return find_mixture(data, [start], size, mixture_quantities, pairing, None, control)


def _covariate_law(rows: Rows, size: int | None, control: Control) -> NoisyMixture:
    m = rows.values.shape[1] - 1
    if m == 0:
        exact, nothing = whiten(rows.covariates), np.empty(0)
        shift = np.zeros((0, exact.basis.shape[1]))
        coordinates = Coordinates(nothing, np.eye(0), shift, exact.centre, exact.basis, nothing)
        mixture = Mixture(np.ones(1), np.zeros((1, 0)), np.zeros((1, 0, 0)), nothing, shift)
        return NoisyMixture(coordinates, mixture, nothing)
    law = _mixture(rows := rows.select(np.arange(m)), size, "paired", control).law
    if size is None and len(law.mixture.weights) > _MOST_COMPONENTS:
        return _mixture(rows, _MOST_COMPONENTS, "paired", control).law
    return law


def _varies(summit: Summit, free: Bools, weights: Floats) -> bool:
    """A score test of a constant scatter against one whose log is linear in the covariates."""
    law, scores = summit.law, summit.scores
    scattered = law.theta[law.n_params] > 0
    return scattered and score_test(scores[:, law.tilt], scores[:, free], weights) < _FALSE_ALARMS


def _split(mixture: Mixture) -> Mixture:
    """With the component that has the most variance as two, side by side."""
    variances, directions = np.linalg.eigh(mixture.covariances)
    k = int(np.argmax(mixture.weights * variances[:, -1]))
    move = 0.7 * np.sqrt(max(variances[k, -1], 0)) * directions[k, :, -1]
    at = np.append(np.arange(len(mixture.weights)), k)
    weights, means, covariances = mixture.weights[at], mixture.means[at], mixture.covariances[at]
    weights[[k, -1]] /= 2
    means[[k, -1]] += [move, -move]
    covariances[[k, -1]] -= np.outer(move, move)
    return replace(mixture, weights=weights, means=means, covariances=covariances)


def _taking_back(weighed: Weighed, summit: Summit, free: Bools) -> CurveLaw:
    """A small sample can be fitted closely by chance, once a few rows are set aside. So the nearest
    outliers are taken back, as many as cost less than the charges of their rings."""
    likelihood = weighed.likelihood
    cells, size = likelihood.background(weighed.description)[0], likelihood.rows.size
    charge, outliers = (
        CELL_CHARGE * size / max(size - 2 * summit.law.n_params, 2),
        summit.inliers < 0.5,
    )
    for cell in np.unique((cells[outliers] + 1) // 2)[::-1]:
        back = (cells + 1) // 2 <= cell
        goal = summit.log_likelihood - charge * len(np.unique(cells[back & outliers]))
        background, law = np.where(back, NO_BACKGROUND, weighed.background), summit.law
        if free[law.n_params]:
            theta, found = law.theta.copy(), weighed.description
            theta[law.n_params] += (
                np.sum((found.residual * found.sd)[back & outliers] ** 2) / back.sum()
            )
            law = law.at(theta)
        tried = climb(likelihood, law, background, free, _NEAR_SUMMIT, _STEPS, goal=goal)
        if tried.log_likelihood > goal:
            return climb(likelihood, tried.law, background, free, _NEAR_SUMMIT, _STEPS).law
    return summit.law


def _settled(
    model: CurveModel, rows: Rows, most: float, choose_scatter: bool, grow: bool, control: Control
) -> CurveModel:
    """Fits the background and the curve in turn, and adds what the rows ask for."""
    weights, levels = rows.weights / rows.row_weight, np.zeros(len(rows), np.intp)
    for attempt in range(_ROUNDS):
        control.show(components=model.law.n_components)
        weighed = model.weigh(rows, most, near_rings=attempt > 0, rough=True, least=levels)
        # A climb makes use of a rule's errors, so no rule gets coarser again.
        (likelihood, background), levels = weighed[:2], weighed.likelihood.levels
        before = weights @ np.logaddexp(weighed.description.log_density, background)
        summit = climb(likelihood, model.law, background, model.free, _NEAR_SUMMIT, _STEPS)
        if choose_scatter and not model.varying and _varies(summit, model.free, weights):
            model = replace(model, varying=True)
            summit = climb(likelihood, summit.law, background, model.free, _NEAR_SUMMIT, _STEPS)
        model = replace(model, law=summit.law).judging_as(weighed)
        while grow and model.law.n_components < min(
            _MOST_COMPONENTS, len(rows) // _ROWS_A_COMPONENT
        ):
            larger = replace(model, law=model.law.with_mixture(_split(model.law.mixture)))
            wider = replace(likelihood, n_components=larger.law.n_components)
            tried = climb(wider, larger.law, background, larger.free, 2 * _NEAR_SUMMIT, _STEPS // 2)
            # By AIC, since too simple a law biases the curve, and a spare part costs little.
            added = len(larger.law.theta) - len(model.law.theta)
            grow = tried.log_likelihood - summit.log_likelihood > added
            if grow:
                model, summit = replace(model, law=tried.law), tried
        if summit.log_likelihood - before < 1:
            break
    if weighed.log_odds is not None and 0.5 < weights @ (1 - summit.inliers) < FEW_OUTLIERS:
        return replace(model, law=_taking_back(weighed, summit, model.free))
    return model


def _axes(curve: CurveFunction, rows: Rows, noisy: Bools, covariates: NoisyMixture) -> Axes:
    y = rows.values[with_response(rows, 1), -1:]
    (centre, spread), middle = centre_and_scale(y), np.empty(len(noisy))
    middle[noisy], middle[~noisy] = median(rows.values[:, :-1]), median(rows.covariates)
    # Rounded responses would let a curve through some of them fit with no scatter at all.
    floor = max(grid_step(y[:, 0]) / np.sqrt(12), _FINEST * spread[0])
    domain = Domain.find(curve, noisy, middle, centre_and_scale(rows.values[:, :-1])[1])
    return Axes(domain, covariates.coordinates, (centre[0], spread[0]), spread[0], floor)


def find_curve(
    curve: CurveFunction,
    data: Dataset,
    noisy: Bools,
    scatter: str | float,
    size: int | None,
    noise_pairing: str,
    control: Control,
) -> CurveModel:
    """For rows of the noisy covariates and y, given the exact ones. `size` is the mixture's."""
    rows, held = search_rows(data.sample), None if isinstance(scatter, str) else scatter
    far = FarCovariates() if control.inlier_fraction == 1 else FarCovariates.among(rows)
    most, grow = most_outliers(control.inlier_fraction), size is None and bool(noisy.any())
    choose = scatter == "auto" and len(data.sample) >= _ROWS_A_SLOPE * (len(noisy) + 1)

    def settled(model: CurveModel, choose: bool = choose, grow: bool = False) -> CurveModel:
        return _settled(model, rows.take(model.far.near(rows)), most, choose, grow, control)

    def found(far: FarCovariates, measurement: Measurement) -> CurveModel:
        near = rows.take(far.near(rows))
        corrected = measurement.corrected(near)[0]
        # Corrected rows can show components that are not there.
        covariates = _covariate_law(corrected, size or (1 if measurement.curves else None), control)
        axes = _axes(curve, near, noisy, covariates)
        check_domain(curve, axes, data.rows or data.sample, far)
        law, rivals, missed = best_candidate(curve, axes, covariates, corrected, held)
        far = far.with_spoiled(near, missed)  # or the curve could yet bend to them
        model = CurveModel(
            law, far, data.sample.size, held is not None, rivals, scatter == "varying"
        )
        model = replace(model, measurement=measurement)
        model = settled(reading_trends(model) if can_read_trends(rows) else model, grow=grow)
        # Where most rows are outliers, a few lie on any curve by chance, and can hold it there.
        near = rows.take(far.near(rows))
        outliers = model.outlier_scores(near) > 0.5 if most else np.zeros(len(near), dtype=bool)
        wider = far.with_spoiled(near, outliers)
        if np.delete(outliers, wider.near(near)).all():  # no row that counts would go
            return model
        return settled(replace(model, far=wider))

    model = found(far, Measurement())
    if noise_pairing != "auto" or not rows.varied_noise:
        return model
    near = rows.take(model.far.near(rows))
    if (corrected := with_trend(model, near)) is model:
        return model
    trend = corrected.measurement
    if not trend.indicators and any(each.far_reaching for each in trend.curves):
        # The paired fit may be far off, and rows that it corrected would only confirm it.
        plain = _mixture(near, None, "auto", control)
        model = found(far, replace(trend, pilot=plain.measurement.pilot or plain.law))
    else:
        model = settled(corrected)
    return settled(repiloted(model), False) if model.measurement.strong else model
