import gc
import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backend_bases import MouseEvent
from pytest import approx
from scipy import stats

import mmdkit as mk


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn(ax, start):
    """The artist whose legend entry starts with this text."""
    handles, labels = ax.get_legend_handles_labels()
    (found,) = (h for h, label in zip(handles, labels, strict=True) if label.startswith(start))
    return found


def check_labelled(ax):
    assert ax.get_xlabel() and ax.get_ylabel() and ax.get_legend().get_texts()
    ax.figure.savefig(io.BytesIO(), dpi=30)


def noisy_line(rng, n):
    true = rng.normal(size=n)
    return rng.normal(true, 0.4)[:, None], rng.normal(1 + 2 * true, 0.7)


def test_each_plot_draws_on_the_given_axes(rng):
    X, y = noisy_line(rng, 100)
    line = mk.ErrorsInVariablesRegressor().fit(X, y, x_err=0.4)
    mixture = mk.DeconvolutionMixture(1).fit(X, err=0.4)
    test = mk.mmd_test(X, y, n_permutations=99, random_state=0)
    calls = [
        (mk.plot.regression, (line, X, y), {"x_err": 0.4}),
        (mk.plot.residuals, (line, X, y), {"x_err": 0.4}),
        (mk.plot.density, (mixture, X), {}),
        (mk.plot.convergence, (line,), {}),
        (mk.plot.witness, (mk.witness(X, y),), {}),
        (mk.plot.bandwidth_profile, (mk.bandwidth_profile(X, y, n_permutations=99),), {}),
        (mk.plot.null_distribution, (test,), {}),
        (mk.plot.kernel_weights, (test,), {}),
        (mk.plot.judge, (mk.distances.best_judge(X, y, "lipschitz"), X, y), {}),
        (mk.plot.separation, (X, y, [0, 1]), {}),
    ]
    for plot, args, options in calls:
        ax = plt.subplots()[1]
        assert plot(*args, **options, ax=ax) is ax
        check_labelled(ax)
    assert len(plt.get_fignums()) == len(calls)


def test_regression_with_many_rows_and_a_far_outlier(rng):
    X, y = noisy_line(rng, 100_000)
    y[:2] = 1e9, 12 + 2 * X[1, 0]
    fit = mk.ErrorsInVariablesRegressor(1).fit(X[:2000], y[:2000], x_err=0.4)
    ax = mk.plot.regression(fit, X, y, x_err=0.4)
    assert 5 < ax.get_ylim()[1] < 30
    assert drawn(ax, "1 row beyond").get_ydata() == [ax.get_ylim()[1]]
    assert y[1] in drawn(ax, "outliers").get_ydata()
    assert len(drawn(ax, "data, without their error bars").get_xdata()) == 20_000
    grid, line = drawn(ax, "slope").get_data()
    assert line == approx(fit.predict(grid[:, None]))


def test_regression_adjusts_for_other_columns(rng):
    true = rng.normal(size=(80, 2))
    X = pd.DataFrame(rng.normal(true, [0.1, 0.2]), columns=["a", "b"])
    y = pd.Series(rng.normal(true @ [2, -3], 0.3), name="response")
    bars = {"err_cov": np.diag([0.1, 0.2, 0.3]) ** 2}
    fit = mk.ErrorsInVariablesRegressor(1).fit(X, y, **bars)
    ax = mk.plot.regression(fit, X, y, **bars, column="b")
    assert ax.get_xlabel() == "b" and ax.get_ylabel().startswith("response")
    adjusted = y - fit.coef_[0] * (X.a - X.a.median())
    assert drawn(ax, "data").get_ydata() == approx(adjusted[~fit.outliers_].to_numpy())
    upright = ax.collections[1].get_segments()[1]
    assert np.ptp(upright[:, 1]) / 2 == approx(np.hypot(0.3, 0.1 * fit.coef_[0]))


def test_regression_of_exact_covariates(rng):
    X, y = noisy_line(rng, 300)
    y[:10] += 10
    fit = mk.MMDRegressor().fit(X, y)
    ax = mk.plot.regression(fit, X, y)
    assert drawn(ax, "outliers").get_ydata() == approx(y[fit.outliers_])
    x, edge = drawn(ax, "95% band").get_paths()[0].vertices.T
    at = np.abs(x).argmin()
    reach = abs(edge[at] - fit.predict([[x[at]]])[0])
    assert reach == approx(1.97 * fit.intercept_stderr_, rel=0.02)
    with pytest.raises(ValueError, match="no error bars"):
        mk.plot.regression(fit, X, y, y_err=1)


