"""Locations and scales of equally weighted rows: see `Rows.evenly_weighted`."""

import numpy as np

from .._typing import Bools, Floats

REMOTE = 6.0  # in robust sds
MAD_TO_SD = 1.482602218505602  # for a normal law


def median(values: Floats) -> Floats:
    """Along the first axis. It has a fraction of `np.median`'s fixed cost."""
    ordered = np.sort(values, axis=0)
    return np.asarray(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)


def mad(residuals: Floats) -> Floats:
    """The sd of normal residuals, from their median size."""
    return MAD_TO_SD * median(np.abs(residuals))


def centre_and_scale(values: Floats) -> tuple[Floats, Floats]:
    """Each column's median and a positive scale, which is the sd for normal data."""
    centre = median(values)
    deviations = np.abs(values - centre)
    scale = mad(deviations)
    for j in np.flatnonzero(scale == 0):  # most values tie
        others = deviations[deviations[:, j] > 0, j]
        scale[j] = median(others) if others.size else abs(centre[j]) or 1.0
    return centre, scale


def grid_step(values: Floats) -> float:
    """The spacing of a column that was rounded to a grid, or zero.

    A column that is constant but for a few rows is not a grid: those rows are outliers.
    """
    gaps = np.diff(np.sort(values))
    edges = np.flatnonzero(gaps)
    runs = np.diff(edges, prepend=-1, append=len(gaps))
    if len(edges) > 0.7 * len(values) or runs.max() > 0.9 * len(values):
        return 0.0
    multiples = gaps[edges] / np.maximum(gaps[edges].min(), 1e-15 * gaps[edges])
    on_grid = np.mean(np.abs(multiples - np.round(multiples)) < 0.01) > 0.9
    return float(gaps[edges].min()) if on_grid and np.mean(multiples < 1.5) >= 0.5 else 0.0


def is_remote(values: Floats, centre: Floats, scale: Floats) -> Bools:
    """The rows that are far out in some column."""
    return np.asarray((np.abs(values - centre) > REMOTE * scale).any(axis=1))
