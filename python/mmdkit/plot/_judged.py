"""A regression's rows as its fit sees them. They are judged afresh, so any rows will do."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.rows import Rows
from .._estimators import (
    ErrorsInVariablesRegressor,
    MMDClassifier,
    MMDRegressor,
    classifier,
    regressor,
)
from .._estimators.intervals import family_of
from .._estimators.regression_rows import undo_conditioning
from .._input import ErrorBars
from .._input.marks import GAP, Marks
from .._models.glm.model import marked, outlier_scores
from .._models.glm.regression import normal_scores
from .._models.mixture.search import search_rows
from .._resistant.rings import SetAside
from .._typing import Bools, Data, Floats

Regression = ErrorsInVariablesRegressor | MMDRegressor | MMDClassifier


class Judged(NamedTuple):
    rows: Rows
    values: Floats  # [X, y]
    bars: ErrorBars | None  # of those
    flagged: Bools
    names: Sequence[Hashable] | None  # of the slopes
    marks: Marks | None = None  # of [X, y]

    def marks_along(self, column: int | None) -> Marks | None:
        """Of a plot of y against one covariate, or against none. A row that is open in another
        covariate has no place there, and gets a gap."""
        if self.marks is None:
            return None
        kinds, skews = self.marks.kinds, self.marks.skews
        others = np.delete(kinds[:, :-1], [] if column is None else column, axis=1).any(axis=1)
        pair, on_axes = [column or 0, -1], [column is not None, True]
        kinds = np.where(np.reshape(others, (-1, 1)), np.int8(GAP), kinds[:, pair] * on_axes)
        return Marks(kinds, None if skews is None else skews[:, pair] * on_axes)


def judged_rows(fit: Any, rows: Rows, flagged: Bools) -> Judged:
    """For a fit that draws some of the columns."""
    (values, sizes), marks, drawn = undo_conditioning(rows, fit._drawn), rows.marks, fit._drawn
    if marks is not None:
        spread = np.eye(len(drawn), dtype=np.int8)[drawn]
        marks = Marks(marks.kinds @ spread, None if marks.skews is None else marks.skews @ spread)
    names = fit._columns if fit._levels is None else fit._feature_names
    return Judged(rows, values, None if sizes is None else ErrorBars(sizes), flagged, names, marks)


def judge(fit: Regression, X: Data, y: Data, cells: dict[str, Data], offset: Data = None) -> Judged:
    if not isinstance(fit, Regression):
        raise TypeError(f"fit must be a fitted mmdkit regressor, not {type(fit).__name__}")
    if isinstance(fit, ErrorsInVariablesRegressor):
        if offset is not None:
            raise ValueError("an ErrorsInVariablesRegressor takes no offset; subtract it from y")
        rows, law = fit._rows(X, y, cells), fit._law.law
        law = law if law.has_background or law.judge else law.with_background(search_rows(rows))
        return judged_rows(fit, rows, law.outlier_scores(rows) > 0.5)
    table, names = fit._read_new(X), fit._columns if fit._levels is None else fit.coef_names_
    if any(value is not None for value in cells.values()):
        raise ValueError(
            f"an {type(fit).__name__}'s plots take no error bars; use ErrorsInVariablesRegressor"
        )
    if isinstance(fit, MMDClassifier):
        rows = classifier._rows(fit.classes_[1], table, y, offset=offset)
    else:
        rows = regressor._rows(table, y, fit._y_unit, offset=offset)
    family, dispersions = family_of(fit, table.values)
    eta = np.clip(fit._eta(table, offset), *family.limits)
    z = normal_scores(family, rows.values[:, 0], eta, dispersions, fit._resolution)
    scores = outlier_scores(marked(z, SetAside.from_plain(fit._aside)(table.values)), rows)
    return Judged(rows, np.hstack([rows.covariates, rows.values]), None, scores > 0.5, names)
