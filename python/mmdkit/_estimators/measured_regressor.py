"""What the line and the curve share: rows with errors in X and y, and their score."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .._data.rows import Rows
from .._input import Table
from .._typing import Bools, Data, Floats
from .base import MinimumMMD, has_error_bars
from .regression_rows import ROUTED, condition_on_exact, regression_rows


class MeasuredRegressor(RegressorMixin, MinimumMMD):  # type: ignore[misc]
    __metadata_request__fit: ClassVar = ROUTED
    __metadata_request__score: ClassVar = ROUTED

    noise: Any
    predict: Callable[..., Floats]
    _mean_log_density: Callable[..., float]
    _drawn: Bools  # the noisy columns of X, and y

    def _table(self, X: Data, cells: dict[str, Data]) -> Table:
        by_position = any(v is not None and not k.startswith("y_") for k, v in cells.items())
        return self._read_new(X, in_order=by_position, gaps=True)

    def _rows(self, X: Data, y: Data, cells: dict[str, Data], sample_weight: Data = None) -> Rows:
        table = self._table(X, cells)
        self._check_error_bars(has_error_bars(cells))
        rows = regression_rows(self.noise, table, y, self._y_unit, sample_weight, **cells)
        return condition_on_exact(rows, self._drawn)

    def score(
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
    ) -> float:
        """The mean log density of noisy rows under the noise-convolved model; R² for exact rows.

        One percent of the density is a broad background that depends on the fit's data alone, so
        that outliers cannot decide between candidates.
        """
        cells = {"x_err": x_err, "y_err": y_err, "err_cov": err_cov}
        cells |= {"x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        cells |= {"y_err_plus": y_err_plus, "y_upper": y_upper, "y_lower": y_lower}
        rows = self._rows(X, y, cells, sample_weight)
        if rows.noise is None and rows.marks is None and not self._incomplete:
            return float(r2_score(rows.values[:, -1], self.predict(X), sample_weight=rows.weights))
        return self._mean_log_density(rows)
