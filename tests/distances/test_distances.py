import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import integrate, special, stats
from scipy.stats import norm

import mmdkit as mk
from mmdkit import _core
from mmdkit.distances import (
    best_judge,
    dudley,
    kl_divergence,
    mmd,
    ramp,
    total_variation,
    wasserstein1,
)
from mmdkit.kernels import Cauchy, Gaussian, InverseMultiquadric, Laplace, Matern, Sum
from tests.reference import distances as reference

UNIT = Gaussian(1.0)
KERNELS = [UNIT, Laplace(0.5), Matern(2.0), Cauchy(1.0), InverseMultiquadric(0.3)]
KERNELS.append(Sum([Gaussian(0.01), Laplace(30.0)], [1, 2]))


def close(value, rel=1e-4):
    return approx(value, rel=rel, abs=0)


def finite(points, masses=None):
    points = np.asarray(points, dtype=float)
    return points, np.full(len(points), 1 / len(points)) if masses is None else np.asarray(masses)


def test_two_normals():
    p, q = norm(0, 1), norm(1, 1)
    assert total_variation(p, q) == close(2 * norm.cdf(0.5) - 1, 1e-6)
    assert kl_divergence(p, q) == close(0.5, 1e-6)
    assert wasserstein1(p, q) == close(1, 1e-6)
    assert dudley(p, q) == approx(0.3427, abs=1e-4)
    judge = best_judge(p, q, "ramp")
    assert (judge.gap, judge.centre, judge.budget) == approx((0.3427, 0.5, 0.57), abs=5e-3)


@pytest.mark.parametrize("apart", [1e-12, 0.3, 2, 50, 1e12])
def test_point_masses(apart):
    assert total_variation(0, apart) == 1
    assert kl_divergence(0, apart) == np.inf
    assert wasserstein1(0, apart) == apart
    assert dudley(0, apart) == close(2 * apart / (apart + 2), 1e-6)
    assert best_judge(0, apart, "ramp").gap == close(2 * apart / (apart + 2))
    expected = np.sqrt(-2 * np.expm1(-(apart**2) / 2))
    assert mmd(stats.rv_discrete(values=([0], [1])), apart, UNIT) == close(expected)
    assert mmd(0, apart, UNIT) == close(expected)


@pytest.mark.parametrize("law", [3.0, [1, 2, 2], norm(), stats.cauchy(), stats.poisson(3)])
def test_a_law_is_at_distance_zero_from_itself(law):
    for distance in (total_variation, kl_divergence, wasserstein1, dudley):
        assert distance(law, law) == 0
    assert mmd(law, law, UNIT) == approx(0, abs=1e-7)
    for family in ("dudley", "ramp", "lipschitz"):
        assert not best_judge(law, law, family)([0, 2, 5]).any()


