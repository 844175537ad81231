import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import mmdkit as mk
from bench.accuracy._noisy import line, mix
from mmdkit.exceptions import IdentificationWarning
from tests.storage.examples import FIXTURES


@pytest.fixture(scope="module")
def fit():
    data = line(0, "dummy", n=300)
    X = pd.DataFrame(data.X, columns=["log_M <b>", "[50% & up]"])
    return mk.ErrorsInVariablesRegressor().fit(X, data.y, **data.bars)


def test_the_frame_holds_the_fit_unrounded(fit):
    frame = fit.summary(0.9).to_frame()
    assert list(frame.index) == ["intercept", "log_M <b>", "[50% & up]", "scatter"]
    assert frame["estimate"].to_numpy() == approx(np.r_[fit.intercept_, fit.coef_, fit.scatter_])
    assert frame[["lower", "upper"]].to_numpy() == approx(np.vstack([*fit.conf_int(0.9).values()]))
    assert frame["z"].to_numpy()[1:3] == approx(fit.coef_ / fit.coef_stderr_)
    assert frame.loc["scatter", ["z", "p-value"]].isna().all()


def test_a_pvalue_is_the_level_at_which_the_interval_reaches_zero(rng):
    fit = mk.MMDRegressor().fit(rng.normal(size=(20, 1)), rng.normal(size=20))
    pvalue = fit.summary().to_frame().loc["x0", "p-value"]
    assert np.abs(fit.conf_int(1 - pvalue)["coef"]).min() == approx(0, abs=1e-9)


def test_names_are_escaped(fit):
    summary = fit.summary()
    assert "<th>log_M &lt;b&gt;</th>" in summary._repr_html_()
    rows = [row for row in summary.to_latex().splitlines() if row.endswith(r"\\")]
    assert rows[2].startswith(r"log\_M $<$b$>$ & $") and rows[3].startswith(r"{[}50\% \& up{]} &")
    assert {row.count(" & ") for row in rows} == {6}


def test_the_heading_says_what_was_done(fit):
    assert f"in {fit.n_components_} component" in fit.summary() and ", refined" in fit.summary()
    data = line(0, "trend")
    text = data.fit(n_components=1, refine=False).summary()
    assert "not refined" in text and "follow the value" in text and "BIC" not in text


def test_a_stored_summary_keeps_its_table_and_one_of_version_1_prints(fit):
    assert pickle.loads(pickle.dumps(fit.summary())).to_latex() == fit.summary().to_latex()
    archive = pickle.loads((FIXTURES / "version1.pickle").read_bytes())
    old = pickle.loads(archive["pickles"]["mmdkit.Summary"])
    assert "std err" in repr(old) and "std err" in old._repr_html_()
    with pytest.raises(ValueError, match="only text"):
        old.to_frame()


def test_cov_params_follows_the_summary(fit, rng):
    X = rng.normal(size=(300, 2))
    fits = [
        fit,
        mk.DeconvolutionMixture(2).fit(X + 5 * (np.arange(300) < 100)[:, None], err=0.3),
        mk.MMDEstimator(mk.models.Gaussian(scale=1.0)).fit(X[:, :1]),
        mk.MMDEstimator(mk.models.MultivariateGaussian()).fit(X),
        mk.MMDRegressor("poisson").fit(X, rng.poisson(3, 300)),
        mk.MMDClassifier().fit(X, X[:, 0] > rng.logistic(size=300)),
    ]
    for one in fits:
        covariance = one.cov_params()
        assert np.sqrt(np.diag(covariance)) == approx(one.summary().to_frame()["std err"].values)
        assert np.linalg.eigvalsh(covariance).min() > -1e-12


def test_cov_params_gives_the_band(fit):
    x = np.array([1, 3.0, 1])
    reach = np.ptp(fit.confidence_band([x[1:]])) / 2
    assert reach == approx(
        stats.t.ppf(0.975, 300) * np.sqrt(x @ fit.cov_params()[:3, :3] @ x), 1e-3
    )


def test_an_undetermined_slope_has_infinite_variance(rng):
    X = np.column_stack([rng.normal(size=50), np.ones(50)])
    with pytest.warns(IdentificationWarning):
        fit = mk.MMDRegressor().fit(X, rng.normal(size=50))
    covariance = fit.cov_params()
    assert np.isinf(covariance[2, 2]) and np.isnan(covariance[1, 2]) and covariance[1, 1] < 1
    assert r"\infty" in fit.summary().to_latex()


def test_results_print_briefly():
    X, err = mix(0, n=200)
    fit, options = mk.DeconvolutionMixture(3).fit(X, err=err), {"n_resamples": 9, "n_jobs": 1}
    assert repr(fit.bootstrap(X, err=err, **options)).startswith("BootstrapResult(9 resamples of")
    assert len(repr(fit.goodness_of_fit(X, err=err, **options))) < 100
