"""Random bins of equal size, and permutations that move them whole.

These are a subgroup of all permutations, so the test stays exact. They need only each bin's sums.
"""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._input import draw_seed
from .._typing import Floats, Ints
from .permutation import Permuted, check_stored
from .units import Splits, Units, plan_splits
from .variance import null_sds

# Pairs within a bin are left out, so b bins lose 1/b of a sample's pairs.
FEWEST_BINS = 32
_USUAL_BINS = 128
_MOST_BINS = 1024


class Bins(NamedTuple):
    """`count` bins of `size` units each, drawn from `units`. The other units are left out."""

    units: int
    size: int
    count: int  # type: ignore[assignment]
    seed: int

    def of(self, first: int, length: int) -> Ints:
        """The bins of a run of units; `count` or more for a unit that is left out."""
        return _core.stream.shuffled_positions(self.units, self.seed, first, length) // self.size


def plan_bins(n: int, m: int, rng: np.random.Generator) -> tuple[Bins, Bins]:
    """Bins for two samples of n and m units.

    Of a sample more than 31 times the size of the other, only that much is used. The rest could
    lower the statistic's standard deviation by 3% at most.
    """
    fewer = min(n, m)
    size = max(fewer // _USUAL_BINS, -(-(n + m) // _MOST_BINS))
    size = max(min(size, fewer // FEWEST_BINS), 1)
    x, y = (
        Bins(u, size, min(u // size, _MOST_BINS - fewer // size), draw_seed(rng)) for u in (n, m)
    )
    return x, y


def split_bins(n: int, m: int, n_permutations: int, rng: np.random.Generator) -> Splits:
    return plan_splits(Units.of_rows(n), Units.of_rows(m), n_permutations, rng)


def permute_bins(
    gram: Floats, sizes: Floats, splits: Splits, rounding: Floats, *, rest: bool = False
) -> tuple[Permuted, Floats]:
    """The unbiased MMD² of each split, and its null standard deviation under each kernel.

    `gram`, (kernels, bins, bins), holds Σ k between the rows of two bins, which have `sizes` rows.
    Pairs within a bin are left out. With `rest`, the last bin is of any size and always stays with
    the larger sample; its diagonal entry is Σ k over its ordered pairs of distinct rows.
    """
    kernels, moved = len(gram), len(sizes) - rest
    check_stored(kernels, moved, splits)
    # The pairs are counted as the sums of one more kernel, which is constant.
    pairs = np.zeros((len(sizes), len(sizes), (kernels // _core.gram.GROUP + 1) * _core.gram.GROUP))
    pairs[:, :, :kernels] = gram.transpose(1, 2, 0)
    pairs[:, :, kernels] = np.outer(sizes, sizes) - np.diag(sizes)
    pairs[np.arange(moved), np.arange(moved)] = 0
    singles = pairs.sum(axis=0)
    sums = _core.gram.marked_bin_sums(pairs[:moved, :moved], singles[:moved], splits.native)
    marked, between = sums[:, 0], sums[:, 1] - 2 * sums[:, 0]
    others = singles.sum(axis=0) / 2 - marked - between
    marked, between, others = (s.T[:kernels] / s.T[kernels] for s in (marked, between, others))
    permuted = Permuted(marked + others - 2 * between, rounding)
    if np.ptp(sizes[:moved]) > 0:
        return permuted, permuted.statistics.std(axis=1)
    among = pairs[:moved, :moved, :kernels]
    squares, chosen = (
        np.einsum("abk,abk->k", among, among) / 2,
        splits.native.list_marked(0, 1).size,
    )
    sds = null_sds(among.sum(axis=0).T, squares, chosen, sizes.sum() / sizes[0] - chosen)
    return permuted, sds / sizes[0] ** 2
