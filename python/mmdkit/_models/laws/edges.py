"""Free edges of a law's support, which precise rows can hold in and a selection can hide."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ..._data.rows import Rows
from ..._engine.driver import FitResult
from ..._engine.pseudo_rows import Completion
from ..._measurement.selection import Selection
from ..._typing import Floats
from ...models._base import Params
from ...models._univariate import Univariate
from .readings import SD, SIDE, readings_of
from .start import centred

_ROWS = 32  # whose error bars stand for all
_HIDDEN = 0.005  # a chance of being seen


def _free_edges(law: Univariate) -> dict[str, int]:
    return {name: side for name, side in law._edges.items() if name not in law._fixed}


def widened(law: Univariate, pilot: Params, rows: Rows) -> Params:
    """With each edge beyond the equally weighted rows that no wide gap cuts off from it.

    A precise row that is just outside has no density, and so could not pull the edge out.
    """
    found, n = dict(pilot), len(rows)
    readings, x = readings_of(rows), centred(rows)
    for name, side in _free_edges(law).items():
        # The widest gap among n values is about log n spacings. Only some rows are precise.
        z = -side * special.ndtri(np.array([min(2 * (np.log(n) + 3) / n, 0.75)]))
        widest = abs(float(law._quantile(pilot, z)[0]) - pilot[name])
        beyond = side * (x - pilot[name]) - 2 * readings[:, SD]
        beyond = np.sort(np.r_[0, beyond[(beyond > 0) & (readings[:, SIDE] != -side)]])
        last = np.argmax(np.diff(beyond, append=np.inf) > widest)
        moved = pilot[name] + side * (beyond[last] + min(last, 1) * widest / 20)
        found[name] = moved if law._possible(np.array(moved)) else pilot[name]
    return found


def _point(value: float, rows: Rows, copies: int, seed: int) -> Floats:
    return np.full((len(rows), copies, 1), value)


def flag_hidden_edges(
    law: Univariate, result: FitResult[Any], selection: Selection, rows: Rows
) -> None:
    """Where a selection fades within three errors of an edge, any edge further out would do."""
    estimates, params = result.estimates, result.model.pilot
    for name, side in _free_edges(law).items():
        margin = max(min(3 * float(estimates.errors[name]), law._spread(params)), law._discrete)
        some = rows.evenly_weighted(_ROWS)
        at_edge, beyond = (
            Completion(partial(_point, params[name] + move), selection, False, 0).seen_share(some)
            for move in (0, side * margin)
        )
        hidden = beyond < max(at_edge / 2, _HIDDEN)
        estimates.flag(name, hidden, "the selection hides what lies beyond it")
