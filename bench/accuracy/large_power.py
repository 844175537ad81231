"""The power of the landmark test and of ReferenceTest, beside the exact test's on the same data.

One exact test at these sizes takes ten seconds or more. So its statistic is computed in full, and
its null distribution, which hardly depends on the size, from permutations of some of the rows.
"""

from functools import partial

import numpy as np
from scipy.special import logsumexp

import mmdkit as mk
from mmdkit._gram.sums import sum_between, sum_within
from mmdkit._two_sample.ladder import default_kernels

from ..harness import print_table, repeat
from ._samples import blobs, embeddings

ALTERNATIVES = {
    "Shift of 0.0145 in 10 columns": lambda r, n: r.normal([[[0]], [[0.0145]]], 1, (2, n, 10)),
    "Scale × 1.011 in 10 columns": lambda r, n: r.normal(0, [[[1]], [[1.011]]], (2, n, 10)),
    "Blobs with eigenvalues 1.3 and 1": lambda r, n: blobs(r, n, 1.3),
}


def null_of(kernels, x, y, n_permutations, rng):
    """The null distribution of the fused score, and each MMD²'s null sd over 1/n + 1/m."""
    result = mk.mmd_test(x, y, kernels, n_permutations=n_permutations, random_state=rng)
    sds = np.array([mk.mmd2(x, y, kernel) for kernel in kernels]) / result.scores
    return result.null_distribution, sds / (1 / len(x) + 1 / len(y))


def fused(mmd2, sds, n, m):
    return logsumexp(np.divide(mmd2, sds) / (1 / n + 1 / m), b=1 / len(sds))


def both_tests(name, n, seed):
    rng = np.random.default_rng(seed)
    x, y = ALTERNATIVES[name](rng, n)
    kernels = default_kernels(x, y)
    null, sds = null_of(kernels, x[:1000], y[:1000], 49, rng)
    exact = fused([mk.mmd2(x, y, kernel) for kernel in kernels], sds, n, n)
    linear = mk.mmd_test(x, y, method="landmarks", n_permutations=199, random_state=seed)
    return exact, null, linear.pvalue


def landmark_row(name, n, count):
    exact, nulls, pvalues = zip(*repeat(partial(both_tests, name, n), count), strict=True)
    powers = np.mean(exact > np.quantile(nulls, 0.95)), np.mean(np.array(pvalues) <= 0.05)
    return [name, *powers]


def reference_rows(n, count):
    rng, m = np.random.default_rng(1), 200
    reference = embeddings(rng, n)
    monitor = mk.ReferenceTest(reference, random_state=rng)
    kernels = default_kernels(reference, embeddings(rng, m))
    null, sds = null_of(kernels, reference[:m], reference[m : 11 * m], 1999, rng)
    own = np.array([2 * sum_within(kernel, reference) / (n * (n - 1)) for kernel in kernels])

    def rejections(batch):
        terms = [
            2 * sum_within(k, batch) / (m * (m - 1))
            - 2 * sum_between(k, batch, reference) / (n * m)
            for k in kernels
        ]
        return fused(own + terms, sds, n, m) > np.quantile(null, 0.95), monitor.test(
            batch
        ).pvalue <= 0.05

    outcomes = [rejections(embeddings(rng, m, 0.11)) for _ in range(count)]
    return [["One topic's share goes from 5% to 11%", *np.mean(outcomes, axis=0)]]


def run(quick: bool) -> None:
    n, count = (500, 2) if quick else (10_000, 200)
    print(f"Power at 5% with {n:,} rows a sample, over {count} repeats\n")
    rows = (landmark_row(name, n, count) for name in ALTERNATIVES)
    print_table(["Alternative", "Exact", "Landmarks"], rows)
    n, count = (500, 2) if quick else (13_000, 120)
    print(f"Power at 5% for 200 embeddings against {n:,}, over {count} batches\n")
    print_table(["Alternative", "Exact", "ReferenceTest"], reference_rows(n, count))
