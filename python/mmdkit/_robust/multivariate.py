"""The fit of one Gaussian or one point mass, through the closed form for latent mixtures."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import _core
from .._fit.control import Control
from .._fit.estimates import Named, Report, Scale
from .._fit.pairing import Pairing
from .._fit.problem import Objective
from .._fit.robust import grid_step
from .._fit.rows import Rows
from .._fit.simulated import simulated_objective
from .._fit.source import Source, use_exact
from .._latent.fit import find_latent_trends
from .._latent.frame import Frame
from .._latent.kernel import FitKernel, UserKernel
from .._latent.plan import Plan
from .._latent.state import Latent
from .._typing import Floats, Ints
from ..kernels import Gaussian, Kernel, Mapped
from ..models import Dirac, MultivariateGaussian
from .common import (
    NEAR,
    PASSES,
    PILOT_ROWS,
    Outcome,
    Settings,
    as_gaussian,
    make_problem,
    noise_sds,
    solve,
)
from .scatter import robust_scatter, squared_distances

Joint = MultivariateGaussian | Dirac

_MOST_COLUMNS = 69  # for a free covariance, whose Hessian is dense
_VARIANCE_RATIO = 1.38  # of the default fit's covariance entries to maximum likelihood's


@dataclass(frozen=True)
class _Restricted:
    """An objective in the entries `free` of θ, with the others as in `theta`."""

    objective: Objective
    theta: Floats
    free: Ints

    def _whole(self, theta: Floats) -> Floats:
        whole = self.theta.copy()
        whole[self.free] = theta
        return whole

    def evaluate(self, theta: Floats, /) -> Floats:
        return self.objective.evaluate(self._whole(theta))[:, np.append(0, 1 + self.free)]

    def row_terms(self, theta: Floats, /) -> Floats:
        return self.objective.row_terms(self._whole(theta))[:, :, np.append(0, 1 + self.free)]


def _known(model: Joint, d: int) -> tuple[Floats | None, Floats | None]:
    """The fixed mean and covariance."""
    mean, cov = (
        (model.loc, np.zeros((d, d))) if isinstance(model, Dirac) else (model.mean, model.cov)
    )
    if (np.ndim(mean) and len(mean) != d) or (cov is not None and len(cov) != d):
        raise ValueError(f"X has {d} column(s), which does not match {model!r}")
    return (
        None if mean is None else np.full(d, mean, dtype=float),
        None if cov is None else np.array(cov),
    )


def _bandwidth(d: int) -> float:
    """In sds. With γ = 1 / (1 + h²), the variance ratio is (1 + γ² / (1 + 2γ))^(d/2 + 2)."""
    excess = _VARIANCE_RATIO ** (1 / (d / 2 + 2)) - 1
    return float(np.sqrt(1 / (excess + np.sqrt(excess**2 + excess)) - 1))


@dataclass(frozen=True)
class _View:
    """A plan, and which of its parameters are free."""

    model: Joint
    plan: Plan
    theta: Floats
    free: Ints

    @property
    def sds(self) -> Ints:
        return np.flatnonzero(np.isin(self.free, self.plan.latent.layout.sds))

    def objective(self, rows: Rows, seed: int | None) -> Objective:
        """The exact one, or with a seed the simulated one."""
        plan, rows = self.plan, self.plan.prepare(rows)[0]
        if seed is None:
            return _Restricted(plan.exact_objective(rows, plan.sample.size), self.theta, self.free)
        whole = plan.latent.layout.native(rows.covariates)
        model = _core.models.Restricted(whole, self.theta, self.free)
        kernel = _core.kernel.Kernel(plan.kernel.terms)
        noise = plan.pairing.native(rows, plan.frame.map)
        return simulated_objective(model, kernel, rows.values, rows.weights, noise, seed)

    def report(self, noise: Floats) -> Report:
        """`noise` is a typical error variance."""
        frame, layout = self.plan.frame, self.plan.latent.layout
        inverse, held = frame.inverse, self.theta.copy()
        held[layout.sds] **= 2
        point = isinstance(self.model, Dirac)
        columns = 0 if point and layout.d == 1 else slice(None)

        def named(phi: Floats) -> Named:
            whole = np.tile(held, (*phi.shape[:-1], 1))
            whole[..., self.free] = phi
            latent = layout.from_squared(whole)
            mean = (latent.means[..., 0, :] @ inverse.T)[..., columns]
            if point:
                return {"loc": mean}
            return {"mean": mean, "cov": inverse @ latent.covariances[..., 0, :, :] @ inverse.T}

        centre = Scale(origin=frame.origin[columns])
        spread = Scale(np.where(np.eye(layout.d), noise, np.inf))
        return Report(named, {"loc": centre, "mean": centre, "cov": spread})


def _view(
    model: Joint, mean: Floats, seen: Floats, kernel: Kernel | None, some: Rows, sample: Rows
) -> _View:
    """Near a pilot mean and covariance of the noisy rows."""
    d = len(mean)
    known_mean, known_cov = _known(model, d)
    if kernel is None:
        matrix = np.tril(np.linalg.inv(np.linalg.cholesky(seen)))
        inner = Gaussian(2.0 if isinstance(model, Dirac) and some.noise is None else _bandwidth(d))
        in_frame = FitKernel(inner._terms(d), Mapped(inner, matrix))
    else:
        user = UserKernel.read(kernel, some.values, None, np.arange(d))
        scales = np.sqrt(np.diag(user.matrix @ seen @ user.matrix.T))
        matrix, in_frame = user.matrix / scales[:, None], user.scaled(scales)
    origin, empty = mean if known_mean is None else known_mean, np.empty((d, 0))
    frame = Frame(origin, matrix, empty, np.empty(0), np.empty((0, 0)), 1e-6 / np.diag(matrix))
    if known_cov is None:
        values, vectors = np.linalg.eigh(matrix @ (seen - np.diag(noise_sds(some) ** 2)) @ matrix.T)
        cov = vectors * np.maximum(values, 0.05 if some.noise else 1e-12) @ vectors.T
    else:
        cov = matrix @ known_cov @ matrix.T
    latent = Latent(np.ones(1), np.zeros((1, d)), cov[None], np.empty(0), empty)
    theta = latent.layout.pack(latent)
    free = np.flatnonzero(
        np.where(np.arange(len(theta)) < d, known_mean is None, known_cov is None)
    )
    return _View(model, Plan(frame, latent, in_frame, Pairing(), None, sample), theta, free)


def fit_multivariate(model: Joint, source: Source, settings: Settings, control: Control) -> Outcome:
    d = source.sample.values.shape[1]
    some = source.sample.evenly_weighted(max(PILOT_ROWS, 20 * d))
    known_mean, known_cov = _known(model, d)
    if known_cov is None and d > _MOST_COLUMNS:
        raise ValueError(
            f"X has {d} columns, and a free covariance allows {_MOST_COLUMNS}; give cov a value, "
            "or use Dirac() for the centre alone"
        )
    point, noise = isinstance(model, Dirac), noise_sds(some) ** 2
    grids = np.zeros(d) if point else np.array([grid_step(column) for column in some.values.T])
    mean, seen = robust_scatter(as_gaussian(some).values, (0.4 * grids) ** 2 + 0.01 * noise)
    if known_mean is not None:
        seen = seen + np.outer(mean - known_mean, mean - known_mean)
    if known_cov is not None and not point:
        seen = known_cov + np.diag(noise) + 1e-9 * np.diag(np.diag(seen))

    view = _view(model, mean, seen, settings.kernel, some, source.sample)
    pairing = Pairing(pooled=some.varied_noise and settings.noise_pairing == "pooled")
    if settings.noise_pairing == "auto" and some.varied_noise and not point:
        frame, inliers = view.plan.frame, squared_distances(some.values, mean, seen) < 25 + 4 * d
        pairing = Pairing(
            trends=find_latent_trends(frame.apply(some), frame, view.plan.latent, inliers)
        )
    for _ in range(PASSES):
        view = replace(view, plan=replace(view.plan, pairing=pairing))
        exact = use_exact(view.plan.obstacle(), source, control.solver)
        build = partial(view.objective, seed=None if exact else settings.seed)
        alone = exact or not view.plan.has_surrogate()
        surrogate = None if alone else partial(view.objective, seed=None)
        problem = make_problem(source, build, view.theta[view.free], surrogate, sds=view.sds)
        report, kernel = view.report(noise), view.plan.kernel.public
        solution = solve(problem, report, exact, control)
        moved = np.abs(np.abs(solution.theta) - np.abs(problem.start))
        # Too few rows a column let a fit collapse, and its next kernel would follow it.
        if point or some.size < 10 * d or control.remaining <= 0 or (moved < NEAR).all():
            break
        found = report.describe(problem, solution.theta)
        seen = found["cov"] + np.diag(noise + (0.4 * grids) ** 2) + seen / 16
        view = _view(model, found["mean"], seen, settings.kernel, some, source.sample)
    return Outcome(solution, report.estimates(problem, solution), kernel, "raw", pairing.name)


def multivariate_objective(model: Joint, rows: Rows, kernel: Kernel, seed: int) -> Objective:
    """For a model whose parameters are all fixed, and a kernel of one term."""
    d = rows.values.shape[1]
    spread = np.diag(kernel._terms(d)[0].inverse_bandwidth ** -2.0)
    view = _view(model, np.zeros(d), spread, kernel, rows, rows)
    return view.objective(rows, seed if view.plan.obstacle() else None)
