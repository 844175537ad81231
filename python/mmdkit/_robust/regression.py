"""The fit of a regression family, and what the regressor and the classifier share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._fit.base import Fitted, MinimumMMD
from .._fit.control import Control
from .._fit.estimates import Estimates
from .._fit.problem import Objective, Problem
from .._fit.robust import median, whiten
from .._fit.rows import Rows, check_enough_rows
from .._fit.source import Source, use_exact
from .._input import Table, draw_seed, make_rng
from .._typing import Bools, Data, Floats
from ..kernels._base import check_kernel
from .common import NEAR, PASSES, PILOT_ROWS, Outcome, solve
from .families import Family, Logistic
from .outliers import from_normal_scores
from .regression_start import Remoteness, regression_start
from .regression_view import RegressionView
from .support import into_support

_MOST_COLUMNS = 2500  # the Hessian is dense, and each of its columns costs a pass


@dataclass(frozen=True)
class _Unshrunk:
    """An objective whose rows' gradients are scaled up for the sandwich. A fit passes close to a
    row of leverage h, which hides all but 1 − h of its residual (HC3; MacKinnon & White 1985)."""

    objective: Objective
    factors: Floats

    def evaluate(self, theta: Floats, /) -> Floats:
        return self.objective.evaluate(theta)

    def row_terms(self, theta: Floats, /) -> Floats:
        terms = self.objective.row_terms(theta)
        terms[:, :, 1:] *= self.factors[:, None, None]
        return terms


def _problem(view: RegressionView, source: Source, seed: int | None) -> Problem:
    """The exact problem, or with a seed the simulated one."""

    def build(rows: Rows) -> tuple[Objective, float]:
        weights = rows.weights * view.emphasis(rows)
        return view.objective(rows, weights, seed), float(weights.sum())

    sample = source.sample
    if view.kernel_x is not None and source.rows is not None:
        sample = source.rows.tidy()  # a sample would have other pairs
    emphasis = view.emphasis(sample)
    exact = view.objective(sample, sample.weights * emphasis, None)
    whole = source.objective(build, in_parts=seed is None) if sample is source.sample else None
    whole = whole or (exact if seed is None else build(sample)[0])
    # The sandwich itself allows for the mean leverage.
    mean = min(len(view.start) / sample.size, 0.5)
    on_sample = _Unshrunk(exact, np.sqrt(1 - mean) / (1 - np.minimum(view.leverage(sample), 0.8)))
    units = np.ones_like(view.start)
    return Problem(
        whole, on_sample, sample, view.start, units, view.sds, view.information, emphasis
    )


def _use_exact(view: RegressionView, source: Source, solver: str) -> bool:
    exact = use_exact(None, source, solver)
    if view.kernel_x is not None and (not exact or source.rows is None):
        raise ValueError("kernel_x needs the exact solver, and data in memory")
    return exact


def _solve(
    view: RegressionView, source: Source, seed: int, control: Control
) -> tuple[Outcome, RegressionView]:
    """Also gives the view from the solution."""
    exact, binary = _use_exact(view, source, control.solver), isinstance(view.family, Logistic)
    if binary and view.tapered:
        control.inlier_fraction = 1.0  # two classes leave no room for a share of other values
    view = replace(view, self_weighted=binary and exact and not (view.user_kernel or view.kernel_x))
    for _ in range(PASSES):
        problem, report = _problem(view, source, None if exact else seed), view.report()
        solution = solve(problem, report, exact, control)
        used, view = view, view.moved_to(problem.squared(solution.theta))
        if control.remaining <= 0 or used.shift(solution.theta) < NEAR:
            break
    if view.tapered:
        some = view.some
        kept = 1 - from_normal_scores(view.surprise(some), some) if binary else used.some_taper
        solution = replace(solution, inlier_fraction=solution.inlier_fraction * float(kept.mean()))

    estimates = report.estimates(problem, solution)
    _flag(estimates, view.design.collinear, "columns of X are constant or collinear")
    if binary and _separated(view):
        _flag(estimates, np.ones_like(view.design.collinear), "X separates the classes")
    return Outcome(solution, estimates, used.kernel, view.space), view


def _separated(view: RegressionView) -> bool:
    """Whether every row that still counts is on its own side."""
    margins = view.eta(view.some) * (2 * view.some.values[:, 0] - 1)
    return bool(((margins > 0) | (margins < -30)).all())


def _flag(estimates: Estimates, columns: Bools, reason: str) -> None:
    estimates.flag("coef", columns, reason)
    estimates.flag("intercept", columns.any(), reason)


class LinearPredictor(MinimumMMD):
    """Subclasses also take `kernel` and `kernel_x`."""

    def _pilot(
        self, family: Family, known: float | None, table: Table, sample: Rows, grid: float
    ) -> RegressionView:
        # Where events are rare, a pilot needs all the rows that it can get.
        sparse = family.model._discrete and np.mean(sample.values != median(sample.values)) < 0.1
        count = max(PILOT_ROWS * (50 if sparse else 1), 20 * table.d)
        even = len(sample) <= count and (sample.weights == 1).all()
        some = sample if even else sample.evenly_weighted(count)
        X, y = some.covariates, some.values[:, 0]
        possible = family.model._possible(y)
        kernel, kernel_x = self.kernel, self.kernel_x
        if kernel is not None:
            kernel = check_kernel("kernel", kernel)._resolve([some.values], None)
        if kernel_x is not None:
            kernel_x = check_kernel("kernel_x", kernel_x)._resolve([X], table.columns)
        design = whiten(sample.covariates, sample.weights)
        remoteness = Remoteness.around(X)
        X, y = X[possible], y[possible]
        start = regression_start(family, X, y, design, remoteness(X) < 0.5, known, grid)
        return RegressionView(
            family,
            design,
            *start,
            free_dispersion=known is None,
            user_kernel=kernel,
            kernel_x=kernel_x,
            tapered=isinstance(self.contamination, str),
            remoteness=remoteness if isinstance(family, Logistic) else None,
            some=some,
        )

    def _fit_family(
        self, family: Family, known: float | None, table: Table, source: Source, **attributes: Any
    ) -> Self:
        """`known` is the dispersion, unless it is to be estimated."""
        # Wider tables than that get the smallest coefficients that fit, marked as not identified.
        check_enough_rows(source.sample, min(table.d + 2, 10), f"a fit to {table.d} covariate(s)")
        if table.d > _MOST_COLUMNS:
            raise ValueError(f"X has {table.d:,} columns, and the limit is {_MOST_COLUMNS:,}")
        source, grid = into_support(family.model, source, "y", "this family", self.kernel is None)

        def fit(control: Control) -> Fitted:
            view = self._pilot(family, known, table, source.sample, grid)
            outcome, view = _solve(view, source, draw_seed(make_rng(self.random_state)), control)
            rows, estimates = source.rows, outcome.estimates
            scores = None if rows is None else from_normal_scores(view.surprise(rows), rows)
            found = {"_centre": view.design.centre, "kernel_x_": view.kernel_x, **attributes}
            for name in estimates.names:
                found[f"{name}_"] = estimates.value(name)
                found[f"{name}_stderr_"] = estimates.stderr(name)
            return outcome.fitted(source, scores, found)

        return self._fit(table, fit)

    def _eta(self, X: Data) -> Floats:
        values, estimates = self._read_new(X).values, self._estimates
        slopes = estimates.value("coef")
        return np.asarray(estimates.value("_height") + (values - self._centre) @ slopes)

    def _summary_details(self) -> list[str]:
        if self.outliers_ is None:
            return []
        return [f"{self.outliers_.sum():,} rows flagged as outliers"]

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        return {"coef": self._feature_names}
