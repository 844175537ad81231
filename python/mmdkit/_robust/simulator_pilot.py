"""Brings a simulator from the user's start to the data, and finds the scale of its parameters.

A kernel sees nothing of draws that are far from the data, so the pilot matches robust summaries
by least squares, under common random numbers.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import least_squares

from .._fit.robust import centre_and_scale
from .._fit.rows import Rows
from .._typing import Floats
from .callbacks import PATHWISE, SCORE, SECANT, SMALL_STEP, Unbounded

_DRAWS = 8000
_LEVELS = np.linspace(0.12, 0.88, 8)
_PAIRED_COLUMNS = 8
_EFFECT = 0.1  # that a finite difference should have on the summaries, in robust sds


def _summaries(values: Floats) -> Floats:
    """Means between quantiles: of each column, and of the sums and differences of pairs."""
    columns = list(values.T)
    for a, b in itertools.combinations(values.T[:_PAIRED_COLUMNS], 2):
        columns += [(a + b) / 2, (a - b) / 2]
    ordered, edges = np.sort(columns), _LEVELS * len(values)
    ranks = np.arange(int(edges[0]), int(np.ceil(edges[-1])))
    shares = np.diff(np.clip(edges[:, None] - ranks, 0, 1), axis=0)
    return np.asarray(ordered[:, ranks] @ shares.T / (edges[1] - edges[0])).ravel()


@dataclass
class Pilot:
    simulator: Unbounded
    rows: Rows  # equally weighted
    seed: int
    scale: Floats = field(init=False)  # (d,): of the data, or of a conditional model's residuals

    def __post_init__(self) -> None:
        rows, self._conditional = self.rows, self.simulator.model.conditional
        self._copies = max(_DRAWS // len(rows), 8 if self._conditional else 1)
        picks = np.tile(np.arange(len(rows)), self._copies)
        self._given = rows.covariates[picks] if self._conditional else len(picks)
        rng = np.random.default_rng([self.seed, 2])
        self._errors = 0.0 if rows.noise is None else rows.noise.draw(picks, rng)
        self.centre, self.scale = centre_and_scale(rows.values)
        self._steps = 1e-2 * np.maximum(np.abs(self.simulator.start), 1)

    def _draws(self, u: Floats) -> Floats:
        return np.asarray(self.simulator.draw(u, self._given, self.seed) + self._errors)

    def _about_centres(self, u: Floats) -> tuple[Floats, Floats]:
        """The data and the draws, less the model's centre for each row."""
        draws = self._draws(u)
        if not self._conditional:
            return self.rows.values - self.centre, draws - self.centre
        draws = np.sort(draws.reshape(self._copies, *self.rows.values.shape), axis=0)
        centres = draws[self._copies // 4 : -(self._copies // 4)].mean(axis=0)
        return self.rows.values - centres, (draws - centres).reshape(-1, draws.shape[-1])

    def _misfit(self, u: Floats) -> Floats:
        data, draws = (np.clip(part / self.scale, -1e50, 1e50) for part in self._about_centres(u))
        gaps = _summaries(draws) - _summaries(data)
        if not self._conditional:
            return gaps
        return np.append(data, np.tile(gaps, max(len(data) // 20, 1)))

    def _jacobian(self, u: Floats) -> Floats:
        """By differences whose steps are long enough to see past the jumps of a count."""
        base, columns = self._misfit(u), []
        for j, move in enumerate(np.eye(len(u))):
            for attempt in range(8):
                step = self._steps[j]
                change = self._misfit(u + step * move) - base
                ratio = _EFFECT / (np.sqrt(np.mean(np.minimum(change**2, 100))) + 1e-300)
                unseen = ratio > 1 and self.simulator.too_long(j, step)
                if 0.2 < ratio < 5 or unseen or attempt == 7:
                    break
                self._steps[j] *= np.clip(ratio, 0.03, 10)
            columns.append(change / step)
        return np.column_stack(columns)

    def _rescale(self, u: Floats) -> None:
        if self._conditional:
            self.scale = centre_and_scale(self._about_centres(u)[0])[1]

    def approach(self) -> Floats:
        """The u that matches the summaries. Later rounds ignore ever nearer outliers."""
        u = self.simulator.start
        for loss in ("soft_l1", "cauchy", "cauchy") if self._conditional else ("soft_l1",):
            self._jacobian(u)  # sets the steps, and so the size of the first move
            origin, units = u, self._steps * 3
            found = least_squares(
                lambda t, origin=origin, units=units: self._misfit(origin + units * t),
                np.zeros_like(u),
                lambda t, origin=origin, units=units: self._jacobian(origin + units * t) * units,
                loss=loss,
                ftol=1e-3,
                xtol=1e-4,
                max_nfev=60,
            )
            u = origin + units * found.x
            self._rescale(u)
        return u

    def spread(self, u: Floats) -> Floats:
        """(d,): the scale for a kernel: the model's if its shoulders are wider than the data's."""
        self._rescale(u)
        low, high = np.quantile(self._about_centres(u)[1], [0.1, 0.9], axis=0)
        return np.asarray(np.clip((high - low) / 2.56, 0.7 * self.scale, 3 * self.scale))

    def coordinates(self, u: Floats) -> tuple[Floats, int]:
        """A basis for u in which a unit step moves draws by about their spread, and the kind of
        gradient that suits the simulator."""
        jacobian, model = self._jacobian(u), self.simulator.model
        base = self._draws(u)

        def shifts(length: float) -> Floats:
            moves = [self._draws(u + length * move) - base for move in np.diag(self._steps)]
            return np.asarray((np.array(moves) / self.scale).reshape(len(u), -1))

        # Draws are smooth in u if a tiny step predicts a longer one.
        long, slopes = shifts(0.1), shifts(SMALL_STEP) / SMALL_STEP
        missed, seen = (np.minimum(np.abs(m), 1).sum(axis=1) for m in (long - 0.1 * slopes, long))
        smooth = bool((missed <= 0.2 * seen).all())
        if smooth:
            slopes /= np.maximum(np.abs(slopes).max(axis=0) / (5 * _EFFECT), 1)  # heavy tails
            jacobian = slopes.T / self._steps * np.sqrt(base.shape[1])
        scaled = jacobian * self._steps / _EFFECT
        values, vectors = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        basis = self._steps[:, None] / _EFFECT * vectors / np.sqrt(np.maximum(values, 1e-2))
        gradient = SCORE if model.score else PATHWISE if smooth or model.derivative else SECANT
        return basis * self.simulator.shortening(basis), gradient
