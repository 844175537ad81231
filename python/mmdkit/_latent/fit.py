"""A latent mixture's fit, from the search for a start to the solution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._fit.control import Control
from .._fit.estimates import Estimates, Report
from .._fit.pairing import Pairing
from .._fit.problem import Objective, Problem, profile
from .._fit.rows import Rows
from .._fit.solvers import Solution, approach, solve_exact, solve_sgd
from .._fit.source import Source, use_exact
from .._fit.trend import Latents, Trend, find_trends
from .._typing import Bools, Floats
from .emphasis import Emphasis
from .frame import Frame
from .kernel import UserKernel, default_kernel, whitening
from .likelihood import ROUGH, Likelihood, posterior
from .plan import Plan
from .search import Candidate, Search, typical_noise
from .state import Latent, Layout
from .tilt import untilted

_TREND_PASSES = 2
# The Hessian and the information matrix are dense, and each column of the first costs a pass.
_MOST_PARAMETERS = 2500


@dataclass(frozen=True)
class Settings:
    n_components: int | None  # None to choose it
    kernel: UserKernel | None
    noise_pairing: str
    seed: int
    # How to present the parameters of a frame and a layout, given a typical error variance in z.
    report: Callable[[Frame, Layout, Floats], Report]


@dataclass(frozen=True)
class LatentFit:
    plan: Plan
    latent: Latent
    solution: Solution
    estimates: Estimates


def search_rows(sample: Rows) -> Rows:
    """The rows that the search sees. More data can show finer structure, and so get more rows."""
    return sample.evenly_weighted(max(2000, round(20 * np.sqrt(sample.size))))


def check_size(layout: Layout) -> None:
    if layout.size > _MOST_PARAMETERS:
        raise ValueError(
            f"X has too many columns for this model: it would have {layout.size:,} parameters, and "
            f"the limit is {_MOST_PARAMETERS:,}; use fewer columns with errors, or fewer components"
        )


def _candidates(search: Search, start: Latent, n_components: int | None) -> list[Candidate]:
    first = search.refine(start)
    if start.means.shape[1] == 0:
        return [first]
    return [search.choose(first)] if n_components is None else search.of_size(first, n_components)


def _best_start(
    rows: Rows, starts: Sequence[tuple[Frame, Latent]], settings: Settings, control: Control
) -> tuple[Search, Candidate]:
    """Of the search's results, the one with the lowest MMD under the first's kernel.

    A likelihood would give too much to fit a few far rows; the MMD weighs rows by number alone.
    """
    searches = [Search(rows, frame, control.inlier_fraction != 1) for frame, _ in starts]
    found = [
        (search, candidate)
        for search, (_, start) in zip(searches, starts, strict=True)
        for candidate in _candidates(search, start, settings.n_components)
    ]
    if len(found) == 1:
        return found[0]
    judge = _plan(rows, found[0][0].frame, found[0][1].latent, None, Pairing())
    if rows.noise and judge.obstacle():  # Gaussian noise of the same size is enough to rank starts
        judge = replace(judge, sample=replace(rows, noise=None))

    def loss(search: Search, candidate: Candidate) -> float:
        frame = replace(search.frame, map=judge.frame.map)
        latent = candidate.latent.transformed(frame.map @ search.frame.inverse)
        plan = replace(judge, frame=frame, latent=latent)
        objective = plan.exact_objective(plan.prepare(rows)[0], rows.size)
        return profile(objective.evaluate(latent.layout.pack(latent)), control.inlier_fraction)[0]

    return min(found, key=lambda pair: loss(*pair))


def find_latent_trends(rows: Rows, frame: Frame, latent: Latent, inliers: Bools) -> list[Trend]:
    """For equally weighted rows in the frame's coordinates."""
    if not rows.varied_noise or inliers.sum() < 8:
        return []
    size = min(rows.size, len(rows)) * inliers.mean()
    rows = rows.take(np.flatnonzero(inliers))
    assert rows.noise is not None
    layout = latent.layout
    open_minded = layout.unpack(layout.start(latent, typical_noise(rows, frame))[0])
    known = posterior(rows, frame, open_minded, ROUGH)
    effects = frame.shift + frame.inverse @ latent.shift
    measured = (rows.values - rows.covariates @ latent.shift.T) @ frame.inverse.T
    means = known.means @ frame.inverse.T
    mean, covariance = open_minded.moments()
    variances = np.einsum(
        "ij,jk,ik->i", frame.inverse, covariance + np.diag(frame.floor), frame.inverse
    )
    prior = frame.inverse @ mean, variances
    latents = Latents(means, known.variances, rows.covariates, effects, size, measured, prior)
    return find_trends(latents, rows.noise.bars.sds)


