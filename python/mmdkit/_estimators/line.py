"""Sets a line with errors in the variables up for the engine, and collects what it found."""

import numbers
from typing import NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import Rows, check_enough_rows
from .._engine.control import Control
from .._engine.estimates import Estimates
from .._input import Table, check_choice, check_not_rescaled, check_number, reject_rows
from .._models.glm.families import Family
from .._models.mixture.far_rows import FarRows
from .._models.mixture.few_rows import MOST_ROWS, unknown_scatter
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.likelihood import NoisyMixture
from .._models.mixture.model import MixtureModel
from .._models.mixture.parameters import Parametrisation
from .._models.mixture.quantities import pivot
from .._models.mixture.scatter_trend import ScatterTrend
from .._models.mixture.search import check_size, search_rows
from .._models.mixture.stages import Request
from .._models.mixture.starts import hot_deck
from .._resistant.design import Design, whiten
from .._typing import Bools, Floats

_PREDICTS = 3.0  # in standard errors


def read_scatter(scatter: object, control: Control) -> str | float:
    if not isinstance(scatter, str):
        if isinstance(scatter, numbers.Real) and scatter == 0:
            return 0.0
        return check_number('scatter, unless it is 0, "auto", "constant" or "varying",', scatter, 0)
    check_choice("scatter", scatter, ("auto", "constant", "varying"))
    if scatter == "varying" and not control.refine:
        raise ValueError('scatter="varying" needs a refined fit, with no kernel and no SGD')
    return scatter


def check_room_to_miss(data: Dataset, request: Request) -> None:
    """With no scatter, each row needs an error bar."""
    rows = data.sample if data.rows is None else data.rows
    if request.scatter == 0:
        exact = np.ones(1, bool) if rows.noise is None else ~rows.noise.bars.sds.any(axis=1)
        exact = exact & (rows.weights > 0) & (rows.marks is None or ~rows.marks.kinds.any(axis=1))
        reject_rows(
            "y_err", exact, "no error, nor has x_err,", "scatter=0 would force the line through it"
        )


def _constant_in(covariates: Floats, exact: Design, noisy: Bools) -> Floats | None:
    """The coefficients of exact covariates that sum to one in every row, if there are any."""
    if not exact.collinear.any():
        return None
    found = np.zeros(len(noisy))
    found[~noisy] = np.linalg.lstsq(covariates, np.ones(len(covariates)))[0]
    return found if np.allclose(covariates @ found[~noisy], 1, rtol=0, atol=1e-9) else None


def checked_columns(
    table: Table, data: Dataset, n_components: int | None, fit_intercept: object
) -> Bools:
    """The columns of [X, y] that the model draws: the noisy ones, and y."""
    if not isinstance(fit_intercept, bool | np.bool_):
        raise TypeError(f"fit_intercept must be True or False, not {fit_intercept!r}")
    # Wider tables than that get the smallest coefficients that fit, marked as not identified.
    check_enough_rows(data.sample, min(table.d + 2, 8), f"a fit to {table.d} covariate(s)")
    noisy, m = data.noisy[:-1], int(data.noisy[:-1].sum())
    check_not_rescaled(table.values, noisy)
    check_size(Parametrisation(n_components or 1, m, m + 1, table.d - m))
    return np.append(noisy, True)


class Covariates(NamedTuple):
    exact: Design
    far: FarRows | None  # the rule, unless it is known to set no row aside
    constant: Floats | None  # see `line_quantities`
    collinear: Bools  # of the exact columns


def covariate_design(
    data: Dataset,
    noisy: Bools,
    fit_intercept: bool,
    control: Control,
    family: Family,
    known: float | None = None,
    selected: bool = False,
) -> Covariates:
    rows, far = data.sample, None
    if control.inlier_fraction != 1:
        subset = search_rows(rows)
        far = FarRows.among(subset, int(noisy.sum())).judged(subset, family, known, selected)
        if far is not None and (aside := far(rows)).any():
            rows = rows.take(np.flatnonzero(~aside))
        elif len(rows) == data.n_rows:
            far = None
    exact = whiten(rows.covariates, rows.weights)
    constant = None if fit_intercept else _constant_in(search_rows(rows).covariates, exact, noisy)
    spare = exact.basis.shape[0] - exact.basis.shape[1] - (constant is not None)
    return Covariates(exact, far, constant, exact.collinear & (spare > 0))


def with_far_rows(whole: Dataset, far: FarRows | None, scores: Floats | None) -> Floats | None:
    """Outlier scores that are one in the far groups."""
    if far is None or scores is None:
        return scores
    return np.where(np.asarray(whole.per_row(lambda rows: far(rows).astype(float))), 1.0, scores)


