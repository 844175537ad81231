"""The units that a permutation moves whole: rows, groups of rows, or blocks of rows."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from .. import _core
from .._input import Table, check_count, check_same_rows, draw_seed, read_labels
from .._typing import Data, Ints

MAX_PERMUTATIONS = 10_000_000
_FEWEST_USEFUL = 19  # permutations, for a p-value of 0.05


class Units(NamedTuple):
    order: Ints | slice  # brings each unit's rows together
    sizes: Ints

    @classmethod
    def of_rows(cls, n: int) -> "Units":
        return cls(slice(None), np.ones(n, dtype=np.intp))


def read_units(sample: Table, groups: Data, block_size: int | None) -> Units | None:
    """The sample's groups or blocks, or None if its rows move singly."""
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
        return None
    if len(units.sizes) < 2:
        raise ValueError(f"{name} leaves {sample.name} in one piece; the test needs at least two")
    return units


def _group_codes(name: str, groups: Data, sample: Table) -> Ints:
    labels, rows = read_labels(name, groups)
    check_same_rows(sample, rows)
    try:
        return np.unique(labels.ravel(), return_inverse=True)[1]
    except TypeError:
        raise TypeError(f"{name} mixes labels of different types; use numbers or text") from None


class Splits(NamedTuple):
    """The observed split of the pooled units, and those it is compared with."""

    native: _core.gram.Splits
    size: int
    exhaustive: bool
    grouped: bool


def check_permutations(n_permutations: object) -> int:
    """For a public function to call: the warning points at its caller."""
    count = check_count("n_permutations", n_permutations, maximum=MAX_PERMUTATIONS)
    if count < _FEWEST_USEFUL:
        warnings.warn(
            f"with n_permutations={count} no p-value can be below {1 / (count + 1):.3g}, so the "
            f"test cannot reject at 0.05; use at least {_FEWEST_USEFUL}",
            UserWarning,
            stacklevel=3,
        )
    return count


def plan_splits(x: Units, y: Units, n_permutations: int, rng: np.random.Generator) -> Splits:
    """All splits if there are no more than were asked for, and random ones otherwise."""
    count = n_permutations + 1
    fewer, total = min(len(x.sizes), len(y.sizes)), len(x.sizes) + len(y.sizes)
    # There are at least 2^fewer splits.
    exhaustive = fewer < count.bit_length() and math.comb(total, fewer) <= count
    count, seed = (math.comb(total, fewer), None) if exhaustive else (count, draw_seed(rng))
    native = _core.gram.Splits(x.sizes, y.sizes, count, seed)
    return Splits(native, count, exhaustive, bool(max(x.sizes.max(), y.sizes.max()) > 1))
