"""What the estimators make of categories, units, pipelines and a Dask X."""

import functools
import pickle

import astropy.units as u
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from astropy.table import Column
from astropy.utils.masked import Masked
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import mmdkit as mk
from mmdkit._data.load import load
from mmdkit._estimators.regression_rows import read_regression

Line = functools.partial(mk.ErrorsInVariablesRegressor, 1, random_state=0)
NAMES = ["site[b]", "site[c]", "dose", "ill"]


@pytest.fixture
def trial(rng):
    """A frame, the same with its indicators written out, and a response."""
    n = 400
    dose = rng.normal(size=n)
    X = pd.DataFrame(
        {
            "site": rng.choice(["a", "b", "c"], n),
            "dose": dose + rng.normal(0, 0.3, n),
            "ill": rng.random(n) < 0.4,
        }
    )
    design = np.column_stack([X.site == "b", X.site == "c", X.dose, X.ill])
    return X, design, 2 * dose + design @ [1, -1, 0, 0.5] + rng.normal(0, 0.5, n)


@pytest.mark.parametrize("make", [Line, mk.MMDRegressor, mk.MMDClassifier])
def test_categories_are_their_indicator_columns(make, trial):
    X, design, y = trial
    y = y > 0 if make is mk.MMDClassifier else y
    fit = pickle.loads(pickle.dumps(make(random_state=0).fit(X, y)))
    plain = make(random_state=0).fit(design, y)
    np.testing.assert_array_equal(fit.coef_, plain.coef_)
    assert fit.n_features_in_ == 3 and list(fit.feature_names_in_) == list(X)
    assert list(fit.coef_names_) == NAMES and "site[c]" in str(fit.summary())

    rows = (X.site == "c").to_numpy()
    new = pl.from_pandas(X[rows][["ill", "dose", "site"]])
    np.testing.assert_array_equal(fit.predict(new), plain.predict(design[rows]))
    assert fit.score(X, y) == plain.score(design, y)
    assert fit.bootstrap(X, y, n_resamples=2, n_jobs=1).samples["coef"].shape[-1] == 4
    with pytest.raises(ValueError, match=r"column 'site'\) has the unseen level 'z' at row 0"):
        fit.predict(X.assign(site="z"))


def test_error_bars_are_for_the_numeric_columns(trial):
    X, design, y = trial
    x_err = np.full(len(y), 0.3)
    fit = Line().fit(X, y, x_err=x_err)
    plain = Line().fit(design, y, x_err=np.outer(x_err, [0, 0, 1, 0]))
    np.testing.assert_array_equal(fit.coef_, plain.coef_)
    assert fit.coef_ == pytest.approx([1, -1, 2, 0.5], abs=0.25)
    assert Line().fit(X, y, err_cov=np.diag([0.09, 0])).coef_ == pytest.approx(fit.coef_, abs=0.01)


def test_the_unit_of_y_is_kept(trial):
    _, X, y = trial
    line, robust = Line().fit(X, y * u.m, y_err=0.1 * u.m), mk.MMDRegressor().fit(X, y * u.m)
    assert line.score(X, y * u.m, y_err=0.1 * u.m) == line.score(X, y, y_err=0.1)
    for call in (line.score, line.denoise, line.goodness_of_fit, line.bootstrap):
        with pytest.raises(ValueError, match=r"^y is in units of 'cm' but .* fit is in 'm'"):
            call(X, (y * u.m).to(u.cm), y_err=10 * u.cm)
    with pytest.raises(ValueError, match=r"^y_err is in units of 'cm'"):
        line.score(X, y, y_err=10 * u.cm)
    for call in (robust.score, robust.bootstrap):
        with pytest.raises(ValueError, match=r"^y is in units of 'cm'"):
            call(X, (y * u.m).to(u.cm))


def test_error_bars_must_be_in_the_unit_of_the_fit(trial):
    X = trial[1][:, 2:3]
    fit = mk.DeconvolutionMixture(1).fit(X * u.m, err=0.1 * u.m)
    with pytest.raises(ValueError, match=r"^err is in units of 'cm'"):
        fit.score(X, err=10 * u.cm)


@pytest.mark.parametrize(
    "scaler", [StandardScaler(), MinMaxScaler(), make_column_transformer((StandardScaler(), [0]))]
)
def test_a_scaler_before_error_bars_is_refused(scaler, trial):
    X, y = 10 * trial[1][:, 2:3], trial[2]
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="rescaled by a scaler in the Pipeline"):
            make_pipeline(scaler, Line()).fit(X, y, x_err=np.full(len(y), 3))
        make_pipeline(scaler, Line()).fit(X, y, y_err=np.full(len(y), 0.1))
    with pytest.raises(ValueError, match="rescaled by a scaler in the Pipeline"):
        make_pipeline(scaler, mk.DeconvolutionMixture(1)).fit(X, deconvolutionmixture__err=3)


def test_other_steps_and_scaling_by_hand_are_allowed(trial):
    X, y = 10 * trial[1][:, 2:3], trial[2]
    slope = Line().fit(X, y, x_err=3).coef_
    piped = make_pipeline(SimpleImputer(), Line()).fit(X, y, errorsinvariablesregressor__x_err=3)
    assert piped[-1].coef_ == slope
    by_hand = Line().fit((X - X.mean()) / X.std(), y, x_err=3 / X.std())
    assert by_hand.coef_ / X.std() == pytest.approx(slope, rel=1e-3)


@pytest.fixture
def large(rng):
    """Too many rows for a fit to load them."""
    X = rng.normal(size=(21_000, 1))
    return X, da.from_array(X, (7000, 1)), X[:, 0] + rng.normal(size=len(X))


def test_text_labels_beside_a_dask_x(large):
    X, lazy, y = large
    labels = pd.Series(np.where(y > 0, "p", "n"))
    fit = mk.MMDClassifier(random_state=0).fit(lazy, labels)
    assert list(fit.classes_) == ["n", "p"]
    assert fit.coef_ == pytest.approx(mk.MMDClassifier(random_state=0).fit(X, labels).coef_, 1e-3)


def test_labels_units_and_masks_are_checked_beside_a_dask_x(large):
    _, X, y = large
    index = np.arange(len(y))
    index[[15_000, 15_001]] = 15_001, 15_000
    with pytest.raises(ValueError, match=r"indexes of y_err and y disagree at row 15000"):
        Line().fit(X, pd.Series(y), y_err=pd.Series(0.1, index))
    with pytest.raises(ValueError, match="y_err is in units of 'cm'"):
        Line().fit(X, Column(y, unit="m"), y_err=Column(np.full(len(y), 10), unit="cm"))
    with pytest.raises(ValueError, match="y has a masked value at row 15001"):
        mk.MMDRegressor().fit(X, Masked(y, mask=index == 15_000))


def test_loading_reads_each_dask_chunk_once(large):
    X, _, y = large
    reads = []

    def count(chunk, block_id=None):
        reads.append(block_id[0])
        return chunk

    both = da.from_array(np.column_stack([X, y]), (7000, 2)).map_blocks(count, meta=X[:0])
    read = functools.partial(read_regression, "gaussian", x_err=0.1, y_err=None, err_cov=None)
    load(read, X=both[:, :1] * 2, y=both[:, 1])
    assert sorted(reads) == [0, 1, 2]
    reads.clear()
    load(read, X=both * 2, y=y)
    assert sorted(reads) == [0, 1, 2]
