"""Sets up the simulated objective that SGD minimises."""

from .. import _core
from .._typing import Floats

# Draws behind one evaluation and one row's gradient. They serve the Hessian and the sandwich,
# and leave an error of a few percent in a standard error.
_EVALUATION_DRAWS = 100_000
_ROW_DRAWS = 32


def simulated_objective(
    model: _core.fit.Model,
    kernel: _core.kernel.Kernel,
    values: Floats,
    weights: Floats,
    noise: _core.fit.NoisyDraws | None,
    seed: int,
    effort: int = 1,
) -> _core.fit.SimulatedObjective:
    """`effort` multiplies the draws behind the standard errors, for noisy gradients."""
    draws = max(effort * _EVALUATION_DRAWS, 4 * len(values))
    row_draws = max(_ROW_DRAWS, min(effort, 8) * _EVALUATION_DRAWS // len(values))
    return _core.fit.SimulatedObjective(
        model, kernel, values, weights, noise, seed, draws, row_draws
    )
