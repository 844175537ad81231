import pickle

import numpy as np
import pandas as pd
import pytest

import mmdkit as mk
from mmdkit.kernels import Gaussian, Matern, Sum


def test_agrees_with_one_test_at_a_time(simd, rng):
    x, y = rng.normal(size=(100, 6)), rng.normal(0.2, size=(70, 6))
    profile = mk.bandwidth_profile(x, y, [3, 0.5, 20], n_permutations=99, random_state=1)
    kernels = [Gaussian(h) for h in profile.bandwidths]
    each = [mk.mmd_test(x, y, k, n_permutations=99, random_state=1) for k in [*kernels, kernels]]
    np.testing.assert_allclose(profile.mmd2, [mk.mmd2(x, y, k) for k in kernels], atol=1e-14)
    assert [*profile.pvalues, profile.pvalue] == [result.pvalue for result in each]
    assert pickle.loads(pickle.dumps(profile)).kernel == each[-1].kernel


@pytest.mark.parametrize("shift", [0.0, 1.0])
def test_stderr_matches_the_spread_of_estimates(rng, shift):
    profiles = [
        mk.bandwidth_profile(
            rng.normal(size=60),
            rng.normal(shift, size=25),
            [0.05, 1],
            n_permutations=1,
            random_state=0,
        )
        for _ in range(500)
    ]
    stderr = np.median([p.stderr for p in profiles], axis=0)
    np.testing.assert_allclose(stderr, np.std([p.mmd2 for p in profiles], axis=0), rtol=0.15)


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


def test_equal_values():
    profile = mk.bandwidth_profile(np.ones(10), np.ones(10))
    assert not profile.mmd2.any() and not profile.stderr.any() and (profile.pvalues == 1).all()


def test_bad_input():
    x = np.arange(5)
    with pytest.raises(ValueError, match="bandwidths has a value that is not positive at row 1"):
        mk.bandwidth_profile(x, x, [1, 0])
    with pytest.raises(TypeError, match="one bandwidth to vary"):
        mk.bandwidth_profile(x, x, kernel=Sum([Gaussian()]))
    with pytest.raises(ValueError, match="y has too few rows"):
        mk.bandwidth_profile(x, x[:3])