def test_every_row_of_a_few_thousand_has_its_error_bars(rng):
    X, y = noisy_line(rng, 2500)
    fit = mk.ErrorsInVariablesRegressor(1, contamination=0).fit(X, y, x_err=0.4)
    ax = mk.plot.regression(fit, X, y, x_err=0.4)
    assert sum(len(bars.get_segments()) for bars in ax.collections[1:]) == 2 * 2500


def test_correlated_errors_are_ellipses(rng):
    X, y = noisy_line(rng, 60)
    errors = np.array([[0.16, -0.1], [-0.1, 0.25]])
    fit = mk.ErrorsInVariablesRegressor(1).fit(X, y, err_cov=errors)
    ax = mk.plot.regression(fit, X, y, err_cov=errors)
    gaps = ax.collections[1].get_segments()[0] - drawn(ax, "data, with 1σ").get_xydata()[0]
    assert np.sum(gaps @ np.linalg.inv(errors) * gaps, axis=1) == approx(1)


@pytest.mark.parametrize("curvature", [0, 0.3])
def test_the_residuals_smoother_shows_curvature_and_not_noise_in_x(curvature, rng):
    true = rng.normal(size=3000)
    X, y = rng.normal(true, 0.7)[:, None], rng.normal(2 * true + curvature * true**2, 0.5)
    fit = mk.ErrorsInVariablesRegressor(1).fit(X, y, x_err=0.7)
    ax = mk.plot.residuals(fit, X, y, x_err=0.7)
    assert drawn(ax, "data").get_ydata().std() == approx(1, abs=0.05)
    ends = drawn(ax, "smoother").get_ydata()[[0, -1]]
    assert (ends > 0.4).all() if curvature else (np.abs(ends) < 0.3).all()


def test_residuals_of_counts_and_classes(rng):
    X = rng.normal(size=(400, 2))
    counts, classes = rng.poisson(np.exp(1 + X[:, 0] / 2)), 3 * X[:, 0] > rng.logistic(size=400)
    counts[:5] = 60
    fit = mk.MMDRegressor("poisson").fit(X, counts)
    pearson = (counts - fit.predict(X)) / np.sqrt(fit.predict(X))
    x, found = drawn(mk.plot.residuals(fit, X, counts, column=1), "data").get_data()
    assert x == approx(X[~fit.outliers_, 1]) and found == approx(pearson[~fit.outliers_])
    fit = mk.MMDClassifier().fit(X, classes)
    x, found = drawn(mk.plot.residuals(fit, X, classes), "data").get_data()
    assert np.isin(x.round(9), fit.predict_proba(X)[:, 1].round(9)).all()
    assert found == approx(((found > 0) - x) / np.sqrt(x * (1 - x)))
    with pytest.raises(ValueError, match="straight lines"):
        mk.plot.regression(fit, X, classes)


def test_corner_draws_each_component_in_each_pair(rng):
    X = pd.DataFrame(rng.normal(size=(600, 3)) + 6 * rng.integers(2, size=(600, 1)))
    X.columns = ["a", "b", "c"]
    fit = mk.DeconvolutionMixture(2).fit(X, err=0.5)
    axes = mk.plot.corner(fit, X, err=0.5, columns=["c", "a"], level=0.9)
    assert (axes[1, 0].get_xlabel(), axes[1, 0].get_ylabel()) == ("c", "a")
    for k, outline in enumerate(axes[1, 0].collections[0].get_segments()):
        gaps, covariance = outline - fit.means_[k, [2, 0]], fit.covariances_[k][::-2, ::-2]
        squares = np.sum(gaps @ np.linalg.inv(covariance) * gaps, axis=1)
        assert squares == approx(stats.chi2.ppf(0.9, 2))
    axes[0, 0].figure.savefig(io.BytesIO(), dpi=30)
    assert k == 1 and mk.plot.corner(fit, X, columns="b").shape == (1, 1)
    with pytest.raises(ValueError, match="axes has shape"):
        mk.plot.corner(fit, X, axes=axes)


def test_density_shows_the_latent_and_the_noisy_law(rng):
    X = rng.normal(size=(5000, 1))
    X[0] = -1e9
    fit = mk.DeconvolutionMixture(1).fit(X, err=0.8)
    ax = mk.plot.density(fit, X, err=0.8)
    assert ax.get_xlim()[0] > -10
    grid, latent = drawn(ax, "latent").get_data()
    assert latent == approx(np.exp(fit.score_samples(grid[:, None])))
    centres, noisy = drawn(ax, "fit with noise").get_data()
    assert noisy == approx(stats.norm.pdf(centres), abs=0.02)
    assert np.abs(np.diff(noisy, 2)).max() < 1e-3 and len(centres) > 200  # smooth


