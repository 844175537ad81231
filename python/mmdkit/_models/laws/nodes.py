"""A law on the line as a weighted set of nodes, which are placed for a pilot fit and a kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ... import _core
from ..._data.coordinates import FAR
from ..._data.rows import Rows
from ..._engine.estimates import Named, Quantities, Scale
from ..._engine.mmd import Objective, simulated_objective
from ..._measurement.blurs import is_gaussian, line_noise, narrowest
from ..._measurement.measurement import Measurement
from ..._typing import Floats, Ints
from ...kernels import Kernel
from ...models._base import Params
from ...models._sites import Resolution, Sites
from ...models._univariate import Univariate
from ...noise._quadrature import is_scale_mixture
from .skewed import skewed_objective

_LINKS: dict[str, Any] = {"log": np.log, "logit": special.logit}
_INVERSE_LINKS: dict[str, Any] = {
    "log": lambda phi: np.exp(np.clip(phi, -200, 200)),
    "logit": lambda phi: special.expit(np.clip(phi, -200, 36)),
}
_NO_COVARIATES = (np.empty(0), np.empty(0), np.empty(0, dtype=np.intp))


def site_table(sites: Sites, positions: Any) -> Floats:
    """(5, rules, sites), for the core."""
    table = np.array(np.broadcast_arrays(*sites._replace(value=positions)))
    return table.reshape(5, -1, table.shape[-1])


def site_scores(model: Univariate, p: Params, sites: Sites, step: float) -> Floats:
    """The normal scores of sites that were placed for a kernel on those scores."""
    if model._discrete:
        return model._scores(p, sites.value)
    count = np.shape(sites.value)[-1]
    return np.asarray((np.arange(count) - (count - 1) / 2) * step)


@dataclass(frozen=True)
class NodeLaw:
    model: Univariate
    pilot: Params
    kernel: Kernel
    space: str
    origin: float  # subtracted from the data, so that an offset costs no accuracy
    subset: Rows  # a sample of the data
    measurement: Measurement
    resolution: Resolution | None = None  # if not that of the kernel with the noise
    atoms: bool = False  # whether each node must stand for one true value

    @cached_property
    def _terms(self) -> Any:
        return self.kernel._terms(1)

    def why_no_closed_form(self) -> str | None:
        if self.subset.noise is not None and not is_scale_mixture(self.subset.noise.laws[0]):
            return "noise must be Gaussian, Laplace or Student t"
        noise, skewed = self.subset.noise, self.subset.marks and self.subset.marks.skews is not None
        if noise and skewed and (self.measurement.pool is not None or not noise.gaussian):
            return "asymmetric error bars must be Gaussian and paired"
        simple = self.model._smooth_nodes and self.subset.noise is None
        return None if simple or is_gaussian(self._terms) else "kernel must be Gaussian"

    @cached_property
    def _table(self) -> Floats:
        if self.space == "scores":
            sites = self.model._sites(self.pilot, Resolution(0.25), self.space)
            return site_table(sites, site_scores(self.model, self.pilot, sites, 0.25))
        width, noise = narrowest(self._terms), self.subset.noise
        if noise is not None and noise.gaussian:
            width = np.hypot(width, noise.bars.sds.min())
        resolution = self.resolution or Resolution(0.5, width)
        if self.atoms:
            sites = self.model._atoms(self.pilot, resolution)
        else:
            sites = self.model._sites(self.pilot, resolution, self.space)
        return site_table(sites, sites.value - self.origin)

    @cached_property
    def _phi(self) -> Floats:
        def entry(name: str, link: str) -> float:
            if name not in self.pilot:
                return 0.0
            return float(_LINKS.get(link, float)(self.pilot[name]) - (link == "loc") * self.origin)

        return np.array([entry(*slot) for slot in self.model._links.items()])

    @cached_property
    def _free(self) -> list[int]:
        free = self.pilot.keys() - self.model._fixed.keys()
        return [j for j, name in enumerate(self.model._links) if name in free]

    @property
    def sds(self) -> Ints:
        links = list(self.model._links.values())
        return np.flatnonzero([links[j] == "sd" for j in self._free])

    def _native(self, origin: Floats, basis: Floats) -> _core.models.NodeModel:
        law = (self.atoms and self.model._atom_law) or self.model._law
        logs = self.space == "log"
        return _core.models.NodeModel(
            law, self._table, logs, origin, basis, 0 * origin, *_NO_COVARIATES
        )

    @cached_property
    def native(self) -> _core.models.NodeModel:
        return self._native(*self._affine[:2])

    @cached_property
    def nodes(self) -> Floats:
        """The pilot's nodes, as `NodeModel.nodes` gives them."""
        return self._native(self._phi, np.empty(0)).nodes(np.empty(0), 0)

    def params(self, theta: Floats) -> Params:
        phi = theta.copy()
        phi[self.sds] **= 2
        return self.quantities.describe(phi) | self.model._fixed

    def table(self, theta: Floats) -> Floats:
        """(3, 1 + p, count): the nodes' weights, means and variances, with weighted slopes in θ."""
        nodes = self.native.nodes(theta, 0)
        return np.concatenate([nodes[:, :1], self._affine[1].T @ nodes[:, 1:]], axis=1)

    @cached_property
    def _inflation(self) -> float:
        """How much wider the noise makes the law."""
        if self.subset.noise is None:
            return 1.0
        noise = float(self.subset.typical_errors[0])
        return float(np.hypot(1, noise / max(self.model._spread(self.pilot), 1e-6 * noise, 1e-300)))

    @cached_property
    def _affine(self) -> tuple[Floats, Floats, Floats]:
        """φ = origin + basis θ, in which θ has units of one, and the θ of the pilot."""
        free, units = self._free, self.model._units(self.pilot)
        basis = np.zeros((len(self._phi), len(free)))
        if units is not None:
            basis[free] = np.diag(np.array([units[name] for name in self.model._links])[free])
        elif free:
            weights, slopes = self.nodes[0, 0], self.nodes[0, 1:][free]
            information = slopes / np.maximum(weights, 1e-300) @ slopes.T
            information += np.diag(1e-11 * np.diag(information) + 1e-3)
            basis[free] = np.linalg.inv(np.linalg.cholesky(information)).T
        basis *= self._inflation
        origin, start = self._phi.copy(), np.zeros(len(free))
        for c in self.sds:
            start[c], origin[free[c]] = max(1 / self._inflation, 0.1), 0
        return origin, basis, start

    @property
    def start(self) -> Floats:
        return self._affine[2]

    def place(self, values: Floats) -> Floats:
        """Where the kernel sees data."""
        if self.space == "scores":
            return self.model._data_scores(self.pilot, values)
        if self.space == "log":
            return np.log(values, out=np.full_like(values, -FAR), where=values > 0)
        return np.asarray(np.clip(values - self.origin, -(FAR**2), FAR**2))

    def exact_objective(self, rows: Rows) -> Objective:
        values = self.place(rows.values[:, 0])
        if rows.noise is not None and rows.marks is not None and rows.marks.skews is not None:
            bars = rows.noise.bars.sds[:, 0], rows.marks.skews[:, 0]
            return skewed_objective(self.native, self._terms, values, rows.weights, *bars)
        noise = line_noise(self._terms, rows, self.measurement.pool)
        return _core.models.LawObjective(self.native, values, rows.weights, *noise)

    def simulated_objective(self, rows: Rows, seed: int) -> Objective:
        model, values = self.native, self.place(rows.values[:, 0])
        noise = self.measurement.draws(rows)
        return simulated_objective(model, self.kernel._native(1), values, rows.weights, noise, seed)

    @cached_property
    def quantities(self) -> Quantities:
        origin, basis, _ = self._affine
        slots = list(self.model._links.items())
        noise = 1 - self._inflation**-2  # as a variance in θ

        def named(theta: Floats) -> Named:
            """From θ with its sds squared."""
            phi = origin + theta @ basis.T
            values = {name: np.full(theta.shape[:-1], float(v)) for name, v in self.pilot.items()}
            for name, link in slots:
                if link == "loc":
                    values[name] = values[name] - self.origin
            for c, j in enumerate(self._free):
                name, link = slots[j]
                value = phi[..., j] * basis[j, c] if link == "sd" else phi[..., j]
                values[name] = _INVERSE_LINKS.get(link, np.asarray)(value)
            return self.model._tidy({name: values[name] for name in self.model._names})

        scales = {name: Scale(origin=self.origin) for name, link in slots if link == "loc"}
        for c, j in enumerate(self._free):
            name, link = slots[j]
            if link == "sd":
                scales[name] = Scale(log_offset=noise * basis[j, c] ** 2, root=True)
            elif link in _LINKS:
                scales[name] = Scale(log_offset=0.0) if link == "log" else Scale(fraction=True)
        return Quantities(named, scales)
