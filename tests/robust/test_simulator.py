import pickle

import numpy as np
import pytest

import mmdkit as mk
from tests.robust.cases import M, assert_near

POSITIVE = (0, None)


def normal(params, n, rng):
    return params["loc"] + params["scale"] * rng.normal(size=n)


def normal_derivative(params, n, rng):
    return {"loc": np.ones(n), "scale": rng.normal(size=n)}


def normal_score(params, draws):
    z = (draws - params["loc"]) / params["scale"]
    return {"loc": z / params["scale"], "scale": (z**2 - 1) / params["scale"]}


def simulator(simulate=normal, **options):
    return M.Simulator(simulate, {"loc": 0.0, "scale": 1.0}, {"scale": POSITIVE}, **options)


def assert_same_fit(model, native, X, bandwidth, **arguments):
    options = {"kernel": mk.kernels.Gaussian(bandwidth), "random_state": 0}
    drawn, exact = (mk.MMDEstimator(m, **options).fit(X, **arguments) for m in (model, native))
    assert drawn.converged_
    assert_near(exact, drawn.params_, 0.4)
    assert drawn.stderr_ == pytest.approx(exact.stderr_, rel=0.15)
    return drawn


@pytest.mark.parametrize("extra", [{}, {"derivative": normal_derivative}, {"score": normal_score}])
def test_matches_the_native_model_from_a_far_start(extra, rng):
    X = rng.normal(1e4, 50, (500, 1))
    X[:50] += 1000
    fit = assert_same_fit(simulator(**extra), M.Gaussian(), X, 60.0)
    assert fit.outliers_[:50].all() and fit.outliers_.sum() < 55
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).sample(3), fit.sample(3))


def test_through_noise_with_a_fixed_parameter(rng):
    err = rng.uniform(0.3, 1, 500)
    X = rng.normal(2, np.hypot(1, err))[:, None]
    assert_same_fit(simulator(fixed={"loc": 2.0}), M.Gaussian(loc=2.0), X, 1.2, err=err)


def test_draws_that_jump_or_are_rejected(rng):
    counts = M.Simulator(
        lambda p, n, rng: rng.poisson(p["rate"], n), {"rate": 1}, {"rate": POSITIVE}
    )
    assert_same_fit(counts, M.Poisson(), rng.poisson(7, (500, 1)), 3.0)
    start = {"shape": 1, "rate": 1}
    gamma = M.Simulator(
        lambda p, n, rng: rng.gamma(p["shape"], 1 / p["rate"], n),
        start,
        dict.fromkeys(start, POSITIVE),
    )
    assert_same_fit(gamma, M.Gamma(), rng.gamma(3, 2, (500, 1)), 3.0)


def test_a_conditional_model(rng):
    def decay(params, X, rng):
        return params["a"] * np.exp(-params["k"] * X[:, 0]) + rng.normal(0, params["sd"], len(X))

    truth, X = {"a": 5, "k": 0.7, "sd": 0.2}, rng.uniform(0, 5, (400, 1))
    y = decay(truth, X, rng)
    y[:40] = 9
    model = M.Simulator(decay, {"a": 1, "k": 0.1, "sd": 1}, {"sd": POSITIVE}, conditional=True)
    fit = mk.MMDEstimator(model, random_state=0).fit(X, y)
    assert_near(fit, truth)
    assert fit.sample(X=np.zeros((500, 1))).mean() == pytest.approx(5, abs=0.2)
    with pytest.raises(ValueError, match="requires y"):
        fit.fit(X)


def test_an_exception_arrives_intact(rng):
    error, calls = KeyError("mine"), iter(range(10**6))

    def failing(params, n, rng):
        if next(calls) == 300:  # inside the core's loop
            raise error
        return normal(params, n, rng)

    estimator = mk.MMDEstimator(simulator(failing))
    with pytest.raises(KeyError) as caught:
        estimator.fit(rng.normal(size=(100, 1)))
    assert caught.value is error
    assert not hasattr(estimator, "params_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"simulate": lambda p, n, rng: np.zeros(n + 1)}, "simulate .* has shape"),
        ({"simulate": lambda p, n, rng: np.zeros((n, 2))}, "simulate .* has shape"),
        ({"simulate": lambda p, n, rng: np.full(n, np.nan)}, "simulate .* has a NaN at"),
        ({"derivative": lambda p, n, rng: np.zeros(n)}, "derivative .* must be a dict"),
        ({"score": lambda p, x: {"loc": x, "scale": x * np.nan}}, "score .* 'scale' has a NaN"),
        ({"fixed": {"loc": "one"}}, "must be a number"),
    ],
)
def test_a_bad_result_names_its_callback(options, message, rng):
    with pytest.raises(ValueError, match=message):
        mk.MMDEstimator(simulator(**options)).fit(rng.normal(size=(100, 1)))
