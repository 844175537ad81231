"""Standard errors where the likelihood falls much more slowly than its curvature says.

That is so on the empty side of an edge, which one precise row can hold in, and towards the part of
a law that limits or a selection leave unseen.
"""

from typing import Any

import numpy as np

from ..._engine.driver import FitResult
from ..._engine.losses import LikelihoodLoss
from ..._typing import Floats
from ...models._univariate import Univariate

_REACH = 4.0  # in standard errors: where the deviance is measured. A parabola has 16 there.
# The least that it must have: three sigma at an edge, and elsewhere a test at 1%, which the
# ordinary skewness of a scale's likelihood passes from 20 rows on.
_AT_EDGE, _ELSEWHERE = 9.0, 6.6
_TRIALS = 4


def _growth(result: FitResult[Any], direction: Floats, edge: bool) -> float:
    """Of an error that is this `direction` in φ, so that the deviance rules out four of them."""
    loss, theta = result.loss, result.loss.off_zero(result.solution.theta, 0)[0]
    assert isinstance(loss, LikelihoodLoss)
    move, wanted = _REACH * direction, _AT_EDGE if edge else _ELSEWHERE
    errors = np.sqrt(np.abs(np.diag(result.solution.covariance))) + 1e-150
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
    covariance = result.solution.covariance
    errors, least = np.sqrt(np.abs(np.diag(covariance))) + 1e-150, 1.0
    if len(free) == len(law._edges) == 2:  # under much noise, only the square of the width shows
        least = _growth(result, errors * [law._edges[name] for name in free], True)
    for column, name in enumerate(free):
        outward, growth = law._edges.get(name), least
        for side in [-1, 1] if incomplete else [outward] if outward else []:
            direction = side * covariance[column] / errors[column]
            growth = max(growth, _growth(result, direction, side == outward))
        estimates, at = result.estimates, result.estimates.positions(name)
        estimates.errors[name] = np.asarray(growth * estimates.errors[name])
        estimates.covariance[at] *= growth
        estimates.covariance[:, at] *= growth
