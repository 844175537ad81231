"""What no fit of a mixture or a line can mend, for the user to know."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._data.rows import Rows
from ..._resistant.design import least_squares, whiten
from ...exceptions import IdentificationWarning
from .likelihood import ROUGH, NoisyMixture
from .model import MixtureModel
from .scatter_trend import ScatterTrend
from .starts import measured_cells

Complaint = tuple[str, type[Warning] | None]

_LEVEL = 1e-4  # of each test
_CURVED = 0.05  # the share of the residual variance that curvature must explain, to matter
_EXACT = 1e-9
_COLLAPSED = 1e-4  # a component's variance, over the noise's


def _oversized(total: float, dof: float, name: str) -> list[Complaint]:
    """If a sum of squared errors over their bars is too small for the bars alone."""
    if dof < 1 or special.chdtr(dof, total) > _LEVEL:
        return []
    message = f"The error bars are larger than the data allow: {name} "
    message += f"scatter by only {np.sqrt(total / dof):.0%} of them. "
    return [
        (
            message + "Check that they are standard deviations, in the data's units.",
            IdentificationWarning,
        )
    ]


def _of_mixture(law: NoisyMixture, rows: Rows) -> list[Complaint]:
    assert rows.noise is not None
    mixture, inverse, found = law.mixture, law.coordinates.inverse, []
    variances = np.einsum("ij,kjl,il->ki", inverse, mixture.covariances, inverse)
    collapsed = np.argwhere(variances < _COLLAPSED * rows.typical_errors**2)
    if not collapsed.size:
        return []
    members = law.native(rows, law.nodes(rows, ROUGH), robust=False).posterior(law.estimate, True)[
        2
    ]
    sds, measured = np.broadcast_to(rows.noise.bars.sds, rows.values.shape), measured_cells(rows)
    means = law.coordinates.origin + mixture.means @ inverse.T
    for k, j in collapsed if rows.noise.gaussian else ():
        at, name = measured[:, j] & (sds[:, j] > 0), f"the values of column {j} in component {k}"
        if rows.marks is None or not rows.marks.limits[:, j].any():
            squares = ((rows.values[at, j] - means[k, j]) / sds[at, j]) ** 2
            found += _oversized(members[at, k] @ squares, members[at, k].sum() - 1, name)
    note = f"Component(s) {', '.join(map(str, np.unique(collapsed[:, 0])))} collapsed: the error "
    note += "bars explain all their width in some column, so their true width is unknown."
    return [*found[:1], (note, None)]


def _of_line(law: NoisyMixture, rows: Rows) -> list[Complaint]:
    shape, coordinates = law.parametrisation, law.coordinates
    y = rows.values[:, -1] - rows.values[0, -1]
    x = np.hstack([rows.values[:, :-1], rows.covariates])
    full = whiten(x).with_intercept(x)
    if np.abs(y - full @ least_squares(full, y, np.ones(len(y)))).max() <= _EXACT * np.abs(y).max():
        return []  # these are a line's own values, and no measurements
    if rows.noise is not None and rows.noise.gaussian and rows.marks is None:
        residuals = coordinates.apply(rows).values @ (
            slopes := np.append(-law.mixture.line[1:-1], 1)
        )
        residuals -= law.mixture.line[0] + coordinates.whitened(rows.covariates) @ (
            slopes @ law.mixture.shift
        )
        across = replace(coordinates, map=(slopes @ coordinates.map)[None].repeat(shape.d, axis=0))
        variances = across.noise_variances(rows.noise)[:, 0] + coordinates.floor[-1]
        total, dof = float(np.sum(residuals**2 / variances)), len(rows) - shape.d - shape.q
        if found := _oversized(total, dof, "the rows about the line"):
            return found
    if rows.marks is not None and rows.marks.kinds[:, :-1].any():
        return []
    # Given the measured x, the score in the intercept has mean zero if the relation is a line.
    scores = law.native(rows, law.nodes(rows, ROUGH), robust=False).row_scores(law.estimate)[
        :, shape.line_begin
    ]
    x = ScatterTrend.flat(coordinates, law.mixture).covariates(rows)
    full = whiten(x).with_intercept(x)
    bounded = np.clip(x, *np.sort(x, axis=0)[[len(x) // 100, -1 - len(x) // 100]])
    squares = bounded**2 - full @ least_squares(full, bounded**2, np.ones(len(x)))
    scores -= full @ least_squares(full, scores, np.ones(len(x)))
    products, sizes = squares * scores[:, None], (squares**2).sum(axis=0)
    sums = products.sum(axis=0) ** 2 * (sizes > 1e-9 * (bounded**4).sum(axis=0))
    clear = sums > special.chdtri(1, _LEVEL / x.shape[1]) * (products**2).sum(axis=0)
    if not (clear & (sums > _CURVED * sizes * (scores @ scores))).any():
        return []
    return [
        (
            "The relation is curved, so the line gives only a mean slope; see CurveRegressor.",
            UserWarning,
        )
    ]


def misfits(model: MixtureModel, law: NoisyMixture) -> list[Complaint]:
    """`law` is the finished fit, with its background."""
    rows = model.measurement.corrected(model.subset)[0]
    if not law.mixture.line.size:
        return [] if rows.noise is None else _of_mixture(law, rows)
    inliers = rows.take(np.flatnonzero(law.outlier_scores(rows, law.nodes(rows, ROUGH)) < 0.5))
    return _of_line(law, inliers) if len(inliers) > 2 else []