@pytest.mark.parametrize(
    ("loc", "sd", "shift", "ratio"),
    [
        (0, 1, 0.01, 1),
        (0, 1, 1e6, 2),
        (0, 1e-12, 1e-12, 3),
        (1e9, 1e-9, 0, 2),
        (0, 1e8, 1e8, 1),
        (0, 1, 0.5, 1e-9),
        (0, 1e-20, 5, 1),
        (2, 1e-6, 1, 1e9),
    ],
)
def test_normals_at_any_scale(loc, sd, shift, ratio):
    p, q, other = norm(loc, sd), norm(loc + shift, sd * ratio), sd * ratio
    kl = np.log(ratio) + (sd**2 + shift**2) / (2 * other**2) - 0.5
    assert kl_divergence(p, q) == close(kl)
    stretch = abs(other - sd)
    moved = stats.foldnorm(shift / stretch, scale=stretch).mean() if stretch else shift
    assert wasserstein1(p, q) == close(moved)
    pooled = sd**2 + other**2
    logs = -np.log1p([2 * sd**2, 2 * other**2, pooled]) / 2 - [0, 0, shift**2 / (2 + 2 * pooled)]
    if pooled > 1e-10 or shift:
        means = np.expm1(logs) if pooled < 1 else np.exp(logs)
        assert mmd(p, q, UNIT) == close(np.sqrt(means @ [1, 1, -2]), 1e-3)
    variation = total_variation(p, q)
    assert variation == close(total_variation(q, p))
    if ratio == 1:
        assert variation == close(special.erf(shift / sd / 8**0.5))
    bounded = dudley(p, q)
    assert best_judge(p, q, "ramp").gap <= bounded * (1 + 1e-4)
    assert bounded <= min(moved, 2 * variation) * (1 + 1e-4)
    if sd + other + shift < 1e-5:
        assert bounded == close(moved)
    if sd > 1e6:
        assert bounded == close(2 * variation, 1e-3)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (stats.cauchy(), stats.cauchy(3), 3),
        (stats.levy(), stats.levy(2), 2),
        (stats.cauchy(), stats.cauchy(0, 2), np.inf),
        (stats.cauchy(), norm(), np.inf),
        (stats.pareto(1.01), 0, 101),
        (
            stats.t(1.5),
            stats.t(1.5, scale=2),
            2 * special.gamma(0.25) / special.gamma(0.75) * (1.5 / np.pi) ** 0.5 / 2,
        ),
        (stats.lognorm(5), 0, np.exp(12.5)),
        (stats.gamma(0.01), 0, 0.01),
        (stats.beta(0.01, 0.01), 0, 0.5),
        (stats.fisk(1.5), 0, stats.fisk(1.5).mean()),
        (stats.truncnorm(-1e9, 1e9), 0, (2 / np.pi) ** 0.5),
        (stats.zipf(2.1), 0, special.zeta(1.1) / special.zeta(2.1)),
        (stats.vonmises(4), stats.vonmises_line(4), 0),
        (stats.poisson(1e8), stats.poisson(1e8 + 50), 50),
        (stats.bernoulli(0.5), stats.uniform(), 0.25),
        ([0.25, 0.75], stats.uniform(), 0.125),
        (stats.Mixture([stats.Normal(), stats.Normal(mu=1e4)], weights=[0.9, 0.1]), norm(), 1e3),
    ],
)
def test_wasserstein(p, q, expected):
    assert wasserstein1(p, q) == close(expected)


NORMAL = stats.Normal()


@pytest.mark.parametrize(
    ("variable", "same"),
    [
        (stats.truncate(NORMAL, -1, 2), stats.truncnorm(-1, 2)),
        (stats.exp(NORMAL), stats.lognorm(1)),
        (stats.abs(NORMAL), stats.halfnorm()),
        (NORMAL**2, stats.chi2(1)),
        (2 * NORMAL + 1, norm(1, 2)),
        (stats.order_statistic(stats.Uniform(a=0, b=1), r=2, n=5), stats.beta(2, 4)),
        (stats.Mixture([stats.exp(NORMAL), stats.exp(NORMAL)]), stats.lognorm(1)),
        *(
            [(stats.Binomial(n=9, p=0.3), stats.binom(9, 0.3))]
            if hasattr(stats, "Binomial")
            else []
        ),
    ],
)
def test_scipy_s_random_variables_are_their_classic_laws(variable, same):
    assert wasserstein1(variable, norm()) == close(wasserstein1(same, norm()))
    assert total_variation(variable, same) == pytest.approx(0, abs=1e-6)


def gamma_kl(a, b):
    return (a - b) * special.digamma(a) - special.gammaln(a) + special.gammaln(b)


