"""How often the errors-in-variables line's prediction intervals cover new measured rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..harness import print_table, repeat
from ._noisy import LINES, line

_NEW_ROWS = 2000
_LEVELS = (0.95, 0.68)


def coverage(variant: str, n: int, seed: int, levels: Sequence[float] = _LEVELS) -> list[float]:
    """The share of new rows inside their intervals, leaving out the outliers that were put in."""
    fit, new = line(2 * seed, variant, n).fit(), line(2 * seed + 1, variant, _NEW_ROWS)
    ends = np.array([fit.predict_interval(new.X, **new.bars, level=level) for level in levels])
    inside = (ends[..., 0] <= new.y) & (new.y <= ends[..., 1])
    return list(inside[:, _NEW_ROWS // 10 :].mean(axis=1))


def _row(variant: str, repeats: int) -> list[str]:
    shares = [np.mean(repeat(partial(coverage, variant, n), repeats), axis=0) for n in (1000, 50)]
    return [variant, *(f"{share:.1%}" for share in np.ravel(shares))]


def run(quick: bool) -> None:
    repeats = 20 if quick else 200
    print(f"{repeats} fits, each with {_NEW_ROWS * 9 // 10:,} new rows.\n")
    print_table(
        ["set-up", *(f"{level:.0%}, n = {n}" for n in ("1,000", "50") for level in _LEVELS)],
        (_row(variant, repeats) for variant in LINES),
    )