def test_a_marginal_band_is_near_that_of_the_column_alone(rng):
    X = rng.normal(0, [3, 1], size=(3000, 2))

    def peak_of_band(X, column):
        fit = mk.DeconvolutionMixture(1).fit(X, err=0.5)
        ax = mk.plot.density(fit, X, column=column)
        top = drawn(ax, "95% band").get_paths()[0].vertices[:, 1].max()
        return top - drawn(ax, "latent").get_ydata().max()

    assert peak_of_band(X, 1) == approx(peak_of_band(X[:, 1:], 0), rel=0.2)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_witness_with_a_far_outlier(d, rng):
    x, y = rng.normal(size=(2, 200, d))
    x[0] = 1e9
    w = mk.witness(x, y + 1)
    ax = mk.plot.witness(w)
    check_labelled(ax)
    assert ax.get_xlim()[1] < 10 and drawn(ax, "1 row beyond")
    if d == 1:
        grid, curve = drawn(ax, "witness").get_data()
        assert curve == approx(w(grid))


@pytest.mark.parametrize("d", [1, 2, 3])
def test_constant_samples(d):
    x = np.full((5, d), 7.0)
    check_labelled(mk.plot.witness(mk.witness(x, x)))
    check_labelled(mk.plot.null_distribution(mk.mmd_test(x, x)))


def test_a_far_statistic_leaves_the_null_distribution_visible(rng):
    x, y = rng.normal(size=(2, 200))
    result = mk.mmd_test(x, y + 5, random_state=0)
    ax = mk.plot.null_distribution(result)
    assert ax.get_xlim()[1] < result.statistic / 5
    assert f"{result.statistic:.3g}" in drawn(ax, "observed").get_label()


def test_only_the_heaviest_kernels_are_shown(rng):
    x, y = rng.normal(size=(2, 2000, 30))
    y[:, 27] += 3
    ax = mk.plot.kernel_weights(mk.linear_mmd_test(x, y, "columns", random_state=0), most=3)
    widths = {
        label.get_text(): bar.get_width()
        for label, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    assert len(widths) == 3 and max(widths, key=widths.get) == "column 27"


def test_separation_of_point_masses():
    ax = mk.plot.separation(0, shifts=[0, 2, 50])
    expected = {
        "total": [0, 1, 1],
        "KL": [0, np.inf, np.inf],
        "Wasserstein": [0, 2, 50],
        "Dudley": [0, 1, 100 / 52],
        "MMD": np.sqrt(2 - 2 * np.exp(-np.array([0, 2, 1250]))),
    }
    for name, values in expected.items():
        assert drawn(ax, name).get_ydata() == approx(values, rel=1e-4)


def click(figure, ax, across=0.5):
    figure.canvas.draw()
    for name in ("button_press_event", "button_release_event"):
        event = MouseEvent(name, figure.canvas, *ax.transAxes.transform((across, 0.5)), button=1)
        figure.canvas.callbacks.process(name, event)


def test_ramp_sliders():
    explorer = mk.plot.explore(view="ramp")
    explorer.sliders["centre"].set_val(0.5)
    explorer.sliders["budget"].set_val(0.57)
    judge = drawn(explorer.axes["ramp"], "judge")
    assert "0.3427" in judge.get_label()
    assert judge.get_ydata().max() == approx(0.57)


def test_separation_slider():
    explorer = mk.plot.explore(0, 5, n=10)
    assert list(explorer.axes) == ["ramp", "separation", "witness"]
    explorer.sliders["separation"].set_val(3)
    assert "Wasserstein-1: 3, Dudley: 1.2" in explorer.axes["separation"].get_title()


def test_witness_controls_answer_the_mouse_after_the_result_is_dropped():
    figure = mk.plot.explore(view="witness", random_state=0).figure
    gc.collect()
    ax, slider, button = figure.axes

    def turns():
        return np.count_nonzero(np.diff(np.sign(drawn(ax, "witness").get_ydata())))

    wide = turns()
    click(figure, slider, 0.2)
    assert turns() > wide + 5
    before = ax.get_title()
    click(figure, button)
    assert ax.get_title() != before
    assert ax.get_title().split(",")[0] == before.split(",")[0]  # the same bandwidth


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.plot.witness([0, 1]), "w must be a result of mk.witness"),
        (lambda: mk.plot.witness(mk.witness([0], [1]), ax=[None]), "one matplotlib Axes"),
        (lambda: mk.plot.witness(mk.witness(np.eye(2), np.eye(2)), columns=["a", 0]), "no names"),
        (lambda: mk.plot.convergence(mk.DeconvolutionMixture()), "not fitted"),
        (lambda: mk.plot.explore(view="judge"), "view must be one of"),
        (lambda: mk.plot.explore(0), "both be given"),
    ],
)
def test_bad_input_opens_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not plt.get_fignums()
