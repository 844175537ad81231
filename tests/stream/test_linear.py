import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mmdkit as mk
from mmdkit._stream import shuffled
from mmdkit._stream.selection import SELECTIONS
from mmdkit.kernels import Gaussian, Sum
from tests.reference.stream import block_h

X, Y = np.random.default_rng(2).normal(size=(2, 3000, 2)) * [[[1, 1]], [[1.5, 1]]]
KERNELS = [Gaussian(0.3), Gaussian(1.0), Gaussian(1.9), Gaussian(1.0, columns=0), Gaussian(20.0)]


def chunks(rows, count=7):
    return iter(np.array_split(rows, count))


@pytest.fixture
def small_slabs(monkeypatch):
    monkeypatch.setattr(shuffled, "_SLAB_VALUES", 1000)


@pytest.mark.parametrize("selection", SELECTIONS)
def test_one_half_selects_and_the_other_is_tested(selection):
    result = mk.linear_mmd_test(chunks(X), chunks(Y, 4), KERNELS, selection=selection)
    h = np.array([block_h(kernel, X[:1500], Y[:1500]) for kernel in KERNELS])
    eta, q, only = h.mean(axis=1), np.cov(h), np.eye(len(KERNELS))
    if selection == "opt":
        best = optimize.minimize(
            lambda beta: -(beta @ eta) / np.sqrt(beta @ q @ beta), np.ones(5), bounds=[(0, 9)] * 5
        )
        power = result.weights @ eta / np.sqrt(result.weights @ q @ result.weights)
        assert power == pytest.approx(-best.fun, rel=0.01)
    else:
        expected = {
            "ratio": only[(eta / h.std(axis=1)).argmax()],
            "l2": eta.clip(0) / eta.clip(0).sum(),
            "max_mmd": only[eta.argmax()],
            "median": only[2],
        }
        np.testing.assert_allclose(result.weights, expected[selection], atol=1e-12)
    tested = block_h(result.kernel, X[1500:], Y[1500:])
    assert (result.statistic, result.stderr) == pytest.approx((tested.mean(), stats.sem(tested)))
    assert result.n_rows == 1500


@pytest.mark.parametrize("block_size", [2, 10])
def test_arrays_are_tested_as_their_shuffled_rows_would_be(block_size):
    seeds = np.random.default_rng(5).integers(2**63, size=2).tolist()
    x, y = shuffled.ShuffledArrays(X, Y[:2500], seeds, 1).head(2500)
    found = mk.linear_mmd_test(X, Y[:2500], block_size=block_size, random_state=5)
    expected = mk.linear_mmd_test(chunks(x), chunks(y), block_size=block_size)
    assert found.kernels == expected.kernels
    assert (found.statistic, found.pvalue) == pytest.approx((expected.statistic, expected.pvalue))


def test_a_single_kernel_tests_every_row(small_slabs):
    result = mk.linear_mmd_test(chunks(X), chunks(Y), Gaussian(1.0), block_size=6)
    assert result.statistic == pytest.approx(block_h(Gaussian(1.0), X, Y, 6).mean())
    assert (result.n_rows, result.weights.tolist()) == (3000, [1.0])


def test_chunk_sizes_change_nothing(small_slabs):
    def reusing_a_buffer(rows):
        buffer = np.empty((50, 2))
        for chunk in np.split(rows, 60):
            buffer[:] = chunk
            yield buffer

    whole = mk.linear_mmd_test([X], [Y])
    cut = mk.linear_mmd_test(reusing_a_buffer(X), [Y[:1], Y[:0], *np.array_split(Y[1:], 9)])
    assert (cut.statistic, cut.pvalue) == (whole.statistic, whole.pvalue)


@pytest.mark.parametrize("block_size", [2, 20])
def test_sorted_arrays_hold_their_level(block_size):
    rng = np.random.default_rng(3)
    pvalues = [
        mk.linear_mmd_test(
            *np.sort(rng.normal(size=(2, 800))), block_size=block_size, random_state=rng
        ).pvalue
        for _ in range(200)
    ]
    assert 2 <= np.sum(np.array(pvalues) <= 0.05) <= 19


def test_sorted_chunks_give_a_reason():
    # Neither half shows the order on its own.
    classes = np.repeat([0.0, 3.0], 1500)
    result = mk.linear_mmd_test(chunks(X[:, 1] + classes), Y[:, 1] + classes, random_state=0)
    assert np.isnan(result.pvalue)
    assert "each row of x depends" in result.reason


