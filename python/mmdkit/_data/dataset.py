"""Where a fit's rows are: in memory, or in the blocks of Dask arrays."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._input.marks import GAP, LOWER, UPPER
from .._typing import Bools, Floats
from .rows import Rows, map_chunks

# A function of θ that is a weighted mean over some rows.
RowMean = Callable[[Floats], Floats]
# Sets such a function up for any rows, and gives their total weight in it.
Builder = Callable[[Rows], tuple[RowMean, float]]


def noisy_columns(rows: Rows) -> Bools:
    """Those whose true value some row leaves open, by an error bar or a limit."""
    noisy = np.zeros(rows.values.shape[1], dtype=bool)
    if rows.noise is not None:  # the first rows nearly always settle it
        noisy |= [sds[:100].any() or sds.any() for sds in rows.noise.bars.sds.T]
    return noisy if rows.marks is None else noisy | rows.marks.limits.any(axis=0)


def count_incomplete(rows: Rows) -> Counter[str]:
    """The cells of each kind that were not measured."""
    if rows.marks is None:
        return Counter()
    times = np.divide(
        rows.weights, rows.unit_weights, out=np.zeros(len(rows)), where=rows.weights > 0
    )
    names = {GAP: "gap(s)", UPPER: "upper limit(s)", LOWER: "lower limit(s)"}
    return +Counter(
        {
            name: round(times @ (rows.marks.kinds == kind).sum(axis=1))
            for kind, name in names.items()
        }
    )


def _block_mean(build: Builder, rows: Rows, theta: Floats) -> tuple[Floats, float]:
    if not len(rows):
        return np.zeros(1), 0.0
    mean, weight = build(rows)
    return mean(theta), weight


def _average(parts: Sequence[tuple[Floats, float]]) -> Floats:
    means, weights = zip(*(part for part in parts if part[1]), strict=True)
    return np.asarray(np.average(means, axis=0, weights=weights))


@dataclass(frozen=True)
class Dataset:
    sample: Rows  # which sets the fit up, and has the `size` of all rows
    noisy: Bools  # for each column as it was read, whether any row has an error in it
    n_rows: int
    rows: Rows | None = None  # all of them in the user's order, if they are in memory
    tidy: Rows | None = None  # the same after `Rows.tidy`
    blocks: Sequence[Any] = ()  # otherwise: delayed Rows
    incomplete: dict[str, int] = field(default_factory=dict)  # see `count_incomplete`

    @classmethod
    def of(cls, rows: Rows) -> "Dataset":
        """With all of these rows as its sample."""
        return cls(rows, noisy_columns(rows), len(rows), rows, rows)

    def map(self, change: Callable[[Rows], Rows]) -> "Dataset":
        """With a change that keeps the rows and their order."""
        if self.rows is None or self.tidy is None:
            from dask.delayed import delayed

            blocks = [delayed(change)(block) for block in self.blocks]
            return replace(self, sample=change(self.sample), blocks=blocks)
        rows = change(self.rows)
        tidy = rows if self.tidy is self.rows else change(self.tidy)
        sample = tidy if self.sample is self.tidy else change(self.sample)
        return replace(self, sample=sample, rows=rows, tidy=tidy)

    def remade(self, change: Callable[[Rows], Rows]) -> "Dataset":
        """For a fit to other rows, made from these. `per_row` still sees the user's."""
        found = replace(self, rows=self.tidy).map(change)
        return replace(found, rows=self.rows)

    def without(self, unwanted: Callable[[Rows], Bools]) -> "Dataset":
        def rest(rows: Rows) -> Rows:
            dropped = unwanted(rows)
            return rows.take(np.flatnonzero(~dropped)) if dropped.any() else rows

        return self.remade(rest)

    def mean(self, build: Builder) -> RowMean | None:
        """The function for all rows, or None if the sample is all rows."""
        if self.sample is self.tidy:
            return None
        if self.tidy is not None:
            parts = map_chunks(build, self.tidy)
            return lambda theta: _average([(mean(theta), weight) for mean, weight in parts])
        from dask.base import compute
        from dask.delayed import delayed

        sent, mean = delayed(build, traverse=False).persist(), delayed(_block_mean)
        return lambda theta: _average(compute(*(mean(sent, part, theta) for part in self.blocks)))

    def per_row(self, function: Callable[[Rows], Floats]) -> Floats | None:
        """One number for each row in the user's order, if the rows are in memory."""
        return None if self.rows is None else np.concatenate(map_chunks(function, self.rows))
