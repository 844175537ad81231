"""A line's scatter whose logarithm is linear in the covariates."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ..._data.coordinates import Coordinates
from ..._data.rows import Rows
from ..._resistant.design import Design
from ..._typing import Bools, Floats
from .parameters import Mixture

# Of the test for a trend, where y has limits or a selection. One that is missed biases the slopes.
CUT_TREND_LEVEL = 0.05
# In z, to start from: a scatter that is lost in the noise has no gradient in its logarithm.
LEAST_SCATTER = 0.05
_WIDEST_RATIO = 1e4  # of a row's variance and the median


class ScatterTrend(NamedTuple):
    """Over the noisy covariates and then the exact ones. A row's variance over their mean is
    exp(clip(level + (x − centre) · slopes)), with x drawn towards the centre by its noise."""

    centre: Floats
    spreads: Floats  # the variances of the noisy covariates' true values
    slopes: Floats
    level: float
    low: float  # the trend is not carried beyond the rows that showed it
    high: float

    @classmethod
    def flat(cls, coordinates: Coordinates, mixture: Mixture) -> Self:
        (mean, covariance), inverse, m = (
            mixture.moments(),
            coordinates.inverse,
            mixture.means.shape[1],
        )
        centre = np.append((coordinates.origin + inverse @ mean)[:m], coordinates.centre)
        spreads = np.diag(inverse @ (covariance + np.diag(coordinates.floor)) @ inverse.T)[:m]
        return cls(centre, spreads, 0 * centre, 0.0, 0.0, 0.0)

    def stepped(self, step: Floats, design: Design, x: Floats) -> tuple[Self, float]:
        """With `step` added to the log variance, as coefficients on an intercept and `design`. The
        rows x, of `covariates`, set the limits and the mean; also gives the factor on that mean."""
        change = design.basis @ step[1:]
        slopes, level = self.slopes + change, self.level + step[0] - change @ design.centre
        logs = level + x @ slopes
        logs = np.clip(logs, *(np.median(logs) + np.log([1 / _WIDEST_RATIO, _WIDEST_RATIO])))
        mean = float(special.logsumexp(logs) - np.log(len(logs)))
        limits = {"low": logs.min() - mean, "high": logs.max() - mean}
        return self._replace(slopes=slopes, level=level - mean, **limits), float(np.exp(mean))

    def covariates(self, rows: Rows) -> Floats:
        """x − centre"""
        m = len(self.spreads)
        x = np.hstack([rows.recentred().values[:, :m], rows.covariates]) - self.centre
        if rows.noise is not None:
            errors = (rows.noise.bars.sds * rows.noise.sizes)[:, :m]
            x[:, :m] *= self.spreads / (self.spreads + errors**2)
        if rows.marks is not None:
            x[:, :m] *= ~rows.marks.gaps[:, :m]
        return np.asarray(x)

    def at(self, x: Floats) -> Floats:
        """For x of `covariates`."""
        return np.asarray(np.exp(np.clip(self.level + x @ self.slopes, self.low, self.high)))

    def at_true(self, X: Floats, noisy: Bools) -> Floats:
        """For true values, in the user's columns."""
        return self.at(X[:, np.argsort(~noisy, kind="stable")] - self.centre)

    def __call__(self, rows: Rows) -> Floats:
        return self.at(self.covariates(rows))
