"""Turns categorical columns into indicator columns, on which kernels can act."""

import numbers
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from .._input import ErrorBars, Levels, Table, recode
from .._typing import Floats, Ints
from ..kernels import Kernel, Sum
from ..kernels._radial import Radial
from ..noise._measurement import Noise

# A column with more levels than this shares that many indicators among them, by a hash.
_MOST_INDICATORS = 64
_HASHED: Levels = ()

# For each column: None if it is numeric, the levels that have an indicator, or `_HASHED`.
Encoding: TypeAlias = tuple[Levels | None, ...]


def plan_encoding(table: Table, *, complete: bool) -> Encoding:
    """`complete` says that no later row can bring a new level.

    Otherwise a column in which new levels would be common is hashed too, since they would differ
    from the known ones only in being new. Their share is about that of the levels seen once.
    """

    def plan(codes: Floats, levels: Levels) -> Levels:
        if levels[-1] is True and len(levels) == 2:
            return (True,)
        seen_once = 0 if complete else np.sum(np.bincount(codes.astype(np.intp)) == 1)
        return _HASHED if len(levels) > _MOST_INDICATORS or seen_once > len(codes) / 20 else levels

    columns = zip(table.values.T, table.levels, strict=True)
    return tuple(levels and plan(codes, levels) for codes, levels in columns)


def _sources(encoding: Encoding) -> Ints:
    """The column that each encoded one comes from."""
    widths = [1 if levels is None else len(levels) or _MOST_INDICATORS for levels in encoding]
    return np.repeat(np.arange(len(encoding)), widths)


def _indicator(level: Hashable, levels: Levels) -> int:
    if levels:
        return levels.index(level) if level in levels else -1
    text = repr(float(level)) if isinstance(level, numbers.Real) else str(level)
    return zlib.crc32(text.encode(errors="replace")) % _MOST_INDICATORS


def encode(table: Table, encoding: Encoding, other: str) -> Floats:
    """The rows as numbers. A level that `other` did not have gets no indicator."""
    own = [
        None if planned is None else levels or tuple(np.unique(values).tolist())
        for planned, levels, values in zip(encoding, table.levels, table.values.T, strict=True)
    ]
    table = recode(table, own, other)
    if not any(own):
        return table.values
    sources = _sources(encoding)
    rows = table.values.take(sources, axis=1)
    for j, planned in enumerate(encoding):
        if planned is not None:
            block = rows[:, slice(*np.searchsorted(sources, [j, j + 1]))]
            slots = np.array([_indicator(level, planned) for level in own[j] or ()])
            block[:] = slots[table.values[:, j].astype(np.intp), None] == np.arange(block.shape[1])
    return rows


def encode_noise(noise: Noise, encoding: Encoding) -> Noise:
    """The noise of the encoded columns. Indicators have none."""
    sources = _sources(encoding)
    numeric = np.array([levels is None for levels in encoding])[sources]
    if not numeric.any():
        raise ValueError("x_err or y_err was given, but x and y have no numeric column")
    return replace(noise.select(sources), bars=ErrorBars(noise.bars.sds[:, sources] * numeric))


def encode_kernel(kernel: Kernel, encoding: Encoding, names: Sequence[Hashable] | None) -> Kernel:
    """The kernel with each categorical column replaced by all of its indicators."""
    sources = _sources(encoding)
    if isinstance(kernel, Sum):
        return Sum([encode_kernel(k, encoding, names) for k in kernel.kernels], kernel.weights)
    if not isinstance(kernel, Radial) or len(sources) == len(encoding):
        return kernel
    runs = [np.flatnonzero(sources == j) for j in kernel._positions(len(encoding), names)]
    repeated: dict[str, Any] = {
        name: np.repeat(value, [len(run) for run in runs])
        for name, value in vars(kernel).items()
        if name != "columns" and isinstance(value, tuple)
    }
    return replace(kernel, columns=kernel.columns and np.concatenate(runs), **repeated)
