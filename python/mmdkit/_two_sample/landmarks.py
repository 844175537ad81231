"""The permutation test in linear time.

With landmarks Z, the Nyström kernel k(a, Z) k(Z, Z)⁻¹ k(Z, b) is a product of feature vectors,
so the sums of k(row, Z) over each bin are all that a permutation of bins needs.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg

from .. import _core
from .._threads import map_threads, one_blas_thread
from .._typing import Floats, Ints
from ..kernels import Kernel
from ..kernels._base import embed
from .bins import Bins, permute_bins, plan_bins, split_bins
from .chunks import Chunks
from .permutation import Permuted
from .units import Splits, Units

PILOT_ROWS = 4096  # pooled rows that give the bandwidths and the landmarks
_FEWEST_LANDMARKS, _MOST_LANDMARKS = 512, 2048
# Pooled rows that get twice the fewest landmarks. With fewer rows, whitening would take longer than
# the exact test; with more, the sums take most of the time.
_MIDDLING = range(10_000, 1_000_000)
_MAX_SUMS = 2**28
_RIDGE = 1e-9  # in units of k(x, x); above the rounding error of the landmarks' Gram matrix
_FEATURE_ROUNDING = 1e-11  # that of a mean feature vector, which the ridge magnifies


def draw_pilot(samples: Sequence[Chunks], rng: np.random.Generator) -> Floats:
    """Random rows in a random order. All are as likely, so they tell nothing of the samples."""
    starts = np.cumsum([0, *(sample.n for sample in samples)])
    drawn = rng.choice(starts[-1], min(starts[-1], PILOT_ROWS), replace=False)
    source = np.searchsorted(starts, drawn, side="right") - 1
    taken = [sample.take(drawn[source == i] - starts[i]) for i, sample in enumerate(samples)]
    return np.concatenate(taken)[source.argsort(kind="stable").argsort()]


def count_landmarks(rows: int, d: int) -> int:
    """With two for each column, their span nearly holds every linear function."""
    return int(np.clip(2 * d, _FEWEST_LANDMARKS * (1 + (rows in _MIDDLING)), _MOST_LANDMARKS))


def choose_landmarks(pilot: Floats, rows: int) -> Floats:
    """The pilot's first distinct rows, for a test of that many pooled rows."""
    as_bytes = np.ascontiguousarray(pilot).view(f"V{pilot[0].nbytes}")
    first = np.sort(np.unique(as_bytes, return_index=True)[1])
    return pilot[first[: count_landmarks(rows, pilot.shape[1])]]


def add_bin_sums(
    sums: Floats, kernels: Sequence[Kernel], rows: Floats, bins: Ints, points: Floats
) -> Floats:
    """Add Σ k(row, point) over each bin to `sums`, (kernels, bins, points), and return it."""
    natives, (at, mapped) = embed(kernels, [points, rows])
    _core.gram.add_bin_sums(natives, mapped, bins, at, sums)
    return sums


def sum_bins(
    sample: Chunks,
    bins_of: Callable[[int, int], Ints],
    count: int,
    kernels: Sequence[Kernel],
    landmarks: Floats,
) -> Floats:
    """Σ k(row, landmark), as (kernels, bins, landmarks). `bins_of(first, length)` places rows."""
    shape = len(kernels), count, len(landmarks)
    if np.prod(shape) > _MAX_SUMS:
        raise ValueError(
            f"kernel lists {len(kernels)} kernels, whose sums at {len(landmarks):,} landmarks are "
            f"over the limit of {_MAX_SUMS:,} stored numbers; use fewer kernels"
        )

    def add(sums: Floats | None, rows: Floats, first: int) -> Floats:
        sums = np.zeros(shape) if sums is None else sums
        return add_bin_sums(sums, kernels, rows, bins_of(first, len(rows)), landmarks)

    return sample.fold(add)


def permute_sums(
    sums: Floats,
    sizes: Floats,
    kernels: Sequence[Kernel],
    landmarks: Floats,
    splits: Splits,
    *,
    rest: bool = False,
) -> tuple[Permuted, Floats]:
    """`permute_bins` under the Nyström kernels, from the bins' sums at the landmarks."""
    peaks = np.array([kernel._peak(landmarks.shape[1]) for kernel in kernels])

    def products(k: int) -> Floats:
        (native,), (points,) = embed([kernels[k]], [landmarks])
        among = _core.gram.matrix(native, points, points)
        among[among < 1e-30 * peaks[k]] = 0  # their products would be slow, subnormal numbers
        among[np.diag_indices_from(among)] += _RIDGE * peaks[k]
        root = linalg.cholesky(among.T, lower=True, overwrite_a=True, check_finite=False)
        centred = sums[k] - np.outer(sizes, sums[k].sum(axis=0) / sizes.sum())
        centred[np.abs(centred) < 1e-13 * sums[k] + 1e-30 * peaks[k]] = 0  # rounding error
        features = linalg.solve_triangular(root, centred.T, lower=True, check_finite=False)
        return np.asarray(features.T @ features)

    with one_blas_thread():
        gram = np.stack(map_threads(products, range(len(kernels))))
    squares = np.einsum("kbb->kb", gram)  # a view
    moved = slice(len(sizes) - rest)
    if rest:  # take out each row's product with itself
        squares[:, -1] -= sizes[-1] * np.mean(squares[:, moved] / sizes[moved], axis=1)
    error = _FEATURE_ROUNDING * np.sqrt(peaks)
    lengths = np.sqrt(np.mean(squares[:, moved] / sizes[moved] ** 2, axis=1))
    return permute_bins(gram, sizes, splits, error * (lengths + error), rest=rest)


def _place(bins: Bins, groups: Units | None) -> tuple[Callable[[int, int], Ints], Floats]:
    """What gives the bins of a run of rows, and the number of rows in each bin."""
    if groups is None:
        return bins.of, np.full(bins.count, float(bins.size))
    of_groups = bins.of(0, bins.units)
    of_rows = np.empty(groups.sizes.sum(), dtype=np.intp)
    of_rows[groups.order] = np.repeat(of_groups, groups.sizes)
    sizes = np.bincount(of_groups, groups.sizes)[: bins.count].astype(float)
    return lambda first, length: of_rows[first : first + length], sizes


def permute_at_landmarks(
    samples: Sequence[Chunks],
    groups: Sequence[Units | None],
    kernels: Sequence[Kernel],
    landmarks: Floats,
    n_permutations: int,
    rng: np.random.Generator,
) -> tuple[Permuted, Floats, Splits]:
    """The statistics of two samples, their null standard deviations, and the splits."""
    n, m = (len(own.sizes) if own else s.n for s, own in zip(samples, groups, strict=True))
    both = plan_bins(n, m, rng)
    splits = split_bins(both[0].count, both[1].count, n_permutations, rng)
    sums, sizes = [], []
    for sample, bins, own in zip(samples, both, groups, strict=True):
        bins_of, rows = _place(bins, own)
        sums.append(sum_bins(sample, bins_of, bins.count, kernels, landmarks))
        sizes.append(rows)
    pooled = np.concatenate(sums, axis=1), np.concatenate(sizes)
    return *permute_sums(*pooled, kernels, landmarks, splits), splits
