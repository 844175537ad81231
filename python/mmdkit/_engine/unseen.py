"""How much of the population a selection function let through."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.coordinates import clip_far
from .._data.rows import Rows
from .driver import FitResult
from .pseudo_rows import Completion

_ROWS = 64  # whose error bars and covariates stand for all
_REACH = 2.0  # in standard errors


def seen_share(
    result: FitResult[Any], completion: Callable[[dict[str, Any]], Completion], rows: Rows
) -> tuple[float, float]:
    """The share of the population that was seen, and the standard error of its logarithm."""
    rows, phi = rows.evenly_weighted(_ROWS), result.loss.squared(result.solution.theta)
    if result.estimates.unidentified:  # and may be too extreme to draw from
        return np.nan, np.inf
    values, axes = np.linalg.eigh(clip_far(np.nan_to_num(result.solution.covariance)))
    moves = (_REACH * axes * np.sqrt(np.abs(values))).T
    longest = 3 * result.loss.squared(result.loss.units)  # beyond which a model may be invalid
    moves /= np.maximum(np.abs(moves / longest).max(axis=1, keepdims=True, initial=0), 1)
    points, sds = np.vstack([phi, phi + moves, phi - moves]), result.loss.sds
    points[:, sds] = np.maximum(points[:, sds], phi[sds] / 100)
    logs = np.log([completion(result.quantities.describe(at)).seen_share(rows) for at in points])
    changes = np.abs(logs[1:] - logs[0]).reshape(2, -1).mean(axis=0)
    return float(np.exp(logs[0])), float(np.linalg.norm(changes) / _REACH)
