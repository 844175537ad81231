"""Which error bar a model draw takes: its row's, a random row's, or one that follows its value."""

from dataclasses import dataclass, field, replace

import numpy as np

from .. import _core
from .._input import ErrorBars, check_choice
from .._typing import Floats
from ..noise._measurement import Noise
from .rows import Rows
from .trend import Trend


def check_pairing(noise_pairing: object) -> str:
    return check_choice("noise_pairing", noise_pairing, ["auto", "paired", "pooled"])


def rescale(bars: ErrorBars, factors: Floats) -> ErrorBars:
    """Multiply each column's sd by `factors`, (n, d), and keep the correlations."""
    if bars.correlated:
        return ErrorBars(bars.values * factors[:, :, None] * factors[:, None, :])
    return ErrorBars(bars.values * factors)


@dataclass(frozen=True)
class Pairing:
    pooled: bool = False
    trends: list[Trend] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "trend" if self.trends else "pooled" if self.pooled else "paired"

    def row_noise(self, noise: Noise, covariates: Floats) -> Noise:
        """What stays paired with each row. `covariates` are standardised as for the trends."""
        if not self.trends:
            return noise
        bars = noise.bars
        sds, factors = bars.sds, np.ones_like(bars.sds)
        values = bars.values.copy()
        for trend in self.trends:
            j, zero = trend.column, sds[:, trend.column] == 0
            values[(zero, j, j) if bars.correlated else (zero, j)] = 1
            factors[:, j] = trend.baseline(covariates) / np.where(zero, 1, sds[:, j])
        return replace(noise, bars=rescale(ErrorBars(values), factors))

    def native(
        self, rows: Rows, to_model: Floats | None = None, effects: Floats | None = None
    ) -> _core.fit.NoisyDraws | None:
        """The noise for SGD.

        The rows' noise must have been through `row_noise`. `to_model`, (d, d), maps errors to
        the coordinates that the model draws in. `effects`, (d, q), is the part of a draw, in those
        coordinates, that `rows.covariates` account for.
        """
        if rows.noise is None:
            return None
        n, d = rows.values.shape
        to_model = np.eye(d) if to_model is None else to_model
        fields = []
        for trend in self.trends:
            source = np.linalg.inv(to_model)[trend.source]
            offsets = np.zeros(n) if effects is None else rows.covariates @ (source @ effects)
            fields.append(
                (trend.column, source, offsets, trend.residuals, trend.grid, trend.factors)
            )
        pool = rows.spread(10 * n) if self.pooled else np.empty(0, dtype=np.intp)
        return _core.fit.NoisyDraws(rows.noise.native(), to_model, pool, fields)
