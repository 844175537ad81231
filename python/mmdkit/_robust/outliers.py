"""Each row's probability of coming from a broad background and not from the model."""

import numpy as np

from .._fit.rows import Rows
from .._latent.background import Background, blend, outlier_scores
from .._typing import Floats

_WIDTHS = np.array([[3.5], [12.0]])


def _posterior(log_model: Floats, log_rungs: Floats, rows: Rows) -> Floats:
    some = rows.spread(4000)
    shares = np.full(len(log_rungs), 0.02 / len(log_rungs))
    shares = blend(log_model[some], log_rungs[:, some], shares, 0.5, steps=6).shares
    return outlier_scores(log_model, log_rungs, shares)


def from_normal_scores(z: Floats, rows: Rows) -> Floats:
    """The background is hollow, ∝ z⁴ exp(−z² / 2w²), so that many far outliers do not cast doubt on
    the model's own tails."""
    squares = np.maximum((z / _WIDTHS) ** 2, 1e-100)
    return _posterior(-(z**2) / 2, np.log(squares**2 / (3 * _WIDTHS)) - squares / 2, rows)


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
