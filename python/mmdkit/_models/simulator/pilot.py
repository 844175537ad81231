"""Brings a simulator from the user's start to the data, and finds the scale of its parameters.

A kernel sees nothing of draws that are far from the data, so the pilot matches robust summaries
by least squares, under common random numbers.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from ..._data.coordinates import FAR, clip_far
from ..._data.rows import Rows
from ..._measurement.measurement import draw_errors
from ..._resistant.scale import centre_and_scale, mad
from ..._typing import Floats
from .callbacks import PATHWISE, SCORE, SECANT, SMALL_STEP, Unbounded

_DRAWS = 8000
_LEVELS = np.linspace(0.12, 0.88, 8)
_PAIRED_COLUMNS = 8
_EFFECT = 0.1  # that a finite difference should have on the summaries, in the draws' sds
_MOST_STEPS = 60


def _bin_means(columns: Floats) -> Floats:
    """(columns, bins): means between quantiles, which change smoothly even for counts."""
    edges = _LEVELS * columns.shape[1]
    ranks = np.arange(int(edges[0]), int(np.ceil(edges[-1])))
    shares = np.diff(np.clip(edges[:, None] - ranks, 0, 1), axis=0)
    return np.asarray(np.sort(columns)[:, ranks] @ shares.T / (edges[1] - edges[0]))


def _summaries(values: Floats, floor: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's centre and spread, and a description of shape that depends on neither: of the
    columns, and of the sums and differences of pairs."""
    bins = _bin_means(values.T)
    centre, spread = bins.mean(axis=1), (bins[:, -1] - bins[:, 0]) / 1.9 + floor
    shapes = [(bins - centre[:, None]) / spread[:, None]]
    standard = ((values - centre) / spread).T[:_PAIRED_COLUMNS]
    for a, b in itertools.combinations(standard, 2):
        shapes.append(_bin_means(np.array([a + b, a - b]) / 2))
    return centre, spread, np.concatenate(shapes, axis=None)


@dataclass(frozen=True)
class _Misfit:
    gaps: Floats  # (rows, d): the data less the model's centre; one row without covariates
    spread: Floats  # (d,): of the draws
    form: Floats  # differences in log spread and in shape

    def vector(self, scale: Floats) -> Floats:
        """Its squared length is a mean over rows."""
        gaps = clip_far(self.gaps / scale)
        return np.append(gaps / np.sqrt(len(gaps)), self.form / 2)

    def weights(self, scale: Floats) -> Floats:
        """They discount rows that are far off."""
        gaps = clip_far(self.gaps / scale) * (len(self.gaps) > 1)
        return np.append(1 / (1 + (gaps / 2) ** 2) ** 2, np.ones_like(self.form))


