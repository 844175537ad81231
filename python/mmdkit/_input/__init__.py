"""The one place where users' data and options are read and checked."""

from .alignment import (
    align_columns,
    check_same_rows,
    check_same_units,
    inherit_units,
    match_columns,
    read_two_mixed,
    read_two_samples,
)
from .categories import (
    common_levels,
    indicator_names,
    indicator_sources,
    indicators,
    recode,
    with_response,
)
from .cells import Levels, reject_rows
from .containers import count_rows
from .error_bars import ErrorBars, read_error_bars, read_sds
from .labels import unit_names, unit_of_vector
from .marks import Marks, Measured, read_columns, read_measured, with_covariances
from .options import check_choice, check_count, check_number, draw_seed, make_rng
from .pipelines import check_not_rescaled
from .ragged import read_ragged
from .table import Table, read_array, read_labels, read_mixed, read_table, read_vector

__all__ = [
    "ErrorBars",
    "Levels",
    "Marks",
    "Measured",
    "Table",
    "align_columns",
    "check_choice",
    "check_count",
    "check_not_rescaled",
    "check_number",
    "check_same_rows",
    "check_same_units",
    "common_levels",
    "count_rows",
    "draw_seed",
    "indicator_names",
    "indicator_sources",
    "indicators",
    "inherit_units",
    "make_rng",
    "match_columns",
    "read_array",
    "read_columns",
    "read_error_bars",
    "read_labels",
    "read_measured",
    "read_mixed",
    "read_ragged",
    "read_sds",
    "read_table",
    "read_two_mixed",
    "read_two_samples",
    "read_vector",
    "recode",
    "reject_rows",
    "unit_names",
    "unit_of_vector",
    "with_covariances",
    "with_response",
]
