"""Turns SciPy's distributions, samples and numbers into laws."""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from .._input import Table, check_same_units, count_rows, reject_rows
from .._input.table import read_scalar_or_table
from .._typing import Floats
from ._continuous import Continuous, continuous_law
from ._discrete import atoms, lattice_law, sample_law
from ._law import Law

MAX_ROWS = 10_000_000


def _support(name: str, ends: Any) -> tuple[float, float]:
    if np.shape(ends) != (2,):
        raise ValueError(f"{name} has arrays for parameters; it must be one law on the line")
    if np.isnan(ends).any():
        raise ValueError(
            f"{name} has invalid parameters; if it is meant as a point mass, write it as a number"
        )
    return float(ends[0]), float(ends[1])


def _laplace_logpdf(x: Floats, scale: float = 1.0) -> Floats:
    """SciPy takes the log of the density, which underflows."""
    return np.asarray(-np.abs(x) / scale - np.log(2 * scale))


def _from_frozen(name: str, law: Any) -> Law:
    # The circular von Mises law repeats along the line; this is its one turn.
    family: Any = stats.vonmises_line if law.dist.name == "vonmises" else law.dist
    shapes = family.shapes.replace(",", " ").split() if family.shapes else []
    _support(name, law.support())
    params = dict(zip([*shapes, "loc", "scale"], law.args, strict=False)) | law.kwds
    offset = float(params.pop("loc", 0))
    if not np.isfinite(offset):
        raise ValueError(f"{name} has loc={offset}; it must be finite")
    if hasattr(family, "xk"):
        return atoms(name, np.asarray(family.xk, float), np.asarray(family.pk, float), offset)
    support = _support(name, family.support(**params))
    ppf = partial(family.ppf, **params)
    if hasattr(family, "pmf"):
        return lattice_law(name, offset, support, ppf=ppf, logpmf=partial(family.logpmf, **params))
    logpdf = _laplace_logpdf if isinstance(family, type(stats.laplace)) else family.logpdf
    cdf, sf, logpdf = (partial(function, **params) for function in (family.cdf, family.sf, logpdf))
    return continuous_law(name, offset, support, cdf=cdf, sf=sf, ppf=ppf, logpdf=logpdf)


def _from_random_variable(name: str, law: Any) -> Law:
    """From SciPy's newer classes, such as `Normal` and `Mixture`."""
    support = _support(name, law.support())
    # A discrete variable's density is infinite at whole numbers and zero between them. Asking for
    # the pmf would be plainer, but that of a transformed variable recurses without end.
    median = float(law.median())
    if median.is_integer() and np.isinf(law.pdf(median)) and law.pdf(median + 0.5) == 0:
        return lattice_law(name, 0.0, support, ppf=law.icdf, logpmf=law.logpmf)
    return continuous_law(
        name, 0.0, support, cdf=law.cdf, sf=law.ccdf, ppf=law.icdf, logpdf=law.logpdf
    )


def _read_sample(name: str, sample: Any) -> Table:
    """A number is a sample of one."""
    if (n := count_rows(sample)) > MAX_ROWS:
        raise ValueError(
            f"{name} has {n:,} rows, over the limit of {MAX_ROWS:,}; take a subsample, or "
            "use mmd2 or linear_mmd_test"
        )
    table, _ = read_scalar_or_table(name, sample)
    if table.d != 1:
        raise ValueError(f"{name} has shape {table.values.shape}; it must hold one value a row")
    reject_rows(name, np.abs(table.values) > 1e280, "a value beyond 1e280", "rescale both laws")
    return table


def read_samples(p: Any, q: Any) -> tuple[Any, Any]:
    """Turn whichever of the two is a sample into a `Table`, and leave a distribution as it is."""
    p, q = (
        law if callable(getattr(law, "cdf", None)) else _read_sample(name, law)
        for name, law in (("p", p), ("q", q))
    )
    if isinstance(p, Table) and isinstance(q, Table):
        check_same_units("q", q.units, "p", p.units)
    return p, q


@np.errstate(all="ignore")
def as_law(name: str, law: Any) -> Law:
    """From a `Table` or one of SciPy's distributions."""
    if isinstance(law, Table):
        return sample_law(name, law.values[:, 0])
    if isinstance(law, stats.rv_continuous | stats.rv_discrete):
        if law.shapes and not hasattr(law, "xk"):
            raise TypeError(f"{name} lacks its parameters; write {law.name}({law.shapes})")
        law = law()
    if hasattr(law, "dist"):
        return _from_frozen(name, law)
    if hasattr(law, "icdf") and not isinstance(law, type):
        return _from_random_variable(name, law)
    raise TypeError(
        f"{name} must be a scipy.stats law on the line, a sample or a number, not {law!r}"
    )


def read_laws(p: Any, q: Any) -> tuple[Law, Law]:
    p, q = read_samples(p, q)
    return as_law("p", p), as_law("q", q)


def centred(p: Law, q: Law) -> tuple[Law, Law, float]:
    """Both laws about the origin that best resolves the narrower density, and that origin."""
    densities = [law for law in (p, q) if isinstance(law, Continuous)]
    origin = min(densities, key=lambda law: law.spread).offset if densities else 0.0
    return p.shifted(-origin), q.shifted(-origin), origin
