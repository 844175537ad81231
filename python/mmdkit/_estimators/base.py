"""The base class of all estimators."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from .._data.read import make_rows
from .._engine.bootstrap import BootstrapResult, resample, resample_counts
from .._engine.control import Control, read_control
from .._engine.driver import FitResult
from .._engine.estimates import Estimates
from .._engine.summary import Summary, table_covariance, write_summary
from .._input import (
    Levels,
    Table,
    align_columns,
    check_number,
    check_same_units,
    draw_seed,
    indicator_names,
    indicator_sources,
    indicators,
    inherit_units,
    read_mixed,
    read_table,
    read_vector,
    recode,
    unit_names,
    unit_of_vector,
)
from .._storage import Stored
from .._threads import one_blas_thread
from .._typing import Data, Floats, Seed
from ..exceptions import IdentificationWarning, InlierFractionWarning
from ..kernels import Kernel

_LOW_INLIER_FRACTION = 0.75
_MOST_LEVELS = 2500  # no regression takes more columns
_FIT = "the data of the fit"


@dataclass(frozen=True)
class Fitted:
    """All that a fit found. The estimator takes it over in one step, once nothing can fail."""

    result: FitResult[Any]
    kernel: Kernel | None
    outlier_scores: Floats | None  # None if the rows are not in memory
    attributes: dict[str, Any] = field(default_factory=dict)  # others to set; plain data only
    complaints: Sequence[tuple[str, type[Warning] | None]] = ()  # the model's own


def estimate_attributes(estimates: Estimates) -> dict[str, Any]:
    """Each quantity and its standard error, under scikit-learn's names."""
    values = {f"{name}_": estimates.value(name) for name in estimates.names}
    return values | {f"{name}_stderr_": estimates.stderr(name) for name in estimates.names}


def read_features(X: Data, *, mixed: bool = False, gaps: bool = False) -> Table:
    """Read X, which is two-dimensional as in scikit-learn."""
    table = read_mixed("X", X, gaps=gaps) if mixed else read_table("X", X, gaps=gaps)
    if table.flat:
        raise ValueError(
            f"X has shape ({table.n},), but must be two-dimensional. Reshape your data with "
            "X.reshape(-1, 1) if it is one column"
        )
    return table


def read_covariates(X: Data, *, gaps: bool = False) -> Table:
    """Read a regression's X, with an indicator for each level of a category but the first."""
    table = read_features(X, mixed=True, gaps=gaps)
    widths = np.bincount(indicator_sources(table.levels, drop_first=True), minlength=table.d)
    if widths.max() > _MOST_LEVELS:
        column = (table.columns or ())[widths.argmax()]
        raise ValueError(
            f"X (column {column!r}) has {widths.max() + 1:,} levels, too many for a coefficient "
            "each; drop it if it identifies rows, or merge its rare levels"
        )
    if not widths.any():
        raise ValueError("X has only categorical columns with one level, so no covariate to fit")
    return indicators(table, drop_first=True)


