import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mmdkit as mk
from mmdkit._input import read_two_samples
from mmdkit._two_sample.equalize import equalize_noise, read_errors

LAWS = [
    ("gaussian", stats.norm()),
    ("laplace", stats.laplace(scale=0.5**0.5)),
    (mk.noise.StudentT(3), stats.t(3, scale=3**-0.5)),
    (stats.expon(), stats.expon()),
]


def equalized(rng, latent, sds, noise, law):
    x, y = (
        t + s * law.rvs(size=t.shape, random_state=rng) for t, s in zip(latent, sds, strict=True)
    )
    tables = read_two_samples(x, y)
    return equalize_noise(
        [t.values for t in tables], read_errors(*tables, *sds, noise), "auto", rng, can_blur=True
    )[:2]


@pytest.mark.parametrize(("noise", "law"), LAWS)
def test_unequal_noise_ends_up_equal(rng, noise, law):
    latent = [np.sort(rng.normal(0, 0.3, (n, 2)), axis=0) for n in (20_000, 7000)]
    sds = [rng.uniform(0, 1, (20_000, 2)) * [1, 3], rng.choice([0.2, 2], (7000, 2))]
    (x, y), _ = equalized(rng, latent, sds, noise, law)
    for view in (lambda v: v[:, 0], lambda v: v[:, 1], lambda v: np.abs(v).sum(axis=1)):
        assert stats.ks_2samp(view(x), view(y)).pvalue > 0.005


@pytest.mark.parametrize(("noise", "law"), LAWS[:2])
@pytest.mark.parametrize("trend", [lambda t: 0.6 * np.exp(-0.6 * t), lambda t: 0.1 + 0.5 * abs(t)])
def test_error_bars_that_follow_the_value(rng, noise, law, trend):
    latent = rng.normal(size=(2, 20_000))
    (x, y), method = equalized(rng, latent, [trend(latent[0]), 0.3], noise, law)
    assert method == "common" and stats.ks_2samp(x[:, 0], y[:, 0]).pvalue > 0.005


def test_a_trend_in_one_of_many_columns_is_found(rng):
    latent, sds = rng.normal(size=(2, 300, 10)), rng.uniform(0.1, 1, (300, 10))
    sds[:, 4] = 0.6 * np.exp(-0.6 * latent[0, :, 4])
    assert equalized(rng, latent, [sds, 0.3], *LAWS[0])[1] == "common"


def test_a_trend_under_other_noise_is_refused(rng):
    x, y = rng.normal(size=(2, 200))
    with pytest.raises(ValueError, match="depends on the value"):
        mk.mmd_test(x, y, x_err=0.1 * np.exp(x), noise="uniform", random_state=0)
    forced = mk.mmd_test(x, y, x_err=0.1 * np.exp(x), noise="uniform", equalize="matched")
    assert forced.equalize == "matched"


@pytest.mark.parametrize("noise", ["gaussian", "uniform"])
def test_equal_noise_needs_nothing_added(rng, noise):
    x, y = rng.normal(size=(2, 50))
    noisy = mk.mmd_test(x, y, x_err=0.5, y_err=np.full(50, 0.5), noise=noise, random_state=0)
    plain = mk.mmd_test(x, y, random_state=0)
    assert (noisy.statistic, noisy.pvalue, plain.equalize) == (plain.statistic, plain.pvalue, None)


@pytest.mark.parametrize("equalize", ["matched", "common"])
def test_tells_noise_from_a_latent_difference(rng, equalize):
    x, y = rng.normal(0, [[1.01**0.5], [5**0.5]], (2, 300))
    options = {"x_err": 0.1, "y_err": np.full(300, 2.0), "equalize": equalize, "random_state": 0}
    options["y_err"][0] = 1e6
    assert mk.mmd_test(x, y, random_state=0).pvalue == 0.001
    assert mk.mmd_test(x, y, **options).pvalue > 0.05
    assert mk.mmd_test(x, y + 1.5, **options).pvalue == 0.001


@pytest.mark.parametrize("trend", [lambda t: np.exp(0.5 * t), lambda t: 2 * np.exp(-0.3 * t)])
def test_a_trend_is_seldom_missed_in_a_small_sample(rng, trend):
    latents = rng.normal(size=(40, 2, 50))
    methods = [equalized(rng, t, [trend(t[0]), 0.0], *LAWS[0])[1] for t in latents]
    assert methods.count("common") >= 32


@pytest.mark.parametrize("method", ["exact", "landmarks"])
@pytest.mark.parametrize("kernel", [None, mk.kernels.Gaussian(0.3)])
def test_a_trend_that_the_checks_miss_is_no_difference(monkeypatch, rng, kernel, method):
    monkeypatch.setattr("mmdkit._two_sample.equalize._LEVEL_TO_TOP_UP", 0)
    x, y = rng.normal(size=(2, 500))
    err = 0.2 + np.abs(x)
    x += err * rng.normal(size=500)
    options = {"x_err": err, "method": method, "n_permutations": 99, "random_state": 0}
    assert mk.mmd_test(x, y, kernel, equalize="matched", **options).pvalue <= 0.02
    found = mk.mmd_test(x, y, kernel, **options)
    assert found.equalize == "matched" and found.pvalue > 0.05


def test_wild_error_bars_do_not_blind_the_kernels(rng):
    err = np.where(rng.random(200) < 0.2, 1e4, 0.1)
    x, y = rng.normal(0, np.hypot(1, err)), rng.normal(1, size=200)
    found = mk.mmd_test(x, y, x_err=err, n_permutations=99, random_state=0)
    assert found.pvalue == 0.01 and found.kernel.bandwidth < 5


def test_error_bars_that_follow_a_category(rng):
    x, y = (
        pd.DataFrame({"site": rng.choice(["a", "b"], 400), "v": rng.normal(size=400)}) for _ in "xy"
    )
    err = np.where(x.site == "a", 0.1, 3.0)
    x["v"] += err * rng.normal(size=400)
    found = mk.mmd_test(x, y, x_err=err, n_permutations=99, random_state=0)
    assert found.equalize == "common" and found.pvalue > 0.05
