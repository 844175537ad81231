"""A regression's rows as its fit sees them. They are judged afresh, so any rows will do."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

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
from .._models.glm.model import outlier_scores
from .._models.mixture.search import search_rows
from .._typing import Bools, Data, Floats

Regression = ErrorsInVariablesRegressor | MMDRegressor | MMDClassifier


class Judged(NamedTuple):
    rows: Rows
    values: Floats  # [X, y]
    bars: ErrorBars | None  # of those
    flagged: Bools
    names: Sequence[Hashable] | None  # of the slopes


def judge(fit: Regression, X: Data, y: Data, *bars: Data) -> Judged:
    if not isinstance(fit, Regression):
        raise TypeError(f"fit must be a fitted mmdkit regressor, not {type(fit).__name__}")
    table = fit._read_new(X)
    names = fit._columns if fit._levels is None else fit.coef_names_
    if isinstance(fit, ErrorsInVariablesRegressor):
        rows, law = (
            fit._rows(X, y, dict(zip(("x_err", "y_err", "err_cov"), bars, strict=True))),
            fit._law.law,
        )
        law = law if law.has_background else law.with_background(search_rows(rows))
        values, sizes = undo_conditioning(rows, fit._drawn)
        errors = None if sizes is None else ErrorBars(sizes)
        return Judged(rows, values, errors, law.outlier_scores(rows) > 0.5, names)
    if any(bar is not None for bar in bars):
        raise ValueError(
            f"an {type(fit).__name__} takes no error bars; use ErrorsInVariablesRegressor"
        )
    if isinstance(fit, MMDClassifier):
        rows = classifier._rows(fit.classes_[1], table, y)
    else:
        rows = regressor._rows(table, y, fit._y_unit)
    family, dispersions = family_of(fit, table.values)
    params = family.params(np.clip(fit._eta(table), *family.limits), dispersions)
    scores = np.clip(family.model._data_scores(params, rows.values[:, 0], nearest=True), -40, 40)
    values = np.hstack([rows.covariates, rows.values])
    return Judged(rows, values, None, outlier_scores(scores, rows) > 0.5, names)
