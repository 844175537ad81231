import astropy.units as u
import numpy as np
import pandas as pd
import pytest

from mmdkit._input import indicators, read_error_bars, read_mixed, read_table, with_response

X = np.arange(6.0).reshape(3, 2)
COVARIANCE = pd.DataFrame([[1.0, 0.5], [0.5, 4.0]], index=["a", "b"], columns=["a", "b"])


def named(names):
    return read_table("X", pd.DataFrame(X, columns=names))


@pytest.mark.parametrize(
    ("err", "expected"),
    [
        (2, [[2, 2]]),
        (0, [[0, 0]]),
        ([1, 2, 3], [[1, 1], [2, 2], [3, 3]]),
        ([[1, 2]], [[1, 2]]),
        (X, X),
    ],
)
def test_shapes(err, expected):
    np.testing.assert_array_equal(read_error_bars(read_table("X", X), err).sds, expected)


@pytest.mark.parametrize(
    ("err", "err_cov", "message"),
    [
        ([1, 2], None, r"use shape \(1, d\)"),
        (np.ones((3, 3)), None, "err has shape"),
        ([1, -1, 1], None, "err has a negative value at row 1"),
        (1, np.eye(2), "both given"),
        (None, np.eye(3), "err_cov has shape"),
        (None, [np.eye(2), [[1, 0.5], [0, 1]], np.eye(2)], "asymmetric matrix at row 1"),
        (None, [[1e-12, 2], [2, 1e12]], "not positive semi-definite"),
        (None, -np.eye(2), "negative variance"),
    ],
)
def test_refusals(err, err_cov, message):
    with pytest.raises(ValueError, match=message):
        read_error_bars(read_table("X", X), err, err_cov)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["a", "b"], ["a_err", "b_err"]),
        (["a", "b"], ["sigma_a", "sigma_b"]),
        (["mag_g", "mag_r"], ["magerr_g", "magerr_r"]),
        (["Vmag", "Bmag"], ["e_vmag", "e_bmag"]),
        (["mass", "radius"], ["mass_err", "e_radius"]),
    ],
)
def test_error_columns_named_after_the_sample_s_must_be_in_its_order(names, labels):
    err = pd.DataFrame(X, columns=labels)
    np.testing.assert_array_equal(read_error_bars(named(names), err).sds, X)
    with pytest.raises(ValueError, match="in another order"):
        read_error_bars(named(names), err[labels[::-1]])


@pytest.mark.parametrize("rows", [["a", "b"], ["b", "a"]])
@pytest.mark.parametrize("columns", [["a", "b"], ["b", "a"]])
def test_a_labelled_covariance_is_aligned(rows, columns):
    bars = read_error_bars(named(["a", "b"]), None, COVARIANCE.loc[rows, columns])
    np.testing.assert_array_equal(bars.covariances[0], COVARIANCE)


def test_a_partly_labelled_covariance_must_be_in_order():
    with pytest.raises(ValueError, match="in another order"):
        read_error_bars(named(["b", "c"]), None, COVARIANCE)


@pytest.mark.parametrize("d", [2, 3, 7])
def test_covariances_are_judged_by_their_least_eigenvalue(d, rng):
    roots = rng.normal(size=(20_000, d, d - 1)) * 10.0 ** rng.integers(-6, 6, (20_000, d, 1))
    roots[::3, 0] = 0  # an exact column
    singular = (roots @ roots.transpose(0, 2, 1)).astype(np.float32).astype(float)
    singular[5, 0, 1] *= 1 + 1e-9
    sample = read_table("X", np.zeros((20_000, d)))
    found = read_error_bars(sample, None, singular).values
    np.testing.assert_array_equal(found, (singular + singular.transpose(0, 2, 1)) / 2)
    singular[[11, 19_999]] = np.eye(d) - 1.001 / d
    with pytest.raises(ValueError, match="semi-definite at row 11 and in 1 later row;"):
        read_error_bars(sample, None, singular)


def test_units():
    read_error_bars(read_table("X", X * u.m), None, np.eye(2) * u.m**2)
    read_error_bars(read_table("X", X * u.ABmag), 0.1 * u.mag)
    with pytest.raises(ValueError, match="err_cov is in units of 'm'"):
        read_error_bars(read_table("X", X * u.m), None, np.eye(2) * u.m)
    with pytest.raises(ValueError, match="err is in units of 'cm'"):
        read_error_bars(read_table("X", X * u.m), 1 * u.cm)


MIXED = pd.DataFrame({"site": ["a", "b", "c"], "u": X[:, 0], "ill": [True] * 3, "v": X[:, 1]})
DESIGN = indicators(read_mixed("X", MIXED), drop_first=True)  # site[b], site[c], u, ill, v


@pytest.mark.parametrize(
    ("err", "u_and_v"),
    [
        (2, [[2, 2]]),
        ([1, 2, 3], [[1, 1], [2, 2], [3, 3]]),
        (X, X),
        ([[0, 1, 0, 2]], [[1, 2]]),
        (MIXED[["v", "u"]], X),
        (MIXED.assign(site=0, ill=0).iloc[:, ::-1], X),
    ],
)
def test_error_bars_never_land_on_indicators(err, u_and_v):
    sds = read_error_bars(DESIGN, err).sds
    np.testing.assert_array_equal(sds[:, [2, 4]], u_and_v)
    assert not sds[:, [0, 1, 3]].any()


def test_covariances_never_land_on_indicators():
    both = with_response(DESIGN, read_table("y", [1, 2, 3]))
    numeric, given, expected = np.eye(3) + 0.5, np.zeros((5, 5)), np.zeros((6, 6))
    given[np.ix_([1, 3, 4], [1, 3, 4])] = expected[np.ix_([2, 4, 5], [2, 4, 5])] = numeric
    for err_cov in (numeric, given):
        np.testing.assert_array_equal(read_error_bars(both, None, err_cov).values[0], expected)
    with pytest.raises(ValueError, match="err_cov has an error for the categorical column 'site'"):
        read_error_bars(both, None, np.eye(5))
    with pytest.raises(ValueError, match="err has an error for the categorical column 'ill'"):
        read_error_bars(DESIGN, [[0, 1, 1, 1]])


def test_the_error_bars_of_one_named_column_do_not_spread_to_the_others():
    with pytest.raises(ValueError, match="err has only the column 'a'"):
        read_error_bars(named(["a", "b"]), pd.DataFrame({"a": [1, 2, 3]}))
