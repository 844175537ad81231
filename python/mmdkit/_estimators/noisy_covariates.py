"""Fits `MMDRegressor` and `MMDClassifier` where covariates are measured with error."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data.dataset import Dataset
from .._data.rows import Rows
from .._engine import driver
from .._engine.control import Control
from .._engine.estimates import Estimates
from .._input import ErrorBars, Marks, Table
from .._models.glm import families
from .._models.glm.families import Family, NegativeBinomial, OverdispersedPoisson, Poisson
from .._models.laws.support import check_support, rounding, step_inside
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.quantities import line_quantities, pivot
from .._models.responses.cells import Response
from .._models.responses.model import ResponseModel, calibrated
from .._models.responses.pilot import Calibrated, response_pilot
from .._resistant.rings import SetAside
from .._resistant.scale import centre_and_scale
from .._typing import Floats
from ..noise._laws import Gaussian
from ..noise._measurement import Noise
from .base import Fitted, estimate_attributes
from .errors_in_variables import ErrorsInVariablesRegressor
from .line import checked_columns, covariate_design, flag_slopes, with_far_rows
from .regression_rows import condition_on_exact

# Overdispersion is kept if its estimate is this many standard errors above zero.
_OVERDISPERSED = 2.0
_STEEP = 4.0  # the sd of the log odds


def with_exact_response(covariates: Rows, rows: Rows) -> Rows:
    """`rows` of exact covariates, as [X, y] with the noise and the marks of `covariates`."""
    noise, marks, after = covariates.noise, covariates.marks, ((0, 0), (0, 1))
    if noise is not None:
        noise = Noise((*noise.laws, Gaussian()), ErrorBars(np.pad(noise.bars.values, after)))
    if marks is not None:
        marks = Marks(
            np.pad(marks.kinds, after), None if marks.skews is None else np.pad(marks.skews, after)
        )
    values = np.hstack([covariates.values, rows.values])
    return replace(rows, values=values, covariates=covariates.covariates, noise=noise, marks=marks)


def _with_response(change: Callable[[Rows], Floats], rows: Rows) -> Rows:
    return replace(rows, values=np.column_stack([rows.values[:, :-1], change(rows)]))


def _gaussian(estimator: Any, table: Table, data: Dataset, control: Control) -> Fitted:
    """This is the line with errors in the variables, whose scatter is called the scale."""
    scatter = "auto" if estimator.scale is None else estimator.scale
    line = ErrorsInVariablesRegressor(scatter=scatter, fit_intercept=estimator.fit_intercept)
    if data.sample.offsets is not None:
        data = data.map(
            partial(_with_response, lambda rows: rows.values[:, -1] - np.asarray(rows.offsets))
        )
    fitted = line._solver(table, data, True)(control)
    estimates = fitted.result.estimates
    tables: list[dict[str, Any]] = [estimates.values, estimates.errors, estimates.scales]
    for named in tables:
        renamed = {"scale" if name == "scatter" else name: part for name, part in named.items()}
        named.clear()
        named.update(renamed)
    kept = ("_plain_law", "_drawn", "_incomplete", "inlier_fraction_")
    return replace(fitted, attributes={k: v for k, v in fitted.attributes.items() if k in kept})


def _calibrated(estimator: Any, family: Family, known: float | None, rows: Rows) -> Calibrated:
    """Counts start out overdispersed, as calibration leaves them."""
    plain = clone(estimator).set_params(
        noise="gaussian", callback=None, verbose=False, fit_intercept=True
    )
    y = rows.values[:, 0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # they concern a start
        plain.fit(rows.covariates, y, offset=rows.offsets)
    aside = SetAside.from_plain(plain._aside)
    if known is not None:
        return Calibrated(plain.intercept_, plain.coef_, Response(family, known), False, aside)
    found, dispersion = plain._law_at(rows.covariates[:1])
    if isinstance(family, Poisson) and not isinstance(family, NegativeBinomial):
        family = OverdispersedPoisson()
        dispersion = dispersion if isinstance(found, NegativeBinomial) else 0.0
    least = 0.02 / max(float(np.median(y)), 1) if isinstance(family, Poisson) else 1e-12
    return Calibrated(
        plain.intercept_, plain.coef_, Response(family, max(float(dispersion), least)), True, aside
    )


def _solved(
    model: ResponseModel, data: Dataset, control: Control
) -> driver.FitResult[ResponseModel]:
    if isinstance(model.response.family, OverdispersedPoisson):
        problem = model.likelihood(Dataset.of(data.sample), aside := control.aside())
        theta = problem.loss.approach(aside)
        model, variance = problem.moved(theta), problem.loss.sandwich(theta).covariance[-1, -1]
        if not theta[-1] ** 2 > _OVERDISPERSED * np.sqrt(variance):
            model = replace(model, response=Response(Poisson(), 1.0), free_dispersion=False)
    return driver.fit(model, data, control)


def _separated(estimates: Estimates, X: Floats) -> bool:
    """Whether the noise alone could explain the rows on the wrong side of a steep boundary.

    With s the sd of η, that is if 1 / s² is within two of its standard errors of zero.
    """
    coef, at = estimates.value("coef"), estimates.positions("coef")
    gradient = np.atleast_2d(np.cov(X.T)) @ coef
    variance, error = coef @ gradient, gradient @ estimates.covariance[np.ix_(at, at)] @ gradient
    return bool(variance > _STEEP**2 and variance**2 < 4**2 * error)


def _other_family(
    estimator: Any,
    family: Family,
    known: float | None,
    table: Table,
    whole: Dataset,
    control: Control,
) -> Fitted:
    drawn = checked_columns(table, whole, None, estimator.fit_intercept)
    responses, noisy = whole.sample.select(np.array([table.d])), drawn[:-1]
    check_support(family.model, responses.values[:, 0], "y", "this family")
    inside = partial(step_inside, family.model, grid=rounding(responses))
    whole = whole.map(partial(_with_response, lambda rows: inside(rows.values[:, -1])))
    whole = whole.map(partial(condition_on_exact, drawn=drawn))
    exact, far, constant, collinear = covariate_design(
        whole, noisy, estimator.fit_intercept, control, family, known
    )
    data = whole if far is None else whole.without(far)
    pilot = response_pilot(
        data,
        exact,
        partial(_calibrated, estimator, family, known),
        partial(line_quantities, noisy, constant=constant),
        not estimator.fit_intercept and constant is None,
        control,
    )
    result = _solved(pilot, data, control)
    model = result.model if result.model.robust else result.model.judging()
    fitted = FittedMixture(
        model.joint.law.paired, np.array(centre_and_scale(model.joint.subset.values))
    )
    flag_slopes(noisy, collinear, result.estimates, model.joint, fitted)
    if isinstance(family, families.Logistic):
        X = np.empty((len(model.joint.subset), len(noisy)))
        X[:, np.argsort(~noisy, kind="stable")] = calibrated(model.covariates, model.joint.subset)
        separated = np.full(len(noisy), _separated(result.estimates, X))
        result.estimates.flag_slopes(separated, "the true X may separate the classes")
    scores = with_far_rows(whole, far, data.per_row(model.outlier_scores))
    attributes = {"_plain_law": fitted.to_plain(), "_drawn": drawn, "_incomplete": whole.incomplete}
    if isinstance(model.response.family, OverdispersedPoisson):
        attributes["_overdispersion"] = model.response.dispersion
    if control.inlier_fraction is None and scores is not None and whole.rows is not None:
        attributes["inlier_fraction_"] = 1 - float(np.average(scores, weights=whole.rows.weights))
    return Fitted(result, None, scores, attributes)


def fit_noisy(
    estimator: Any,
    family: Family,
    known: float | None,
    table: Table,
    data: Dataset,
    control: Control,
) -> Fitted:
    """`data` holds [X, y], and `known` is the dispersion unless that is to be estimated."""
    for name, default in (("kernel", None), ("kernel_x", None), ("refine", True)):
        if getattr(estimator, name, default) != default:
            raise ValueError(
                f"{name} cannot be set with x_err, as noisy covariates are fitted by likelihood"
            )
    if control.solver == "sgd":
        raise ValueError('solver="sgd" cannot be used with x_err; use solver="auto"')
    control.refine = True
    if isinstance(family, families.Gaussian):
        fitted = _gaussian(estimator, table, data, control)
    else:
        fitted = _other_family(estimator, family, known, table, data, control)
    law = FittedMixture.from_plain(fitted.attributes["_plain_law"]).law
    fitted.attributes.update(
        estimate_attributes(fitted.result.estimates),
        _centre=pivot(fitted.attributes["_drawn"][:-1], law.coordinates),
    )
    return fitted