def test_weights_name_the_columns_that_differ(rng):
    x, y = (pd.DataFrame(rows, columns=list("abcde")) for rows in rng.normal(size=(2, 8000, 5)))
    y["d"] += 0.7
    for first in (x, (x[at : at + 999] for at in range(0, 8000, 999))):
        result = mk.linear_mmd_test(first, y[list("edcba")], "columns", random_state=0)
        assert result.labels == tuple("abcde")
        assert result.weights[3] > 0.7
        assert result.pvalue < 1e-6


def test_hundreds_of_columns(rng):
    x, y = rng.normal(size=(2, 1000, 600))
    y[:, 599] += 3
    result = mk.linear_mmd_test(
        x, y, [Gaussian(2.0, columns=j) for j in range(600)], random_state=0
    )
    assert result.weights.argmax() == 599
    assert result.pvalue < 1e-6


def test_labels_are_distinct():
    kernels = [Gaussian(1.0, columns=0), Gaussian(2.0, columns=0), *[Sum(KERNELS)] * 2, KERNELS[0]]
    assert mk.linear_mmd_test(X, Y, kernels).labels == (
        "column 0: Gaussian(1)",
        "column 0: Gaussian(2)",
        "Sum [2]",
        "Sum [3]",
        "Gaussian(0.3)",
    )


@pytest.mark.parametrize("scale", [1e-200, [1e-4, 1e4], 1e200])
def test_default_kernels_follow_the_units_of_each_column(scale):
    y = Y * [2, 1]
    assert mk.linear_mmd_test(X * scale, y * scale, block_size=10, random_state=0).pvalue < 1e-9


def test_equal_values_give_no_evidence():
    for selection in SELECTIONS:
        result = mk.linear_mmd_test(np.ones((99, 2)), np.ones((50, 2)), selection=selection)
        assert (result.statistic, result.pvalue) == (0, 1)


def test_every_layout_gives_the_same_result(small_slabs, tmp_path):
    x, y = np.round(X * 16), np.round(Y * 16)
    expected = mk.linear_mmd_test(x, y, random_state=0)
    np.save(tmp_path / "y.npy", y.astype(np.float32))
    on_disk = np.load(tmp_path / "y.npy", mmap_mode="r")
    fields = np.rec.fromarrays(y.T[::-1], names="b,a")
    for same in (on_disk, y.astype(">f8"), y.astype(int), np.asfortranarray(y), y.tolist(), fields):
        found = mk.linear_mmd_test(pd.DataFrame(x, columns=["a", "b"]), same, random_state=0)
        assert found.pvalue == expected.pvalue
    assert pickle.loads(pickle.dumps(expected)).kernel == expected.kernel


def test_a_memmap_is_not_loaded_whole(tmp_path):
    rows = np.memmap(tmp_path / "rows", np.uint8, "w+", shape=(200_000, 50))
    tracemalloc.start()
    mk.linear_mmd_test(rows, rows, Gaussian(1.0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.size * 8 / 4


def test_bad_rows_are_named_even_if_they_have_no_partner(small_slabs):
    y = Y.copy()
    y[2900, 1] = np.inf
    for first, second in [(X[:100], y), (chunks(X), chunks(y))]:
        with pytest.raises(ValueError, match="y has an infinite value at row 2900, column 1"):
            mk.linear_mmd_test(first, second)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X[:7], {}, "x has too few rows"),
        (X, {"block_size": 200}, "needs at least 3200"),
        ([X[:3], X[:2]], {}, "too few rows"),
        (iter([]), {}, "too few rows"),
        (list(X.T), {}, "rows or chunks"),
        (X[:, 0], {}, "y has 2 columns but x has 1"),
        (X, {"selection": "best"}, "selection must be one of"),
        (X, {"kernels": "rows"}, "columns"),
        (X, {"kernels": []}, "from 1 to 2,048"),
        (X, {"block_size": 1}, "block_size must be at least 2"),
    ],
)
def test_bad_arguments(x, options, message):
    with pytest.raises(ValueError, match=message):
        mk.linear_mmd_test(x, Y, **options)


def test_sparse_columns_do_not_attract_the_weights(rng):
    for _ in range(5):
        x, y = np.dstack([rng.normal(size=(2, 20_000)), rng.random((2, 20_000, 12)) < 0.01])
        y[:, 0] += 0.4
        result = mk.linear_mmd_test(x, y, "columns", random_state=rng)
        assert result.weights.argmax() == 0 and result.weights.sum() == pytest.approx(1)
