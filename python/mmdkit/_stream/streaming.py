"""The linear-time statistic, computed as the rows arrive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict

import numpy as np

from .. import _core
from .._input import check_number
from .._storage import Stored, public, read_only
from .._typing import Data, Floats
from ..kernels import Kernel
from .backlog import Backlog, check_lead, drain, empty_backlog, join, keep, matched, receive, take
from .candidates import PILOT_ROWS, check_fit, check_kernels, resolve
from .dependence import Tracker, find_dependence, merge_trackers, start_tracker, track
from .locked import Locked
from .moments import (
    Moments,
    NotFiniteError,
    Summer,
    add_moments,
    check_block_size,
    covariance_of,
    require_finite,
)
from .significance import estimate, fewest_blocks


@public("mmdkit")
@dataclass(frozen=True, eq=False)
class StreamingMMDResult(Stored):
    """What a `StreamingMMD` has found so far.

    For a list of kernels, the first four attributes are arrays with one entry for each.

    Attributes
    ----------
    statistic : float
        The mean of h, an unbiased estimate of MMD².
    pvalue : float
        NaN when `reason` is set.
    stderr : float
        The standard error of `statistic`.
    threshold : float
        The value of `statistic` above which the test rejects. NaN when `reason` is set.
    variance : float or (K, K) array
        The variance of h across blocks; for a list of kernels, its covariance matrix.
    kernel : Kernel or tuple of Kernel
        With every bandwidth as a number.
    n_rows : int
        The rows of each sample that were used.
    reason : str or None
        Why there is no p-value.
    """

    statistic: Any
    pvalue: Any
    stderr: Any
    threshold: Any
    variance: Any
    kernel: Any
    n_rows: int
    reason: str | None


class Tally(TypedDict):
    """All that is kept of the rows already used."""

    kernels: tuple[Kernel, ...]  # resolved on the first page
    moments: Moments
    tracker: Tracker


class State(TypedDict):
    backlog: Backlog
    tally: Tally | None  # None before the first page


@public("mmdkit")
class StreamingMMD(Locked):
    """The linear-time MMD test of two streams, in constant memory.

    Rows 0 and 1 of each stream form a block, then rows 2 and 3, and so on. The statistic is the
    mean over blocks of h = k(x, x′) + k(y, y′) − k(x, y′) − k(x′, y). Its p-value holds for one
    look, at a time that does not depend on the data; to look often, use `SequentialMMDTest`.

    Parameters
    ----------
    kernel : Kernel or list of Kernel
        Several kernels are computed in one pass, and each gets its own p-value. A ``"median"``
        bandwidth comes from the first 128 rows of both streams, pooled.
    block_size : int, default 2
        Rows in a block, at most 1,024. h is averaged over all pairs in a block, which gains power
        at a cost for each row that grows in proportion.

    Examples
    --------
    >>> stream = mk.StreamingMMD(mk.kernels.Gaussian(1.0))
    >>> stream = stream.update([0, 1, 0], [2]).update([2], [3, 1, 1])
    >>> round(stream.result().statistic, 6)
    0.258848
    """

    def __init__(self, kernel: Kernel | Sequence[Kernel], *, block_size: int = 2) -> None:
        super().__init__()
        self._kernels = check_kernels("kernel", kernel)
        self._single = isinstance(kernel, Kernel)
        self._block_size = check_block_size(block_size)
        self._state = State(backlog=empty_backlog(), tally=None)

    def __repr__(self) -> str:
        kernel = self._kernels[0] if self._single else list(self._kernels)
        return f"StreamingMMD({kernel!r}, block_size={self._block_size})"

    def update(self, x: Data, y: Data) -> Self:
        """Add the next rows of each stream, and return this object.

        The chunks may have any lengths, zero included. Rows without a partner wait for one, up to
        2²⁶ numbers. A chunk that is refused leaves the state as it was.
        """
        with self._lock:
            earlier = self._state["backlog"]
            # The core checks values as it reads them, which saves two passes over the chunk.
            backlog = receive(earlier, x, y, check_finite=False)
            check_lead(backlog)
            try:
                state = self._advance(State(backlog=backlog, tally=self._state["tally"]))
                backlog = keep(state["backlog"], earlier)
            except NotFiniteError:
                receive(earlier, x, y)  # raises an error that names the row
                raise
            if earlier["schema"] is None and backlog["schema"] is not None:
                check_fit(self._kernels, backlog["schema"])
            self._state = State(backlog=backlog, tally=state["tally"])
        return self

    def merge(self, other: "StreamingMMD") -> Self:
        """Add everything that another stream has seen, and return this object."""
        if not isinstance(other, StreamingMMD):
            raise TypeError(f"other must be a StreamingMMD, not {type(other).__name__}")
        if other is self:
            raise ValueError("other is this stream; merging it would count every row twice")
        if (other._kernels, other._block_size) != (self._kernels, self._block_size):
            raise ValueError(f"other is {other!r} but this is {self!r}; they must match")
        theirs = other._state
        with self._lock:
            backlog = join(self._state["backlog"], theirs["backlog"], self._block_size)
            check_lead(backlog)
            tally = _merge_tallies(self._state["tally"], theirs["tally"])
            self._state = self._advance(State(backlog=backlog, tally=tally))
        return self

    def result(self, alpha: float = 0.05) -> StreamingMMDResult:
        """The test on the rows so far, with the threshold for level `alpha`. Changes nothing."""
        alpha = check_number("alpha", alpha, 0, 1)
        state, size = self._state, self._block_size
        backlog, tally = state["backlog"], state["tally"]
        if waiting := matched(backlog) // size * size:
            tally = self._add(tally, *take(backlog, waiting))
        if tally is None or backlog["schema"] is None:
            x_rows, y_rows = backlog["received"]
            raise ValueError(
                f"the stream has too few rows ({x_rows} of x and {y_rows} of y); "
                f"it needs at least {size} of each"
            )
        moments = tally["moments"]
        found = estimate(moments, size)
        if moments["blocks"] < fewest_blocks(size):
            reason: str | None = f"a p-value needs {fewest_blocks(size) * size} rows of each stream"
        else:
            columns = backlog["schema"]["columns"]
            reason = find_dependence(tally["tracker"], moments, found.pvalue, columns)
        withheld = np.full_like(found.statistic, np.nan)

        def present(values: Floats) -> Any:
            return values.item() if self._single else read_only(values)

        return StreamingMMDResult(
            statistic=present(found.statistic),
            pvalue=present(withheld if reason else found.pvalue),
            stderr=present(found.stderr),
            threshold=present(withheld if reason else found.threshold(alpha)),
            variance=present(covariance_of(moments)),
            kernel=tally["kernels"][0] if self._single else tally["kernels"],
            n_rows=moments["blocks"] * size,
            reason=reason,
        )

    def _advance(self, state: State) -> State:
        """Use every whole page that is waiting."""
        runs, backlog = drain(state["backlog"], _core.stream.page_rows(self._block_size))
        tally = state["tally"]
        for x, y in runs:
            tally = self._add(tally, x, y, backlog)
        return State(backlog=backlog, tally=tally)

    def _add(self, tally: Tally | None, x: Floats, y: Floats, backlog: Backlog) -> Tally:
        if tally is None:
            require_finite(x[:PILOT_ROWS], y[:PILOT_ROWS])
            schema = backlog["schema"]
            kernels = resolve(self._kernels, x, y, schema and schema["columns"])
            before, tracker = None, start_tracker(x, y, kernels)
        else:
            kernels, before, tracker = tally["kernels"], tally["moments"], tally["tracker"]
        moments, sums = Summer(kernels, x.shape[1], self._block_size)(x, y, tracker["scaling"])
        return Tally(
            kernels=kernels,
            moments=add_moments(before, moments),
            tracker=track(tracker, len(x), sums),
        )


def _merge_tallies(first: Tally | None, second: Tally | None) -> Tally | None:
    if first is None or second is None:
        return first or second
    if first["kernels"] != second["kernels"]:
        raise ValueError(
            f"other resolved its kernels to {second['kernels']} but this stream to "
            f"{first['kernels']}; give streams that will be merged numeric bandwidths"
        )
    return Tally(
        kernels=first["kernels"],
        moments=add_moments(first["moments"], second["moments"]),
        tracker=merge_trackers(first["tracker"], second["tracker"]),
    )
