"""Sets a line with errors in the variables up for the engine, and collects what it found."""

from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import Rows
from .._engine.control import Control
from .._engine.driver import FitResult
from .._input import check_choice, check_number, reject_rows
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.model import MixtureModel
from .._models.mixture.stages import Request
from .._resistant.design import Design
from .._typing import Bools, Floats


def read_scatter(scatter: object, control: Control) -> str | float:
    if not isinstance(scatter, str):
        if np.ndim(scatter) == 0 and scatter == 0:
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


def constant_in(covariates: Floats, exact: Design, noisy: Bools) -> Floats | None:
    """The coefficients of exact covariates that sum to one in every row, if there are any."""
    if not exact.collinear.any():
        return None
    found = np.zeros(len(noisy))
    found[~noisy] = np.linalg.lstsq(covariates, np.ones(len(covariates)))[0]
    return found if np.allclose(covariates @ found[~noisy], 1, rtol=0, atol=1e-9) else None


def flag_slopes(
    noisy: Bools, collinear: Bools, result: FitResult[MixtureModel], fitted: FittedMixture
) -> None:
    swamped, redundant = np.zeros((2, len(noisy)), dtype=bool)
    redundant[~noisy] = collinear
    if not result.model.through_origin:  # or the mean of x would determine the slope
        swamped[noisy] = fitted.swamped(result.model.subset)
    result.estimates.flag_slopes(
        swamped, "the noise in x swamps its spread, or noisy columns of X are collinear"
    )
    result.estimates.flag_slopes(redundant, "columns of X are constant or collinear")


def reduced_chi2(
    rows: Rows, noisy: Bools, fit: dict[str, Any], factors: Floats | float, n_fitted: int
) -> float:
    """Σ residual² / variance over the complete rows, by their degrees of freedom. `factors`
    multiply the scatter's variance."""
    slopes = np.append(-fit["coef_"][noisy], 1)
    residuals = (
        rows.recentred().values @ slopes
        - rows.covariates @ fit["coef_"][~noisy]
        - fit["intercept_"]
    )
    variances = np.broadcast_to(fit["scatter_"] ** 2 * factors, len(rows))
    if rows.noise is not None:
        bars, slopes = rows.noise.bars, slopes * rows.noise.sizes
        variances = variances + (
            bars.values @ slopes @ slopes if bars.correlated else bars.values**2 @ slopes**2
        )
    weights = rows.weights * (rows.marks is None or ~rows.marks.kinds.any(axis=1)) * (variances > 0)
    size = rows.size * weights.sum() / rows.weights.sum()
    if size <= n_fitted:
        return np.nan
    return float(
        np.average(residuals**2 / (variances + 1e-300), weights=weights) * size / (size - n_fitted)
    )
