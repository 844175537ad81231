"""Finds a curve's pilot: its basin, the form of its scatter, and the law of its covariates."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import special

from ..._data.coordinates import Coordinates, clip_far
from ..._data.dataset import Dataset
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.score_test import score_test
from ..._input.marks import MEASURED
from ..._resistant.background import most_outliers
from ..._resistant.design import least_squares, leverage_weights, whiten
from ..._resistant.scale import centre_and_scale, grid_step, median
from ..._typing import Bools, Floats
from ..mixture.likelihood import NoisyMixture
from ..mixture.parameters import Mixture
from ..mixture.quantities import mixture_quantities
from ..mixture.search import find_mixture, search_rows
from ..mixture.starts import mixture_start
from .ascent import Summit, climb
from .domain import Domain
from .far import FarCovariates
from .function import CurveFunction, Undefined
from .law import Axes, CurveLaw
from .likelihood import CurveLikelihood
from .model import NO_BACKGROUND, CurveModel, Weighed
from .start import OUTLIER_SHARE, Calibrated, Candidate, neighbour_density
from .trend import repiloted, with_trend

_HOPELESS = 0.1  # in log likelihood a row: so far behind, the start's own candidate is not refined

_NEAR_SUMMIT, _STEPS = 0.02, 40  # of the climbs in a search
_REJECTION = 0.001  # the level at which a candidate loses to one further from the start
_FINEST = 1e-9  # of y's spread
_RIVALS = 5
_ROUNDS = 6  # of fitting the background and then the curve
_FALSE_ALARMS = 0.01  # the chance that a constant scatter is taken to vary
_ROWS_A_SLOPE = 10  # distinct ones, with fewer of which that test cannot be trusted
# Each component costs calls of the curve, and x shows more only where its noise hardly matters.
_MOST_COMPONENTS, _ROWS_A_COMPONENT = 6, 30
# With this few outliers a fit to all rows is tried too, against a charge for each ring in use.
_FEW_OUTLIERS, _RING_CHARGE = 12, 3.0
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


def _covariate_law(rows: Rows, size: int | None, control: Control) -> NoisyMixture:
    """Of the measured covariates alone, for equally weighted rows."""
    m, exact = rows.values.shape[1] - 1, whiten(rows.covariates)
    rows, u = rows.select(np.arange(m)), exact(rows.covariates)
    shift, nothing = np.zeros((m, u.shape[1])), np.empty(0)
    if m == 0:
        coordinates = Coordinates(nothing, np.eye(0), shift, exact.centre, exact.basis, nothing)
        mixture = Mixture(np.ones(1), np.zeros((1, 0)), np.zeros((1, 0, 0)), nothing, shift)
        return NoisyMixture(coordinates, mixture, nothing)
    if shift.size:
        weights = leverage_weights(np.hstack([rows.values, rows.covariates]))
        design = exact.with_intercept(rows.covariates)
        shift = least_squares(design, rows.values - median(rows.values), weights)[1:].T
    start = mixture_start(replace(rows, values=rows.values - u @ shift.T).recentred())
    start = replace(
        start,
        coordinates=replace(start.coordinates, shift=shift, centre=exact.centre, basis=exact.basis),
        mixture=replace(start.mixture, shift=0 * shift),
    )

    def found(size: int | None) -> NoisyMixture:
        data = Dataset.of(rows)
        return find_mixture(data, [start], size, mixture_quantities, "paired", None, control).law

    law = found(size)
    return law if size or len(law.mixture.weights) <= _MOST_COMPONENTS else found(_MOST_COMPONENTS)


def _complete(rows: Rows, needed: int) -> Rows:
    """The rows without gaps or limits in y, if they are enough."""
    if rows.marks is None:
        return rows
    complete = np.flatnonzero(rows.marks.kinds[:, -1] == MEASURED)
    return rows.take(complete) if len(complete) >= needed else rows


def _best_candidate(
    curve: CurveFunction, axes: Axes, covariates: NoisyMixture, rows: Rows, scatter: float | None
) -> tuple[CurveLaw, list[Floats]]:
    """Least squares proposes, and a likelihood with y's own law for outliers decides. Also gives
    the parameters of the other candidates that came close."""
    rows = _complete(rows, len(curve.names) + 2)
    plain, m, spread = (
        rows.with_gaussian_noise(),
        covariates.mixture.means.shape[1],
        axes.y_extent[1],
    )
    x = covariates.moments(plain.select(np.arange(m)))[0] if m else rows.values[:, :0]
    y = clip_far(plain.values[:, -1] / spread)
    noise = 0 * y + (
        0 if plain.noise is None else clip_far(plain.noise.bars.sds[:, -1] / spread) ** 2
    )
    noise = np.where(noise > 0, noise, (axes.y_floor / spread) ** 2)
    calibrated = Calibrated(curve, axes, axes.table(x, rows.covariates), y, noise)
    candidates, anchored = calibrated.candidates(), calibrated.anchored()
    candidates += anchored
    merits = np.array(list(map(calibrated.merits, candidates)))
    overall = merits.sum(axis=1)
    leaders = np.argsort(-overall)[:_RIVALS].tolist()
    bulk = calibrated.bulk([candidates[i] for i in leaders[:3]] + anchored)
    own = [0] * int(overall[0] > overall.max() - _HOPELESS * len(y)) + [len(merits) - 1] * len(
        anchored
    )
    finalists = sorted({*own, leaders[0], *np.argsort(-merits @ bulk)[:2].tolist()})
    scale = float(np.sqrt(median(candidates[overall.argmax()].variances)))
    axes = replace(axes, y_scale=float(scale * spread))

    def law_of(candidate: Candidate) -> CurveLaw:
        excess = (candidate.variances - noise)[0] / scale**2
        variance = excess / 2 if scatter is None else (scatter / axes.y_scale) ** 2
        theta = np.r_[candidate.params, variance, np.zeros(sum(axes.coordinates.shift.shape))]
        return CurveLaw(curve, axes, 1, theta, candidate.steps).with_mixture(covariates.mixture)

    laws = [law_of(candidates[i]) for i in finalists]
    likelihood = CurveLikelihood.of(laws[0], plain, level=int(m == 1))
    background = neighbour_density(y / scale, 1e-9 / scale) + np.log(OUTLIER_SHARE)
    background += likelihood.describe(laws[0]).log_x_density
    free = np.arange(len(laws[0].theta)) < len(curve.names) + (scatter is None)
    summits = []
    for law in laws:
        try:
            summits.append(climb(likelihood, law, background, free, 5 * _NEAR_SUMMIT, _STEPS // 3))
        except Undefined:
            if law is laws[-1] and not summits:
                raise
    # Remote rows only choose among curves that the others cannot tell apart.
    margin = special.chdtri(len(curve.names), _REJECTION) / 2
    for counted in (bulk, np.ones(len(y))):
        totals = np.array([summit.log_densities @ counted for summit in summits])
        summits = list(compress(summits, totals >= totals.max() - margin))
    sizes = curve.sizes(curve.start)
    best, *others = sorted(
        (summit.law for summit in summits),
        key=lambda law: np.abs((law.params - curve.start) / sizes).sum(),
    )
    runners = [i for i in leaders if i not in finalists]
    close = [candidates[i].params for i in runners if overall[i] > overall.max() - margin]
    return best, [candidate.params for candidate in anchored] + [
        law.params for law in others
    ] + close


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
        _RING_CHARGE * size / max(size - 2 * summit.law.n_params, 2),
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
    weights = rows.weights / rows.row_weight
    for attempt in range(_ROUNDS):
        control.show(components=model.law.n_components)
        weighed = model.weigh(rows, most, near_rings=attempt > 0, rough=True)
        likelihood, background = weighed[:2]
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
    if weighed.log_odds is not None and 0.5 < weights @ (1 - summit.inliers) < _FEW_OUTLIERS:
        return replace(model, law=_taking_back(weighed, summit, model.free))
    return model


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
    rows = search_rows(data.sample)
    far = FarCovariates() if control.inlier_fraction == 1 else FarCovariates.among(rows)
    rows = rows.take(far.near(rows))
    covariates, measured = _covariate_law(rows, size, control), _complete(rows, 1)
    centre, spread = centre_and_scale(measured.values[:, -1:])
    middle = np.empty(len(noisy))
    middle[noisy], middle[~noisy] = median(rows.values[:, :-1]), median(rows.covariates)
    # Rounded responses would let a curve through some of them fit with no scatter at all.
    floor = max(grid_step(measured.values[:, -1]) / np.sqrt(12), _FINEST * spread[0])
    domain = Domain.find(curve, noisy, middle, centre_and_scale(rows.values[:, :-1])[1])
    axes = Axes(domain, covariates.coordinates, (centre[0], spread[0]), spread[0], floor)
    check_domain(curve, axes, data.rows or data.sample, far)

    held = None if isinstance(scatter, str) else scatter
    law, rivals = _best_candidate(curve, axes, covariates, rows, held)
    model = CurveModel(law, far, data.sample.size, held is not None, rivals, scatter == "varying")
    most, grow = most_outliers(control.inlier_fraction), size is None and bool(noisy.any())
    choose = scatter == "auto" and len(data.sample) >= _ROWS_A_SLOPE * (len(noisy) + 1)
    model = _settled(model, rows, most, choose, grow, control)
    # Where most rows are outliers, a few lie on any curve by chance, with the leverage to hold it.
    if most and (wider := far.with_spoiled(rows, model.outlier_scores(rows))) is not far:
        model = replace(model, far=wider)
        rows = rows.take(model.far.near(rows))
        model = _settled(model, rows, most, choose, False, control)
    if noise_pairing == "auto" and rows.varied_noise:
        corrected = with_trend(model, rows)
        if corrected is not model:
            model = _settled(corrected, rows, most, choose, False, control)
            if model.measurement.strong:  # whose corrections depend on the fit
                model = _settled(repiloted(model), rows, most, False, False, control)
    return model
