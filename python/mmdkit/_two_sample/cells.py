"""Cuts a pooled column into cells. They depend on its values alone, not on their samples."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._typing import Floats, Ints

_MOST_QUANTILES = 48
_MOST_TAIL_CUTS = 12
_MOST_ATOMS = 64  # repeated values with a cell of their own
_MOST_LEVELS = 255
_FEWEST_ROWS = 3  # in a tail's last cell, or of an atom: fewer could never be significant
_FEATURES = 8


class Cells(NamedTuple):
    """Each row's cell. The first `ordered` cells are in rising order; gaps have the last."""

    of_rows: NDArray[np.uint8]
    ordered: int
    basis: Floats  # (features, cells): functions of the cell, orthonormal and centred over the rows


@functools.lru_cache(maxsize=8)  # the columns of a table mostly share n
def _cut_ranks(n: int) -> Ints:
    quantiles = int(np.clip(2 * np.sqrt(n), 2, _MOST_QUANTILES))
    tail = np.geomspace(min(_FEWEST_ROWS, n / quantiles), n / quantiles, _MOST_TAIL_CUTS)
    tail = tail.astype(int)
    return np.concatenate([np.arange(1, quantiles) * n // quantiles, tail, n - tail])


def _cuts(values: Floats) -> Floats:
    """Where cells start: at quantiles, closer in the tails, and on both sides of common values."""
    n = len(values)
    if not n:
        return values
    edges = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [n]])
    repeats = np.diff(edges)
    atoms = np.flatnonzero(repeats >= _FEWEST_ROWS)
    atoms = atoms[np.argsort(-repeats[atoms], kind="stable")[:_MOST_ATOMS]]
    runs = np.concatenate(
        [np.searchsorted(edges, _cut_ranks(n), side="right") - 1, atoms, atoms + 1]
    )
    starts = np.unique(edges[runs])
    return np.asarray(values[starts[(starts > 0) & (starts < n)]])


def _orthonormal(functions: Floats, counts: Ints) -> Floats:
    """Gram–Schmidt over the rows, after the constant. Functions that add nothing are dropped."""
    root = np.sqrt(counts / counts.sum())
    q, r = np.linalg.qr(np.column_stack([root, functions.T * root[:, None]]))
    return np.asarray((q / root[:, None]).T[1:][np.abs(np.diag(r))[1:] > 1e-8])


def numeric_cells(values: Floats) -> Cells:
    """The basis is of polynomials in the rank, with gaps as the second."""
    gaps = np.isnan(values)
    seen = len(values) - int(np.count_nonzero(gaps))
    cuts = _cuts(np.sort(values)[:seen])
    cells = np.searchsorted(cuts, values, side="right").astype(np.uint8)
    ordered = len(cuts) + 1 if seen else 0
    cells[gaps] = ordered
    return Cells(cells, ordered, _rank_basis(tuple(np.bincount(cells).tolist()), ordered))


@functools.lru_cache(maxsize=8)  # all columns without ties have the same counts
def _rank_basis(sizes: tuple[int, ...], ordered: int) -> Floats:
    counts, seen = np.array(sizes), sum(sizes[:ordered])
    ranks = (np.cumsum(counts) - counts / 2)[:ordered] / max(seen, 1)
    degrees = np.arange(1, min(_FEATURES + 1, ordered))
    functions = np.zeros((len(degrees), len(counts)))
    functions[:, :ordered] = np.polynomial.legendre.legvander(2 * ranks - 1, _FEATURES).T[degrees]
    if 0 < ordered < len(counts):
        functions = np.insert(functions, min(len(degrees), 1), np.eye(len(counts))[-1], axis=0)
    return _orthonormal(functions, counts)


def categorical_cells(codes: Floats) -> Cells:
    """The commonest levels have a cell each, and the others share. The basis is of indicators."""
    whole = np.nan_to_num(codes + 1).astype(np.intp)
    counts = np.bincount(whole)
    rank = np.argsort(-counts, kind="stable").argsort()
    half = _MOST_LEVELS // 2
    cells = np.where(rank < _MOST_LEVELS, rank, half + rank % half).astype(np.uint8)[whole]
    counts = np.bincount(cells)
    return Cells(
        cells, 0, _orthonormal(np.eye(len(counts))[: min(_FEATURES, len(counts) - 1)], counts)
    )
