"""What every public entry point promises about its input."""

import contextlib
import functools
import inspect
import re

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
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.masked import Masked

import mmdkit as mk
from tests.entry_points import COLUMNS, ENTRIES, N

ROW = 17


def entries(keep=lambda entry: True):
    return pytest.mark.parametrize("name", [name for name in ENTRIES if keep(ENTRIES[name])])


def having(*roles):
    return entries(lambda entry: set(roles) & set(entry.roles.values()))


@functools.cache
def clean_result(name):
    return ENTRIES[name](**ENTRIES[name].data())


def frame(values, **options):
    if values.ndim == 1:
        return pd.Series(values, **options)
    return pd.DataFrame(values, columns=COLUMNS[: values.shape[1]], **options)


def polars(values):
    return (
        pl.Series(values)
        if values.ndim == 1
        else pl.DataFrame(values, COLUMNS[: values.shape[1]], orient="row")
    )


def astropy(values):
    column = MaskedColumn if np.ma.isMaskedArray(values) else Column
    return column(values) if values.ndim == 1 else Table(values, names=COLUMNS[: values.shape[1]])


def arrow(values, convert=lambda column: column):
    """NaN becomes null."""
    columns = [convert(pa.array(c, from_pandas=True)) for c in np.atleast_2d(values.T)]
    return columns[0] if values.ndim == 1 else pa.table(columns, COLUMNS[: values.shape[1]])


def xarray(values):
    coords = {"column": COLUMNS[: values.shape[1]]} if values.ndim == 2 else {}
    return xr.DataArray(values, {"row": range(len(values))} | coords, ["row", *coords])


def fits_table(values):
    """A single column of a FITS table is a plain array."""
    whole = values.astype(np.int32)
    return astropy(whole) if values.ndim == 1 else fits.table_to_hdu(astropy(whole)).data


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), offset=1).reshape(values.shape)


def memory_mapped(values, path):
    np.save(path, values)
    return np.load(path, mmap_mode="r")


CONTAINERS = {
    "list": lambda values: values.tolist(),
    "int64": lambda values: values.astype(np.int64),
    "uint8": lambda values: values.astype(np.uint8),
    "float32": lambda values: values.astype(np.float32),
    "big-endian": lambda values: values.astype(">f8"),
    "strided": lambda values: np.repeat(values[::-1], 2, axis=0)[::-2],
    "Fortran": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": lambda values: np.ma.array(values, mask=False),
    "pandas": frame,
    "pandas nullable": lambda values: frame(values).astype("Int64"),
    "polars": polars,
    "astropy": astropy,
    "FITS": fits_table,
    "Arrow": arrow,
    "xarray": xarray,
    "Dask frame": lambda values: dd.from_pandas(frame(values), npartitions=2),
}


@entries()
def test_every_container_gives_the_float64_result(name, tmp_path):
    entry = ENTRIES[name]
    data = entry.data()
    assert not np.isnan(clean_result(name)).any()
    variants = {kind: {k: make(v) for k, v in data.items()} for kind, make in CONTAINERS.items()}
    variants["memmap"] = {k: memory_mapped(v, tmp_path / f"{k}.npy") for k, v in data.items()}
    for kind, arguments in variants.items():
        np.testing.assert_array_equal(entry(**arguments), clean_result(name), err_msg=kind)
    for argument, values in entry.data().items():
        np.testing.assert_array_equal(data[argument], values, err_msg=f"{argument} was modified")


