"""The evidence that the dependence between columns differs between the sides of each split.

It compares the means of products fᵢ(a) fⱼ(b) of two columns' basis functions, on the scale of the
columns' own scores: the log of a mean of Bayes factors.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from .._threads import map_threads
from .._typing import Floats, Ints
from .cells import Cells
from .units import Splits

_MOST_FEATURES = 128  # in all, unless there are more columns than that
_MOST_COLUMNS = 2048  # their pooled correlations are held at once
_MOST_PRODUCTS = 8192
_SPARSE = 8  # if under one product in so many is kept, a matrix product of all is the slower way
_PRIOR = 16  # λ of one direction, as for a column
_ALL_PRODUCTS = 0.2  # the prior share of a small change in all of them
# A product is left out if one bin alone moves it by more standard errors than this. It would be far
# from normal, and its chance extremes would hide the others.
_LARGEST_STEP = 2.0
_ROWS_AT_ONCE = 512
_SPLITS_AT_ONCE = 128


def _product_sums(columns: Sequence[Cells], bins: Ints) -> tuple[Floats, Floats]:
    """The sums of the products in each bin, (bins, products), and their prior weights."""
    each = max(_MOST_FEATURES // len(columns), 1)
    bases = [column.basis[:each] for column in columns]
    owner = np.repeat(np.arange(len(bases)), [len(basis) for basis in bases])
    order = np.concatenate([np.arange(len(basis)) + 1.0 for basis in bases])
    by_bin = np.argsort(bins.astype(np.int16), kind="stable").reshape(bins.max() + 1, -1)
    table = np.zeros((len(owner), 256))
    for row, function in zip(table, itertools.chain(*bases), strict=True):
        row[: len(function)] = function
    cells = np.stack([column.of_rows for column in columns], axis=1)
    offsets = 256 * np.arange(len(owner))

    def features(rows: Ints) -> Iterator[Floats]:
        for piece in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
            yield table.take(cells[piece][:, owner] + offsets)

    def all_products(rows: Ints) -> Floats:
        return np.asarray(sum(f.T @ f for f in features(rows)))[first, second]

    def chosen_products(rows: Ints) -> Floats:
        transposed = (np.ascontiguousarray(f.T) for f in features(rows))
        return np.asarray(sum(np.einsum("pr,pr->p", f[first], f[second]) for f in transposed))

    first, second = np.nonzero(owner[:, None] < owner)
    few = len(first) > _SPARSE * _MOST_PRODUCTS
    if len(first) > _MOST_PRODUCTS:  # keep those of the strongest pooled dependence
        strongest = np.argpartition(-np.abs(all_products(by_bin.ravel())), _MOST_PRODUCTS)
        first, second = (each[strongest[:_MOST_PRODUCTS]] for each in (first, second))
    sums = np.stack(map_threads(chosen_products if few else all_products, list(by_bin)))
    return sums, (order[first] * order[second]) ** -2


def dependence_scores(columns: Sequence[Cells], bins: Ints, splits: Splits) -> Floats | None:
    """(splits,), or None if no two columns vary. All bins must have as many rows."""
    varying = [column for column in columns if len(column.basis)][:_MOST_COLUMNS]
    if len(varying) < 2:
        return None
    sums, weights = _product_sums(varying, bins)
    count, chosen = len(sums), splits.native.list_marked(0, 1).size
    sums -= sums.mean(axis=0)
    sds = np.sqrt(np.square(sums).sum(axis=0) * chosen * (count - chosen) / (count * (count - 1)))
    steps = np.abs(sums).max(axis=0)
    usable = (steps > 1e-9 * len(bins) / count) & (steps <= _LARGEST_STEP * sds)
    if not usable.any():
        return None
    sums, weights = sums[:, usable] / sds[usable], weights[usable] / weights[usable].sum()

    def score(first: int) -> Floats:
        marked = splits.native.list_marked(first, min(_SPLITS_AT_ONCE, splits.size - first))
        marks = np.zeros((len(marked), count))
        np.put_along_axis(marks, marked, 1, axis=1)
        squares = np.square(marks @ sums)
        top, shrinkage = squares.max(axis=1), _PRIOR / (1 + _PRIOR) / 2
        one = shrinkage * top + np.log(np.exp(shrinkage * (squares - top[:, None])) @ weights)
        return np.stack([one - np.log1p(_PRIOR) / 2, squares @ weights])

    one, mean_square = np.hstack(map_threads(score, range(0, splits.size, _SPLITS_AT_ONCE)))
    # The weighted mean of z² is nearly χ²(ν) / ν, for the ν that gives its variance.
    directions = max(2 / max(mean_square.var(), 2 / len(weights)), 1)
    prior = np.sqrt(2 * _PRIOR / directions)
    together = directions / 2 * (mean_square * prior / (1 + prior) - np.log1p(prior))
    return np.asarray(
        np.logaddexp(one + np.log1p(-_ALL_PRODUCTS), together + np.log(_ALL_PRODUCTS))
    )
