"""Standard errors where the likelihood falls much more slowly than its curvature says.

That is so on the empty side of an edge, which one precise row can hold in, and towards the part of
a law that limits or a selection leave unseen.
"""

from typing import Any

import numpy as np

from ..._engine.driver import FitResult
from ..._engine.losses import LikelihoodLoss
from ...models._univariate import Univariate

_REACH = 4.0  # in standard errors: where the deviance is measured. A parabola has 16 there.
# The least that it must have: three sigma at an edge, and elsewhere a test at 1%, which the
# ordinary skewness of a scale's likelihood passes from 20 rows on.
_AT_EDGE, _ELSEWHERE = 9.0, 6.6
_TRIALS = 4


def _growth(result: FitResult[Any], column: int, side: int, edge: bool) -> float:
    """Of one parameter's error, so that the deviance rules out all beyond four on that side."""
    loss, theta = result.loss, result.loss.off_zero(result.solution.theta, 0)[0]
    assert isinstance(loss, LikelihoodLoss)
    covariance, wanted = result.solution.covariance, _AT_EDGE if edge else _ELSEWHERE
    errors = np.sqrt(np.abs(np.diag(covariance))) + 1e-150
    move = side * _REACH * covariance[column] / errors[column]
    move[loss.sds] /= 2 * np.sqrt(theta**2 + errors)[loss.sds]
    top, factor = loss.on_sample(theta)[0], 1.0
    for _ in range(_TRIALS):
        point = theta + factor * move
        if (point[loss.sds] < 0).any() or not np.abs(factor * move).max() < 30:
            break
        deviance = 2 * loss.sample.size * (top - loss.on_sample(point)[0])
        if not deviance < 0.9 * wanted:
            return factor
        factor *= min(wanted / max(deviance, 1e-9), 2)  # on such a side it is about linear
    # A side that is open to infinity, as that of large degrees of freedom is, gives no length.
    return factor if edge else 1.0


def allow_for_lopsidedness(law: Univariate, result: FitResult[Any], incomplete: bool) -> None:
    free = [name for name in law._links if name in law._names and name not in law._fixed]
    for column, name in enumerate(free):
        sides = [-1, 1] if incomplete else [law._edges[name]] if name in law._edges else []
        growth = max(
            (_growth(result, column, side, side == law._edges.get(name)) for side in sides),
            default=1.0,
        )
        estimates, at = result.estimates, result.estimates.positions(name)
        estimates.errors[name] = np.asarray(growth * estimates.errors[name])
        estimates.covariance[at] *= growth
        estimates.covariance[:, at] *= growth
