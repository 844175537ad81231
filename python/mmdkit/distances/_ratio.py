"""Total variation and KL, which are means under P of functions of the density ratio."""

import numpy as np
from scipy.special import exprel

from .._typing import Floats
from ._continuous import Continuous
from ._discrete import Sample
from ._law import Law, Tail


def raw_sample(p: Law, q: Law) -> Law | None:
    """The one that is a sample of a continuous law, going by its values or by the other law."""
    for law, other in ((p, q), (q, p)):
        if isinstance(law, Sample) and (law.seems_continuous or isinstance(other, Continuous)):
            return law
    return None


def check_meaningful(what: str, p: Law, q: Law) -> None:
    if law := raw_sample(p, q):
        raise ValueError(
            f"{what} has no meaning for a raw sample of a continuous law, as {law.name} seems to "
            "be: its values share no mass with the other law, however close the two are. Use "
            "wasserstein1, dudley or mmd; or fit or bin the sample first. If it is discrete, pass "
            "scipy.stats.rv_discrete(values=(points, masses))"
        )


def _about_p(p: Law, q: Law) -> tuple[Law, Law]:
    origin = p.offset if isinstance(p, Continuous) else 0.0
    return p.shifted(-origin), q.shifted(-origin)


def _log_ratio(p: Law, q: Law, x: Floats) -> Floats:
    return p.log_density(x) - q.log_density(x)


@np.errstate(all="ignore")
def total_variation(p: Law, q: Law) -> float:
    """E_P max(1 − q/p, 0)."""
    if isinstance(p, Continuous) != isinstance(q, Continuous):
        return 1.0
    p, q = _about_p(p, q)
    points, weights = p.quadrature(q.knots)
    for tail in filter(None, p.tails):
        points, weights = (
            np.append(points, tail.rungs[-1] + p.offset),
            np.append(weights, tail.mass),
        )
    excess = np.fmax(-np.expm1(-_log_ratio(p, q, points)), 0)
    return min(float(weights @ excess / weights.sum()), 1.0)


def _escapes(p: Law, q: Law) -> bool:
    """Whether P has mass outside Q's support, however little."""
    for side, own, other in zip((-1, 1), p.support, q.support, strict=True):
        if np.isinf(other):
            continue
        edge = other + side * 1e-13 * max(abs(other), abs(p.median))
        upper, rest = p.split_cdf(np.array([edge]))
        outside = (upper + rest)[0] if side < 0 else (~upper - rest)[0]
        # Mass that underflows still has a log density.
        there = outside > 0 or np.isfinite(p.log_density(np.array([own, (own + edge) / 2]))).any()
        if np.isinf(own) or (side * own > side * edge and there):
            return True
    return False


def _tail_mean(tail: Tail, log_ratios: Floats) -> float:
    """∫ log(p/q) dP over a tail, where the log ratio's rise from rung to rung is geometric."""
    if not np.isfinite(log_ratios).all():
        return 0.0
    before, last = np.diff(log_ratios)
    if abs(last) < 1e-6 or not last * before > 0:
        return float(tail.mass * log_ratios[-1])
    growth, decay = np.log(last / before), tail.index * np.log(2)
    if growth > decay * (1 - 1e-4):
        return np.inf if last > 0 else 0.0
    return float(tail.mass * (log_ratios[-1] + last / exprel(-growth) / (decay - growth)))


@np.errstate(all="ignore")
def kl_divergence(p: Law, q: Law) -> float:
    """E_P log(p/q)."""
    if isinstance(p, Continuous) != isinstance(q, Continuous):
        return np.inf
    p, q = _about_p(p, q)
    if _escapes(p, q):
        return np.inf
    points, weights = p.quadrature(q.knots)
    log_q = q.log_density(points)
    log_ratios = p.log_density(points) - log_q
    inside = (points >= q.support[0]) & (points <= q.support[1])  # all but rounding error
    lost = inside & ~(log_q > -np.inf)
    if lost.any():
        # A formula that reaches below the log of the smallest number has overflowed instead.
        if not q.may_underflow(points[lost]).all() or (log_q[~lost & inside] < -800).any():
            return np.inf
        if weights[lost].sum() > 1e-14:
            raise ValueError(
                f"q's log density underflows in SciPy at {points[lost][0] - q.offset:.3g} from its "
                "loc, where p has mass, so KL cannot be computed; give q's class a _logpdf"
            )
    used = np.isfinite(log_ratios)
    total = weights[used] @ log_ratios[used]
    for tail in filter(None, p.tails):
        total += _tail_mean(tail, _log_ratio(p, q, tail.rungs + p.offset))
    return max(float(total), 0.0)
