"""Reads incomplete measurements: gaps, upper and lower limits, and asymmetric error bars."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._typing import Bools, Data, Floats, Ints
from .error_bars import ErrorBars, arranged_covariances, arranged_sds, checked_covariances
from .table import Table, read_scalar_or_table, reject_rows

MEASURED, GAP, UPPER, LOWER = range(4)  # as in cpp/simd/site_ops.hpp


@dataclass(frozen=True)
class Marks:
    """What each cell is. A limit bounds the measured value, which includes the cell's noise."""

    kinds: NDArray[np.int8]  # (n, d)
    # (n, d): the bars up and down are the row's bar times 1 ± skew. The true value less the
    # measured one is then a split normal, with its mode at zero.
    skews: Floats | None = None

    @property
    def gaps(self) -> Bools:
        return np.asarray(self.kinds == GAP)

    @property
    def limits(self) -> Bools:
        return self.kinds > GAP

    @property
    def touched(self) -> Bools:
        """(n,): the rows with a cell that is no ordinary measurement."""
        cells = self.kinds > 0 if self.skews is None else (self.kinds > 0) | (self.skews != 0)
        return np.asarray(np.einsum("ij->i", cells))

    def take(self, rows: Ints | slice) -> "Marks":
        return Marks(self.kinds[rows], None if self.skews is None else self.skews[rows])

    def select(self, columns: Ints) -> "Marks | None":
        skews = None if self.skews is None else self.skews[:, columns]
        return marks_of(self.kinds[:, columns], skews)


def marks_of(kinds: NDArray[np.int8], skews: Floats | None) -> Marks | None:
    """None if every cell is an ordinary measurement."""
    skews = skews if skews is not None and skews.any() else None
    return Marks(kinds, skews) if skews is not None or kinds.any() else None


class Measured(NamedTuple):
    """A gap holds its column's median value and error bar, so that all numbers are finite."""

    values: Floats
    bars: ErrorBars | None
    marks: Marks | None

    def beside(self, other: "Measured") -> "Measured":
        """With the columns of another, whose errors are independent."""
        parts, bars, marks = (self, other), None, None
        if self.bars is not None or other.bars is not None:
            n = max(len(part.bars.values) for part in parts if part.bars is not None)
            sds = [
                np.broadcast_to(part.bars.values if part.bars else 0.0, (n, part.values.shape[1]))
                for part in parts
            ]
            bars = ErrorBars(np.hstack(sds))
        if self.marks or other.marks:
            own = [part.marks or Marks(np.zeros(part.values.shape, np.int8)) for part in parts]
            skews = [np.zeros(m.kinds.shape) if m.skews is None else m.skews for m in own]
            marks = marks_of(np.hstack([m.kinds for m in own]), np.hstack(skews))
        return Measured(np.hstack([self.values, other.values]), bars, marks)


def _mask(name: str, mask: Data, sample: Table) -> Bools:
    table, scalar = read_scalar_or_table(name, mask)
    widths = {sample.given.d, sum(levels is None for levels in sample.given.levels)}
    if scalar or table.n != sample.n or table.d not in widths:
        shape = () if scalar else table.values.shape[: 2 - table.flat]
        raise ValueError(
            f"{name} has shape {shape} but {sample.name} has {sample.n} rows and {sample.given.d} "
            "column(s); it must hold True or False for each cell, from row 0 on"
        )
    flags = table.values
    reject_rows(name, (flags != 0) & (flags != 1), "a number other than 0 or 1", "it is a mask")
    return arranged_sds(table, False, sample) > 0


def _kinds(sample: Table, upper: Data, lower: Data, prefix: str) -> NDArray[np.int8]:
    kinds = np.zeros(sample.values.shape, np.int8)
    if upper is not None:
        kinds[_mask(f"{prefix}upper", upper, sample)] = UPPER
    if lower is not None:
        below = _mask(f"{prefix}lower", lower, sample)
        both, cure = below & (kinds == UPPER), "a cell is one kind of limit at most"
        reject_rows(f"{prefix}lower", both, f"a cell that {prefix}upper marks too", cure)
        kinds[below] = LOWER
    kinds[np.isnan(sample.values)] = GAP
    return kinds