class Pilot:
    def __init__(self, simulator: Unbounded, rows: Rows, seed: int) -> None:
        """The rows are equally weighted."""
        self.simulator, self.rows, self.seed = simulator, rows, seed
        self._conditional = simulator.model.conditional
        self._copies = max(_DRAWS // len(rows), 16 if self._conditional else 1)
        picks = np.tile(np.arange(len(rows)), self._copies)
        self._given = rows.covariates[picks] if self._conditional else len(picks)
        rng = np.random.default_rng([seed, 2])
        self._errors = draw_errors(rows, picks, rng)
        # The scale is that of the data, and later of a conditional model's residuals.
        self.centre, self.scale = centre_and_scale(rows.values)
        tied = _summaries(rows.values - self.centre, self.scale)[1] < 1.5 * self.scale
        self._floor = np.where(tied, 0.5, 1e-9) * self.scale
        self._steps = 1e-2 * np.maximum(np.abs(simulator.start), 1)
        # Draws that jump differ by chance at any step, and a row's centre rests on few of them.
        self._effect = _EFFECT
        if self._slopes(simulator.start) is None:
            self._effect *= 8 if self._conditional else 2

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

    def _misfit(self, u: Floats) -> _Misfit:
        data, draws = (np.clip(part, -(FAR**2), FAR**2) for part in self._about_centres(u))
        wanted, made = _summaries(data, self._floor), _summaries(draws, self._floor)
        log_ratio = np.log(made[1] / wanted[1])
        if self._conditional:  # the shape of residuals means little until the centres fit
            return _Misfit(data, made[1], log_ratio / 2)
        return _Misfit(
            (wanted[0] - made[0])[None], made[1], np.append(log_ratio, made[2] - wanted[2])
        )

    def _unit(self, misfit: _Misfit) -> Floats:
        """What gaps are measured in."""
        return self.scale if self._conditional else misfit.spread

    def _jacobian(self, u: Floats, base: _Misfit) -> Floats:
        """By differences whose steps are long enough to see past the jumps of a count."""
        columns = []
        for j, move in enumerate(np.eye(len(u))):
            for attempt in range(10):
                step = self._steps[j]
                above, below = (self._misfit(u + side * step * move) for side in (0.5, -0.5))
                change = _Misfit(above.gaps - below.gaps, base.spread, above.form - below.form)
                effect = np.linalg.norm(change.vector(base.spread))
                ratio = self._effect / (effect + 1e-300)
                unseen = ratio > 1 and self.simulator.too_long(j, step)
                if 0.5 < ratio < 1.6 or unseen or attempt == 9:
                    break
                self._steps[j] *= np.clip(ratio, 0.03, 4)
            columns.append(change.vector(self._unit(base)) / step)
        return np.column_stack(columns)

    def _rescale(self, u: Floats) -> None:
        if self._conditional:
            self.scale = np.maximum(mad(self._about_centres(u)[0]), self._floor)

    def approach(self, u: Floats) -> Floats:
        """The u that matches the summaries, by reweighted Gauss–Newton steps in a trust region."""
        radius = 2.0
        for _ in range(_MOST_STEPS):
            self._rescale(u)
            base = self._misfit(u)
            jacobian = self._jacobian(u, base) * self._steps
            unit = self._unit(base)
            weights, misfit = base.weights(unit), base.vector(unit)
            gram = (jacobian.T * weights) @ jacobian
            ridge = np.diag(1e-5 * np.diag(gram) + 1e-30)
            newton = -np.linalg.solve(gram + ridge, (weights * misfit) @ jacobian)
            for _ in range(6):
                move = newton / max(np.abs(newton).max() / radius, 1)
                step = self.simulator.shortened(move * self._steps)
                gain = weights @ (misfit**2 - self._misfit(u + step).vector(unit) ** 2)
                if gain > 0:
                    break
                radius = np.abs(move).max() / 3
            else:
                break
            u, radius = u + step, max(3 * np.abs(move).max(), 2)
            if np.abs(newton).max() * self._effect < 0.02:
                break
        return u

    def spread(self, u: Floats) -> Floats:
        """(d,): the scale for a kernel: the model's if its shoulders are wider than the data's."""
        self._rescale(u)
        low, high = np.quantile(self._about_centres(u)[1], [0.1, 0.9], axis=0)
        return np.asarray(np.clip((high - low) / 2.56, 0.7 * self.scale, 3 * self.scale))

    def _slopes(self, u: Floats) -> Floats | None:
        """(parameters, values): how draws move in one step of each, if they are smooth in u."""
        base, slopes = self._draws(u), []
        state = self.simulator.draw_and_state(u, self._given, self.seed)[1]
        for move in np.diag(self._steps):
            far = u + self.simulator.shortened(3 * move)
            if self.simulator.draw_and_state(far, self._given, self.seed)[1] != state:
                return None
            slope = (self._draws(u + SMALL_STEP * move) - base) / (SMALL_STEP * self.scale)
            length = 0.01 if slope.any() else 1.0
            shift = (self._draws(u + length * move) - base) / self.scale
            missed, seen = (np.minimum(np.abs(m), 1).sum() for m in (shift - length * slope, shift))
            if missed > 0.1 * seen:
                return None
            slopes.append(slope.ravel())
        sizes = np.abs(slopes).max(axis=0, initial=0)
        # Heavy tails must not decide.
        damping = np.maximum(sizes / (3 * np.quantile(sizes, 0.9) + 1e-300), 1)
        return np.asarray(slopes / damping / np.sqrt(len(base)))

    def _whitened(self, basis: Floats, effects: Floats, most: float) -> Floats:
        """`effects` holds that of each column of the basis. No direction grows by over `most`."""
        values, vectors = np.linalg.eigh(effects @ effects.T)
        basis = basis @ vectors / np.sqrt(np.maximum(values, most**-2))
        return np.column_stack([self.simulator.shortened(move) for move in basis.T])

    def coordinates(self, u: Floats) -> tuple[Floats, int]:
        """A basis for u in which a unit step moves draws by about their spread, and the kind of
        gradient that suits the simulator."""
        self._jacobian(u, self._misfit(u))  # sets the steps
        basis, slopes, model = np.diag(self._steps), self._slopes(u), self.simulator.model
        if slopes is not None:
            return self._whitened(basis, slopes, 100), SCORE if model.score else PATHWISE
        # Short differences are noisy, so measure again along ever better directions.
        for _ in range(3):
            sides = [
                [self._misfit(u + side * move).vector(self.scale) for side in (0.5, -0.5)]
                for move in basis.T
            ]
            basis = self._whitened(basis, np.array([above - below for above, below in sides]), 4)
        return basis, SCORE if model.score else PATHWISE if model.derivative else SECANT
