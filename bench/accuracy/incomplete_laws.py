"""Laws through limits, asymmetric error bars and selection, with and without 8% of outliers."""

from functools import partial
from typing import Any

import numpy as np

import mmdkit as mk

from ..harness import print_table, repeat

M = mk.models
LAWS = M.Gaussian(3, 1), M.Gamma(4, 1), M.Poisson(6)
# The share of limits, that of the population which is unseen, and the error bars down and up.
CASES = {
    "60% limits": (0.6, 0, None),
    "bars of 1 : 3": (0, 0, (0.3, 0.9)),
    "half unseen": (0, 0.5, None),
    "30% limits, bars of 1 : 3, 30% unseen": (0.3, 0.3, (0.3, 0.9)),
}


def _above(cut: float, X: Any) -> Any:
    return X[:, 0] > cut


def _errors(truth: Any, case: str, seed: int) -> Any:
    """Of maximum likelihood, of the default fit, and of that among outliers."""
    (limits, unseen, bars), rng, n = CASES[case], np.random.default_rng(seed), 1000
    reference, x, cells = truth.sample(10_000, 0), truth.sample(4 * n, rng), {}
    spread = reference.std()
    if bars:
        down, up = cells["err"], cells["err_plus"] = spread * np.array(bars)
        sides = np.where(rng.random(x.shape) * (down + up) < up, up, -down)
        x -= sides * np.abs(rng.normal(size=x.shape))
    cut, limit = np.quantile(reference, [unseen, unseen + (1 - unseen) * limits]) - 1e-6
    selection = partial(_above, cut) if unseen else None
    x = x[x[:, 0] > cut][:n] if unseen else x[:n]
    upper, bad = (x < limit) & (limits > 0), np.arange(n)[:, None] < 0.08 * n
    x = np.where(upper, limit, x)
    spoilt = np.where(bad, np.round(reference.max() + spread * rng.uniform(3, 10, x.shape)), x)
    found = []
    for X, flags, share in (x, upper, 0), (x, upper, "auto"), (spoilt, upper & ~bad, "auto"):
        fit = mk.MMDEstimator(type(truth)(), selection=selection, contamination=share)
        found.append(list(fit.fit(X, upper=flags, **cells).params_.values()))
    return np.array(found) - list(vars(truth).values())


def run(quick: bool) -> None:
    repeats, rows = 30 if quick else 300, []
    for case in CASES:
        errors = np.hstack(
            [
                np.sqrt(np.mean(np.square(repeat(partial(_errors, law, case), repeats)), 0))
                for law in LAWS
            ]
        )
        ratios = errors[1] / errors[0], errors[2] / errors[1]
        rows.append([case, *(f"{part.min():.2f}–{part.max():.2f}" for part in ratios)])
    print(f"1,000 rows and {repeats} repeats. Ranges are over the parameters of {LAWS}.\n")
    print_table(["case", "error over maximum likelihood's", "with outliers over clean"], rows)
