"""The linear-time test, with its kernel chosen on rows that it does not test."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from .._dask import is_dask_array
from .._input import check_choice, draw_seed, make_rng
from .._storage import Stored, public, read_only
from .._typing import Data, Floats, Seed
from ..kernels import Kernel, Sum
from .backlog import Schema
from .candidates import (
    PILOT_ROWS,
    check_kernels,
    column_kernels,
    default_kernels,
    label_kernels,
    resolve,
)
from .chunked import chunks_of, is_chunked, slabs_of
from .dependence import find_dependence, start_tracker, track
from .moments import Moments, Summer, add_moments, check_block_size
from .on_dask import ShuffledDaskArrays
from .selection import SELECTIONS, nearest_to_median, standardise, weigh
from .shuffled import ShuffledArrays, ShuffledPair
from .significance import Estimate, estimate, fewest_blocks


@public("mmdkit")
@dataclass(frozen=True, eq=False)
class LinearMMDResult(Stored):
    """The outcome of `linear_mmd_test`.

    Attributes
    ----------
    statistic : float
        An unbiased estimate of MMD² under `kernel`.
    pvalue : float
        NaN when `reason` is set.
    stderr : float
        The standard error of `statistic`.
    kernel : Kernel
        The kernel tested: one candidate, or a `Sum` of those with weight.
    weights : (K,) array
        The weight of each candidate. They are non-negative and sum to one. With ``"columns"``
        they weigh kernels scaled to one null variance, so that columns can be compared.
    labels : tuple of str
        A name for each candidate: its columns if it has some, or else its family and bandwidth.
    kernels : tuple of Kernel
        The candidates, with every bandwidth as a number.
    n_rows : int
        The rows of each sample that were tested.
    reason : str or None
        Why there is no p-value. Only chunked input, which cannot be shuffled, can have one.
    """

    statistic: float
    pvalue: float
    stderr: float
    kernel: Kernel
    weights: Floats = field(repr=False)
    labels: tuple[str, ...] = field(repr=False)
    kernels: tuple[Kernel, ...] = field(repr=False)
    n_rows: int
    reason: str | None


class _Choice(NamedTuple):
    coefficients: Floats  # of the candidates, in the kernel tested
    weights: Floats  # as reported


@dataclass(frozen=True)
class _Design:
    """The checked options of one test."""

    kernels: tuple[Kernel, ...] | Literal["columns"] | None
    selection: str
    block_size: int

    @property
    def selects(self) -> bool:
        return not isinstance(self.kernels, tuple) or len(self.kernels) > 1

    @property
    def min_rows(self) -> int:
        return (1 + self.selects) * fewest_blocks(self.block_size) * self.block_size

    def selection_rows(self, n: int) -> int:
        return n // (2 * self.block_size) * self.block_size if self.selects else 0

    def candidates(self, x: Floats, y: Floats, schema: Schema, rows: int) -> tuple[Kernel, ...]:
        """For a selection on `rows` rows, which start with x and y."""
        if self.kernels is None:
            return default_kernels(x, y, pairs=rows * (self.block_size - 1) / 2)
        kernels = column_kernels(schema["d"]) if self.kernels == "columns" else self.kernels
        return resolve(kernels, x, y, schema["columns"])

    def choose(
        self, kernels: Sequence[Kernel], pilot: Sequence[Floats], moments: Callable[[], Moments]
    ) -> _Choice:
        if len(kernels) == 1:
            return _Choice(np.ones(1), np.ones(1))
        if self.selection == "median":
            return _Choice(*[nearest_to_median(kernels, *pilot)] * 2)
        selected = moments()
        weights = weigh(self.selection, selected, self.block_size)
        if self.kernels == "columns":
            return _Choice(weights, standardise(weights, selected, self.block_size))
        return _Choice(weights, weights)


def linear_mmd_test(
    x: Data,
    y: Data,
    kernels: Kernel | Sequence[Kernel] | Literal["columns"] | None = None,
    *,
    selection: str = "opt",
    block_size: int = 2,
    random_state: Seed = None,
) -> LinearMMDResult:
    """Test whether two large samples have the same law, in linear time and constant memory.

    Half of the rows choose the kernel, and the other half are tested. With a single kernel there
    is nothing to choose, and all are tested. Rows of the longer sample that have no partner are
    not used. `mmd_test` takes linear time too on large samples, and has far more power; this
    test is for when rows are plentiful and time is short, or they can be read only once.

    Parameters
    ----------
    x, y : array-like, data frame, memmap, Dask array, or iterable of chunks
        Arrays are paired at random, so their order does not matter. Chunks are read once, in
        order, until either sample ends; if their rows are sorted or serially dependent, the result
        has a `reason` in place of a p-value.
    kernels : Kernel, list of Kernel or "columns", optional
        The candidates. The default is a ladder of Gaussian bandwidths that spans the data's
        distances. ``"columns"`` gives each column a Gaussian kernel of its own, so that the
        weights show where the test looked. `column_tests` tests each column.
    selection : {"opt", "ratio", "l2", "max_mmd", "median"}
        ``"opt"`` takes the non-negative combination with the most power, and ``"ratio"`` the
        single kernel with the most. The rest are baselines: weights in proportion to MMD², the
        kernel with the largest MMD², and the one whose bandwidth is nearest the median distance.
    block_size : int, default 2
        Rows in a block, at most 1,024. All pairs in a block are used, so time grows in proportion,
        and the test sees an MMD² that is smaller by √(block_size − 1).
    random_state : int, Generator, RandomState or None
        Seeds the pairing.

    Returns
    -------
    LinearMMDResult

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(2, 20_000, 3))
    >>> y[:, 1] *= 2
    >>> result = mk.linear_mmd_test(x, y, "columns", random_state=0)
    >>> result.pvalue < 0.001, result.labels[result.weights.argmax()]
    (True, 'column 1')
    """
    if isinstance(kernels, str):
        check_choice("kernels, as a string,", kernels, ["columns"])
    design = _Design(
        kernels
        if kernels is None or isinstance(kernels, str)
        else check_kernels("kernels", kernels),
        check_choice("selection", selection, SELECTIONS),
        check_block_size(block_size),
    )
    rng = make_rng(random_state)
    seeds = draw_seed(rng), draw_seed(rng)
    if is_dask_array(x) or is_dask_array(y):
        return _test_shuffled(ShuffledDaskArrays(x, y, seeds, design.min_rows), design)
    if is_chunked("x", x) or is_chunked("y", y):
        chunks = chunks_of("x", x, seeds[0]), chunks_of("y", y, seeds[1])
        return _test_slabs(slabs_of(*chunks, design.block_size), design)
    return _test_shuffled(ShuffledArrays(x, y, seeds, design.min_rows), design)


def _test_shuffled(pair: ShuffledPair, design: _Design) -> LinearMMDResult:
    """The first half selects, so that the second need only compute the chosen kernel."""
    size, split = design.block_size, design.selection_rows(pair.n)
    pilot = pair.head(min(split or pair.n, PILOT_ROWS))
    kernels = design.candidates(*pilot, pair.schema, split)
    choice = design.choose(kernels, pilot, lambda: pair.moments(kernels, size, 0, split))
    tested = pair.moments([_combine(kernels, choice.coefficients)], size, split, pair.n)
    found = estimate(tested, size)
    return _report(found, kernels, choice, pair.schema, tested["blocks"] * size, None)


def _test_slabs(slabs: Iterator[tuple[Floats, Floats, Schema]], design: _Design) -> LinearMMDResult:
    """The end is not known, so half of every slab selects, and both halves carry every kernel."""
    size = design.block_size
    first = next(slabs, None)
    if first is None or len(first[0]) < design.min_rows:
        raise ValueError(
            f"x or y has too few rows (n_samples={len(first[0]) if first else 0}); "
            f"each needs at least {design.min_rows}"
        )
    x, y, schema = first
    split = design.selection_rows(len(x))
    pilot = [rows[: min(split or len(x), PILOT_ROWS)].copy() for rows in (x, y)]
    kernels = design.candidates(pilot[0], pilot[1], schema, split)
    summer, tracker = Summer(kernels, schema["d"], size), start_tracker(x, y, kernels)

    halves = [summer(x[:0], y[:0])[0]] * 2
    for x, y, _ in itertools.chain([first], slabs):
        split = design.selection_rows(len(x))
        for half, rows in enumerate(np.s_[:split, split:]):
            moments, sums = summer(x[rows], y[rows], tracker["scaling"])
            halves[half] = add_moments(halves[half], moments)
            tracker = track(tracker, moments["blocks"] * size, sums)
    selected, tested = halves

    choice = design.choose(kernels, pilot, lambda: selected)
    found = estimate(tested, size, choice.coefficients)
    reason = find_dependence(tracker, tested, found.pvalue, schema["columns"])
    return _report(found, kernels, choice, schema, tested["blocks"] * size, reason)


def _combine(kernels: Sequence[Kernel], weights: Floats) -> Kernel:
    used = list(itertools.compress(kernels, weights))
    return used[0] if len(used) == 1 else Sum(used, weights[weights > 0])


def _report(
    found: Estimate,
    kernels: tuple[Kernel, ...],
    choice: _Choice,
    schema: Schema,
    n_rows: int,
    reason: str | None,
) -> LinearMMDResult:
    return LinearMMDResult(
        statistic=found.statistic.item(),
        pvalue=np.nan if reason else found.pvalue.item(),
        stderr=found.stderr.item(),
        kernel=_combine(kernels, choice.coefficients),
        weights=read_only(choice.weights),
        labels=label_kernels(kernels, schema["columns"]),
        kernels=kernels,
        n_rows=n_rows,
        reason=reason,
    )
