"""A curve of the user's through data with errors in the variables."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .. import _core
from .._data.load import load
from .._data.rows import Rows, check_enough_rows
from .._engine import driver
from .._engine.control import Control
from .._input import check_choice, check_count, check_not_rescaled, check_number
from .._models.curve.fitted import FittedCurve
from .._models.curve.function import CurveFunction
from .._models.curve.search import find_curve
from .._models.mixture.search import MOST_COMPONENTS
from .._models.mixture.stages import Request
from .._storage import public
from .._typing import Data, Floats, Seed
from .base import Fitted, check_names, has_error_bars
from .curve_results import collect
from .latent import describe_noise
from .line import check_room_to_miss, read_scatter
from .measured_regressor import MeasuredRegressor
from .regression_rows import (
    X_ROUTED,
    check_regression,
    condition_on_exact,
    read_regression,
    regression_rows,
)


@public("mmdkit")
class CurveRegressor(MeasuredRegressor):
    """y = curve(params, X) + scatter, for X and y measured with known errors.

    The true values of noisy covariates follow a Gaussian mixture, which is fitted with the curve.
    A covariate with no error in any row is exact. The fit is a likelihood in which each row counts
    by its probability of being an inlier.

    Parameters
    ----------
    curve : callable
        ``curve(params, X)`` returns the mean of y at true covariates, as (k,). `params` is a dict
        of floats, and X a (k, p) array. X holds many candidates for each row's true value, so the
        function must work on any rows. It may give NaN for those outside its domain.
    start : dict
        A rough value for each parameter.
    bounds : dict, optional
        (low, high) by name, with None for no bound. An estimate may end on a bound.
    scatter : {"auto", "constant", "varying"} or float
        The sd of the true y about the curve. The log of a varying one is linear in the covariates,
        and ``"auto"`` chooses. A number holds it fixed.
    noise : str, law, frozen scipy.stats distribution, callable, or a list
        As for `DeconvolutionMixture`. A list has one law for each column of X, then one for y.
    noise_pairing : {"auto", "paired"}
        ``"auto"`` allows for error bars that follow the value.
    n_components : int or "auto"
        Of the mixture for the true covariates.
    contamination, max_iter, callback, verbose
        As for `DeconvolutionMixture`. With ``contamination=0`` the fit is maximum likelihood.
    random_state : int, optional
        Unused, since the fit is deterministic.

    Attributes
    ----------
    params_, stderr_ : dict
        By parameter name. The error of one that the data do not determine is infinite.
    scatter_, scatter_stderr_ : float
        Of a varying scatter, the root mean square over the rows.
    scatter_coef_ : (p,) array
        The slopes of the scatter's log, which are zero for a constant one.
    reduced_chi2_ : float
        The complete inliers' χ² from the nearest point of the curve, by its degrees of freedom.
        Their variances include `scatter_`, so it is a test of the error bars with ``scatter=0``.
    n_components_, inlier_fraction_, outlier_score_, outliers_, noise_pairing_
        As for `DeconvolutionMixture`. The outlier score judges y given x, and is 1 for a group of
        rows that a gap in X cuts off.
    converged_, n_iter_, loss_curve_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> true = rng.normal(size=200)
    >>> X, y = rng.normal(true, 0.5)[:, None], rng.normal(2 * np.exp(0.7 * true), 0.1)
    >>> def growth(params, X):
    ...     return params["size"] * np.exp(params["rate"] * X[:, 0])
    >>> fit = mk.CurveRegressor(growth, {"size": 1, "rate": 0}).fit(X, y, x_err=0.5, y_err=0.1)
    >>> round(fit.params_["size"]), round(fit.params_["rate"], 1)
    (2, 0.7)
    """

    # What other estimators leave to the user.
    solver, refine, kernel = "exact", True, None

    _is_replica = False  # for a resample, whose standard errors are not read

    def __init__(
        self,
        curve: Callable[[dict[str, float], Floats], Any],
        start: Mapping[str, float],
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        *,
        scatter: str | float = "auto",
        noise: Any = "gaussian",
        noise_pairing: str = "auto",
        n_components: int | str = "auto",
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.curve = curve
        self.start = start
        self.bounds = bounds
        self.scatter = scatter
        self.noise = noise
        self.noise_pairing = noise_pairing
        self.n_components = n_components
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
        y_err: Data = None,
        err_cov: Data = None,
        x_err_plus: Data = None,
        y_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        y_upper: Data = None,
        y_lower: Data = None,
        sample_weight: Data = None,
        counts: Data = None,
        groups: Data = None,
    ) -> Self:
        """Fit the curve. The arguments are those of `ErrorsInVariablesRegressor.fit`."""
        curve = CurveFunction.read(self.curve, self.start, self.bounds)
        pairing, size = check_choice("noise_pairing", self.noise_pairing, ["auto", "paired"]), None
        if not (isinstance(self.n_components, str) and self.n_components == "auto"):
            name = 'n_components, unless it is "auto",'
            size = check_count(name, self.n_components, 1, MOST_COMPONENTS)
        cells = {"x_err": x_err, "y_err": y_err, "err_cov": err_cov}
        cells |= {"x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        cells |= {"y_err_plus": y_err_plus, "y_upper": y_upper, "y_lower": y_lower}
        weights = {"sample_weight": sample_weight, "counts": counts, "groups": groups}
        table, whole = load(partial(read_regression, self.noise), X=X, y=y, **cells, **weights)
        check_regression(table, whole.sample)
        count, noisy = len(curve.names), whole.noisy[:-1]
        check_enough_rows(whole.sample, count + 2, f"a curve with {count} parameter(s)")
        check_not_rescaled(table.values, noisy)
        if noisy.sum() > _core.curve.MOST_NOISY:
            raise ValueError(
                f"X has {noisy.sum()} noisy columns, and a curve takes {_core.curve.MOST_NOISY}"
            )
        drawn = np.append(noisy, True)

        def solve(control: Control) -> Fitted:
            data = whole.map(partial(condition_on_exact, drawn=drawn))
            scatter = read_scatter(self.scatter, control)
            check_room_to_miss(whole, Request(size, None, scatter))
            pilot = find_curve(curve, data, noisy, scatter, size, pairing, control)
            attributes = {"_had_error_bars": has_error_bars(cells), "_drawn": drawn}
            return collect(driver.fit(pilot, data, control), data, self._is_replica, attributes)

        return self._fit(table, solve, y)

    @property
    def _law(self) -> FittedCurve:
        check_is_fitted(self)
        return FittedCurve.from_plain(self._plain_curve)

    def predict(self, X: Data, *, x_err: Data = None, **cells: Data) -> Floats:
        """The expected true y.

        Without `x_err`, X holds true values and this is the curve. With it, X holds measurements,
        and this is the mean of the curve over their true values, which predicts better. `cells`
        are the limits and asymmetric bars of X, as for ``fit``.
        """
        cells["x_err"] = x_err
        check_names(cells, X_ROUTED)
        table, law = self._table(X, cells), self._law
        if all(cell is None for cell in cells.values()) and not np.isnan(table.values).any():
            return law.law.curve(law.law.params, table.values)
        noise, unseen = "gaussian" if x_err is None else self.noise, np.zeros(table.n)
        rows = condition_on_exact(regression_rows(noise, table, unseen, **cells), self._drawn)
        return law.expected(rows)

    def confidence_band(self, X: Data, level: float = 0.95) -> Floats:
        """Pointwise limits of the curve at true values X, as (n, 2), by the delta method.

        It leaves out the scatter.
        """
        table, level = self._read_new(X), check_number("level", level, 0, 1)
        estimates, slopes, names = (
            self._estimates,
            self._law.slopes(table.values),
            list(self.params_),
        )
        at, unknown = estimates.positions(*names), np.isinf(list(self.stderr_.values()))
        variances = np.abs(np.sum(slopes @ estimates.covariance[np.ix_(at, at)] * slopes, axis=1))
        variances[slopes[:, unknown].any(axis=1) | np.isnan(variances)] = np.inf
        reach = np.outer(np.sqrt(variances) * estimates.multiplier(level), [-1, 1])
        law = self._law.law
        return np.asarray(law.curve(law.params, table.values)[:, None] + reach)

    def conf_int(self, level: float = 0.95) -> dict[str, Floats]:
        """Confidence intervals from the sandwich covariance, cut at the bounds.

        Returns
        -------
        dict of arrays
            (low, high) for each parameter, and for the scatter.
        """
        limits, curve = super().conf_int(level), self._law.law.curve
        for name, low, high in zip(curve.names, curve.low, curve.high, strict=True):
            limits[name] = np.clip(limits[name], low, high)
        return limits

    def _mean_log_density(self, rows: Rows) -> float:
        return self._law.score(rows)

    def _summary_details(self) -> list[str]:
        size = f"true covariates in {self.n_components_} component{'s' * (self.n_components_ > 1)}"
        lines = [size if self._drawn[:-1].any() else "exact covariates", *describe_noise(self)]
        if not isinstance(self.scatter, str):
            lines.append(f"scatter held at {self.scatter:g}; reduced χ² {self.reduced_chi2_:.3g}")
        return [self._law.law.curve.label, *lines]

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        return {"scatter_coef": [f"log scatter: {name}" for name in self._feature_names]}

    def _replica(self, seed: int) -> Self:
        """It starts from this fit, and keeps the choices that this fit made."""
        replica: Self = (
            super()._replica(seed).set_params(start=self.params_, n_components=self.n_components_)
        )
        if isinstance(self.scatter, str):
            replica.scatter = "varying" if "scatter_coef" in self._estimates.names else "constant"
        replica.noise_pairing = "paired" if self.noise_pairing_ == "paired" else "auto"
        replica._is_replica = True
        return replica
