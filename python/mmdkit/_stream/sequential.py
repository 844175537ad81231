"""A test that stays valid however often it is looked at."""

import math
from collections.abc import Sequence
from typing import Self, TypedDict

import numpy as np

from .. import _core
from .._input import check_count, check_number, draw_seed, make_rng
from .._storage import public
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from .backlog import Backlog, Schema, check_lead, drain, empty_backlog, keep, matched, receive, take
from .candidates import check_fit, check_kernels, column_spreads, default_kernels, resolve
from .dependence import columns_in_use
from .fourier import draw_frequencies
from .locked import Locked
from .replay import Replay, watch_replay

_WARM_UP = 20
_MAX_FREQUENCY_VALUES = 2**27


class Games(TypedDict):
    """One betting game for each kernel, and the checks on serial dependence and replays."""

    kernels: tuple[Kernel, ...]
    frequencies: Floats  # (K, d, n_features)
    origin: Floats  # (d,)
    bettors: Floats | None
    played: int
    peak_wealth: float
    inverse_scale: Floats  # (d,)
    recent: Floats  # (2, FAR_LAG, d), the last rows of x and y
    votes: tuple[int, int]
    replay: Replay | None


class State(TypedDict):
    backlog: Backlog
    games: Games | None  # None during the warm-up


