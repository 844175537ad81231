"""column_tests on drifts in the flights, beside Kolmogorov–Smirnov and a boosted classifier."""

from functools import partial

import numpy as np

import mmdkit as mk

from ..harness import print_table, repeat
from ._flights import DRIFTS, classifier_pvalue, drifted, ks_pvalue


def draw(name: str, n: int, seed: int):
    return drifted(name, n, np.random.default_rng([seed, list(DRIFTS).index(name)]))


def rejections(name: str, n: int, seed: int) -> list[bool]:
    x, y = draw(name, n, seed)
    ours = mk.column_tests(x, y, random_state=seed).pvalue
    return [p <= 0.05 for p in (ours, ks_pvalue(x, y), classifier_pvalue(x, y))]


def names_unchanged(name: str, n: int, seed: int) -> bool:
    result = mk.column_tests(*draw(name, n, seed), n_permutations=99, random_state=seed)
    changed = {DRIFTS[name][0]} - {"dep_delay"}  # shuffling leaves a column's own law as it was
    return bool(set(result.changed()) - changed)


def run(quick: bool) -> None:
    sizes = {500: 2} if quick else {2000: 40, 100_000: 5}
    print("Runs that reject at 5%\n")
    rows = (
        [name, f"{n:,}", count, *np.sum(repeat(partial(rejections, name, n), count), axis=0)]
        for n, count in sizes.items()
        for name in DRIFTS
    )
    print_table(["Drift", "Rows", "Runs", "column_tests", "KS", "Classifier"], rows)
    n, count = (500, 2) if quick else (2000, 200)
    print(f"Runs that name an unchanged column, of {count} with {n:,} rows a sample\n")
    rows = ([name, sum(repeat(partial(names_unchanged, name, n), count))] for name in DRIFTS)
    print_table(["Drift", "Runs"], rows)
