"""Symmetry, invariance, chunking and merging, across the routines that share the Gram tiles."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group

import mmdkit as mk

KERNELS = [getattr(mk.kernels, name) for name in ("Gaussian", "Laplace", "Matern", "Cauchy")]


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, m = draw(st.integers(4, 300)), draw(st.integers(4, 300))
    d = draw(st.sampled_from([1, 2, 7, 33, 130]))
    kernel = draw(st.sampled_from(KERNELS))(np.sqrt(d) * draw(st.floats(0.3, 3)))
    return rng.normal(size=(n, d)), rng.normal(0.3, size=(m, d)), kernel, rng


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


@given(problems())
def test_swapping_the_samples(simd, problem):
    x, y, kernel, _ = problem
    close(kernel(x, y), kernel(y, x).T)
    close(mk.witness(x, y, kernel)(x), -mk.witness(y, x, kernel)(x))
    close(mk.mmd_test(x, y, kernel, n_permutations=19).mmd2, mk.mmd2(y, x, kernel))


@given(problems())
def test_rigid_motions_and_row_order(simd, problem):
    x, y, kernel, rng = problem
    turn = ortho_group.rvs(x.shape[1], random_state=rng) if x.shape[1] > 1 else -np.eye(1)
    a, b = (rng.permutation(rows) @ turn + 7 for rows in (x, y))
    close(mk.mmd2(a, b, kernel), mk.mmd2(x, y, kernel))


@given(problems(), st.integers(1, 3))
def test_the_witness_of_chunks_merges_to_that_of_the_whole(simd, problem, cut):
    x, y, kernel, _ = problem
    whole = mk.witness(x, y, kernel)
    parts = [len(part) * mk.witness(part, y, kernel)(y) for part in (x[:cut], x[cut:])]
    close(sum(parts) / len(x), np.concatenate([whole(y[:cut]), whole(y[cut:])]))


@given(st.integers(0, 2**32), st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_a_fit_follows_the_units_and_not_the_row_order(seed, scale, shift):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(100, 1))
    first, second = (
        mk.MMDEstimator(mk.models.Gaussian(), contamination=0).fit(rows).params_
        for rows in (x, rng.permutation(x) * scale + shift)
    )
    found = [(second["loc"] - shift) / scale, second["scale"] / scale]
    np.testing.assert_allclose(found, [first["loc"], first["scale"]], atol=1e-3)
