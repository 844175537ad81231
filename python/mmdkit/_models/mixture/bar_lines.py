"""Error bars as further responses of a mixture, linear in the true values."""

from typing import NamedTuple

import numpy as np

from ..._data.rows import Rows
from ..._measurement.nodes import Nodes
from ..._measurement.sites import Sites
from ..._measurement.trend import Indicator
from ..._resistant.design import Design
from ..._resistant.scale import REMOTE
from ..._typing import Floats, Ints

# A bar that is a function of the true value keeps this share of its variance about that function.
LEAST_VARIANCE = 1e-3
_SILENT = 1e12  # the variance of a response that says nothing


def remote_sides(z: Floats, rows: Rows) -> Ints:
    """The side on which each cell is remote, or zero. z holds the first columns, standardised."""
    sides = np.sign(z).astype(np.intp) * (np.abs(z) > REMOTE)
    return np.asarray(sides if rows.marks is None else sides * ~rows.marks.gaps[:, : z.shape[1]])


class BarLines(NamedTuple):
    indicators: tuple[Indicator, ...]
    design: Design  # which whitens them
    theta: Floats  # at `Parametrisation.trend`
    bulk_only: bool = False  # whether the lines do not hold for remote rows

    def features(self, rows: Rows) -> Floats:
        assert rows.noise is not None
        sds = np.broadcast_to(rows.noise.bars.sds, rows.values.shape)
        return self.design(np.column_stack([indicator(sds) for indicator in self.indicators]))

    def doubts(self, z: Floats, rows: Rows) -> Floats:
        """(n, features): the variances of their noise, which silences those of remote rows."""
        silent = self.bulk_only * remote_sides(z, rows).any(axis=1)
        return np.outer(silent, np.full(self.design.basis.shape[1], _SILENT))


def _extended(matrices: Floats, diagonals: Floats) -> Floats:
    """Some square matrices, or their diagonals, with further independent columns."""
    if matrices.ndim == 2:
        return np.hstack([matrices, diagonals])
    d, r = matrices.shape[1], diagonals.shape[1]
    found = np.pad(matrices, [(0, 0), (0, r), (0, r)])
    np.einsum("njj->nj", found)[:, d:] = diagonals
    return found


class NativeNoise(NamedTuple):
    """As the core's likelihood takes it; see cpp/likelihood/rows.hpp."""

    variances: Floats
    roots: Floats | None
    nodes: Nodes
    to_z: Floats
    sites: Sites | None

    def extended(self, doubts: Floats) -> "NativeNoise":
        """For further columns, whose noise has these variances."""
        ones, more, sites = np.ones((1, doubts.shape[1])), (0, doubts.shape[1]), self.sites
        if sites is not None:
            cells, laws = np.pad(sites[0], [(0, 0), more, (0, 0)]), np.pad(sites[1], [more, (0, 0)])
            sites = cells, laws, _extended(sites[2][None], ones)[0]
        scales, biases = self.nodes.scales, np.pad(self.nodes.biases, [(0, 0), more])
        return NativeNoise(
            _extended(self.variances, doubts),
            None if self.roots is None else _extended(self.roots, 0 * doubts),
            Nodes(self.nodes.weights, _extended(scales, ones), biases),
            _extended(self.to_z[None], ones)[0],
            sites,
        )
