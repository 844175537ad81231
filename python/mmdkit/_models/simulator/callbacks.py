"""Turns a user's simulator into a model for the core; see cpp/bindings/callback_model.hpp."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ... import _core
from ..._engine.estimates import Named, Quantities, Scale
from ..._typing import Bools, Floats, Ints
from ...models import Simulator
from ...models._base import Params

PATHWISE, SCORE, SECANT = range(3)
SMALL_STEP = 1e-5
# The witness is zero at the solution, so a long secant adds little bias there, and saves noise.
_SECANT_STEP = 0.4


@dataclass(frozen=True)
class Unbounded:
    """A simulator as a function of unconstrained values u of its free parameters."""

    model: Simulator
    d: int

    @cached_property
    def _bounds(self) -> dict[str, tuple[float, float]]:
        free = (name for name in self.model.start if name not in self.model.fixed)
        return {name: self.model.bounds.get(name, (-np.inf, np.inf)) for name in free}

    @property
    def start(self) -> Floats:
        def free(value: float, low: float, high: float) -> float:
            gaps = [np.log(gap) if np.isfinite(gap) else 0.0 for gap in (value - low, high - value)]
            return float(gaps[0] - gaps[1]) if np.isfinite([low, high]).any() else value

        return np.array([free(self.model.start[k], *ends) for k, ends in self._bounds.items()])

    def values(self, u: Floats) -> Named:
        """For u with any leading axes."""

        def bound(t: Floats, low: float, high: float) -> Any:
            if low > -np.inf and high < np.inf:
                return low + (high - low) * special.expit(np.clip(t, -30, 30))
            if low > -np.inf:
                return low + np.exp(np.clip(t, -200, 200))
            return high - np.exp(np.clip(-t, -200, 200)) if high < np.inf else t

        found = {k: bound(u[..., j], *ends) for j, (k, ends) in enumerate(self._bounds.items())}
        held = {name: np.full(u.shape[:-1], value) for name, value in self.model.fixed.items()}
        return {name: (found | held)[name] for name in self.model._names}

    def params(self, u: Floats) -> Params:
        return {name: float(value) for name, value in self.values(u).items()}

    @cached_property
    def _curved(self) -> Bools:
        """Which entries of u are logarithms or log odds."""
        return np.array([np.isfinite(ends).any() for ends in self._bounds.values()], dtype=bool)

    def too_long(self, j: int, step: float) -> bool:
        """Whether a step in u[j] is as long as is safe to try."""
        return bool(step > (0.2 if self._curved[j] else 1e6 * max(abs(self.start[j]), 1)))

    def shortened(self, step: Floats) -> Floats:
        """A step in u that changes no logarithm by more than two."""
        return np.asarray(step * 2 / np.abs(step[self._curved]).max(initial=2))

    def stretch(self, u: Floats) -> Floats:
        """The derivative of each free parameter in its u."""
        above, below = self.values(u + SMALL_STEP), self.values(u - SMALL_STEP)
        slopes = [(above[name] - below[name]) / (2 * SMALL_STEP) for name in self._bounds]
        return np.where(self._curved, slopes, 1.0)

    def draw(self, u: Floats, given: int | Floats, seed: int) -> Floats:
        """(n, d). One seed gives common random numbers."""
        return self.draw_and_state(u, given, seed)[0].reshape(-1, self.d)

    def draw_and_state(self, u: Floats, given: int | Floats, seed: int) -> tuple[Floats, Any]:
        """Draws in the callback's shape, and the generator's state after them. If that depends on
        u, as in rejection sampling, later draws do not share their random numbers."""
        rng = np.random.default_rng(seed)
        return self.model._simulate(self.params(u), given, rng, self.d), rng.bit_generator.state

    def quantities(self, origin: Floats, basis: Floats) -> Quantities:
        scales = {
            name: Scale(fraction=True) if ends == (0, 1) else Scale(log_offset=0.0)
            for name, ends in self._bounds.items()
            if ends in ((0, 1), (0, np.inf))
        }
        return Quantities(lambda theta: self.values(origin + theta @ basis.T), scales)


@dataclass(frozen=True)
class Callbacks:
    """Draws at u = origin + basis θ, less `centre`."""

    simulator: Unbounded
    origin: Floats
    basis: Floats
    gradient: int
    centre: Floats
    covariates: Floats

    def native(self) -> _core.fit.Model:
        rows = len(self.covariates) if self.simulator.model.conditional else 0
        return _core.models.CallbackModel(
            self._batch, self.simulator.d, len(self.origin), rows, self.gradient
        )

    def _batch(self, theta: Floats, seed: int, rows: Ints, runs: int) -> tuple[Floats, Floats]:
        simulator, model = self.simulator, self.simulator.model
        given = self.covariates[np.tile(rows, runs)] if model.conditional else runs * len(rows)
        u = self.origin + self.basis @ theta
        if self.gradient == SECANT:
            return self._secants(u, given, seed)
        raw, state = simulator.draw_and_state(u, given, seed)
        draws = raw.reshape(-1, simulator.d)

        def difference(move: Floats) -> Floats:
            for step in (SMALL_STEP, -SMALL_STEP):  # one side may cross a rare rejection
                moved, after = simulator.draw_and_state(u + step * move, given, seed)
                if after == state:
                    break
            return (moved - raw) / step

        if theta.size and (model.derivative or model.score):
            chain = self.basis.T * simulator.stretch(u)
            slopes = np.tensordot(chain, model._slopes(simulator.params(u), given, seed, raw), 1)
        else:
            slopes = np.reshape(list(map(difference, self.basis.T)), (len(u), *draws.shape))
        return (draws - self.centre).T, slopes.transpose(0, 2, 1)

    def _secants(self, u: Floats, given: int | Floats, seed: int) -> tuple[Floats, Floats]:
        points = [u] + [u + side * _SECANT_STEP * move for move in self.basis.T for side in (1, -1)]
        draws = np.array([self.simulator.draw(point, given, seed) for point in points])
        if isinstance(given, int) and self.simulator.d == 1:
            # Matching draws by rank couples them even if the simulator's random numbers do not.
            draws = np.sort(draws, axis=1)[:, np.random.default_rng([seed, 1]).permutation(given)]
        return (draws - self.centre).transpose(2, 0, 1), np.full(len(u), 0.5 / _SECANT_STEP)
