"""A regression's MMD objectives, with the kernel and the row weights that a pilot fit sets.

θ holds the dispersion's parameter, if that is free, and then the coefficients' change from the
pilot's, all in units of about √n standard errors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ... import _core
from ..._data.coordinates import FAR
from ..._data.rows import Rows
from ..._engine.estimates import Quantities
from ..._engine.mmd import Objective, simulated_objective
from ..._measurement.blurs import kernel_blurs, narrowest
from ..._resistant.design import leverages
from ..._resistant.rings import SetAside
from ..._typing import Floats, Ints
from ...kernels import Gaussian as GaussianKernel
from ...kernels import Kernel
from ...models._sites import Resolution
from ..laws.nodes import site_scores, site_table
from .families import Gaussian, Logistic, NegativeBinomial
from .pairs import partners
from .regression import Regression, taper

_STEP = 0.7  # of the rules, in normal scores
# Fitting p coefficients shrinks the variance of residuals by p / n for least squares, and by this
# many times that under the default kernel. docs/methods/robust.md derives it.
_OVERFIT = 1.64
# A kernel this many steps of the responses wide gives the next step 97% of its weight.
_STEPS_WIDE = 4
_NO_PARTNERS = (np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp), np.empty(0))


@dataclass(frozen=True, kw_only=True)
class PilotFit(Regression):
    user_kernel: Kernel | None
    kernel_x: Kernel | None
    # Whether to drop gross outliers. The inlier fraction makes up for outliers that are spread as
    # the other rows are. Those at leverage points would still pull through their self term.
    tapered: bool
    aside: SetAside
    subset: Rows  # a sample of the data
    self_weighted: bool = False  # the objective applies the logistic weights itself, as it moves
    # Few rows hold the logistic slopes finite. A bounded loss would give up on them, so the fit
    # is the likelihood's, with its ridge.
    nearly_separated: bool = False
    at_poisson_limit: bool = False  # a dispersion that is estimated, but cannot be told from zero

    @property
    def space(self) -> str:
        return self.family.space if self.user_kernel is None else "raw"

    @property
    def kernel(self) -> Kernel:
        scale = (
            max(np.sqrt(self.dispersion), _STEPS_WIDE * self.resolution) if self._gaussian else 1
        )
        return self.user_kernel or GaussianKernel(self.family.bandwidth * scale)

    @property
    def _gaussian(self) -> bool:
        return isinstance(self.family, Gaussian)

    def row_scores(self, rows: Rows) -> Floats:
        """The normal score of each response's tail probability under the pilot."""
        dispersions = self.dispersions(rows.covariates)
        return self.normal_scores(rows.values[:, 0], self.eta(rows), dispersions)

    def taper(self, rows: Rows) -> Floats:
        """All but zero for the rows that are set aside, and for gross outliers."""
        weights = 1.0 - self.aside(rows.covariates)
        if self.tapered:
            dispersions = self.dispersions(rows.covariates)
            weights *= taper(self.tail_scores(rows.values[:, 0], self.eta(rows), dispersions))
        return np.asarray(np.maximum(weights, 1e-200))

    @cached_property
    def subset_taper(self) -> Floats:
        return self.taper(self.subset)

    @cached_property
    def row_information(self) -> Floats:
        """In η, for the sample's rows."""
        return self.information_of(self.subset)

    def information_of(self, rows: Rows) -> Floats:
        weights = self.subset_taper if rows is self.subset else self.taper(rows)
        return weights * self.family.information(self.eta(rows), self.dispersions(rows.covariates))

    def row_weights(self, rows: Rows) -> Floats:
        """The factor on each row's weight."""
        factors = self.subset_taper if rows is self.subset else self.taper(rows)
        if self.user_kernel is not None or self._gaussian or self.self_weighted:
            return factors
        return np.asarray(factors * self.family.row_weights(self.eta(rows), self.unit**-2))

    @cached_property
    def unit(self) -> float:
        """Of η."""
        return float((self.row_information.mean() + 1e-300) ** -0.5)

    @cached_property
    def _affine(self) -> tuple[Floats, Floats]:
        """φ at η = 0 is origin + basis θ[:1]."""
        origin = self.family.origin(self.dispersion)
        if not self.free_dispersion:
            return origin, np.empty((len(origin), 0))
        if self._gaussian:
            return 0 * origin, origin[:, None]
        return origin, np.sqrt(2) * np.array(self.family.dispersion_direction)[:, None]

    @property
    def sds(self) -> Ints:
        return np.arange(int(self._gaussian and self.free_dispersion))

    @property
    def start(self) -> Floats:
        start = np.zeros(self.free_dispersion + len(self.coef))
        start[self.sds] = 1
        return start

    @property
    def information(self) -> Floats:
        full, r = self.columns(self.subset.covariates), int(self.free_dispersion)
        shares = self.row_information * self.unit**2 / len(full)
        matrix = np.eye(len(self.start))
        matrix[r:, r:] = (full.T * shares) @ full
        return matrix + 1e-10 * np.diag(np.diag(matrix))

    def score_factors(self, rows: Rows) -> Floats:
        """For the sandwich, of rows that stand for all the data.

        A fit passes close to a row of leverage h, which hides all but 1 − h of its residual (HC3;
        MacKinnon & White 1985). The sandwich itself allows for the mean leverage.
        """
        full, mean = self.columns(rows.covariates), min(len(self.start) / rows.size, 0.5)
        information = self.information_of(rows) * self.unit**2
        own = rows.unit_weights * leverages(full, information, rows.weights)
        return np.asarray(np.sqrt(1 - mean) / (1 - np.minimum(own, 0.8)))

    def _rules(self, eta: Floats, y: Floats) -> tuple[Floats, Ints, Floats]:
        """The table of sites, each row's rule in it, and where the kernel sees each response."""
        family, model = self.family, self.family.model
        if self._gaussian or isinstance(family, Logistic):
            sites = model._sites(family.params(np.zeros(()), 1), Resolution(_STEP, 1.0), "raw")
            return site_table(sites, sites.value), np.zeros(len(y), dtype=np.intp), y
        snapped = family.snap(np.clip(eta, *family.limits), self.dispersion)
        levels, groups = np.unique(snapped, return_inverse=True)
        if self.space == "scores":
            params = family.params(levels[:, None], self.dispersion)
            # Very overdispersed counts grow manyfold from one normal score to the next.
            finer = max(self.dispersion, 1) if model._discrete else 1
            sites = model._sites(params, Resolution(_STEP / min(finer, 8)), "scores")
            scores = model._data_scores(family.params(snapped, self.dispersion), y)
            return site_table(sites, site_scores(model, params, sites, _STEP)), groups, scores
        resolution = Resolution(_STEP, narrowest(self.kernel._terms(1)))
        rules = [
            model._sites(family.params(at, self.dispersion), resolution, "raw") for at in levels
        ]
        table = np.full((5, len(rules), max(len(rule.a) for rule in rules)), -np.inf)
        for g, rule in enumerate(rules):
            table[:, g, : len(rule.a)] = site_table(rule, rule.value)[:, 0]
        return table, groups, y

    def objective(self, rows: Rows, weights: Floats, seed: int | None) -> Objective:
        """The exact one, or with a seed the simulated one."""
        eta, y = self.unclipped_eta(rows), rows.values[:, 0]
        if self._gaussian and (self.kernel_x is None or self.user_kernel is None):
            eta, y = np.zeros_like(eta), y - eta  # residuals lose no digits to an offset
        covariates = self.columns(rows.covariates)
        covariates *= self.unit
        if self.trend is not None:
            sds = self.trend(rows.covariates)
            y, covariates = y / sds, covariates / sds[:, None]
        if self.self_weighted:
            covariates *= (signs := 2 * y - 1)[:, None]
            floor = Logistic.weight_floor * self.unit**-2
            return _core.models.LogisticObjective(signs * eta, covariates, weights, floor)
        y, blurs = np.clip(y, -(FAR**2), FAR**2), kernel_blurs(self.kernel._terms(1))
        if self._gaussian and self.kernel_x is None and seed is None:
            return _core.models.GaussianRegressionObjective(
                y, covariates, weights, blurs, np.sqrt(self.dispersion), self.free_dispersion
            )
        table, groups, values = self._rules(eta, y)
        direction = np.array(self.family.direction)
        model = _core.models.NodeModel(
            self.family.law, table, False, *self._affine, direction, eta, covariates, groups
        )
        if seed is not None:
            return simulated_objective(model, self.kernel._native(1), values, weights, None, seed)
        pairs = _NO_PARTNERS
        if self.kernel_x is not None:
            budget = 40_000 if table.shape[2] < 8 or isinstance(self.family, Logistic) else 10_000
            pairs = partners(rows.covariates, weights, self.kernel_x, budget)
        return _core.models.RegressionObjective(model, values, weights, blurs, *pairs)

    def _change(self, theta: Floats) -> Floats:
        return self.unit * theta[..., int(self.free_dispersion) :]

    def _dispersion(self, phi: Floats) -> Floats:
        """From θ with its sds squared."""
        if not self.free_dispersion:
            return np.full(phi.shape[:-1], self.dispersion)
        if self._gaussian:
            return self.dispersion * phi[..., 0]
        origin, basis = self._affine
        return np.asarray(self.family.dispersion(origin + phi[..., :1] * basis[:, 0]))

    def shift(self, theta: Floats) -> float:
        """How far θ is from the pilot, in sds of the rows' laws."""
        moves = self.columns(self.subset.covariates) @ self._change(theta)
        moves = np.abs(moves) * np.sqrt(self.row_information)
        spread = 0.0
        if self.free_dispersion:
            squared = np.where(np.isin(0, self.sds), theta**2, theta)
            ratio = max(float(self._dispersion(squared)), self.least_dispersion) / self.dispersion
            spread = abs(np.sqrt(ratio) - 1) if self._gaussian else abs(np.log(ratio)) / np.sqrt(2)
        return float(max(np.sqrt(np.mean(moves**2)), moves.max() / 4, spread))

    def moved_to(self, phi: Floats) -> "PilotFit":
        """From θ with its sds squared. A dispersion of zero could not set a kernel."""
        dispersion = max(float(self._dispersion(phi)), self.dispersion / 16, self.least_dispersion)
        return replace(self, coef=self.coef + self._change(phi), dispersion=dispersion)

    @property
    def mean_response(self) -> float:
        """For counts, whose dispersion is reported at that mean."""
        if not isinstance(self.family, NegativeBinomial):
            return 1.0
        return float(np.average(self.family.mean(self.eta(self.subset)), weights=self.subset_taper))

    def quantities(self) -> Quantities:
        unshrink, mean = 1.0, self.mean_response
        if self.free_dispersion and self.user_kernel is None and self.kernel_x is None:
            unshrink = max(1 - len(self.coef) / self.subset.size, 0.5) ** -_OVERFIT
        return Quantities(
            lambda phi: self.named(self._change(phi), self._dispersion(phi) * unshrink, mean),
            self.scales(mean),
        )
