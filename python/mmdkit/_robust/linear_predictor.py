"""What the regressor and the classifier share as estimators."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._fit.base import Fitted, MinimumMMD
from .._fit.control import Control
from .._fit.robust import median, whiten
from .._fit.rows import Rows, check_enough_rows
from .._fit.source import Source
from .._fit.threads import map_chunks
from .._input import Table, draw_seed, make_rng
from .._typing import Data, Floats
from ..kernels._base import check_kernel
from .common import PILOT_ROWS
from .families import Family
from .outliers import from_normal_scores
from .regression import solve_regression
from .regression_pilot import find_start
from .regression_view import RegressionView
from .support import into_support

_MOST_COLUMNS = 2500  # the Hessian is dense, and each of its columns costs a pass


class LinearPredictor(MinimumMMD):
    """Subclasses also take `kernel` and `kernel_x`."""

    def _pilot(
        self, family: Family, known: float | None, table: Table, sample: Rows, grid: float
    ) -> RegressionView:
        # Where events are rare, a pilot needs all the rows that it can get.
        sparse = family.model._discrete and np.mean(sample.values != median(sample.values)) < 0.1
        count = max(PILOT_ROWS * (50 if sparse else 1), 20 * table.d)
        even = len(sample) <= count and (sample.weights == 1).all()
        some = sample if even else sample.evenly_weighted(count)
        X, y = some.covariates, some.values[:, 0]
        kernel, kernel_x = self.kernel, self.kernel_x
        if kernel is not None:
            kernel = check_kernel("kernel", kernel)._resolve([some.values], None)
        if kernel_x is not None:
            kernel_x = check_kernel("kernel_x", kernel_x)._resolve([X], table.columns)
        design = whiten(sample.covariates, sample.weights)
        start, remoteness = find_start(family, X, y, design, known, grid)
        return RegressionView(
            family,
            design,
            start.coef,
            start.dispersion,
            free_dispersion=known is None,
            user_kernel=kernel,
            kernel_x=kernel_x,
            tapered=isinstance(self.contamination, str),
            remoteness=None if start.trusts_remote_rows else remoteness,
            some=some,
        )

    def _fit_family(
        self, family: Family, known: float | None, table: Table, source: Source, **attributes: Any
    ) -> Self:
        """`known` is the dispersion, unless it is to be estimated."""
        # Wider tables than that get the smallest coefficients that fit, marked as not identified.
        check_enough_rows(source.sample, min(table.d + 2, 10), f"a fit to {table.d} covariate(s)")
        if table.d > _MOST_COLUMNS:
            raise ValueError(f"X has {table.d:,} columns, and the limit is {_MOST_COLUMNS:,}")
        source, grid = into_support(family.model, source, "y", "this family", self.kernel is None)

        def fit(control: Control) -> Fitted:
            view = self._pilot(family, known, table, source.sample, grid)
            outcome, view = solve_regression(
                view, source, draw_seed(make_rng(self.random_state)), control
            )
            rows, estimates = source.rows, outcome.estimates
            scores = None
            if rows is not None:
                scores = from_normal_scores(np.concatenate(map_chunks(view.surprise, rows)), rows)
            found = {"_centre": view.design.centre, "kernel_x_": view.kernel_x, **attributes}
            for name in estimates.names:
                found[f"{name}_"] = estimates.value(name)
                found[f"{name}_stderr_"] = estimates.stderr(name)
            return outcome.fitted(source, scores, found)

        return self._fit(table, fit)

    def _eta(self, X: Data) -> Floats:
        values, estimates = self._read_new(X).values, self._estimates
        slopes = estimates.value("coef")
        return np.asarray(estimates.value("_height") + (values - self._centre) @ slopes)

    def _summary_details(self) -> list[str]:
        if self.outliers_ is None:
            return []
        return [f"{self.outliers_.sum():,} rows flagged as outliers"]

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        return {"coef": self._feature_names}
