"""Error covariances from a catalogue's error bars and correlations."""

import numpy as np

from .._input import check_same_rows, read_table
from .._input.table import reject_rows
from .._typing import Data, Floats


def covariances(err: Data, correlations: Data) -> Floats:
    """The ``err_cov`` of rows whose errors are given as standard deviations and correlations.

    Parameters
    ----------
    err : (n, d) array-like
        Plain numbers, in the units of the data.
    correlations : (n, d (d − 1) / 2) array-like
        Of the pairs of columns in Gaia's order: (0, 1), (0, 2), …, (1, 2), …

    Returns
    -------
    (n, d, d) array

    Examples
    --------
    >>> mk.noise.covariances([[1.0, 2.0]], [0.5])
    array([[[1., 1.],
            [1., 4.]]])
    """
    sds, pairs = read_table("err", err), read_table("correlations", correlations)
    check_same_rows(sds, pairs)
    i, j = np.triu_indices(sds.d, 1)
    if pairs.d != len(i):
        raise ValueError(f"correlations has {pairs.d} column(s), but err has {len(i)} pair(s)")
    if any(unit is not None for unit in sds.units or ()):
        raise ValueError("err has units; give plain numbers, in the units of the data")
    reject_rows("err", sds.values < 0, "a negative value", "error bars are standard deviations")
    reject_rows(
        "correlations", np.abs(pairs.values) > 1, "a value beyond ±1", "is it a covariance?"
    )
    matrices = np.tile(np.eye(sds.d), (sds.n, 1, 1))
    matrices[:, i, j] = matrices[:, j, i] = pairs.values
    return np.asarray(matrices * sds.values[:, :, None] * sds.values[:, None, :])
