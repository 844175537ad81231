"""How a row's error bar is tied to its true value: paired with it, pooled, or following it."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from .. import _core
from .._data.coordinates import GAP
from .._data.rows import Rows
from .._input import ErrorBars, check_choice
from .._typing import Floats, Ints
from ..noise._measurement import Noise
from ..noise._quadrature import is_scale_mixture, mixed_columns
from .nodes import Nodes, law_nodes, representatives
from .trend import Curve, Indicator

_POINTS, _POINT_WEIGHTS = hermegauss(9)
_MOST_BINNED_COLUMNS = 2  # of a law that is no scale mixture, whose nodes multiply too fast


class Pilot(Protocol):
    """A fit of the true values, which says what each row's may be. All in the data's units."""

    def prior(self, rows: Rows) -> tuple[Floats, Floats]:
        """Means that the exact covariates predict, (n, d), and the variances about them, (d,)."""

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """Posterior means and variances, with each row paired with its error bar."""

    def outlier_scores(self, rows: Rows) -> Floats: ...

    def impute(self, rows: Rows, rng: np.random.Generator) -> Floats:
        """A draw from each row's posterior, given what its error bars say too."""


def check_pairing(noise_pairing: object) -> str:
    return check_choice("noise_pairing", noise_pairing, ["auto", "paired", "pooled"])


def has_density(noise: Noise | None) -> bool:
    """Whether a likelihood can be taken under this noise."""
    if noise is None:
        return True
    laws = [noise.laws[j] for j in mixed_columns(noise)]
    if all(map(is_scale_mixture, laws)):
        return True
    return len(laws) <= _MOST_BINNED_COLUMNS and all(law._has_density for law in laws)


def with_bars_times(rows: Rows, factors: Floats) -> Rows:
    """Each column's sd is multiplied by `factors`, (n, d). Correlations stay."""
    assert rows.noise is not None
    bars = rows.noise.bars
    factors = factors[:, :, None] * factors[:, None, :] if bars.correlated else factors
    return replace(rows, noise=replace(rows.noise, bars=ErrorBars(bars.values * factors)))


def draw_errors(rows: Rows, at: Ints, rng: np.random.Generator) -> Floats | float:
    """(len(at), d), with the two pieces of an asymmetric bar as in cpp/fit/noisy_draws.hpp."""
    if rows.noise is None:
        return 0.0
    errors = rows.noise.draw(at, rng)
    if rows.marks is None or rows.marks.skews is None:
        return errors
    skews = rows.marks.skews[at]
    below = 2 * rng.random(errors.shape) < 1 + skews
    return np.where(skews == 0, errors, np.abs(errors) * np.where(below, -1 - skews, 1 - skews))


