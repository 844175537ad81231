"""The fit of a regression family, from its pilot to its estimates."""

from dataclasses import dataclass, replace

import numpy as np

from .._fit.control import Control
from .._fit.estimates import Estimates
from .._fit.problem import Objective, Problem
from .._fit.rows import Rows
from .._fit.solvers import Solution
from .._fit.source import Source, use_exact
from .._typing import Bools, Floats
from .common import NEAR, PASSES, Outcome, solve
from .families import Logistic
from .logistic_start import overlap
from .outliers import from_normal_scores
from .regression_start import RIDGE
from .regression_view import RegressionView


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


@dataclass(frozen=True)
class _Penalised:
    objective: Objective
    view: RegressionView

    def evaluate(self, theta: Floats, /) -> Floats:
        terms = self.objective.evaluate(theta)
        terms[1] -= self.view.penalty(theta) / (2 * self.view.some.size)
        return terms

    def row_terms(self, theta: Floats, /) -> Floats:
        return self.objective.row_terms(theta)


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
    if view.thin:
        whole, exact = _Penalised(whole, view), _Penalised(exact, view)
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


def _is_thin(view: RegressionView) -> bool:
    """Whether a few rows hold the slopes finite, as they may if the start needed remote ones."""
    if not view.self_weighted:
        return False
    doubt = overlap(view.eta(view.some)) * view.some.size / len(view.some)
    return view.remoteness is None or doubt < len(view.coef)


def _passes(
    view: RegressionView, source: Source, seed: int | None, control: Control
) -> tuple[Problem, Solution, RegressionView, RegressionView]:
    """The last problem and its solution, the view that made it, and the view from the solution."""
    for _ in range(PASSES):
        problem = _problem(view, source, seed)
        solution = solve(problem, view.report(), seed is None, control)
        used, view = view, view.moved_to(problem.squared(solution.theta))
        if control.remaining <= 0 or used.shift(solution.theta) < NEAR:
            break
        if not view.thin and _is_thin(view):
            break
    return problem, solution, used, view


def solve_regression(
    view: RegressionView, source: Source, seed: int, control: Control
) -> tuple[Outcome, RegressionView]:
    """Also gives the view from the solution."""
    exact, binary = _use_exact(view, source, control.solver), isinstance(view.family, Logistic)
    if binary and view.tapered:
        control.inlier_fraction = 1.0  # two classes leave no room for a share of other values
    view = replace(view, self_weighted=binary and exact and not (view.user_kernel or view.kernel_x))
    pilot = replace(view, thin=_is_thin(view))
    problem, solution, used, view = _passes(pilot, source, None if exact else seed, control)
    if not pilot.thin and _is_thin(view) and control.remaining > 0:
        problem, solution, used, view = _passes(replace(pilot, thin=True), source, None, control)
    if view.tapered:
        some = view.some
        kept = 1 - from_normal_scores(view.surprise(some), some) if binary else used.some_taper
        solution = replace(solution, inlier_fraction=solution.inlier_fraction * float(kept.mean()))

    estimates = used.report().estimates(problem, solution)
    _flag(estimates, view.design.collinear, "columns of X are constant or collinear")
    if binary and _separated(view):
        _flag(estimates, np.ones_like(view.design.collinear), "X separates the classes")
    return Outcome(solution, estimates, used.kernel, view.space), view


def _separated(view: RegressionView) -> bool:
    """Whether every row that still counts is on its own side, or would be without the ridge."""
    some = view.some
    margins = view.eta(some) * (2 * some.values[:, 0] - 1)
    if not view.thin:
        return bool(((margins > 0) | (margins < -30)).all())
    margins = margins[view.emphasis(some) > 0.01]
    # Along the slopes, the ridge has half the curvature of separated rows that reach the boundary.
    curvature = view.family.information(margins, 1) @ np.minimum(margins, 30) ** 2
    ridge = RIDGE * view.coef[1:] @ view.coef[1:]
    return bool((margins > 0).all() or ridge > 0.25 * curvature * some.size / len(some))


def _flag(estimates: Estimates, columns: Bools, reason: str) -> None:
    estimates.flag("coef", columns, reason)
    estimates.flag("intercept", columns.any(), reason)
