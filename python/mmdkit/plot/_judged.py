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


def judge(fit: Regression, X: Data, y: Data, *bars: Data, offset: Data = None) -> Judged:
    if not isinstance(fit, Regression):
        raise TypeError(f"fit must be a fitted mmdkit regressor, not {type(fit).__name__}")
    table = fit._read_new(X)
    names = fit._columns if fit._levels is None else fit.coef_names_
    if isinstance(fit, ErrorsInVariablesRegressor):
        if offset is not None:
            raise ValueError("an ErrorsInVariablesRegressor takes no offset; subtract it from y")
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
        rows = classifier._rows(fit.classes_[1], table, y, offset=offset)
    else:
        rows = regressor._rows(table, y, fit._y_unit, offset=offset)
    family, dispersions = family_of(fit, table.values)
    eta = np.clip(fit._eta(table, offset), *family.limits)
    z = normal_scores(family, rows.values[:, 0], eta, dispersions, fit._resolution)
    scores = outlier_scores(marked(z, SetAside.from_plain(fit._aside)(table.values)), rows)
    return Judged(rows, np.hstack([rows.covariates, rows.values]), None, scores > 0.5, names)
