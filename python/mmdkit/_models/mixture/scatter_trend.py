"""A line's scatter whose logarithm is linear in the covariates."""

from typing import NamedTuple

import numpy as np

from ..._data.rows import Rows
from ..._typing import Floats


class ScatterTrend(NamedTuple):
    """Over the noisy covariates and then the exact ones. A row's variance over their mean is
    exp(clip(level + (x − centre) · slopes)), with x drawn towards the centre by its noise."""

    centre: Floats
    spreads: Floats  # the variances of the noisy covariates' true values
    slopes: Floats
    level: float
    low: float  # the trend is not carried beyond the rows that showed it
    high: float

    def covariates(self, rows: Rows) -> Floats:
        """x − centre"""
        m = len(self.spreads)
        x = np.hstack([rows.recentred().values[:, :m], rows.covariates]) - self.centre
        if rows.noise is not None:
            errors = (rows.noise.bars.sds * rows.noise.sizes)[:, :m]
            x[:, :m] *= self.spreads / (self.spreads + errors**2)
        if rows.marks is not None:
            x[:, :m] *= ~rows.marks.gaps[:, :m]
        return x

    def __call__(self, rows: Rows) -> Floats:
        logs = self.level + self.covariates(rows) @ self.slopes
        return np.asarray(np.exp(np.clip(logs, self.low, self.high)))
