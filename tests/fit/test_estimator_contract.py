"""What the shared base gives, tried through the two latent estimators."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import mmdkit as mk
from bench.accuracy._noisy import line, mix
from mmdkit.exceptions import InlierFractionWarning

SOLVERS = ["exact", "sgd"]


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checks fit pure noise
@parametrize_with_checks([mk.DeconvolutionMixture(), mk.ErrorsInVariablesRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_iteration_cap_warns(solver):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        fit = line(0).fit(solver=solver, max_iter=1)
    assert not fit.converged_
    assert fit.n_iter_ == 1


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_callback_watches_and_stops(solver):
    seen = []
    fit = line(0).fit(solver=solver, callback=lambda step: seen.append(step) or len(seen) == 2)
    assert [step.iteration for step in seen] == [1, 2]
    assert seen[-1].params["coef"] == pytest.approx(fit.coef_)
    assert not fit.converged_


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_failed_fit_leaves_the_estimator_as_it_was(solver):
    def fail(step):
        raise KeyError("mine")

    fit, other = line(0).fit(solver=solver), line(1, "dummy")
    before = pickle.dumps(fit)
    with pytest.raises(KeyError, match="mine"):
        fit.set_params(callback=fail).fit(other.X, other.y, **other.bars)
    assert pickle.dumps(fit.set_params(callback=None)) == before


def test_verbose_shows_a_progress_bar(capsys):
    line(0, n=100).fit(verbose=True)
    assert "loss=" in capsys.readouterr().err


def test_contamination_fixes_the_inlier_fraction():
    assert line(0, "leverage").fit(contamination=0.1).inlier_fraction_ == 0.9
    assert line(0).fit(contamination=0).inlier_fraction_ == 1


def test_a_model_that_ignores_much_of_the_data_warns(rng):
    X = rng.normal(size=(600, 1)) + 100 * (np.arange(600) < 220)[:, None]
    with pytest.warns(InlierFractionWarning):
        mk.DeconvolutionMixture(1).fit(X)


def test_counts_repeat_rows_and_weights_are_relative(rng):
    data, counts = line(0, n=200), rng.integers(0, 4, 200)

    def fit(rows=slice(None), **weights):
        bars = {name: err[rows] for name, err in data.bars.items()}
        found = mk.ErrorsInVariablesRegressor().fit(data.X[rows], data.y[rows], **weights, **bars)
        return np.r_[found.coef_, found.coef_stderr_]

    assert fit(counts=counts) == pytest.approx(fit(np.repeat(np.arange(200), counts)), rel=1e-9)
    assert fit(sample_weight=np.full(200, 7000)) == pytest.approx(fit(), rel=1e-9)
    assert fit(sample_weight=counts) == pytest.approx(fit(sample_weight=counts / 7.3), rel=1e-6)
    assert fit(rng.permutation(200)) == pytest.approx(fit(), rel=1e-9)


def test_model_selection_slices_the_error_bars():
    (X, err), data = mix(0, n=900), line(0, n=300)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            mk.DeconvolutionMixture(contamination=0), {"n_components": [1, 2, 3]}, cv=3
        )
        assert search.fit(X, err=err).best_params_ == {"n_components": 3}
        scores = cross_val_score(
            mk.ErrorsInVariablesRegressor(), data.X, data.y, params=data.bars, cv=3
        )
    assert scores.mean() == pytest.approx(data.fit().score(data.X, data.y, **data.bars), abs=0.05)


def test_the_bootstrap_does_not_depend_on_the_number_of_workers():
    data = line(0, n=40)
    one, two = (
        data.fit().bootstrap(
            data.X, data.y, n_resamples=20, n_jobs=jobs, random_state=0, **data.bars
        )
        for jobs in (1, 2)
    )
    assert np.array_equal(one.samples["coef"], two.samples["coef"])
    low, high = one.conf_int(0.9)["coef"][0]
    assert low < data.fit().coef_[0] < high


def test_a_large_fit_ends_at_the_minimum_of_all_rows(monkeypatch):
    data = line(0, "leverage", n=100_000)
    sampled = data.fit(kernel=mk.kernels.Gaussian(1.5), n_components=2)
    monkeypatch.setattr("mmdkit._data.rows._SMALL", 10**6)
    whole = data.fit(kernel=mk.kernels.Gaussian(1.5), n_components=2)
    assert abs(sampled.coef_ - whole.coef_) < 0.05 * whole.coef_stderr_
    assert sampled.coef_stderr_ == pytest.approx(whole.coef_stderr_, rel=0.05)


@pytest.mark.parametrize(
    "option",
    [
        {"solver": "newton"},
        {"contamination": 0.7},
        {"max_iter": 0},
        {"noise_pairing": "own"},
        {"n_components": 0},
        {"noise": "pink"},
        {"random_state": -1},
    ],
)
def test_a_bad_option_is_named(option):
    data = line(0, n=50)
    with pytest.raises(ValueError, match=next(iter(option))):
        mk.ErrorsInVariablesRegressor(**option).fit(data.X, data.y, **data.bars)
