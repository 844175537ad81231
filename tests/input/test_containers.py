"""What each library's containers mean, beyond what NumPy makes of them."""

import astropy.units as u
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from astropy.io import fits
from astropy.nddata import NDDataArray
from astropy.table import MaskedColumn, Table

from mmdkit._input import check_same_rows, read_sds, read_table, read_two_samples

VALUES = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])


def test_a_joined_dask_frame_is_run_once_and_keeps_its_rows_whole():
    runs = []
    left = dd.from_pandas(pd.DataFrame({"id": range(200), "a": range(200)}), npartitions=4)
    right = dd.from_pandas(pd.DataFrame({"id": range(200), "b": range(200)})[::-1], npartitions=4)
    joined = left.merge(right, on="id")[["a", "b"]]
    counted = joined.map_partitions(lambda part: runs.append(1) or part, meta=joined)
    values = read_table("x", counted).values
    np.testing.assert_array_equal(values[:, 0], values[:, 1])
    assert len(runs) == joined.npartitions
    assert sorted(read_table("x", joined["b"]).values.ravel()) == list(range(200))
    with pytest.raises(ValueError, match=r"X is a lazy frame.*matched with those of y"):
        check_same_rows(read_table("X", joined[["a"]]), read_table("y", joined["b"]))


def test_a_null_in_an_arrow_dictionary_is_missing():
    table = pa.Table.from_pandas(pd.DataFrame({"a": pd.Categorical([1.0, None, 2.0, 5.0])}))
    for data in (table, table["a"], table["a"].chunk(0), table.to_batches()[0]):
        with pytest.raises(ValueError, match=r"missing value .* row 1;"):
            read_table("x", data)
        np.testing.assert_array_equal(
            read_table("x", data, gaps=True).values.T, [[1, np.nan, 2, 5]]
        )


@pytest.mark.parametrize("dtype", ["i8", "i2", "u1", "u2"])
def test_a_fits_null_is_missing_and_its_unit_is_read(dtype, tmp_path):
    column = MaskedColumn([1, 2, 3], mask=[0, 1, 0], dtype=dtype, fill_value=99, unit="m")
    Table({"a": column}).write(path := tmp_path / "table.fits")
    records = fits.getdata(path, memmap=False)
    with pytest.raises(ValueError, match="masked value at row 1;"):
        read_table("x", records)
    with pytest.raises(ValueError, match="y is in units of 'km'"):
        read_two_samples(records[:1], [1.0] * u.km)


def test_masks_that_conversion_would_drop():
    masked = np.ma.array(VALUES, mask=VALUES == 4)
    for data in (da.from_array(masked), NDDataArray(VALUES, mask=masked.mask), list(masked)):
        with pytest.raises(ValueError, match="masked value at row 1, column 1;"):
            read_table("x", data)


def test_xarray_labels_are_read():
    coords = {"row": [7, 8, 9], "unit": ["a", "b"]}
    x = xr.DataArray(VALUES, coords, dims=("row", "unit"))
    for y in (x.sel(unit=["b", "a"]), x.to_dataset("unit")[["b", "a"]], x.chunk()):
        np.testing.assert_array_equal(read_two_samples(x, y)[1].values, VALUES)
    sample = read_table("x", x.assign_attrs(units="m"))
    np.testing.assert_array_equal(read_sds("err", x.min(), sample), [[1, 1]])
    with pytest.raises(ValueError, match="indexes of err and x disagree at row 0"):
        read_sds("err", x[::-1], sample)
    with pytest.raises(ValueError, match="err is in units of 'cm'"):
        read_sds("err", x.min().assign_attrs(units="cm"), sample)


def test_indexes_are_compared_by_value():
    def indexed(labels, dtype):
        return read_table("x", pd.Series([1, 2, 3], pd.Index(labels, dtype=dtype)))

    for dtype in ("Int64", "float64", "int8[pyarrow]", "category"):
        check_same_rows(indexed([0, 1, 2], "int64"), indexed([0, 1, 2], dtype))
        with pytest.raises(ValueError, match="disagree at row 2"):
            check_same_rows(indexed([0, 1, 2], "int64"), indexed([0, 1, None], dtype))


def test_repeated_and_unusual_column_names():
    for names in (("a", "a"), (0, 1), (("a", 1), ("a", 2))):
        table = read_table("x", pd.DataFrame(VALUES, columns=pd.Index(names)))
        np.testing.assert_array_equal(table.values, VALUES)
        assert table.columns == names


@pytest.mark.parametrize("mark", ["columns", "dims", "collect"])
def test_an_unknown_lazy_or_labelled_container_is_refused(mark):
    kind = type("Strange", (), {mark: (), "__array__": lambda self, dtype=None, copy=None: VALUES})
    with pytest.raises(TypeError, match="Strange, a lazy or labelled container"):
        read_table("x", kind())


def test_bad_rows_are_counted():
    values = np.zeros((2000, 2))
    values[5:1205] = np.nan
    for data in (values, pl.DataFrame(values)):
        with pytest.raises(ValueError, match="NaN at row 5, column 0 and in 1,199 later rows;"):
            read_table("x", data)


def test_huge_finite_values_are_not_taken_for_infinite():
    assert read_table("x", np.full(9, 1e308)).n == 9