def with_typical(array: Floats, gaps: Bools) -> Floats:
    """With the median of a column's other cells in its gaps."""
    if not gaps.any():
        return array
    array = array.copy()
    for j in np.flatnonzero(gaps.any(axis=0)):
        others = array[~gaps[:, j], j]
        array[gaps[:, j], j] = np.median(others) if others.size else 0
    return array


def _settled(name: str, sds: Floats, kinds: NDArray[np.int8]) -> Floats:
    """Checked bars. An infinite one makes its cell a gap in `kinds`, and a limit's NaN means 0."""
    if sds.min() >= 0 and sds.max() < np.inf and (len(sds) == 1 or not (kinds == GAP).any()):
        return sds
    sds = np.broadcast_to(sds, kinds.shape)
    kinds[sds == np.inf] = GAP
    cure = "only a gap or a limit may have none; an infinite bar marks a gap"
    reject_rows(name, np.isnan(sds) & (kinds == MEASURED), "a NaN, missing or masked value", cure)
    negative = (sds < 0) & (kinds != GAP)
    reject_rows(name, negative, "a negative value", "error bars are standard deviations")
    return with_typical(np.nan_to_num(sds), kinds == GAP)


def read_measured(
    sample: Table,
    err: Data = None,
    err_plus: Data = None,
    upper: Data = None,
    lower: Data = None,
    *,
    prefix: str = "",
) -> Measured:
    """For a `sample` that was read with its gaps. The arguments' names begin with `prefix`."""
    kinds, sds, skews = _kinds(sample, upper, lower, prefix), None, None

    def bars(name: str, given: Data) -> Floats:
        arranged = arranged_sds(*read_scalar_or_table(name, given, check_finite=False), sample)
        return _settled(name, arranged, kinds)

    if err is not None:
        sds = bars(f"{prefix}err", err)
    if err_plus is not None:
        if sds is None:
            raise ValueError(f"{prefix}err_plus needs {prefix}err, the error bars downwards")
        up = bars(f"{prefix}err_plus", err_plus)
        down, sds = sds, (sds + up) / 2
        usable = (sds > 0) & (kinds != GAP)
        skews = np.divide(up - down, 2 * sds, out=np.zeros(kinds.shape), where=usable)
    values = with_typical(sample.values, kinds == GAP)
    return Measured(values, None if sds is None else ErrorBars(sds), marks_of(kinds, skews))


def with_covariances(measured: Measured, sample: Table, err_cov: Data) -> Measured:
    """For cells that have no error bars yet. The rules for NaN and infinity are the same."""
    values = arranged_covariances(sample, err_cov)
    if measured.marks is None and np.isfinite(values).all():
        return measured._replace(bars=checked_covariances(values))
    kinds = (
        measured.marks.kinds.copy() if measured.marks else np.zeros(sample.values.shape, np.int8)
    )
    values = np.broadcast_to(values, (sample.n, sample.d, sample.d))
    given = np.einsum("ijj->ij", values)
    variances = _settled("err_cov", given, kinds)
    apart = (kinds == GAP) | np.isnan(given)
    values = np.where(apart[:, :, None] | apart[:, None, :], 0, values)
    np.einsum("ijj->ij", values)[:] = variances
    reject_rows(
        "err_cov", ~np.isfinite(values), "a NaN or an infinite covariance", "make it finite"
    )
    filled = with_typical(measured.values, kinds == GAP)
    return Measured(filled, checked_covariances(values), marks_of(kinds, None))


def read_columns(
    sample: Table,
    err: Data = None,
    err_cov: Data = None,
    err_plus: Data = None,
    upper: Data = None,
    lower: Data = None,
) -> Measured:
    """For the columns of a density."""
    if err_cov is None:
        return read_measured(sample, err, err_plus, upper, lower)
    if err is not None or err_plus is not None:
        name = "err" if err is not None else "err_plus"
        raise ValueError(f"{name} and err_cov were both given; put all the errors in one of them")
    return with_covariances(read_measured(sample, None, None, upper, lower), sample, err_cov)
