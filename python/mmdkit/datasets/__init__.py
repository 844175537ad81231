"""Small real data sets that ship with the package."""

from importlib.resources import files
from typing import Any

import numpy as np
from sklearn.utils import Bunch

__all__ = ["load_tully_fisher"]


def load_tully_fisher() -> Any:
    """The Tully–Fisher relation of 55 spiral galaxies, with errors on both axes.

    The data are from Obreschkow & Meyer (2013), as distributed in hyperfit 0.1.7
    (MIT licence, © 2021 Cullan Howlett).

    Returns
    -------
    sklearn.utils.Bunch
        ``X`` (55, 1), log10 of the rotation velocity in km/s; ``y`` (55,), absolute K-band
        magnitude; their standard deviations ``x_err`` and ``y_err`` (55,); the source table's
        ``weights``; ``feature_names`` and ``target_name``.

    Examples
    --------
    >>> mk.datasets.load_tully_fisher().X.shape
    (55, 1)
    """
    lines = (files(__name__) / "tully_fisher.txt").read_text(encoding="utf-8").splitlines()
    x, x_err, y, y_err, weights = np.loadtxt(lines, unpack=True)
    return Bunch(
        X=x[:, None],
        y=y,
        x_err=x_err,
        y_err=y_err,
        weights=weights,
        feature_names=["log10 rotation velocity [km/s]"],
        target_name="absolute K magnitude",
    )
