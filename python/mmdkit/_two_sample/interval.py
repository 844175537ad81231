"""Confidence intervals that hold at every sample size. docs/methods/two-sample.md derives them."""

import math
from dataclasses import dataclass
from typing import Any

from .._gram.sums import block_sums, read_for_all_pairs, resolve_kernel
from .._input import check_number, make_rng, read_error_bars
from .._storage import Stored, public
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from ..noise._measurement import read_noise


@public("mmdkit")
@dataclass(frozen=True)
class MMDInterval(Stored):
    """A confidence interval for the MMD itself, not its square.

    Attributes
    ----------
    low, high : float
    estimate : float
        The distance between the samples' mean embeddings.
    level : float
        The least probability with which the interval covers the truth.
    kernel : Kernel

    Examples
    --------
    >>> interval = mk.mmd_interval([0] * 100, [1] * 100, mk.kernels.Cauchy(1.0))
    >>> round(interval.low, 2), interval.estimate, round(interval.high, 2)
    (0.61, 1.0, 1.39)
    """

    low: float
    high: float
    estimate: float
    level: float
    kernel: Kernel


def mmd_interval(
    x: Data, y: Data, kernel: Kernel | None = None, *, level: float = 0.95
) -> MMDInterval:
    """A confidence interval for the MMD, from a deviation bound that holds for any laws.

    For a kernel between 0 and K, its half-width is √(K (1/n + 1/m)) (1 + √ln(1 / (1 − level))).
    It is conservative: to detect a difference, use `mmd_test`.

    Parameters
    ----------
    x, y : (n,) or (n, d), and (m,) or (m, d) array-like
        Samples of independent rows.
    kernel : Kernel, optional
        ``Gaussian("median")`` by default. The proof needs a kernel that was chosen without
        looking at these rows.
    level : float, default 0.95

    Returns
    -------
    MMDInterval

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(0, 1, 5000), rng.normal(1, 1, 5000)
    >>> interval = mk.mmd_interval(x, y, mk.kernels.Gaussian(1.0))
    >>> interval.low < 0.421 < interval.high
    True
    """
    first, second = read_for_all_pairs(x, y)
    level = check_number("level", level, 0, 1)
    return _interval(resolve_kernel(kernel, first, second), first.values, second.values, level)


def conv_mmd_interval(
    observed: Data,
    latent: Data,
    kernel: Kernel | None = None,
    *,
    level: float = 0.95,
    err: Data = None,
    err_cov: Data = None,
    noise: Any = "gaussian",
    random_state: Seed = None,
) -> MMDInterval:
    """A confidence interval for convMMD, the square root of what `conv_mmd2` estimates.

    Each latent row gets the noise of a random observed row, and the bound of `mmd_interval`
    applies to the result. Noise does not widen it.

    Parameters
    ----------
    observed, latent, kernel, err, err_cov, noise, random_state
        As for `conv_mmd2`.
    level : float, default 0.95

    Returns
    -------
    MMDInterval

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> observed, latent = rng.normal(0, 5**0.5, 5000), rng.normal(0, 1, 5000)
    >>> mk.conv_mmd_interval(observed, latent, mk.kernels.Gaussian(1.0), err=2, random_state=0).low
    0.0
    """
    x, y = read_for_all_pairs(observed, latent, names=("observed", "latent"))
    level = check_number("level", level, 0, 1)
    errors = read_noise(noise, read_error_bars(x, err, err_cov), x.d, "err or err_cov")
    rng = make_rng(random_state)
    added = 0 if errors is None else errors.draw(rng.integers(x.n, size=y.n), rng)
    return _interval(resolve_kernel(kernel, x, y), x.values, y.values + added, level)


def _interval(kernel: Kernel, x: Floats, y: Floats, level: float) -> MMDInterval:
    n, m, peak = len(x), len(y), kernel._peak(x.shape[1])
    estimate = math.sqrt(block_sums(kernel, x, y).biased_mmd2(n, m, peak))
    margin = math.sqrt(peak * (1 / n + 1 / m)) * (1 + math.sqrt(-math.log1p(-level)))
    low, high = max(estimate - margin, 0.0), min(estimate + margin, math.sqrt(2 * peak))
    return MMDInterval(low, high, estimate, level, kernel)
