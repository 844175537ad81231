"""The one place where users' data and options are read and checked."""

from .alignment import align_columns, check_same_rows, check_same_units, read_two_samples
from .error_bars import ErrorBars, read_error_bars, read_sds
from .labels import unit_names
from .options import check_choice, check_count, check_number, draw_seed, make_rng
from .table import Table, count_rows, read_table, read_vector

__all__ = [
    "ErrorBars",
    "Table",
    "align_columns",
    "check_choice",
    "check_count",
    "check_number",
    "check_same_rows",
    "check_same_units",
    "count_rows",
    "draw_seed",
    "make_rng",
    "read_error_bars",
    "read_sds",
    "read_table",
    "read_two_samples",
    "read_vector",
    "unit_names",
]
