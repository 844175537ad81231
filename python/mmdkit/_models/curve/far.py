"""The far groups of a curve's covariates, which have no say in it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from ..._data.rows import Rows
from ..._measurement.measurement import with_bars_times
from ..._resistant.far_groups import column_limits
from ..._typing import Bools, Floats, Ints
from ..mixture.far_rows import FarRows

_REMOTE = 0.02  # the share of a normal law that is remote
_EVEN = 3.0  # the most by which a step on the log scale may exceed the longest before it


def _covariates(rows: Rows) -> Floats:
    return np.hstack([rows.values[:, :-1], rows.covariates])


def _least_of_geometric(column: Floats, high: float) -> float:
    """The least positive value, if the gap at `high` is one of several like it on the log scale,
    and otherwise zero."""
    logs = np.log(np.unique(column[column > 0]))
    if not 0 < high < np.inf or (column > 0).mean() < 0.6:
        return 0
    last = int(np.searchsorted(logs, np.log(high)))
    steps = np.diff(logs[max(last // 2 - 1, 0) : last + 1])
    return np.exp(logs[0]) if len(steps) > 1 and steps[-1] < _EVEN * steps[:-1].max() else 0


def _scaled(rows: Rows, least: Floats) -> Rows:
    """With logarithms in the geometric columns, whose error bars are then left out."""
    if not least.any():
        return rows
    X, m = _covariates(rows), rows.values.shape[1] - 1
    X = np.where(least > 0, np.log(np.maximum(X, least) + 1e-300), X)
    rows = replace(rows, values=np.hstack([X[:, :m], rows.values[:, m:]]), covariates=X[:, m:])
    return rows if rows.noise is None else with_bars_times(rows, np.append(least[:m] == 0, 1)[None])


@dataclass(frozen=True)
class FarCovariates:
    """Curves are often sampled in geometric steps, as doses are, and the last step is then no far
    group. Such a column is judged on the log scale."""

    far: FarRows | None = None  # None if every row counts
    least: Floats | None = None  # (p,): see `_least_of_geometric`

    @classmethod
    def among(cls, rows: Rows) -> Self:
        """For equally weighted rows."""
        X = _covariates(rows)
        least = np.array(list(map(_least_of_geometric, X.T, column_limits(X)[1])))
        return cls(FarRows.among(_scaled(rows, least), rows.values.shape[1] - 1), least)

    def with_spoiled(self, rows: Rows, outliers: Bools) -> Self:
        """With all rows beyond the least distance past which most are `outliers`."""
        if self.far is None or self.least is None or (groups := self.far.groups) is None:
            return self
        distances = groups.remoteness.distance(self.far._places(_scaled(rows, self.least)))
        order = np.argsort(-distances)
        outliers, edge = (
            outliers[order],
            special.chdtri(len(groups.remoteness.centre) or 1, _REMOTE),
        )
        spoiled = outliers & (2 * np.cumsum(outliers) > np.arange(1, len(rows) + 1))
        spoiled &= distances[order] ** 2 > edge
        if not spoiled.any():
            return self
        groups = replace(groups, radius=min(groups.radius, 0.999 * distances[order[spoiled]][-1]))
        return replace(self, far=replace(self.far, groups=groups))

    def near(self, rows: Rows) -> Ints:
        """The numbers of the other rows."""
        if self.far is None or self.least is None:
            return np.arange(len(rows))
        return np.flatnonzero(~self.far(_scaled(rows, self.least)))
