"""The table that `summary()` gives, as text, a data frame, HTML and LaTeX."""

import html
import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from .._storage import public
from .._typing import Floats
from .estimates import Estimates

# By quantity, the names of its flattened entries. None leaves an entry out.
Labels = Mapping[str, Sequence[str | None]]

_LEAST_PVALUE = 1e-4  # that is printed; far tails of a sandwich test mean little
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"[": "{[}", "]": "{]}"}  # after a row's end, a bracket would open an argument
)


@public("mmdkit")
class Summary(str):
    """A fit's table. It is text, and shows as HTML in a notebook.

    z is the estimate over its standard error. Its two-sided p-value comes from the t distribution
    that gives the intervals. Weights, variances and other quantities that cannot be negative have
    neither, as that test does not hold on a boundary.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 1))
    >>> list(mk.DeconvolutionMixture(1).fit(X, err=0.5).summary().to_frame())
    ['estimate', 'std err', 'z', 'p-value', 'lower', 'upper']
    """

    _table: dict[str, Any] | None = None  # one that version 1 stored is only text

    def __repr__(self) -> str:
        return str(self)

    def _parts(self) -> dict[str, Any]:
        if self._table is None:
            raise ValueError("this Summary holds only text; call summary() on the fit again")
        return self._table

    def to_frame(self) -> Any:
        """A pandas frame of the unrounded numbers, with a row for each parameter."""
        table, pd = self._parts(), importlib.import_module("pandas")  # optional, and without types
        return pd.DataFrame(table["columns"], index=pd.Index(table["names"], name="parameter"))

    def to_latex(self) -> str:
        """A ``tabular`` that needs no package. The heading and any warnings are comments."""
        table = self._parts()
        header, *body = table["cells"]
        rows = [[cell.translate(_LATEX) for cell in header]]
        rows += [[name.translate(_LATEX), *map(_latex_number, rest)] for name, *rest in body]
        first, *others = (" & ".join(row) + r" \\" for row in rows)
        comments = "\n".join([*table["heading"], *table["notes"]]).splitlines()
        begin, rule = r"\begin{tabular}{l" + "r" * (len(header) - 1) + "}", r"\hline"
        lines = [begin, rule, first, rule, *others, rule, r"\end{tabular}"]
        return "\n".join([*(f"% {line}" for line in comments), *lines])

    def to_html(self) -> str:
        """A ``<table>``, between the heading and any warnings."""
        table = self._parts()

        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        header, *body = table["cells"]
        rows = "\n".join(f"<tr>{tagged('th', row[:1])}{tagged('td', row[1:])}</tr>" for row in body)
        return (
            f"<p>{'<br>'.join(map(html.escape, table['heading']))}</p>\n"
            f"<table>\n<thead><tr>{tagged('th', header)}</tr></thead>\n"
            f"<tbody>\n{rows}\n</tbody>\n</table>{tagged('p', table['notes'])}"
        )

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>" if self._table is None else self.to_html()


def _latex_number(text: str) -> str:
    mantissa, _, exponent = text.replace("inf", r"\infty").partition("e")
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    return text and f"${mantissa.rstrip('.')}{power}$"


def _significant(value: float, digits: int) -> str:
    text = f"{value:#.{digits}g}"
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e7 else text.rstrip(".")


def rounded(value: float, error: float) -> str:
    """With enough significant digits to show two of the standard error's."""
    digits = 6
    if abs(value) < error / 1000 < np.inf:
        return f"{0:.{int(np.clip(1 - np.floor(np.log10(error)), 0, 6))}f}"
    if 0 < 1e-20 * abs(value) < error < np.inf:
        digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(error)) + 2, 3, 15))
    return _significant(value, digits)


def _listed(estimates: Estimates, labels: Labels) -> tuple[list[str], list[int]]:
    """The names of the table's rows, and their places among all public entries, flattened."""
    names: list[str | None] = []
    for name in estimates.names:
        entries = np.ndindex(estimates.values[name].shape)
        names += labels.get(name) or [name + (str(list(at)) if at else "") for at in entries]
    kept = [i for i, name in enumerate(names) if name is not None]
    return [str(names[i]) for i in kept], kept


