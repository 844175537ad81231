"""Incomplete rows are checked, and go wherever error bars go."""

import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib.quiver import Quiver
from sklearn.model_selection import cross_val_score

import mmdkit as mk
from tests.incomplete import cases
from tests.incomplete.cases import BARS, above_zero

Line, Mixture = mk.ErrorsInVariablesRegressor, mk.DeconvolutionMixture
N = 60
ROW = np.arange(N) == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_upper": ROW[1:]}, r"y_upper has shape \(59,\)"),
        ({"x_lower": True}, r"x_lower has shape \(\)"),
        ({"y_upper": 2 * ROW}, "y_upper has a number other than 0 or 1 at row 7"),
        ({"y_upper": ROW, "y_lower": ROW}, "y_lower has a cell that y_upper marks too at row 7"),
        ({"y_upper": np.ones(N, bool)}, "y_upper leaves only limits, from row 0"),
        ({"y": np.full(N, np.nan)}, "y has only gaps"),
        (
            {"X": np.where(ROW, np.nan, np.arange(N))[:, None], "x_err": None},
            "X has a gap.* at row 7",
        ),
        ({"y_err": np.where(ROW, np.nan, 1)}, "y_err has a NaN.* at row 7"),
        ({"y_err_plus": np.where(ROW, -1, 1)}, "y_err_plus has a negative value at row 7"),
        ({"y_err_plus": 1, "y_err": None}, "y_err_plus needs y_err"),
        ({"counts": 0.5 + ROW}, "counts has a fraction at row 0"),
        ({"groups": np.zeros(N)}, "groups has one cluster"),
    ],
)
def test_bad_cells_are_named(change, message):
    _, X, y = cases.line(n=N)
    with pytest.raises(ValueError, match=message):
        Line().fit(**{"X": X, "y": y, **BARS} | change)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (
            lambda X: np.where(X[:, 0] == 7, 1.5, 1),
            r"selection has a value outside \[0, 1\] at row 7",
        ),
        (lambda X: X[:, 0] != 7, "selection has the value 0 at row 7"),
        (lambda X: np.where(X[:, 0] < 0, -1, 1), r"selection returned -1.0, outside \[0, 1\]"),
        (lambda X: 0.5, r"selection returned shape \(\)"),
    ],
)
def test_a_bad_selection_is_named(selection, message):
    with pytest.raises(ValueError, match=message):
        Mixture(1, selection=selection).fit(np.arange(N)[:, None], err=1)


def test_masks_are_matched_by_column_name():
    X = pd.DataFrame(cases.cloud(n=200)[1], columns=["a", "b"]).clip(lower=-0.5)
    upper = (X == -0.5) & np.array([True, False])
    fits = [
        Mixture(1).fit(X, err=0.4, upper=mask) for mask in (upper[["b", "a"]], upper.to_numpy())
    ]
    assert np.array_equal(fits[0].means_, fits[1].means_)


def test_what_follows_a_fit_takes_limits():
    data = cases.censored_line(n=300)
    fit, (X, y, *_) = pickle.loads(pickle.dumps(Line().fit(**data))), data.values()
    cells = {name: np.broadcast_to(data[name], 300) for name in ("x_err", "y_err", "y_upper")}
    once = {"n_jobs": 1, "random_state": 0}
    assert fit.bootstrap(**data, n_resamples=20, **once).stderr["coef"] == pytest.approx(
        fit.coef_stderr_, rel=0.5
    )
    assert fit.goodness_of_fit(**data, n_resamples=9, **once).pvalue > 0.1
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(Line(), X, y, params=cells, cv=2)
    assert scores.mean() == pytest.approx(fit.score(**data), abs=0.05)
    for plot in (mk.plot.regression, mk.plot.residuals):
        (arrows,) = (part for part in plot(fit, **data).collections if isinstance(part, Quiver))
        assert np.array_equal(arrows.V, -np.ones(data["y_upper"].sum()))
        plt.close("all")


def test_predictions_from_incomplete_covariates():
    _, X, y = cases.line()
    fit, new = Line(1).fit(X, y, **BARS), np.array([[np.nan], [0.0], [0.0]])
    cells = {"x_err": 0.4, "x_upper": [[False], [True], [False]]}
    gap, below, measured = predicted = fit.predict(new, **cells)
    assert (gap, below, measured) == pytest.approx(
        (1, 1 - 2 * np.sqrt(2 / np.pi / 1.16), 1), abs=0.15
    )
    low, high = fit.predict_interval(new, **cells).T
    assert (low < predicted).all()
    assert (high - low)[0] == pytest.approx(2 * 1.96 * np.sqrt(4.25), rel=0.1)


def test_plots_draw_both_sides_of_a_bar_and_fill_a_histogram():
    rng, X, y = cases.line(n=N)
    bars = {"y_err": 0.3, "y_err_plus": 0.9}
    ax = mk.plot.regression(Line().fit(X, y, **bars), X, y, **bars)
    (drawn,) = (part.get_segments() for part in ax.collections if hasattr(part, "get_segments"))
    assert drawn[1][:, 1] - y[0] == pytest.approx([-0.3, 0.9])
    X = cases.cloud(n=200)[1]
    X[rng.random(200) < 0.3, 1], upper = np.nan, X < -1
    fit = Mixture(1).fit(np.maximum(X, -1), err=0.4, upper=upper)
    axes = mk.plot.corner(fit, np.maximum(X, -1), err=0.4, upper=upper)
    assert any(isinstance(part, Quiver) for part in axes[1, 0].collections)
    plt.close("all")


def test_a_selected_fit_scores_the_rows_that_it_would_see():
    _, X = cases.cloud(n=1000)
    X = X[above_zero(X)]
    selected, plain = (Mixture(1, selection=each).fit(X, err=0.4) for each in (above_zero, None))
    assert selected.score(X, err=0.4) > plain.score(X, err=0.4) + 0.03
    assert (
        selected.goodness_of_fit(X, err=0.4, n_resamples=39, n_jobs=1, random_state=0).pvalue > 0.05
    )


def test_dask_blocks_give_the_fit_in_memory():
    data = cases.censored_line(n=24_000)
    data["X"][::7] = np.nan
    lazy = {name: da.from_array(data[name], 9000) for name in ("X", "y", "y_upper")}
    fit, expected = Line(1).fit(**data | lazy), Line(1).fit(**data)
    assert abs(fit.coef_ - expected.coef_) < 0.1 * expected.coef_stderr_
    assert fit._incomplete == expected._incomplete
