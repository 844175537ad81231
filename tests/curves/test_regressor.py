import numpy as np
import pytest
import sklearn
from scipy import optimize
from sklearn.model_selection import cross_val_score

import mmdkit as mk
from bench.accuracy._curves import CURVES, broken_line, exponential, parabola, sample
from mmdkit.exceptions import IdentificationWarning

FLAT = {"a": 0, "b": 0, "c": 0}


def straight(params, X):
    return params["intercept"] + params["slope"] * X[:, 0]


def power_law(params, X):
    return params["size"] * X[:, 0] ** params["index"]


def values(fit):
    return np.array([list(fit.params_.values()), list(fit.stderr_.values())])


def assert_recovers(fit, truth, largest_errors):
    estimates, errors = values(fit)
    assert fit.converged_
    assert (np.abs(estimates - truth) < 3.3 * errors).all()
    assert (errors < largest_errors).all()


@pytest.fixture(scope="module")
def fitted():
    data = sample(0, n=300, outliers=0.1)
    return data, data.fit()


def test_outliers_are_flagged_and_ignored(fitted):
    data, fit = fitted
    assert_recovers(fit, data.truth, 0.07)
    assert fit.outliers_[:30].mean() > 0.9
    assert fit.outliers_[30:].mean() < 0.01
    assert fit.scatter_ == pytest.approx(0.2, abs=0.08)
    assert fit.reduced_chi2_ == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("name", ["exponential", "broken line"])
def test_curves_are_recovered_from_a_start_of_the_wrong_sign(name):
    data = sample(1, name, n=250, x_err=0.3)
    start = {key: -2 * value for key, value in CURVES[name][1].items()}
    assert_recovers(data.fit(start, n_components=1), data.truth, 0.35)


def test_an_error_in_y_far_below_that_of_x():
    data = sample(2, n=200, y_err=0.003, scatter=0)
    assert_recovers(data.fit(scatter=0, n_components=1), data.truth, 0.08)


def test_a_straight_line_agrees_with_the_closed_form(rng):
    true = rng.normal(size=(150, 1))
    X, y = rng.normal(true, 0.5), rng.normal(1 + 2 * true[:, 0], 0.6)
    options, bars = {"n_components": 1, "contamination": 0}, {"x_err": 0.5, "y_err": 0.3}
    line = mk.ErrorsInVariablesRegressor(**options).fit(X, y, **bars)
    fit = mk.CurveRegressor(straight, {"intercept": 0, "slope": 0}, **options).fit(X, y, **bars)
    assert values(fit)[0] == pytest.approx([line.intercept_, *line.coef_], abs=0.003)
    assert values(fit)[1] == pytest.approx([line.intercept_stderr_, *line.coef_stderr_], rel=0.03)
    assert fit.scatter_ == pytest.approx(line.scatter_, abs=0.005)
    assert fit.score(X, y, **bars) == pytest.approx(line.score(X, y, **bars), abs=0.003)
    assert fit.predict(X, x_err=0.5) == pytest.approx(line.predict(X, x_err=0.5), abs=0.01)
    assert fit.confidence_band(X) == pytest.approx(line.confidence_band(X), abs=0.02)


def test_york_s_line():
    x = np.array([0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4])
    y = np.array([5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5])
    x_err = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5
    y_err = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5
    fit = mk.CurveRegressor(straight, {"intercept": 1, "slope": 1}, scatter=0)
    estimates, errors = values(fit.fit(x[:, None], y, x_err=x_err, y_err=y_err))
    assert (np.abs(estimates - [5.4799, -0.4805]) < 0.5 * np.array([0.295, 0.058])).all()
    assert errors == pytest.approx([0.295, 0.058], rel=0.4)
    assert fit.reduced_chi2_ == pytest.approx(1.483, abs=0.05)
    assert "reduced χ²" in str(fit.summary())


def test_without_errors_it_is_least_squares(rng):
    X = rng.uniform(0, 4, (80, 1))
    y = rng.normal(exponential({"level": 1, "size": 2, "rate": 0.5}, X), 0.3)
    fit = mk.CurveRegressor(exponential, CURVES["exponential"][2]).fit(X, y)
    expected, covariance = optimize.curve_fit(lambda x, a, b, c: a + b * np.exp(c * x), X[:, 0], y)
    assert values(fit)[0] == pytest.approx(expected, rel=1e-4)
    assert values(fit)[1] == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.15)
    assert fit.score(X, y) > 0.98


def test_noise_may_carry_x_out_of_the_domain(rng):
    true = rng.gamma(2, 0.5, (200, 1))
    X, y = rng.normal(true, 0.3), rng.normal(2 * true[:, 0] ** 1.5, 0.3)
    assert X.min() < 0
    fit = mk.CurveRegressor(power_law, {"size": 1, "index": 1}, n_components=2)
    assert_recovers(fit.fit(X, y, x_err=0.3, y_err=0.3), [2, 1.5], 0.15)
    assert np.isfinite(fit.predict([[-0.2]], x_err=0.3)).all()
    with pytest.raises(ValueError, match=r"curve \(power_law\) has a NaN at row 1"):
        fit.predict([[1], [-0.2]])


