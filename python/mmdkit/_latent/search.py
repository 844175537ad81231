"""Finds a start and the number of components, by growing a mixture under a robust likelihood.

The likelihood has the sharper eye for structure, at every scale at once. A broad background keeps
outliers from pulling on components or earning their own. The MMD fit starts from the result.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._fit.robust import median
from .._fit.rows import Rows
from .._typing import Bools, Floats
from .background import Background, Blend, blend
from .cuts import best_cut, densest_part
from .frame import Frame
from .likelihood import ROUGH, Likelihood
from .state import Latent

MOST_COMPONENTS = 30
_PATIENCE = 2  # sizes tried beyond the best so far
# When sizes are compared the background may hold this share, so that a diffuse part larger than
# that becomes a component.
_BACKGROUND_SHARE = 0.1
_CONTRADICTION = 5.4  # in log likelihood: half the 99.9% point of χ² with one degree of freedom


@dataclass(frozen=True)
class Candidate:
    latent: Latent
    blend: Blend


def typical_noise(rows: Rows, frame: Frame) -> Floats:
    """(d,): the median error variance in z, plus the frame's floor."""
    if rows.noise is None:
        return frame.floor
    return median(frame.noise_variances(rows.noise)) + frame.floor


class Search:
    """On equally weighted rows, given in the data's units."""

    def __init__(self, rows: Rows, frame: Frame, robust: bool) -> None:
        self.frame, self.rows = frame, frame.apply(rows)
        self.size = min(rows.size, len(rows))
        self.likelihood = Likelihood(self.rows, frame, ROUGH)
        self.noise = typical_noise(rows, frame)
        self.values = frame.apply(rows.recentred()).values
        background = Background.around(self.values, frame.floor)
        variances = frame.noise_variances(rows.noise) if rows.noise else 0.0
        self.log_rungs = background.log_densities(self.values, variances)
        self._rungs = np.exp(np.clip(self.log_rungs, -600, 600))
        self._most = _BACKGROUND_SHARE if robust else 1e-6

    def background_density(self, shares: Floats) -> Floats:
        """Relative to the model's share."""
        return np.asarray(shares @ self._rungs / (1 - shares.sum()))

    def refine(self, latent: Latent, shares: Floats | None = None, steps: int = 60) -> Candidate:
        if shares is None:
            shares = np.full(len(self._rungs), self._most / 2 / len(self._rungs))
        layout = latent.layout
        native = self.likelihood.native(layout)
        theta, units = layout.start(latent, self.noise)
        theta = native.climb(theta, self.background_density(shares), units, 0.02 / self.size, steps)
        log_model = native.posterior(theta, False)[0]
        return Candidate(
            layout.unpack(theta), blend(log_model, self.log_rungs, shares, self._most, 4)
        )

    def criterion(self, candidate: Candidate) -> float:
        """BIC, larger being better. A component must hold more rows than it has parameters."""
        latent = candidate.latent
        layout = latent.layout
        if layout.n_components > 1 and latent.weights.min() * self.size < self._fewest_rows(latent):
            return -np.inf
        return float(
            self.size * candidate.blend.log_likelihood - layout.size * np.log(self.size) / 2
        )

    @staticmethod
    def _fewest_rows(latent: Latent) -> int:
        return 2 * latent.layout.m + 3

    def grow(self, parent: Candidate) -> Candidate:
        """The best mixture found with one more component."""
        shares = parent.blend.shares
        starts = list(self._enlargements(parent))
        if len(starts) > 1:
            trials = [self.refine(start, shares, steps=4) for start in starts]
            best = max(
                trials, key=lambda trial: (self.criterion(trial), trial.blend.log_likelihood)
            )
            starts, shares = [best.latent], best.blend.shares
        grown, joined = self.refine(starts[0], shares), self._joined(parent)
        return max(grown, joined or grown, key=self.criterion)

    def _log_densities(self, latent: Latent) -> Floats:
        layout = latent.layout
        return np.asarray(self.likelihood.native(layout).posterior(layout.pack(latent), False)[0])

    def _joined(self, parent: Candidate) -> Candidate | None:
        """A regression with its line turned through an ignored group of far rows, unless the other
        rows contradict that. Where noise hides their own slope, the group is what shows it."""
        latent, ignored = parent.latent, parent.blend.outlier_scores > 0.5
        if not latent.line.size or ignored.sum() < 2 * self._fewest_rows(latent):
            return None
        values = self.values - self.rows.covariates @ latent.shift.T
        group, (mean, covariance) = densest_part(values[ignored]), latent.moments()
        gap = group.mean(axis=0) - mean
        pull = np.linalg.solve(covariance[:-1, :-1] + np.diag(self.noise[:-1]), gap[:-1])
        if not 9 < pull @ gap[:-1] < 1e12:
            return None
        turn = pull * (gap[-1] - latent.line[1:-1] @ gap[:-1]) / (pull @ gap[:-1])
        turned = replace(latent, line=latent.line + np.r_[-turn @ mean[:-1], turn, 0])
        everyone = np.full(len(latent.weights), True)
        start = self._with(turned, everyone, [ignored.mean()], [group[:, :-1]])
        joined = self.refine(start, steps=20)
        rest = joined.latent.take(np.flatnonzero(everyone))
        lost = (self._log_densities(latent) - self._log_densities(rest))[~ignored].sum()
        return joined if lost * self.size / len(values) < _CONTRADICTION else None

    def shrink(self, parent: Candidate) -> Candidate:
        """With the two components merged that lose least by it (Runnalls 2007)."""
        latent = parent.latent
        a, b = np.triu_indices(len(latent.weights), 1)
        weights = latent.weights[a] + latent.weights[b]
        share, gaps = (latent.weights[b] / weights)[:, None], latent.means[b] - latent.means[a]
        spreads = share[:, None] * (latent.covariances[b] - latent.covariances[a])
        spreads += (
            latent.covariances[a] + (share * gaps)[:, :, None] * ((1 - share) * gaps)[:, None]
        )
        noise = np.diag(self.noise[: gaps.shape[1]])
        own = latent.weights * np.linalg.slogdet(latent.covariances + noise)[1]
        pair = np.argmin(weights * np.linalg.slogdet(spreads + noise)[1] - own[a] - own[b])
        merged = copy.deepcopy(latent)
        k = a[pair]
        merged.weights[k], merged.covariances[k] = weights[pair], spreads[pair]
        merged.means[k] += share[pair] * gaps[pair]
        return self.refine(
            merged.take(np.delete(np.arange(len(own)), b[pair])), parent.blend.shares
        )

    def choose(self, first: Candidate) -> Candidate:
        """The mixture of the best size."""
        best = current = first
        most = min(MOST_COMPONENTS, self.size // self._fewest_rows(first.latent))
        while len(current.latent.weights) < min(most, len(best.latent.weights) + _PATIENCE):
            parent, current = current, self.grow(current)
            gain = self.size * (current.blend.log_likelihood - parent.blend.log_likelihood)
            if self.criterion(current) > self.criterion(best):
                best = current
            elif (
                gain < current.latent.layout.size - parent.latent.layout.size
            ):  # no more than chance
                break
        # Growth can reach the right shape only by way of one component too many.
        while len(best.latent.weights) > 2:
            smaller = self.shrink(best)
            if self.criterion(smaller) < self.criterion(best):
                break
            best = smaller
        return best

    def of_size(self, first: Candidate, n_components: int) -> list[Candidate]:
        """Mixtures of one size. If a larger one is better, growth may have gone astray or spent
        a component on a clump of outliers, so the larger one is also merged down, and cut down."""
        grown = first
        while len(grown.latent.weights) < n_components:
            grown = self.grow(grown)
        larger = grown
        for _ in range(_PATIENCE if n_components > 1 else 0):
            trial = self.grow(larger)
            if self.criterion(trial) <= self.criterion(larger):
                break
            larger = trial
        if larger is grown:
            return [grown]
        merged, heavy = larger, np.argsort(-larger.latent.weights)[:n_components]
        while len(merged.latent.weights) > n_components:
            merged = self.shrink(merged)
        return [grown, merged, replace(larger, latent=larger.latent.take(heavy))]

    def _enlargements(self, parent: Candidate) -> Iterator[Latent]:
        """Starts with one more component: the most promising splits, and one on ignored rows."""
        latent = parent.latent
        count, m = latent.means.shape
        values = self.values[:, :m] - self.rows.covariates @ latent.shift[:m].T
        ignored = parent.blend.outlier_scores > 0.5
        labels = np.zeros(len(values), dtype=np.intp)
        if count > 1:
            labels = self.likelihood.scores(latent)[:, :, 0].argmax(axis=1)
        labels[ignored] = -1
        cuts = [best_cut(values[labels == k], self.noise[:m]) for k in range(count)]
        ranked = sorted(
            (k for k in range(count) if cuts[k][0] > -np.inf), key=lambda k: -cuts[k][0]
        )
        for k in ranked[: 2 + count // 4]:
            parts = cuts[k][1]
            shares = [latent.weights[k] * len(part) / sum(map(len, parts)) for part in parts]
            yield self._with(latent, np.arange(count) != k, shares, parts)
        if ignored.sum() >= self._fewest_rows(latent):
            clump = densest_part(values[ignored])
            yield self._with(latent, np.full(count, True), [len(clump) / len(values)], [clump])
        elif not ranked:  # more components were asked for than there are distinct values
            yield self._with(latent, np.full(count, True), [1 / len(values)], [values])

    def _with(
        self, latent: Latent, kept: Bools, shares: list[float], parts: list[Floats]
    ) -> Latent:
        """Some of the components, and a new one for each set of rows."""
        noise = self.noise[: latent.means.shape[1]]
        covariances = []
        for part in parts:
            centred = part - part.mean(axis=0)
            covariance = centred.T @ centred / len(part)
            variances = np.diag(covariance) + 1e-3 * noise
            signal = np.sqrt(np.maximum(1 - noise / variances, 0.3))
            covariances.append(
                (0.9 * covariance + np.diag(0.1 * variances)) * np.outer(signal, signal)
            )
        weights = np.append(latent.weights[kept], np.array(shares))
        return replace(
            latent,
            weights=weights / weights.sum(),
            means=np.vstack([latent.means[kept], *(part.mean(axis=0) for part in parts)]),
            covariances=np.concatenate([latent.covariances[kept], covariances]),
        )
