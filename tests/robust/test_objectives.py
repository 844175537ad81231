"""The core's objectives, against brute force and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import mmdkit as mk
from mmdkit import _core
from mmdkit._data.rows import Rows
from mmdkit._input import ErrorBars
from mmdkit._measurement.blurs import kernel_blurs
from mmdkit._measurement.measurement import Measurement
from mmdkit._models.glm.columns import Columns
from mmdkit._models.glm.families import FAMILIES, Logistic
from mmdkit._models.glm.objectives import PilotFit
from mmdkit._models.laws.nodes import NodeLaw
from mmdkit._resistant.rings import SetAside
from mmdkit.noise._measurement import read_noise
from tests.reference import robust as reference
from tests.robust.cases import (
    JOINT,
    LAWS,
    SCALES,
    every_family,
    every_law,
    regression_data,
    response_law,
)

K = mk.kernels


def as_rows(values, err=None, covariates=None):
    n = len(values)
    noise = None if err is None else read_noise("gaussian", ErrorBars(err[:, None]), 1, "err")
    covariates = np.empty((n, 0)) if covariates is None else covariates
    return Rows(values[:, None], covariates, noise, np.ones(n), np.ones(n))


def node_law(truth, rows, bandwidth, space="raw"):
    whole = {name: getattr(truth, name) for name in truth._integers}
    kernel = K.Gaussian(bandwidth)
    return NodeLaw(type(truth)(**whole), truth._fixed, kernel, space, 0.0, rows, Measurement())


def assert_gradient(objective, theta):
    terms = objective.evaluate(theta)
    for j, move in enumerate(1e-5 * np.eye(len(theta))):
        change = objective.evaluate(theta + move) - objective.evaluate(theta - move)
        np.testing.assert_allclose(terms[:, 1 + j], change[:, 0] / 2e-5, atol=1e-7)
    np.testing.assert_allclose(objective.row_terms(theta).mean(axis=0), terms, atol=1e-12)


def test_the_cases_cover_every_model():
    covered = {type(model).__name__ for model in [*LAWS, *JOINT]}
    assert covered == set(mk.models.__all__) - {"Model", "Simulator"}


@every_law
def test_sample_follows_scipy(truth):
    x, law = truth.sample(4000, 0)[:, 0], LAWS[truth]
    points = law.ppf(np.linspace(0.02, 0.98, 25))
    np.testing.assert_allclose((x[:, None] <= points).mean(axis=0), law.cdf(points), atol=0.025)
    np.testing.assert_allclose(truth._cdf(truth._fixed, points), law.cdf(points), atol=1e-12)


@every_law
@pytest.mark.parametrize("noisy", [False, True])
def test_exact_and_drawn_terms_match_scipy(truth, noisy):
    x, h = truth.sample(21, 0)[:, 0], truth._spread(truth._fixed)
    err = np.resize([0, 0.4 * h, 2 * h], 21) if noisy else None
    rows = as_rows(x, err)
    pilot = node_law(truth, rows, h)
    exact = pilot.exact_objective(rows)
    expected = np.transpose(reference.terms(LAWS[truth], x, h, err if noisy else 0.0))
    np.testing.assert_allclose(exact.row_terms(pilot.start)[:, :, 0], expected, atol=7e-4)
    drawn = pilot.simulated_objective(rows, 0).evaluate(pilot.start)
    np.testing.assert_allclose(drawn, exact.evaluate(pilot.start), atol=0.015)


@every_law
def test_gradients_of_laws(truth, simd, rng):
    x, h = truth.sample(37, 0)[:, 0], truth._spread(truth._fixed)
    for space, err in ((truth._space, None), ("raw", h * rng.random(37))):
        rows = as_rows(x, err)
        pilot = node_law(truth, rows, h if space == "raw" else 1.0, space)
        assert_gradient(pilot.exact_objective(rows), pilot.start + 0.1)


def pilot_fit(name, rows, kernel=None, kernel_x=None):
    family = Logistic() if name == "logistic" else FAMILIES[name]
    dispersion = SCALES[name] ** (2 if name == "gaussian" else 1)
    free, coef = family.dispersion_direction is not None, np.array([0.5, 0.5, -0.3])
    columns, kernels = Columns.of(rows.covariates), {"user_kernel": kernel, "kernel_x": kernel_x}
    return PilotFit(
        family,
        columns,
        coef,
        dispersion,
        free,
        tapered=False,
        aside=SetAside(),
        subset=rows,
        **kernels,
    )


@every_family
@pytest.mark.parametrize("kernel_x", [None, K.Laplace(1.0)])
def test_gradients_of_families(family, kernel_x, simd, rng):
    X, y = regression_data(family, 21, rng)
    rows = as_rows(y, covariates=X)
    pilot = pilot_fit(family, rows, kernel_x=kernel_x)
    assert_gradient(pilot.objective(rows, rows.weights, None), pilot.start + 0.1)
    if family == "logistic":
        objective = replace(pilot, self_weighted=True).objective(rows, rows.weights, None)
        assert_gradient(objective, pilot.start + 0.1)


@pytest.mark.parametrize("n", [1, 511, 1030])
@pytest.mark.parametrize("free", [True, False])
def test_the_gaussian_closed_form_equals_the_sum_over_nodes(n, free, simd, rng):
    X, y = regression_data("gaussian", max(n, 5), rng)
    pilot = replace(
        pilot_fit("gaussian", as_rows(y, covariates=X), K.Laplace(2.0)), free_dispersion=free
    )
    rows, weights, theta = as_rows(y[:n], covariates=X[:n]), rng.random(n), pilot.start + 0.1
    # So narrow a kernel on x pairs each row with itself alone.
    paired = replace(pilot, kernel_x=K.Gaussian(1e-9)).objective(rows, np.ones(n), None)
    closed, expected = pilot.objective(rows, weights, None), paired.row_terms(theta)
    np.testing.assert_allclose(closed.row_terms(theta), expected, rtol=1e-9, atol=1e-13)
    np.testing.assert_allclose(closed.evaluate(theta), np.average(expected, 0, weights), atol=1e-12)


@every_family
def test_terms_of_families_match_scipy(family, rng):
    X, y = regression_data(family, 4, rng)
    rows = as_rows(y, covariates=X)
    pilot = pilot_fit(family, rows, K.Gaussian(0.6))
    laws = [response_law(family, eta, SCALES[family]) for eta in pilot.eta(rows)]
    expected = [np.ravel(reference.terms(law, y[i : i + 1], 0.6)) for i, law in enumerate(laws)]
    exact = pilot.objective(rows, rows.weights, None)
    np.testing.assert_allclose(exact.row_terms(pilot.start)[:, :, 0], expected, atol=7e-4)
    drawn = pilot.objective(rows, rows.weights, 0).evaluate(pilot.start)
    np.testing.assert_allclose(drawn, exact.evaluate(pilot.start), atol=0.015)


@pytest.mark.parametrize("profile", [K.Laplace, K.Matern, K.Cauchy, K.InverseMultiquadric])
def test_other_profiles_are_sums_of_gaussians(profile):
    kernel, gaps = profile(2.0), np.append(0, np.geomspace(1e-3, 1e3, 50))
    weights, variances, _ = kernel_blurs(kernel._terms(1)).T
    summed = np.sqrt(2 * np.pi) * stats.norm.pdf(gaps[:, None], 0, np.sqrt(variances)) @ weights
    np.testing.assert_allclose(summed, kernel([0], gaps)[0], atol=1e-3)


def test_the_core_refuses_what_does_not_fit_together():
    one, none, rows = np.ones(1), np.empty(0), np.zeros(1, dtype=int)
    sites, blur = np.zeros((5, 1, 2)), np.ones((1, 3))
    model = _core.models.NodeModel("tilted", sites, False, one, one, one, one, one, rows)
    for call in (
        lambda: _core.models.NodeModel("none", sites, False, one, one, one, one, one, rows),
        lambda: _core.models.NodeModel("gamma", sites, False, one, one, one, one, one, rows),
        lambda: _core.models.NodeModel("tilted", sites, False, one, one, one, one, one, rows + 1),
        lambda: model.nodes(np.zeros(2), 1),
        lambda: _core.models.LawObjective(model, one, one, blur, blur, one, one, one),
        lambda: _core.models.RegressionObjective(model, one, one, blur, [0, 1], [1], one),
        lambda: _core.models.LogisticObjective(none, none, none, 1.0),
        lambda: _core.models.Restricted(model, np.zeros(2), [2]),
    ):
        with pytest.raises(ValueError, match=r"match|unknown"):
            call()