def histogram(*counts):
    return stats.rv_histogram((counts, np.linspace(0, 1, len(counts) + 1)), density=False)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (stats.cauchy(), stats.cauchy(3, 2), np.log(18 / 8)),
        (stats.cauchy(), norm(), np.inf),
        (stats.t(2), norm(), np.inf),
        (stats.t(2.02), norm(), np.log(2 * np.pi) / 2 + 101 / 2 - stats.t(2.02).entropy()),
        (stats.laplace(), stats.laplace(5000), 4999),
        (norm(100), stats.expon(), np.inf),
        (stats.uniform(0.1, 0.2), stats.uniform(0, 0.3), np.log(1.5)),
        (stats.uniform(0, 2), stats.uniform(), np.inf),
        (stats.gamma(0.01, 5), stats.gamma(0.5, 5), gamma_kl(0.01, 0.5)),
        (stats.beta(0.1, 0.1), stats.uniform(), -stats.beta(0.1, 0.1).entropy()),
        (stats.uniform(), stats.invgamma(1), np.inf),
        (histogram(0, 1, 0, 3, 0), stats.uniform(), np.log(1.25) / 4 + 0.75 * np.log(3.75)),
        (stats.uniform(), histogram(1, 0, 3), np.inf),
        (stats.uniform(), histogram(1, 3, 0), np.inf),
        (stats.poisson(3), stats.poisson(3000), 3 * np.log(1e-3) + 2997),
        (stats.poisson(1), stats.binom(1000, 0.001), np.inf),
        (stats.binom(2000, 0.001), stats.binom(1500, 0.001), np.inf),
        (stats.beta(5000, 5000), stats.uniform(0.1, 0.8), np.inf),
        (stats.poisson(0), stats.bernoulli(0.5), np.log(2)),
        (stats.poisson(2), stats.poisson(2, loc=-0.5), np.inf),
        (stats.zipf(2), stats.geom(0.5), np.inf),
        (stats.poisson(3), norm(3), np.inf),
        ([0, 0, 1, 1], stats.bernoulli(0.25), np.log(4 / 3) / 2),
        ([0, 1, 2], [0, 2], np.inf),
        (stats.Normal(), stats.Normal(mu=1), 0.5),
    ],
)
def test_kl(p, q, expected):
    assert kl_divergence(p, q) == close(expected)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (stats.cauchy(), stats.cauchy(2), 0.5),
        (stats.uniform(), stats.uniform(0.3), 0.3),
        (stats.expon(), stats.expon(scale=2), 0.25),
        (stats.beta(0.01, 1), stats.beta(0.02, 1), 0.25),
        (histogram(1, 0, 3), stats.uniform(), 0.75 - 1 / 3),
        (stats.poisson(3), norm(3), 1),
        (0, norm(), 1),
        (stats.poisson(2), 0, 1 - np.exp(-2)),
        (stats.bernoulli(0.2, loc=0.1), [0.1] * 5 + [1.1] * 5, 0.3),
        ([0, 1, 2], [1, 2, 3], 1 / 3),
    ],
)
def test_total_variation(p, q, expected):
    assert (total_variation(p, q), total_variation(q, p)) == close((expected, expected))


samples = st.lists(st.integers(-300, 300).map(lambda v: v / 10), min_size=1, max_size=12)


@given(samples, samples, st.sampled_from([0.02, 1, 30]))
def test_samples_against_the_definitions(x, y, scale):
    x, y = scale * np.array(x), scale * np.array(y)
    expected = {
        "dudley": reference.dudley(finite(x), finite(y)),
        "ramp": reference.best_ramp(finite(x), finite(y)),
        "lipschitz": stats.wasserstein_distance(x, y),
    }
    for family, gap in expected.items():
        judge = best_judge(x, y, family)
        assert judge.gap == approx(gap, abs=1e-6)
        assert judge(x).mean() - judge(y).mean() == approx(gap, abs=1e-6)
        assert np.abs(judge.heights).max() <= judge.budget
        assert (np.abs(np.diff(judge.heights)) <= judge.slope * np.diff(judge.knots) + 1e-9).all()
        assert family == "lipschitz" or judge.budget + judge.slope == approx(1)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_mmd_of_discrete_laws(kernel, rng):
    counts, sample = np.arange(60), rng.normal(4, 2, 200)
    poisson = finite(counts, stats.poisson.pmf(counts, 4))
    expected = reference.mmd(poisson, finite(sample), kernel)
    assert mmd(stats.poisson(4), sample, kernel) == close(expected, 3e-4)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_mmd_of_heavy_tails(scale):
    def mean_kernel(shift):  # the difference of two Cauchy variables is Cauchy
        return (1 + 2 * scale) / ((1 + 2 * scale) ** 2 + shift**2)

    found = mmd(stats.cauchy(0, scale), stats.cauchy(scale, scale), Cauchy(1.0))
    assert found == close(np.sqrt(2 * mean_kernel(0) - 2 * mean_kernel(scale)), 3e-4)


def test_mmd_of_a_sample_and_a_density(rng):
    x = rng.normal(size=2000)
    cross = np.mean(np.exp(-(x**2) / 4)) / 2**0.5
    assert mmd(x, norm(), UNIT) == close(np.sqrt(UNIT(x).mean() - 2 * cross + 3**-0.5), 1e-3)