@public("mmdkit")
class SequentialMMDTest(Locked):
    """Monitor two streams, and stop as soon as they differ.

    The test bets on each new pair of rows with a witness function built from earlier ones. If the
    streams have the same law, the chance that it ever rejects is at most `alpha`, however often
    you look. Time for each row and memory are constant. Each row may be used once: to compare
    batches with a fixed reference, use `ReferenceTest`.

    Parameters
    ----------
    kernel : Kernel or list of Kernel, optional
        The stake is split evenly over several kernels. The default is a ladder of Gaussian
        bandwidths. Bandwidths are set, and betting starts, once each stream has 20 rows.
    alpha : float, default 0.05
        The level.
    n_features : int, default 128
        Random frequencies for each kernel, rounded up to a multiple of 8. More gain power on data
        with hundreds of columns, at a cost in proportion.
    random_state : int, Generator, RandomState or None
        Seeds the frequencies.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> test = mk.SequentialMMDTest(random_state=0)
    >>> test.update(rng.normal(size=500), rng.normal(size=500)).rejected
    False
    >>> test.update(rng.normal(size=500), rng.normal(1, size=500)).rejected
    True
    """

    def __init__(
        self,
        kernel: Kernel | Sequence[Kernel] | None = None,
        *,
        alpha: float = 0.05,
        n_features: int = 128,
        random_state: Seed = None,
    ) -> None:
        super().__init__()
        self._kernels = None if kernel is None else check_kernels("kernel", kernel)
        self._alpha = check_number("alpha", alpha, 0, 1)
        self._n_features = -(-check_count("n_features", n_features, 1, 2**16) // 8) * 8
        self._seed = draw_seed(make_rng(random_state))
        self._state = State(backlog=empty_backlog(), games=None)

    def __repr__(self) -> str:
        return (
            f"<SequentialMMDTest: n_rows={self.n_rows}, pvalue={self.pvalue:.3g}, "
            f"rejected={self.rejected}>"
        )

    @property
    def alpha(self) -> float:
        """The level."""
        return self._alpha

    @property
    def n_rows(self) -> int:
        """The rows of each stream that have a partner."""
        return min(self._state["backlog"]["received"])

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels in play, with every bandwidth as a number. Empty until betting starts."""
        games = self._state["games"]
        return games["kernels"] if games else ()

    @property
    def pvalue(self) -> float:
        """One over the largest wealth so far, valid at any time; NaN if `reason` is set."""
        games = self._state["games"]
        if games is None:
            return 1.0
        return math.nan if self.reason else 1 / games["peak_wealth"]

    @property
    def rejected(self) -> bool:
        """Whether `pvalue` has reached `alpha`."""
        return self.pvalue <= self._alpha

    @property
    def reason(self) -> str | None:
        """Why there is no p-value: replayed or dependent rows would let the bets win falsely."""
        games = self._state["games"]
        if games and games["replay"] and games["replay"]["reason"]:
            return games["replay"]["reason"]
        near, far = games["votes"] if games else (0, 0)
        score = (near - far) / math.sqrt(max(near + far, 1))
        # The bound grows as the law of the iterated logarithm does, since it is checked for ever.
        if score < math.sqrt(10 + 2 * math.log(math.log(near + far + 3))):
            return None
        return (
            f"each row of x − y depends on the rows before it (z = {score:.1f}), so the test is "
            "not valid. The streams may be sorted or serially dependent; thin them"
        )

    def update(self, x: Data, y: Data) -> Self:
        """Add the next rows of each stream, and return this object.

        The chunks may have any lengths, zero included. Rows without a partner wait for one, up to
        2²⁶ numbers. A chunk that is refused leaves the state as it was.
        """
        with self._lock:
            earlier, games = self._state["backlog"], self._state["games"]
            backlog = receive(earlier, x, y)
            check_lead(backlog)
            schema = backlog["schema"]
            if schema and not earlier["schema"] and self._kernels:
                check_fit(self._kernels, schema)
            if schema and games is None and matched(backlog) >= _WARM_UP:
                games = self._start(*take(backlog, _WARM_UP)[:2], schema)
            if games is not None:
                runs, backlog = drain(backlog, 1)
                for run in runs:
                    games = _play(games, *run)
            self._state = State(backlog=keep(backlog, earlier), games=games)
        return self

    def _start(self, x: Floats, y: Floats, schema: Schema) -> Games:
        """Uses the pooled rows alone, not which stream each came from, so they can be bet on."""
        d, pooled = schema["d"], np.concatenate([x, y])
        if self._kernels is None:
            kernels = default_kernels(x, y, pairs=2000)
        else:
            kernels = resolve(self._kernels, x, y, schema["columns"])
        if len(kernels) * d * self._n_features > _MAX_FREQUENCY_VALUES:
            raise ValueError(
                f"{len(kernels)} kernels × {d:,} columns × n_features={self._n_features} exceeds "
                f"the limit of {_MAX_FREQUENCY_VALUES:,} frequencies; use fewer of one of them"
            )
        rng = np.random.default_rng(self._seed)
        frequencies = [draw_frequencies(kernel, d, self._n_features, rng) for kernel in kernels]
        spreads = column_spreads(pooled)
        spreads = np.where(spreads > 0, spreads, spreads.max() or 1)
        return Games(
            kernels=kernels,
            frequencies=np.stack(frequencies),
            origin=np.sort(pooled, axis=0)[len(x)].copy(),
            bettors=None,
            played=0,
            peak_wealth=1.0,
            inverse_scale=columns_in_use(kernels, d) / spreads,
            recent=np.empty((2, 0, d)),
            votes=(0, 0),
            replay=None,
        )


def _play(games: Games, x: Floats, y: Floats) -> Games:
    core = _core.stream
    bettors, peak = core.play(
        games["frequencies"], games["origin"], games["bettors"], x, y, games["played"]
    )
    # The chunk's first rows vote with the rows before it, and the others with the chunk itself.
    lag, scale = core.FAR_LAG, games["inverse_scale"]
    seam = np.concatenate([games["recent"], [x[:lag], y[:lag]]], axis=1)
    tallies = (
        games["votes"],
        core.count_votes(seam[0], seam[1], scale),
        core.count_votes(x, y, scale),
    )
    near, far = map(sum, zip(*tallies, strict=True))
    return {
        **games,
        "bettors": bettors,
        "played": games["played"] + len(x),
        "peak_wealth": max(games["peak_wealth"], peak),
        "recent": seam[:, -lag:] if len(x) < lag else np.stack([x[-lag:], y[-lag:]]),
        "votes": (near, far),
        "replay": watch_replay(games["replay"], x, y),
    }
