"""What the regressor and the classifier share as estimators."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import PILOT_ROWS, Rows, check_enough_rows
from .._engine import driver
from .._engine.control import Control
from .._input import Table
from .._models.glm.families import Family, Gaussian, Logistic, NegativeBinomial
from .._models.glm.misfit import misfits
from .._models.glm.model import GeneralisedLinearModel, diagnosed, judged
from .._models.glm.objectives import PilotFit
from .._models.glm.pilot import SetAside, find_start
from .._models.glm.start import Scatter, resolution
from .._models.laws.support import into_support
from .._resistant.design import whiten
from .._resistant.scale import median
from .._typing import Data, Floats
from ..kernels._base import check_kernel
from .base import Fitted, MinimumMMD, estimate_attributes

_MOST_COLUMNS = 2500  # the Hessian is dense, and each of its columns costs a pass
_HIDDEN_ROWS = 3  # how many rows a robust fit can pass close to, for each coefficient


class LinearPredictor(MinimumMMD):
    """Subclasses also take `kernel` and `kernel_x`."""

    def _pilot(self, family: Family, scatter: Scatter, table: Table, sample: Rows) -> PilotFit:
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
        tapered, published = isinstance(self.contamination, str), kernel or kernel_x
        if isinstance(family, Gaussian):
            step = resolution(y, scatter.resolution)
            scatter = scatter._replace(
                resolution=step, varying=False if published else scatter.varying
            )
        start, aside = find_start(family, X, y, design, scatter)
        # A fit can hide the residuals of a few rows for each coefficient. Where those are much of
        # the data, that must not shrink the kernel, which would then let it hide more.
        hidden = min(_HIDDEN_ROWS * len(start.coef) / subset.size, 1)
        least = max(hidden * start.dispersion * (kernel is None), start.resolution**2 / 12)
        guarded = tapered or (isinstance(family, Logistic) and kernel is None)
        return PilotFit(
            start.family,
            design,
            start.coef,
            start.dispersion,
            start.free_dispersion,
            user_kernel=kernel,
            kernel_x=kernel_x,
            tapered=tapered,
            aside=aside if guarded else SetAside(),
            subset=subset,
            trend=start.trend,
            resolution=start.resolution,
            least_dispersion=least if start.free_dispersion else 0.0,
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
        # Wider tables than that get the smallest coefficients that fit, marked as not identified.
        check_enough_rows(data.sample, min(table.d + 2, 8), f"a fit to {table.d} covariate(s)")
        if table.d > _MOST_COLUMNS:
            raise ValueError(f"X has {table.d:,} columns, and the limit is {_MOST_COLUMNS:,}")
        data, grid = into_support(family.model, data, "y", "this family", self.kernel is None)

        notes: list[str] = []

        def fit(control: Control) -> Fitted:
            pilot = self._pilot(family, Scatter(known, varying, grid), table, data.sample)
            given = control.inlier_fraction
            model = GeneralisedLinearModel.starting_at(pilot, data, control)
            result = driver.fit(model, data, control)
            control.inlier_fraction = given  # the model may have held it at one
            scores = judged(result.model.pilot, data)
            result = diagnosed(result, data, scores)
            for message, category in misfits(result.model.pilot):
                warnings.warn(message, category, stacklevel=5)
                notes.append(message)
            found = {
                "_centre": pilot.design.centre,
                "kernel_x_": pilot.kernel_x,
                "kernel_space_": pilot.space,
            }
            found |= attributes | estimate_attributes(result.estimates)
            found |= self._law_attributes(result.model.pilot)
            return Fitted(result, result.pilot.pilot.kernel, scores, found)

        self._fit(table, fit, y)._notes.extend(notes)
        return self

    def _law_attributes(self, pilot: PilotFit) -> dict[str, Any]:
        """What else a subclass needs to draw from the fit."""
        return {}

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
