import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mmdkit as mk
from mmdkit.kernels import Gaussian, Mapped, Matern, Sum
from tests.reference import gram as reference


def test_agrees_with_one_test_at_a_time(simd, rng):
    x, y = rng.normal(size=(100, 6)), rng.normal(0.2, size=(70, 6))
    profile = mk.bandwidth_profile(x, y, [3, 0.5, 20], n_permutations=99, random_state=1)
    kernels = [Gaussian(h) for h in profile.bandwidths]
    each = [mk.mmd_test(x, y, k, n_permutations=99, random_state=1) for k in [*kernels, kernels]]
    np.testing.assert_allclose(profile.mmd2, [mk.mmd2(x, y, k) for k in kernels], atol=1e-14)
    assert [*profile.pvalues, profile.pvalue] == [result.pvalue for result in each]
    assert pickle.loads(pickle.dumps(profile)).kernel == each[-1].kernel


@pytest.mark.parametrize("shift", [0.0, 1.0])
def test_stderr_matches_the_true_standard_deviation(rng, shift):
    n, m, bandwidths = 60, 25, [0.05, 1]
    levels = stats.norm.ppf((np.arange(800) + 0.5) / 800)
    expected = [reference.mmd2_sd(Gaussian(h), levels, levels + shift, n, m) for h in bandwidths]
    samples = ((rng.normal(size=n), rng.normal(shift, size=m)) for _ in range(200))
    stderr = [mk.bandwidth_profile(x, y, bandwidths, n_permutations=1).stderr for x, y in samples]
    np.testing.assert_allclose(np.median(stderr, axis=0), expected, rtol=0.1)


def test_family_and_columns(rng):
    x, y = (
        pd.DataFrame(rng.normal(size=(30, 3)) * [1e6, 1, 10], columns=list("abc")) for _ in "xy"
    )
    profile = mk.bandwidth_profile(x, y, kernel=Matern([1, 10], 2.5, columns=["b", "c"]))
    h = profile.bandwidths
    assert h[0] < 0.3 and 4 < h[-1] < 20
    assert profile.mmd2[7] == pytest.approx(
        mk.mmd2(x, y, Matern([h[7], 10 * h[7]], 2.5, columns=[1, 2]))
    )


def test_bandwidths_multiply_those_of_a_combined_kernel(rng):
    def combined(h):
        return Sum([Mapped(Gaussian(100 * h), [[1, 1]]), Matern(3 * h)], [2, 1])

    x, y = rng.normal(size=(2, 30, 2))
    profile = mk.bandwidth_profile(x, y, kernel=combined(1))
    assert 0.05 < profile.bandwidths[-1] < 0.2
    np.testing.assert_allclose(
        profile.mmd2, [mk.mmd2(x, y, combined(h)) for h in profile.bandwidths], atol=1e-14
    )


def test_equal_values():
    profile = mk.bandwidth_profile(np.ones(10), np.ones(10))
    assert not profile.mmd2.any() and not profile.stderr.any() and (profile.pvalues == 1).all()


def test_bad_input():
    x = np.arange(5)
    with pytest.raises(ValueError, match="bandwidths has a value that is not positive at row 1"):
        mk.bandwidth_profile(x, x, [1, 0])
    with pytest.raises(ValueError, match="y has too few rows"):
        mk.bandwidth_profile(x, x[:3])
