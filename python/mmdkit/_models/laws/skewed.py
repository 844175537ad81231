"""The closed-form MMD of a law on the line through asymmetric error bars.

A kernel that is as wide as the noise sees little more of it than four moments. So a split normal
is taken as two Gaussians of one variance, with its first three moments and nearly its fourth.
"""

from dataclasses import dataclass

import numpy as np

from ... import _core
from ..._measurement.blurs import interpolation_levels, kernel_blurs, narrowest, widen
from ..._typing import Floats
from ...kernels._base import Term

_SHARES = np.array([0.85, 0.15])  # which give about the right kurtosis at any skew


@dataclass(frozen=True)
class SkewedObjective:
    own: _core.models.LawObjective  # has the self terms alone
    cross: _core.models.LawObjective  # has the cross terms alone, in two rows for each

    def evaluate(self, theta: Floats, /) -> Floats:
        return np.asarray(self.own.evaluate(theta) + self.cross.evaluate(theta))

    def row_terms(self, theta: Floats, /) -> Floats:
        own = self.own.row_terms(theta)
        return np.asarray(
            own + np.tensordot(_SHARES, self.cross.row_terms(theta).reshape(2, *own.shape), 1)
        )


def skewed_objective(
    model: _core.models.NodeModel,
    terms: list[Term],
    values: Floats,
    weights: Floats,
    sds: Floats,
    skews: Floats,
) -> SkewedObjective:
    # The cumulants of the true value less the measured one, in error bars.
    mean, product = np.sqrt(8 / np.pi) * skews, _SHARES.prod()
    variance = 1 + (3 - 8 / np.pi) * skews**2
    third = mean * (1 + (16 / np.pi - 5) * skews**2)
    apart = np.cbrt(third / (product * (_SHARES[0] - _SHARES[1])))
    fourth = np.average(apart**4 / variance**2, weights=weights) * product * (1 - 6 * product)

    blurs, one = kernel_blurs(terms), np.ones(1)
    moved = values + sds * (mean + np.outer([-_SHARES[1], _SHARES[0]], apart))
    within = np.tile(sds * np.sqrt(variance - product * apart**2), 2)
    shares, once = np.outer(_SHARES, weights).ravel(), widen(blurs, one, one)
    cross = _core.models.LawObjective(
        model, moved.ravel(), shares, once, blurs[:0], within, one, np.ones_like(within)
    )
    # The difference of two errors is symmetric, and two variances give it its kurtosis.
    twice = widen(blurs, np.full(2, 0.5), 2 + np.array([-2, 2]) * np.sqrt(fourth / 6))
    totals = sds * np.sqrt(variance)
    levels = interpolation_levels(totals, narrowest(terms) ** 2 / 2)
    own = _core.models.LawObjective(model, values, weights, blurs[:0], twice, totals, *levels)
    return SkewedObjective(own, cross)
