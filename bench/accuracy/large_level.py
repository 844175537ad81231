"""False rejections by the landmark test, column_tests and ReferenceTest."""

from functools import partial

import numpy as np
import pandas as pd

import mmdkit as mk

from ..harness import print_table, repeat

# For each null: how to draw n rows, and the sizes of the samples.
NULLS = {
    "Sorted": (lambda r, n: np.sort(r.normal(size=n)), 50, 50),
    "Tied, Poisson(1)": (lambda r, n: r.poisson(1, n), 280, 260),
    "Categorical, six levels": (
        lambda r, n: pd.Series(pd.Categorical(r.binomial(5, 0.3, n))),
        280,
        260,
    ),
    "Unbalanced": (lambda r, n: r.normal(size=(n, 2)), 100, 5),
    "Cauchy, 2 columns": (lambda r, n: r.standard_cauchy((n, 2)), 40, 30),
    "384 columns": (lambda r, n: r.normal(size=(n, 384)), 30, 20),
}
TESTS = {
    "Landmarks": partial(mk.mmd_test, method="landmarks"),
    "column_tests": mk.column_tests,
    "ReferenceTest": lambda x, y, **options: mk.ReferenceTest(x, **options).test(y),
}


def rejects(null: str, test: str, seed: int) -> bool:
    rng, (draw, n, m) = np.random.default_rng(seed), NULLS[null]
    return (
        TESTS[test](draw(rng, n), draw(rng, m), n_permutations=19, random_state=rng).pvalue <= 0.05
    )


def rate(null: str, test: str, count: int) -> float:
    return 100 * np.mean(repeat(partial(rejects, null, test), count))


def run(quick: bool) -> None:
    count = 4 if quick else 2000
    print(f"False rejections (%) at a nominal 5%, over {count} repeats\n")
    rows = (
        [null, f"{n} and {m}", *(rate(null, test, count) for test in TESTS)]
        for null, (_, n, m) in NULLS.items()
    )
    print_table(["Null", "Rows", *TESTS], rows)
