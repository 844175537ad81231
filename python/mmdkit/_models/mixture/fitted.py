"""A fitted latent mixture as an estimator stores it, and what it says about rows."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ..._data.coordinates import Coordinates, clip_far
from ..._data.read import without_enormous_bars
from ..._data.rows import Rows
from ..._measurement.sites import column_units
from ..._resistant.background import heavy_tailed
from ..._typing import Bools, Floats
from .likelihood import ACCURATE, FINE, NoisyMixture
from .outliers import by_dimension
from .parameters import Mixture
from .scatter_trend import ScatterTrend
from .shapes import Bends

# In `score`, the share of a fixed broad density, which bounds what one outlier can cost.
_SCORE_BACKGROUND = 0.01
# A variance in z that keeps a point mass finite, and is lost beside any other.
TINY = 1e-14
# How many standard errors above zero a latent variance must be to count as seen.
_DETECTED = 4.0


def _plain(thing: Any) -> dict[str, Any]:
    return {field.name: getattr(thing, field.name) for field in fields(thing)}


@dataclass(frozen=True)
class FittedMixture:
    law: NoisyMixture
    extent: Floats  # (2, d): the centre and the scale of the data, whatever the model
    bends: Bends | None = None  # if the number of components was chosen

    def to_plain(self) -> dict[str, Any]:
        law = self.law
        parts: dict[str, Any] = {
            "coordinates": _plain(law.coordinates),
            "mixture": _plain(law.mixture),
        }
        parts["scatter_trend"] = law.scatter_trend and law.scatter_trend._asdict()
        parts["bends"] = self.bends and self.bends._asdict()
        parts["judge"] = law.judge and FittedMixture(law.judge, self.extent).to_plain()
        return parts | {"spreads": law.spreads, "log_odds": law.log_odds, "extent": self.extent}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "FittedMixture":
        coordinates, mixture = Coordinates(**plain["coordinates"]), Mixture(**plain["mixture"])
        trend, judge = plain["scatter_trend"], plain["judge"]
        law = NoisyMixture(
            coordinates,
            mixture,
            plain["spreads"],
            plain["log_odds"],
            scatter_trend=trend and ScatterTrend(**trend),
            judge=judge and cls.from_plain(judge).law,
        )
        return cls(law, plain["extent"], plain["bends"] and Bends(**plain["bends"]))

    @property
    def _sharp(self) -> Floats:
        """A floor that leaves the latent law as it is."""
        return np.full(len(self.law.spreads), TINY)

    def covariates_only(self) -> "FittedMixture":
        """A regression's law without its response."""
        old, mixture = self.law.coordinates, self.law.mixture
        coordinates = replace(
            old,
            origin=old.origin[:-1],
            map=old.map[:-1, :-1],
            shift=old.shift[:-1],
            resolution=old.resolution[:-1],
        )
        mixture = replace(mixture, line=np.empty(0), shift=mixture.shift[:-1])
        return FittedMixture(
            NoisyMixture(coordinates, mixture, self.law.spreads[:-1]), self.extent[:, :-1]
        )

    def _with_gaps(self, rows: Rows) -> Rows:
        return without_enormous_bars(rows, self.extent)

    def _posterior(
        self, rows: Rows, fineness: tuple[int, int], floor: Floats | None, with_memberships: bool
    ) -> tuple[Floats, Floats]:
        law, rows = self.law, self._with_gaps(rows)
        likelihood = law.native(rows, law.nodes(rows, fineness), robust=False, floor=floor)
        log_density, _, memberships = likelihood.posterior(law.estimate, with_memberships)
        if rows.marks is not None:  # only a measured cell has a density, and so a unit
            log_density += (rows.marks.kinds > 0) @ np.log(column_units(law.coordinates))
        return log_density + np.log(np.abs(np.diag(law.coordinates.map))).sum(), memberships

    def log_density(self, rows: Rows, sharp: bool) -> Floats:
        """Of the mixture with the rows' noise. Unless `sharp`, the data's rounding is added too."""
        if sharp:
            return self._posterior(rows, FINE, self._sharp, False)[0]
        return self._posterior(rows, ACCURATE, None, False)[0]

    def memberships(self, rows: Rows) -> Floats:
        """(n, K): wₖ fₖ(x) / Σⱼ wⱼ fⱼ(x), where fₖ is component k with the row's noise."""
        return self._posterior(rows, FINE, self._sharp, True)[1]

    def density_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """The latent density, (n,), and the gradient of its logarithm in the weights, means and
        covariances, all flattened."""
        coordinates, mixture, (n, d) = self.law.coordinates, self.law.mixture, points.shape
        inverse = coordinates.inverse
        covariances = inverse @ (mixture.covariances + TINY * np.eye(d)) @ inverse.T
        precisions = np.linalg.inv(covariances)
        gaps = (points - coordinates.origin)[:, None] - mixture.means @ inverse.T
        pulls = np.einsum("kij,nkj->nki", precisions, gaps)
        logs = (
            np.log(mixture.weights)
            - (np.sum(pulls * gaps, axis=2) + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2
        )
        log_density = np.logaddexp.reduce(logs, axis=1)
        shares = np.exp(logs - log_density[:, None])
        squares = pulls[..., None] * pulls[..., None, :] - precisions
        in_means, in_covariances = shares[..., None] * pulls, shares[..., None, None] * squares / 2
        parts = (shares / mixture.weights, in_means, in_covariances)
        return np.exp(log_density), np.hstack([part.reshape(n, -1) for part in parts])

    def bent(self, points: Floats) -> tuple[Floats, Floats]:
        """As `Bends.at`."""
        if self.bends is None or not len(points):
            return np.zeros(len(points)), np.zeros(len(points))
        return self.bends.at(self.law, points, self._sharp)

    def denoise(self, rows: Rows) -> tuple[Floats, Floats]:
        """The posterior means and sds of the true values. An outlier's is its own measurement."""
        if rows.noise is None and rows.marks is None:
            return rows.values.copy(), np.zeros_like(rows.values)
        rows = self._with_gaps(rows)
        means, variances = self.law.moments(rows, FINE, self._sharp)
        sds = np.zeros(1) if rows.noise is None else rows.noise.bars.sds * rows.noise.sizes
        outlier = np.where(sds == 0, 1, self.law.outlier_scores(rows)[:, None])
        if rows.marks is not None:  # an open cell has no measurement to keep
            outlier = outlier * (rows.marks.kinds == 0)
        measured = rows.recentred().values
        gaps = np.where(outlier == 1, 0, clip_far(measured - means))
        variances = outlier * sds**2 + (1 - outlier) * (variances + outlier * gaps**2)
        return np.where(outlier == 1, measured, means + outlier * gaps), np.sqrt(variances)

    def draw(self, covariates: Floats, rng: np.random.Generator) -> Floats:
        """One true value for each row of exact covariates."""
        values, ones = self.law.draw_without_trend(covariates, rng), np.ones(len(covariates))
        return self.law.with_trend_scatter(Rows(values, covariates, None, ones, ones), rng).values

    def score(self, rows: Rows, log_selected: Floats | float = 0.0) -> float:
        """The mean log density of noisy rows, with a small share for a broad Student t law.

        `log_selected` is what a selection adds to each row's log density."""
        (centre, scale), rows = self.extent, self._with_gaps(rows)
        z, broad = (
            clip_far((rows.values - centre) / scale),
            np.full(len(rows), np.log(_SCORE_BACKGROUND)),
        )
        measured = np.ones(z.shape, bool) if rows.marks is None else rows.marks.kinds == 0
        for at, own in by_dimension(z, measured):
            broad[at] += heavy_tailed(own, np.full_like(own[:1], 9.0))
        broad -= measured @ np.log(scale)
        own = self.log_density(rows, sharp=False) + log_selected + np.log1p(-_SCORE_BACKGROUND)
        return float(np.average(np.logaddexp(own, broad), weights=rows.weights))

    def swamped(self, rows: Rows, about_origin: bool = False) -> Bools:
        """For each mixture column, whether its own latent variance is lost in the noise.

        With none, its estimate would have a standard error of about √(2/n) noise variances. A line
        through the origin also has the mean to go by, as far as exact covariates do not explain it.
        """
        coordinates, mixture = self.law.coordinates, self.law.mixture
        m = mixture.means.shape[1]
        if rows.noise is None or m == 0:
            return np.zeros(m, dtype=bool)
        total, block = mixture.moments()[1][:m, :m], coordinates.map[:m, :m]
        if about_origin:
            u = coordinates.whitened(rows.covariates)
            rest = 1 - u @ np.linalg.lstsq(u, np.ones(len(u)))[0]
            mean = mixture.moments()[0][:m]
            total = total + np.outer(mean, mean) * np.mean(rest**2)
        if mixture.line.size:  # a slope needs variance that the other covariates do not share
            signal = 1 / np.einsum(
                "ij,ij->j",
                block,
                np.linalg.solve(total + TINY * np.diag(1 + np.diag(total)), block),
            )
        else:
            signal = np.einsum("ij,jk,ik->i", coordinates.inverse, total, coordinates.inverse)
        noise = np.sort(rows.noise.bars.sds[:, :m], axis=0)
        precise = (noise[len(noise) // 4] * rows.noise.sizes[:m]) ** 2
        return np.asarray(signal * np.sqrt(rows.size / 2) < _DETECTED * precise)
