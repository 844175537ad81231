"""A regression's refinement: the weighted likelihood of `scoring`, on all rows.

θ holds the change in the log dispersion, if that is free, and then that in the coefficients, in
units of about √n standard errors.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from ..._data.dataset import Dataset, RowMean
from ..._data.rows import Rows
from ..._engine.control import Control
from ..._engine.estimates import Quantities
from ..._engine.losses import NEWTON_TOLERANCE, Loss, Value
from ..._engine.sandwich import Curvature, Sandwich
from ..._typing import Floats
from .families import Logistic
from .objectives import PilotFit
from .regression import TAPER, Sample
from .scoring import Step, Sums, hidden_share, penalised_information, row_scores

_FREE_STEPS = 25  # after which steps shrink, since weights that have not settled are cycling
_LEAST_SLOPE = 0.5  # of the estimating equation, over what it would be under fixed weights


@dataclass(frozen=True)
class WeightedLikelihood:
    pilot: PilotFit
    row_weight: float  # that counts as one observation
    hidden: float  # the mean leverage

    @classmethod
    def of(cls, pilot: PilotFit, sample: Rows) -> "WeightedLikelihood":
        hidden = hidden_share(pilot, sample.size * pilot.subset_taper.mean())
        return cls(pilot, sample.weights.sum() / sample.size, hidden)

    def _parts(self, theta: Floats) -> tuple[Floats, Floats]:
        """The change in the coefficients, and the dispersion."""
        r = int(self.pilot.free_dispersion)
        growth = theta[..., :r].sum(axis=-1)
        return self.pilot.unit * theta[..., r:], self.pilot.dispersion * np.exp(growth)

    def at(self, theta: Floats) -> PilotFit:
        change, dispersion = self._parts(theta)
        return replace(self.pilot, coef=self.pilot.coef + change, dispersion=float(dispersion))

    def quantities(self) -> Quantities:
        pilot, mean = self.pilot, self.pilot.mean_response
        return Quantities(lambda theta: pilot.named(*self._parts(theta), mean), pilot.scales(mean))

    def read(self, rows: Rows) -> Sample:
        """Rows that are set aside get no weight."""
        sample = Sample.of(rows, self.pilot.columns, self.row_weight)
        return sample._replace(weights=sample.weights * ~self.pilot.aside(sample.X))

    def mean_sums(self, rows: Rows) -> tuple[RowMean, float]:
        sample, total = self.read(rows), float(rows.weights.sum())

        def mean(theta: Floats) -> Floats:
            scores = row_scores(self.at(theta), sample, self.hidden, None)
            return Sums.of(scores, sample).flat() * (self.row_weight / total)

        return mean, total


@dataclass(kw_only=True)
class ScoringLoss(Loss):
    """Its gradient is the estimating equation, and its value the weighted mean of −log p."""

    likelihood: WeightedLikelihood
    on_sample: RowMean
    on_all: RowMean | None
    _latest: tuple[Floats, Value, Floats] | None = None

    @classmethod
    def build(cls, likelihood: WeightedLikelihood, data: Dataset) -> "ScoringLoss":
        zeros = np.zeros(len(likelihood.pilot.start))
        return cls(
            sample=data.sample,
            start=zeros,
            units=1 + zeros,
            likelihood=likelihood,
            on_sample=likelihood.mean_sums(data.sample)[0],
            on_all=data.mean(likelihood.mean_sums),
        )

    def _step(self, mean: RowMean, theta: Floats) -> tuple[Value, Floats, Floats, float]:
        """The value, the Hessian, and the next step with its length in standard errors."""
        law, size = self.likelihood.at(theta), self.sample.size
        sums, unit = Sums.from_flat(size * mean(theta), len(law.coef)), self.likelihood.pilot.unit
        step, r = Step.of(law, sums), int(law.free_dispersion)
        bend = max(sums.bend, abs(sums.in_dispersion), 1e-3)
        hessian = block_diag(bend * np.eye(r), unit**2 * penalised_information(law, sums)) / size
        move = np.append([step.growth] * r, step.change / unit)
        value = Value(
            -sums.log_density / (sums.trusted + 1e-300), -hessian @ move, sums.trusted / size
        )
        return value, hessian, move, step.length

    def _on_all(self, theta: Floats) -> tuple[Value, Floats]:
        if self._latest is None or not np.array_equal(self._latest[0], theta):
            self._latest = theta, *self._step(self.on_all or self.on_sample, theta)[:2]
        return self._latest[1:]

    def evaluate(self, theta: Floats) -> Value:
        return self._on_all(theta)[0]

    def approach(self, control: Control) -> Floats:
        # Fixed weights leave Newton's method, which can be run to the last digits.
        fixed = isinstance(self.likelihood.pilot.family, Logistic)
        theta, count, before = self.start, 0, np.inf
        while True:
            value, hessian, move, length = self._step(self.on_all or self.on_sample, theta)
            self._latest, count = (theta, value, hessian), count + 1
            gaining = fixed and 1e-10 < length < before / 2
            if (length < NEWTON_TOLERANCE / 2 and not gaining) or control.remaining <= 0:
                return theta
            before = length
            control.record(theta, value.loss, value.inlier_fraction)
            theta = theta + move * (1 if fixed else min(_FREE_STEPS / count, 1))

    def sandwich(self, theta: Floats) -> Sandwich:
        """Convergence is judged by at least the model's own errors, which do not collapse."""
        found = super().sandwich(theta)
        least = np.linalg.norm(found.inverse_root, axis=1) / np.sqrt(self.sample.size)
        return replace(found, stderr=np.maximum(found.stderr, least))

    def curvature(self, theta: Floats) -> Curvature:
        value, hessian = self._on_all(theta)
        law, rows, sample = (
            self.likelihood.at(theta),
            self.likelihood.read(self.sample),
            self.sample,
        )
        scores = row_scores(law, rows, self.likelihood.hidden, None)
        trust = scores.trust * (rows.weights > 0)
        # A row's weight falls as it moves out, which flattens the equations by these factors.
        falling = (trust > 0) & (trust < 1)
        sizes = (TAPER[1] - trust * (TAPER[1] - TAPER[0])) * falling / (TAPER[1] - TAPER[0])
        lost = rows.weights @ sizes / (rows.weights @ trust + 1e-300)
        slopes = np.maximum(1 - lost * np.array([TAPER[0] * TAPER[1] / 2, 1]), _LEAST_SLOPE)
        in_eta = scores.in_eta * law.score_factors(sample) / slopes[1]
        columns = [scores.in_dispersion[:, None] / slopes[0]] * law.free_dispersion
        own = np.hstack([*columns, rows.full * (self.likelihood.pilot.unit * in_eta)[:, None]])
        variability = sample.score_covariance(own * trust[:, None])
        if law.free_dispersion:  # as for the coefficients, the model's own noise is the least
            variability[0, 0] = max(variability[0, 0], hessian[0, 0] / sample.size)
        return Curvature(hessian, variability, value.gradient, self.units, self.units)
