"""Linear regression with errors in the variables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.dataset import Dataset
from .._data.load import load
from .._data.rows import Rows
from .._engine.control import Control
from .._input import (
    Table,
    check_count,
    check_number,
    make_rng,
    read_table,
)
from .._measurement.selection import Selection
from .._models.glm.families import Gaussian
from .._models.mixture.prediction import prediction_interval
from .._models.mixture.quantities import line_quantities, pivot
from .._models.mixture.stages import Request
from .._models.mixture.starts import regression_starts
from .._storage import public
from .._typing import Bools, Data, Floats, Seed
from .base import Fitted, estimate_attributes, has_error_bars
from .columns import position
from .goodness import GoodnessOfFitResult
from .latent import LatentEstimator
from .line import (
    allow_for_few_rows,
    check_room_to_miss,
    checked_columns,
    complete_inliers,
    covariate_design,
    flag_slopes,
    read_scatter,
    reduced_chi2,
    scatter_slopes,
)
from .measured_regressor import MeasuredRegressor
from .regression_rows import (
    check_regression,
    condition_on_exact,
    covariate_rows,
    read_regression,
    regression_rows,
    undo_conditioning,
)
from .relation import InverseRelation, orthogonal_scatter


def _selection_arguments(drawn: Bools, rows: Rows) -> tuple[Floats, ...]:
    values = undo_conditioning(replace(rows, noise=None), drawn)[0]
    return values[:, :-1], values[:, -1]


@public("mmdkit")
class ErrorsInVariablesRegressor(MeasuredRegressor, LatentEstimator):
    """y = intercept + coef · x + scatter, for x and y measured with known errors.

    The true values of noisy covariates follow a Gaussian mixture. A covariate with no error in any
    row is exact: the fit conditions on it, and lets the mixture shift with it.

    Parameters
    ----------
    n_components : int or "auto"
        Of the mixture for the true covariates.
    scatter : {"auto", "constant", "varying"} or float
        With "varying", the log of the scatter is linear in the covariates, and "auto" lets the data
        choose. A number holds it fixed; 0 gives York's and Deming's regressions.
    fit_intercept : bool
        False takes the line through the origin.
    noise : str, law, frozen scipy.stats distribution, callable, or a list
        As for `DeconvolutionMixture`. A list has one law for each column of X, then one for y.
    noise_pairing, solver, refine, contamination, max_iter, callback, verbose, random_state
        As for `DeconvolutionMixture`.
    selection : callable, optional
        ``selection(X, y)`` gives the probability that each measured row of two arrays is in the
        sample, as under a flux limit. The fit then describes the whole population.
    kernel : Kernel, optional
        On the columns [X, y], in the data's units. By default it is scaled to the noisy
        covariates and to the residual.

    Attributes
    ----------
    coef_ : (p,) array
    intercept_ : float
    scatter_ : float
        The sd of the true y about the line, or its root mean square over the rows.
    coef_stderr_, intercept_stderr_, scatter_stderr_
        Infinite for a parameter that the data do not determine.
    n_components_, inlier_fraction_, outlier_score_, outliers_, noise_pairing_, refined_
        As for `DeconvolutionMixture`. The outlier score judges y given x, and is 1 for a group of
        rows that a gap in X cuts off.
    kernel_ : Kernel
        The default one acts on the noisy covariates and y.
    solver_, converged_, n_iter_, loss_curve_

    Examples
    --------
    >>> table = mk.datasets.load_tully_fisher()
    >>> line = mk.ErrorsInVariablesRegressor()
    >>> line.fit(table.X, table.y, x_err=table.x_err, y_err=table.y_err).coef_.round()
    array([-9.])
    """

    _reduced_chi2: float

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        scatter: str | float = "auto",
        fit_intercept: bool = True,
        noise: Any = "gaussian",
        noise_pairing: str = "auto",
        selection: Callable[..., Any] | None = None,
        kernel: Any = None,
        solver: str = "auto",
        refine: bool = True,
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            n_components,
            noise=noise,
            noise_pairing=noise_pairing,
            selection=selection,
            kernel=kernel,
            solver=solver,
            refine=refine,
            contamination=contamination,
            max_iter=max_iter,
            callback=callback,
            verbose=verbose,
            random_state=random_state,
        )
        self.scatter = scatter
        self.fit_intercept = fit_intercept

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
        """Fit the line.

        Parameters
        ----------
        X : (n, p) array-like, data frame or Dask array
        y : (n,) array-like
            In y and in noisy covariates, NaN and masked cells are gaps, missing at random.
        x_err : scalar, (n,), (n, p) or (1, p), optional
        y_err : scalar or (n,), optional
            Standard deviations of independent errors.
        err_cov : (n, p + 1, p + 1) or (p + 1, p + 1), optional
            Covariances of the errors of [X, y].
        x_err_plus, y_err_plus : like `x_err` and `y_err`, optional
            The error bars upwards, which makes the others those downwards. A longer one says that
            the true value is more likely above.
        x_upper, x_lower, y_upper, y_lower : booleans like X and y, optional
            The cells that are upper or lower limits. Their error bars may be NaN, which means 0.
        sample_weight : (n,), optional
            Relative weights, such as a survey's. Their scale does not matter.
        counts : (n,), optional
            How many times each row was observed.
        groups : (n,), optional
            Labels of clusters, for standard errors that allow for dependence within each.
        """
        cells = {"x_err": x_err, "y_err": y_err, "err_cov": err_cov}
        cells |= {"x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        cells |= {"y_err_plus": y_err_plus, "y_upper": y_upper, "y_lower": y_lower}
        weights = {"sample_weight": sample_weight, "counts": counts, "groups": groups}
        table, whole = load(partial(read_regression, self.noise), X=X, y=y, **cells, **weights)
        check_regression(table, whole.sample)
        return self._fit(table, self._solver(table, whole, has_error_bars(cells)), y)

    def _solver(
        self, table: Table, whole: Dataset, had_error_bars: bool
    ) -> Callable[[Control], Fitted]:
        drawn = checked_columns(table, whole, self._asked_components(), self.fit_intercept)
        noisy = drawn[:-1]

        def solve(control: Control) -> Fitted:
            kernel = self._user_kernel(whole, table.columns, np.flatnonzero(drawn))
            data = whole.map(partial(condition_on_exact, drawn=drawn))
            exact, far, constant, collinear = covariate_design(
                data,
                noisy,
                self.fit_intercept,
                control,
                Gaussian(),
                None,
                self.selection is not None,
            )
            request = Request(
                self._asked_components(),
                Selection.read(self.selection, partial(_selection_arguments, drawn), data),
                read_scatter(self.scatter, control),
                not self.fit_intercept and constant is None,
            )
            check_room_to_miss(data, request)
            fitted = self._solve(
                data,
                partial(regression_starts, exact=exact),
                kernel,
                partial(line_quantities, noisy, constant=constant),
                partial(flag_slopes, noisy, collinear),
                request,
                control,
                far,
                _had_error_bars=had_error_bars,
                _drawn=drawn,
            )
            rows, estimates, model = (
                complete_inliers(data, fitted.outlier_scores),
                fitted.result.estimates,
                fitted.result.model,
            )
            if fitted.result.refined and self.fit_intercept:
                allow_for_few_rows(rows, noisy, estimates, model)
            chi2 = reduced_chi2(rows, noisy, estimates, model.law, table.d + self.fit_intercept)
            fitted.attributes.update(estimate_attributes(estimates), _reduced_chi2=chi2)
            return fitted

        return solve

    @property
    def reduced_chi2_(self) -> float:
        """Σ residual² / variance over the complete inliers, by their degrees of freedom.

        The variance includes `scatter_`. With ``scatter=0`` this is York's MSWD.
        """
        check_is_fitted(self)
        return float(self._reduced_chi2)

    @property
    def scatter_coef_(self) -> Floats:
        """The slopes of the log of the scatter, which are zero unless it varies."""
        return scatter_slopes(self._law.law, self._drawn[:-1])

    def _selection_arguments(self, rows: Rows) -> tuple[Floats, ...]:
        return _selection_arguments(self._drawn, rows)

    def _replica(self, seed: int) -> Any:
        replica = super()._replica(seed)
        if isinstance(self.scatter, str):
            replica.set_params(scatter="varying" if self.scatter_coef_.any() else "constant")
        return replica

    def _summary_details(self) -> list[str]:
        details = super()._summary_details()
        if not isinstance(self.scatter, str):
            details.append(f"scatter held at {self.scatter:g}; reduced χ² {self.reduced_chi2_:.3g}")
        return details + ["the scatter varies with the covariates"] * bool(self.scatter_coef_.any())

    def _from_pivot(self, values: Floats) -> Floats:
        return values - pivot(self._drawn[:-1], self._law.law.coordinates)

    def predict(self, X: Data, *, x_err: Data = None, **cells: Data) -> Floats:
        """The expected true y.

        Without `x_err`, X holds true values and this is the line. With it, X holds measurements,
        and this is the line at the posterior mean of their true values, which predicts better.
        """
        cells["x_err"] = x_err
        table, noisy = self._table(X, cells), self._drawn[:-1]
        values, rows = table.values, covariate_rows(self.noise, table, **cells)
        rows = condition_on_exact(rows, noisy)
        if noisy.any() and (rows.noise or rows.marks):
            values = values.copy()
            values[:, noisy] = self._law.covariates_only().denoise(rows)[0]
        return np.asarray(self._estimates.value("_height") + self._from_pivot(values) @ self.coef_)

    def confidence_band(self, X: Data, level: float = 0.95) -> Floats:
        """Pointwise limits of the line at true values X, as (n, 2). It leaves out the scatter."""
        gaps = self._from_pivot(self._read_new(X).values)
        reach = self._estimates.band(gaps, check_number("level", level, 0, 1))
        return np.asarray(self.predict(X)[:, None] + reach)

    def predict_interval(
        self,
        X: Data,
        *,
        x_err: Data = None,
        y_err: Data = None,
        level: float = 0.95,
        **cells: Data,
    ) -> Floats:
        """The central interval of a new y that is no outlier, as (n, 2).

        It includes the scatter, the uncertainty of the fit, and the error bars that are given.

        Parameters
        ----------
        X : (n, p) array-like
        x_err : array-like, optional
            With it X holds measurements, and without it true values.
        y_err : array-like, optional
            With it the interval is of a measured y, and without it of the true y.
        level : float
        **cells
            `err_cov`, and limits and asymmetric bars, as for ``fit``.
        """
        cells |= {"x_err": x_err, "y_err": y_err}
        table, level = self._table(X, cells), check_number("level", level, 0, 1)
        noise = self.noise if has_error_bars(cells) else "gaussian"
        unseen = np.zeros(table.n)  # only holds y's place
        rows = regression_rows(noise, table, unseen, self._y_unit, **cells)
        rows, values = condition_on_exact(rows, self._drawn), table.values.copy()
        if m := rows.values.shape[1] - 1:
            covariates = rows.select(np.arange(m))
            values[:, self._drawn[:-1]] = self._law.covariates_only().denoise(covariates)[0]
        variances = self._estimates.line_variances(self._from_pivot(values))
        return prediction_interval(self._law.law, rows, self._estimates, variances, level)

    @property
    def orthogonal_scatter_(self) -> float:
        """The scatter across the line, scatter / √(1 + ‖coef‖²). It depends on the axes' units."""
        return float(orthogonal_scatter(self._estimates).value("scatter"))

    @property
    def orthogonal_scatter_stderr_(self) -> float:
        """Its standard error, by the delta method."""
        return float(orthogonal_scatter(self._estimates).stderr("scatter"))

    def inverse(self, column: int | str | None = None) -> InverseRelation:
        """The line solved for a covariate: x = (y − intercept ± scatter) / coef.

        This is not the regression of x on y, which is flatter where there is scatter. To predict x
        from y, fit again with the two swapped.

        Parameters
        ----------
        column : int or str, optional
            The covariate to solve for, if there are several. y takes its place in ``coef_``.

        Returns
        -------
        object
            With ``coef_``, ``intercept_``, ``scatter_``, their ``*_stderr_`` by the delta method,
            ``conf_int()``, ``cov_params()`` and ``summary()``. Standard errors are infinite if the
            slope's 95% interval holds zero.
        """
        estimates, names = self._estimates, self._feature_names
        if column is None and len(names) > 1:
            raise ValueError(f"column must say which covariate to solve for, of {names}")
        return InverseRelation(estimates, names, position(column or 0, names, len(names)))

    def denoise(
        self, X: Data, y: Data, *, x_err: Data = None, y_err: Data = None, **cells: Data
    ) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of the true [X, y], both (n, p + 1)."""
        rows = self._rows(X, y, {"x_err": x_err, "y_err": y_err, **cells})
        means = undo_conditioning(rows, self._drawn)[0]
        sds = np.zeros_like(means)
        means[:, self._drawn], sds[:, self._drawn] = self._law.denoise(rows)
        return means, sds

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, *, exact: Data = None
    ) -> tuple[Floats, Floats]:
        """Draw true values, as X and y.

        The fit has no law for exact covariates. Give their values in `exact`, with one column
        for each, and one row or `n_samples` rows.
        """
        law, drawn, n = self._law, self._drawn, check_count("n_samples", n_samples)
        given = np.empty((1, 0)) if exact is None else read_table("exact", exact).values
        if given.shape[1] != np.sum(~drawn) or len(given) not in (1, n):
            raise ValueError(
                f"exact has shape {given.shape}; it must give the fit's {np.sum(~drawn)} exact "
                f"covariate(s), in 1 or {n} rows"
            )
        values = np.empty((n, len(drawn)))
        values[:, ~drawn] = given
        rng = make_rng(self.random_state if random_state is None else random_state)
        values[:, drawn] = law.draw(values[:, ~drawn], rng)
        return values[:, :-1], values[:, -1]

    def goodness_of_fit(
        self,
        X: Data,
        y: Data,
        *,
        x_err: Data = None,
        y_err: Data = None,
        n_resamples: int = 199,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        **cells: Data,
    ) -> GoodnessOfFitResult:
        """Test whether the noise-convolved model describes the data that it was fitted to.

        Outliers count against it; leave out ``outliers_`` to test the rest.
        """

        def refit(replica: Self, rows: Rows) -> None:
            values, bars = undo_conditioning(rows, self._drawn)
            if bars is None or bars.ndim == 3:
                replica.fit(values[:, :-1], values[:, -1], err_cov=bars)
            else:
                replica.fit(values[:, :-1], values[:, -1], x_err=bars[:, :-1], y_err=bars[:, -1:])

        rows = self._rows(X, y, {"x_err": x_err, "y_err": y_err, **cells})
        return self._goodness_of_fit(rows, refit, n_resamples, n_jobs, random_state)

    @property
    def coef_names_(self) -> list[str]:
        """The name of each entry of ``coef_``, such as ``age`` or ``site[Oslo]``."""
        return self._feature_names

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        return {"coef": self._feature_names}
