"""What a line's covariance must add where a few precise rows carry it.

Maximum likelihood can pass through those, find no scatter, and trust them fully. So the line is
averaged over the scatter's restricted likelihood (REML), in a linear model of the residuals.
"""

import numpy as np
from scipy import special

from ..._resistant.design import whiten
from ..._typing import Floats

MOST_ROWS = 300  # beyond which the scatter is known well enough
_GRID = np.geomspace(1e-3, 5, 40)  # scatters, in units of the residuals' spread


def unknown_scatter(x: Floats, residuals: Floats, noise: Floats, scatter: float) -> Floats:
    """The excess covariance of the line's height at x = 0 and its slopes, over that at a known
    `scatter` with Student's allowance. `noise` holds the variances of the residuals' errors."""
    design, n = whiten(x), len(x)
    full, unit = (
        design.with_intercept(x),
        np.sqrt(np.median(residuals**2) + scatter**2 + noise.min()),
    )
    if (dof := n - full.shape[1]) < 3 or not unit > 0:
        return np.zeros((1 + x.shape[1],) * 2)
    weights = 1 / (noise / unit**2 + np.append(scatter / unit, _GRID)[:, None] ** 2 + 1e-10)
    covariances = np.linalg.inv(
        np.einsum("gn,ni,nj->gij", weights, full, full) + 1e-9 * np.eye(n - dof)
    )
    moves = np.einsum("gij,gj->gi", covariances, (weights * residuals / unit) @ full)
    squares = np.sum(weights * (residuals / unit - moves @ full.T) ** 2, axis=1)
    logs = (np.log(weights).sum(axis=1) + np.linalg.slogdet(covariances)[1] - squares) / 2
    shares, gaps = special.softmax(logs[1:] + np.log(_GRID)), moves[1:] - moves[0]  # flat in the sd
    excess = (
        np.tensordot(shares, covariances[1:], 1)
        + gaps.T * shares @ gaps
        - covariances[0] * n / (dof - 2)
    )
    to_line = np.block(
        [
            [np.ones((1, 1)), -design.centre @ design.basis],
            [np.zeros((x.shape[1], 1)), design.basis],
        ]
    )
    return np.asarray(unit**2 * to_line @ excess @ to_line.T)
