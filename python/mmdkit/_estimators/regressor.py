"""Robust regression by minimum MMD."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._data.rows import Rows
from .._engine.driver import FitResult
from .._input import Table, check_choice, check_number, check_same_rows, make_rng
from .._models.glm.families import FAMILIES, Family, Gaussian, OverdispersedPoisson
from .._models.glm.model import GeneralisedLinearModel
from .._models.glm.scale_trend import ScaleTrend
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.scatter_trend import ScatterTrend
from .._resistant.background import MOST_OUTLIERS
from .._storage import public
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from .base import read_response
from .intervals import RegressorIntervals
from .line import scatter_slopes
from .linear_predictor import response_rows

_ROWS_OF_RATES = 20  # that many counts are all even by chance once in a million times


def _rows(table: Table, y: Data, y_unit: str | None = None, **weights: Data) -> Rows:
    response = read_response(y, y_unit)
    check_same_rows(table, response)
    return response_rows(response.values, table, **weights)


def _refuse_rates(rows: Rows) -> None:
    """Counts over their exposures, weighted by those, can be whole numbers by chance."""
    y, weights = rows.values[:, -1], rows.unit_weights
    counted, fractions = y > 0, y != np.round(y)
    rates = fractions[counted].sum() > MOST_OUTLIERS * counted.sum()
    if np.ptp(weights) > 0:
        # If one unit is the longest exposure, rows with a part of it hold multiples of 1 / part.
        light = counted & (weights < weights.max())
        multiples = y[light] * weights[light] / weights.max()
        whole = np.abs(multiples - np.round(multiples)) < 1e-6 * multiples
        rates |= fractions.any() or (light.sum() >= _ROWS_OF_RATES and whole.all())
    if rates:
        raise ValueError(
            "y looks like rates, but this family needs whole numbers that count events. Pass the "
            "counts as y and offset=np.log(exposure), without the exposure as sample_weight"
        )


def _dispersion(family: Family, scale: float) -> float:
    return scale**2 if isinstance(family, Gaussian) else scale


@public("mmdkit")
class MMDRegressor(RegressorMixin, RegressorIntervals):  # type: ignore[misc]
    """A generalised linear model that ignores outliers, in y and at leverage points.

    Parameters
    ----------
    family : {"gaussian", "exponential", "gamma", "beta", "poisson", "negative_binomial"}
        With η = intercept + coef · x + offset, the mean of y is η for the Gaussian family, expit(η)
        for the beta family, and exp(η) for the others.
    fit_intercept : bool, default True
        False holds the intercept at zero.
    noise : str, law, frozen scipy.stats distribution, callable, or a list with one for each column
        The law of the errors that `x_err` scales, as for `DeconvolutionMixture`.
    kernel_x : Kernel, optional
        A kernel on the covariates, which gives the estimator θ̂ of Alquier & Gerber (2024).
        Without one, this is their θ̃.
    scale : {"constant", "varying"} or float, optional
        A number holds `scale_` fixed. With "varying", the log of a Gaussian sd is linear in the
        covariates. By default the data choose.
    kernel : Kernel, optional
        On y, in its units. By default it is scaled to each row's law under a robust pilot fit.
    refine : bool, default True
        End with a weighted likelihood, which is about as precise as maximum likelihood. False
        stops at the MMD estimate, as do a `kernel`, a `kernel_x`, SGD and a fixed `contamination`.
    solver, contamination, max_iter, callback, verbose, random_state
        As for `MMDEstimator`.

    Attributes
    ----------
    coef_ : (p,) array
    intercept_ : float
    scale_ : float
        The residual sd for the Gaussian family. For the others it is the dispersion: 1 / shape for
        gamma, 1 / (1 + precision) for beta, 1 for exponential, and α for negative binomial, whose
        variance is mean + α mean². For Poisson it is the variance over the mean, at the mean of y,
        or 1 if the counts show no overdispersion. An sd that varies is a root mean square.
    scale_coef_ : (p,) array
        The slopes of the log of a varying sd, or zeros.
    coef_stderr_, intercept_stderr_, scale_stderr_
        Infinite for a parameter that the data do not determine.
    inlier_fraction_, outlier_score_, outliers_, kernel_, kernel_space_
        As for `MMDEstimator`. The outlier score judges y given x, and is 1 for remote
        rows that were set aside.
    kernel_x_ : Kernel or None
    refined_, solver_, converged_, n_iter_, loss_curve_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 1))
    >>> y = 1 + 2 * X[:, 0] + rng.normal(size=1000)
    >>> X[:100], y[:100] = 6, -20
    >>> mk.MMDRegressor().fit(X, y).coef_.round()
    array([2.])
    """

    _scale_trend: dict[str, Any] | None
    _overdispersion: float

    def __init__(
        self,
        family: str = "gaussian",
        *,
        fit_intercept: bool = True,
        noise: Any = "gaussian",
        kernel_x: Kernel | None = None,
        scale: float | str | None = None,
        kernel: Kernel | None = None,
        refine: bool = True,
        solver: str = "auto",
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.family = family
        self.fit_intercept = fit_intercept
        self.noise = noise
        self.kernel_x = kernel_x
        self.scale = scale
        self.kernel = kernel
        self.refine = refine
        self.solver = solver
        self.contamination = contamination
        self.max_iter = max_iter
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Data,
        y: Data,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
        sample_weight: Data = None,
        counts: Data = None,
        groups: Data = None,
    ) -> Self:
        """Fit the regression.

        Parameters
        ----------
        X : (n, p) array-like, data frame or Dask array
        y : (n,) array-like
            Values that the family cannot produce count as outliers.
        x_err : scalar, (n,), (n, p) or (1, p), optional
            Standard deviations of the errors in X. A column of zeros is exact. The others' true
            values follow a Gaussian mixture that is fitted too, and they may have gaps.
        x_err_plus, x_upper, x_lower : optional
            Asymmetric error bars and limits, as for `ErrorsInVariablesRegressor`.
        offset : (n,) array-like or float, optional
            Added to η, such as the log of each count's exposure. Later calls then need one too.
        sample_weight : (n,), optional
            Relative weights, such as a survey's. Their scale does not matter.
        counts : (n,), optional
            How many times each row was observed.
        groups : (n,), optional
            Labels of clusters, for standard errors that allow for dependence within each.
        """
        family = FAMILIES[check_choice("family", self.family, FAMILIES)]
        known: float | None = None
        varying = None if self.scale is None else self.scale == "varying"
        if isinstance(self.scale, str):
            check_choice("scale", self.scale, ("constant", "varying"))
            if varying and (self.family != "gaussian" or self.kernel or self.kernel_x):
                raise ValueError('scale="varying" needs the gaussian family and default kernels')
            known = 1.0 if self.family == "exponential" else None
        elif family.dispersion_direction is None:
            if self.scale not in (None, 1):
                raise ValueError(f"scale cannot be set for the {self.family} family, except to 1")
            known = None if self.family == "poisson" and self.scale is None else 1.0
        elif self.scale is not None:
            largest = np.ceil(family.largest_dispersion)
            known = _dispersion(family, check_number("scale", self.scale, 0, largest))
        if self.family == "poisson" and self.kernel and not isinstance(self.contamination, str):
            known = 1.0  # the published estimator
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        table, data = self._load(
            _rows,
            X=X,
            y=y,
            offset=offset,
            sample_weight=sample_weight,
            counts=counts,
            groups=groups,
            **cells,
        )
        if family.model._discrete:
            _refuse_rates(data.sample)
        attributes = {"_family": self.family, "scale_": 1.0, "scale_stderr_": 0.0}
        attributes |= {"refined_": True, "_scale_trend": None, "_overdispersion": 0.0}
        return self._fit_family(family, known, table, data, y, varying, **attributes)

    def _law_attributes(self, result: FitResult[GeneralisedLinearModel]) -> dict[str, Any]:
        pilot = result.model.pilot
        overdispersed = isinstance(pilot.family, OverdispersedPoisson)
        return {
            "refined_": result.refined,
            "_scale_trend": pilot.trend._asdict() if pilot.trend else None,
            "_overdispersion": float(pilot.dispersion * overdispersed),
        }

    @property
    def scale_coef_(self) -> Floats:
        """The slopes of the log of the residual sd, which are zero unless it varies."""
        trend = self._scale_trend
        if self._plain_law is not None:
            return scatter_slopes(FittedMixture.from_plain(self._plain_law).law, self._drawn[:-1])
        return np.zeros_like(self.coef_) if trend is None else np.array(trend["slopes"])

    def _law_at(self, covariates: Floats) -> tuple[Family, Any]:
        """The family of y and its dispersion, which is (n,) if it varies."""
        if self._overdispersion:
            return OverdispersedPoisson(), self._overdispersion
        family, trend = FAMILIES[self._family], self._scale_trend
        factors = 1 if trend is None else ScaleTrend(**trend)(covariates)
        if self._plain_law is not None and (of_line := self._plain_law["scatter_trend"]):
            factors = np.sqrt(ScatterTrend(**of_line).at_true(covariates, self._drawn[:-1]))
        return family, _dispersion(family, self.scale_ * factors)

    def predict(
        self,
        X: Data,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
    ) -> Floats:
        """The mean of y at each row of X.

        Without `x_err`, X holds true values. With it, X holds measurements, and the mean is taken
        over their true values too.
        """
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        check_is_fitted(self)
        return self._expected(FAMILIES[self._family].mean, X, offset, cells)

    def sample(self, X: Data, random_state: Seed = None, *, offset: Data = None) -> Floats:
        """Draw one y for each row of X. The seed defaults to the estimator's."""
        table = self._read_new(X)
        eta, (family, dispersion) = self._eta(table, offset), self._law_at(table.values)
        rng = make_rng(self.random_state if random_state is None else random_state)
        params = family.params(np.clip(eta, *family.limits), dispersion)
        return np.asarray(family.model._draw(params, len(eta), rng), dtype=float)

    def score(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
    ) -> float:
        """R², as for any regressor. Outliers in y lower it."""
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        predicted = self.predict(X, offset=offset, **cells)
        rows = _rows(self._read_new(X, gaps=True), y, self._y_unit, sample_weight=sample_weight)
        return float(r2_score(rows.values[:, 0], predicted, sample_weight=rows.weights))

    def _summary_details(self) -> list[str]:
        family = f"{self._family} family" + ", with a scale that varies" * bool(
            self.scale_coef_.any()
        )
        return [family, *super()._summary_details()]