def test_a_domain_may_move_with_the_parameters(rng):
    def root(params, X):
        return params["size"] * np.sqrt(X[:, 0] - params["edge"])

    true = rng.uniform(1, 4, (25, 1))
    X, y = rng.normal(true, 0.1), rng.normal(2 * np.sqrt(true[:, 0] - 1), 0.1)
    fit = mk.CurveRegressor(root, {"size": 1, "edge": 0}, n_components=1, scatter=0)
    assert_recovers(fit.fit(X, y, x_err=0.1, y_err=0.1), [2, 1], 0.15)


def test_exact_and_noisy_covariates_with_a_scatter_that_varies(rng):
    def shifted(params, X):
        return parabola(params, X) + params["step"] * X[:, 1]

    group = rng.integers(2, size=300)
    true = np.column_stack([rng.normal(group), group])
    y = rng.normal(shifted({"a": 1, "b": 1, "c": 0.5, "step": -2}, true), 0.3 * 4.0**group)
    fit = mk.CurveRegressor(shifted, FLAT | {"step": 0}, n_components=1)
    fit.fit(rng.normal(true, [0.3, 0]), y, x_err=[[0.3, 0]])
    assert_recovers(fit, [1, 1, 0.5, -2], 0.15)
    assert fit.scatter_coef_ == pytest.approx([0, np.log(4)], abs=0.3)
    assert fit.scatter_ == pytest.approx(0.87, abs=0.15)


def test_upper_limits_and_gaps():
    data = sample(3, n=200, x_err=0.3)
    limited, X = data.y < 0.9, np.where(np.arange(200)[:, None] < 10, np.nan, data.X)
    fit = mk.CurveRegressor(parabola, FLAT, n_components=1)
    fit.fit(X, np.maximum(data.y, 0.9), x_err=0.3, y_err=0.2, y_upper=limited)
    assert_recovers(fit, data.truth, 0.1)
    assert f"{limited.sum()} upper limit(s)" in str(fit.summary())


def test_error_bars_from_the_measured_y_do_not_pull_the_curve_down(rng):
    X = rng.uniform(0, 1, (1500, 1))
    y = rng.normal(30 + 20 * X[:, 0], 5)
    y = rng.normal(y, np.sqrt(y))
    fit = mk.CurveRegressor(straight, {"intercept": 1, "slope": 1}).fit(X, y, y_err=np.sqrt(y))
    assert fit.noise_pairing_ == "trend"
    assert fit.predict([[0.5]]) == pytest.approx(40, abs=0.5)  # pairing alone gives 39


def test_a_missing_value_code_is_set_aside_but_the_top_dose_is_not(rng):
    def saturating(params, X):
        return params["top"] * X[:, 0] / (X[:, 0] + params["half"])

    X = np.repeat([0.1, 1, 10, 100, 1000], 8)[:, None]
    y = rng.normal(saturating({"top": 5, "half": 200}, X), 0.1)
    fit = mk.CurveRegressor(saturating, {"top": 1, "half": 1}).fit(X, y)
    assert not fit.outliers_.any()
    assert_recovers(fit, [5, 200], [0.12, 15])

    X = rng.uniform(1, 5, (60, 1))
    y, X[:5] = rng.normal(2 * X[:, 0] ** 0.5, 0.2), -99
    fit = mk.CurveRegressor(power_law, {"size": 1, "index": 1}).fit(X, y)
    assert np.flatnonzero(fit.outliers_).tolist() == [0, 1, 2, 3, 4]
    assert_recovers(fit, [2, 0.5], 0.1)


def test_an_estimate_may_end_on_a_bound(rng):
    X = rng.normal(size=(50, 1))
    y = rng.normal(1 + X[:, 0] - 0.3 * X[:, 0] ** 2, 0.5)
    fit = mk.CurveRegressor(parabola, FLAT | {"c": 1}, {"c": (0, None)}, contamination=0).fit(X, y)
    assert fit.converged_
    assert fit.params_["c"] == fit.conf_int()["c"][0] == 0
    assert values(fit)[0, :2] == pytest.approx(np.polyfit(X[:, 0], y, 1)[::-1], abs=0.003)


def test_what_the_data_do_not_determine_gets_no_small_error(rng):
    def redundant(params, X):
        return params["a"] * params["b"] * X[:, 0] + params["c"]

    X = rng.normal(size=(60, 1))
    y = rng.normal(2 * X[:, 0], 0.5)
    with pytest.warns(IdentificationWarning, match="a, b"):
        fit = mk.CurveRegressor(redundant, {"a": 1, "b": 1, "c": 0}).fit(X, y)
    assert fit.stderr_["c"] == pytest.approx(0.065, rel=0.3)
    with pytest.warns(IdentificationWarning, match="the data do not bound it"):
        mk.CurveRegressor(broken_line, CURVES["broken line"][2]).fit(X, y)


