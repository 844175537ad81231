"""The core's objectives against the formulas, finite differences and one another."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

import mmdkit as mk
from mmdkit import _core
from mmdkit._data.coordinates import Coordinates
from mmdkit._data.rows import Rows
from mmdkit._input import ErrorBars
from mmdkit._measurement.measurement import Measurement
from mmdkit._models.mixture.kernel import FitKernel
from mmdkit._models.mixture.mmd import MixtureMMD
from mmdkit._models.mixture.parameters import Mixture, Parametrisation
from mmdkit.noise._measurement import read_noise
from tests.reference import latent as reference

# (components, mixture columns, all columns, exact covariates)
LAYOUTS = [
    (1, 1, 1, 0),
    (3, 1, 1, 0),
    (2, 2, 2, 0),
    (2, 1, 2, 1),
    (1, 0, 1, 2),
    (2, 2, 3, 0),
    (2, 5, 5, 0),
]


def make(layout, n, law="gaussian", correlated=False, pairing=None, kernel=mk.kernels.Gaussian):
    rng, layout = np.random.default_rng(n), Parametrisation(*layout)
    d, q = layout.d, layout.q
    bars = rng.uniform(0.2, 1, (n, d))
    if correlated:
        bars = stats.wishart(d + 2, np.eye(d) / (2 * d)).rvs(n, rng).reshape(n, d, d)
    noise = read_noise(law, ErrorBars(bars), d, "err")
    rows = Rows(
        rng.normal(size=(n, d)), rng.normal(size=(n, q)), noise, rng.uniform(1, 2, n), np.ones(n)
    )
    matrix = np.eye(d) + np.tril(rng.uniform(-0.3, 0.3, (d, d)))
    coordinates = Coordinates(
        np.zeros(d), matrix, np.zeros((d, q)), np.zeros(q), np.eye(q), np.zeros(d)
    )
    theta = rng.uniform(0.3, 0.8, layout.size)
    public = kernel(np.linspace(1.2, 1.8, d))
    mmd = MixtureMMD(
        coordinates,
        layout.unpack(theta),
        FitKernel(public._terms(d), public),
        Measurement.without_trend(rows, pairing),
        rows,
    )
    return mmd, mmd.prepare(rows), theta


def assert_gradients_match_differences(objective, theta, tolerance=2e-6):
    numeric = approx_fprime(theta, lambda at: objective.evaluate(at)[:, 0], 1e-7)
    assert objective.evaluate(theta)[:, 1:] == pytest.approx(numeric, abs=tolerance)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "correlated"), [(1, False), (21, True), (65, False), (131, True)])
def test_closed_form_matches_the_formula(layout, n, correlated, simd):
    mmd, rows, theta = make(layout, n, correlated=correlated)
    mixture, to_z = mmd.mixture, mmd.coordinates.map
    expected = reference.row_terms(
        rows.values - rows.covariates @ mixture.shift.T,
        to_z @ rows.noise.bars.covariances @ to_z.T,
        mixture.weights,
        *mixture.joint(),
        np.array(mmd.kernel.public.bandwidth),
    )
    objective = mmd.exact_objective(rows, 1e30)
    terms = objective.row_terms(theta)
    assert terms[:, :, 0] == pytest.approx(expected, rel=1e-12)
    mean = np.average(terms, axis=0, weights=rows.weights)
    assert objective.evaluate(theta) == pytest.approx(mean, rel=1e-12, abs=1e-15)
    assert_gradients_match_differences(objective, theta)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_that_share_an_error_bar_take_a_path_with_the_same_result(layout, simd):
    mmd, rows, theta = make(layout, 333, "laplace", correlated=True)
    objective = mmd.exact_objective(replace(rows, noise=rows.noise.take(slice(1))), 333)
    mean = np.average(objective.row_terms(theta), axis=0, weights=rows.weights)
    assert objective.evaluate(theta) == pytest.approx(mean, rel=1e-11, abs=1e-15)


def test_merging_similar_error_bars_costs_far_less_than_a_standard_error():
    mmd, rows, theta = make((2, 1, 2, 0), 5000)
    merged, unmerged = (mmd.exact_objective(rows, size).evaluate(theta) for size in (5000, 1e30))
    spread = mmd.exact_objective(rows, 5000).row_terms(theta)[:, 1].std(axis=0) / np.sqrt(5000)
    assert 0 < (abs(merged - unmerged)[0] / spread).max() < 0.03


@pytest.mark.parametrize(
    ("law", "correlated", "pairing"),
    [
        ("gaussian", False, None),
        ("gaussian", True, "pooled"),
        ("laplace", False, None),
        ("laplace", True, None),
        ("laplace", False, "pooled"),
        (mk.noise.StudentT(3), False, None),
        (mk.noise.StudentT(3), True, None),
        (["gaussian", "laplace"], False, None),
        (stats.gamma(3, scale=0.5), False, None),
    ],
)
def test_drawn_integrated_and_closed_forms_agree(law, correlated, pairing):
    mmd, rows, theta = make((2, 1, 2, 0), 200, law, correlated, pairing)
    exact = mmd.exact_objective(rows, 1e30).evaluate(theta)
    drawn = _core.fit.SimulatedObjective(
        mmd.mixture.parametrisation.native(rows.covariates),
        _core.kernel.Kernel(mmd.kernel.terms),
        rows.values,
        rows.weights,
        mmd.measurement.draws(rows, mmd.coordinates.map),
        0,
        400_000,
        1,
    )
    assert drawn.evaluate(theta) == pytest.approx(exact, abs=2.5e-3)
    integrated = np.mean(
        [mmd.simulated_objective(rows, s).evaluate(theta) for s in range(8)], axis=0
    )
    assert integrated == pytest.approx(exact, abs=2.5e-3)


@pytest.mark.parametrize("kernel", [mk.kernels.Gaussian, mk.kernels.Matern, mk.kernels.Cauchy])
@pytest.mark.parametrize(("layout", "pairing"), [((2, 1, 2, 1), None), ((1, 1, 2, 0), "pooled")])
def test_simulated_gradients_match_differences_under_common_random_numbers(
    kernel, layout, pairing, monkeypatch
):
    monkeypatch.setattr("mmdkit._engine.mmd._EVALUATION_DRAWS", 2000)
    mmd, rows, theta = make(layout, 70, "uniform", pairing=pairing, kernel=kernel)
    assert_gradients_match_differences(mmd.simulated_objective(rows, 0), theta)


@pytest.mark.parametrize("kernel", [mk.kernels.Gaussian, mk.kernels.Laplace])
def test_an_epoch_of_steps_estimates_the_whole_gradient(kernel, simd):
    mmd, rows, theta = make((2, 1, 1, 0), 9000, kernel=kernel)
    objective = mmd.simulated_objective(replace(rows, values=np.sort(rows.values, axis=0)), 0)
    self_term, cross_term = objective.evaluate(theta)
    steps = np.mean([objective.step(theta, 0.9, index) for index in range(90)], axis=0)
    expected = np.r_[self_term[0], cross_term[0], (0.81 * self_term - 1.8 * cross_term)[1:]]
    assert steps == pytest.approx(expected, abs=4e-3)


@pytest.mark.parametrize("rank", [1, 5, 14])
def test_a_singular_covariance_survives_packing(rank, rng):
    roots = rng.normal(size=(20, 40, rank)) * np.geomspace(1, 1e-4, rank)
    covariances = roots @ roots.transpose(0, 2, 1)
    mixture = Mixture(
        np.full(20, 0.05), np.zeros((20, 40)), covariances, np.empty(0), np.empty((40, 0))
    )
    found = mixture.parametrisation.unpack(mixture.parametrisation.pack(mixture)).covariances
    np.testing.assert_allclose(found, covariances, atol=1e-5)
