"""Whole default fits of curves through 1,000 rows, in fits of odrpack that take as long."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from ..accuracy._curves import COVARIATES, CURVES, orthogonal, sample
from ..harness import SKIPPED, peer, print_table, timed


def _row(name: str, covariate: str, x_err: float, budget: float) -> list[Any]:
    data, odrpack = sample(0, name, covariate, x_err), peer("odrpack")
    if odrpack is None:
        return [name, covariate, x_err, timed(data.fit, budget)[0], SKIPPED, ""]
    jobs = data.fit, partial(orthogonal, odrpack, data)
    # In rounds, so that a slow spell of the machine meets both alike.
    seconds, theirs = np.min(
        [[timed(job, budget / 4)[0] for job in jobs] for _ in range(5)], axis=0
    )
    return [name, covariate, x_err, seconds, theirs, seconds / theirs]


def run(quick: bool) -> None:
    print("mmdkit has a rough start, and odrpack starts from the truth.\n")
    cases = itertools.product(CURVES, COVARIATES, (0.5,) if quick else (0.3, 1.0))
    print_table(
        ["curve", "covariate", "x_err", "mmdkit, s", "odrpack, s", "ratio"],
        (_row(*case, 0.1 if quick else 1.0) for case in cases),
    )
