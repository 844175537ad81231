"""What the fits of all kinds of model share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._fit.base import Fitted
from .._fit.control import Control
from .._fit.estimates import Estimates, Report
from .._fit.problem import Objective, Problem, profile
from .._fit.rows import Rows
from .._fit.solvers import Solution, solve_exact, solve_sgd
from .._fit.source import Source
from .._input import ErrorBars
from .._typing import Floats
from ..kernels import Gaussian, Kernel, Sum
from ..noise._laws import Gaussian as GaussianLaw
from ..noise._measurement import Noise

Builder = Callable[[Rows], Objective]

PILOT_ROWS = 4000  # behind starts and default kernels
# The kernel and the quadrature are set at a pilot fit. If the solution is further from it than
# this, in units of about √n standard errors, it becomes the pilot of another pass.
NEAR = 0.35
PASSES = 5


@dataclass(frozen=True)
class Settings:
    kernel: Kernel | None  # the user's, resolved
    noise_pairing: str
    seed: int


@dataclass(frozen=True)
class Outcome:
    solution: Solution
    estimates: Estimates
    kernel: Kernel
    space: str  # what the kernel acts on: "raw", "log" or "scores"
    pairing: str = "paired"

    def fitted(self, source: Source, scores: Floats | None, attributes: dict[str, Any]) -> Fitted:
        """`scores` are the rows' outlier scores."""
        shared = {
            "kernel_space_": self.space,
            "outlier_score_": scores,
            "outliers_": None if scores is None else scores > 0.5,
        }
        size = source.sample.size
        return Fitted(self.solution, self.estimates, self.kernel, size, shared | attributes)


def gaussian_ladder(widths: dict[float, float], scale: Any = 1.0) -> Kernel:
    """A sum of Gaussian kernels, from bandwidths in units of `scale` and their weights."""
    parts = [Gaussian(np.squeeze(width * scale)) for width in widths]
    return parts[0] if len(parts) == 1 else Sum(parts, list(widths.values()))


def make_problem(
    source: Source, build: Builder, start: Floats, surrogate: Builder | None = None, **fields: Any
) -> Problem:
    """For parameters that are already scaled to their units. An exact `surrogate` gives the
    curvature and the standard errors of a simulated objective."""
    on_sample = (surrogate or build)(source.sample)
    in_parts = surrogate is None and not isinstance(on_sample, _core.fit.StochasticObjective)
    whole = source.objective(lambda rows: (build(rows), float(rows.weights.sum())), in_parts)
    whole = whole or (build(source.sample) if surrogate else on_sample)
    return Problem(whole, on_sample, source.sample, start, np.ones_like(start), **fields)


def solve(problem: Problem, report: Report, exact: bool, control: Control) -> Solution:
    control.describe = lambda theta: report.describe(problem, theta)
    if problem.start.size:
        return solve_exact(problem, control) if exact else solve_sgd(problem, control)
    pi = profile(problem.objective.evaluate(problem.start), control.inlier_fraction)[2]
    nothing = np.empty((0, 0))
    return Solution("exact" if exact else "sgd", problem.start, pi, True, nothing, nothing)


def without_zero_noise(source: Source) -> Source:
    if source.sample.noise is None or source.noisy.any():
        return source
    return source.map(lambda rows: replace(rows, noise=None))


def as_gaussian(rows: Rows) -> Rows:
    """Rows whose noise is Gaussian with about the same centre and size, for rough fits."""
    noise = rows.noise
    if noise is None or noise.gaussian:
        return rows
    normal = Noise((GaussianLaw(),) * len(noise.laws), ErrorBars(noise.bars.sds * noise.sizes))
    return replace(rows.recentred(), noise=normal)


def noise_sds(rows: Rows) -> Floats:
    """(d,): a typical error of each column."""
    if rows.noise is None:
        return np.zeros(rows.values.shape[1])
    return np.asarray(np.median(rows.noise.bars.sds, axis=0) * rows.noise.sizes)
