"""Collects what the fit of a curve found."""

from typing import Any, cast

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import Rows
from .._engine.driver import FitResult
from .._engine.estimates import Estimates
from .._models.curve.fitted import FittedCurve
from .._models.curve.model import CurveModel
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.likelihood import NoisyMixture
from .._models.mixture.search import search_rows
from .._resistant.scale import centre_and_scale
from ..kernels import Kernel
from .base import Fitted


def _check_errors(estimates: Estimates, model: CurveModel, rows: Rows) -> None:
    """Widens the standard errors of the parameters that the data barely determine."""
    law, names = model.law.without_bars(), model.law.curve.names
    covariates = NoisyMixture(law.axes.coordinates, law.mixture, np.ones(law.shape.m))
    swamped = FittedMixture(covariates, np.empty(0)).swamped(rows).any()
    for name in names:
        estimates.flag(name, swamped, "the noise in x swamps its spread")
    assert model.profile is not None
    errors = np.array([estimates.errors[name] for name in names])
    widened = model.profile.widened(errors, model.rivals)
    for j in np.flatnonzero(widened > errors):
        estimates.flag(names[j], np.isinf(widened[j]), "the data do not bound it")
        if np.isfinite(widened[j]):
            estimates.errors[names[j]] = np.array(widened[j])
            estimates.covariance[j] *= widened[j] / errors[j]
            estimates.covariance[:, j] *= widened[j] / errors[j]


def collect(
    result: FitResult[CurveModel], data: Dataset, values_only: bool, attributes: dict[str, Any]
) -> Fitted:
    """`values_only` leaves out what a resample has no use for."""
    model, estimates, rows = result.model, result.estimates, search_rows(data.sample)
    law, names = model.law.without_bars(), model.law.curve.names
    fitted = FittedCurve(law, np.array(centre_and_scale(rows.values)), model.size)
    # The solver's last step may have crossed a bound by a hair.
    for name, value in zip(names, law.params, strict=True):
        estimates.values[name] = np.array(value - estimates.scales[name].origin)
    estimates.values["scatter"] = np.array(np.maximum(estimates.values["scatter"], 0))

    scores, chi2 = None, np.nan
    if not values_only:
        assert model.profile is not None
        _check_errors(estimates, model, rows.take(model.far.near(rows)))
        inliers = np.flatnonzero(model.profile.summit.inliers >= 0.5)
        chi2 = fitted.reduced_chi2(data.sample.take(model.far.near(data.sample)[inliers]))
        judge = model.with_background(rows) if model.log_odds is None else model
        scores = data.per_row(judge.outlier_scores)
    slopes = estimates.value("scatter_coef") if model.varying else np.zeros(len(law.axes.noisy))
    attributes = attributes | {
        "params_": dict(zip(names, law.params.tolist(), strict=True)),
        "stderr_": {name: estimates.stderr(name) for name in names},
        "scatter_": estimates.value("scatter"),
        "scatter_stderr_": estimates.stderr("scatter"),
        "scatter_coef_": slopes,
        "reduced_chi2_": chi2,
        "n_components_": law.n_components,
        "noise_pairing_": "trend" if model.law.trends else model.measurement.name,
        "_incomplete": data.incomplete,
        "_plain_curve": fitted.to_plain(),
    }
    return Fitted(result, cast(Kernel, None), scores, attributes)
