"""The likelihood of rows that a selection function let through.

A seen row has the density s p_θ / Z, where Z depends on θ and on the row's error bars and exact
covariates. So each row gets contrasts: rows like it, drawn from s p₀ at a pilot θ₀. With
r = p_θ / p₀, the chance that it is the real one among them is its r over the sum of theirs. That is
a likelihood in which Z cancels. M contrasts leave 1 / (M + 1) of the information unused.

An incomplete row's r is the mean over completions that are drawn from s p₀ too.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ... import _core
from ..._data.rows import Rows
from ..._measurement.nodes import Nodes
from ..._measurement.selection import Selection
from ..._resistant.design import Design
from ..._typing import Floats
from .completion import completions
from .likelihood import NoisyMixture
from .unseen import CONTRASTS, draw_until_seen

_COMPLETIONS = 16
_STEP = 1e-6  # in a log variance, for its derivative


class Point(NamedTuple):
    mixture: _core.fit.MixtureEstimate
    tilt: Floats  # the change in the log variance of the scatter, on the `design`; or empty


class Contrasts:
    """For some rows, and any mixture in the pilot's coordinates."""

    def __init__(
        self,
        law: NoisyMixture,
        selection: Selection,
        rows: Rows,
        nodes: Nodes,
        design: Design | None,
    ) -> None:
        draws, self.tried = draw_until_seen(law, rows, selection, CONTRASTS)
        if not len(draws.rows):
            raise ValueError("selection is zero for nearly all rows that resemble those of X")
        open_rows = (
            np.zeros(len(rows), bool) if rows.marks is None else rows.marks.kinds.any(axis=1)
        )
        whole, at = np.flatnonzero(~open_rows), np.flatnonzero(open_rows)
        parents, values, shares = whole, rows.values[whole], np.ones(len(whole))
        if at.size:
            filled, own = completions(
                law, rows.take(at), _COMPLETIONS, np.random.default_rng(0), False
            )
            own = (own + 1e-12) * (selection(filled).reshape(own.shape) + 1e-12)
            parents, values = (
                np.append(whole, np.repeat(at, _COMPLETIONS)),
                np.vstack([values, filled.values]),
            )
            shares = np.append(shares, own / own.sum(axis=1, keepdims=True))
        self.weights, self.open_rows = rows.weights, open_rows
        self.parents = np.append(parents, draws.parents)
        self.real = np.arange(len(self.parents)) < len(parents)
        every = rows.take(self.parents).as_measured(np.vstack([values, draws.rows.values]))
        self.likelihood = law.native(every, nodes, robust=False)
        self.offsets = self.likelihood.posterior(law.estimate, False)[0]
        self.offsets[self.real] -= np.log(shares)
        if design is not None and law.scatter_trend is not None:
            self.mean_scatter, self.scatter = (
                law.mixture.line[-1],
                law.mixture.line[-1] * law.scatter_trend(every),
            )
            self.full = design.with_intercept(law.scatter_trend.covariates(every))

    def _log_ratios(self, at: Point, nudge: float = 0.0) -> Floats:
        if at.tilt.size:
            factors = np.exp(np.clip(self.full @ at.tilt, -18, 18) + nudge)
            self.likelihood.set_scatter(self.scatter * factors - self.mean_scatter)
        return np.asarray(self.likelihood.posterior(at.mixture, False)[0] - self.offsets)

    def _chances(self, at: Point) -> tuple[Floats, Floats, Floats, Floats]:
        """Each real row's log chance. For all rows: their shares of the real row, their chances,
        and the derivatives of their log densities in the tilt."""
        nudged = self._log_ratios(at, _STEP) if at.tilt.size else None
        logs, n = self._log_ratios(at), len(self.weights)
        tilts = (
            np.empty((len(logs), 0))
            if nudged is None
            else self.full * ((nudged - logs) / _STEP)[:, None]
        )
        top = np.full(n, -np.inf)
        np.maximum.at(top, self.parents[self.real], logs[self.real])
        odds = np.exp(np.minimum(logs - top[self.parents], 600))
        own, total = np.bincount(self.parents, odds * self.real), np.bincount(self.parents, odds)
        return (
            np.log(own / total),
            odds * self.real / own[self.parents],
            odds / total[self.parents],
            tilts,
        )

    def evaluate(self, at: Point) -> tuple[float, Floats]:
        """The weighted sum of the log chances, and its gradient in θ and then in the tilt."""
        logs, shares, chances, tilts = self._chances(at)
        weights = self.weights[self.parents] * (shares - chances)
        self.likelihood.set_weights(weights)
        return float(self.weights @ logs), np.append(
            self.likelihood.evaluate(at.mixture)[1], weights @ tilts
        )

    def scores(self, at: Point) -> tuple[Floats, Floats, Floats]:
        """In φ: each row's score, their summed information, and each row's gradient of log Z."""
        _, shares, chances, tilts = self._chances(at)
        each, parents = np.hstack([self.likelihood.row_scores(at.mixture), tilts]), self.parents
        own, means = (
            sparse.csr_array((part, (parents, np.arange(len(parents))))) @ each
            for part in (shares, chances)
        )
        own, each = own - means, each - means[parents]
        # The contrasts are complete, and would overstate what an incomplete row tells.
        weights = (self.weights * ~self.open_rows)[parents] * chances
        information = each.T * weights @ each + own.T * (self.weights * self.open_rows) @ own
        return own, information, means