def _matching_gaussian(
    curve: Curve,
    x: Floats,
    sds: Floats,
    current: tuple[Floats, Floats],
    posterior: tuple[Floats, Floats],
) -> tuple[Floats, Floats, Floats]:
    """One step of expectation propagation, for the likelihood ℓ(t) = N(x; t, (sd · h(t) / h(x))²).

    It gives the value and the sd of a Gaussian that moves the posterior as ℓ does, and the new
    posterior mean. To first order that value is x + dσ²/dx. `current` is the Gaussian so far.
    """
    value, variance = current[0], current[1] ** 2
    # What is known of t without this measurement, with a reliability that is kept off 0 and 1.
    reliability = np.clip(posterior[1] / variance, 1e-4, 0.999)
    others = variance * reliability / (1 - reliability)
    steps = np.sqrt(reliability * variance)[:, None] * _POINTS
    t = posterior[0][:, None] + steps
    log_bars = curve.log_bar(t) - curve.log_bar(x)[:, None]
    logs = (
        (value[:, None] - t) ** 2 / variance[:, None]
        - ((x[:, None] - t) / sds[:, None]) ** 2 * np.exp(-2 * log_bars)
    ) / 2 - log_bars
    weights = _POINT_WEIGHTS * np.exp(logs - logs.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    move = np.einsum("ij,ij->i", weights, steps)
    spread = np.einsum("ij,ij->i", weights, steps**2) - move**2
    expected = sds**-2 * np.einsum("ij,ij->i", weights, np.exp(-2 * log_bars))
    precision = np.clip(1 / (spread + 1e-300) - 1 / others, expected / 4, 4 * expected)
    pull = move / others + (value - posterior[0]) / variance
    return posterior[0] + move + pull / precision, precision**-0.5, posterior[0] + move


@dataclass(frozen=True)
class Measurement:
    pool: Rows | None = None  # the rows whose error bars a draw takes at random, if it does
    # Trends that a change to each row undoes, and those in which a bar is one more measurement.
    curves: tuple[Curve, ...] = ()
    indicators: tuple[Indicator, ...] = ()
    pilot: Pilot | None = None
    common_bars: Floats | None = None  # (d,): what `equalised` gives the columns with a trend

    @classmethod
    def without_trend(cls, sample: Rows, noise_pairing: str) -> "Measurement":
        return cls(sample if sample.varied_noise and noise_pairing == "pooled" else None)

    @property
    def follows_value(self) -> bool:
        return bool(self.curves or self.indicators)

    @property
    def strong(self) -> bool:
        """Whether a trend skews the paired rows so much that their own tails look like outliers."""
        return bool(self.indicators) or any(curve.strong for curve in self.curves)

    @property
    def name(self) -> str:
        return "trend" if self.follows_value else "paired" if self.pool is None else "pooled"

    def _first_guess(self, rows: Rows, x: Floats, sds: Floats) -> Floats:
        """Of the true values, since the steps below are local. A measurement may be wild and yet
        have a small bar, so it is drawn towards the middle by the bar that belongs there."""
        assert self.pilot is not None
        (middles, spreads), likely = self.pilot.prior(rows), x.copy()
        for curve in (curve for curve in self.curves if curve.strong):
            j, guess = curve.column, middles[:, curve.column]
            for _ in range(3):
                variances = sds[:, j] ** 2 * np.exp(
                    2 * (curve.log_bar(guess) - curve.log_bar(x[:, j]))
                )
                guess = x[:, j] + (middles[:, j] - x[:, j]) * variances / (variances + spreads[j])
            likely[:, j] = (
                guess if rows.marks is None else np.where(rows.marks.limits[:, j], x[:, j], guess)
            )
        return likely

    def corrected(self, rows: Rows) -> tuple[Rows, Rows]:
        """Rows whose paired likelihood allows for the `curves`, and those to judge outliers on.

        A value moves by dσ²/dx, times its reliability if the bar follows the true value (Stein's
        identity). Under a strong trend the bar changes too, and the row gets tails of its own. A
        limit whose bar was worked out from it moves by half as much, and keeps that bar.
        """
        if not self.curves:
            return rows, rows
        assert rows.noise is not None and self.pilot is not None
        x, strong = rows.recentred().values, any(curve.strong for curve in self.curves)
        sds = np.broadcast_to(rows.noise.bars.sds * rows.noise.sizes, x.shape)
        values, likely, result = x.copy(), x, rows
        if strong:
            likely = self._first_guess(rows, x, sds)
            result = with_bars_times(rows, factors := self._real_bars(likely, rows))
        for _ in range(1 + strong):
            if strong or not all(curve.measured for curve in self.curves):
                means, variances = self.pilot.moments(result)
            for curve in self.curves:
                bars = sds[:, curve.column]
                if curve.measured and rows.marks is not None:
                    bars = bars * ~rows.marks.limits[:, curve.column]
                at = (slice(None) if bars.all() else np.flatnonzero(bars), curve.column)
                if curve.strong:
                    current, known = (values[at], factors[at] * sds[at]), (means[at], variances[at])
                    values[at], bars, likely[at] = _matching_gaussian(
                        curve, x[at], sds[at], current, known
                    )
                    factors[at] = bars / sds[at]
                elif curve.measured:
                    values[at] = x[at] + 2 * sds[at] ** 2 * curve.slope(x[at], sds[at])
                else:
                    values[at] = x[at] + 2 * np.minimum(variances[at], sds[at] ** 2) * curve.slope(
                        means[at], sds[at]
                    )
                if curve.measured and rows.marks is not None:
                    at = np.flatnonzero(rows.marks.limits[:, curve.column]), curve.column
                    values[at] = x[at] + sds[at] ** 2 * curve.slope(x[at], sds[at])
            result = with_bars_times(rows, factors) if strong else rows
            result = replace(result, values=values + (result.noise or rows.noise).offsets)
        return result, with_bars_times(rows, self._real_bars(likely, rows)) if strong else result

    def _real_bars(self, true: Floats, rows: Rows) -> Floats:
        """(n, d): the factors from the rows' error bars to the noise of these true values."""
        factors = np.ones_like(true)
        for curve in self.curves:
            j = curve.column
            factors[:, j] = np.exp(curve.log_bar(true[:, j]) - curve.log_bar(rows.values[:, j]))
        return factors

    def equalised(self, rows: Rows) -> Rows:
        """Rows that any loss can pair: where bars follow the value, each row's imputed error is
        rescaled to one common bar."""
        if not self.follows_value:
            return rows
        assert rows.noise is not None and self.pilot is not None and self.common_bars is not None
        sds = np.broadcast_to(rows.noise.bars.sds, rows.values.shape)
        rng = np.random.default_rng(np.argsort(sds[:32].ravel()))  # differs between blocks
        corrected, judged = self.corrected(rows)
        true, factors = self.pilot.impute(corrected, rng), np.ones_like(sds)
        true = np.where(self.pilot.outlier_scores(judged)[:, None] > 0.5, rows.values, true)
        for j in [c.column for c in self.curves] + [i.column for i in self.indicators]:
            usable = (sds[:, j] > 0) & (sds[:, j] < GAP**2 * self.common_bars[j])
            factors[usable, j] = self.common_bars[j] / sds[usable, j]
        measured = replace(self, curves=tuple(curve for curve in self.curves if curve.measured))
        errors = (rows.values - true) * factors / measured._real_bars(true, rows)
        return replace(with_bars_times(rows, factors), values=true + errors)

    def paired(self, rows: Rows) -> Rows:
        """Rows for a likelihood that can do no more than pair them with their error bars."""
        return self.equalised(rows) if self.indicators else self.corrected(rows)[0]

    def measure(self, true: Floats, rows: Rows, rng: np.random.Generator) -> Rows:
        """Rows like these for new true values, which were drawn given the `indicators`."""
        n, noise = len(rows), rows.noise
        if noise is None:
            return replace(rows, values=true)
        if self.pool is not None:
            rows = replace(rows, noise=noise.take(rng.integers(n, size=n)))
        real = with_bars_times(rows, self._real_bars(true, rows)) if self.curves else rows
        values = true + draw_errors(real, np.arange(n), rng)
        if self.curves:
            shown = true.copy()
            for curve in self.curves:
                shown[:, curve.column] = (values if curve.measured else true)[:, curve.column]
            real = with_bars_times(rows, self._real_bars(shown, rows))
        return replace(real, values=values)

    def nodes(
        self, noise: Noise | None, d: int, most: int, budget: int, resolution: Floats
    ) -> Nodes:
        """The noise as Gaussians, `most` a column and `budget` in all. Under pooling they hold the
        error bars too, and variances far below `resolution`, (d,), are all alike."""
        nodes = law_nodes(noise, d, most, budget)
        if self.pool is None or self.pool.noise is None:
            return nodes
        count, bars = int(np.clip(128 // len(nodes), 6, 24)), self.pool.noise.bars
        return nodes.times(*representatives(bars.covariances, self.pool.weights, resolution, count))

    def draws(self, rows: Rows, to_model: Floats | None = None) -> _core.fit.NoisyDraws | None:
        """The noise for SGD. `to_model`, (d, d), maps errors to the model's coordinates."""
        if rows.noise is None:
            return None
        n, d = rows.values.shape
        pool = np.empty(0, dtype=np.intp) if self.pool is None else rows.spread(10 * n)
        skews = np.empty(0) if rows.marks is None or rows.marks.skews is None else rows.marks.skews
        return _core.fit.NoisyDraws(
            rows.noise.native(), np.eye(d) if to_model is None else to_model, pool, skews
        )


PAIRED = Measurement()
