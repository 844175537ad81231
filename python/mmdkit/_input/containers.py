"""Takes a container apart, once, into NumPy arrays and the labels that NumPy would drop.

Data frames go through narwhals. This is the only module that knows one library from another.
"""

import math
import sys
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from .._typing import Data, Ints

MAX_VALUES = 2**32  # 32 GiB as float64
# An object with one of these carries labels, or has yet to be computed.
_MARKS = ("columns", "column_names", "dims", "axes", "collect", "compute", "__arrow_c_stream__")


@dataclass(frozen=True)
class Part:
    """One column of a frame, or the whole of an array."""

    cells: Data  # for `np.asanyarray`
    unit: Any = None
    categories: tuple[Hashable, ...] | None = None  # if declared categorical: any order it gives


@dataclass(frozen=True)
class Contents:
    parts: list[Part]
    by_column: bool = False  # each part is a column, with a type of its own
    columns: tuple[Hashable, ...] | None = None
    index: Any = None  # a pandas index
    ordered: bool = True  # False if another reading might give the rows in another order

    def __len__(self) -> int:
        return count_rows(self.parts[0].cells) if self.parts else 0

    def take(self, rows: slice | Ints) -> "Contents":
        """Some rows, with all their labels. Every reader accepts the result as data."""
        parts = [replace(part, cells=_take(part.cells, rows)) for part in self.parts]
        return replace(self, parts=parts, index=None if self.index is None else self.index[rows])


def _take(cells: Data, rows: slice | Ints) -> Data:
    if not isinstance(cells, list | tuple):
        return np.asanyarray(cells)[rows]
    return cells[rows] if isinstance(rows, slice) else [cells[i] for i in rows]


def _is_a(data: Data, module: str, *kinds: str) -> bool:
    """`isinstance` for an optional library, without importing it."""
    library = sys.modules.get(module)
    return any(isinstance(data, getattr(library, kind, ())) for kind in kinds)


def is_dask_array(data: Data) -> bool:
    return _is_a(data, "dask.array", "Array")


def is_pandas(data: Data) -> bool:
    return _is_a(data, "pandas", "DataFrame", "Series")


def _is_dask_frame(data: Data) -> bool:
    return _is_a(data, "dask.dataframe", "DataFrame", "Series")


def is_lazy_frame(data: Data) -> bool:
    """Whether `data` is a query, which has no rows until it is run."""
    return _is_dask_frame(data) or _is_a(data, "polars", "LazyFrame")


def count_rows(data: Data) -> int:
    """How many rows `data` has, without converting it. Zero if it has no length yet."""
    if _is_a(data, "xarray", "Dataset"):
        return max(data.sizes.values(), default=0)
    try:
        return 0 if is_lazy_frame(data) else len(data)
    except (TypeError, ValueError):
        return 0


def check_size(name: str, size: float) -> None:
    if size > MAX_VALUES:
        raise ValueError(
            f"{name} holds {size:,} numbers, over the limit of {MAX_VALUES:,} for one array in "
            "memory; use a Dask array, linear_mmd_test, or StreamingMMD with smaller chunks"
        )


def labelled_rows(data: Data) -> list[Any]:
    """The rows of a list, if some are containers whose labels NumPy would silently drop."""
    if not isinstance(data, list | tuple):
        return []
    kinds = set(map(type, data)) - {np.ndarray}
    labelled = any(
        hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds
    )
    return list(data) if labelled else []


def unit_of(data: Data) -> Any:
    """astropy calls it `unit`; pint, unyt and xarray call it `units`."""
    if is_pandas(data) or is_lazy_frame(data):  # these offer their labels as attributes
        return getattr(data.dtype, "units", None) if _is_a(data, "pandas", "Series") else None
    if _is_a(data, "xarray", "DataArray"):
        return data.attrs.get("units", unit_of(data.data))
    if rows := labelled_rows(data):
        return unit_of(rows[0])
    unit = getattr(data, "unit", None)
    return getattr(data, "units", None) if unit is None else unit


def _series_part(series: Any) -> Part:
    dtype, native = series.dtype, series.to_native()
    if dtype in (nw.Categorical, nw.Enum):
        # Elsewhere the order of unordered categories is an accident of how they were stored.
        on_arrow = series.implementation.is_pyarrow()
        chosen = nw.is_ordered_categorical(series) if on_arrow else dtype == nw.Enum
        order = tuple(series.cat.get_categories().to_list()) if chosen or is_pandas(native) else ()
        # Arrow's own conversion to NumPy reads a null as some other row's value.
        return Part(np.fromiter(series.to_list(), object, len(series)), categories=order)
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        series = series.cast(nw.Float64)
    return Part(series.to_numpy(), unit_of(native))


