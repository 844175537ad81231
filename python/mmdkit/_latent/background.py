"""A broad density that absorbs outliers: in the search for starts, and for outlier scores."""

from dataclasses import dataclass

import numpy as np

from .._fit.robust import centre_and_scale
from .._typing import Floats

_MOST_RUNGS = 12


@dataclass(frozen=True)
class Background:
    """A ladder of Gaussians about the data's centre, from 2.5 times their spread to their range."""

    centre: Floats  # (d,)
    scale: Floats  # (d,)
    widths: Floats  # (rungs,)

    @classmethod
    def around(cls, values: Floats, floor: Floats | float) -> "Background":
        centre, scale = centre_and_scale(values)
        scale = np.maximum(scale, np.sqrt(floor))
        reach = max(np.abs((values - centre) / scale).max() / 2, 6.0)
        rungs = int(np.clip(np.log(reach / 2.5) / np.log(2.5) + 2, 2, _MOST_RUNGS))
        return cls(centre, scale, 2.5 * (reach / 2.5) ** np.linspace(0, 1, rungs))

    def log_densities(self, values: Floats, noise: Floats | float = 0.0) -> Floats:
        """(rungs, n). A row's error variances, `noise`, widen its background."""
        d = len(self.scale)
        variances = self.scale**2 + noise
        squares = ((values - self.centre) ** 2 / variances) @ np.ones(d)
        widths = self.widths[:, None]
        constant = np.log(2 * np.pi * variances) @ np.full(d, 0.5) + d * np.log(widths)
        return np.asarray(-0.5 * squares / widths**2 - constant)


@dataclass(frozen=True)
class Blend:
    """The model and the background, mixed in their most likely proportions."""

    shares: Floats  # (rungs,)
    log_likelihood: float  # a row
    outlier_scores: Floats  # (n,): the posterior probability of the background


def outlier_scores(log_model: Floats, log_rungs: Floats, shares: Floats) -> Floats:
    rungs = np.exp(np.clip(log_rungs - log_model, -600, 600))
    background = shares @ rungs
    return np.asarray(background / (background + 1 - shares.sum()))


def blend(log_model: Floats, log_rungs: Floats, shares: Floats, most: float, steps: int) -> Blend:
    """A few EM steps on the background's shares, which add up to `most` at most."""
    n = len(log_model)
    top = np.maximum(log_model, log_rungs.max(axis=0))
    model, rungs = np.exp(log_model - top), np.exp(np.maximum(log_rungs - top, -600))
    for step in range(steps + 1):
        background = shares @ rungs
        total = background + (1 - shares.sum()) * model
        if step < steps:
            # A tenth of a row is always kept, so that a new far row still counts as an outlier.
            shares = shares * (rungs @ (1 / total)) / n + 0.1 / (n * len(shares))
            shares *= min(1, most / shares.sum())
    return Blend(shares, float((np.log(total) + top).sum() / n), background / total)
