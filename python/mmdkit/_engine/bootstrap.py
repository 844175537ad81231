"""Refits on resampled rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from .._input import check_count, check_number, make_rng
from .._storage import Stored, public
from .._typing import Floats, Ints, Seed

T = TypeVar("T")


@public("mmdkit")
@dataclass(frozen=True)
class BootstrapResult(Stored):
    """Estimates from refits on resampled rows.

    Attributes
    ----------
    samples : dict of arrays
        For each parameter, one estimate a resample along the first axis.
    n_failed : int
        Resamples that could not be fitted, such as those that lost a whole class.
    """

    samples: dict[str, Floats]
    n_failed: int

    def __repr__(self) -> str:
        count = len(next(iter(self.samples.values())))
        return (
            f"BootstrapResult({count} resamples of {', '.join(self.samples)}; "
            f"n_failed={self.n_failed})"
        )

    @property
    def stderr(self) -> dict[str, Any]:
        """The standard deviation of each parameter's estimates."""
        return {name: draws.std(axis=0, ddof=1) for name, draws in self.samples.items()}

    def conf_int(self, level: float = 0.95) -> dict[str, Floats]:
        """Percentile intervals, laid out as the estimator's ``conf_int``."""
        tail = (1 - check_number("level", level, 0, 1)) / 2
        return {
            name: np.moveaxis(np.quantile(draws, [tail, 1 - tail], axis=0, method="weibull"), 0, -1)
            for name, draws in self.samples.items()
        }


def _run_batch(refit: Callable[[np.random.Generator], T], seeds: Any) -> list[T]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # they concern a resample, not the data
        return [refit(np.random.default_rng(seed)) for seed in seeds]


def resample(
    refit: Callable[[np.random.Generator], T], n_resamples: int, n_jobs: int | None, seed: Seed
) -> list[T]:
    """Call `refit` with independent generators. The results do not depend on `n_jobs`."""
    seeds = make_rng(seed).integers(2**63, size=check_count("n_resamples", n_resamples, 2, 10**7))
    batches = np.array_split(seeds, min(4 * effective_n_jobs(n_jobs), len(seeds)))
    results = Parallel(n_jobs=n_jobs)(delayed(_run_batch)(refit, batch) for batch in batches)
    return [result for batch in results for result in batch]


def resample_counts(counts: Floats, groups: Ints | None, rng: np.random.Generator) -> Floats:
    """The rows' counts after their observations, or their clusters, are drawn with replacement."""
    if groups is None:
        return rng.multinomial(round(counts.sum()), counts / counts.sum()).astype(float)
    present = np.bincount(groups, counts) > 0
    return np.asarray(counts * rng.multinomial(present.sum(), present / present.sum())[groups])
