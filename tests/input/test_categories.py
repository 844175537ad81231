import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from mmdkit._input import (
    indicator_sources,
    indicators,
    read_labels,
    read_mixed,
    read_two_mixed,
    recode,
)

NAN = np.nan
CELLS = {"age": [30, 40, 50, 60], "site": ["b", "c", "a", "b"], "ill": [True, False, True, True]}
HOLES = {"age": [30, None, 50, 60], "site": ["b", "c", None, "a"], "ill": [True, False, True, None]}
FRAMES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "pandas nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "pandas on Arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda cells: pd.DataFrame(cells).astype({"site": "category"}),
    "polars": pl.DataFrame,
    "polars categorical": lambda cells: pl.DataFrame(cells).cast({"site": pl.Categorical}),
    "polars enum": lambda cells: pl.DataFrame(cells).cast({"site": pl.Enum(list("abcd"))}),
    "polars lazy": pl.LazyFrame,
    "Arrow": pa.table,
    "Arrow dictionary": lambda c: pa.table(c | {"site": pa.array(c["site"]).dictionary_encode()}),
    "xarray": lambda cells: xr.Dataset.from_dataframe(pd.DataFrame(cells)),
    "astropy": lambda cells: Table(
        {
            name: MaskedColumn([c[0] if v is None else v for v in c], mask=[v is None for v in c])
            for name, c in cells.items()
        }
    ),
    "astropy bytes": lambda cells: Table(FRAMES["astropy"](cells), dtype=[int, "S1", bool]),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_frame_gives_the_same_codes(kind):
    table = read_mixed("X", FRAMES[kind](CELLS))
    assert table.levels == (None, ("a", "b", "c"), (False, True))
    np.testing.assert_array_equal(table.values, [[30, 1, 1], [40, 2, 0], [50, 0, 1], [60, 1, 1]])

    holed = read_mixed("X", FRAMES[kind](HOLES), gaps=True)
    assert holed.levels == table.levels
    expected = [[30, 1, 1], [NAN, 2, 0], [50, NAN, 1], [60, 0, NAN]]
    np.testing.assert_array_equal(holed.values, expected)
    with pytest.raises(ValueError, match=r"^X.*(NaN|masked).* row 1\b"):
        read_mixed("X", FRAMES[kind](HOLES))


def test_declared_levels_keep_their_order_without_the_unused():
    dose = pd.Categorical(["high", "low", "high"], categories=["none", "low", "high"])
    assert read_mixed("X", pd.DataFrame({"dose": dose})).levels == (("low", "high"),)
    assert read_mixed("X", pd.Series([3, 1, 3], dtype="category")).levels == ((1, 3),)
    bands = pd.cut(pd.Series([15, 7]), [5, 10, 20])
    assert read_mixed("X", bands).levels == (("(5, 10]", "(10, 20]"),)


def test_a_measurement_with_a_stray_word_is_not_a_category():
    assert read_mixed("X", pd.Series(["0", "1", "2", "3+"])).levels == (("0", "1", "2", "3+"),)
    column = pd.Series([*map(str, range(20)), "n/a"])
    with pytest.raises(ValueError, match="text at row 20; it looks numeric"):
        read_mixed("X", column)
    assert len(read_mixed("X", column.astype("category")).levels[0]) == 21


def test_gaps_do_not_admit_infinity():
    with pytest.raises(ValueError, match="infinite value at row 1"):
        read_mixed("X", [NAN, np.inf], gaps=True)


words = st.lists(st.sampled_from(["a", "b", "c", "d", None]), min_size=1, max_size=8)


@given(words, words)
def test_two_samples_share_their_levels(x, y):
    x = ["a", *x]
    frames = pd.DataFrame({"w": x, "v": 1.5}), pl.DataFrame({"v": [2.5] * len(y), "w": y})
    seen = sorted({*x, *y} - {None})
    for table, cells in zip(read_two_mixed(*frames, gaps=True), (x, y), strict=True):
        assert table.levels == (tuple(seen), None)
        expected = [[NAN if cell is None else cell == level for level in seen] for cell in cells]
        np.testing.assert_array_equal(indicators(table, drop_first=False).values[:, :-1], expected)


def test_a_column_that_is_numeric_in_one_sample():
    x, y = read_two_mixed(pd.Series([5, 7], dtype="category"), [7.0, 9.0])
    assert x.levels == y.levels == (None,) and x.values.ravel().tolist() == [5, 7]
    with pytest.raises(ValueError, match="x holds text or categories, but in y it holds numbers"):
        read_two_mixed(pd.Series(["a", "b"]), [0, 1])


def test_indicators_for_a_regression():
    table = read_mixed("X", pd.DataFrame(CELLS))
    wide = indicators(table, drop_first=True)
    assert wide.columns == ("age", "site[b]", "site[c]", "ill")
    assert wide.levels == (None,) * 4
    expected = pd.get_dummies(pd.DataFrame(CELLS), drop_first=True)
    np.testing.assert_array_equal(wide.values, expected[["age", "site_b", "site_c", "ill"]])
    assert indicator_sources(table.levels, drop_first=True).tolist() == [0, 1, 1, 2]


def test_new_rows_take_the_levels_of_the_fit():
    levels = read_mixed("X", pd.DataFrame(CELLS)).levels
    new = pd.DataFrame({"age": [1, 2], "site": ["c", "c"], "ill": [1, 0]})
    found = recode(read_mixed("X", new), levels, "the fit")
    np.testing.assert_array_equal(found.values, [[1, 2, 1], [2, 2, 0]])
    message = r"X \(column 'site'\) has the unseen level 'z' at row 1; the fit has only 'a', 'b'"
    with pytest.raises(ValueError, match=message):
        recode(read_mixed("X", new.assign(site=["c", "z"])), levels, "the fit")


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_labels_keep_their_type(kind):
    for cells in (["p", "n"], [3, 1], [True, False]):
        labels, rows = read_labels("y", kind(cells))
        assert labels.tolist() == cells and rows.n == 2
        assert labels.dtype.kind in ("UO" if cells[0] == "p" else "ib")
    with pytest.raises(ValueError, match=r"y has a missing label .* row 1"):
        read_labels("y", kind(["p", None]))
