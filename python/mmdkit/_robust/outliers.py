"""Each row's probability of coming from a broad background and not from the model."""

import numpy as np

from .._fit.rows import Rows
from .._latent.background import Background, blend, outlier_scores
from .._typing import Floats

_IN_SCORES = Background(np.zeros(1), np.ones(1), np.array([4.0, 12.0]))


def _posterior(log_model: Floats, log_rungs: Floats, rows: Rows) -> Floats:
    some = rows.spread(4000)
    shares = np.full(len(log_rungs), 0.02 / len(log_rungs))
    shares = blend(log_model[some], log_rungs[:, some], shares, 0.5, steps=6).shares
    return outlier_scores(log_model, log_rungs, shares)


def from_normal_scores(z: Floats, rows: Rows) -> Floats:
    return _posterior(-(z**2 + np.log(2 * np.pi)) / 2, _IN_SCORES.log_densities(z[:, None]), rows)


def from_density(smoothed: Floats, rows: Rows, widths: Floats) -> Floats:
    """From each row's E k(Y, x), under a Gaussian kernel with these bandwidths."""
    values = np.clip(rows.values, -1e100, 1e100)
    background = Background.around(values[rows.spread(4000)], widths**2)
    noise = 0.0 if rows.noise is None else (rows.noise.bars.sds * rows.noise.sizes) ** 2
    log_model = np.log(smoothed, out=np.full_like(smoothed, -np.inf), where=smoothed > 0)
    log_model -= np.log(np.sqrt(2 * np.pi) * widths).sum()
    with np.errstate(over="ignore"):
        return _posterior(
            log_model, np.maximum(background.log_densities(values, noise), -1e4), rows
        )