def _flat(estimates: Estimates, parts: Sequence[Any]) -> Any:
    """One array from a part for each public quantity, which broadcasts to its shape."""
    shapes = (estimates.values[name].shape for name in estimates.names)
    return np.concatenate(
        [np.broadcast_to(part, shape).ravel() for part, shape in zip(parts, shapes, strict=True)]
    )


def table_covariance(estimates: Estimates, labels: Labels) -> Floats:
    """Of the table's rows: the estimates' correlations, times the standard errors shown."""
    kept = _listed(estimates, labels)[1]
    at = np.array(estimates.positions(*estimates.names))[kept]
    errors = _flat(estimates, list(map(estimates.stderr, estimates.names)))[kept]
    covariance = estimates.covariance[np.ix_(at, at)]
    sds = np.sqrt(np.abs(np.diag(covariance)))
    factors = np.where(np.isinf(errors), np.nan, errors) / np.where(sds > 0, sds, np.inf)
    covariance = (covariance + covariance.T) / 2 * np.outer(factors, factors)
    np.fill_diagonal(covariance, errors**2)
    return np.asarray(covariance)


def _columns(estimates: Estimates, level: float, ratio: str | None) -> dict[str, Floats]:
    names, scales = estimates.names, [estimates.scales[name] for name in estimates.names]
    values = _flat(estimates, list(map(estimates.value, names)))
    errors = _flat(estimates, list(map(estimates.stderr, names)))
    lower, upper = np.vstack([estimates.interval(name, level).reshape(-1, 2) for name in names]).T
    signed = _flat(estimates, [np.isinf(s.log_offset) & (not s.fraction) for s in scales])
    z = values / np.where(signed & (errors > 0), errors, np.nan)
    columns = {"estimate": values, "std err": errors, "z": z}
    columns |= {"p-value": 2 * special.stdtr(estimates.dof, -np.abs(z))}
    columns |= {"lower": lower, "upper": upper}
    if ratio is not None:
        slopes = _flat(estimates, [name == "coef" for name in names])
        with np.errstate(over="ignore"):
            for title, logs in ((ratio, values), ("ratio lower", lower), ("ratio upper", upper)):
                columns[title] = np.where(slopes, np.exp(logs), np.nan)
    return columns


def _cells(numbers: Floats) -> list[str]:
    value, error, z, pvalue, lower, upper, *ratios = map(float, numbers)
    shown = f"<{_LEAST_PVALUE}" if pvalue < _LEAST_PVALUE else f"{pvalue:.4f}"
    return [
        rounded(value, error),
        _significant(error, 2),
        *(["", ""] if np.isnan(z) else [f"{z:.2f}" if abs(z) < 1e4 else f"{z:.2g}", shown]),
        rounded(lower, error),
        rounded(upper, error),
        *("" if np.isnan(ratio) else rounded(ratio, ratio * error) for ratio in ratios),
    ]


def write_summary(
    heading: Sequence[str],
    estimates: Estimates,
    labels: Labels,
    notes: Sequence[str],
    level: float,
    ratio: str | None = None,
) -> Summary:
    """`ratio` is the name of exp(coef), where that has a meaning."""
    names, kept = _listed(estimates, labels)
    columns = {title: all_[kept] for title, all_ in _columns(estimates, level, ratio).items()}
    ends = [f"[{50 - 50 * level:g}%", f"{50 + 50 * level:g}%]"]
    cells = [["", "estimate", "std err", "z", "p-value", *ends, *([ratio, *ends] if ratio else [])]]
    numbers = np.column_stack(list(columns.values()))
    cells += [[name, *_cells(row)] for name, row in zip(names, numbers, strict=True)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    ]
    summary = Summary("\n".join([*heading, "", *lines, *(["", *notes] if notes else [])]))
    summary._table = {"heading": list(heading), "notes": list(notes), "names": names}
    summary._table |= {"columns": columns, "cells": cells}
    return summary