def test_units_and_offsets_do_not_matter(rng):
    X = rng.normal(size=(60, 1))
    y = rng.normal(parabola({"a": 1, "b": 1, "c": 0.5}, X), 0.3)
    plain = mk.CurveRegressor(parabola, FLAT).fit(X, y)
    years = mk.CurveRegressor(parabola, FLAT).fit(2000 + 10 * X, 1e-20 * y)
    assert values(years)[:, 2] == pytest.approx(1e-22 * values(plain)[:, 2], rel=0.03, abs=0)


def test_counts_repeat_rows_and_clusters_widen_errors(rng):
    X = rng.normal(size=(40, 1))
    y, fit = rng.normal(X[:, 0]), mk.CurveRegressor(straight, {"intercept": 0, "slope": 0})
    once, rows = values(fit.fit(X, y)), np.repeat(np.arange(40), 4)
    assert values(fit.fit(X, y, counts=np.full(40, 4))) == pytest.approx(
        values(fit.fit(X[rows], y[rows]))
    )
    assert values(fit.fit(X[rows], y[rows], groups=rows))[1] == pytest.approx(once[1], rel=0.25)


def test_rows_beyond_the_sample_count(monkeypatch, rng):
    X = rng.normal(size=(600, 1))
    y, fit = rng.normal(X[:, 0] ** 2), mk.CurveRegressor(parabola, FLAT, contamination=0)
    monkeypatch.setattr("mmdkit._data.rows._SMALL", 200)
    assert values(fit.fit(X, y))[0] == pytest.approx(np.polyfit(X[:, 0], y, 2)[::-1], abs=0.01)


def test_model_selection_slices_the_error_bars():
    data, bars = sample(0, n=60), {"x_err": np.full(60, 0.5), "y_err": np.full(60, 0.2)}
    with sklearn.config_context(enable_metadata_routing=True):
        right, wrong = (
            cross_val_score(
                mk.CurveRegressor(curve, start, n_components=1), data.X, data.y, params=bars, cv=2
            )
            for curve, start in ((parabola, FLAT), (straight, {"intercept": 0, "slope": 0}))
        )
    assert right.mean() > wrong.mean()


def test_a_callback_watches_and_stops():
    seen = []
    fit = sample(0, n=60).fit(callback=lambda step: seen.append(step) or True, n_components=1)
    assert not fit.converged_
    assert [step.params for step in seen] == [
        pytest.approx(fit.params_ | {"scatter": fit.scatter_})
    ]


def test_plots(fitted):
    data, fit = fitted
    ax = mk.plot.regression(fit, data.X, data.y, x_err=0.5, y_err=0.2)
    x, drawn = ax.lines[0].get_data()
    assert drawn == pytest.approx(fit.predict(x[:, None]))
    ax = mk.plot.residuals(fit, data.X, data.y, x_err=0.5, y_err=0.2)
    (points,) = (line for line in ax.lines if line.get_label() == "data")
    assert points.get_ydata().std() == pytest.approx(1, abs=0.15)
    pytest.importorskip("matplotlib.pyplot").close("all")


def raises_its_own(params, X):
    raise KeyError("mine")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"curve": raises_its_own}, KeyError, "mine"),
        ({"curve": lambda params, X: X[:3, 0]}, ValueError, r"curve \(<lambda>\) has shape \(3,\)"),
        ({"curve": lambda params, X: params["a"]}, ValueError, r"curve .* has shape \(\)"),
        ({"curve": lambda params, X: np.log(X[:, 0] + 1)}, ValueError, r"curve .* NaN at row \d"),
        ({"curve": lambda params, X: X[:, 0] / 0}, ValueError, "curve .* infinite"),
        ({"curve": 3}, TypeError, "curve"),
        ({"start": [1, 2]}, TypeError, "start"),
        ({"start": {"a": np.nan}}, ValueError, r"start\['a'\]"),
        ({"start": {"scatter": 1}}, ValueError, "start names 'scatter'"),
        ({"bounds": {"z": (0, 1)}}, ValueError, "bounds names"),
        ({"bounds": {"a": (1, 2)}}, ValueError, r"bounds\['a'\]"),
        ({"scatter": -1}, ValueError, "scatter"),
        ({"noise_pairing": "pooled"}, ValueError, "noise_pairing"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    data, fit = sample(0, n=60), mk.CurveRegressor(**{"curve": parabola, "start": FLAT} | arguments)
    with pytest.raises(error, match=message):
        fit.fit(data.X, data.y, x_err=0.01)
    assert not hasattr(fit, "params_")
