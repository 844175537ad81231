"""Random laws on the line, seen through limits, gaps, asymmetric error bars and selection."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats


def _cut(edge: float, side: int, softness: float, X: Any) -> Any:
    gaps = side * (X[:, 0] - edge)
    return special.expit(gaps / softness) if softness else 1.0 * (gaps > 0)


def measure(rng: Any, draw: Any, spoil: Any, n: int) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """From `draw(count)` to the arguments of a fit, its factors, and its selection function."""
    present = rng.random(4) < 0.35
    present[rng.choice([0, 0, 1, 2, 3])] = True
    limits, gaps, skew, unseen = present * rng.uniform(0.1, 1, 4) * [0.6, 0.7, 0.5, 0.5]
    bars = str(rng.choice(["equal", "spread"])) if skew or rng.random() < 0.5 else "none"
    count, size = 4 * n + 1000, np.exp(rng.uniform(np.log(0.05), np.log(2))) * (bars != "none")
    true = draw(count)
    signal = stats.iqr(true) / 1.35 or true.std()
    sds = size * signal * (10 ** rng.uniform(-2, 1, count) if bars == "spread" else np.ones(count))
    lean = skew * rng.choice([-1, 1]) * (rng.random(count) if rng.random() < 0.5 else 1)
    up, down = sds * (1 + lean), sds * (1 - lean)
    x = true - np.abs(rng.normal(size=count)) * np.where(
        2 * rng.random(count) < 1 + lean, up, -down
    )

    selection, seen, side = None, np.arange(n), int(rng.choice([1, 1, -1]))
    if unseen:
        edge, softness = np.quantile(side * x, unseen) * side, rng.choice([0, 0.3]) * signal
        selection = partial(_cut, edge - 1e-6 * side * signal, side, softness)
        seen = np.flatnonzero(rng.random(count) < selection(x[:, None]))[:n]
    # Outliers are placed by the whole population's range, or they would be ordinary values.
    junk = x[:n, None].copy()
    kind, bad = spoil(rng, junk, np.maximum(up, down)[seen, None], ["far clump", "diffuse", "code"])
    junk = junk[:bad]
    if selection is not None:  # and they must be where they could be seen
        junk = np.where(
            selection(junk)[:, None] < 1e-3, 2 * np.quantile(x, 0.5 + side * 0.25) - junk, junk
        )
        junk = junk[selection(junk) >= 1e-3]
    x, up, down, flagged = x[seen], up[seen], down[seen], np.zeros(n, dtype=bool)
    if limits:  # one for all rows, or one for each
        levels = np.clip(limits + rng.choice([0, 0.15]) * rng.normal(size=n), 0.01, 0.9)
        bounds = np.quantile(side * x, levels, method="lower")
        flagged = side * x < bounds
        x = np.where(flagged, side * bounds, x)

    X = x[:, None]
    X[: len(junk)], flagged[: len(junk)] = junk, False
    X[rng.random(n) < min(gaps, 1 - 15 / n)] = np.nan
    arguments = {"X": X, "err": down if size else None, "err_plus": up if skew else None}
    arguments["upper" if side > 0 else "lower"] = flagged[:, None]
    factors = {"n": n, "bars": bars, "size": size, "outliers": kind, "share": bad / n}
    factors |= {"limits": limits, "gaps": gaps, "skew": skew, "selection": unseen}
    return arguments, factors, selection
