"""The text table that `summary()` gives."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._storage import public
from .estimates import Estimates


@public("mmdkit")
class Summary(str):
    """Text that also shows as a table when it is the last expression in a notebook cell."""

    def __repr__(self) -> str:
        return str(self)


def _digits(value: float, error: float) -> int:
    """Enough significant digits to show two of the standard error's."""
    if not 0 < error < np.inf or value == 0:
        return 6
    return int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(error)) + 2, 3, 15))


def write_summary(
    heading: Sequence[str],
    estimates: Estimates,
    labels: Mapping[str, Sequence[str | None]],
    notes: Sequence[str],
    level: float,
) -> Summary:
    """`labels` names the flattened entries of a quantity; None leaves an entry out."""
    table = [["", "estimate", "std err", f"[{50 - 50 * level:g}%", f"{50 + 50 * level:g}%]"]]
    for name in estimates.names:
        shape = estimates.values[name].shape
        default = [name + (str(list(at)) if at else "") for at in np.ndindex(shape)]
        values, errors = np.ravel(estimates.value(name)), np.ravel(estimates.stderr(name))
        ends = estimates.interval(name, level).reshape(-1, 2)
        entries = zip(labels.get(name, default), values, errors, ends, strict=True)
        for label, value, error, (low, high) in entries:
            if label is not None:
                middle, *limits = (f"{v:#.{_digits(v, error)}g}" for v in (value, low, high))
                table.append([label, middle, f"{error:#.2g}", *limits])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    ]
    return Summary("\n".join([*heading, "", *lines, *(["", *notes] if notes else [])]))
