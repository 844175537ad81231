"""High-breakdown starts for regression. Rows are equally weighted."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._resistant.design import Design, least_squares, leverages, regularised
from ..._resistant.scale import MAD_TO_SD, centre_and_scale, mad, median
from ..._resistant.trimmed import trimmed_regression
from ..._typing import Bools, Floats
from .families import Family, Gaussian

KEPT = 3.3  # the normal score within which a start trusts a row
RIDGE = 0.01  # as a prior with an sd of 10 on each whitened coefficient


class Start(NamedTuple):
    coef: Floats  # on `design.with_intercept(X)`
    dispersion: float
    trusts_remote_rows: bool


def normal_scores(family: Family, eta: Floats, dispersion: float, y: Floats) -> Floats:
    """The normal score of each response's tail probability, for η within the family's limits."""
    if isinstance(family, Gaussian):
        return np.asarray(np.clip((y - eta) / np.sqrt(dispersion), -40, 40))
    return family.model._data_scores(family.params(eta, dispersion), y, nearest=True)


def _doubt(full: Floats, information: Floats, kept: Bools) -> Floats:
    """The factor by which the error of a fit to the kept rows widens each other row's residual."""
    return np.sqrt(1 + leverages(full, information, kept.astype(float)) * ~kept)


def _gaussian_start(
    full: Floats, y: Floats, coef: Floats, central: Bools, grid: float
) -> tuple[Floats, float]:
    p, residuals = len(coef), np.clip(y - full @ coef, -1e100, 1e100)
    # An exact fit still needs a kernel that is wider than rounding error.
    least = 1e-8 * centre_and_scale(y[:, None])[1][0] + 1e-14 * abs(median(y))
    ordered = np.sort(np.abs(residuals[central]))
    spread = max(MAD_TO_SD * ordered[min((len(ordered) + p) // 2, len(ordered) - 1)], least)
    kept = central & (np.abs(residuals) <= 3 * spread)
    kept = np.abs(residuals) <= 3 * spread * _doubt(full, np.ones(len(y)), kept)
    step = least_squares(full, residuals, 1.0 * kept)
    inliers = (residuals - full @ step)[kept]
    sd = np.sqrt(inliers @ inliers / max(len(inliers) - p, 1))
    return coef + step, float(max(sd, least, 0.5 * grid * (sd > least))) ** 2


def scoring(family: Family, full: Floats, y: Floats, coef: Floats, kept: Floats) -> Floats:
    """Fisher scoring on weighted rows, with a ridge that keeps separated data finite."""
    for _ in range(12):
        eta = np.clip(full @ coef, *family.limits)
        mean, weights = family.mean(eta), kept * family.information(eta, 1)
        gram = regularised((full.T * weights) @ full, RIDGE)
        gradient = full.T @ (weights * (y - mean) / family.slope(mean))
        step = np.linalg.solve(gram, gradient - RIDGE * np.append(0, coef[1:]))
        moved = np.sqrt(kept @ (full @ step) ** 2 / kept.sum())
        coef = coef + step / max(moved, 1)
        if step @ gram @ step < 0.003 * len(y) and moved < 0.2:
            break
    return coef


def _refine(
    family: Family,
    full: Floats,
    y: Floats,
    coef: Floats,
    kept: Bools,
    central: Bools,
    known: float | None,
) -> tuple[Start, float]:
    """Alternates fits and trimming. Also gives a trimmed loss."""
    admitted, trusted = central, True
    for _ in range(8):
        coef = scoring(family, full, y, coef, kept.astype(float))
        eta = np.clip(full @ coef, *family.limits)
        mean = family.mean(eta[kept])
        pearson = np.mean((y[kept] - mean) ** 2 / family.variance(mean))
        dispersion = known or float(np.clip(pearson, 1e-10, family.largest_dispersion))
        z = np.abs(normal_scores(family, eta, dispersion, y))
        z *= ~np.asarray(family.excused(eta, y, float(median(eta))))
        excess = z / _doubt(full, family.information(eta, dispersion), kept) - KEPT
        agrees = (excess <= np.maximum(median(excess), 0)) & (z < 8)
        before, kept = kept, agrees & admitted
        if np.count_nonzero(before != kept) <= len(y) // 50:  # settled, so let the far rows in
            # If most of them disagree, so would the rest but for luck, and each pulls in the next.
            trusted = int(np.sum(~agrees & ~central)) <= max(int(np.sum(~central)) / 2, 3)
            admitted = central | trusted
            kept = agrees & admitted
        if not kept.any() or np.count_nonzero(before != kept) <= len(y) // 200:
            break
    return Start(coef, dispersion, trusted), float(np.minimum(z**2, KEPT**2).sum())


def _reconsider(
    family: Family, full: Floats, y: Floats, start: Start, central: Bools, known: float | None
) -> Start:
    """A fit through the remote rows, if the central ones can neither predict nor contradict it."""
    eta = np.clip(full @ start.coef, *family.limits)
    information = np.where(central, family.information(eta, start.dispersion), 0)
    information[~central] = information[central].mean()
    if median(_doubt(full, information, central)[~central]) < 1.5:
        return start
    z = normal_scores(family, eta, start.dispersion, y)
    kept = ~central | (np.abs(z) < KEPT)
    coef = least_squares(full, family.link(y), kept.astype(float))
    through = _refine(family, full, y, coef, kept, np.ones_like(central), known)[0]
    distance = (information * central) @ (full @ (through.coef - start.coef)) ** 2
    return through if distance < special.chdtri(len(coef), 0.01) else start


def regression_start(
    family: Family,
    X: Floats,
    y: Floats,
    design: Design,
    central: Bools,
    known: float | None,
    grid: float,
) -> Start:
    """For responses in the support.

    The fit begins with the `central` rows, and takes in the others if they agree with it: even a
    trimmed fit can tilt towards a cluster of leverage points. `known` is the dispersion if it is
    fixed, and `grid` the step that y was rounded to.
    """
    full = design.with_intercept(X)
    if central.sum() < 3 * full.shape[1]:
        central = np.ones_like(central)
    target = family.link(y)
    coef = trimmed_regression(X[central], target[central], design)[0]
    if isinstance(family, Gaussian):
        coef, dispersion = _gaussian_start(full, y, coef, central, grid)
        return Start(coef, known or dispersion, True)

    # Keep few rows at first: in logarithms, gross outliers on the right can look ordinary.
    residuals = target - full @ coef
    spread = mad(residuals[central]) + 1e-9
    starts = [(coef, central & (residuals >= -2 * spread) & (residuals <= 1.5 * spread))]
    if family.model._discrete and median(y) < 5:  # ties can trap a trimmed regression
        ordinary = central & (y <= 2 * median(y[central]) + 3)
        level = np.zeros(full.shape[1])
        level[0] = family.link(y[ordinary].mean())
        starts.append((level, ordinary))
    fits = [_refine(family, full, y, coef, kept, central, known) for coef, kept in starts]
    start = min(fits, key=lambda fit: fit[1])[0]
    return start if central.all() else _reconsider(family, full, y, start, central, known)
