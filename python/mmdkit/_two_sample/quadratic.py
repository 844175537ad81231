"""The permutation test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._gram.sums import check_size, read_for_all_pairs
from .._input import check_choice, make_rng
from .._storage import Stored, public, read_only
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from ..kernels._base import check_kernel
from .equalize import equalize_noise, read_errors
from .ladder import default_kernels
from .permutation import (
    MAX_KERNELS,
    MAX_ROWS,
    Permuted,
    is_laplace_on_line,
    permute,
    permute_on_line,
)
from .units import Splits, plan_splits, read_units


@public("mmdkit")
@dataclass(frozen=True, eq=False)
class MMDTestResult(Stored):
    """The outcome of `mmd_test`.

    Attributes
    ----------
    statistic : float
        With one kernel, the unbiased MMD². With several, the log-mean-exp of `scores`.
    pvalue : float
    null_distribution : ndarray
        The statistic of each permutation, or of every split if `exhaustive`.
    kernel : Kernel
        The kernel with the highest score: the scale that saw the most difference.
    mmd2 : float
        The unbiased MMD² under `kernel`. Picking the best of several kernels biases it upward.
    kernels : tuple of Kernel
        All that were tried.
    scores : ndarray
        Each kernel's MMD², in standard deviations of its null distribution.
    exhaustive : bool
        Whether there were so few splits that all were used.
    equalize : {"matched", "common", None}
        How the samples' noise was made equal, if they had error bars. The statistics are then
        those of the samples with that noise added.

    Examples
    --------
    >>> result = mk.mmd_test([0, 0.1, 0.2, 0.3], [5, 5.1, 5.2, 5.3])
    >>> result.exhaustive, len(result.null_distribution)
    (True, 70)
    """

    statistic: float
    pvalue: float
    null_distribution: Floats = field(repr=False)
    kernel: Kernel
    mmd2: float
    kernels: tuple[Kernel, ...] = field(repr=False)
    scores: Floats = field(repr=False)
    exhaustive: bool = field(repr=False)
    equalize: str | None = field(repr=False)


def mmd_test(
    x: Data,
    y: Data,
    kernel: Kernel | Sequence[Kernel] | None = None,
    *,
    n_permutations: int = 999,
    x_err: Data = None,
    y_err: Data = None,
    noise: Any = "gaussian",
    equalize: str = "auto",
    x_groups: Data = None,
    y_groups: Data = None,
    block_size: int | None = None,
    random_state: Seed = None,
) -> MMDTestResult:
    """Test whether two samples come from the same law, by permuting their rows.

    Time is quadratic in the number of rows, and memory linear. One `Laplace` kernel on one column
    takes O(n log n). For very large samples use `linear_mmd_test`.

    Parameters
    ----------
    x, y : (n,) or (n, d), and (m,) or (m, d) array-like
        The samples.
    kernel : Kernel or list of Kernel, optional
        Several kernels are combined in one valid test. By default they are Gaussians whose
        bandwidths run from the distance between neighbours to the width of the data.
    n_permutations : int, default 999
        If there are no more splits than this, all are used.
    x_err, y_err : float, (n,), (n, d) or (1, d) array-like, optional
        Error bars. With them the test asks whether the *latent* laws differ, however unequal the
        noise. If only one sample has them, the other is exact.
    noise : str, law, frozen distribution, callable, or a list with one for each column
        The law of the errors in both samples; see `mmdkit.noise`.
    equalize : {"auto", "matched", "common"}, default "auto"
        How noise is added until both samples have the same. ``"matched"`` adds the least, and needs
        error bars that do not depend on the true value. ``"common"`` tops all rows up to one error
        bar, and needs Gaussian or Laplace noise. ``"auto"`` tests for that dependence and chooses.
    x_groups, y_groups : (n,) and (m,) array-like, optional
        Labels of rows that depend on each other, such as visits of one patient. Groups are
        permuted whole, and pairs within a group are left out. Labels count within each sample.
    block_size : int, optional
        For time series: treat runs of this many rows as groups. Choose it several times longer
        than the series' memory.
    random_state : int, Generator or RandomState, optional
        Seeds the permutations and any added noise.

    Returns
    -------
    MMDTestResult
        With `statistic`, `pvalue`, `null_distribution` and `kernel`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=200), rng.normal(scale=2, size=150)
    >>> mk.mmd_test(x, y, random_state=0).pvalue
    0.001

    If measurement error explains the wider spread, nothing is left to find:

    >>> mk.mmd_test(x, y, y_err=3**0.5, random_state=0).pvalue > 0.05
    True
    """
    first, second = read_for_all_pairs(x, y, min_rows=2)
    given = _read_kernels(kernel)
    errors = read_errors(first, second, x_err, y_err, noise)
    check_choice("equalize", equalize, ("auto", "matched", "common"))
    units = read_units(first, x_groups, block_size), read_units(second, y_groups, block_size)
    rng = make_rng(random_state)
    splits = plan_splits(*units, n_permutations, rng)

    samples, names = [first.values, second.values], first.columns or second.columns
    on_line = (
        len(given) == 1 and not splits.grouped and is_laplace_on_line(given[0], first.d, names)
    )
    if not on_line:
        check_size(first.n + second.n, MAX_ROWS)
    method = None
    if errors is not None:
        samples, method = equalize_noise(samples, errors, equalize, rng)
    a, b = (rows[own.order] for rows, own in zip(samples, units, strict=True))
    kernels = [k._resolve([a, b], names) for k in given] or default_kernels(a, b)

    permuted, null_sds = _permute(kernels, a, b, splits, on_line)
    scores = permuted.standardised(null_sds)
    tested = scores.fused() if len(kernels) > 1 else permuted
    best = int(scores.statistics[:, 0].argmax())
    return MMDTestResult(
        statistic=float(tested.statistics[0, 0]),
        pvalue=float(tested.pvalues()[0]),
        null_distribution=read_only(tested.statistics[0, 0 if splits.exhaustive else 1 :]),
        kernel=kernels[best],
        mmd2=float(permuted.statistics[best, 0]),
        kernels=tuple(kernels),
        scores=read_only(scores.statistics[:, 0]),
        exhaustive=splits.exhaustive,
        equalize=method,
    )


def _read_kernels(kernel: object) -> list[Kernel]:
    if kernel is None:
        return []
    if not isinstance(kernel, list | tuple):
        return [check_kernel("kernel", kernel)]
    if not 1 <= len(kernel) <= MAX_KERNELS:
        raise ValueError(f"kernel lists {len(kernel)} kernels; give 1 to {MAX_KERNELS:,}")
    return [check_kernel("each entry of kernel", entry) for entry in kernel]


def _permute(
    kernels: list[Kernel], x: Floats, y: Floats, splits: Splits, on_line: bool
) -> tuple[Permuted, Floats]:
    """The statistics, and their null standard deviations, which treat all splits alike."""
    if on_line:
        permuted = permute_on_line(kernels[0], x, y, splits)
        return permuted, permuted.statistics[:, 1:].std(axis=1)
    permuted, moments = permute(kernels, x, y, splits)
    return permuted, permuted.statistics.std(axis=1) if splits.grouped else moments.null_sds()
