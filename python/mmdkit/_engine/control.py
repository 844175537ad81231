"""The options that steer a solver, and the record of its progress."""

import numbers
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._data.dataset import Dataset
from .._input import check_choice, check_count, draw_seed, make_rng
from .._storage import Stored, public
from .._typing import Floats

_PATIENCE = 2.0  # seconds before a fit shows its progress by default


@public("mmdkit")
@dataclass(frozen=True)
class FitProgress(Stored):
    """What a fit's ``callback`` receives after each iteration. Return True to stop the fit.

    Attributes
    ----------
    iteration : int
        Counted from 1. For SGD, an iteration is a round of at least eight steps.
    loss : float
        π² E k(Y, Y′) − 2π E k(Y, x): the squared MMD, less a constant. In a refined fit it is
        minus the mean log likelihood, less a constant.
    inlier_fraction : float
    params : dict
        The current estimates, by name.
    """

    iteration: int
    loss: float
    inlier_fraction: float
    params: dict[str, Any]


@dataclass
class Control:
    """One fit's options and progress. It may span several solves."""

    solver: str
    inlier_fraction: float | None  # None if it is estimated
    max_iter: int
    refine: bool = False
    seed: int = 0
    callback: Callable[[FitProgress], object] | None = None
    title: str = ""
    verbose: bool | None = False  # None to show progress once the fit has taken long
    rough: bool = False  # whether any noise may be taken as Gaussian
    # Names the estimates in θ for the callback. Whoever chooses a parametrisation sets it.
    describe: Callable[[Floats], dict[str, Any]] = lambda theta: {}
    losses: list[float] = field(default_factory=list)
    stopped: bool = False  # by the callback
    _started: float = field(default_factory=time.monotonic)
    _bar: Any = None

    @property
    def remaining(self) -> int:
        return 0 if self.stopped else self.max_iter - len(self.losses)

    def aside(self) -> "Control":
        """For a short solve that only improves a start, and is not recorded."""
        return Control("exact", self.inlier_fraction, 100, rough=True)

    @contextmanager
    def on_inliers(self) -> Iterator[None]:
        """For rows whose outliers are already gone."""
        given, self.inlier_fraction = self.inlier_fraction, 1.0
        try:
            yield
        finally:
            self.inlier_fraction = given

    def use_exact(self, data: Dataset, why_not: str | None) -> bool:
        """Whether to minimise a closed form. `why_not` says why there is none, if there is none."""
        if why_not and self.solver == "exact":
            raise ValueError(f'solver="exact" has no closed form here: {why_not}; use solver="sgd"')
        if data.rows is None and (why_not or self.solver == "sgd"):
            reason = f"here {why_not}" if why_not else 'solver="sgd" was asked for'
            raise ValueError(f"X is a Dask array, which needs the exact solver, but {reason}")
        return not why_not and self.solver != "sgd"

    def show(self, **state: object) -> None:
        """Advance the progress bar."""
        if self._bar is None:
            waiting = self.verbose is None and time.monotonic() - self._started < _PATIENCE
            if waiting or self.verbose is False:
                return
            # tqdm stays silent, given None, unless it writes to a terminal or a notebook.
            quiet = False if self.verbose else None
            self._bar = tqdm(desc=self.title, disable=quiet, leave=bool(self.verbose))
        self._bar.set_postfix(state, refresh=False)
        self._bar.update()

    def record(self, theta: Floats, loss: float, inlier_fraction: float) -> bool:
        """Note one iteration, and say whether the user wants to stop."""
        self.losses.append(loss)
        self.show(loss=f"{loss:.6g}")
        if self.callback is not None:
            progress = FitProgress(len(self.losses), loss, inlier_fraction, self.describe(theta))
            self.stopped = bool(self.callback(progress))
        return self.stopped

    def __enter__(self) -> "Control":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()


def read_control(estimator: Any) -> Control:
    """Check the constructor arguments that all estimators have."""
    contamination = estimator.contamination
    if isinstance(contamination, str) and contamination == "auto":
        inlier_fraction = None
    elif isinstance(contamination, numbers.Real) and 0 <= float(contamination) <= 0.5:
        inlier_fraction = 1 - float(contamination)
    else:
        raise ValueError(
            f'contamination must be "auto" or a number from 0 to 0.5, not {contamination!r}'
        )
    if estimator.callback is not None and not callable(estimator.callback):
        raise TypeError(f"callback must be a function or None, not {estimator.callback!r}")
    refine = getattr(estimator, "refine", False)
    if not isinstance(refine, bool | np.bool_):
        raise TypeError(f"refine must be True or False, not {refine!r}")
    solver = check_choice("solver", estimator.solver, ["auto", "exact", "sgd"])
    return Control(
        solver,
        inlier_fraction,
        check_count("max_iter", estimator.max_iter),
        bool(refine) and estimator.kernel is None and solver != "sgd",
        draw_seed(make_rng(estimator.random_state)),
        estimator.callback,
        type(estimator).__name__,
        None if estimator.verbose is None else bool(estimator.verbose),
    )
