"""Free edges of a law's support, in which a likelihood with small error bars is one-sided."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ..._data.rows import Rows
from ..._engine.driver import FitResult
from ..._engine.losses import LikelihoodLoss
from ..._engine.pseudo_rows import Completion
from ..._measurement.selection import Selection
from ..._typing import Floats
from ...models._base import Params
from ...models._univariate import Univariate
from .readings import SD, SIDE, readings_of
from .start import centred

_REACH = 4.0  # in standard errors: where the deviance is measured
_DEVIANCE = 10.0  # that it must have there; a regular parameter has 16
_ROWS = 32  # whose error bars stand for all
_HIDDEN = 0.02  # a chance of being seen, over the mean one


def _free_edges(law: Univariate) -> dict[str, int]:
    return {name: side for name, side in law._edges.items() if name not in law._fixed}


def widened(law: Univariate, pilot: Params, rows: Rows) -> Params:
    """With each edge beyond the equally weighted rows that no wide gap cuts off from it.

    A precise row that is just outside has no density, and so could not pull the edge out.
    """
    found, n = dict(pilot), len(rows)
    readings, x = readings_of(rows), centred(rows)
    for name, side in _free_edges(law).items():
        # The widest gap among n values is about log n spacings. Only some rows are precise.
        z = -side * special.ndtri(np.array([min(2 * (np.log(n) + 3) / n, 0.75)]))
        widest = abs(float(law._quantile(pilot, z)[0]) - pilot[name])
        beyond = side * (x - pilot[name]) - 2 * readings[:, SD]
        beyond = np.sort(np.r_[0, beyond[(beyond > 0) & (readings[:, SIDE] != -side)]])
        last = np.argmax(np.diff(beyond, append=np.inf) > widest)
        moved = pilot[name] + side * (beyond[last] + min(last, 1) * widest / 20)
        found[name] = moved if law._possible(np.array(moved)) else pilot[name]
    return found


def _outward_error(result: FitResult[Any], name: str, side: int, column: int) -> float:
    """A standard error such that the deviance rules out all that lies beyond four of them."""
    loss, solution = result.loss, result.solution
    assert isinstance(loss, LikelihoodLoss)
    theta, size = solution.theta, loss.sample.size
    direction = side * solution.covariance[column] / (solution.covariance[column, column] + 1e-300)
    length = _REACH * np.sqrt(abs(solution.covariance[column, column]))
    top, factor = loss.on_sample(theta)[0], 1.0
    for _ in range(6):
        deviance = 2 * size * (top - loss.on_sample(theta + factor * length * direction)[0])
        if not deviance < 0.9 * _DEVIANCE or factor * length > 10:
            break
        factor *= min(_DEVIANCE / max(deviance, 1e-9), 2)  # outwards it is about linear
    return float(factor * result.estimates.errors[name])


def _point(value: float, rows: Rows, copies: int, seed: int) -> Floats:
    return np.full((len(rows), copies, 1), value)


def allow_for_edges(
    law: Univariate, result: FitResult[Any], selection: Selection | None, rows: Rows
) -> None:
    """The curvature that one precise row gives says nothing of the empty side of an edge. Where a
    selection hides that side, the edge is not known at all."""
    estimates, params = result.estimates, result.model.pilot
    free = [name for name in law._links if name not in law._fixed]
    for name, side in _free_edges(law).items():
        if result.refined and not law._discrete:
            error = _outward_error(result, name, side, free.index(name))
            estimates.errors[name] = np.asarray(error)
        if selection is not None:
            margin = max(min(3 * float(estimates.errors[name]), law._spread(params)), law._discrete)
            value, some = params[name] + side * margin, rows.evenly_weighted(_ROWS)
            beyond = Completion(partial(_point, value), selection, False, 0)
            usual = result.model.completion(params).seen_share(some)
            reason = "the selection hides what lies beyond it"
            estimates.flag(name, beyond.seen_share(some) < _HIDDEN * usual, reason)
