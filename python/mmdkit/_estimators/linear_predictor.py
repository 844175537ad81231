"""What the regressor and the classifier share as estimators."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.dataset import Dataset
from .._data.load import load
from .._data.read import check_measured, column_names, make_rows
from .._data.rows import Rows, check_enough_rows
from .._engine import driver
from .._engine.bootstrap import BootstrapResult
from .._engine.control import Control
from .._input import Table, check_same_rows, read_vector
from .._models.glm.columns import Columns
from .._models.glm.families import Family, Gaussian, Logistic, NegativeBinomial
from .._models.glm.misfit import misfits
from .._models.glm.model import GeneralisedLinearModel, diagnosed, judged
from .._models.glm.objectives import PilotFit
from .._models.glm.pilot import find_start, pilot_rows
from .._models.glm.start import Scatter, resolution
from .._models.laws.support import into_support
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.prediction import line_mean
from .._resistant.rings import SetAside
from .._typing import Data, Floats
from ..kernels._base import check_kernel
from .base import Fitted, MinimumMMD, check_names, estimate_attributes, read_covariates
from .noisy_covariates import fit_noisy, with_exact_response
from .regression_rows import X_ROUTED, condition_on_exact, covariate_rows

_MOST_COLUMNS = 2500  # the Hessian is dense, and each of its columns costs a pass
_HIDDEN_ROWS = 3  # how many rows a robust fit can pass close to, for each coefficient


ROUTED = X_ROUTED | {"offset": True}  # what metadata routing asks for by default


def read_offsets(offset: Data, X: Table) -> Floats | None:
    """(n,), from one number a row or one for all."""
    if offset is None:
        return None
    table = read_vector("offset", np.full(X.n, offset) if np.isscalar(offset) else offset)
    check_same_rows(X, table)
    return table.values[:, 0]


def response_rows(values: Floats, X: Table, offset: Data = None, **weights: Data) -> Rows:
    rows = make_rows(values, None, X, **weights)
    return replace(rows, covariates=X.values, offsets=read_offsets(offset, X))


def _read(read: Callable[..., Rows], noise: Any, X: Data, **per_row: Data) -> tuple[Table, Rows]:
    """`read(X, y, ...)` gives the rows of exact covariates. With a `noise` they become [X, y]."""
    cells = {name: per_row.pop(name) for name in X_ROUTED}
    table = read_covariates(X, gaps=noise is not None)
    rows = read(table, **per_row)
    if noise is None:
        return table, rows
    if isinstance(noise, list | tuple) and len(noise) != table.d:
        raise ValueError(f"noise lists {len(noise)} laws, but X has {table.d} column(s)")
    return table, with_exact_response(covariate_rows(noise, table, measured=True, **cells), rows)


def _as_exact(rows: Rows) -> Rows:
    return replace(
        condition_on_exact(rows, np.arange(rows.values.shape[1]) == rows.values.shape[1] - 1),
        noise=None,
    )


class LinearPredictor(MinimumMMD):
    """Subclasses also take `fit_intercept`, `noise`, `kernel` and `kernel_x`."""

    __metadata_request__fit: ClassVar = ROUTED
    __metadata_request__score: ClassVar = ROUTED
    __metadata_request__predict: ClassVar = ROUTED

    _had_offset: bool
    _aside: dict[str, Any] | None  # the rule that set remote rows aside, if it set any
    _resolution: float  # of Gaussian responses

    _plain_law: dict[str, Any] | None  # of noisy covariates and the linear predictor

    def _load(self, read: Callable[..., Rows], **arguments: Data) -> tuple[Table, Dataset]:
        """Its rows hold y alone, unless some covariate is noisy."""
        given = any(arguments[name] is not None for name in X_ROUTED)
        noisy = given or not (isinstance(self.noise, str) and self.noise == "gaussian")
        table, data = load(partial(_read, read, self.noise if noisy else None), **arguments)
        if noisy and not data.noisy.any():
            return table, replace(data.map(_as_exact), noisy=data.noisy[-1:])
        check_measured(data.sample, [*column_names(table, "x_"), ("y", "y_", "")])
        return table, data

    def _pilot(
        self, family: Family, scatter: Scatter, table: Table, sample: Rows, refine: bool
    ) -> PilotFit:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise TypeError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        columns = Columns.of(sample.covariates, sample.weights, bool(self.fit_intercept))
        subset = pilot_rows(family, columns, sample)
        X, y = subset.covariates, subset.values[:, 0]
        kernel, kernel_x = self.kernel, self.kernel_x
        if kernel is not None:
            kernel = check_kernel("kernel", kernel)._resolve([subset.values], None)
        if kernel_x is not None:
            kernel_x = check_kernel("kernel_x", kernel_x)._resolve([X], table.columns)
        tapered, published = isinstance(self.contamination, str), kernel or kernel_x
        if isinstance(family, Gaussian):
            step = resolution(y, scatter.resolution)
            scatter = scatter._replace(
                resolution=step, varying=False if published else scatter.varying
            )
        start, aside = find_start(family, columns, subset, scatter)
        # A fit can hide the residuals of a few rows for each coefficient. Where those are much of
        # the data, that must not shrink the kernel, which would then let it hide more.
        hidden = min(_HIDDEN_ROWS * len(start.coef) / subset.size, 1)
        least = start.least_dispersion
        if kernel is None and not (tapered and kernel_x is None and refine):
            least = max(hidden * start.dispersion, least)
        guarded = tapered or (isinstance(family, Logistic) and kernel is None)
        return PilotFit(
            **vars(replace(start, least_dispersion=least)),
            user_kernel=kernel,
            kernel_x=kernel_x,
            tapered=tapered,
            aside=aside if guarded else SetAside(),
            subset=subset,
            at_poisson_limit=isinstance(start.family, NegativeBinomial)
            and scatter.known is None
            and not start.free_dispersion,
        )

    def _fit_family(
        self,
        family: Family,
        known: float | None,
        table: Table,
        data: Dataset,
        y: Data = None,
        varying: bool | None = False,
        **attributes: Any,
    ) -> Self:
        """`known` is the dispersion, unless it is to be estimated."""
        attributes |= {
            "_had_offset": data.sample.offsets is not None,
            "_had_error_bars": bool(data.noisy.any()),
        }
        attributes |= {
            "_plain_law": None,
            "_drawn": None,
            "intercept_": 0.0,
            "intercept_stderr_": 0.0,
        }
        if data.noisy.any():
            attributes |= {
                "kernel_x_": None,
                "kernel_space_": "raw",
                "_aside": None,
                "_resolution": 0.0,
            }

            def noisy(control: Control) -> Fitted:
                fitted = fit_noisy(self, family, known, table, data, control)
                return replace(fitted, attributes=attributes | fitted.attributes)

            return self._fit(table, noisy, y)
        # Wider tables than that get the smallest coefficients that fit, marked as not identified.
        check_enough_rows(data.sample, min(table.d + 2, 8), f"a fit to {table.d} covariate(s)")
        if table.d > _MOST_COLUMNS:
            raise ValueError(f"X has {table.d:,} columns, and the limit is {_MOST_COLUMNS:,}")
        data, grid = into_support(family.model, data, "y", "this family", self.kernel is None)

        def fit(control: Control) -> Fitted:
            pilot = self._pilot(
                family, Scatter(known, varying, grid), table, data.sample, control.refine
            )
            model = GeneralisedLinearModel.starting_at(pilot, data, control)
            result = driver.fit(model, data, control)
            scores = judged(result.model.pilot, data)
            result = diagnosed(result, data, scores)
            found = {
                "kernel_x_": pilot.kernel_x,
                "kernel_space_": pilot.space,
                "_centre": pilot.columns.centre,
                "_aside": pilot.aside.to_plain(),
                "_resolution": pilot.resolution,
            }
            found |= attributes | estimate_attributes(result.estimates)
            found |= self._law_attributes(result)
            complaints = misfits(result.model.pilot)
            return Fitted(result, result.pilot.pilot.kernel, scores, found, complaints)

        return self._fit(table, fit, y)

    def _law_attributes(self, result: driver.FitResult[GeneralisedLinearModel]) -> dict[str, Any]:
        """What else a subclass needs to draw from the fit."""
        return {}

    def _check_offset(self, offset: Data) -> None:
        if self._had_offset and offset is None:
            raise ValueError(
                "the fit had an offset, so this call needs one too; offset=0 gives the rate for "
                "one unit of exposure. In cross-validation, first call "
                "sklearn.set_config(enable_metadata_routing=True)"
            )

    def _eta(self, X: Data, offset: Data = None) -> Floats:
        table, estimates = self._read_new(X), self._estimates
        self._check_offset(offset)
        eta = estimates.value("_height") + (table.values - self._centre) @ estimates.value("coef")
        return np.asarray(eta if offset is None else eta + read_offsets(offset, table))

    def _expected(
        self, function: Callable[[Floats], Floats], X: Data, offset: Data, cells: dict[str, Data]
    ) -> Floats:
        """A function of η; or, if `cells` say that X holds measurements, its posterior mean."""
        check_names(cells, X_ROUTED)
        if all(value is None for value in cells.values()):
            return np.asarray(function(self._eta(X, offset)))
        table = self._read_new(X, in_order=True, gaps=True)
        rows = make_rows(np.zeros((table.n, 1)), None, table)
        rows = with_exact_response(covariate_rows(self.noise, table, **cells), rows)
        if self._plain_law is None:
            _as_exact(rows)  # which refuses any error
            return np.asarray(function(self._eta(table, offset)))
        self._check_offset(offset)
        offsets = read_offsets(0 if offset is None else offset, table)
        assert offsets is not None
        law, rows = (
            FittedMixture.from_plain(self._plain_law).law,
            condition_on_exact(rows, self._drawn),
        )
        return line_mean(law, rows, lambda eta, at: function(eta + offsets[at, None]))

    def _summary_details(self) -> list[str]:
        if self._plain_law is None:
            return []
        count = len(self._plain_law["mixture"]["weights"])
        return [
            f"true covariates in {count} component{'s' * (count > 1)}, with noise {self.noise!r}"
        ]

    def bootstrap(self, X: Data, y: Data = None, **options: Any) -> BootstrapResult:
        check_is_fitted(self)
        self._check_offset(options.get("offset"))
        return super().bootstrap(X, y, **options)

    bootstrap.__doc__ = MinimumMMD.bootstrap.__doc__

    @property
    def coef_names_(self) -> list[str]:
        """The name of each entry of ``coef_``, such as ``age`` or ``site[Oslo]``."""
        return self._feature_names

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        return {"coef": self._feature_names}