def _from_frame(name: str, data: Data) -> Contents | None:
    """None if narwhals does not know `data`."""
    if _is_a(data, "pyarrow", "Array"):
        data = sys.modules["pyarrow"].chunked_array([data])
    elif _is_a(data, "pyarrow", "RecordBatch"):
        data = sys.modules["pyarrow"].table(data)
    names = None
    if _is_a(data, "pandas", "DataFrame"):
        names = tuple(data.columns)
        check_size(name, data.size)
        if all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in data.dtypes.tolist()):
            # Plain numbers need no look at each column, which would dominate a small batch.
            return Contents([Part(data.to_numpy(np.float64))], False, names, data.index)
        if not data.columns.is_unique:  # narwhals refuses these
            data = data.set_axis(range(len(names)), axis=1)
    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        return Contents([_series_part(frame)], True, index=nw.maybe_get_index(frame))
    if not isinstance(frame, nw.DataFrame):
        return None
    check_size(name, math.prod(frame.shape))
    parts = [_series_part(series) for series in frame.iter_columns()]
    return Contents(parts, True, names or tuple(frame.columns), nw.maybe_get_index(frame))


def _from_query(name: str, query: Data) -> Contents:
    """A join or a shuffle may order the rows anew on each run, so all columns come from one run.

    Only a Dask frame with known divisions and unique labels has an index that identifies its rows.
    """
    on_dask = _is_dask_frame(query)
    found = unpack(name, query.compute() if on_dask else query.collect())
    ordered = on_dask and query.known_divisions and found.index.is_unique
    return replace(found, ordered=ordered)


def _fits_part(records: Data, name: str) -> Part:
    """FITS marks a missing integer by the value TNULL, which it stores before scaling."""
    cells, column = np.asarray(records[name]), records.columns[name]
    if isinstance(column.null, int | np.integer):
        missing = cells == column.null * (column.bscale or 1) + (column.bzero or 0)
        if cells.dtype.kind == "u":  # astropy writes an unsigned column's TNULL unshifted
            missing |= cells == column.null
        cells = np.ma.array(cells, mask=missing)
    return Part(cells, column.unit or None)


def _from_records(name: str, data: Data, names: tuple[str, ...]) -> Contents:
    """A structured array, a FITS table or an astropy table."""
    check_size(name, count_rows(data) * len(names))
    if _is_a(data, "astropy.io.fits", "FITS_rec"):
        return Contents([_fits_part(data, column) for column in names], True, names)
    columns = [data[column] for column in names]
    return Contents([Part(column, unit_of(column)) for column in columns], True, names)


def _from_xarray(name: str, data: Data) -> Contents:
    """The first dimension runs over rows. The second, or a Dataset's variables, over columns."""
    labels = [data.indexes.get(dimension) for dimension in data.dims] + [None, None]
    if _is_a(data, "xarray", "DataArray"):
        check_size(name, data.size)
        columns = None if labels[1] is None else tuple(labels[1])
        return Contents([Part(data.to_numpy(), unit_of(data))], False, columns, labels[0])
    if len(data.dims) != 1:
        raise ValueError(f"{name} has dimensions {list(data.dims)}; a Dataset must have just one")
    check_size(name, count_rows(data) * len(data))
    parts = [Part(column.to_numpy(), unit_of(column)) for column in data.compute().values()]
    return Contents(parts, True, tuple(data), labels[0])


def unpack(name: str, data: Data) -> Contents:
    """What `data` holds. A lazy container is computed here, and an unknown one is refused."""
    if isinstance(data, Contents):
        return data
    if type(data) in (np.ndarray, np.float64) and data.dtype.names is None:
        check_size(name, data.size)
        return Contents([Part(data)])
    if data is None:
        raise ValueError(f"{name} is None; it must hold numbers")
    if scipy.sparse.issparse(data):
        raise TypeError(f"{name} is sparse; pass a dense array, such as {name}.toarray()")
    if is_lazy_frame(data):
        return _from_query(name, data)
    if _is_a(data, "xarray", "DataArray", "Dataset"):
        return _from_xarray(name, data)
    if is_dask_array(data):
        check_size(name, data.size)
        return unpack(name, data.compute())
    plain = isinstance(data, np.ndarray | list | tuple | float | int)
    if not plain and (frame := _from_frame(name, data)) is not None:
        return frame
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return _from_records(name, data, tuple(fields))
    # HDF5 datasets have `dims`, which label nothing unless their writer attached scales.
    if not _is_a(data, "h5py", "Dataset") and any(hasattr(type(data), mark) for mark in _MARKS):
        kind = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}"
        raise TypeError(
            f"{name} is a {kind}, a lazy or labelled container that mmdkit cannot read; "
            "convert it to a NumPy array, or to a pandas, polars or Arrow table"
        )
    check_size(name, math.prod(getattr(data, "shape", ())))
    return Contents([Part(data, unit_of(data))])
