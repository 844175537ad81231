"""The outcome of a permutation test."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._storage import Stored, public, read_only
from .._typing import Floats
from ..kernels import Kernel
from .permutation import Permuted
from .units import Splits


@public("mmdkit")
@dataclass(frozen=True, eq=False)
class MMDTestResult(Stored):
    """The outcome of `mmd_test`, or of `ReferenceTest.test`.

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
    method : {"exact", "landmarks"}
        With ``"landmarks"``, each kernel stands for its projection on some hundreds of rows. MMD²
        is then smaller than the kernel's own, the more so the narrower the kernel.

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
    method: str


def report(
    kernels: Sequence[Kernel],
    permuted: Permuted,
    null_sds: Floats,
    splits: Splits,
    method: str,
) -> MMDTestResult:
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
        equalize=None,
        method=method,
    )
