"""A fitted latent law, and what it says about rows."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .._fit.rows import Rows
from .._fit.threads import map_chunks
from .._typing import Bools, Floats
from .background import Background, blend, outlier_scores
from .frame import Frame
from .likelihood import FINE, Likelihood, posterior
from .state import Latent

_SCORING = (12, 64)
# In `score`, the share of a fixed broad density, which bounds what one outlier can cost.
_SCORE_BACKGROUND = 0.01
# A variance in z that keeps a point mass finite, and is lost beside any other.
_TINY = 1e-14
# How many standard errors above zero a latent variance must be to count as seen.
_DETECTED = 4.0


@dataclass(frozen=True)
class FittedLaw:
    frame: Frame
    latent: Latent

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "FittedLaw":
        return cls(Frame(**plain["frame"]), Latent(**plain["latent"]))

    @property
    def _sharp(self) -> Frame:
        return replace(self.frame, resolution=np.sqrt(_TINY) / np.abs(np.diag(self.frame.map)))

    def covariates_only(self) -> "FittedLaw":
        """A regression's law without its response."""
        frame, latent = self.frame, self.latent
        return FittedLaw(
            replace(
                frame,
                origin=frame.origin[:-1],
                map=frame.map[:-1, :-1],
                shift=frame.shift[:-1],
                resolution=frame.resolution[:-1],
            ),
            replace(latent, line=np.empty(0), shift=latent.shift[:-1]),
        )

    def _log_jacobian(self) -> float:
        return float(np.log(np.abs(np.diag(self.frame.map))).sum())

    def latent_likelihood(self, rows: Rows) -> Likelihood:
        return Likelihood(self.frame.apply(rows), self._sharp, FINE)

    def latent_log_density(self, rows: Rows) -> Floats:
        return self.latent_likelihood(rows).log_density(self.latent) + self._log_jacobian()

    def denoise(self, rows: Rows) -> tuple[Floats, Floats]:
        """The posterior means and sds of the true values."""
        if rows.noise is None:
            return rows.values.copy(), np.zeros_like(rows.values)
        inside = self.frame.apply(rows)
        known = posterior(inside, self._sharp, self.latent, FINE)
        z = known.means + inside.covariates @ self.latent.shift.T
        exact = rows.noise.bars.sds == 0
        means = np.where(exact, rows.values, self.frame.restore(z, inside.covariates))
        return means, np.where(exact, 0.0, np.sqrt(known.variances))

    def draw(self, covariates: Floats, rng: np.random.Generator) -> Floats:
        """One true value for each row of exact covariates."""
        u = (covariates - self.frame.centre) @ self.frame.basis
        return self.frame.restore(self.latent.draw(len(u), rng) + u @ self.latent.shift.T, u)

    def score(self, rows: Rows) -> float:
        """The mean log density of noisy rows. The background depends on the rows alone."""
        log_model = Likelihood(self.frame.apply(rows), self.frame, _SCORING).log_density(
            self.latent
        )
        log_rungs = Background.around(rows.values, 0).log_densities(rows.values)
        log_background = np.logaddexp.reduce(log_rungs) + np.log(_SCORE_BACKGROUND / len(log_rungs))
        log_model += self._log_jacobian() + np.log1p(-_SCORE_BACKGROUND)
        return float(np.average(np.logaddexp(log_model, log_background), weights=rows.weights))

    def _surprise(self, rows: Rows) -> tuple[Floats, Floats, Floats | float]:
        """Log densities, and the columns that they are of with their error variances. A regression
        judges y given x, since a far x on the line is no outlier."""
        inside = self.frame.apply(rows)
        log_model = Likelihood(inside, self.frame, _SCORING).log_density(self.latent)
        values = inside.values
        if rows.noise and np.any(rows.noise.offsets):
            values = self.frame.apply(rows.recentred()).values
        if inside.covariates.size:
            values = values - inside.covariates @ self.latent.shift.T
        noise = (
            self.frame.noise_variances(rows.noise) if rows.noise else np.zeros((1, values.shape[1]))
        )
        if not self.latent.line.size:
            return log_model, values, noise
        if values.shape[1] > 1:
            marginal = self.covariates_only()
            x = inside.select(np.arange(values.shape[1] - 1))
            log_model -= Likelihood(x, marginal.frame, _SCORING).log_density(marginal.latent)
        return (
            log_model,
            values[:, -1:] - values[:, :-1] @ self.latent.line[1:-1, None],
            noise[:, -1:],
        )

    def outlier_scores(self, rows: Rows, some: Rows) -> Floats:
        """Each row's posterior probability of a broad background, fitted to the rows `some`."""
        log_model, values, noise = self._surprise(some)
        background = Background.around(values, self.frame.floor[-values.shape[1] :])
        log_rungs = background.log_densities(values, noise)
        shares = np.full(len(log_rungs), 0.02 / len(log_rungs))
        shares = blend(log_model, log_rungs, shares, 0.5, steps=10).shares

        def scores(part: Rows) -> Floats:
            log_model, values, noise = self._surprise(part)
            return outlier_scores(log_model, background.log_densities(values, noise), shares)

        return np.concatenate(map_chunks(scores, rows))

    def swamped(self, some: Rows) -> Bools:
        """For each mixture column, whether its own latent variance is lost in the noise.

        With none, its estimate would have a standard error of about √(2/n) noise variances.
        """
        latent, m = self.latent, self.latent.means.shape[1]
        if some.noise is None or m == 0:
            return np.zeros(m, dtype=bool)
        total = latent.moments()[1][:m, :m]
        block = self.frame.map[:m, :m]
        if latent.line.size:  # a slope needs variance that the other covariates do not share
            signal = 1 / np.einsum(
                "ij,ij->j",
                block,
                np.linalg.solve(total + _TINY * np.diag(1 + np.diag(total)), block),
            )
        else:
            signal = np.einsum("ij,jk,ik->i", self.frame.inverse, total, self.frame.inverse)
        noise = np.sort(some.noise.bars.sds[:, :m], axis=0)
        typical = (noise[len(noise) // 3] * some.noise.sizes[:m]) ** 2
        return np.asarray(signal * np.sqrt(some.size / 2) < _DETECTED * typical)