def _plan(
    sample: Rows, frame: Frame, latent: Latent, user: UserKernel | None, pairing: Pairing
) -> Plan:
    some = sample.evenly_weighted(2000)
    if user is not None:
        matrix = user.matrix @ frame.inverse
        variances = np.einsum("kjj->kj", latent.transformed(matrix).joint()[1])
        scales = np.sqrt(latent.weights @ variances + typical_noise(some, frame.then(matrix)))
        matrix = np.tril(matrix) / scales[:, None]
        return Plan(
            frame.then(matrix),
            latent.transformed(matrix),
            user.scaled(scales),
            pairing,
            None,
            sample,
        )

    matrix = whitening(latent, some, frame)
    frame, latent = frame.then(matrix), latent.transformed(matrix)
    noise = frame.noise_variances(some.noise) if some.noise else np.zeros((1, len(matrix)))
    noises = [noise] * len(latent.weights)
    if pairing.trends and len(noises) > 1:  # components then differ in their error bars
        labels = Likelihood(frame.apply(some), frame, ROUGH).scores(latent)[:, :, 0].argmax(axis=1)
        noises = [noise[labels == k] if k in labels else noise for k in range(len(noises))]
    kernel, emphasis = default_kernel(latent, noises, frame), None
    if some.noise and len(noise) > 1 and not pairing.pooled:
        if pairing.trends:
            noise = frame.noise_variances(
                pairing.row_noise(some.noise, frame.apply(some).covariates)
            )
        emphasis = Emphasis.choose(latent, noise, frame.floor, kernel)
    return Plan(frame, latent, kernel, pairing, emphasis, sample)


def _use_exact(plan: Plan, source: Source, solver: str) -> bool:
    if not use_exact(plan.obstacle(), source, solver):
        return False
    return solver == "exact" or source.rows is None or plan.exact_is_faster(source.n_rows)


def _problem(plan: Plan, source: Source, rows: Rows, outliers: Floats, seed: int | None) -> Problem:
    """The exact problem, or with a seed the simulated one. `rows` are the search's."""
    size = plan.sample.size

    def build(part: Rows) -> tuple[Objective, float]:
        part = plan.prepare(part)[0]
        objective = (
            plan.exact_objective(part, size)
            if seed is None
            else plan.simulated_objective(part, seed)
        )
        return objective, float(part.weights.sum())

    # SGD takes its curvature from the closed form where it can, which is free of simulation noise.
    sample, emphasis = plan.prepare(plan.sample)
    closed = seed is None or plan.has_surrogate()
    on_sample = plan.exact_objective(sample, size) if closed else build(plan.sample)[0]
    whole = source.objective(build, in_parts=seed is None) or (
        build(plan.sample)[0] if closed and seed is not None else on_sample
    )
    layout = plan.latent.layout
    start, units = layout.start(plan.latent, typical_noise(rows, plan.frame))
    information = None
    if seed is None:
        inliers = plan.frame.apply(rows.take(np.flatnonzero(outliers <= max(0.5, outliers.min()))))
        native = Likelihood(inliers, plan.frame, ROUGH).native(layout)
        information = native.information(start, np.zeros(len(inliers)))
    slack = np.where(layout.response & (np.arange(layout.size) < layout.line_begin), 5.0, 1.0)
    return Problem(
        whole, on_sample, plan.sample, start, units, layout.sds, information, emphasis, slack
    )


def fit_latent(
    source: Source,
    rows: Rows,
    starts: Sequence[tuple[Frame, Latent]],
    settings: Settings,
    control: Control,
) -> LatentFit:
    """`rows` are `search_rows(source.sample)`, which the starts were made from."""
    search, candidate = _best_start(rows, starts, settings, control)
    for start in starts if control.inlier_fraction != 1 else ():
        search, candidate = untilted(rows, start, search, candidate, settings.n_components)
    outliers = candidate.blend.outlier_scores
    pairing = Pairing(pooled=rows.varied_noise and settings.noise_pairing == "pooled")
    if settings.noise_pairing == "auto":
        pairing = Pairing(
            trends=find_latent_trends(search.rows, search.frame, candidate.latent, outliers < 0.5)
        )
    plan = _plan(source.sample, search.frame, candidate.latent, settings.kernel, pairing)
    seed = None if _use_exact(plan, source, control.solver) else settings.seed

    layout = plan.latent.layout
    report = settings.report(plan.frame, layout, typical_noise(rows, plan.frame))
    problem = _problem(plan, source, rows, outliers, seed)
    control.describe = lambda theta: report.describe(problem, theta)
    if seed is None and pairing.trends:  # move the trend's nodes to where the fit has gone
        for _ in range(_TREND_PASSES):
            moved = replace(plan, latent=layout.unpack(approach(problem, control)))
            plan = plan if moved.obstacle() else moved
            problem = _problem(plan, source, rows, outliers, seed)
    solution = solve_exact(problem, control) if seed is None else solve_sgd(problem, control)
    return LatentFit(
        plan, layout.unpack(solution.theta), solution, report.estimates(problem, solution)
    )
