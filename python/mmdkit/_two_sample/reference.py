"""Tests of many batches against one reference sample, which is prepared once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from .. import _core
from .._input import Table, draw_seed, make_rng, match_columns, unit_names
from .._storage import Stored, public, read_only
from .._typing import Data, Floats, Ints, Seed
from ..kernels import Gaussian, Kernel
from .bins import FEWEST_BINS, Bins, permute_bins, split_bins
from .chunks import Chunks, read_chunks
from .encoding import encode, encode_kernel, plan_encoding
from .ladder import are_unequal, column_spreads, default_kernels
from .landmarks import (
    PILOT_ROWS,
    add_bin_sums,
    choose_landmarks,
    count_landmarks,
    draw_pilot,
    permute_at_landmarks,
    permute_sums,
    sum_bins,
)
from .permutation import Permuted, read_kernels
from .result import MMDTestResult, report
from .units import Splits, check_permutations

_MOVED_BINS = 256  # of the reference, that trade places with the batch's
_LARGE_BIN = 16  # rows; a batch that needs bins this large is compared at landmarks
_POINTS_AT_ONCE = 256
_SCALING_ROWS = 512  # at most; they are among the landmarks, so no bin holds them
_SAME_VALUE = 1e-6  # the bandwidth for a constant, relative to it; any change is then a large one
_SAME_AS_ZERO = 1e-30  # far below any unit, and far from overflow when squared


class _Summed(TypedDict):
    """The n rows of a reference that are no landmarks, in a random order, summed in cells."""

    landmarks: Floats
    starts: Ints  # of the cells
    n: int
    sums: Floats  # (kernels, cells, landmarks)


def _nested_starts(smallest: int, largest: int, n: int) -> Ints:
    """Where cells of n rows start, such that they join into the first bins of any size.

    The sizes are `smallest` times the powers of two, up to `largest`. The last cell has the rest.
    """
    sizes = smallest << np.arange((largest // smallest).bit_length())
    starts = np.unique(np.outer(sizes, np.arange(_MOVED_BINS + 1)))
    return np.asarray(starts[starts <= n])


def _join_cells(starts: Ints, size: int, n: int) -> tuple[Ints, Floats]:
    """The first cell of each bin of `size` rows and of the rest, and the rows in each."""
    edges = size * np.arange(min(n // size, _MOVED_BINS) + 1)
    return np.searchsorted(starts, edges), np.diff(edges, append=n).astype(float)


def _bin_size(rows: int) -> int:
    """The largest power of two that leaves enough bins."""
    return 1 << (max(rows // FEWEST_BINS, 1).bit_length() - 1)


def _choose_kernels(drawn: Floats) -> tuple[list[Kernel], Floats]:
    """The default kernels, and the rows that may be tested under them.

    Columns standardised on some rows fit those better than a batch's, which in many columns would
    pass for a difference. So the first rows give the spreads, and are not tested.

    A constant column has no scale, so one more kernel asks whether rows keep those constants.
    """
    spreads, n = column_spreads(drawn), len(drawn)
    scaled = are_unequal(spreads) or not spreads.all()
    held_out = min(max(n // 8, min(n // 4, 32)), _SCALING_ROWS) if scaled else 0
    on_constants: list[Kernel] = []
    if held_out:
        own = column_spreads(drawn[:held_out])
        spreads = np.where(own > 0, own, spreads)
        if not spreads.all():
            constant = np.flatnonzero(own == 0)
            widths = np.maximum(_SAME_VALUE * np.abs(drawn[0, constant]), _SAME_AS_ZERO)
            on_constants = [Gaussian(widths, columns=constant)]
    return default_kernels(drawn[:1], drawn[1:], spreads=spreads) + on_constants, drawn[held_out:]


@public("mmdkit")
class ReferenceTest(Stored):
    """Test batches against one reference sample, at a cost that does not grow with it.

    Each test is a permutation test, like `mmd_test`. The object keeps up to 4,096 rows of the
    reference and sums over the others, so treat its pickle as you would the data.

    Parameters
    ----------
    reference : (n,) or (n, d) array-like, data frame, Dask array, or list of chunks
        A frame may have categorical columns.
    kernel : Kernel or list of Kernel, optional
        By default, Gaussians whose bandwidths span the distances in the reference.
    n_permutations : int, default 999
    random_state : int, Generator or RandomState, optional
        Seeds the preparation and every test, so that one batch always gets one result.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> monitor = mk.ReferenceTest(rng.normal(size=(1000, 5)), random_state=0)
    >>> monitor.test(rng.normal(size=(50, 5))).pvalue > 0.05
    True
    >>> monitor.test(rng.normal(0.5, size=(50, 5))).pvalue
    0.001
    """

    def __init__(
        self,
        reference: Data,
        kernel: Kernel | Sequence[Kernel] | None = None,
        *,
        n_permutations: int = 999,
        random_state: Seed = None,
    ) -> None:
        sample, given = read_chunks("reference", reference), read_kernels(kernel)
        self._n_permutations = check_permutations(n_permutations)
        rng, head = make_rng(random_state), sample.head
        self._n, self._seed = sample.n, draw_seed(rng)
        self._columns, self._units = head.columns, unit_names(head.units)
        self._encoding = plan_encoding(head, complete=False)
        sample = self._encoded(sample)

        order = draw_seed(rng)
        drawn = sample.take(_first_in_order(sample.n, order, _SCALING_ROWS + PILOT_ROWS))
        if given:
            encoded = [encode_kernel(each, self._encoding, head.columns) for each in given]
            kernels, kept = [each._resolve([drawn], head.columns) for each in encoded], drawn
        else:
            kernels, kept = _choose_kernels(drawn)
        self._kernels, self._rows = tuple(kernels), read_only(kept[:PILOT_ROWS])
        self._grams = self._sum_kept_rows()
        self._sums = self._sum_at_landmarks(sample, drawn, order) if sample.n > PILOT_ROWS else None

    def __repr__(self) -> str:
        return f"<ReferenceTest: n_rows={self._n}, {len(self._kernels)} kernel(s)>"

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels of every test, with each bandwidth as a number."""
        return self._kernels

    @property
    def n_rows(self) -> int:
        """The number of rows in the reference."""
        return self._n

    def test(self, batch: Data) -> MMDTestResult:
        """Test whether a batch comes from the law of the reference.

        Parameters
        ----------
        batch : (m,) or (m, d) array-like, data frame, Dask array, or list of chunks
            At least two rows. It may have levels that the reference lacks.

        Returns
        -------
        MMDTestResult
            Its `method` is ``"exact"`` under 512 rows, and ``"landmarks"`` from there on.
        """
        sample, rng = self._encoded(read_chunks("batch", batch)), np.random.default_rng(self._seed)
        if _bin_size(sample.n) < _LARGE_BIN:
            return report(self._kernels, *self._permute_rows(sample.load().values, rng), "exact")
        if self._sums is not None:
            return report(self._kernels, *self._permute_sums(sample, self._sums, rng), "landmarks")
        samples = [sample, Chunks.of(Table("reference", self._rows))]
        landmarks = choose_landmarks(draw_pilot(samples, rng), sample.n + self._n)
        permuted = permute_at_landmarks(
            samples, [None, None], self._kernels, landmarks, self._n_permutations, rng
        )
        return report(self._kernels, *permuted, "landmarks")

    def _encoded(self, sample: Chunks) -> Chunks:
        """The sample in the reference's columns, with indicators for the categorical ones."""
        no_rows = np.empty((0, len(self._encoding)))
        model = Table("reference", no_rows, columns=self._columns, units=self._units)
        head = match_columns(sample.head, model, "the reference")
        if head.n < sample.n and all(levels is None for levels in self._encoding):
            return replace(sample, head=head)
        table = match_columns(sample.load(), model, "the reference")
        return Chunks.of(Table(head.name, encode(table, self._encoding, "the reference")))

    def _sum_kept_rows(self) -> dict[int, Floats]:
        """For each small bin size, Σ k between the bins of the kept rows, the rest included."""
        rows, largest = self._rows, min(_bin_size(len(self._rows)), _LARGE_BIN // 2)
        starts = _nested_starts(1, largest, len(rows))
        cells = np.searchsorted(starts, np.arange(len(rows)), side="right") - 1
        gram = np.zeros((len(self._kernels), len(starts), len(starts)))
        for first in range(0, len(rows), _POINTS_AT_ONCE):
            at = slice(first, first + _POINTS_AT_ONCE)
            present, sums = self._sum_between(rows, cells, len(starts), rows[at], cells[at])
            gram[:, :, present] += sums
        for own, kernel in zip(gram, self._kernels, strict=True):
            own -= np.diag(np.diff(starts, append=len(rows)) * kernel._peak(rows.shape[1]))
        grams = {}
        for size in (1 << power for power in range(largest.bit_length())):
            firsts, _ = _join_cells(starts, size, len(rows))
            grams[size] = np.add.reduceat(np.add.reduceat(gram, firsts, axis=1), firsts, axis=2)
        return grams

    def _sum_between(
        self, rows: Floats, bins: Ints, count: int, others: Floats, sorted_bins: Ints
    ) -> tuple[Ints, Floats]:
        """The bins of `others`, and Σ k between `count` bins of `rows` and those."""
        sums = np.zeros((len(self._kernels), count, len(others)))
        add_bin_sums(sums, self._kernels, rows, bins, others)
        present, firsts = np.unique(sorted_bins, return_index=True)
        return present, np.add.reduceat(sums, firsts, axis=2)

    def _permute_rows(
        self, batch: Floats, rng: np.random.Generator
    ) -> tuple[Permuted, Floats, Splits]:
        """A small batch against the kept rows, under the kernels themselves."""
        n, size = len(self._rows), min(_bin_size(len(batch)), max(self._grams))
        count, moved = len(batch) // size, min(n // size, _MOVED_BINS)
        batch = batch[rng.permutation(len(batch))[: count * size]]
        bins, kept_bins = np.arange(len(batch)) // size, np.minimum(np.arange(n) // size, moved)
        _, within = self._sum_between(batch, bins, count, batch, bins)
        _, between = self._sum_between(self._rows, kept_bins, moved + 1, batch, bins)
        gram = np.block([[within, between.transpose(0, 2, 1)], [between, self._grams[size]]])
        sizes = np.append(np.full(count + moved, float(size)), n - moved * size)
        rounding = 1024 * np.finfo(float).eps * gram.sum(axis=(1, 2)) / sizes.sum() ** 2 + 1e-140
        splits, rest = split_bins(count, moved, self._n_permutations, rng), count < moved
        used = slice(count + moved + rest)
        return *permute_bins(gram[:, used, used], sizes[used], splits, rounding, rest=rest), splits

    def _sum_at_landmarks(self, sample: Chunks, drawn: Floats, order: int) -> _Summed:
        """No landmark may be in a cell, as it would set that cell apart from a batch's bins."""
        n = sample.n - count_landmarks(0, self._rows.shape[1])
        landmarks = choose_landmarks(drawn[: sample.n - n], 0)
        starts = _nested_starts(_LARGE_BIN, _bin_size(n), n)
        held_out = np.sort(_first_in_order(sample.n, order, sample.n - n))
        places = Bins(n, 1, n, self._seed)

        def cells_of(first: int, length: int) -> Ints:
            low, high = np.searchsorted(held_out, [first, first + length])
            cells = np.searchsorted(starts, places.of(first - low, length - high + low), "right")
            return np.insert(cells - 1, held_out[low:high] - first - np.arange(high - low), -1)

        sums = sum_bins(sample, cells_of, len(starts), self._kernels, landmarks)
        return _Summed(landmarks=landmarks, starts=starts, n=n, sums=sums)

    def _permute_sums(
        self, batch: Chunks, summed: _Summed, rng: np.random.Generator
    ) -> tuple[Permuted, Floats, Splits]:
        """A large batch against the whole reference, at the landmarks."""
        landmarks, starts, n = summed["landmarks"], summed["starts"], summed["n"]
        size = _bin_size(min(batch.n, n))
        firsts, rows = _join_cells(starts, size, n)
        count, moved = min(batch.n // size, FEWEST_BINS**2), len(rows) - 1
        bins = Bins(batch.n, size, count, draw_seed(rng))
        own = sum_bins(batch, bins.of, count, self._kernels, landmarks)
        splits, rest = split_bins(count, moved, self._n_permutations, rng), count < moved
        used = slice(count + moved + rest)
        sums = np.hstack([own, np.add.reduceat(summed["sums"], firsts, axis=1)])[:, used]
        sizes = np.append(np.full(count, float(size)), rows)[used]
        return *permute_sums(sums, sizes, self._kernels, landmarks, splits, rest=rest), splits


def _first_in_order(n: int, seed: int, most: int) -> Ints:
    """The start of a random order of n rows."""
    return _core.stream.shuffled_positions(n, seed, 0, min(n, most))