@entries()
def test_a_dask_array_gives_the_result_in_memory(name):
    entry = ENTRIES[name]
    data = entry.data()
    lazy = {k: da.from_array(v, chunks=N // 2) for k, v in data.items()}
    first = next(iter(data))
    for arguments in (lazy, {k: frame(v) for k, v in data.items()} | {first: lazy[first]}):
        np.testing.assert_allclose(entry(**arguments), clean_result(name), rtol=1e-9)


@entries()
def test_a_query_is_run_unless_its_rows_must_match_another_argument_s(name):
    entry = ENTRIES[name]
    data = entry.data()
    first = next(iter(data))
    data[first] = polars(data[first]).lazy()
    if set(entry.roles.values()) <= {"sample", "other"}:
        np.testing.assert_array_equal(entry(**data), clean_result(name))
    else:
        with pytest.raises(ValueError, match=f"^{first} is a lazy frame"):
            entry(**data)


@having("other", "label")
def test_booleans_are_zeros_and_ones(name):
    entry = ENTRIES[name]
    data = entry.data()
    cuts = {"sample": 100, "other": 100, "label": 0.5}
    flags = {k: data[k] > cuts[role] for k, role in entry.roles.items() if role in cuts}
    if "label" in entry.roles.values():
        del flags["X"]
    numbers = {k: v.astype(float) for k, v in flags.items()}
    np.testing.assert_array_equal(entry(**data | flags), entry(**data | numbers))


def with_value(values, value, dtype=float):
    values = values.astype(dtype)
    values.reshape(len(values), -1)[ROW, -1] = value
    return values


def text_column(values):
    """As a CSV reader leaves a column with one word in it."""
    text = frame(with_value(values, "n/a", "U8"))
    return text if values.ndim == 1 else text.astype(dict.fromkeys(text.columns[:-1], float))


def holes(values):
    return with_value(np.zeros(values.shape), True, bool)


FAULTS = {
    "NaN": (lambda v: with_value(v, np.nan), "NaN"),
    "infinity": (lambda v: with_value(v, -np.inf), "infinite"),
    "None": (lambda v: with_value(v, None, object).tolist(), "missing"),
    "text": (lambda v: with_value(v, "n/a", object).tolist(), "text"),
    "text column": (lambda v: text_column(v), "text"),
    "masked": (lambda v: np.ma.array(v, mask=holes(v)), "masked"),
    "astropy masked": (lambda v: Masked(v, mask=holes(v)), "masked"),
    "astropy masked column": (lambda v: astropy(np.ma.array(v, mask=holes(v))), "masked"),
    "pandas NA": (lambda v: frame(with_value(v, np.nan)).astype("Int64"), "NaN"),
    "polars null": (lambda v: polars(with_value(v, np.nan)).fill_nan(None), "NaN"),
    "Arrow dictionary null": (
        lambda v: arrow(with_value(v, np.nan), pa.Array.dictionary_encode),
        "NaN",
    ),
    "FITS null": (lambda v: fits_table(np.ma.array(v, mask=holes(v))), "masked"),
}


@entries()
def test_bad_values_are_refused_with_their_argument_and_row(name):
    entry = ENTRIES[name]
    data = entry.data()
    for argument, role in entry.roles.items():
        for kind, (spoil, cause) in FAULTS.items():
            if role == "label" and cause == "text":  # classes may have names
                continue
            if kind == "Arrow dictionary null" and argument == "X" and "x_err" in data:
                continue  # those are categories, which have no error bars
            if argument in entry.gaps and cause in ("NaN", "missing", "masked"):
                expected = entry(**data | {argument: with_value(data[argument], np.nan)})
                found = entry(**data | {argument: spoil(data[argument])})
                np.testing.assert_array_equal(found, expected, err_msg=kind)
                continue
            if entry.gaps and role in ("sds", "row_sd") and cause == "infinite":
                of = "y" if role == "row_sd" else "X"
                expected = entry(**data | {of: with_value(data[of], np.nan)})
                found = entry(**data | {argument: with_value(data[argument], np.inf)})
                np.testing.assert_array_equal(found, expected, err_msg=kind)
                continue
            with pytest.raises(ValueError, match=rf"^{argument}\b.*{cause}.* row {ROW}\b"):
                entry(**data | {argument: spoil(data[argument])})
                pytest.fail(f"{argument} was accepted with {kind}")


@entries(lambda entry: entry.min_rows)
def test_too_few_rows_are_refused(name):
    entry = ENTRIES[name]
    data = {k: v[: entry.min_rows - 1] for k, v in entry.data().items()}
    if "sample_weight" in data:
        data["sample_weight"] = None
    with pytest.raises(ValueError, match=rf"\b({'|'.join(data)})\b.*(too few rows|1 class)"):
        entry(**data)


def test_streams_give_no_pvalue_from_too_few_rows():
    x, y = [0.0, 1.0], [2.0, 3.0]
    with pytest.raises(ValueError, match="too few rows"):
        mk.StreamingMMD(mk.kernels.Gaussian(1.0)).update(x[:1], y[:1]).result()
    assert np.isnan(mk.StreamingMMD(mk.kernels.Gaussian(1.0)).update(x, y).result().pvalue)
    assert not mk.SequentialMMDTest().update(x, y).rejected


@entries(lambda entry: entry.d > 1 and (entry.fitted or {"other", "sds"} & {*entry.roles.values()}))
def test_columns_in_another_order_are_aligned_or_refused(name):
    entry = ENTRIES[name]
    data = {k: frame(v) for k, v in entry.data().items()}
    wide = [k for k, v in data.items() if v.ndim == 2]
    for argument in wide if entry.fitted else wide[1:]:
        try:
            found = entry(**data | {argument: data[argument][COLUMNS[::-1]]})
        except ValueError as error:
            assert re.match(rf"{argument} has .*order", str(error))
        else:
            np.testing.assert_array_equal(found, clean_result(name), err_msg=argument)
        swapped = xarray(data[argument].to_numpy()).sel(column=COLUMNS[::-1])
        with contextlib.suppress(ValueError):  # refused, as above
            found = entry(**data | {argument: swapped})
            np.testing.assert_array_equal(found, clean_result(name), err_msg=argument)
        with pytest.raises(ValueError, match=rf"^{argument} has columns"):
            entry(**data | {argument: data[argument].rename(columns={"a": "z"})})


@having("sds", "response", "label")
def test_rows_that_disagree_are_refused(name):
    entry = ENTRIES[name]
    data = {k: frame(v) for k, v in entry.data().items()}
    order = np.arange(N)
    order[[ROW, ROW + 1]] = ROW + 1, ROW
    for argument, role in entry.roles.items():
        if role in ("sample", "other"):
            continue
        with pytest.raises(ValueError, match=rf"indexes of .*\b{argument}\b.* row {ROW}\b"):
            entry(**data | {argument: data[argument].iloc[order]})
        with pytest.raises(ValueError, match=rf"^{argument} has {N - 1} (rows|values)"):
            entry(**data | {argument: data[argument].to_numpy()[1:]})


@having("other", "sds")
def test_units_must_agree(name):
    entry = ENTRIES[name]
    data = entry.data()
    metres = {k: v if entry.roles[k] == "weight" else v * u.m for k, v in data.items()}
    np.testing.assert_array_equal(entry(**metres), clean_result(name))
    for argument, role in entry.roles.items():
        if role in ("other", "sds", "row_sd"):
            with pytest.raises(ValueError, match=rf"^{argument} is in units of 'km'"):
                entry(**metres | {argument: data[argument] * u.km})


@entries(lambda entry: not entry.moves)
def test_an_offset_of_1e9_costs_no_accuracy(name):
    entry = ENTRIES[name]
    located = ("sample", "other", "response")
    moved = {k: v + 1e9 * (entry.roles[k] in located) for k, v in entry.data().items()}
    # A fit stops within its solver's tolerance, and added noise is rounded with the data.
    tolerance = 1e-3 if name.endswith(".fit") else 1e-6 if "sds" in entry.roles.values() else 1e-12
    np.testing.assert_allclose(entry(**moved), clean_result(name), rtol=tolerance)


STATISTICS = {
    "mmd2": lambda x, y, k: mk.mmd2(x, y, k),
    "conv_mmd2": lambda x, y, k: mk.conv_mmd2(x, y, k, err=0.5),
    "mmd_test": lambda x, y, k: mk.mmd_test(x, y, k, n_permutations=19).statistic,
    "witness": lambda x, y, k: mk.witness(x, y, k)(x),
    "linear": lambda x, y, k: mk.linear_mmd_test(x, y, k, block_size=10, random_state=0).statistic,
    "stream": lambda x, y, k: mk.StreamingMMD(k).update(x, y).result().statistic,
}


@pytest.mark.parametrize("d", [1, 3, 40, 300])
@pytest.mark.parametrize("name", STATISTICS)
def test_clusters_1e9_apart_cost_no_accuracy(name, d, rng):
    x, y = np.round(rng.normal(size=(2, 600, d)) * 1024) / 1024  # exact after any offset here
    far = rng.random((600, 1)) < 0.5
    kernel = mk.kernels.Gaussian(np.sqrt(d))
    near, apart = (
        STATISTICS[name](x + gap * far, y + 0.5 + gap * far, kernel) for gap in (64, 1e9)
    )
    # conv_mmd2 rescales the rows, which rounds them as reading 1e9 + x would.
    tolerance = np.spacing(1e9) if name == "conv_mmd2" else 1e-9
    np.testing.assert_allclose(apart, near, rtol=tolerance, atol=1e-13)


def test_the_table_lists_every_public_call_that_takes_data():
    def takes_data(function):
        first = [name for name in inspect.signature(function).parameters if name != "self"][:1]
        return set(first) & {"x", "X", "p", "observed", "measurements", "points"}

    missing = []
    for prefix, module in {"": mk, "distances.": mk.distances, "noise.": mk.noise}.items():
        for name in getattr(module, "__all__", dir(module)):
            thing = getattr(module, name)
            methods = (
                inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
            )
            calls = {f"{name}.{part}": method for part, method in methods if part[0] != "_"}
            calls |= {name: thing} if inspect.isfunction(thing) else {}
            missing += [k for k, f in calls.items() if takes_data(f) and prefix + k not in ENTRIES]
    assert not missing
