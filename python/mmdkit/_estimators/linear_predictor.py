"""What the regressor and the classifier share as estimators."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import PILOT_ROWS, Rows, check_enough_rows
from .._engine import driver
from .._engine.control import Control
from .._input import Table
from .._models.glm.families import Family
from .._models.glm.model import GeneralisedLinearModel, diagnosed, outlier_scores
from .._models.glm.objectives import PilotFit
from .._models.glm.pilot import find_start
from .._models.laws.support import into_support
from .._resistant.design import whiten
from .._resistant.scale import median
from .._typing import Data, Floats
from ..kernels._base import check_kernel
from .base import Fitted, MinimumMMD, estimate_attributes

_MOST_COLUMNS = 2500  # the Hessian is dense, and each of its columns costs a pass


class LinearPredictor(MinimumMMD):
    """Subclasses also take `kernel` and `kernel_x`."""

    def _pilot(
        self, family: Family, known: float | None, table: Table, sample: Rows, grid: float
    ) -> PilotFit:
        # Where events are rare, a pilot needs all the rows that it can get.
        sparse = family.model._discrete and np.mean(sample.values != median(sample.values)) < 0.1
        count = max(PILOT_ROWS * (50 if sparse else 1), 20 * table.d)
        subset = sample.evenly_weighted(count)
        X, y = subset.covariates, subset.values[:, 0]
        kernel, kernel_x = self.kernel, self.kernel_x
        if kernel is not None:
            kernel = check_kernel("kernel", kernel)._resolve([subset.values], None)
        if kernel_x is not None:
            kernel_x = check_kernel("kernel_x", kernel_x)._resolve([X], table.columns)
        design = whiten(sample.covariates, sample.weights)
        start, remoteness = find_start(family, X, y, design, known, grid)
        return PilotFit(
            family,
            design,
            start.coef,
            start.dispersion,
            free_dispersion=known is None,
            user_kernel=kernel,
            kernel_x=kernel_x,
            tapered=isinstance(self.contamination, str),
            remoteness=None if start.trusts_remote_rows else remoteness,
            subset=subset,
        )

    def _fit_family(
        self,
        family: Family,
        known: float | None,
        table: Table,
        data: Dataset,
        y: Data = None,
        **attributes: Any,
    ) -> Self:
        """`known` is the dispersion, unless it is to be estimated."""
        # Wider tables than that get the smallest coefficients that fit, marked as not identified.
        check_enough_rows(data.sample, min(table.d + 2, 10), f"a fit to {table.d} covariate(s)")
        if table.d > _MOST_COLUMNS:
            raise ValueError(f"X has {table.d:,} columns, and the limit is {_MOST_COLUMNS:,}")
        data, grid = into_support(family.model, data, "y", "this family", self.kernel is None)

        def fit(control: Control) -> Fitted:
            pilot = self._pilot(family, known, table, data.sample, grid)
            result = diagnosed(
                driver.fit(GeneralisedLinearModel.starting_at(pilot, data, control), data, control)
            )
            z = data.per_row(result.model.pilot.normal_scores)
            scores = None if z is None or data.rows is None else outlier_scores(z, data.rows)
            found = {
                "_centre": pilot.design.centre,
                "kernel_x_": pilot.kernel_x,
                "kernel_space_": pilot.space,
            }
            found |= attributes | estimate_attributes(result.estimates)
            return Fitted(result, result.pilot.pilot.kernel, scores, found)

        return self._fit(table, fit, y)

    def _eta(self, X: Data) -> Floats:
        values, estimates = self._read_new(X).values, self._estimates
        slopes = estimates.value("coef")
        return np.asarray(estimates.value("_height") + (values - self._centre) @ slopes)

    @property
    def coef_names_(self) -> list[str]:
        """The name of each entry of ``coef_``, such as ``age`` or ``site[Oslo]``."""
        return self._feature_names

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        return {"coef": self._feature_names}
