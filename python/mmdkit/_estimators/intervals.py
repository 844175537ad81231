"""Bands, prediction intervals and ratios for generalised linear models."""

from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from .._engine.predictive import quantiles
from .._input import check_number
from .._models.glm.families import Family, Gaussian, Logistic
from .._typing import Data, Floats, Ints
from .linear_predictor import LinearPredictor

_TINY = 1e-300
_POINTS, _POINT_WEIGHTS = hermegauss(9)  # for the uncertainty of η
# What exp(coef) is, for the families whose link is not the logarithm of a continuous mean.
_RATIOS = {
    "gaussian": None,
    "beta": "odds ratio",
    "poisson": "rate ratio",
    "negative_binomial": "rate ratio",
}


def family_of(fit: LinearPredictor, covariates: Floats) -> tuple[Family, Any]:
    """The family of y, and its dispersion at each row, as (n,)."""
    family, dispersion = (Logistic(), 1) if hasattr(fit, "classes_") else fit._law_at(covariates)
    return family, np.maximum(dispersion, np.full(len(covariates), _TINY))


def response_moments(family: Family, eta: Floats, dispersions: Any) -> tuple[Floats, Floats]:
    """The mean of y, and its variance: (d mean / dη)² over the information in η."""
    mean = family.mean(np.clip(eta, *family.limits))
    return mean, family.slope(mean) ** 2 / family.information(eta, dispersions)


def mean_band(fit: LinearPredictor, X: Data, level: float, offset: Data) -> Floats:
    """The inverse link of η ± t · se(η)."""
    table = fit._read_new(X)
    reach = fit._estimates.band(table.values - fit._centre, check_number("level", level, 0, 1))
    return np.asarray(
        family_of(fit, table.values)[0].mean(fit._eta(table, offset)[:, None] + reach)
    )


def _response_quantiles(
    family: Family, dispersion: float, eta: Floats, sds: Floats, level: float
) -> Floats:
    """Of the family's law, averaged over η ~ N(eta, sds²)."""
    model, weights = family.model, _POINT_WEIGHTS / _POINT_WEIGHTS.sum()
    etas = np.clip(eta[:, None] + sds[:, None] * _POINTS, *family.limits)

    def back(u: Floats) -> Floats:
        """The search is in the link of y, or for counts in log(1 + y)."""
        return np.asarray(np.floor(np.expm1(u)) if model._discrete else family.mean(u))

    def cdf(u: Floats, rows: Ints) -> Floats:
        return np.asarray(
            model._cdf(family.params(etas[rows], dispersion), back(u)[:, None]) @ weights
        )

    # By Cantelli's inequality, no quantile is further above the mean than this.
    means, variances = response_moments(family, etas, dispersion)
    top = (means + np.sqrt(variances * level / (1 - level))).max(axis=1)
    if model._discrete:
        u = quantiles(cdf, np.zeros(len(eta)), np.log(top + 2), level, 0.2 / (2 + top.max()))
        return np.asarray(np.round(np.expm1(u)))
    top = np.minimum(top, np.nextafter(model._support[1], 0))
    least = np.full(len(eta), np.log(_TINY))
    return back(quantiles(cdf, least, family.link(top), level, 1e-9))


def response_interval(
    fit: LinearPredictor, X: Data, level: float, offset: Data, cells: dict[str, Data]
) -> Floats:
    """The central interval of a new y, with the uncertainty of η, which is taken as normal."""
    measured = any(value is not None for value in cells.values())
    table = fit._read_new(X, gaps=measured)
    eta = fit._expected(np.asarray, table, offset, cells)
    values = np.where(np.isnan(table.values), fit._centre, table.values)
    variances = fit._estimates.line_variances(values - fit._centre)
    if measured:
        variances += np.maximum(fit._expected(np.square, table, offset, cells) - eta**2, 0)
    family, dispersions = family_of(fit, values)
    level = check_number("level", level, 0, 1)
    if isinstance(family, Gaussian):
        reach = np.sqrt(dispersions + variances) * fit._estimates.multiplier(level)
        return np.asarray(eta[:, None] + np.outer(reach, [-1, 1]))
    known, tail = np.isfinite(variances) & (eta < family.limits[1]), (1 + level) / 2
    # A t law of η is stood in for by the normal law that has the same limits.
    widening = fit._estimates.multiplier(level) / special.ndtri(tail)
    sds = widening * np.sqrt(np.where(known, variances, 0))
    ends = [_response_quantiles(family, dispersions[0], eta, sds, end) for end in (1 - tail, tail)]
    return np.where(known[:, None], np.column_stack(ends), family.model._support)


class RegressorIntervals(LinearPredictor):
    def confidence_band(self, X: Data, level: float = 0.95, *, offset: Data = None) -> Floats:
        """Pointwise limits of the mean of y, as (n, 2). They leave out the spread of y about it."""
        return mean_band(self, X, level, offset)

    def predict_interval(
        self,
        X: Data,
        *,
        x_err: Data = None,
        offset: Data = None,
        level: float = 0.95,
        **cells: Data,
    ) -> Floats:
        """The central interval of a new y that is no outlier, as (n, 2).

        It includes the uncertainty of the coefficients and, with `x_err`, of the true X. For
        counts the ends are whole numbers that belong to the interval, which therefore covers at
        least `level`.
        """
        return response_interval(self, X, level, offset, {"x_err": x_err, **cells})

    def _ratio_name(self) -> str | None:
        return _RATIOS.get(self._family, "mean ratio")


class ClassifierIntervals(LinearPredictor):
    def confidence_band(self, X: Data, level: float = 0.95, *, offset: Data = None) -> Floats:
        """Pointwise limits of the probability of ``classes_[1]``, as (n, 2)."""
        return mean_band(self, X, level, offset)

    def _ratio_name(self) -> str | None:
        return "odds ratio"
