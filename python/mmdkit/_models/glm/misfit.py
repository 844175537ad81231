"""What a regression cannot mend, and has to say."""

import numpy as np
from scipy import special

from ..._resistant.design import least_squares
from ...exceptions import InlierFractionWarning
from .families import Exponential, Logistic, Poisson
from .objectives import PilotFit

_SURE = 5.0  # in standard errors, so that chance all but never gives a warning
_SHOULDER = (2.5, 3.5)  # normal scores that a heavy tail fills, and gross outliers do not
_LEAST_MEAN = 0.9  # of the fitted mean over the observed
_CURVED_SHARE = 0.1  # of the residual variance


def _repeats(fit: PilotFit) -> float:
    """How many of the subset's rows make one observation, since weights are met by repeating."""
    return max(len(fit.subset) / fit.subset.size, 1)


def _heavy_tail(fit: PilotFit) -> str | None:
    rows = fit.subset
    y, z = rows.values[:, 0], fit.row_scores(rows)
    counted = fit.family.model._possible(y) & ~fit.aside(rows.covariates)
    expected = counted.sum() * np.diff(special.ndtr(_SHOULDER))[0]
    found = np.sum(counted & (z > _SHOULDER[0]) & (z < _SHOULDER[1]))
    if found < 2 * expected + _SURE * np.sqrt(expected * _repeats(fit)):
        return None
    fitted = fit.family.mean(fit.eta(rows))
    ratio = fitted[counted].sum() / y[counted].sum()
    if ratio > _LEAST_MEAN:
        return None
    return (
        f"The fitted mean is only {ratio:.0%} of the mean of y, whose tail is heavier than the "
        "family's. The flagged rows hold much of the total, and predict leaves them out."
    )


def _curvature(fit: PilotFit) -> str | None:
    """Ramsey's test: whether the square of η explains the residuals of the rows that count."""
    rows = fit.subset.take(np.flatnonzero(fit.subset_taper > 0.5))
    if len(rows) <= len(fit.coef) + 1:
        return None
    eta, full = (
        fit.eta(rows),
        fit.columns(rows.covariates),
    )
    line = full @ fit.coef
    mean, weights = fit.family.mean(eta), fit.information_of(rows) * fit.unit**2
    square, residuals = (
        np.sqrt(weights) * (v - full @ least_squares(full, v, weights))
        for v in (
            ((line - line.mean()) / fit.unit) ** 2,
            (rows.values[:, 0] - mean) / fit.family.slope(mean) / fit.unit,
        )
    )
    products = square * residuals
    sure = abs(products.sum()) > _SURE * np.linalg.norm(products) * np.sqrt(_repeats(fit))
    share = products.sum() ** 2 / (square @ square * (residuals @ residuals) + 1e-300)
    exact = residuals @ residuals < 0.01 * len(rows)  # they are then rounding errors
    if exact or not sure or share < _CURVED_SHARE:
        return None
    return (
        f"The relation is curved: a squared term would explain {share:.0%} of the residual "
        "variance. Transform y or the covariates, or add such terms."
    )


def misfits(fit: PilotFit) -> list[tuple[str, type[Warning]]]:
    """Messages, with the warning that each calls for."""
    found: list[tuple[str, type[Warning]]] = []
    skewed = fit.tapered and isinstance(fit.family, Exponential | Poisson)
    if skewed and (message := _heavy_tail(fit)):
        found.append((message, InlierFractionWarning))
    if not isinstance(fit.family, Logistic) and (message := _curvature(fit)):
        found.append((message, UserWarning))
    return found
