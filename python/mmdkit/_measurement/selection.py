"""A user's selection function: the probability that a measured row is in the sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import Rows
from .._input import read_array, reject_rows
from .._typing import Floats
from ..exceptions import IdentificationWarning

# With a larger standard error of its logarithm, the population's size is open to a factor of four.
_VAGUE = 0.35


def check_selected_pairing(noise_pairing: str) -> None:
    if noise_pairing == "pooled":
        raise ValueError(
            'selection needs each row\'s own error bars, so not noise_pairing="pooled"'
        )


def unseen_notes(seen: tuple[float, float] | None) -> list[tuple[str, type[Warning] | None]]:
    """From the share of the population that is seen, and the standard error of its logarithm."""
    if seen is None:
        return []
    share, error = seen
    if error < _VAGUE and share > 0.02:
        note = f"The selection lets about {share:.0%} of the population through"
        return [(f"{note}; the rest is known from the model's shape alone.", None)]
    message = "Not identified: the unseen part of the law. The data allow the selection to let "
    return [(message + "very different shares of the population through.", IdentificationWarning)]


@dataclass(frozen=True)
class Selection:
    function: Callable[..., Any]
    arguments: Callable[[Rows], tuple[Floats, ...]]  # new arrays, in the user's columns

    @classmethod
    def read(
        cls, function: object, arguments: Callable[[Rows], tuple[Floats, ...]], data: Dataset
    ) -> "Selection | None":
        """Checked on the rows that were seen."""
        if function is None:
            return None
        if not callable(function):
            raise TypeError(f"selection must be a function or None, not {function!r}")
        selection, rows = cls(function, arguments), data.sample if data.rows is None else data.rows
        whole = rows.weights > 0
        if rows.marks is not None:  # the function cannot be asked about other rows
            whole &= ~rows.marks.kinds.any(axis=1)
        chances, among = selection._chances(rows), " of a sample" * (data.rows is None)
        outside = ~((chances >= 0) & (chances <= 1))
        reject_rows(
            "selection",
            whole & outside,
            "a value outside [0, 1]",
            f"it must be the probability of each row{among}",
        )
        cure = f"that row{among} was seen, so its probability cannot be zero"
        reject_rows("selection", whole & (chances == 0), "the value 0", cure)
        return selection

    def _chances(self, rows: Rows) -> Floats:
        chances = read_array("selection", self.function(*self.arguments(rows)), check_finite=False)
        if chances.shape not in ((len(rows),), (len(rows), 1)):
            raise ValueError(
                f"selection returned shape {chances.shape} for {len(rows)} rows; it must return "
                "one probability a row"
            )
        return chances.ravel()

    def __call__(self, rows: Rows) -> Floats:
        """(n,), for rows that a model drew."""
        chances = self._chances(rows)
        if (outside := np.flatnonzero(~((chances >= 0) & (chances <= 1)))).size:
            row = np.hstack([np.ravel(part) for part in self.arguments(rows.take(outside[:1]))])
            raise ValueError(
                f"selection returned {chances[outside[0]]}, outside [0, 1], for the row {row}; it "
                "must give a probability for any row, seen or not"
            )
        return chances
