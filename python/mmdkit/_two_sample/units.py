"""The units that a permutation moves whole: rows, groups of rows, or blocks of rows."""

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from .._input import Table, check_count, check_same_rows, draw_seed
from .._input.labels import is_pandas
from .._input.table import reject_rows
from .._typing import Data, Ints

MAX_PERMUTATIONS = 10_000_000


class Units(NamedTuple):
    order: Ints | slice  # brings each unit's rows together
    sizes: Ints

    @classmethod
    def of_rows(cls, n: int) -> "Units":
        return cls(slice(None), np.ones(n, dtype=np.intp))


def read_units(sample: Table, groups: Data, block_size: int | None) -> Units:
    name = f"{sample.name}_groups"
    if groups is not None and block_size is not None:
        raise ValueError(f"{name} and block_size were both given; choose one")
    if groups is not None:
        codes = _group_codes(name, groups, sample)
        units = Units(np.argsort(codes, kind="stable"), np.bincount(codes))
    elif block_size is not None:
        name = "block_size"
        count = max(sample.n // check_count(name, block_size), 1)
        # Leftover rows are spread over the blocks, since a short block would be unlike the rest.
        units = Units(slice(None), np.diff(np.arange(count + 1) * sample.n // count))
    else:
        return Units.of_rows(sample.n)
    if len(units.sizes) < 2:
        raise ValueError(f"{name} leaves {sample.name} in one piece; the test needs at least two")
    return units


def _group_codes(name: str, groups: Data, sample: Table) -> Ints:
    labels = np.asarray(groups, dtype=object if isinstance(groups, list | tuple) else None)
    if labels.ndim != 1:
        raise ValueError(f"{name} has shape {labels.shape}; it must hold one label a row")
    index = groups.index if is_pandas(groups) else None
    check_same_rows(sample, Table(name, np.empty((len(labels), 0)), index=index))
    if labels.dtype == object:
        missing = np.array([type(v).__name__ in ("NoneType", "NAType") or v != v for v in labels])
    else:
        missing = labels != labels
    if isinstance(groups, np.ma.MaskedArray):
        missing |= np.ma.getmaskarray(groups)
    reject_rows(name, missing, "a missing label", "give that row a group or drop it")
    try:
        return np.unique(labels, return_inverse=True)[1]
    except TypeError:
        raise TypeError(f"{name} mixes labels of different types; use numbers or text") from None


class Splits(NamedTuple):
    """The observed split of the pooled units, and those it is compared with."""

    native: _core.gram.Splits
    size: int
    exhaustive: bool
    grouped: bool


def plan_splits(x: Units, y: Units, n_permutations: int, rng: np.random.Generator) -> Splits:
    """All splits if there are no more than were asked for, and random ones otherwise."""
    count = check_count("n_permutations", n_permutations, maximum=MAX_PERMUTATIONS) + 1
    fewer, total = min(len(x.sizes), len(y.sizes)), len(x.sizes) + len(y.sizes)
    # There are at least 2^fewer splits.
    exhaustive = fewer < count.bit_length() and math.comb(total, fewer) <= count
    count, seed = (math.comb(total, fewer), None) if exhaustive else (count, draw_seed(rng))
    native = _core.gram.Splits(x.sizes, y.sizes, count, seed)
    return Splits(native, count, exhaustive, bool(max(x.sizes.max(), y.sizes.max()) > 1))
