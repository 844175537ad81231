import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

import mmdkit as mk
from mmdkit._input import ErrorBars
from mmdkit.noise._measurement import read_noise

N = 40_001
LAWS = {
    "gaussian": ("gaussian", stats.norm()),
    "laplace": ("laplace", stats.laplace(scale=0.5**0.5)),
    "uniform": ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
    "t": (mk.noise.StudentT(5), stats.t(5, scale=0.6**0.5)),
    "scipy": (stats.skewnorm(4), stats.skewnorm(4)),
    "empirical": (mk.noise.Empirical(np.linspace(1, 2, 5000)), stats.uniform(1, 1)),
    "callback": (lambda rng, shape: rng.exponential(size=shape), stats.expon()),
}


def draw(law, bars, seed=0):
    noise = read_noise(law, ErrorBars(np.asarray(bars, float)), np.shape(bars)[1], "err")
    return noise.draw(np.arange(N), np.random.default_rng(seed))


@pytest.mark.parametrize("name", LAWS)
def test_draws_follow_the_law_times_each_rows_error_bar(name, simd, rng):
    law, expected = LAWS[name]
    sds = rng.uniform(0.1, 3, (N, 2))
    standard = draw(law, sds) / sds
    assert stats.kstest(standard.ravel(), expected.cdf).pvalue > 1e-3
    for a, b in [standard.T, (standard[:-32, 0], standard[32:, 0])]:
        assert abs(stats.spearmanr(abs(a), abs(b)).statistic) < 0.02


@pytest.mark.parametrize("name", ["gaussian", "laplace", "uniform", "t"])
def test_correlated_errors_have_their_covariance(name):
    covariance = np.array([[1.0, 0.6], [0.6, 2.0]])
    assert np.cov(draw(LAWS[name][0], covariance[None]).T) == pytest.approx(covariance, rel=0.06)


@pytest.mark.parametrize("name", ["laplace", "t"])
def test_correlated_heavy_tails_are_elliptical(name):
    law, expected = LAWS[name]
    assert stats.kstest(draw(law, np.eye(2)[None]) @ [0.6, 0.8], expected.cdf).pvalue > 1e-3


def test_one_law_for_each_column():
    errors = draw(["uniform", "gaussian"], [[1, 1]])
    assert abs(errors[:, 0]).max() < 3**0.5 < 3 < abs(errors[:, 1]).max()


def test_same_bits_on_any_thread_count():
    with threadpool_limits(1):
        one = draw("laplace", [[1, 2]])
    with threadpool_limits(3):
        assert np.array_equal(draw("laplace", [[1, 2]]), one)


@pytest.mark.parametrize(
    "callback", [lambda rng, shape: np.zeros(3), lambda rng, shape: np.full(shape, np.nan)]
)
def test_a_faulty_callback_is_named(callback):
    with pytest.raises(ValueError, match="noise callback"):
        draw(callback, [[1]])
