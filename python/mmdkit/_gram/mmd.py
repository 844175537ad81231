"""The squared MMD of two samples."""

from .._dask import is_dask_array
from .._typing import Data
from ..kernels import Kernel
from .dask_sums import dask_block_sums, read_dask_samples
from .sums import block_sums, read_for_all_pairs, read_kernel, resolve_kernel


def mmd2(x: Data, y: Data, kernel: Kernel | None = None, *, unbiased: bool = True) -> float:
    """The squared Maximum Mean Discrepancy, E k(X, X′) − 2 E k(X, Y) + E k(Y, Y′).

    Time is quadratic in the number of rows, and memory linear. One column under a Gaussian or
    Laplace kernel takes O(n log n).

    Parameters
    ----------
    x, y : (n,) or (n, d), and (m,) or (m, d) array-like
        The samples. Dask arrays are summed chunk against chunk, on Dask's current scheduler.
    kernel : Kernel, optional
        ``Gaussian("median")`` by default.
    unbiased : bool, default True
        Leave out each row's pair with itself. That needs two rows a sample, and can give a
        negative value. The biased estimate is never negative.

    Returns
    -------
    float

    Examples
    --------
    >>> round(mk.mmd2([0, 1], [2, 3], mk.kernels.Gaussian(1.0)), 4)
    0.7689
    """
    min_rows = 2 if unbiased else 1
    if is_dask_array(x) or is_dask_array(y):
        a, b, names = read_dask_samples(x, y, min_rows)
        kernel = read_kernel(kernel)._resolve([a, b], names)
        sums = dask_block_sums(kernel, a, b)
    else:
        first, second = read_for_all_pairs(x, y, min_rows=min_rows)
        a, b, kernel = first.values, second.values, resolve_kernel(kernel, first, second)
        sums = block_sums(kernel, a, b)
    if unbiased:
        return sums.mmd2(len(a), len(b))
    return sums.biased_mmd2(len(a), len(b), kernel._peak(a.shape[1]))
