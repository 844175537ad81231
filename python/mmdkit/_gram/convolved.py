"""convMMD: noisy observations against clean draws that are given the same noise."""

from typing import Any

import numpy as np

from .._input import make_rng, read_error_bars
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from ..noise._measurement import Noise, read_noise
from .smoothing import smoothed_means
from .sums import (
    block_sums,
    read_for_all_pairs,
    resolve_kernel,
    sum_between,
    sum_within,
)

# Simulation is repeated until it has covered this many pairs, within these numbers of repeats.
_SIMULATED_PAIRS = 10**8
_REPEATS = (2, 32)


def conv_mmd2(
    observed: Data,
    latent: Data,
    kernel: Kernel | None = None,
    *,
    err: Data = None,
    err_cov: Data = None,
    noise: Any = "gaussian",
    random_state: Seed = None,
) -> float:
    """The squared MMD between noisy data and a clean sample that is given the same noise.

    The estimate is unbiased: it averages zero when `latent` comes from the law of the true values
    behind `observed`, and the error bars do not depend on those values.

    Gaussian noise is integrated out exactly under Gaussian kernels, if the rows' error bars are
    equal or in proportion. Other noise is simulated.

    Parameters
    ----------
    observed : (n,) or (n, d) array-like
        Measured values.
    latent : (m,) or (m, d) array-like
        Values without noise, such as draws from a model.
    kernel : Kernel, optional
        ``Gaussian("median")`` by default, from the two samples as given.
    err : float, (n,), (n, d) or (1, d) array-like, optional
        The error bars of `observed`.
    err_cov : (n, d, d) or (d, d) array-like, optional
        Its error covariances, in place of `err`.
    noise : str, law, frozen distribution, callable, or a list with one for each column
        The law of the errors; see `mmdkit.noise`.
    random_state : int, Generator or RandomState, optional
        Seeds the noise, where it is simulated.

    Returns
    -------
    float

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> observed = rng.normal(size=2000) + 2 * rng.normal(size=2000)
    >>> latent = rng.normal(size=2000)
    >>> mk.mmd2(observed, latent) > 0.05, abs(mk.conv_mmd2(observed, latent, err=2)) < 0.002
    (True, True)
    """
    x, y = read_for_all_pairs(observed, latent, min_rows=2, names=("observed", "latent"))
    errors = read_noise(noise, read_error_bars(x, err, err_cov), x.d, "err or err_cov")
    rng = make_rng(random_state)
    kernel = resolve_kernel(kernel, x, y)
    if errors is None or not errors.bars.values.any():
        return block_sums(kernel, x.values, y.values).mmd2(x.n, y.n)
    means = smoothed_means(kernel, x.values, y.values, errors)
    between, within_latent = means or _simulated_means(kernel, x.values, y.values, errors, rng)
    return 2 * sum_within(kernel, x.values) / (x.n * (x.n - 1)) - 2 * between + within_latent


def _simulated_means(
    kernel: Kernel, x: Floats, y: Floats, noise: Noise, rng: np.random.Generator
) -> tuple[float, float]:
    """Unbiased estimates of E k(X, Y + e) and E k(Y + e, Y′ + e′).

    The two sides of a pair must take their error bars from different rows, as two observed rows
    do. So each half of x lends its error bars to one noisy copy of y, and meets the other copy.
    """
    (n, d), m = x.shape, len(y)
    repeats = int(np.clip(_SIMULATED_PAIRS // (m * (n + m)), *_REPEATS))
    between = within = 0.0
    for _ in range(repeats):
        halves = np.array_split(rng.permutation(n), 2)
        a, b = (y + noise.draw(np.resize(half, m), rng) for half in halves)
        between += sum_between(kernel, x[halves[0]], b) + sum_between(kernel, x[halves[1]], a)
        same_row = sum_between(kernel, np.zeros((1, d)), a - b)
        within += sum_between(kernel, a, b) - same_row
    return between / (repeats * n * m), within / (repeats * m * (m - 1))
