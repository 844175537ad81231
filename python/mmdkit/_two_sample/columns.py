"""Which columns differ between two tables."""

import importlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _core
from .._input import check_number, make_rng, read_two_mixed
from .._storage import Stored, public, read_only
from .._threads import map_threads, one_blas_thread
from .._typing import Data, Floats, Seed
from .bins import plan_bins, split_bins
from .cells import Cells, categorical_cells, numeric_cells
from .dependence import dependence_scores
from .permutation import check_stored
from .units import check_permutations

DEPENDENCE = "(dependence)"
_TIED = 1e-9  # scores this close, relative to their size, are equal but for rounding


@public("mmdkit")
@dataclass(frozen=True, eq=False)
class ColumnTestsResult(Stored):
    """The outcome of `column_tests`.

    Attributes
    ----------
    pvalue : float
        For the hypothesis that nothing differs: the least of all the adjusted p-values.
    labels : tuple
        The columns' names, or ``"column 0"`` and so on.
    pvalues : (d,) ndarray
        Adjusted for the search. The chance that any unchanged column has one of at most α is at
        most α, whatever the other columns do.
    scores : (d,) ndarray
        The evidence for each column, as the log of a Bayes factor. It ranks columns whose p-values
        are all as small as the permutations allow. It is not the size of the change.
    dependence_pvalue, dependence_score : float
        The same for the dependence between columns. They are 1 and NaN if it cannot be tested.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> mk.column_tests(x, y * [1, 2, 1], random_state=0).changed()
    ('column 1',)
    """

    pvalue: float
    labels: tuple[Hashable, ...]
    pvalues: Floats
    scores: Floats = field(repr=False)
    dependence_pvalue: float
    dependence_score: float = field(repr=False)

    def changed(self, alpha: float = 0.05) -> tuple[Hashable, ...]:
        """The labels of the columns with a p-value of at most `alpha`, by falling score."""
        found = self.pvalues <= check_number("alpha", alpha, 0, 1)
        return tuple(self.labels[j] for j in np.argsort(-self.scores, kind="stable") if found[j])

    def to_frame(self) -> Any:
        """A pandas frame of `score` and `pvalue`, with a last row named ``"(dependence)"``."""
        pd = importlib.import_module("pandas")  # optional, and without types

        index = pd.Index([*self.labels, DEPENDENCE], name="column", tupleize_cols=False)
        scores = np.append(self.scores, self.dependence_score)
        pvalues = np.append(self.pvalues, self.dependence_pvalue)
        return pd.DataFrame({"score": scores, "pvalue": pvalues}, index=index)


def column_tests(
    x: Data, y: Data, *, n_permutations: int = 999, random_state: Seed = None
) -> ColumnTestsResult:
    """Test each column of two tables for a difference, and the dependence between columns too.

    A numeric column is tested on its ranks, for shifts, changes of shape and values that became
    more or less common; a categorical one on its levels. A gap counts as a value of its own.
    Time is nearly linear in the number of rows.

    Parameters
    ----------
    x, y : (n, d) and (m, d) array-like or data frame
        Columns of a frame may be numeric, boolean, categorical or text. Rows must be independent.
    n_permutations : int, default 999
        The least p-value is 1 / (1 + n_permutations), however many columns there are.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ColumnTestsResult
        With `labels`, adjusted `pvalues`, `scores`, `dependence_pvalue` and an overall `pvalue`.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> y[:50, 2] = np.nan
    >>> result = mk.column_tests(x, y, random_state=0)
    >>> result.pvalue, result.changed(alpha=0.01)
    (0.001, ('column 2',))
    """
    first, second = read_two_mixed(x, y, min_rows=2, gaps=True)
    n_permutations, rng = check_permutations(n_permutations), make_rng(random_state)
    x_bins, y_bins = plan_bins(first.n, second.n, rng)
    splits = split_bins(x_bins.count, y_bins.count, n_permutations, rng)
    check_stored(first.d, 0, splits, "columns")
    of_x, of_y = x_bins.of(0, first.n), y_bins.of(0, second.n)
    in_x, in_y = of_x < x_bins.count, of_y < y_bins.count
    bins = np.concatenate([of_x[in_x], x_bins.count + of_y[in_y]])

    def cut(j: int) -> Cells:
        pooled = np.concatenate([first.values[:, j][in_x], second.values[:, j][in_y]])
        return categorical_cells(pooled) if first.levels[j] else numeric_cells(pooled)

    with one_blas_thread():
        columns = map_threads(cut, range(first.d))
        cells, ordered, bases = zip(*columns, strict=True)
        scores = _core.gram.column_scores(np.stack(cells), bases, ordered, bins, splits.native)
        joint = dependence_scores(columns, bins, splits)
    pvalues = step_down(scores, joint)
    return ColumnTestsResult(
        pvalue=float(pvalues.min()),
        labels=first.columns or second.columns or tuple(f"column {j}" for j in range(first.d)),
        pvalues=read_only(pvalues[: first.d]),
        scores=read_only(scores[:, 0]),
        dependence_pvalue=1.0 if joint is None else float(pvalues[-1]),
        dependence_score=np.nan if joint is None else float(joint[0]),
    )


def step_down(columns: Floats, dependence: Floats | None) -> Floats:
    """Westfall and Young's adjusted p-values of the columns, and then of the dependence.

    The scores are (columns, splits) and (splits,), with the observed split first. Each is compared
    with the permutation maximum over the tests that scored no higher, and no test gets a lower
    p-value than one that scored higher.

    That maximum has the right law only while the columns go together alike in both samples. So a
    column that scored below the dependence gets the sum of those tests' tail shares instead.
    """
    scores = columns if dependence is None else np.vstack([columns, dependence])
    rising = np.argsort(scores[:, 0], kind="stable")
    ranked = scores[rising]
    reached = ranked[:, 0] - _TIED * (1 + np.abs(ranked[:, 0]))
    hits = np.sum(np.maximum.accumulate(ranked, axis=0) >= reached[:, None], axis=1)
    below = 0 if dependence is None else int(rising.argmax())
    hits[:below] = 0
    for k, own in enumerate(np.sort(ranked[:below], axis=1)):
        hits[k:below] += len(own) - np.searchsorted(own, reached[k:below])
    shares = np.minimum(hits / scores.shape[1], 1)
    return np.asarray(np.maximum.accumulate(shares[::-1])[::-1][rising.argsort()])
