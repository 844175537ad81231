"""The methods of `DeconvolutionMixture` that give a mixture of fewer columns."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._input import check_number
from .._models.mixture.sections import section
from .base import estimate_attributes
from .columns import positions
from .latent import LatentEstimator


class Sections(LatentEstimator):
    def marginal(self, columns: int | str | Sequence[int | str]) -> Self:
        """The fitted mixture of some columns, given by name or position.

        Components keep their order, and standard errors carry over. The result has no background
        of outliers, and its diagnostics are those of the whole fit.
        """
        d = len(self._law.extent[0])
        return self._section(positions("columns", columns, self._columns, d), {})

    def condition(self, values: Mapping[Any, float]) -> Self:
        """The fitted mixture of the other columns, where some have these true values.

        `values` maps a column's name or position to a number, in the units of the fit. Standard
        errors come from the delta method. Otherwise the result is like that of `marginal`.
        """
        d = len(self._law.extent[0])
        if not isinstance(values, Mapping):
            raise TypeError(f"values must be a dict of column: value, not {type(values).__name__}")
        at = positions("values", list(values), self._columns, d)
        if len(at) == d:
            raise ValueError("values fixes every column; leave at least one free")
        numbers = [check_number(f"values[{key!r}]", value) for key, value in values.items()]
        given = dict(zip(at, numbers, strict=True))
        return self._section([j for j in range(d) if j not in given], given)

    def _section(self, kept: list[int], given: dict[int, float]) -> Self:
        fixed, values = np.array(list(given), dtype=np.intp), np.array(list(given.values()))
        law, estimates = section(self._law, self._estimates, np.array(kept), fixed, values)

        def some(entries: Sequence[Hashable] | None) -> Any:
            return entries and tuple(entries[j] for j in kept)

        names = self._feature_names
        note = f"This is the mixture of {', '.join(some(names))}"
        note += "".join(f", given {names[j]} = {value:g}" for j, value in given.items())
        result = copy.copy(self)
        result.selection = None  # it needs all the columns
        result.__dict__.update(
            estimate_attributes(estimates),
            n_features_in_=len(kept),
            _columns=some(self._columns),
            _units=some(self._units),
            _notes=[*self._notes, f"{note}."],
            _plain_estimates=estimates.to_plain(),
            _plain_law=law.to_plain(),
        )
        if hasattr(self, "feature_names_in_"):
            result.feature_names_in_ = self.feature_names_in_[kept]
        if isinstance(self.noise, list | tuple):
            result.noise = list(some(self.noise))
        return result
