"""The measurement error of a sample: its laws together with its error bars."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _core
from .._input import ErrorBars, draw_seed
from .._typing import Bools, Floats, Ints
from ._laws import Callback, Empirical, Gaussian, Law, read_law


@dataclass(frozen=True)
class Noise:
    laws: tuple[Law, ...]  # one for each column
    bars: ErrorBars

    @property
    def gaussian(self) -> bool:
        return all(isinstance(law, Gaussian) for law in self.laws)

    @property
    def sizes(self) -> Floats:
        """(d,): about the sd of each column's standard draws."""
        return np.array([law._bulk[1] for law in self.laws])

    @property
    def middles(self) -> Floats:
        """(d,): about the middle of each column's standard draws."""
        return np.array([law._bulk[0] for law in self.laws])

    @property
    def offsets(self) -> Floats | float:
        """(rows, d): about the middle of each error, which is zero for a centred law."""
        middles = self.middles
        if not middles.any():
            return 0.0
        roots = self.bars.roots
        return np.asarray(roots @ middles if self.bars.correlated else roots * middles)

    def take(self, rows: Ints | Bools | slice) -> "Noise":
        return replace(self, bars=self.bars.take(rows))

    def select(self, columns: Ints) -> "Noise":
        return Noise(tuple(self.laws[j] for j in columns), self.bars.select(columns))

    def tabulated(self, size: int) -> "Noise":
        """With a table of its draws in place of a callback, so that threads can draw."""
        tables: dict[Law, Law] = {
            law: Empirical(law._draw(0, size))
            for law in set(self.laws)
            if isinstance(law, Callback)
        }
        return replace(self, laws=tuple(tables.get(law, law) for law in self.laws))

    def native(self) -> _core.noise.Sampler:
        laws = self.laws[:1] if len(set(self.laws)) == 1 else self.laws
        return _core.noise.Sampler([law._native() for law in laws], self.bars.roots)

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """One error for each listed row, as (len(rows), d)."""
        return self.native().draw(rows, draw_seed(rng))


def read_noise(noise: Any, bars: ErrorBars | None, d: int, bar_names: str) -> Noise | None:
    """Join ``noise=`` with the error bars, which came through the arguments `bar_names`.

    None means that the data are exact.
    """
    listed = isinstance(noise, list | tuple)
    laws = tuple(map(read_law, noise)) if listed else (read_law(noise),) * d
    if len(laws) != d:
        raise ValueError(f"noise lists {len(laws)} laws, but the data have {d} column(s)")
    if bars is not None:
        if bars.correlated and len(set(laws)) > 1:
            raise ValueError("noise lists different laws, but err_cov needs one for all columns")
        return Noise(laws, bars)
    if not any(law._standardised for law in laws):
        return Noise(laws, ErrorBars(np.ones((1, d))))
    if all(isinstance(law, Gaussian) for law in laws):
        return None
    raise ValueError(
        f"noise={noise!r} has unit variance and needs error bars to scale it; pass {bar_names}"
    )
