"""The landmark test, column_tests and ReferenceTest, each beside what it replaces."""

from functools import partial

import numpy as np

import mmdkit as mk

from ..accuracy._flights import classifier_pvalue, drifted, ks_pvalue
from ..accuracy._samples import embeddings
from ..harness import SKIPPED, peak_megabytes, peer, print_table, timed

LANDMARKS = partial(mk.mmd_test, method="landmarks", random_state=0)


def landmark_job(n):
    return partial(LANDMARKS, *np.random.default_rng(0).normal(size=(2, n, 10)))


def compress_then_test(x, y):
    """With its default compression and 39 permutations, under one kernel of median bandwidth."""
    ctt = peer("goodpoints.ctt")
    bandwidth = mk.witness(x[:500], y[:500]).kernel.bandwidth
    return ctt and partial(ctt.ctt, x, y, g=4, lam=bandwidth, null_seed=0, statistic_seed=0)


def landmark_jobs(n):
    x, y = landmark_job(n).args
    return {
        "mmd_test, landmarks": partial(LANDMARKS, x, y),
        "mmd_test, exact": partial(mk.mmd_test, x, y, method="exact"),
        "goodpoints, Compress Then Test": compress_then_test(x, y),
    }


def linear_jobs(n):
    job = landmark_job(n)
    return {
        "linear_mmd_test": partial(mk.linear_mmd_test, *job.args),
        "mmd_test, landmarks": job,
    }


def column_jobs(n):
    x, y = drifted("One minute of delay", n, np.random.default_rng(0))
    return {
        "column_tests": partial(mk.column_tests, x, y),
        "Kolmogorov–Smirnov": partial(ks_pvalue, x, y),
        "Boosted classifier": partial(classifier_pvalue, x, y),
    }


def reference_jobs(n):
    rng = np.random.default_rng(0)
    reference, batch = embeddings(rng, n), embeddings(rng, 200)
    return {
        "ReferenceTest.test": partial(mk.ReferenceTest(reference).test, batch),
        "The same, five times the reference": partial(
            mk.ReferenceTest(embeddings(rng, 5 * n)).test, batch
        ),
        "Preparing": partial(mk.ReferenceTest, reference),
        "mmd_test": partial(mk.mmd_test, reference, batch),
    }


def compare(jobs, budget):
    seconds = {name: job and timed(job, budget)[0] for name, job in jobs.items()}
    first = next(iter(seconds.values()))
    rows = ([name, t, t / first] if t else [name, SKIPPED, ""] for name, t in seconds.items())
    print_table(["Job", "Seconds", "Relative"], rows)


def run(quick: bool) -> None:
    shrink, budget = (20, 0.0) if quick else (1, 1.0)
    for title, jobs, n in [
        ("{:,} rows a sample, 10 columns", landmark_jobs, 10_000),
        ("{:,} rows a sample, 10 columns", linear_jobs, 1_000_000),
        ("{:,} flights a sample", column_jobs, 100_000),
        ("200 embeddings against {:,}", reference_jobs, 13_000),
    ]:
        print(title.format(n // shrink), "\n")
        compare(jobs(n // shrink), budget)
    sizes = [n // shrink for n in (100_000, 500_000, 2_000_000)]
    rows = ([f"{n:,}", peak_megabytes(landmark_job, n)] for n in sizes)
    print_table(["Rows a sample", "Extra MB of the landmark test"], rows)
