"""The options that steer a solver, and the record of its progress."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tqdm.auto import tqdm

from .._input import check_choice, check_count
from .._storage import Stored, public
from .._typing import Floats


@public("mmdkit")
@dataclass(frozen=True)
class FitProgress(Stored):
    """What a fit's ``callback`` receives after each iteration. Return True to stop the fit.

    Attributes
    ----------
    iteration : int
        Counted from 1. For SGD, an iteration is a round of at least eight steps.
    loss : float
        π² E k(Y, Y′) − 2π E k(Y, x): the squared MMD, less a constant.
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
    callback: Callable[[FitProgress], object] | None = None
    bar: Any = None
    # Names the estimates in θ for the callback. Whoever chooses a parametrisation sets it.
    describe: Callable[[Floats], dict[str, Any]] = lambda theta: {}
    losses: list[float] = field(default_factory=list)
    stopped: bool = False  # by the callback

    @property
    def watched(self) -> bool:
        return self.callback is not None or self.bar is not None

    @property
    def remaining(self) -> int:
        return 0 if self.stopped else self.max_iter - len(self.losses)

    def record(self, theta: Floats, loss: float, inlier_fraction: float) -> bool:
        """Note one iteration, and say whether the user wants to stop."""
        self.losses.append(loss)
        if self.bar is not None:
            self.bar.set_postfix(loss=f"{loss:.6g}", refresh=False)
            self.bar.update()
        if self.callback is not None:
            progress = FitProgress(len(self.losses), loss, inlier_fraction, self.describe(theta))
            self.stopped = bool(self.callback(progress))
        return self.stopped

    def __enter__(self) -> "Control":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()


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
    return Control(
        check_choice("solver", estimator.solver, ["auto", "exact", "sgd"]),
        inlier_fraction,
        check_count("max_iter", estimator.max_iter),
        estimator.callback,
        tqdm(desc=type(estimator).__name__) if estimator.verbose else None,
    )
