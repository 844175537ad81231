"""The permutation test."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._gram.sums import MAX_ROWS as MAX_SORTED_ROWS
from .._input import Table, check_choice, common_levels, count_rows, make_rng, match_columns
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from .chunks import Chunks, read_chunks
from .encoding import encode, encode_kernel, encode_noise, plan_encoding
from .equalize import equalize_noise, read_errors
from .ladder import default_kernels, landmark_ladder, widened
from .landmarks import choose_landmarks, draw_pilot, permute_at_landmarks
from .permutation import MAX_ROWS, is_laplace_on_line, permute, permute_on_line, read_kernels
from .result import MMDTestResult, report
from .units import Splits, Units, check_permutations, plan_splits, read_units

_MOST_EXACT_ROWS = 20_000  # for "auto"; the exact test then takes some ten seconds


def mmd_test(
    x: Data,
    y: Data,
    kernel: Kernel | Sequence[Kernel] | None = None,
    *,
    method: str = "auto",
    n_permutations: int = 999,
    x_err: Data = None,
    y_err: Data = None,
    noise: Any = "gaussian",
    equalize: str = "auto",
    x_groups: Data = None,
    y_groups: Data = None,
    block_size: int | None = None,
    random_state: Seed = None,
) -> MMDTestResult:
    """Test whether two samples come from the same law, by permuting their rows.

    Up to 20,000 rows in all, the test visits every pair of rows. Beyond that it compares the
    samples at landmarks, in linear time and constant memory. Either way its level is exact.

    Parameters
    ----------
    x, y : (n,) or (n, d), and (m,) or (m, d) array-like, data frame, Dask array, or list of chunks
        The samples. A frame's categorical and text columns become one indicator for each level.
    kernel : Kernel or list of Kernel, optional
        Several kernels are combined in one valid test. By default they are Gaussians whose
        bandwidths run from the distance between neighbours to the width of the data.
    method : {"auto", "exact", "landmarks"}, default "auto"
        ``"exact"`` takes quadratic time, or O(n log n) for one `Laplace` kernel on one column.
        ``"auto"`` chooses by size, but is exact for a single kernel, whose MMD² is the statistic.
    n_permutations : int, default 999
        If there are no more splits than this, all are used.
    x_err, y_err : float, (n,), (n, d) or (1, d) array-like, optional
        Error bars. With them the test asks whether the *latent* laws differ, however unequal the
        noise. If only one sample has them, the other is exact.
    noise : str, law, frozen distribution, callable, or a list with one for each column
        The law of the errors in both samples; see `mmdkit.noise`.
    equalize : {"auto", "matched", "common"}, default "auto"
        How noise is added until both samples have the same. ``"matched"`` adds the least, and needs
        error bars that do not depend on the true value. ``"common"`` tops all rows up to one error
        bar, and needs Gaussian or Laplace noise. ``"auto"`` tests for that dependence and chooses,
        and allows for one too weak to show.
    x_groups, y_groups : (n,) and (m,) array-like, optional
        Labels of rows that depend on each other, such as visits of one patient. Groups are
        permuted whole, and pairs within a group are left out. Labels count within each sample.
    block_size : int, optional
        For time series: treat runs of this many rows as groups. Choose it several times longer
        than the series' memory.
    random_state : int, Generator or RandomState, optional
        Seeds the permutations and any added noise.

    Returns
    -------
    MMDTestResult
        With `statistic`, `pvalue`, `null_distribution`, `kernel` and `method`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=200), rng.normal(scale=2, size=150)
    >>> mk.mmd_test(x, y, random_state=0).pvalue
    0.001

    If measurement error explains the wider spread, nothing is left to find:

    >>> mk.mmd_test(x, y, y_err=3**0.5, random_state=0).pvalue > 0.05
    True
    """
    given = read_kernels(kernel)
    check_choice("method", method, ("auto", "exact", "landmarks"))
    check_choice("equalize", equalize, ("auto", "matched", "common"))
    method = "exact" if method == "auto" and len(given) == 1 else method
    if method == "exact":
        _check_exact_size(count_rows(x) + count_rows(y), MAX_SORTED_ROWS)
    first, second = read_chunks("x", x), read_chunks("y", y)
    second = replace(second, head=match_columns(second.head, first.head, "x"))
    n_permutations, rng = check_permutations(n_permutations), make_rng(random_state)
    if method == "auto":
        method = "exact" if first.n + second.n <= _MOST_EXACT_ROWS else "landmarks"

    names = first.head.columns or second.head.columns
    by_row = any(option is not None for option in (x_err, y_err, x_groups, y_groups, block_size))
    if method == "landmarks" and not by_row and not any(first.head.levels + second.head.levels):
        read_errors(first.head, second.head, None, None, noise)  # refuses a law without error bars
        return _test_at_landmarks([first, second], [None, None], given, names, n_permutations, rng)

    tables = common_levels(first.load(), second.load())
    errors = read_errors(*tables, x_err, y_err, noise)
    groups = [
        read_units(t, own, block_size) for t, own in zip(tables, (x_groups, y_groups), strict=True)
    ]
    splits = None
    if method == "exact":
        units = [own or Units.of_rows(t.n) for t, own in zip(tables, groups, strict=True)]
        splits = plan_splits(units[0], units[1], n_permutations, rng)
    encoding = plan_encoding(tables[0], complete=True)
    given = [encode_kernel(each, encoding, names) for each in given]
    rows = [encode(table, encoding, "x") for table in tables]
    equalized = blur = None
    if errors:
        errors = [encode_noise(each, encoding) for each in errors]
        rows, equalized, blur = equalize_noise(rows, errors, equalize, rng, can_blur=not given)
    if splits is None:
        samples = [Chunks.of(Table(name, own)) for name, own in zip("xy", rows, strict=True)]
        result = _test_at_landmarks(samples, groups, given, names, n_permutations, rng, blur)
    else:
        result = _test_all_pairs(
            rows[0][units[0].order], rows[1][units[1].order], given, names, splits, blur
        )
    return replace(result, equalize=equalized)


def _check_exact_size(rows: int, limit: int) -> None:
    if rows > limit:
        raise ValueError(
            f"x and y have {rows:,} rows together, over the limit of {limit:,} for a sum over all "
            'pairs; pass method="landmarks", or use linear_mmd_test'
        )


def _test_at_landmarks(
    samples: Sequence[Chunks],
    groups: Sequence[Units | None],
    given: Sequence[Kernel],
    names: Sequence[Hashable] | None,
    n_permutations: int,
    rng: np.random.Generator,
    blur: Floats | None = None,
) -> MMDTestResult:
    pilot = draw_pilot(samples, rng)
    kernels = [each._resolve([pilot], names) for each in given]
    kernels = kernels or widened(default_kernels(pilot[:1], pilot[1:], landmark_ladder), blur)
    landmarks = choose_landmarks(pilot, sum(sample.n for sample in samples))
    permuted = permute_at_landmarks(samples, groups, kernels, landmarks, n_permutations, rng)
    return report(kernels, *permuted, "landmarks")


def _test_all_pairs(
    x: Floats,
    y: Floats,
    given: Sequence[Kernel],
    names: Sequence[Hashable] | None,
    splits: Splits,
    blur: Floats | None,
) -> MMDTestResult:
    on_line = (
        len(given) == 1 and not splits.grouped and is_laplace_on_line(given[0], x.shape[1], names)
    )
    _check_exact_size(len(x) + len(y), MAX_SORTED_ROWS if on_line else MAX_ROWS)
    kernels = [each._resolve([x, y], names) for each in given]
    kernels = kernels or widened(default_kernels(x, y), blur)
    # The null standard deviations must treat all splits alike, or serve a single kernel.
    if on_line:
        permuted = permute_on_line(kernels[0], x, y, splits)
        sds = permuted.statistics[:, 1:].std(axis=1)
    else:
        permuted, moments = permute(kernels, x, y, splits)
        sds = permuted.statistics.std(axis=1) if splits.grouped else moments.null_sds()
    return report(kernels, permuted, sds, splits, "exact")
