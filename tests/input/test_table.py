import decimal

import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from astropy.io import fits
from astropy.table import QTable, Table
from astropy.utils.masked import Masked

from mmdkit._input import check_same_units, read_table, read_two_samples, unit_names

VALUES = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
COLUMNS = {"a": VALUES[:, 0], "b": VALUES[:, 1]}


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(COLUMNS).astype({"a": "Int8", "b": "category"}),
        pl.DataFrame(COLUMNS).cast({"a": pl.UInt8, "b": pl.Decimal(5, 1)}),
        Table(COLUMNS),
        Table(COLUMNS).as_array(),
        QTable(COLUMNS, units={"a": u.m}),
    ],
)
def test_named_columns(data):
    table = read_table("x", data)
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.columns == ("a", "b")


def test_a_fits_file(tmp_path):
    Table(COLUMNS).write(path := tmp_path / "table.fits")
    with fits.open(path) as hdus:
        np.testing.assert_array_equal(read_table("x", hdus[1].data).values, VALUES)
        np.testing.assert_array_equal(read_table("x", hdus[1].data["b"]).values, VALUES[:, 1:])


@pytest.mark.parametrize(
    "data", [list(VALUES), list(VALUES * u.m), [[decimal.Decimal(1), 2], (3, 4.0), [5, 6]]]
)
def test_lists_of_rows(data):
    np.testing.assert_array_equal(read_table("x", data).values, VALUES)


def test_clean_arrays_are_not_copied():
    assert np.shares_memory(read_table("x", VALUES).values, VALUES)


def test_a_series_label_is_not_taken_for_a_unit_or_columns():
    table = read_table("x", pd.Series([1.0, 2.0, 3.0], index=["unit", "units", "columns"]))
    assert table.units is None and table.columns is None


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "x is None"),
        (3.0, r"x has shape \(\)"),
        (np.zeros((2, 2, 2)), "x has shape"),
        (np.zeros((3, 0)), "0 feature"),
        ([[1, 2], [3]], "x is not a rectangular array"),
        ([1j, 2], "x must be real"),
        (["1", "2"], "x has text at row 0"),
        (np.array(["1", "2", "--"]), "x has text at row 2"),
        (np.array(["2020-01-01"], "M8[D]"), "x has dates"),
        (pd.Series([True, None], dtype="boolean"), "x has a .*NaN.* at row 1"),
        (pl.Series([True, None]), "x has a .*NaN.* at row 1"),
        ([1.0, np.ma.masked], "x has a masked value at row 1"),
        (list(Masked(VALUES, mask=VALUES == 4)), "x has a masked value at row 1"),
        ([[1, 2] * u.m, [1, 2] * u.km], "x is in units of 'km' at row 1"),
        ([pd.Series({"a": 1, "b": 2}), pd.Series({"b": 2, "a": 1})], "other labels at row 1"),
        (Table({"a": VALUES}), "x has a column that holds arrays"),
        (scipy.sparse.eye(3), "x is sparse"),
        (COLUMNS, "x holds something that is not a real number"),
        (iter([1.0]), "x holds something that is not a real number"),
    ],
)
def test_refusals(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_table("x", data)


def test_units_follow_their_columns():
    x = QTable(COLUMNS, units={"a": u.m, "b": u.s})
    np.testing.assert_array_equal(read_two_samples(x, x["b", "a"])[1].values, VALUES)
    with pytest.raises(ValueError, match="y is in units of 'km'"):
        read_two_samples(x, Table(COLUMNS, units={"a": u.km, "b": u.s})["b", "a"])
    with pytest.raises(ValueError, match="y is in units of 'km'"):
        read_two_samples(VALUES * u.m, list(VALUES * u.km))


def test_units_of_other_libraries_are_compared():
    class Metres(np.ndarray):
        units = "meter"

    class Feet(np.ndarray):
        units = "foot"

    with pytest.raises(ValueError, match="y is in units of 'foot'"):
        read_two_samples(VALUES.view(Metres), VALUES.view(Feet))


@pytest.mark.parametrize("unit", [u.km / u.s, u.ABmag, u.imperial.mile, u.def_unit("case")])
def test_a_stored_unit_matches_itself_alone(unit):
    check_same_units("x", [unit], "the fit", unit_names((unit,)))
    with pytest.raises(ValueError, match="units"):
        check_same_units("x", [u.kg], "the fit", unit_names((unit,)))
