"""The public functions: each reads two laws and hands them on."""

from typing import Any

from .._gram import mmd2
from .._input import Table, check_choice, check_number
from ..kernels import Kernel
from ..kernels._base import check_kernel
from . import _gap, _judges, _population_mmd, _ratio
from ._judges import Judge
from ._read import as_law, read_laws, read_samples


def total_variation(p: Any, q: Any) -> float:
    """The largest difference between the probabilities that two laws give to one event.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float
        A sample must be of discrete values: counts, or values that mostly repeat.

    Returns
    -------
    float
        From 0 to 1. It is 1 between a discrete law and a continuous one.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(mk.distances.total_variation(norm(0, 1), norm(1, 1)), 4)
    0.3829
    """
    laws = read_laws(p, q)
    _ratio.check_meaningful("total variation", *laws)
    return _ratio.total_variation(*laws)


def kl_divergence(p: Any, q: Any) -> float:
    """The Kullback–Leibler divergence E_P log(p/q), in nats. It is not symmetric.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float
        A sample must be of discrete values: counts, or values that mostly repeat.

    Returns
    -------
    float
        Infinite if P has mass where Q has none, or if the integral diverges.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(mk.distances.kl_divergence(norm(0, 1), norm(1, 1)), 4)
    0.5
    """
    laws = read_laws(p, q)
    _ratio.check_meaningful("KL", *laws)
    return _ratio.kl_divergence(*laws)


def wasserstein1(p: Any, q: Any) -> float:
    """The area between two distribution functions: the least mean distance that mass must move.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float

    Returns
    -------
    float
        In the data's units. Infinite if the tails differ and one has no mean.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(mk.distances.wasserstein1(norm(0, 1), norm(1, 1)), 4)
    1.0
    """
    return _gap.wasserstein1(*read_laws(p, q))


def dudley(p: Any, q: Any) -> float:
    """The largest E_P h − E_Q h over functions whose bound and Lipschitz constant sum to one.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float

    Returns
    -------
    float
        From 0 to 2. It depends on the data's units.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(mk.distances.dudley(norm(0, 1), norm(1, 1)), 4)
    0.3427
    """
    return best_judge(p, q).gap


def mmd(p: Any, q: Any, kernel: Kernel) -> float:
    """The Maximum Mean Discrepancy of two laws; not its square.

    For two samples this is the root of the biased `mmdkit.mmd2`.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float
    kernel : Kernel
        A ``"median"`` bandwidth is the median distance within an equal mixture of the laws.

    Returns
    -------
    float

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(mk.distances.mmd(norm(0, 1), norm(1, 1), mk.kernels.Gaussian(1.0)), 3)
    0.421
    """
    check_kernel("kernel", kernel)
    p, q = read_samples(p, q)
    # Two close point masses would cancel in a sum of kernel values.
    if isinstance(p, Table) and isinstance(q, Table) and p.n + q.n > 2:
        return float(mmd2(p.values, q.values, kernel, unbiased=False) ** 0.5)
    laws = as_law("p", p), as_law("q", q)
    return _population_mmd.mmd(*laws, _population_mmd.resolve(kernel, *laws))


def best_judge(p: Any, q: Any, family: str = "dudley") -> Judge:
    """The function h of a family that earns the largest gap E_P h − E_Q h.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float
    family : {"dudley", "ramp", "lipschitz"}
        ``"dudley"`` has a bound a and a Lipschitz constant L with a + L = 1, and earns `dudley`.
        ``"ramp"`` keeps to ``±clip(L (x − c), −a, a)`` among those. ``"lipschitz"`` has L = 1 and
        no bound, and earns `wasserstein1`.

    Returns
    -------
    Judge

    Examples
    --------
    >>> from scipy.stats import norm
    >>> judge = mk.distances.best_judge(norm(0, 1), norm(1, 1), "ramp")
    >>> round(judge.gap, 3), round(judge.centre, 2), round(judge.budget, 2)
    (0.343, 0.5, 0.57)
    """
    check_choice("family", family, _judges.SOLVERS)
    return _judges.best_judge(*read_laws(p, q), family)


def ramp(p: Any, q: Any, centre: float, budget: float, *, direction: str = "best") -> Judge:
    """Score a ramp of your own: ``clip((1 − budget) (x − centre), −budget, budget)``.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float
    centre : float
    budget : float
        The share of the unit budget that goes to the ramp's height. The rest is its slope.
    direction : {"best", "rising", "falling"}
        ``"falling"`` negates the ramp. ``"best"`` takes the sign whose gap is not negative.

    Returns
    -------
    Judge

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(mk.distances.ramp(norm(0, 1), norm(1, 1), centre=0.5, budget=0.5).gap, 3)
    0.332
    """
    centre, budget = check_number("centre", centre), check_number("budget", budget, 0, 1)
    check_choice("direction", direction, ["best", "rising", "falling"])
    return _judges.score_ramp(*read_laws(p, q), centre, budget, direction)