def _confounded(rows: Rows, lost: Bools, intercept: bool) -> Bools:
    """The exact covariates that predict a noisy one whose slope is `lost`, and lose their own."""
    if not lost.any() or not rows.covariates.size:
        return np.zeros(rows.covariates.shape[1], dtype=bool)
    X, x = rows.covariates, hot_deck(rows).values[:, :-1][:, lost]
    X, x = (each - intercept * each.mean(axis=0) for each in (X, x))
    inverse = np.linalg.pinv(X / (np.linalg.norm(X, axis=0) + 1e-300))
    coef, rest = inverse @ x, x - X @ np.linalg.lstsq(X, x)[0]
    errors = np.outer(np.linalg.norm(inverse, axis=1), rest.std(axis=0))
    return np.asarray((np.abs(coef) > _PREDICTS * errors).any(axis=1))


def flag_slopes(
    noisy: Bools, collinear: Bools, estimates: Estimates, model: MixtureModel, fitted: FittedMixture
) -> None:
    swamped, redundant = np.zeros((2, len(noisy)), dtype=bool)
    redundant[~noisy] = collinear
    swamped[noisy] = lost = fitted.swamped(model.subset, model.through_origin)
    swamped[~noisy] = _confounded(model.subset, lost, not model.through_origin)
    estimates.flag_slopes(
        swamped, "the noise in x swamps its spread, or noisy columns of X are collinear"
    )
    estimates.flag_slopes(redundant, "columns of X are constant or collinear")


def scatter_slopes(law: NoisyMixture, noisy: Bools) -> Floats:
    """Of the log of the scatter, in the order of X's columns."""
    slopes = np.zeros(len(noisy))
    if law.scatter_trend is not None:
        slopes[np.argsort(~noisy, kind="stable")] = law.scatter_trend.slopes / 2
    return slopes


def _residuals(rows: Rows, noisy: Bools, estimates: Estimates) -> tuple[Floats, Floats]:
    """Of the measured rows about the line, and the variances of their errors."""
    coef = estimates.value("coef")
    slopes, variances = np.append(-coef[noisy], 1), np.zeros(len(rows))
    residuals = rows.recentred().values @ slopes - rows.covariates @ coef[~noisy]
    if rows.noise is not None:
        bars, slopes = rows.noise.bars, slopes * rows.noise.sizes
        variances += (
            bars.values @ slopes @ slopes if bars.correlated else bars.values**2 @ slopes**2
        )
    return residuals - estimates.value("intercept"), variances


def complete_inliers(data: Dataset, scores: Floats | None) -> Rows:
    """Of the sample, if the rows are not in memory."""
    rows = data.sample if data.rows is None else data.rows
    kept = (rows.weights > 0) & (scores is None or scores <= 0.5)
    kept &= rows.marks is None or ~rows.marks.kinds.any(axis=1)
    return rows if kept.all() else rows.take(np.flatnonzero(kept))


def reduced_chi2(
    rows: Rows, noisy: Bools, estimates: Estimates, law: NoisyMixture, n_fitted: int
) -> float:
    """Σ residual² / variance, by its degrees of freedom."""
    if not len(rows) or rows.size <= n_fitted:
        return np.nan
    residuals, variances = _residuals(rows, noisy, estimates)
    variances += estimates.value("scatter") ** 2 * (
        1 if law.scatter_trend is None else law.scatter_trend(rows)
    )
    squares = np.divide(
        residuals**2, variances, out=np.full(len(rows), np.nan), where=variances > 0
    )
    return float(np.average(squares, weights=rows.weights) * rows.size / (rows.size - n_fitted))


def allow_for_few_rows(rows: Rows, noisy: Bools, estimates: Estimates, model: MixtureModel) -> None:
    if (
        model.known_scatter
        or model.through_origin
        or not rows.varied_noise
        or not len(rows)
        or rows.size > MOST_ROWS
        or model.subset.marks
    ):
        return
    rows, law = rows.tidy().evenly_weighted(round(rows.size)), model.law
    x, centre = np.empty((len(rows), len(noisy))), pivot(noisy, law.coordinates)
    x[:, np.argsort(~noisy, kind="stable")] = ScatterTrend.flat(
        law.coordinates, law.mixture
    ).covariates(rows)
    excess = unknown_scatter(x, *_residuals(rows, noisy, estimates), estimates.value("scatter"))
    reach = np.zeros((len(estimates.covariance), len(excess)))
    reach[estimates.positions("_height", "coef")] = np.eye(len(excess))
    reach[estimates.positions("intercept")] = np.append(1, -centre)
    estimates.widen(reach @ excess @ reach.T)
