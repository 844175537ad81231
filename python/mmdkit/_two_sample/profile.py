"""MMD² across bandwidths."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._gram.sums import read_for_all_pairs, read_kernel, resolve_kernel
from .._input import Table, check_count, check_same_units, make_rng, read_vector
from .._input.table import reject_rows
from .._storage import Stored, public, read_only
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from ..kernels._radial import Radial
from .ladder import distance_range
from .permutation import MAX_KERNELS, MAX_ROWS, permute
from .units import MAX_PERMUTATIONS, Units, plan_splits

_DEFAULT_BANDWIDTHS = 20


@public("mmdkit")
@dataclass(frozen=True, eq=False)
class BandwidthProfile(Stored):
    """The outcome of `bandwidth_profile`. Each array has one entry for each bandwidth.

    Attributes
    ----------
    bandwidths : ndarray
    mmd2 : ndarray
        The unbiased MMD².
    stderr : ndarray
        Its standard error. Near zero the estimate is skewed, so judge significance by `pvalues`.
    pvalues : ndarray
        Each bandwidth's own permutation p-value. The smallest of them is not a valid p-value.
    pvalue : float
        The p-value of all bandwidths together.
    kernel : Kernel
        The kernel whose MMD² is furthest above its null distribution.

    Examples
    --------
    >>> mk.bandwidth_profile([0, 1, 2, 3], [7, 8, 9, 10], [1.0, 4.0]).mmd2.round(2)
    array([0.7 , 1.31])
    """

    bandwidths: Floats
    mmd2: Floats
    stderr: Floats
    pvalues: Floats
    pvalue: float
    kernel: Kernel = field(repr=False)


def bandwidth_profile(
    x: Data,
    y: Data,
    bandwidths: Data = None,
    *,
    kernel: Kernel | None = None,
    n_permutations: int = 999,
    random_state: Seed = None,
) -> BandwidthProfile:
    """The unbiased MMD², its standard error and its p-value, across bandwidths.

    All bandwidths share one pass over the distances, and one set of permutations.

    Parameters
    ----------
    x, y : (n,) or (n, d), and (m,) or (m, d) array-like
        The samples, of at least four rows each.
    bandwidths : sequence of float, optional
        By default twenty, from the distance between neighbours to twice the width of the data.
    kernel : Kernel, optional
        Gives the family and the columns, as in ``Matern(nu=2.5)``; Gaussian by default. If it has
        several bandwidths, or is a `Sum` or `Mapped` kernel, `bandwidths` multiply its own.
    n_permutations : int, default 999
    random_state : int, Generator or RandomState, optional
        Seeds the permutations.

    Returns
    -------
    BandwidthProfile

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.uniform(0, 20, 300), rng.integers(0, 20, 300) + rng.normal(0.5, 0.1, 300)
    >>> profile = mk.bandwidth_profile(x, y, [0.2, 10], random_state=0)
    >>> profile.pvalues < 0.01
    array([ True, False])
    """
    first, second = read_for_all_pairs(x, y, min_rows=4, limit=MAX_ROWS)
    family = _read_family(kernel, first, second)
    n_permutations = check_count("n_permutations", n_permutations, maximum=MAX_PERMUTATIONS)
    splits = plan_splits(
        Units.of_rows(first.n), Units.of_rows(second.n), n_permutations, make_rng(random_state)
    )
    if bandwidths is None:
        widths = _default_bandwidths(family, first.values, second.values)
    else:
        widths = _read_bandwidths(bandwidths, first)
    kernels = [family._widened(h) for h in widths]

    permuted, moments = permute(kernels, first.values, second.values, splits)
    scores = permuted.standardised(moments.null_sds())
    return BandwidthProfile(
        bandwidths=read_only(widths),
        mmd2=read_only(permuted.statistics[:, 0]),
        stderr=read_only(moments.stderr()),
        pvalues=read_only(permuted.pvalues()),
        pvalue=float(scores.fused().pvalues()[0]),
        kernel=kernels[scores.statistics[:, 0].argmax()],
    )


def _read_family(kernel: Kernel | None, x: Table, y: Table) -> Kernel:
    """The kernel that a bandwidth of 1 stands for."""
    kernel = read_kernel(kernel)
    if isinstance(kernel, Radial) and not isinstance(kernel.bandwidth, tuple):
        kernel = replace(kernel, bandwidth=1.0)
    return resolve_kernel(kernel, x, y)


def _default_bandwidths(family: Kernel, x: Floats, y: Floats) -> Floats:
    """From the distances that the kernel's heaviest term sees."""
    matrix, term = max(family._parts(x.shape[1]), key=lambda part: part.term.weight)
    seen = (
        (rows if matrix is None else rows @ matrix.T) * term.inverse_bandwidth for rows in (x, y)
    )
    low, high, _ = distance_range(*seen)
    return np.geomspace(low, 2 * high, _DEFAULT_BANDWIDTHS)


def _read_bandwidths(bandwidths: Data, sample: Table) -> Floats:
    table = read_vector("bandwidths", bandwidths)
    check_same_units("bandwidths", table.units and table.units * sample.d, "x", sample.units)
    if table.n > MAX_KERNELS:
        raise ValueError(f"bandwidths lists {table.n:,} values; give at most {MAX_KERNELS:,}")
    reject_rows("bandwidths", table.values <= 0, "a value that is not positive", "drop it")
    return table.values[:, 0]
