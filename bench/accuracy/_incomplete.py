"""The random lines and mixtures again, as tables are published: with limits, gaps, asymmetric error
bars and a selection, alone and together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from . import _problems as complete
from ._problems import Problem

_FACTORS = ["limits", "gaps", "asymmetric", "selection"]


@dataclass(frozen=True)
class Threshold:
    """A selection on the last column, which is sharp if its width is zero."""

    edge: float
    width: float

    def __call__(self, X: Any, y: Any = None) -> Any:
        margins = (X[:, -1] if y is None else y) - self.edge
        return special.expit(margins / self.width) if self.width else 1.0 * (margins > 0)


def _published(
    rng: Any, problem: Problem, values: Any, errors: Any, bars: Any
) -> tuple[Problem, Any]:
    """`errors` are those in the `values`. Gives the table by the names of its arguments."""
    (n, d), factors = values.shape, problem.factors
    chosen = [name for name in _FACTORS if rng.random() < 0.3] or [str(rng.choice(_FACTORS))]
    noisy, clean = bars.any(axis=0), np.arange(n) >= round(factors["share"] * n)
    table = {
        "values": values,
        "err": bars,
        "upper": np.zeros((n, d), bool),
        "lower": np.zeros((n, d), bool),
    }
    spread = np.subtract(*np.quantile(values[clean], [0.75, 0.25], axis=0))
    follows = noisy & (factors["bars"] == "measured")
    slopes = [
        np.polyfit(values[clean, j], np.log(bars[clean, j]), 1)[0] if follows[j] else 0
        for j in range(d)
    ]

    def record(new: Any) -> None:
        """Bars that come from the measured value come from the value that is recorded."""
        moves = np.clip(new - values, -4 * spread, 4 * spread) * clean[:, None]
        for name in {"err", "err_plus"} & table.keys():
            table[name] = table[name] * np.exp(slopes * moves)
        values[:] = new

    if "asymmetric" in chosen:
        ratios = 3 ** rng.uniform(-1, 1, d)
        down, up = 2 * bars / (1 + ratios), 2 * bars * ratios / (1 + ratios)
        sides = np.where(rng.random((n, d)) < ratios / (1 + ratios), -up, down)
        table |= {"err": down, "err_plus": up}
        record(values + clean[:, None] * (sides * np.abs(errors) / (bars + 1e-300) - errors))
    seen = np.ones(n, bool)
    if "selection" in chosen:
        edge = np.quantile(values[clean, -1], rng.uniform(0.1, 0.5))
        problem.estimator.selection = Threshold(edge, rng.choice([0, 0.2]) * spread[-1])
        seen = rng.random(n) < problem.estimator.selection(values)
    some = [j for j in range(d) if noisy[j] and (j == d - 1 or rng.random() < 0.4)]
    for j in some * ("limits" in chosen):
        sign, share = rng.choice([-1, 1]), rng.uniform(0.1, 0.6)
        limits = np.quantile(sign * values[clean & seen, j], share)
        limits += rng.choice([0, 0.3]) * spread[j] * rng.normal(size=n)
        beyond = table["upper" if sign > 0 else "lower"][:, j] = sign * values[:, j] < limits
        record(np.where(beyond[:, None] & (np.arange(d) == j), sign * limits[:, None], values))
    for j in some * ("gaps" in chosen):
        values[rng.random(n) < rng.uniform(0.1, 0.7), j] = np.nan
    factors = factors | {"n": int(seen.sum()), "incomplete": "+".join(chosen)}
    if problem.labels is not None:  # whether most of a component is cut off in some column
        lost = ~seen[:, None] | table["upper"] | table["lower"]
        parts = (lost[clean & (problem.labels == k)] for k in np.unique(problem.labels[clean]))
        factors["hidden"] = max(part.mean(axis=0).max() for part in parts) > 0.7
    return replace(problem, factors=factors), {name: part[seen] for name, part in table.items()}


def _enough(table: Any) -> bool:
    """Ten measured values in each column, for each column."""
    measured = ~(np.isnan(table["values"]) | table["upper"] | table["lower"])
    return bool(measured.sum(axis=0).min() >= 10 * measured.shape[1])


def _until_enough(rng: Any, largest: int, make: Any) -> tuple[Problem, Any]:
    while True:
        problem = make(rng, largest)
        given = problem.arguments
        values = np.column_stack([given[name] for name in ("X", "y") if name in given])
        bars = np.column_stack([given[name] for name in given if name.endswith("err")])
        problem, table = _published(rng, problem, values, values - problem.true_values, bars)
        if _enough(table):
            return problem, table


def line(rng: Any, largest: int) -> Problem:
    problem, table = _until_enough(rng, largest, complete.noisy_line)
    values = table.pop("values")
    arguments = {"X": values[:, :-1], "y": values[:, -1]}
    for name, part in table.items():
        arguments |= {f"x_{name}": part[:, :-1], f"y_{name}": part[:, -1]}
    return replace(problem, arguments=arguments)


def mixture(rng: Any, largest: int) -> Problem:
    problem, table = _until_enough(rng, largest, complete.mixture)
    return replace(problem, arguments={"X": table.pop("values"), **table})