def read_response(y: Data, fit_unit: str | None = None, *, gaps: bool = False) -> Table:
    """`fit_unit` is the unit of the y that was fitted, if this is a later one."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    table = read_vector("y", y, gaps=gaps)
    if not table.flat:
        message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    return inherit_units(table, (fit_unit,), _FIT)


def check_names(arguments: Mapping[str, Data], allowed: Mapping[str, bool]) -> None:
    if unknown := arguments.keys() - allowed.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; expected {list(allowed)}")


def has_error_bars(arguments: Mapping[str, Data]) -> bool:
    return any(value is not None and "err" in name for name, value in arguments.items())


def refuse_error_bars_as_y(X: Table, y: Data) -> None:
    """A density fit ignores y, so error bars passed in its place would be dropped silently."""
    if y is None:
        return
    values = np.asarray(y)
    if values.dtype.kind not in "fiu" or values.size == 0:
        return
    whole = bool((values == np.round(values)).all())
    shaped = values.ndim in (0, 3) or (values.ndim == 2 and values.shape[1] == X.d)
    positive = bool((values >= 0).all())
    labels = whole and np.ptp(values) > 0
    if values.ndim == 3 or (positive and (shaped or not labels)):
        raise ValueError(
            "y is ignored here, but it looks like error bars; pass them by keyword, as "
            "fit(X, err=...) for standard deviations or fit(X, err_cov=...) for covariances"
        )


class MinimumMMD(Stored, BaseEstimator):  # type: ignore[misc]
    """Subclasses take `solver`, `contamination`, `max_iter`, `callback`, `verbose` and
    `random_state`, and implement `fit` through `_fit`."""

    _levels: tuple[Levels | None, ...] | None  # of X's columns, if any is categorical
    _y_unit: str | None
    _n_groups: int | None
    _incomplete: dict[str, int]  # the numbers of gaps and limits

    def _fit(self, X: Table, solve: Callable[[Control], Fitted], y: Data = None) -> Self:
        X, y_unit = X.given, unit_of_vector("y", y)
        with read_control(self) as control, one_blas_thread():
            fitted = solve(control)
        solution, scores = fitted.result.solution, fitted.outlier_scores
        complaints = _complaints(fitted, control)
        for message, category in complaints:
            if category is not None:
                warnings.warn(message, category, stacklevel=3)

        state = {
            "converged_": solution.converged,
            "n_iter_": len(control.losses),
            "loss_curve_": np.array(control.losses),
            "solver_": solution.solver,
            "kernel_": fitted.kernel,
            "inlier_fraction_": solution.inlier_fraction,
            "outlier_score_": scores,
            "outliers_": None if scores is None else scores > 0.5,
            "n_features_in_": X.d,
            "_columns": X.columns,
            "_units": unit_names(X.units),
            "_levels": X.levels if any(X.levels) else None,
            "_y_unit": y_unit,
            "_size": fitted.result.loss.sample.size,
            "_n_groups": fitted.result.loss.sample.n_groups,
            "_incomplete": {},
            "_notes": [message for message, _ in complaints],
            "_plain_estimates": fitted.result.estimates.to_plain(),
            **fitted.attributes,
        }
        if X.columns is not None and all(isinstance(name, str) for name in X.columns):
            state["feature_names_in_"] = np.array(X.columns, dtype=object)
        else:
            self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(state)
        return self

    @property
    def _estimates(self) -> Estimates:
        check_is_fitted(self)
        return Estimates.from_plain(self._plain_estimates)

    @property
    def _feature_names(self) -> list[str]:
        """One for each column of the model, which has indicators in place of categories."""
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        levels = self._levels or [None] * len(names)
        return list(map(str, indicator_names(names, levels, drop_first=True)))

    def _read_new(self, X: Data, *, in_order: bool = False, gaps: bool = False) -> Table:
        """Read rows for a fitted estimator, with named columns moved to the fit's order.

        `in_order` refuses to move them, for when other arguments follow X's order by position.
        """
        check_is_fitted(self)
        if isinstance(X, Table):  # already read
            return X
        table = read_features(X, mixed=self._levels is not None, gaps=gaps)
        if table.d != self.n_features_in_:
            raise ValueError(
                f"X has {table.d} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        given, table = table, align_columns(table, self._columns, table.d, _FIT)
        if in_order and table is not given:
            raise ValueError(
                f"X has its columns in another order than the fit's, {list(self._columns)}"
            )
        table = inherit_units(table, self._units, _FIT)
        if self._levels is None:
            return table
        return indicators(recode(table, self._levels, _FIT), drop_first=True)

    def conf_int(self, level: float = 0.95) -> dict[str, Floats]:
        """Confidence intervals from the sandwich covariance.

        Returns
        -------
        dict of arrays
            By parameter name, without a trailing underscore. Each array has the parameter's
            shape and then a last axis of (low, high).
        """
        estimates, level = self._estimates, check_number("level", level, 0, 1)
        return {name: estimates.interval(name, level) for name in estimates.names}

    def cov_params(self) -> Floats:
        """The sandwich covariance of the estimates, as (k, k) for the k rows of `summary`.

        A parameter that the data do not determine has an infinite variance, and NaN covariances.
        """
        return table_covariance(self._estimates, self._summary_labels())

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the estimates, their standard errors and intervals, and any warnings.

        It prints as text, and has ``to_frame()``, ``to_html()`` and ``to_latex()``.
        """
        estimates, level = self._estimates, check_number("level", level, 0, 1)
        outcome = "converged" if self.converged_ else "NOT converged"
        refined = ""
        if hasattr(self, "refined_"):
            refined = "refined, " if self.refined_ else "not refined, "
        heading = [
            f"{type(self).__name__}: {self._size:,.0f} rows, "
            f"inlier fraction {self.inlier_fraction_:.3f}",
            *self._summary_details(),
            *[", ".join(f"{count:,} {name}" for name, count in self._incomplete.items())][
                : len(self._incomplete)
            ],
            *([f"standard errors for {self._n_groups:,} clusters"] if self._n_groups else []),
            *(
                []
                if self.outliers_ is None
                else [f"{self.outliers_.sum():,} rows flagged as outliers"]
            ),
            f"{self.solver_} solver, {refined}{outcome} after {self.n_iter_} iterations",
        ]
        labels, ratio = self._summary_labels(), self._ratio_name()
        return write_summary(heading, estimates, labels, self._notes, level, ratio)

    def _ratio_name(self) -> str | None:
        """What exp(coef) is called, where it has a meaning."""
        return None

    def _summary_details(self) -> list[str]:
        return []

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        return {}

    def bootstrap(
        self,
        X: Data,
        y: Data = None,
        *,
        n_resamples: int = 500,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        sample_weight: Data = None,
        counts: Data = None,
        groups: Data = None,
        **per_row: Data,
    ) -> BootstrapResult:
        """Refit on resampled rows, for intervals in small samples and near a boundary.

        Parameters
        ----------
        X, y, sample_weight, counts, groups, **per_row
            What ``fit`` was given. An estimator does not keep its data. With `groups`, whole
            clusters are resampled.
        n_resamples : int
        n_jobs : int
            Worker processes, as in joblib. The result does not depend on it.
        random_state : int, optional
        """
        table = self._read_new(X, in_order=True, gaps=True)
        rows = make_rows(table.values, None, table, sample_weight, counts, groups)
        times = np.round(rows.weights / np.where(rows.weights > 0, rows.unit_weights, 1))
        check_same_units("y", [unit_of_vector("y", y)], _FIT, [self._y_unit])
        self._check_error_bars(has_error_bars(per_row))
        if self._n_groups and groups is None:
            raise ValueError(
                "the fit had groups, so this call needs them too; pass them as to fit()"
            )
        per_row["sample_weight"] = sample_weight
        self._replica(0).fit(X, y, counts=counts, groups=groups, **per_row)  # checks the input

        def refit(rng: np.random.Generator) -> dict[str, Any] | None:
            replica = self._replica(draw_seed(rng))
            try:
                replica.fit(X, y, counts=resample_counts(times, rows.groups, rng), **per_row)
            except ValueError:
                return None
            return self._matching_values(replica)

        found = [values for values in resample(refit, n_resamples, n_jobs, random_state) if values]
        if len(found) < max(2, 0.9 * n_resamples):
            raise ValueError(
                f"X has too few rows to bootstrap: {len(found)} of {n_resamples} resamples could "
                "be fitted"
            )
        samples = {name: np.array([values[name] for values in found]) for name in found[0]}
        return BootstrapResult(samples, n_resamples - len(found))

    def _check_error_bars(self, given: bool) -> None:
        if getattr(self, "_had_error_bars", False) and not given:
            raise ValueError(
                "the fit had error bars, so this call needs them too; pass them as to fit(). In "
                "cross-validation, first call sklearn.set_config(enable_metadata_routing=True)"
            )

    def _replica(self, seed: int) -> Self:
        """An unfitted copy for a resample."""
        replica: Self = clone(self).set_params(callback=None, verbose=False, random_state=seed)
        return replica

    def _matching_values(self, replica: Self) -> dict[str, Any]:
        """A replica's estimates, in the order that matches this fit's."""
        estimates = replica._estimates
        return {name: estimates.value(name) for name in estimates.names}


def _complaints(fitted: Fitted, control: Control) -> list[tuple[str, type[Warning] | None]]:
    """What a user should know before trusting the fit, with the warning that it calls for."""
    solution = fitted.result.solution
    found: list[tuple[str, type[Warning] | None]] = []
    if control.stopped:
        found.append(("The callback stopped the fit.", None))
    elif not solution.converged:
        cure = "raise max_iter" if control.remaining <= 0 else "try a smaller model"
        message = f"The {solution.solver} solver had not converged after {len(control.losses)}"
        found.append((f"{message} iterations; {cure}.", ConvergenceWarning))
    share = fitted.attributes.get("inlier_fraction_", solution.inlier_fraction)
    if control.inlier_fraction is None and share < _LOW_INLIER_FRACTION:
        message = (
            f"The fit describes only {share:.0%} of the rows. Either the rest "
            "are outliers, or the model is too small for the data."
        )
        found.append((message, InlierFractionWarning))
    by_reason: dict[str, list[str]] = {}
    for name in fitted.result.estimates.names:
        if reason := fitted.result.estimates.unidentified.get(name):
            by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        found.append((f"Not identified: {', '.join(names)}; {reason}.", IdentificationWarning))
    return [*found, *fitted.complaints]