def test_median_bandwidth_follows_the_laws():
    small, large = (mmd(norm(0, sd), norm(sd, sd), Gaussian()) for sd in (1, 1e5))
    assert small == close(large, 1e-2)


@pytest.mark.parametrize("width", [0.1, 10, 1e6])
def test_dudley_of_a_point_and_a_density(width):
    # The best judge is a spike at the point. With half height r it earns this.
    r = np.geomspace(1e-4, width / 4, 100_000)
    expected = np.max((2 * r - 4 * r**2 / width) / (1 + r))
    assert dudley(0, stats.uniform(-width / 2, width)) == close(expected)


def test_dudley_of_a_lattice_and_a_density():
    counts, levels = np.arange(16), (np.arange(500) + 0.5) / 500
    poisson = finite(counts, stats.poisson.pmf(counts, 2))
    expected = reference.dudley(poisson, finite(norm.ppf(levels, 2, 1.5)))
    assert dudley(stats.poisson(2), norm(2, 1.5)) == approx(expected, abs=5e-4)


@pytest.mark.parametrize("family", ["dudley", "ramp", "lipschitz"])
def test_a_judge_earns_its_gap_on_densities(family):
    p, q = stats.t(3), norm(0.5, 2)
    judge, grid = best_judge(p, q, family), np.sinh(np.linspace(-9, 9, 100_001))
    earned = integrate.trapezoid(judge(grid) * (p.pdf(grid) - q.pdf(grid)), grid)
    assert judge.gap == close(earned)
    assert pickle.loads(pickle.dumps(judge))(0.3) == judge(0.3)


def test_own_ramp():
    p, q = norm(), stats.cauchy(1)

    def earned(x):
        return np.clip(0.7 * (x - 2), -0.3, 0.3) * (p.pdf(x) - q.pdf(x))

    expected = sum(integrate.quad(earned, *ends)[0] for ends in [(-np.inf, 2), (2, np.inf)])
    assert ramp(p, q, 2, 0.3, direction="rising").gap == close(expected)
    best = ramp(p, q, 2, 0.3)
    assert best.gap == close(-expected)
    assert best([-9, 2.1, 9]) == approx([0.3, -0.07, -0.3])
    assert ramp(p, q, 1e300, 0.5).gap == 0


@pytest.mark.parametrize("distance", [total_variation, kl_divergence])
def test_raw_samples_are_refused(distance, rng):
    x, y = rng.normal(size=(2, 50))
    for pair in [(x, y), (norm(), x), ([1, 2, 3], norm()), (np.round(1e5 * x), np.round(1e5 * y))]:
        with pytest.raises(ValueError, match="no meaning for a raw sample"):
            distance(*pair)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dudley([0, np.nan], 1), "p has a NaN at row 1"),
        (lambda: dudley(-1e308, 1e308), "rescale both laws"),
        (lambda: dudley(0, []), "q has too few rows"),
        (lambda: dudley(np.eye(2), 1), "one value a row"),
        (lambda: dudley(norm(0, 0), 1), "write it as a number"),
        (lambda: dudley(norm([0, 1]), 1), "arrays for parameters"),
        (lambda: dudley(stats.gamma, 1), "lacks its parameters"),
        (lambda: dudley(stats.multivariate_normal([0, 0]), 1), "law on the line"),
        (lambda: dudley(stats.geom(1e-8), 1), "use a continuous law"),
        (lambda: kl_divergence(norm(5000), stats.hypsecant()), "underflows"),
        (lambda: mmd(norm(), 1, 2.0), "kernel must be a kernel"),
        (lambda: best_judge(0, 1, "best"), "family must be one of"),
        (lambda: ramp(0, 1, 0, 1), "budget must lie"),
        (lambda: _core.distances.best_rises([1, 1], [0.5], 1), "one gap for each cell"),
        (lambda: _core.distances.shift_energies([1], [1], [1], [np.nan]), "positive"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_unit_witness_earns_the_distance(rng):
    x, y = rng.normal(size=80), rng.normal(1, 2, 50)
    w = mk.witness(x, y, UNIT, normalize=True)
    assert w(x).mean() - w(y).mean() == approx(mmd(x, y, UNIT))
