"""Robust regression by minimum MMD."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .._data.load import load
from .._data.rows import Rows, make_rows
from .._input import Table, check_choice, check_number, check_same_rows, make_rng
from .._models.glm.families import FAMILIES, Family, Gaussian
from .._storage import public
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from .base import read_covariates, read_response
from .linear_predictor import LinearPredictor


def _rows(table: Table, y: Data, sample_weight: Data, y_unit: str | None = None) -> Rows:
    response = read_response(y, y_unit)
    check_same_rows(table, response)
    return replace(make_rows(response.values, None, sample_weight, table), covariates=table.values)


def _read(X: Data, y: Data, sample_weight: Data) -> tuple[Table, Rows]:
    table = read_covariates(X)
    return table, _rows(table, y, sample_weight)


def _dispersion(family: Family, scale: float) -> float:
    return scale**2 if isinstance(family, Gaussian) else scale


@public("mmdkit")
class MMDRegressor(RegressorMixin, LinearPredictor):  # type: ignore[misc]
    """A generalised linear model that ignores outliers, in y and at leverage points.

    Parameters
    ----------
    family : {"gaussian", "exponential", "gamma", "beta", "poisson"}
        With η = intercept + coef · x, the mean of y is η for the Gaussian family, expit(η) for the
        beta family, and exp(η) for the others.
    kernel_x : Kernel, optional
        A kernel on the covariates, which gives the estimator θ̂ of Alquier & Gerber (2024).
        Without one, this is their θ̃.
    scale : float, optional
        Holds `scale_` fixed.
    kernel : Kernel, optional
        On y, in its units. By default it is scaled to each row's law under a robust pilot fit.
    solver, contamination, max_iter, callback, verbose, random_state
        As for `MMDEstimator`.

    Attributes
    ----------
    coef_ : (p,) array
    intercept_ : float
    scale_ : float
        The residual sd for the Gaussian family. For the others it is the dispersion: 1 / shape for
        gamma, 1 / (1 + precision) for beta, and 1 for exponential and Poisson.
    coef_stderr_, intercept_stderr_, scale_stderr_
        Infinite for a parameter that the data do not determine.
    inlier_fraction_, outlier_score_, outliers_, kernel_, kernel_space_
        As for `MMDEstimator`. The outlier score judges y given x.
    kernel_x_ : Kernel or None
    solver_, converged_, n_iter_, loss_curve_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 1))
    >>> y = 1 + 2 * X[:, 0] + rng.normal(size=1000)
    >>> X[:100], y[:100] = 6, -20
    >>> mk.MMDRegressor().fit(X, y).coef_.round()
    array([2.])
    """

    def __init__(
        self,
        family: str = "gaussian",
        *,
        kernel_x: Kernel | None = None,
        scale: float | None = None,
        kernel: Kernel | None = None,
        solver: str = "auto",
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.family = family
        self.kernel_x = kernel_x
        self.scale = scale
        self.kernel = kernel
        self.solver = solver
        self.contamination = contamination
        self.max_iter = max_iter
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Data, y: Data, *, sample_weight: Data = None) -> Self:
        """Fit the regression.

        Parameters
        ----------
        X : (n, p) array-like, data frame or Dask array
        y : (n,) array-like
            Values that the family cannot produce count as outliers.
        sample_weight : (n,), optional
            Whole numbers count repeated rows. Other weights are relative.
        """
        family = FAMILIES[check_choice("family", self.family, FAMILIES)]
        known: float | None = None
        if family.dispersion_direction is None:
            if self.scale not in (None, 1):
                raise ValueError(f"scale cannot be set for the {self.family} family, where it is 1")
            known = 1.0
        elif self.scale is not None:
            largest = np.ceil(family.largest_dispersion)
            known = _dispersion(family, check_number("scale", self.scale, 0, largest))
        table, data = load(_read, X=X, y=y, sample_weight=sample_weight)
        attributes = {"_family": self.family, "scale_": 1.0, "scale_stderr_": 0.0}
        return self._fit_family(family, known, table, data, y, **attributes)

    def predict(self, X: Data) -> Floats:
        """The mean of y at each row of X."""
        eta = self._eta(X)
        return np.asarray(FAMILIES[self._family].mean(eta))

    def sample(self, X: Data, random_state: Seed = None) -> Floats:
        """Draw one y for each row of X. The seed defaults to the estimator's."""
        eta, family = self._eta(X), FAMILIES[self._family]
        rng = make_rng(self.random_state if random_state is None else random_state)
        params = family.params(np.clip(eta, *family.limits), _dispersion(family, self.scale_))
        return np.asarray(family.model._draw(params, len(eta), rng), dtype=float)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R², as for any regressor. Outliers in y lower it."""
        rows = _rows(self._read_new(X), y, sample_weight, self._y_unit)
        return float(r2_score(rows.values[:, 0], self.predict(X), sample_weight=rows.weights))

    def _summary_details(self) -> list[str]:
        return [f"{self._family} family"]
